"""A state folder: the newest checkpoint, the one before it, and a lock."""

import fcntl
import logging
import os
from pathlib import Path
from typing import Self

from unflip.checkpoint import archive
from unflip.checkpoint.kept import keep
from unflip.state import State
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

NEWEST, PREVIOUS, DAMAGED = "checkpoint", "checkpoint.previous", "checkpoint.damaged"


def read_newest(folder: Path) -> tuple[State | None, bool]:
    """Return the newest whole checkpoint if there is any, and whether a newer one is damaged."""
    newest, previous = folder / NEWEST, folder / PREVIOUS
    try:
        return archive.read(newest), False
    except archive.Damaged as damage:
        try:
            state = archive.read(previous)
        except InputError as second:
            advice = "Restore the folder from a backup, or use a new one."
            raise InputError(f"{damage} There is none to fall back on: {second} {advice}") from None
        log.error("%s Falling back to the previous checkpoint, %s.", damage, previous)
        return state, True
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
    # Between the two renames of a save there is only the previous one.
    return (archive.read(previous) if previous.exists() else None), False


def read_saved(path: Path) -> State:
    """Read a saved model, or the newest checkpoint of a state folder."""
    state = read_newest(path)[0] if path.is_dir() else archive.read(path)
    if state is None:
        raise InputError(f"{path} holds no checkpoint.")
    return state


class StateFolder:
    """The folder of a running job. One process holds its lock, until it ends in whatever way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise InputError(f"{path} cannot be the state folder: {error.strerror}.") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(f"{path} is locked: another unflip run is using it.") from None
        self._is_running = False

    def begin_run(self) -> bool:
        """Note that a run has begun. Say whether the one before it ended abruptly."""
        was_cut_short, self._is_running = os.fstat(self._lock).st_size > 0, True
        os.ftruncate(self._lock, 1)  # a length needs no room on a full disk
        return was_cut_short

    def load(self) -> State | None:
        """Return the newest whole checkpoint, if any, and set a damaged one aside."""
        state, has_damaged = read_newest(self.path)
        if has_damaged:  # or the next save would make it the one to fall back on
            (self.path / NEWEST).replace(self.path / DAMAGED)
        return state

    def save(self, state: State) -> None:
        """Write a checkpoint, and keep the one before it to fall back on."""
        archive.write(self.path / NEWEST, state, keep_as=self.path / PREVIOUS)
        if state.get("keep"):
            keep(self.path / NEWEST, state["summary"]["events"], state["time"], state["keep"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._is_running and failure is None:
            os.ftruncate(self._lock, 0)
        os.close(self._lock)
