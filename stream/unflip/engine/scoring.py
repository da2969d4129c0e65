"""A trained job's model on events that it does not learn from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unflip.engine.checks import check_columns, listing
from unflip.engine.job import Job
from unflip.engine.ledger import Ledger
from unflip.engine.outputs import Outputs, predictions
from unflip.engine.steps import Stamps
from unflip.features.batch import Batch
from unflip_connectors.base import Block, Source
from unflip_records.errors import InputError
from unflip_records.objects import from_objects


def blocks_of(source: Source, rows: int) -> Iterator[Block]:
    while (block := source.read(rows)) is not None:
        if len(block.records):
            yield block


def predict_source(job: Job, source: Source, outputs: Outputs, ledger: Ledger) -> None:
    """Write a prediction for each usable event. Labels are not looked at."""
    for block in blocks_of(source, job.task.block_rows):
        batch = _encode(job, block)
        stamps, rows = _stamps(job, block), np.flatnonzero(block.records.usable())
        outputs.write_rejects(block, ledger.count(block))
        if len(rows):
            verdicts = job.task.score(batch.take(rows))
            outputs.write_predictions(stamps.take(rows), verdicts, job.task.label_names())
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
    for block in blocks_of(source, job.task.block_rows):
        records = block.records
        fields = job.encoder.roles.fields_of(records.fields)
        check_columns(block, job.settings, needs_label=not fields["true_label"], is_first=False)
        answers, batch = job.task.read_labels(records, fields), _encode(job, block)
        ledger.count(block)
        rows = np.flatnonzero(records.usable() & (answers.seen.present | answers.true.present))
        labelled += len(rows)
        if len(rows):
            job.task.test(batch.take(rows), answers.take(rows))
    if not labelled:
        raise InputError(f"{name}: no usable event with a label to test on.")


def _encode(job: Job, block: Block) -> Batch:
    records, encoder = block.records, job.encoder
    batch = encoder.encode(records, learn=False)
    if records.tabular and len(encoder.vocabulary) and not encoder.fields.knows_any(records):
        raise InputError(
            f"{block.source} has none of the model's features. Columns: {listing(records.fields)}. "
            f"The model knows: {listing(encoder.fields.names)}."
        )
    return batch


def _stamps(job: Job, block: Block) -> Stamps:
    return Stamps.of_block(block, 1, job.encoder.roles.fields_of(block.records.fields)["id"])
