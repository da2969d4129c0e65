"""Random Fourier features, whose inner products approximate the Gaussian kernel."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.state import Alignment, State, grown
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined

COMPONENTS = 256
# The length of a mapped row. At 1 the learners' steps and priors, which suit standardised
# features, would be far too timid.
LENGTH = 8.0
_POOL_BITS = 16
_TRIAL_ROWS, _TRIAL_FEATURES = 2048, 256  # of the simulation that finds the rotation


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


@compiled
def _rotate(rows: Floats, rotation: Floats, out: Floats) -> None:
    """A matrix product per half. That of BLAS rounds a row differently in different blocks."""
    for row in range(len(rows)):
        for half in range(2):
            for i in range(rows.shape[2]):
                value = rows[row, half, i]
                for j in range(rows.shape[2]):
                    out[row, half, j] += value * rotation[half, i, j]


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

    Fourier features are strongly correlated, which starves learners that keep one step size per
    feature. So they are rotated to be uncorrelated on standard normal input. A rotation leaves
    the kernel as it is.

    A feature counts from its second event on. The library cannot score a name that it has never
    learned, and the engine must give the same scores.
    """

    def __init__(self, seed: int) -> None:
        self._frequencies = Frequencies(COMPONENTS, seed)
        self._known = np.zeros(0, np.bool_)
        self._gamma = 0.0
        self._rotation = np.zeros((2, COMPONENTS // 2, COMPONENTS // 2))  # of cosines, of sines

    def start(self, keys: Hashes) -> None:
        """Fix the kernel's width and the rotation, for events with these features."""
        self._gamma = 1.0 / max(len(keys), 1)
        keys = np.sort(keys)[:_TRIAL_FEATURES]
        trial = np.random.RandomState(0).standard_normal((_TRIAL_ROWS, len(keys)))
        known, learn = np.ones(len(keys), np.bool_), np.zeros(_TRIAL_ROWS, np.bool_)
        batch = Batch.from_dense(trial, keys)
        mapped = self._frequencies.map(batch, 1.0 / max(len(keys), 1), known, learn)
        axes = [np.linalg.eigh(half.T @ half).eigenvectors for half in np.hsplit(mapped, 2)]
        self._rotation = LENGTH * np.array(axes, order="C")

    def map(self, batch: Batch, learn: Flags) -> Batch:
        self._known = grown(self._known, len(batch.keys))
        halves = (batch.rows, 2, COMPONENTS // 2)
        mapped = self._frequencies.map(batch, self._gamma, self._known, learn).reshape(halves)
        rotated = np.zeros((batch.rows, COMPONENTS))
        _rotate(mapped, self._rotation, rotated.reshape(halves))
        return Batch.from_dense(rotated, np.arange(COMPONENTS, dtype=np.uint64))

    def agrees_with(self, other: Self) -> bool:
        """Whether weights learned through one map mean the same through the other."""
        return self._gamma == other._gamma and np.allclose(self._rotation, other._rotation)

    def state(self) -> State:
        known = np.trim_zeros(self._known, "b").view(np.uint8)
        return {"known": known, "gamma": self._gamma, "rotation": self._rotation}

    def restore(self, state: State) -> None:
        self._known = np.array(state["known"], np.bool_)
        self._gamma = float(state["gamma"])
        self._rotation = np.array(state["rotation"], np.float64, order="C")

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Maps that were started apart may disagree. The first that has started stands."""
        leader = next((part for part in parts if part._gamma), self)
        self._gamma, self._rotation = leader._gamma, leader._rotation
        for part, alignment in zip(parts, alignments, strict=True):
            slots = alignment.slots[np.flatnonzero(part._known)]
            self._known = grown(self._known, int(slots.max(initial=-1)) + 1)
            self._known[slots] = True
