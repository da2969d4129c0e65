"""Saved models and state folders, opened for use."""

from os import PathLike
from pathlib import Path
from typing import Any

from unflip.checkpoint.folder import read_saved
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip.state import State


def load(path: str | PathLike[str]) -> Any:
    """The River classifier in a model saved by `--save`, or in a state folder.

    It reads fields as the job did, so events can be passed whole, label and id included.
    Loading runs no code from the file. A file that is no sound model raises ValueError.
    """
    return job_in(read_saved(Path(path))).model


def job_in(saved: State, **given: Any) -> Job:
    job = Job(Settings.restored(saved["job"]["settings"]).resumed_with(given, "the model"))
    job.restore(saved["job"])
    return job
