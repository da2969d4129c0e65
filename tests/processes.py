"""The real command, as a process."""

import json
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from unflip.checkpoint.folder import read_saved

COMMAND = [sys.executable, "-m", "unflip"]
PATIENCE = 180  # seconds; only a broken test waits this long


def unflip(*arguments, status=0, **options) -> subprocess.CompletedProcess:
    """Run to the end, and check the exit status."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def summary_of(*arguments, **options) -> dict:
    return json.loads(unflip(*arguments, "--json", **options).stdout)


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


class Running:
    """A command in the background, with its output in files."""

    def __init__(self, process: subprocess.Popen, out: Path, err: Path):
        self.process, self._out, self._err = process, out, err

    @property
    def stderr(self) -> str:
        return self._err.read_text()

    def wait_for(self, condition, what="the condition"):
        def holds():
            has_ended, result = self.process.poll() is not None, condition()
            assert result or not has_ended, self.stderr
            return result

        return wait_for(holds, what)

    @property
    def url(self) -> str:
        return self.wait_for(lambda: re.search(r"http://[\d.:]+", self.stderr), "the URL")[0]

    def finish(self, stop: signal.Signals | None = None, status=0) -> str:
        """Wait for the end, after sending `stop` if there is one. Return stdout."""
        if stop:
            self.process.send_signal(stop)
        assert self.process.wait(PATIENCE) == status, (self.process.returncode, self.stderr)
        assert "Traceback" not in self.stderr, self.stderr
        return self._out.read_text()


@contextmanager
def started(folder: Path, *arguments, **options):
    out, err = folder / "stdout.txt", folder / "stderr.txt"
    with out.open("w") as stdout, err.open("w") as stderr:
        command = [*COMMAND, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, **options)
    try:
        yield Running(process, out, err)
    finally:
        process.kill()
        process.wait()


def checkpointed(state: Path) -> int:
    """The events in a state folder's checkpoint."""
    try:
        return read_saved(state)["summary"]["events"]
    except ValueError:
        return 0


def _written_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def kill_repeatedly(folder: Path, state: Path, arguments, kills: int, seed=0) -> list[int]:
    """SIGKILL a run at random moments after a new checkpoint. Return the events saved each time."""
    chance, saved = random.Random(seed), []
    for _ in range(kills):
        old = None, _written_at(state / "checkpoint")
        with started(folder, *arguments) as run:
            run.wait_for(lambda old=old: _written_at(state / "checkpoint") not in old)
            time.sleep(chance.uniform(0, 0.03))
        saved.append(checkpointed(state))
    return saved


def assert_same_state(found, expected, path=""):
    """Bit for bit, but for the join's clock."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in expected.keys() - {"clock"}:
            assert_same_state(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, err_msg=path)
    else:
        assert found == expected, path
