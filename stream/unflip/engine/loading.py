"""Saved models and state folders, opened for use."""

from os import PathLike
from pathlib import Path
from typing import Any

from unflip.checkpoint import archive
from unflip.checkpoint.folder import read_newest
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip.state import State
from unflip_records.errors import InputError


def load(path: str | PathLike[str]) -> Any:
    """The River classifier in a model saved by `--save`, or in a state folder.

    It reads fields as the job did, so events can be passed whole, label and id included.
    Loading runs no code from the file. A file that is no sound model raises ValueError.
    """
    return job_in(read_saved(Path(path))).task.model


def read_saved(path: Path) -> State:
    state = read_newest(path)[0] if path.is_dir() else archive.read(path)
    if state is None:
        raise InputError(f"{path} holds no checkpoint.")
    return state


def job_in(saved: State) -> Job:
    job = Job(Settings.restored(saved["job"]["settings"]))
    job.restore(saved["job"])
    return job
