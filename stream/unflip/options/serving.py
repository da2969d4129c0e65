"""What a live job shows, and where."""

from dataclasses import dataclass

from unflip.options.declaring import option
from unflip.options.waiting import parse_seconds


def host_and_port(listen: str) -> tuple[str, int] | None:
    if listen == "off":
        return None
    host, _, port = listen.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise ValueError("give HOST:PORT, such as 127.0.0.1:9464, or off.")
    return host.strip("[]") or "127.0.0.1", int(port)


@dataclass(frozen=True, kw_only=True)
class Serving:
    TOPIC = "Dashboard"

    listen: str = option(
        "127.0.0.1:9464",
        "HOST:PORT",
        "For the dashboard, /metrics and /predict; or off.",
        check=host_and_port,
        commands=("run", "review"),
        is_basic=True,
    )
    name: str | None = option(
        None, "NAME", "The model's name, in the metrics, on the pages and in /predict's answers."
    )
    show_events: str = option(
        "auto",
        "WHEN",
        "Show event contents on the page, in /api/status and in the report. "
        "auto leaves them out beyond loopback.",
        choices=("auto", "on", "off"),
    )
    stale_after: str = option(
        "2m",
        "TIME",
        "A longer pause between records needs attention.",
        check=parse_seconds,
        commands=("run",),
    )
