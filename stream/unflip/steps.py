"""What passes between the parts of a job."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from unflip.features.batch import Batch
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.blocks import Block
from unflip_records.objects import EXACT_INTEGERS
from unflip_records.records import Records
from unflip_records.values import MISSING_SPELLINGS

Id = str | int | None
Origin = tuple[int, Id, dict[str, Any] | None]


class LabelColumn(Protocol):
    """One label, or one set of labels, for each row."""

    @property
    def present(self) -> Flags: ...
    def take(self, rows: Ints) -> Self: ...
    def tolist(self) -> Sequence[Any]: ...
    def negative_where(self, rows: Flags) -> Self:
        """With the label that --unlabelled-as-negative gives, in rows that have none."""


class Labels(NamedTuple):
    """The labels of some rows, each as a `LabelColumn`."""

    seen: Any
    audited: Any
    true: Any

    @property
    def labelled(self) -> Flags:
        labelled: Flags = self.seen.present | self.audited.present
        return labelled

    def or_negative(self) -> "Labels":
        return self._replace(seen=self.seen.negative_where(~self.labelled))

    def take(self, rows: Ints) -> "Labels":
        return Labels(*(column.take(rows) for column in self))


class Origins(NamedTuple):
    """What names each row in the outputs. Ids and places are looked up only when they are used."""

    events: Ints  # the record's number in the stream, from 1
    ids: Callable[[Ints], list[Id]] | None
    places: Callable[[Ints], list[dict[str, Any] | None]]

    @classmethod
    def of(cls, origins: Sequence[Origin]) -> "Origins":
        def part(index: int) -> Callable[[Ints], list[Any]]:
            column = [stamp[index] for stamp in origins]
            return lambda rows: [column[row] for row in rows.tolist()]

        return cls(np.array([stamp[0] for stamp in origins], np.int64), part(1), part(2))

    @classmethod
    def of_block(cls, block: Block, first: int, id_fields: list[int]) -> "Origins":
        def places(rows: Ints) -> list[dict[str, Any] | None]:
            return [block.origin(row) for row in rows.tolist()]

        events = np.arange(first, first + len(block.records))
        return cls(events, id_reader(block.records, id_fields), places)

    def take(self, rows: Ints) -> "Origins":
        ids, places = self.ids, self.places
        return Origins(
            self.events[rows], ids and (lambda at: ids(rows[at])), lambda at: places(rows[at])
        )

    def tolist(self, *, with_places: bool) -> list[Origin]:
        rows = np.arange(len(self.events))
        nothing: list[Any] = [None] * len(rows)
        ids, places = (
            self.ids(rows) if self.ids else nothing,
            self.places(rows) if with_places else nothing,
        )
        return list(zip(self.events.tolist(), ids, places, strict=True))


class Step(NamedTuple):
    """Rows that are ready for the learner."""

    batch: Batch
    answers: Labels
    origins: Origins

    def take(self, rows: Ints) -> "Step":
        if len(rows) == self.batch.rows:
            return self
        return Step(self.batch.take(rows), self.answers.take(rows), self.origins.take(rows))


class Predictions(NamedTuple):
    """Predictions, with a column for each label. A binary job has one column."""

    scores: Floats
    predicted: Flags
    known: Ints  # per row: the columns that there were when it was scored

    def take(self, rows: Ints) -> "Predictions":
        return Predictions(self.scores[rows], self.predicted[rows], self.known[rows])


class Suspects(NamedTuple):
    origins: Origins
    columns: dict[str, Any]  # arrays of the same length, by their key in the output

    def rows(self, last: int) -> list[dict[str, Any]]:
        """The `last` ones, as the summary lists them."""
        at = np.arange(len(self.origins.events))[-last:]
        origins = self.origins.take(at).tolist(with_places=False)
        values = {key: column[at].tolist() for key, column in self.columns.items()}
        return [
            {"event": event, "id": id_, **{key: column[row] for key, column in values.items()}}
            for row, (event, id_, _) in enumerate(origins)
        ]


def id_reader(records: Records, fields: list[int]) -> Callable[[Ints], list[Id]] | None:
    """A whole number stays a number, unless its source wrote it as a string or as 007."""
    if not fields:
        return None
    cells = records.cells_of(fields)
    cell_of = np.full(len(records), -1)
    cell_of[records.rows_of(cells)] = cells

    def spelled(cell: int) -> Id:
        text = records.spelling(cell) if cell >= 0 else ""
        is_number = text.isascii() and text.isdigit() and len(text) < 40 and text[0] != "0"
        if records.cells.quoted[cell]:
            return text or None
        return int(text) if is_number else None if text.lower() in MISSING_SPELLINGS else text

    def ids(rows: Ints) -> list[Id]:
        at, block = cell_of[rows], records.cells
        if not len(cells):
            return [None] * len(rows)
        number, length = block.number[at], block.end[at] - block.begin[at]
        is_plain = (at >= 0) & ~block.quoted[at] & (np.abs(number) < EXACT_INTEGERS)
        whole = np.where(is_plain, number, 0).astype(np.int64)
        digits = (
            np.searchsorted(10 ** np.arange(1, 17), np.abs(whole), side="right") + 1 + (whole < 0)
        )
        ends_in_zero = (length == digits + 2) & (
            block.text.take(block.end[at] - 2, mode="clip") == ord(".")
        )  # 7.0
        is_plain &= (whole == number) & ((length == 0) | (length == digits) | ends_in_zero)
        found: list[Id] = whole.tolist()
        for index in np.flatnonzero(~is_plain).tolist():
            found[index] = spelled(at[index])
        return found

    return ids


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
