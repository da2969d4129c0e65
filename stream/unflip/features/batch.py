"""Events as numbers, in the form that every learner takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.records import gather_ranges

NUMBER_SLOT, CATEGORY_SLOT, WORD_SLOT = range(3)
UNLISTED = -1  # a field that came after the table of fields was full
# Where a slot's feature comes from: its field's place in the encoder's table, and its kind.
SOURCE = np.dtype([("field", np.int32), ("kind", np.int32)])
NO_SOURCES = np.zeros(0, SOURCE)


class Batch(NamedTuple):
    """Rows of features, each of which has a slot in the learner's tables.

    The numeric fields of a model's first event are its dense columns, slots 0 to width - 1, and
    the width never changes. Every other feature gets the next free slot when it first appears, and
    is stored in compressed sparse rows. The split is for speed alone: a NaN in `dense` and an
    absent sparse entry both mean "missing". Values are finite, and no slot is twice in a row.
    """

    dense: Floats  # (rows, width), C order
    starts: Ints  # row i has the sparse entries starts[i] to starts[i + 1]
    slots: Indices
    values: Floats
    measured: Flags  # per entry: a number of unknown scale, and not a category or word
    keys: Hashes  # per slot: the hash of its name. May run ahead of the slots these rows use
    sources: NDArray[np.void] = NO_SOURCES  # of SOURCE, per slot. Empty if no encoder made the rows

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

    def between(self, start: int, stop: int) -> "Batch":
        """A run of rows, without copying them."""
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        sparse = self.slots[entries], self.values[entries], self.measured[entries]
        return Batch(self.dense[start:stop], starts - starts[0], *sparse, self.keys, self.sources)

    def take(self, rows: Ints) -> "Batch":
        """A copy of the given rows, in the given order."""
        starts, entries = gather_ranges(self.starts, rows)
        sparse = self.slots[entries], self.values[entries], self.measured[entries]
        return Batch(self.dense[rows], starts, *sparse, self.keys, self.sources)


def concatenate(batches: list[Batch]) -> Batch:
    """The rows of one model's batches, one after another."""
    lengths = np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)])
    return Batch(
        np.concatenate([batch.dense for batch in batches]),
        np.cumsum(lengths, dtype=np.int64),
        np.concatenate([batch.slots for batch in batches]),
        np.concatenate([batch.values for batch in batches]),
        np.concatenate([batch.measured for batch in batches]),
        max((batch.keys for batch in batches), key=len),
        max((batch.sources for batch in batches), key=len),
    )


def sources_of(fields: ArrayLike, kinds: ArrayLike) -> NDArray[np.void]:
    sources = np.empty(np.shape(fields), SOURCE)
    sources["field"], sources["kind"] = fields, kinds
    return sources
