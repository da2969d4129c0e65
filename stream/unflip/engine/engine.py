"""All that a replay gives, for a Python caller."""

import copy
import inspect
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from unflip.checkpoint import archive
from unflip.checkpoint.folder import read_saved
from unflip.engine import checks, scoring, stored_jobs
from unflip.engine.frames import BLOCK_ROWS, Collected, as_events, blocks_of, with_cleaned
from unflip.engine.job import Conditions, Job
from unflip.engine.ledger import Ledger
from unflip.engine.models import is_own, options_behind
from unflip.engine.stored_jobs import saved_state
from unflip.engine.task_guess import TaskGuess
from unflip.options.declaring import as_keywords, options_of
from unflip.options.running import Destinations
from unflip.options.settings import Settings
from unflip.overwrite import check_model_path
from unflip.summary import Summary
from unflip_records.errors import InputError


class Engine:
    """Scores events, learns from their noisy labels, and says how good the model really is.

    Parameters
    ----------
    model
        A River classifier to use in place of the default. unflip's own go on learning as they
        would. Any other is watched: its figures are corrected for noise, but its learning is not,
        and it cannot be saved. The first slice of events settles its kind of label.
    cleaned
        Keep every event, so that `cleaned` can give the cleaned data set.
    options
        Those of `unflip replay` that shape a job, such as `label`, `noise` or `max_wait`.

    Examples
    --------
    >>> from river import datasets
    >>> from unflip import Engine
    >>> engine = Engine(label="phishing", inject=(0.3, 0.1), noise=(0.3, 0.1))
    >>> predictions = engine.process([{**x, "phishing": y} for x, y in datasets.Phishing()])
    >>> metrics = engine.summary()["metrics"]
    >>> print(*(f"{metrics[basis]['accuracy']:.1f}" for basis in ("observed", "estimated", "true")))
    0.7 0.9 0.9
    """

    def __init__(self, model: Any = None, *, cleaned: bool = False, **options: Any) -> None:
        with spoken_in_python():
            self._adopt(_job_around(model, options, cleaned))
        self._slices: list[Any] | None = [] if cleaned else None
        self._outside = None if model is None or is_own(model) else model
        self._task_guess = TaskGuess(self._job) if model is None else None

    @classmethod
    def open(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Go on from a saved model or a state folder. `options` may change what a resume may."""
        engine = cls.__new__(cls)
        with spoken_in_python():
            saved = read_saved(Path(path))
            settings = stored_jobs.resumed_settings(saved, options, str(path))
            engine._adopt(stored_jobs.resumed_job(saved, settings, _conditions(settings)))
        engine._outside = engine._task_guess = engine._slices = None
        return engine

    def _adopt(self, job: Job) -> None:
        self._job, self._written = job, Collected()
        job.ledger.advice = "see the engine's outputs"

    @property
    def model(self) -> Any:
        """The River classifier that is learning."""
        return self._job.model if self._outside is None else self._outside

    def process(self, events: Any) -> Any:
        """Score each event and then learn from it. Return the predictions, in the same form.

        `events` is a pandas, Polars or pyarrow frame, or a list of dicts. A record with only an id
        and a label is the late label of an earlier event. It gets no prediction, nor does one that
        is rejected.
        """
        events, first = as_events(events), self._job.ledger.events + 1
        with spoken_in_python():
            if self._task_guess and len(events):
                self._adopt(self._task_guess.job_for(events))
            job = self._job
            self._collect_anew()
            for block in blocks_of(events, first, BLOCK_ROWS):
                if first == 1 and not job.encoder.roles.fields_of(block.records.fields)["id"]:
                    checks.check_label_column(block, job.settings)  # no label could come later
                job.process(block)
        if self._slices is not None:
            self._slices.append(events)
        return self._written.like(events, first)

    def predict(self, events: Any) -> Any:
        """Like `process`, but nothing is learned or counted."""
        events, written = as_events(events), Collected()
        with spoken_in_python():
            scoring.predict_blocks(self._job, blocks_of(events, 1, BLOCK_ROWS), written, Ledger())
        return written.like(events, 1)

    def outputs(self, name: str) -> list[dict[str, Any]]:
        """The last call's rows of `suspects`, `rejects`, `audit_queue` or `inferred`."""
        if name == "cleaned":
            raise ValueError("the cleaned data set comes from the method `cleaned`.")
        if name not in options_of(Destinations):
            raise ValueError(
                f"there is no output {name!r}: choose {', '.join(options_of(Destinations))}."
            )
        return self._written.rows(name, with_places=True)

    def cleaned(self) -> Any:
        """The events so far, each with its `cleaned_label`, `confidence` and `origin`.

        They have the form in which they came. Call `finish` first if the log has ended.
        """
        if self._slices is None:
            raise ValueError("no events were kept: make the engine with cleaned=True.")
        return with_cleaned(self._slices, self._job.cleaning.labels())

    def finish(self) -> None:
        """The log has ended: learn all that only waits for time. `outputs` has what that gave."""
        self._collect_anew()
        self._job.finish_pass()

    def _collect_anew(self) -> None:
        settings = self._job.settings
        has_queue = bool(settings.audit_rate or settings.audit_count or settings.simulate_audits)
        self._job.outputs = self._written = Collected(has_queue=has_queue)

    def summary(self) -> Summary:
        """What `unflip replay --json` would print if the log ended here. Nothing changes."""
        summary: Summary = json.loads(json.dumps(self._as_ended().summary(solve=True)))
        return summary

    def _as_ended(self) -> Job:
        job = self._job
        if not job.has_loose_ends or job.settings.exact_regret or self._outside is not None:
            return job
        ended = Job(job.settings, replace(job.conditions, retained="nothing"))
        ended.restore(copy.deepcopy(job.state()))
        ended.finish_pass()
        return ended

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Store the job, for `Engine.open`, `unflip.load` and the command line.

        Without `overwrite`, only a saved model is replaced.
        """
        if self._outside is not None:
            raise ValueError(
                f"a {type(self._outside).__name__} is code, and cannot be saved as data. Only "
                "unflip's own learners can."
            )
        check_model_path(path, overwrite)
        archive.write(Path(path), saved_state(self._job, self.summary()))

    def __str__(self) -> str:
        from unflip.report.terminal import show_summary

        summary, text = self.summary(), io.StringIO()
        show_summary(summary, text)
        warnings = (f"Warning: {warning}\n" for warning in summary["warnings"])
        return as_keywords(text.getvalue() + "".join(warnings), options_of(Settings))

    __repr__ = __str__


def _job_around(model: Any, options: dict[str, Any], cleans: bool) -> Job:
    if model is None:
        return Job(settings := Settings.of(options), _conditions(settings, cleans))
    if not hasattr(model, "learn_one"):
        raise ValueError(f"model must be a River classifier, not {type(model).__name__}.")
    if not is_own(model):
        settings = Settings.of({**options, "learner": "outside"})
        return Job(settings, _conditions(settings, cleans), model)
    for name in options.keys() & model._get_params().keys() - {"seed", "categorical"}:
        if name == "noise" and options[name] == model.noise == "auto":
            continue  # only the engine can be told that errors are random
        raise ValueError(f"with a model, give `{name}` to the model and not to the engine.")
    settings = Settings.of({**options_behind(model), **options})
    guess = model.encoder.roles.guess or model.encoder.columns is None
    schema, known = settings.schema, model.encoder.state()
    model.schema = replace(schema, roles=replace(schema.roles, guess=guess))
    model.encoder = type(model.encoder)(model.schema.roles)
    model.encoder.restore(known)
    settings = Settings.of({**options_behind(model), **options})  # now with its schema
    return Job(settings, _conditions(settings, cleans), model)


def _conditions(settings: Settings, cleans: bool = False) -> Conditions:
    return Conditions(
        with_places=bool(settings.audit_rate or settings.audit_count),
        may_lack_labels=True,
        retained="events" if cleans else "nothing",
    )


@contextmanager
def spoken_in_python() -> Iterator[None]:
    """Respell the options in an error as keyword arguments."""
    try:
        yield
    except InputError as error:
        raise InputError(as_keywords(str(error), options_of(Settings))) from None


def _signature() -> inspect.Signature:
    """So that help and completion list every option."""
    named = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options_of(Settings).items()
        if option.help
    ]
    model = inspect.Parameter("model", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    cleaned = inspect.Parameter("cleaned", inspect.Parameter.KEYWORD_ONLY, default=False)
    return inspect.Signature([model, cleaned, *named])


Engine.__signature__ = _signature()  # type: ignore[attr-defined]
