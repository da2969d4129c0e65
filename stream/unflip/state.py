"""What every part of a running job offers, so that it can be checkpointed and merged."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Indices

# Nested dicts whose leaves are JSON values or NumPy arrays of plain numbers. This is the
# checkpoint format: a key that is renamed or changes meaning needs a migration.
State = dict[str, Any]

Scalar = TypeVar("Scalar", bound=np.generic)


class Alignment(NamedTuple):
    """Where one worker's feature slots and label columns lie in the merged model.

    Those that it started with keep their place. When the vocabulary is full, two of a worker's
    slots may share one.
    """

    slots: Indices
    labels: Indices


class Stateful(Protocol):
    """A part whose whole memory is data."""

    def state(self) -> State:
        """Everything learned so far. The arrays may be views: use them before the next update."""

    def restore(self, state: State) -> None:
        """Continue, bit for bit, from the `state()` of a part with the same settings."""

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Take in `parts`, each of which began as a copy of this one and saw its own events."""


def grown(table: NDArray[Scalar], rows: int) -> NDArray[Scalar]:
    """`table` with room for at least `rows` rows. New rows are zero."""
    if rows <= len(table):
        return table
    larger = np.zeros((1 << (rows - 1).bit_length(), *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
