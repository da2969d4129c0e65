"""A job's summary, put together from its parts' reports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from unflip.engine import checks
from unflip.features.vocabulary import CAPACITY
from unflip.summary import REGRETS, Summary

if TYPE_CHECKING:
    from unflip.engine.job import Job


def summary_of(job: "Job", *, solve: bool) -> Summary:
    settings, task, vocabulary = job.settings, job.task, job.encoder.vocabulary
    figures: dict[str, Any] = {
        "task": settings.kind,
        "learner": settings.learner,
        **job.ledger.report(),
        "frozen": settings.frozen,
        "decision": job.trainer.decision.report(),
        "regret": dict.fromkeys(REGRETS),
        "regret_per_event": dict.fromkeys(REGRETS),
        "drift": None,
        "labels": None,
        "late_labels": job.join.report(),
        "periods": None,
        **job.join.figures(),
        "fields": job.encoder.fields.describe(),
        "features": {"slots": len(vocabulary), "capacity": CAPACITY, "shared": vocabulary.shared},
    }
    reports = [monitor.report(solve=solve) for monitor in task.monitors.values()]
    tested = {"metrics": {"test": job.held_out and job.held_out.metrics()}}
    for report in task.target.report(), *reports, job.trainer.reviewer.report(), tested:
        figures = _merged(figures, report)
    summary = cast(Summary, figures)
    summary["warnings"] = [
        *task.target.warnings(),
        *job.ledger.warnings(),
        *checks.warnings(summary, settings, job.encoder.fields.names),
        *(warning for monitor in task.monitors.values() for warning in monitor.warnings(summary)),
        *job.trainer.reviewer.warnings(),
        *job.join.warnings(summary),
    ]
    return summary


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    return new
