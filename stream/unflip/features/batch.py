"""Events as numbers, in the form that every learner takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unflip.state import State
from unflip.tables import Array, padded
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled
from unflip_records.records import starts_of

NUMBER_SLOT, CATEGORY_SLOT, WORD_SLOT = range(3)
UNLISTED = -1  # a field that came after the table of fields was full
# Where a slot's feature comes from: its field's place in the encoder's table, and its kind.
SOURCE = np.dtype([("field", np.int32), ("kind", np.int32)])
NO_SOURCES = np.zeros(0, SOURCE)
_NO_KEYS = np.empty(0, np.uint64)
Vectors = NDArray[np.float32]
NO_VECTORS: Vectors = np.zeros((0, 0), np.float32)
_Entries = tuple[Indices, Floats, Flags]  # slots, values and measured
_ROW_FIELDS = "dense", "starts", "slots", "values", "measured"


class Batch(NamedTuple):
    """Rows of features, each of which has a slot in the learner's tables.

    The numeric fields of a model's first event are its dense columns, slots 0 to width - 1, and
    the width never changes. Every other feature gets the next free slot when it first appears, and
    is stored in compressed sparse rows. The split is for speed alone: a NaN in `dense` and an
    absent sparse entry both mean "missing". Values are finite, and no slot is twice in a row.

    Vector fields have no slots. They lie side by side in `vectors`, in order of first appearance,
    with zeros where a row lacks one. Columns that no row of a batch has may be left off its end.
    """

    dense: Floats  # (rows, width), C order
    starts: Ints  # row i has the sparse entries starts[i] to starts[i + 1]
    slots: Indices
    values: Floats
    measured: Flags  # per entry: a number of unknown scale, and not a category or word
    keys: Hashes  # per slot: the hash of its name. May run ahead of the slots these rows use
    sources: NDArray[np.void] = NO_SOURCES  # of SOURCE, per slot. Empty if no encoder made the rows
    vectors: Vectors = NO_VECTORS  # (rows, width), C order, unscaled. Any number of rows at width 0

    @classmethod
    def from_dense(
        cls, dense: Floats, keys: Hashes, sources: NDArray[np.void] = NO_SOURCES
    ) -> "Batch":
        """A batch with no sparse entries."""
        starts = np.zeros(len(dense) + 1, np.int64)
        sparse = np.empty(0, np.int32), np.empty(0), np.empty(0, np.bool_)
        return cls(dense, starts, *sparse, keys, sources)

    @property
    def rows(self) -> int:
        return len(self.dense)

    @property
    def vector_width(self) -> int:
        return int(self.vectors.shape[1])

    def entry_rows(self) -> Ints:
        """The row of each sparse entry."""
        return np.repeat(np.arange(self.rows), np.diff(self.starts))

    def used_vector_width(self) -> int:
        """The columns up to the last that is not all zero, which does not depend on blocks."""
        if not self.vector_width or self.vectors[:, -1].any():
            return self.vector_width
        return int(np.flatnonzero(self.vectors.any(axis=0)).max(initial=-1)) + 1

    def vectors_at(self, width: int) -> Vectors:
        """A row of `width` numbers for each row, cut or filled with zeros. It may be no copy."""
        if width and width == self.vector_width:
            return self.vectors
        block = np.zeros((self.rows, width), np.float32)
        if shared := min(width, self.vector_width):
            block[:, :shared] = self.vectors[:, :shared]
        return block

    def between(self, start: int, stop: int) -> "Batch":
        """A run of rows, without copying them."""
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        sparse = self.slots[entries], self.values[entries], self.measured[entries]
        rest = self.keys, self.sources, self.vectors[start:stop]
        return Batch(self.dense[start:stop], starts - starts[0], *sparse, *rest)

    def take(self, rows: Ints) -> "Batch":
        """A copy of the given rows, in the given order."""
        starts = starts_of(self.starts[rows + 1] - self.starts[rows])
        entries = self.slots, self.values, self.measured
        slots, values, measured = (np.empty(starts[-1], column.dtype) for column in entries)
        if starts[-1]:
            _copy_entries(entries, self.starts[rows], starts, (slots, values, measured))
        vectors = self.vectors.take(rows, axis=0) if self.vector_width else NO_VECTORS
        dense = self.dense.take(rows, axis=0)
        return Batch(dense, starts, slots, values, measured, self.keys, self.sources, vectors)


@compiled
def _copy_entries(source: _Entries, begins: Ints, starts: Ints, target: _Entries) -> None:
    for row, begin in enumerate(begins):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            old = np.uint64(begin - starts[row]) + entry
            target[0][entry], target[1][entry] = source[0][old], source[1][old]
            target[2][entry] = source[2][old]


def concatenate(batches: list[Batch]) -> Batch:
    """The rows of one model's batches, one after another."""
    lengths = np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)])
    width = max(batch.vector_width for batch in batches)
    return Batch(
        np.concatenate([batch.dense for batch in batches]),
        np.cumsum(lengths, dtype=np.int64),
        np.concatenate([batch.slots for batch in batches]),
        np.concatenate([batch.values for batch in batches]),
        np.concatenate([batch.measured for batch in batches]),
        max((batch.keys for batch in batches), key=len),
        max((batch.sources for batch in batches), key=len),
        np.concatenate([batch.vectors_at(width) for batch in batches]) if width else NO_VECTORS,
    )


def sources_of(fields: ArrayLike, kinds: ArrayLike) -> NDArray[np.void]:
    sources = np.empty(np.shape(fields), SOURCE)
    sources["field"], sources["kind"] = fields, kinds
    return sources


class PendingRows:
    """Rows that wait for their mini-batch to fill, with columns such as their labels.

    A column may be a matrix that widens as labels appear. Earlier rows then have `fill` there.
    """

    def __init__(self, fill: float = 0.0) -> None:
        self._fill = fill
        self.clear()

    def clear(self) -> None:
        self.rows = 0
        self._pieces: list[tuple[Batch, dict[str, Array]]] = []

    def add(self, batch: Batch, **columns: Array) -> None:
        """Keep these rows, whose arrays nobody else may change."""
        self._pieces.append((batch._replace(keys=_NO_KEYS, sources=NO_SOURCES), columns))
        self.rows += batch.rows

    def joined(self) -> tuple[Batch, dict[str, Array]]:
        """All the rows, of which there must be some."""
        columns = {}
        for name, first in self._pieces[0][1].items():
            pieces = [own[name] for _, own in self._pieces]
            if first.ndim == 2:
                width = max(piece.shape[1] for piece in pieces)
                pieces = [padded(piece, 0, width, fill=self._fill) for piece in pieces]
            columns[name] = np.concatenate(pieces)
        return concatenate([batch for batch, _ in self._pieces]), columns

    def state(self) -> State:
        if not self.rows:
            return {}
        batch, columns = self.joined()
        names = _ROW_FIELDS + ("vectors",) * bool(batch.vector_width)
        return {**{name: getattr(batch, name) for name in names}, **columns}

    def restore(self, state: State) -> None:
        self.clear()
        if arrays := {name: np.array(stored) for name, stored in state.items()}:
            features = {name: arrays.pop(name) for name in _ROW_FIELDS}
            vectors = arrays.pop("vectors", NO_VECTORS)
            self.add(Batch(**features, keys=_NO_KEYS, vectors=vectors), **arrays)
