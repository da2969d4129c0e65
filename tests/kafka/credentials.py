"""The made-up login and certificate of the tests."""

import subprocess
from pathlib import Path

USER, PASSWORD = "learner", "hunter2-very-secret"


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / "loopback.crt", folder / "loopback.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=loopback"
    files = ["-keyout", key, "-out", certificate]
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run([*request.split(), *files, *names], check=True, capture_output=True)
    return certificate, key
