"""Random Fourier features, whose inner products approximate the Gaussian kernel."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.state import Alignment, State, grown
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.compiled import compiled, inlined

COMPONENTS = 256
# The length of a mapped row. At 1 the learners' steps and priors, which suit standardised
# features, would be far too timid.
LENGTH = 4.0
_POOL_BITS = 16


@inlined
def _add_feature(angles: Floats, pool: Floats, key: int, value: float) -> None:
    """A feature's frequencies are the sum of two stretches of the pool, picked by its name."""
    first = key & (2**_POOL_BITS - 1)
    second = 2 ** (_POOL_BITS + 1) + ((key >> _POOL_BITS) & (2**_POOL_BITS - 1))
    for i in range(len(angles)):
        angles[i] += value * (pool[first + i] + pool[second + i])


@compiled
def _map_rows(
    rows: tuple[Floats, Ints, Indices, Floats],
    keys: Ints,
    known: Flags,
    learn: Flags,
    pool: Floats,
    sharpness: float,
    out: Floats,
) -> None:
    dense, starts, slots, values = rows
    pairs = out.shape[1] // 2
    for row in range(len(dense)):
        angles = out[row, :pairs]
        for entry in range(starts[row] - dense.shape[1], starts[row + 1]):
            is_dense = entry < starts[row]
            slot = entry - starts[row] + dense.shape[1] if is_dense else slots[entry]
            value = dense[row, slot] if is_dense else values[entry]
            if known[slot]:
                _add_feature(angles, pool, keys[slot], value)
            known[slot] |= learn[row] and value != 0.0
        for i in range(pairs):
            angle = sharpness * angles[i]
            out[row, i], out[row, pairs + i] = math.cos(angle), math.sin(angle)


class Frequencies:
    """The random directions. They follow from the seed and each feature's name alone, so a late
    feature needs no table and every worker agrees.
    """

    MOST_COMPONENTS = 2 ** (_POOL_BITS + 1)

    def __init__(self, components: int, seed: int) -> None:
        self._components = components
        # RandomState, unlike Generator, promises the same numbers in every NumPy version.
        self._pool = np.random.RandomState(seed % 2**32).standard_normal(2 ** (_POOL_BITS + 2))

    def map(self, batch: Batch, gamma: float, known: Flags, learn: Flags) -> Floats:
        """Rows of length 1 for the kernel exp(-gamma ‖x - x'‖²), from the `known` slots.

        A slot becomes known after a row in `learn` has used it.
        """
        out = np.zeros((batch.rows, self._components))
        rows = batch.dense, batch.starts, batch.slots, batch.values
        _map_rows(rows, batch.keys.view(np.int64), known, learn, self._pool, math.sqrt(gamma), out)
        out *= math.sqrt(2 / self._components)
        return out


class KernelMap:
    """The paper's kernel exp(-‖x - x'‖² / d) in front of a learner.

    A feature counts from its second event on. The library cannot score a name that it has never
    learned, and the engine must give the same scores.
    """

    def __init__(self, seed: int) -> None:
        self._frequencies = Frequencies(COMPONENTS, seed)
        self._known = np.zeros(0, np.bool_)

    def map(self, batch: Batch, learn: Flags, dimension: int) -> Batch:
        self._known = grown(self._known, len(batch.keys))
        mapped = self._frequencies.map(batch, 1.0 / max(dimension, 1), self._known, learn)
        mapped *= LENGTH
        keys: Hashes = np.arange(COMPONENTS, dtype=np.uint64)
        return Batch.from_dense(mapped, keys)

    def state(self) -> State:
        return {"known": np.trim_zeros(self._known, "b").view(np.uint8)}

    def restore(self, state: State) -> None:
        self._known = np.array(state["known"], np.bool_)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        for part, alignment in zip(parts, alignments, strict=True):
            slots = alignment.slots[np.flatnonzero(part._known)]
            self._known = grown(self._known, int(slots.max(initial=-1)) + 1)
            self._known[slots] = True
