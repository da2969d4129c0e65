"""From a block of records to rows that are ready for the learner, or for the join."""

import numpy as np

from unflip.engine import checks
from unflip.engine.settings import Settings
from unflip.engine.steps import Answers, Stamps, Step
from unflip.engine.tasks.base import Task
from unflip.features.encoding import Substance
from unflip_connectors.base import Block
from unflip_records.arrays import Signs
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records


def take_in(
    block: Block,
    task: Task,
    settings: Settings,
    first_event: int,
    *,
    is_labels: bool,
    needs_label: bool,
) -> tuple[Step, Signs]:
    """The usable rows, each with its `Substance`. Every other record is given a problem."""
    records = block.records
    fields = task.encoder.roles.fields_of(records.fields)
    if needs_label and not (is_labels and fields["audit_label"]):
        checks.check_label_column(block, settings)
    if is_labels and records.tabular and not fields["id"]:
        raise InputError(
            f"{block.source}: no column {settings.id!r} to join by. Name it with --id."
        )
    answers = task.read_labels(records, fields)
    stamps = Stamps.of_block(block, first_event, fields["id"])
    substance = _substance(records, task, answers, stamps, is_labels)
    if is_labels:
        needs = f"a late label needs {settings.id!r} and {settings.label[0]!r}"
        for row in np.flatnonzero(substance).tolist():
            records.problems.setdefault(row, Problem("bad_label", needs))
    batch = task.encoder.encode(records, learn=True, wanted=substance != Substance.NONE)
    rows = np.flatnonzero(records.usable())
    return Step(batch, answers, stamps).take(rows), substance[rows]


def _substance(
    records: Records, task: Task, answers: Answers, stamps: Stamps, is_labels: bool
) -> Signs:
    """Only a record with an id and a label can be a late label. The others count as features."""
    substance = np.full(len(records), Substance.FEATURES, np.int8)
    labelled = answers.labelled & records.usable()
    if stamps.ids and labelled.any():
        found = np.zeros_like(substance) if is_labels else task.encoder.substance(records)
        rows = np.flatnonzero(labelled & (found != Substance.FEATURES))
        rows = rows[np.array([id_ is not None for id_ in stamps.ids(rows)], np.bool_)]
        substance[rows] = found[rows]
    return substance
