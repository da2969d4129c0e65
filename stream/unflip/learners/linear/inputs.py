"""From a batch as it was encoded to the rows that a binary learner's linear model sees."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features import kernel
from unflip.features.batch import Batch
from unflip.features.scaling import Scaler
from unflip.learners.settings import whole_number
from unflip.state import Alignment, State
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


class Unscaled:
    """In place of a `Scaler`: values stay as they are, except that a missing one is 0."""

    def scale(self, batch: Batch, learn: Flags) -> Batch:
        dense = np.empty(batch.dense.shape)
        _tame(batch.dense, dense)
        values = np.clip(batch.values, -_LARGEST_VALUE, _LARGEST_VALUE)
        return batch._replace(dense=dense, values=values)

    def dense_call(self, dense: Floats, learn: Flags, out: Floats) -> partial[None]:
        return partial(_tame, dense, out)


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


class Inputs:
    """Scaling, then the kernel map, then a limit on each row's length. Each may be off."""

    def __init__(self, standardize: bool, kernel_name: str, seed: int, limited: bool) -> None:
        if kernel_name not in ("linear", "rbf"):
            raise ValueError(f"unknown kernel {kernel_name!r}: choose linear or rbf.")
        seed = whole_number("seed", seed)
        self.scaler = Scaler() if standardize else Unscaled()
        self.kernel = kernel.KernelMap(seed) if kernel_name == "rbf" else None
        self._limited = limited
        self.only_scales = not (self.kernel or limited)
        self._dimension = 0  # the features of the first learned event

    def prepare(self, batch: Batch, learn: Flags) -> Batch:
        if not (self.only_scales or self._dimension) and learn.any():
            self._start(batch.take(np.flatnonzero(learn)[:1]))
        batch = self.scaler.scale(batch, learn)
        if self.kernel:
            return self.kernel.map(batch, learn)
        return _shortened(batch, self.longest_row()) if self._limited else batch

    def _start(self, first: Batch) -> None:
        slots = [*np.flatnonzero(np.isfinite(first.dense)).tolist(), *first.slots.tolist()]
        self._dimension = max(len(slots), 1)
        if self.kernel:
            self.kernel.start(first.keys[slots])

    def agrees_with(self, other: Self) -> bool:
        return not (self.kernel and other.kernel) or self.kernel.agrees_with(other.kernel)

    def longest_row(self) -> float:
        """The length that no prepared row exceeds, under a kernel or a limit."""
        return kernel.LENGTH if self.kernel else _SPARE_LENGTH * math.sqrt(max(self._dimension, 1))

    def state(self) -> State:
        return {
            "dimension": self._dimension,
            "scaler": self.scaler.state() if isinstance(self.scaler, Scaler) else None,
            "kernel": self.kernel.state() if self.kernel else None,
        }

    def restore(self, state: State) -> None:
        self._dimension = int(state["dimension"])
        if isinstance(self.scaler, Scaler):
            self.scaler.restore(state["scaler"])
        if self.kernel:
            self.kernel.restore(state["kernel"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._dimension = max(part._dimension for part in parts)
        if isinstance(self.scaler, Scaler):
            scalers = [part.scaler for part in parts if isinstance(part.scaler, Scaler)]
            self.scaler.merge(scalers, alignments)
        if self.kernel:
            self.kernel.merge([part.kernel for part in parts if part.kernel], alignments)


def _shortened(batch: Batch, limit: float) -> Batch:
    factors = limit / np.maximum(row_lengths(batch), limit)
    values = batch.values * np.repeat(factors, np.diff(batch.starts))
    return batch._replace(dense=batch.dense * factors[:, None], values=values)
