"""A block of records, held as flat arrays of cells."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Bytes, Flags, Floats, Indices, Ints


class Cells(NamedTuple):
    """Every value of a block, record after record.

    A cell has a number, a text, or both: `3.50` in a file is the number 3.5 and its own spelling.
    A cell with neither is missing. The items of a list are cells of the field `name[]`, and an
    empty list or object is one missing cell of that field.
    """

    starts: Ints  # record i has the cells starts[i] to starts[i + 1]
    field: Indices  # index into Records.fields
    number: Floats  # NaN where the value is not a number
    begin: Indices  # the cell's text is text[begin:end], in UTF-8
    end: Indices
    quoted: Flags  # the source has types, and calls this value a string
    text: Bytes

    @classmethod
    def room_for(cls, rows: int, cells: int, text: Bytes) -> "Cells":
        """Arrays for a scanner to fill."""
        field, begin, end = np.empty((3, cells), np.int32)
        starts = np.zeros(rows + 1, np.int64)
        return cls(starts, field, np.empty(cells), begin, end, np.zeros(cells, np.bool_), text)

    def select(self, starts: Ints, at: Ints | slice) -> "Cells":
        spans = self.begin[at], self.end[at], self.quoted[at]
        return Cells(starts, self.field[at], self.number[at], *spans, self.text)

    def filled(self) -> "Cells":
        """Without the room that the scanner did not use."""
        return self.select(self.starts, slice(self.starts[-1]))


class Problem(NamedTuple):
    """Why a record cannot be used."""

    reason: str  # one of REASONS
    detail: str  # a phrase for people, such as "price is 'inf'"


# A closed list, because each reason is a Prometheus series.
REASONS = ("malformed", "encoding", "cell_count", "too_large", "not_finite", "bad_label")
TOMBSTONE = Problem("tombstone", "the message has no value")  # skipped, and not a rejection
LIST_SUFFIX = "[]"
PADDING = 64  # bytes after the last text of `Cells`, since scanners load many at once
Declared = Literal["category", "number"]


@dataclass
class Records:
    """Records in source order. One that has a problem keeps its row, and its cells mean nothing."""

    fields: list[str]
    cells: Cells
    problems: dict[int, Problem] = field(default_factory=dict)
    tabular: bool = False  # the fields are a table's columns, whatever the rows hold
    all_finite: bool = False  # every cell is known to be a finite number
    is_grid: bool = False  # every record is known to have one cell of each field, in order
    declared: dict[str, Declared] = field(default_factory=dict)  # by the source, for some fields
    class_names: dict[str, list[str]] = field(default_factory=dict)  # that a field's 0, 1... mean
    weights: Floats | None = None  # per record, finite and not negative, if the format has them
    # Lists of floats of one length that a table gave, by field, with a row for each record. Such a
    # list has only its first item as a cell, until it is `unfolded`. Absent ones are zeros here.
    matrices: dict[str, NDArray[np.floating]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    def usable(self) -> Flags:
        """Per record: whether it has no problem so far."""
        usable = np.ones(len(self), np.bool_)
        usable[list(self.problems)] = False
        return usable

    def cells_of(self, fields: Sequence[int]) -> Ints:
        """The cells of the given fields, in order."""
        if len(fields) == 1 and self.is_grid:  # saves a look at every cell
            return np.arange(fields[0], len(self.cells.field), len(self.fields))
        if len(fields) < 2:
            return np.flatnonzero(self.cells.field == fields[0] if fields else [])
        wanted = np.zeros(len(self.fields), np.bool_)
        wanted[fields] = True
        return np.flatnonzero(wanted[self.cells.field])

    def reject(self, cells: Ints, problem: Callable[[int], Problem]) -> None:
        """Give the record of each of `cells` a problem, unless it has one."""
        for row, cell in zip(self.rows_of(cells).tolist(), cells.tolist(), strict=True):
            if row not in self.problems:
                self.problems[row] = problem(cell)

    def quote(self, cell: int) -> str:
        """A cell for a message: `price is 'inf'`."""
        return f"{self.fields[self.cells.field[cell]]} is {self.spelling(cell)[:60]!r}"

    def rows_of(self, cells: Ints) -> Ints:
        """The record that each of `cells` belongs to."""
        starts = self.cells.starts
        if np.size(cells) == len(self) and ((starts[:-1] <= cells) & (cells < starts[1:])).all():
            return np.arange(len(self))  # one to a record, as in a table
        return np.searchsorted(starts, cells, side="right") - 1

    def spelling(self, cell: int) -> str:
        """A cell as its source wrote it, or its number where the source has no text."""
        cells = self.cells
        if cells.end[cell] > cells.begin[cell]:
            return str(cells.text[cells.begin[cell] : cells.end[cell]].data, "utf-8", "replace")
        number = float(cells.number[cell])
        return "" if number != number else repr(number).removesuffix(".0")

    def take(self, rows: Ints) -> "Records":
        """The given records, in the given order."""
        cells = self.cells.select(*gather_ranges(self.cells.starts, rows))
        troubled = np.flatnonzero(~self.usable()[rows]).tolist()
        problems = {new: self.problems[rows[new]] for new in troubled}
        weights = None if self.weights is None else self.weights[rows]
        taken = replace(self, cells=cells, problems=problems, all_finite=False, weights=weights)
        taken.matrices = {name: matrix[rows] for name, matrix in self.matrices.items()}
        return taken

    def replaced(self, rows: Ints, others: "Records") -> "Records":
        """These records, with `others` in the place of `rows`."""
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(others))
        return concatenate([self, others]).take(order)


def unfolded(records: Records, names: Collection[str]) -> Records:
    """`records`, with a cell for each number of the `matrices` of these names."""
    if not names:
        return records
    counts = np.ones(len(records.cells.field), np.int64)
    firsts = {name: records.cells_of([records.fields.index(name)]) for name in names}
    for name, at in firsts.items():
        counts[at] = records.matrices[name].shape[1]
    places, copied = starts_of(counts), np.repeat(np.arange(len(counts)), counts)
    cells = records.cells.select(places[records.cells.starts], copied)
    for name, at in firsts.items():
        numbers = records.matrices[name][records.rows_of(at)]
        cells.number[places[at, None] + np.arange(numbers.shape[1])] = numbers
    matrices = {name: it for name, it in records.matrices.items() if name not in firsts}
    return replace(records, cells=cells, matrices=matrices, is_grid=False)


def concatenate(parts: Sequence[Records]) -> Records:
    """The records of all `parts`, with each field name listed once."""
    widths = [{(name, it.shape[1]) for name, it in part.matrices.items()} for part in parts]
    shared = {name for name, _ in set.intersection(*widths)}
    parts = [unfolded(part, part.matrices.keys() - shared) for part in parts]
    index: dict[str, int] = {}
    problems: dict[int, Problem] = {}
    pieces: list[Cells] = []
    rows = cells = text = 0
    for part in parts:
        renumbered = np.array(
            [index.setdefault(name, len(index)) for name in part.fields], np.int32
        )
        problems.update({rows + row: problem for row, problem in part.problems.items()})
        old = part.cells
        starts = old.starts[1 if pieces else 0 :] + cells
        spans = old.begin + text, old.end + text, old.quoted
        pieces.append(Cells(starts, renumbered[old.field], old.number, *spans, old.text))
        rows, cells, text = rows + len(part), cells + len(old.field), text + len(old.text)
    joined = Cells._make(np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    records = Records(list(index), joined, problems, parts[0].tabular)
    records.declared = {name: kind for part in parts for name, kind in part.declared.items()}
    records.class_names = {name: it for part in parts for name, it in part.class_names.items()}
    records.matrices = {it: np.concatenate([own.matrices[it] for own in parts]) for it in shared}
    if any(part.weights is not None for part in parts):
        weights = [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
        records.weights = np.concatenate(weights)
    return records


def gather_ranges(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For some rows of a ragged array: their new `starts`, and the old index of each entry."""
    lengths = starts[rows + 1] - starts[rows]
    new_starts = starts_of(lengths)
    entries = np.repeat(starts[rows] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
    return new_starts, entries


def starts_of(lengths: Ints | Flags | Sequence[int]) -> Ints:
    """The `starts` of a ragged array whose rows have these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = np.cumsum(lengths)
    return starts


def writable(data: bytes) -> Bytes:
    """A copy of `data` for a scanner, which may look at the NUL bytes put after it."""
    text = np.empty(len(data) + PADDING, np.uint8)
    text[:-PADDING] = np.frombuffer(data, np.uint8)
    text[-PADDING:] = 0
    return text
