"""Two models on the same events. Each is a trained job, or a job that reads a field."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unflip.batches import Labels, Predictions, predicted_class
from unflip.engine import scoring
from unflip.engine.job import Job, task_for
from unflip.evaluation.paired import PairedClasses, PairedCounts
from unflip.learners.outside.fields import has_named_scores
from unflip.noise.flips.model import FlipModel
from unflip.noise.matrices.given import give_file
from unflip.noise.matrices.model import MatrixModel
from unflip.options.classes import is_matrix_file
from unflip.options.declaring import mention
from unflip.options.learner import parse_noise
from unflip.options.settings import Settings
from unflip.rates import Rates
from unflip.schema import is_named
from unflip.targets.class_names import MAX_CLASSES, ClassNames
from unflip.targets.signs import BinaryLabels
from unflip.wording import listing
from unflip_records.blocks import Block
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

_OF_LABELS = (
    "task",
    "label",
    "votes",
    "labeller",
    "audit_label",
    "true_label",
    "positive",
    "abstain",
)
_Scored = Iterator[tuple[Predictions, Predictions, Labels]]


def job_of_field(field: str, block: Block, like: Settings, threshold: float | None) -> Job:
    """A job that reads labels as `like` says, and a model's scores or decisions from `field`.

    The first `block` shows which of the two they are.
    """
    records = block.records
    if not any(is_named(name, field) for name in records.fields):
        raise InputError(
            f"{field} is no saved model, and no field of {block.source}. "
            f"Fields: {listing(records.fields)}."
        )
    given = {name: value for name, value in like.changed().items() if name in _OF_LABELS}
    settings = Settings.of({**given, "score": field})
    task = settings.task or task_for(block, settings) or "binary"
    fields = settings.schema.roles.fields_of(records.fields)
    numbers = records.cells.number[records.cells_of(fields["score"])]
    is_probability = task == "binary" and bool((numbers % 1 > 0).any())
    if not (is_probability or has_named_scores(records, fields, field)):
        return Job(Settings.of({**given, "task": task, "prediction": field}))
    return Job(Settings.of({**given, "task": task, "score": field, "threshold": threshold}))


def compare(
    a: Job, b: Job, blocks: Iterable[Block], noise: str | None, *, reader: Job
) -> dict[str, Any]:
    """How much better B is than A. Labels are read by `reader`, which is one of the two."""
    by_kind = _of_classes if a.settings.kind == "multiclass" else _of_signs
    report = by_kind(a, b, _scored(a, b, blocks, reader), noise)
    if not report["events"]:
        raise InputError("no usable event has a label to compare the models on.")
    return report


def _scored(a: Job, b: Job, blocks: Iterable[Block], reader: Job) -> _Scored:
    """Each model's predictions for the labelled events that both can score."""
    other, lost, cause = b if reader is a else a, 0, ""

    def introduced(block: Block) -> Block:
        for job in a, b:
            if job.settings.watched_option and job.settings.kind == "multiclass":
                for name in job.model.source.meet(_afresh(job, block).records, job.task.target):
                    job.model.class_names.admit_value(name)
        return block

    for block, rows, batch, labels in scoring.labelled_rows(reader, map(introduced, blocks)):
        theirs = _afresh(other, block)
        inputs, problems = scoring.inputs_of(other, theirs), theirs.records.problems
        kept = np.flatnonzero(theirs.records.usable()[rows])
        for row in np.setdiff1d(rows, rows[kept])[: 0 if cause else 1].tolist():
            cause = f"{block.where(row)}: {problems[row].detail}"
        lost += len(rows) - len(kept)
        own = reader.trainer.score(batch.take(kept))
        others = other.trainer.score(inputs.take(rows[kept]))
        yield (own, others, labels.take(kept)) if reader is a else (others, own, labels.take(kept))
    if lost:
        log.warning(
            "%s events are left out, as one model cannot score them. %s.", f"{lost:,}", cause
        )


def _afresh(job: Job, block: Block) -> Block:
    """`block` as this job reads it, without the problems that another has found."""
    own = replace(block, records=replace(block.records, problems={}))
    job.unpack(own)
    return own


def _of_signs(a: Job, b: Job, scored: _Scored, given: str | None) -> dict[str, Any]:
    """Unless given, the rates come from the mean of the probabilities, which favours neither."""
    known, has_scores = parse_noise(given or "auto"), [it.task.target.has_scores for it in (a, b)]
    if is_matrix_file(given):
        raise InputError(f"{mention('noise')} {given}: a binary job takes two rates.")
    if given and not (any(has_scores) or isinstance(known, Rates)):
        raise InputError(f"{mention('noise')} {given} needs probabilities. Give both rates.")
    counts, noise = PairedCounts(), FlipModel(known)
    for first, second, labels in scored:
        seen, audited, true = (column.signs for column in labels[:3])
        counts.add(first.predicted[:, 0], second.predicted[:, 0], seen, audited, true)
        if any(has_scores):
            mean = np.average([first.scores[:, 0], second.scores[:, 0]], 0, has_scores)
            noise.watch(mean, BinaryLabels(seen, audited, np.ones(len(seen))))
    rates = noise.over_stream()
    report, shown = counts.report(rates, errors_are_random=given is not None), asdict(rates)
    if not (rates.identified and (given or report["basis"] == "audits")):
        shown |= dict.fromkeys(
            ("source", "rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval")
        )
    return {**report, "noise": shown}


def _of_classes(a: Job, b: Job, scored: _Scored, given: str | None) -> dict[str, Any]:
    """Of votes, the commonest counts."""
    counts, classes, noise = PairedClasses(), ClassNames(4 * MAX_CLASSES), MatrixModel()
    if given and not is_matrix_file(given):
        raise InputError(
            f"{mention('noise')} {given}: to compare classes, give a matrix in a .json or .csv "
            "file, or audit some events."
        )
    if given:
        give_file(noise, given, classes)

    def numbered(names: list[str], choice: np.ndarray) -> np.ndarray:
        numbers = np.full(len(choice), -1)
        numbers[choice >= 0] = classes.admit(names, choice[choice >= 0])
        return numbers

    for *predictions, labels in scored:
        if given and labels.seen.counts.max(initial=0) > 1:
            raise InputError(
                f"{mention('noise')} {given} is for one label an event, and not votes."
            )
        pairs = zip((a, b), predictions, strict=True)
        counts.add(
            *(numbered(job.task.target.names() or [], predicted_class(it)) for job, it in pairs),
            *(numbered(it.classes, it.commonest(it.choice)) for it in labels[:3]),
        )
    if given:
        noise.add_classes(len(classes))
    return {**counts.report(noise.now() if given else None), "noise": None}
