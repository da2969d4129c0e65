"""A job, or a bare estimator, as a saved model."""

import time
from os import PathLike
from pathlib import Path
from typing import Any

from unflip.checkpoint import archive
from unflip.engine.job import Job
from unflip.engine.models import is_own, options_behind
from unflip.options.settings import Settings
from unflip.overwrite import check_model_path
from unflip.review.context import without_records
from unflip.review.reviewer import without_events
from unflip.state import State
from unflip.summary import Summary


def save(model: Any, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Store one of unflip's streaming classifiers as data, for `load` and for the command line.

    Without `overwrite`, only a saved model is replaced.
    """
    if not is_own(model):
        raise ValueError(
            f"a {type(model).__name__} cannot be saved as data: only unflip's own streaming "
            "classifiers can."
        )
    check_model_path(path, overwrite)
    job = Job(Settings.of(options_behind(model)), model=model)
    archive.write(Path(path), saved_state(job, job.summary(solve=False)))


def shareable(saved: State) -> State:
    """A model to hand on does without the events that were kept for review."""
    summary, job = saved["summary"], saved["job"]
    suspects = without_records(summary["suspects"])
    summary = {**summary, "suspects": suspects, "audits": {**summary["audits"], "queue": []}}
    return {
        **saved,
        "summary": summary,
        "job": {**job, "review": without_events(job["review"])},
    }


def saved_state(job: Job, summary: Summary) -> State:
    """What every checkpoint holds. A run adds its sources and outputs."""
    unsourced: State = {"history": [], "sources": [], "positions": [], "counts": [], "outputs": {}}
    return {"time": time.time(), "job": job.state(), "summary": summary, **unsourced}
