"""Jobs as they are stored, and opened again: as they were, under new settings, or as a start."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from unflip.checkpoint import archive
from unflip.checkpoint.folder import read_saved
from unflip.engine.job import Conditions, Job
from unflip.engine.models import is_own, options_behind
from unflip.engine.reliance import MissingFieldWarning
from unflip.features.meaning import Meaning
from unflip.learners.base import Restarting
from unflip.learners.builders import retune
from unflip.options.declaring import checked_values, mention, options_of, shown
from unflip.options.settings import Settings
from unflip.overwrite import check_model_path
from unflip.review.context import without_records
from unflip.review.reviewer import without_events
from unflip.state import State
from unflip.summary import Summary
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

_MODEL = ("encoder", "target", "learner")
_RELIANCE = ("shifts", "importance")  # which tell the fields that it leans on
# The weights mean nothing under another value of these.
_OF_THE_WEIGHTS = (
    *("task", "learner", "kernel", "loss", "step", "radius", "horizon"),
    *("score", "prediction", "text", "categorical", "numeric"),
)
_OF_AN_EXPERIMENT = ("inject", "delay", "simulate_audits")
_DECIDING = ("threshold", "flag_share", "utility")  # giving one takes back the first two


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


def load(path: str | PathLike[str], *, embed: str | None = None) -> Any:
    """The River classifier in a saved model, or in a state folder.

    It reads fields and labels as its job did, so events can be passed whole, label and id included.
    Loading runs no code from the file. A file that is no sound model raises ValueError. `embed`
    says where the model's sentence encoder now is, or lets it be downloaded.
    """
    job = model_in(read_saved(Path(path)), **({"embed": embed} if embed else {}))
    if job.settings.watched_option:
        raise InputError(f"{path} only watched another model, and holds no classifier.")
    if utility := job.decision.as_utility():
        job.model.utility = utility
    job.encoder.on_scoring = MissingFieldWarning(job)
    return job.model


def stored_settings(saved: State) -> Settings:
    """The settings that a stored job had."""
    return Settings.restored(saved["job"]["settings"])


def resumed_settings(saved: State, given: Mapping[str, Any], where: str) -> Settings:
    """The stored settings with the `given` ones, which must be such as a resume may change."""
    stored = stored_settings(saved)
    settings = _undecided(stored, given).resumed_with(given, where)
    settings.for_task(settings.kind)  # refuses what this task does not take
    _check_sentence_encoder(saved, given, where)
    return settings


def resumed_job(saved: State, settings: Settings, conditions: Conditions) -> Job:
    """The whole stored job. Its ledger notes any change of settings."""
    job, stored = Job(settings, conditions), stored_settings(saved)
    job.restore(_retuned(saved["job"], settings))
    changes = [
        f"{mention(name)} from {shown(getattr(stored, name))} to {shown(getattr(settings, name))}"
        for name in _differing(stored, settings)
        if options_of(Settings)[name].on_resume == "may_change"
    ]
    if changes:
        job.ledger.note_change("settings", ", ".join(changes))
        log.info("Changed %s.", ", ".join(changes))
    return job


def model_in(saved: State, **given: Any) -> Job:
    """A job that is only to score, and so needs neither its evaluation nor the waiting events."""
    settings = resumed_settings(saved, given, "the model")
    return _with_parts(
        Job(settings), _retuned(saved["job"], settings), "decision", "ledger", *_RELIANCE
    )


def warm_settings(saved: State, given: Mapping[str, Any], where: str) -> Settings:
    """The model's settings, less those of an experiment, and with any that leave it valid."""
    stored, options = _undecided(stored_settings(saved), given), options_of(Settings)
    given = checked_values(Settings, given)
    fixed = {*_OF_THE_WEIGHTS, *(["seed"] if stored.kernel == "rbf" else [])}
    if differences := stored.differences({name: given[name] for name in fixed & given.keys()}):
        raise InputError(
            f"{where} was made with other settings: {differences}. Its weights hold only for the "
            "old ones."
        )
    _check_sentence_encoder(saved, given, where)
    plain = {name: options[name].default for name in _OF_AN_EXPERIMENT}
    settings = replace(stored, **{**plain, **{n: v for n, v in given.items() if n not in fixed}})
    return settings.for_task(settings.kind)


def warm_job(saved: State, settings: Settings, conditions: Conditions, where: str) -> Job:
    """A new job, with the stored one's model."""
    job = _with_parts(
        Job(settings, conditions), _retuned(saved["job"], settings), "decision", "shifts"
    )
    job.trainer.shifts.start_afresh()
    job.task.target.injected = 0
    job.carry_on(saved["job"])
    for part in job.task.target, job.task.learner:
        if isinstance(part, Restarting):
            part.start_afresh()
    learned = saved["job"]["ledger"]["outcomes"]["learned"]
    job.ledger.note_change("start", f"started from {where}, which had learned {learned:,} events")
    return job


def _check_sentence_encoder(saved: State, given: Mapping[str, Any], where: str) -> None:
    """One that is named again must be the stored job's own. Only then may it be downloaded."""
    if given.get("embed"):
        if not (stored := saved["job"]["encoder"]["meaning"]):
            raise InputError(f"{where} was made without {mention('embed')}. Start a new job.")
        meaning = Meaning(str(given["embed"]))
        meaning.restore({**stored, "folder": None})
        meaning.load(may_download=True)


def _with_parts(job: Job, state: State, *more: str) -> Job:
    job.restore({name: state[name] for name in (*_MODEL, *more) if name in state})
    return job


def _retuned(state: State, settings: Settings) -> State:
    """The state as it would be stored under these settings."""
    stored = Settings.restored(state["settings"])
    if not any(options_of(Settings)[n].topic == "Learner" for n in _differing(stored, settings)):
        return state
    job = _with_parts(Job(stored), state)
    retune(job.model, settings)
    return {**state, "learner": job.task.learner.state()}


def _undecided(stored: Settings, given: Mapping[str, Any]) -> Settings:
    """A new way to decide replaces the stored one. The same utility again is no new way."""
    is_new = any(given.get(name) not in (None, getattr(stored, name)) for name in _DECIDING)
    return replace(stored, threshold=None, flag_share=None) if is_new else stored


def _differing(old: Settings, new: Settings) -> list[str]:
    return [name for name, value in vars(new).items() if getattr(old, name) != value]
