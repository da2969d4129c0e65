"""A block of records, held as flat arrays of cells."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Bytes, Floats, Indices, Ints


class Cells(NamedTuple):
    """Every value of a block, record after record.

    A cell has a number, a text, or both: `3.50` in a file is the number 3.5 and its own spelling.
    A cell with neither is missing. The items of a list are cells of the field `name[]`, and an
    empty list is one missing cell of that field.
    """

    starts: Ints  # record i has the cells starts[i] to starts[i + 1]
    field: Indices  # index into Records.fields
    number: Floats  # NaN where the value is not a number
    begin: Indices  # the cell's text is text[begin:end], in UTF-8
    end: Indices
    text: Bytes


class Problem(NamedTuple):
    """Why a record cannot be used."""

    reason: str  # one of REASONS
    detail: str  # a phrase for people, such as "price is 'inf'"


# A closed list, because each reason is a Prometheus series.
REASONS = ("malformed", "encoding", "cell_count", "too_large", "not_finite", "bad_label")
TOMBSTONE = Problem("tombstone", "the message has no value")  # skipped, and not a rejection
LIST_SUFFIX = "[]"


@dataclass
class Records:
    """Records in source order. One that has a problem keeps its row, and its cells mean nothing."""

    fields: list[str]
    cells: Cells
    problems: dict[int, Problem] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    def spelling(self, cell: int) -> str:
        """A cell as its source wrote it, or its number where the source has no text."""
        cells = self.cells
        if cells.end[cell] > cells.begin[cell]:
            return (
                cells.text[cells.begin[cell] : cells.end[cell]].tobytes().decode(errors="replace")
            )
        number = float(cells.number[cell])
        return "" if number != number else repr(number).removesuffix(".0")

    def take(self, rows: Ints) -> "Records":
        """The given records, in the given order."""
        old = self.cells
        starts, at = gather_ranges(old.starts, rows)
        cells = Cells(starts, old.field[at], old.number[at], old.begin[at], old.end[at], old.text)
        troubled = np.flatnonzero(np.isin(rows, list(self.problems))).tolist()
        return Records(self.fields, cells, {new: self.problems[rows[new]] for new in troubled})


def gather_ranges(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For some rows of a ragged array: their new `starts`, and the old index of each entry."""
    lengths = starts[rows + 1] - starts[rows]
    new_starts = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(lengths, out=new_starts[1:])
    entries = np.repeat(starts[rows] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
    return new_starts, entries
