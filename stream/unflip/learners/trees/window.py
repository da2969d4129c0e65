"""The latest learned rows, to which the next forest is fitted."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.learners.trees.forest import Singles
from unflip.state import State
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled

ROWS = 16_384


class RowWindow:
    """A ring of rows. Each has some notes beside it, such as its label, in single precision."""

    def __init__(self, notes: int) -> None:
        self._notes = notes
        self._ring = np.zeros((0, notes), np.float32)  # the notes, and then the columns
        self._written = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return min(int(self._written[0]), ROWS)

    def call(self, matrix: Singles, notes: Floats | Singles, keep: Flags) -> partial[None]:
        """The compiled call that adds the rows in `keep`. `notes` has a column for each row."""
        if len(self._ring) < ROWS or self._notes + matrix.shape[1] > self._ring.shape[1]:
            self._refill(self._rows(), max(self._notes + matrix.shape[1], self._ring.shape[1]))
        return partial(_append, self._ring, self._written, matrix, notes, keep)

    def latest(self, rows: int = ROWS) -> tuple[Singles, Floats]:
        """A copy of so many rows, the oldest first, and of their notes."""
        kept = self._rows(rows)
        matrix, notes = kept[:, self._notes :], kept[:, : self._notes].T
        return np.ascontiguousarray(matrix), np.ascontiguousarray(notes, np.float64)

    def keep_latest(self, rows: int) -> None:
        self.restore({"rows": self._rows(rows)})

    def _rows(self, count: int = ROWS) -> Singles:
        written = int(self._written[0])
        return self._ring.take(np.arange(written - min(count, len(self)), written) % ROWS, axis=0)

    def _refill(self, rows: Singles, width: int) -> None:
        self._ring = np.empty((ROWS, width), np.float32)
        self._ring[: len(rows), : rows.shape[1]] = rows
        self._ring[: len(rows), rows.shape[1] :] = np.nan
        self._written[0] = len(rows)

    def state(self) -> State:
        return {"rows": self._rows()}

    def restore(self, state: State) -> None:
        self._ring = np.array(state["rows"], np.float32)
        self._written[0] = len(self._ring)

    def __getstate__(self) -> tuple[int, State]:
        return self._notes, self.state()

    def __setstate__(self, pickled: tuple[int, State]) -> None:
        self._notes, self._written = pickled[0], np.zeros(1, np.int64)
        self.restore(pickled[1])

    def merge(self, parts: Sequence[Self], added: Sequence[int], columns: Sequence[Ints]) -> None:
        """Add each part's `added` latest rows, in turn. `columns` is from `Columns.merge`."""
        width = self._notes + max(len(columns[0]), self._ring.shape[1] - self._notes)
        own = self._rows()
        tables = [np.pad(own, ((0, 0), (0, width - own.shape[1])), constant_values=np.nan)]
        ages = [np.full(len(own), -np.inf)]
        for part, count, places in zip(parts, added, columns, strict=True):
            rows = part._rows(count)
            places = np.append(np.arange(-self._notes, 0), np.where(places < 0, width, places))
            places = places[: rows.shape[1]] + self._notes
            tables.append(np.full((len(rows), width), np.nan, np.float32))
            tables[-1][:, places[places < width]] = rows[:, places < width]
            ages.append(np.arange(-len(rows), 0.0))
        order = np.argsort(np.concatenate(ages), kind="stable")[-ROWS:]
        self.restore({"rows": np.concatenate(tables)[order]})


@compiled
def _append(
    ring: Singles, written: Ints, matrix: Singles, notes: Floats | Singles, keep: Flags
) -> None:
    for row in range(len(matrix)):
        if keep[row]:
            at = written[0] % ROWS
            written[0] += 1
            for note in range(len(notes)):
                ring[at, note] = notes[note, row]
            for column in range(matrix.shape[1]):
                ring[at, np.uint32(len(notes) + column)] = matrix[row, column]
