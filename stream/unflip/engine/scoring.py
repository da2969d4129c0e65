"""A trained job's model on events that it does not learn from."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from unflip.batches import Column, Labels, Outputs
from unflip.engine.checks import check_label_column
from unflip.engine.job import Job, NoOutputs
from unflip.engine.ledger import Ledger
from unflip.engine.reliance import missing_fields, warn_of_missing
from unflip.features.batch import Batch
from unflip.origins import Origins
from unflip.schema import folded
from unflip.wording import listing
from unflip_records.arrays import Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.objects import from_objects
from unflip_records.records import LIST_SUFFIX

log = logging.getLogger("unflip")

_BUSY_SECONDS = 10.0


class Answer(NamedTuple):
    predictions: list[dict[str, Any]]
    unknown: list[list[str]]  # per event: the fields that the model has never met
    known: list[int]  # per event: how many of its fields the model reads
    learned: int
    missing: Sequence[list[str]] = ()  # per event: the fields that it lacks, and the model leans on


def predict_blocks(job: Job, blocks: Iterable[Block], outputs: Outputs, ledger: Ledger) -> None:
    """Write a prediction for each usable event. Labels are not looked at."""
    missed, events = Counter[str](), 0
    for block in _checked(job, blocks):
        batch, rows = inputs_of(job, block), np.flatnonzero(block.records.usable())
        ledger.count(block, job.encoder.roles, outputs)
        if len(rows):
            origins = _origins(job, block).take(rows)
            columns = job.trainer.predict(batch.take(rows), origins, job.settings.explain)
            outputs.write("predictions", origins, columns)
            missed.update(chain.from_iterable(missing_fields(job, block.records)))
            events += len(rows)
    warn_of_missing(job, missed, events)


def predict_events(job: Job, events: Sequence[dict[str, Any]], explain: int = 0) -> Answer:
    """From any thread. Raises ValueError for an unusable event, and TimeoutError."""
    block = Block(from_objects(events), "request", {}, str, {})
    if job.encoder.meaning:  # fills the cache of texts, so that nobody waits for them
        job.encoder.encode(job.encoder.unpack(block.records), learn=False, lock=job.encoder_lock)
    if not job.lock.acquire(timeout=_BUSY_SECONDS):
        raise TimeoutError("the model is busy.")
    try:
        with job.encoder_lock:
            job.unpack(block)
            batch, problems = inputs_of(job, block), block.records.problems
            if problems:
                raise ValueError(f"event {min(problems) + 1}: {problems[min(problems)].detail}.")
            origins = _origins(job, block)
            rows = as_rows(origins, job.trainer.predict(batch, origins, explain))
            learned, missing = job.ledger.outcomes["learned"], missing_fields(job, block.records)
            return Answer(rows, *_acquaintance(job, block), learned, missing)
    finally:
        job.lock.release()


def as_rows(
    origins: Origins, columns: Mapping[str, Column], *, with_places: bool = False
) -> list[dict[str, Any]]:
    """An object for each row, which starts with its id if it has one."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        {**({} if id_ is None else {"id": id_}), **(place or {}), **dict(zip(columns, row))}  # noqa: B905
        for (_, id_, place), row in zip(origins.tolist(with_places=with_places), rows, strict=True)
    ]


def test_on(job: Job, blocks: Iterable[Block], name: str) -> None:
    """Give the job's summary its `test` metrics."""
    held_out, labelled = job.new_evaluator(), 0
    for _, _, batch, labels in labelled_rows(job, blocks):
        labelled += batch.rows
        best = labels.true.filled(labels.verified).filled(labels.seen)
        held_out.hold_out(job.trainer.score(batch), best)
    if not labelled:
        raise InputError(f"{name}: no usable event with a label to test on.")
    job.test_metrics = held_out.held_out()


def labelled_rows(job: Job, blocks: Iterable[Block]) -> Iterator[tuple[Block, Ints, Batch, Labels]]:
    """Each block, with those of its rows that can be judged, their inputs and their labels."""
    ledger, target = Ledger(), job.task.target
    ledger.advice = "it is left out of the test"
    for block in _checked(job, blocks):
        records = block.records
        fields = job.encoder.roles.fields_of(records.fields)
        if not fields["true_label"]:
            check_label_column(block, job.settings)
        labels, batch = target.read(records, fields), inputs_of(job, block)
        target.note(records, fields, job.ledger.events + ledger.events + 1)
        if job.settings.unlabelled_as_negative:
            labels = labels.or_negative()
        ledger.count(block, job.encoder.roles, NoOutputs())
        rows = np.flatnonzero(records.usable() & (labels.seen.present | labels.true.present))
        if len(rows):
            yield block, rows, batch.take(rows), labels.take(rows)


def inputs_of(job: Job, block: Block) -> Batch:
    batch = job.encoder.encode(block.records, learn=False)
    return job.inputs(block.records, batch, -1 - np.arange(block.size), np.ones(block.size, bool))


def _checked(job: Job, blocks: Iterable[Block]) -> Iterator[Block]:
    """The first block of each file shows whether it has the fields that the model knows."""
    checked = set()
    for block in blocks:
        job.unpack(block)
        if block.source not in checked and block.records.usable().any():
            checked.add(block.source)
            _check_fields(job, block)
        yield block


def _check_fields(job: Job, block: Block) -> None:
    records = block.records
    known = [] if job.settings.watched_option else job.encoder.fields.feature_names()
    present = set(map(folded, records.fields))
    if known and present.isdisjoint(map(folded, known)):
        message = (
            f"{block.source} has none of the model's features. It has: {listing(records.fields)}. "
            f"The model knows: {listing(known)}."
        )
        if records.tabular:
            raise InputError(message)
        log.warning("%s", message)
    elif records.tabular:
        # What is printed into a column, such as a sparse vector, need not have every key.
        columns = set(map(_column_of, present))
        if absent := [name for name in known if _column_of(folded(name)) not in columns]:
            log.warning(
                "%s lacks features that the model knows: %s.", block.source, listing(absent)
            )


def _column_of(field: str) -> str:
    return field.partition(".")[0].removesuffix(LIST_SUFFIX)


def _acquaintance(job: Job, block: Block) -> tuple[list[list[str]], list[int]]:
    """Per record: its fields that the model has never met, and the number that it reads."""
    records, table = block.records, job.encoder.fields
    met, read = (set(map(folded, names)) for names in (table.names, table.feature_names()))
    is_read = [
        folded(name) in read or job.encoder.roles.of(name) in ("score", "prediction")
        for name in records.fields
    ]
    is_new = [folded(it) not in met and not job.encoder.roles.of(it) for it in records.fields]
    cells = np.split(records.cells.field, records.cells.starts[1:-1])
    rows = [dict.fromkeys(fields.tolist()) for fields in cells]
    unknown = [[records.fields[field] for field in row if is_new[field]] for row in rows]
    return unknown, [sum(is_read[field] for field in row) for row in rows]


def _origins(job: Job, block: Block) -> Origins:
    return Origins.of_block(block, 1, job.encoder.roles.fields_of(block.records.fields)["id"])
