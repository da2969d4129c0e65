"""A trained job's model on events that it does not learn from."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unflip.engine.checks import check_label_column, listing
from unflip.engine.job import Job
from unflip.engine.ledger import Ledger
from unflip.runtime.outputs import Outputs, predictions
from unflip.schema import folded
from unflip.steps import Origins
from unflip_connectors.base import Source
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.objects import from_objects

log = logging.getLogger("unflip")


def blocks_of(source: Source, rows: int) -> Iterator[Block]:
    while (block := source.read(rows)) is not None:
        if len(block.records):
            yield block


def predict_source(job: Job, source: Source, outputs: Outputs, ledger: Ledger) -> None:
    """Write a prediction for each usable event. Labels are not looked at."""
    for block in _checked_blocks(job, source):
        batch = job.encoder.encode(block.records, learn=False)
        origins, rows = _stamps(job, block), np.flatnonzero(block.records.usable())
        outputs.write_rejects(block, ledger.count(block))
        if len(rows):
            verdicts = job.task.score(batch.take(rows))
            outputs.write_predictions(origins.take(rows), verdicts, job.task.label_names())
    outputs.sync()


def predict_events(job: Job, events: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Predictions for all `events`, or a ValueError that names the first unusable one."""
    if not events:
        return []
    block = Block(from_objects(events), "request", {}, str, {})
    batch, problems = job.encoder.encode(block.records, learn=False), block.records.problems
    if problems:
        raise ValueError(f"event {min(problems) + 1}: {problems[min(problems)].detail}.")
    return predictions(_stamps(job, block), job.task.score(batch), job.task.label_names())


def test_on(job: Job, source: Source, name: str) -> None:
    """Give the job's summary its `test` metrics."""
    ledger = Ledger()
    ledger.advice, labelled = "it is left out of the test", 0
    for block in _checked_blocks(job, source):
        records = block.records
        fields = job.encoder.roles.fields_of(records.fields)
        if not fields["true_label"]:
            check_label_column(block, job.settings)
        answers, batch = (
            job.task.read_labels(records, fields),
            job.encoder.encode(records, learn=False),
        )
        if job.settings.unlabelled_as_negative:
            answers = answers.or_negative()
        ledger.count(block)
        rows = np.flatnonzero(records.usable() & (answers.seen.present | answers.true.present))
        labelled += len(rows)
        if len(rows):
            job.task.test(batch.take(rows), answers.take(rows))
    if not labelled:
        raise InputError(f"{name}: no usable event with a label to test on.")


def _checked_blocks(job: Job, source: Source) -> Iterator[Block]:
    """The first block of each file shows whether it has the fields that the model knows."""
    checked = set()
    for block in blocks_of(source, job.task.block_rows):
        if block.source not in checked and block.records.usable().any():
            checked.add(block.source)
            _check_fields(job, block)
        yield block


def _check_fields(job: Job, block: Block) -> None:
    records, known = block.records, job.encoder.fields.feature_names()
    present = set(map(folded, records.fields))
    if known and present.isdisjoint(map(folded, known)):
        message = (
            f"{block.source} has none of the model's features. It has: {listing(records.fields)}. "
            f"The model knows: {listing(known)}."
        )
        if records.tabular:
            raise InputError(message)
        log.warning("%s", message)
    elif records.tabular and (absent := [name for name in known if folded(name) not in present]):
        log.warning("%s lacks features that the model knows: %s.", block.source, listing(absent))


def _stamps(job: Job, block: Block) -> Origins:
    return Origins.of_block(block, 1, job.encoder.roles.fields_of(block.records.fields)["id"])
