"""From a block of records to rows that are ready for the learner, or for the join."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from unflip.batches import LabelledBatch, Labels
from unflip.engine import checks
from unflip.features.batch import Batch
from unflip.features.cell_loop import Content
from unflip.features.encoder import Encoder
from unflip.join.buffer import Arrivals
from unflip.join.clock import UNDATED
from unflip.join.times import TimeReader
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.origins import Origins
from unflip.review.context import context_of
from unflip.targets.base import Target
from unflip.targets.blocks import read_blocked
from unflip.targets.weights import read_weights
from unflip.wording import listing
from unflip_records.arrays import Flags, Ints, Signs
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records


class MergedBlocks(NamedTuple):
    """The next records of the events' source, and of the labels'."""

    events: Block | None
    labels: Block | None
    is_label: Flags  # for each record in turn, which of the two blocks it is the next of

    @classmethod
    def of(cls, block: Block, *, is_labels: bool = False) -> "MergedBlocks":
        events, labels = (None, block) if is_labels else (block, None)
        return cls(events, labels, np.full(block.size, is_labels))


class Intake:
    """A block whose labels have been read. Then comes `encode`, and last `arrivals`."""

    def __init__(
        self,
        block: Block,
        target: Target,
        encoder: Encoder,
        time_reader: TimeReader,
        settings: Settings,
        numbers: Ints,
        is_labels: bool,
        needs_label: bool,
        returns: int,  # the rows of a sheet that were left blank
    ) -> None:
        self.block, self.returns = block, returns
        self._target, self._encoder, self._is_labels = target, encoder, is_labels
        self._learns, records = not settings.frozen, block.records
        self._fields = fields = encoder.roles.fields_of(records.fields)
        is_verified = fields["audit_label"] or fields["correction_label"]
        if needs_label and not (is_verified and (is_labels or not fields[None])):
            checks.check_label_column(block, settings)
        if is_labels and records.tabular and not fields["id"]:
            raise InputError(
                f"{block.source}: no column {settings.id!r} to join by. Name it with "
                f"{mention('id')}, or with {mention('label_id')} if the events call it otherwise."
            )
        times = time_reader.read(block) if settings.time else None
        if times is not None and not is_labels and 1 in numbers[:1]:
            time_reader.check(block, times)
        for field in () if is_labels else fields["time"]:
            encoder.fields.time_forms[records.fields[field]] = time_reader.form()
        labels = target.read(records, fields)
        weight = np.ones(len(records)) if is_labels else read_weights(records, fields["weight"])
        self._blocked = None
        if settings.blocked and not is_labels:
            self._blocked = read_blocked(records, fields["blocked"], settings.blocked)
        origins = Origins.of_block(block, numbers, fields["id"])
        origins = origins._replace(context=context_of(records, fields, encoder.vectors))
        self._labels, self._origins, self._weight, self._times = labels, origins, weight, times
        self._content = content = _content(records, encoder, labels, origins, is_labels)
        if settings.votes and not (is_labels or len(encoder.vocabulary) or settings.watched_option):
            # Until a record has shown features, there is no event for bare votes to be late for.
            has_features = np.cumsum(encoder.content(records) == Content.FEATURES) > 0
            content[labels.seen.present & ~has_features] = Content.FEATURES
        if is_verified and settings.id != "id" and "id" in records.fields:
            _reject_misnamed_answers(records, labels, origins, settings.id)
        if times is not None and is_verified:  # a reviewer's answer has no place in the log's time
            times[np.isnan(times) & (content == Content.NONE) & ~labels.seen.present] = UNDATED
        if is_labels:
            label = (settings.votes or settings.label)[0]
            needs = f"a late label needs {settings.label_id or settings.id!r} and {label!r}"
            if not (fields["id"] and (fields["label"] or fields["votes"] or is_verified)):
                needs += f". Fields: {listing(records.fields)}"
            for row in np.flatnonzero(content).tolist():
                records.problems.setdefault(row, Problem("bad_label", needs))

    def encode(self, lock: AbstractContextManager[object]) -> Batch:
        """This changes only the encoder, so the learner can work beside it."""
        wanted = self._content != Content.NONE
        return self._encoder.encode(
            self.block.records, learn=self._learns, wanted=wanted, lock=lock
        )

    def arrivals(
        self, batch: Batch, inputs: Callable[[Records, Batch, Ints, Flags], Batch]
    ) -> Arrivals:
        """The usable rows, each with its `Content`. Every other record has been given a problem."""
        records, numbers = self.block.records, self._origins.events
        if not self._is_labels:
            batch = inputs(records, batch, numbers, self._content == Content.FEATURES)
        self._target.note(records, self._fields, int(numbers[0]) if len(numbers) else 0)
        rows = np.flatnonzero(records.usable())
        columns = self._labels, self._origins, self._weight, self._times
        events = LabelledBatch(batch, *columns, blocked=self._blocked)
        return Arrivals(events.take(rows), self._content[rows])


def _reject_misnamed_answers(records: Records, labels: Labels, origins: Origins, name: str) -> None:
    """An answer that calls its event's id `id` would otherwise be learned as a new event."""
    rows = np.flatnonzero(labels.verified.present & ~labels.seen.present)
    problem = Problem("bad_label", f"an answer names its event by {name!r}, and not by 'id'")
    for row in (rows[~origins.ids(rows).present] if origins.ids else rows).tolist():
        records.problems.setdefault(row, problem)


def _content(
    records: Records, encoder: Encoder, labels: Labels, origins: Origins, is_labels: bool
) -> Signs:
    """Only a record with an id and a label can be a late label. The others count as features."""
    content = np.full(len(records), Content.FEATURES, np.int8)
    labelled = labels.labelled & records.usable()
    if origins.ids and labelled.any():
        found = np.zeros_like(content) if is_labels else encoder.content(records)
        if len(rows := np.flatnonzero(labelled & (found != Content.FEATURES))):
            rows = rows[origins.ids(rows).present]
            content[rows] = found[rows]
    return content
