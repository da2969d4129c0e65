"""From a batch as it was encoded to the rows that a binary learner's linear model sees."""

import math
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.kernel import LENGTH, KernelMap
from unflip.features.scaler import Scaler
from unflip.learners.arguments import whole_number
from unflip.state import Declared, Largest, Nested
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled

_LARGEST_VALUE = 1e50  # unscaled values are cut here, so that no product of them overflows
_SPARE_LENGTH = 1.5  # a standardised row of d features has a length of about √d


@compiled
def _tame(values: Floats, out: Floats) -> None:
    for row in range(len(values)):
        for slot in range(values.shape[1]):
            value = 0.0 if math.isnan(values[row, slot]) else values[row, slot]
            out[row, slot] = min(max(value, -_LARGEST_VALUE), _LARGEST_VALUE)


def unscaled(batch: Batch) -> Batch:
    """The batch with its values as they are, except that a missing one is 0 and none is huge."""
    dense = np.empty(batch.dense.shape)
    _tame(batch.dense, dense)
    values = np.clip(batch.values, -_LARGEST_VALUE, _LARGEST_VALUE)
    return batch._replace(dense=dense, values=values)


@compiled
def _measure(dense: Floats, starts: Ints, values: Floats, lengths: Floats) -> None:
    for row in range(len(dense)):
        squares = 0.0
        for slot in range(dense.shape[1]):
            squares += dense[row, slot] * dense[row, slot]
        for entry in range(starts[row], starts[row + 1]):
            squares += values[entry] * values[entry]
        lengths[row] = math.sqrt(squares)


def row_lengths(batch: Batch) -> Floats:
    lengths = np.empty(batch.rows)
    _measure(batch.dense, batch.starts, batch.values, lengths)
    return lengths


class Preprocessor(Declared):
    """Prepares rows by scaling, a kernel map and a limit on their length. Each may be off."""

    scaler: Nested[Scaler | None]
    kernel: Nested[KernelMap | None]
    _dimension: Largest[int] = 0  # the features of the first learned event

    def __init__(self, standardize: bool, kernel_name: str, seed: int, limited: bool) -> None:
        if kernel_name not in ("linear", "rbf"):
            raise ValueError(f"unknown kernel {kernel_name!r}: choose linear or rbf.")
        seed = whole_number("seed", seed)
        self.scaler = Scaler() if standardize else None
        self.kernel = KernelMap(seed) if kernel_name == "rbf" else None
        self._limited = limited
        self.only_scales = not (self.kernel or limited)

    def prepare(self, batch: Batch, learn: Flags) -> Batch:
        if not (self.only_scales or self._dimension) and learn.any():
            self._start(batch.take(np.flatnonzero(learn)[:1]))
        batch = self.scaler.scale(batch, learn) if self.scaler else unscaled(batch)
        if self.kernel:
            return self.kernel.map(batch, learn)._replace(vectors=batch.vectors)
        return _shortened(batch, self.longest_row()) if self._limited else batch

    def dense_call(self, dense: Floats, learn: Flags, out: Floats) -> partial[None]:
        """The compiled call that prepares dense rows into `out`, if `only_scales`."""
        return (
            self.scaler.dense_call(dense, learn, out) if self.scaler else partial(_tame, dense, out)
        )

    def _start(self, first: Batch) -> None:
        slots = [*np.flatnonzero(np.isfinite(first.dense)).tolist(), *first.slots.tolist()]
        self._dimension = max(len(slots), 1)
        if self.kernel:
            self.kernel.start(first.keys[slots])

    def agrees_with(self, other: Self) -> bool:
        return not (self.kernel and other.kernel) or self.kernel.agrees_with(other.kernel)

    def longest_row(self) -> float:
        """The length that no prepared row exceeds, under a kernel or a limit."""
        return LENGTH if self.kernel else _SPARE_LENGTH * math.sqrt(max(self._dimension, 1))


def _shortened(batch: Batch, limit: float) -> Batch:
    factors = limit / np.maximum(row_lengths(batch), limit)
    values = batch.values * np.repeat(factors, np.diff(batch.starts))
    return batch._replace(dense=batch.dense * factors[:, None], values=values)
