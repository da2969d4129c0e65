"""A warning for a feature that all but equals the label."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from unflip.batches import Observation
from unflip.features.encoder import Encoder
from unflip.monitors.base import Monitor
from unflip.options.declaring import mention
from unflip.state import Alignment, State
from unflip.summary import Summary
from unflip_records.arrays import Floats, Indices, Ints, Signs
from unflip_records.jit import compiled, inlined

_SLOTS = 4096  # a copy of the label is among the first features, as it comes with every event
_LEAST_EVENTS, _MOST_EVENTS = 30, 2000  # of each class
_ALIKE = 0.95  # a correlation, were the classes equally common
_LARGEST = 1e100
_SUMMED = ("present", "total", "squares")
_PRESENT, _TOTAL, _SQUARES = range(len(_SUMMED))


@inlined
def _add(sums: Floats, side: int, slot: int, value: float) -> None:
    if slot < _SLOTS and 0.0 < abs(value) < _LARGEST:
        sums[_PRESENT, side, slot] += 1.0
        sums[_TOTAL, side, slot] += value
        sums[_SQUARES, side, slot] += value * value


@compiled
def _count(
    sums: Floats,
    events: Ints,
    seen: Signs,
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
) -> None:
    for row in range(len(seen)):
        side = int(seen[row] > 0)
        if seen[row] != 0 and events[side] < _MOST_EVENTS:
            events[side] += 1
            for slot in range(dense.shape[1]):
                _add(sums, side, slot, dense[row, slot])
            for entry in range(starts[row], starts[row + 1]):
                _add(sums, side, slots[entry], values[entry])


class LeakMonitor(Monitor):
    """Looks at the first events of each class: at each feature's value, and its presence."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._events, self._sums = np.zeros(2, np.int64), np.zeros((len(_SUMMED), 2, _SLOTS))

    def update(self, observation: Observation) -> None:
        if self._events.min() < _MOST_EVENTS and not observation.is_repeat:
            batch, seen = observation.step.batch, observation.step.labels.seen.signs
            rows = batch.dense, batch.starts, batch.slots, batch.values
            _count(self._sums, self._events, seen, *rows)

    def warnings(self, summary: Summary) -> Iterator[str]:
        if self._events.min() < _LEAST_EVENTS:
            return
        present, mean, square = self._sums / self._events[:, None]
        likeness = np.maximum(_correlation(present, present), _correlation(mean, square))
        if likeness[slot := int(likeness.argmax())] >= _ALIKE:
            yield (
                f"The feature {self._encoder.name(slot)!r} all but equals the label. If it is only "
                "known once the label is, the figures are far too good: leave its field out with "
                f"{mention('ignore')}."
            )

    def state(self) -> State:
        used = np.flatnonzero(self._sums[_PRESENT].any(axis=0)).max(initial=-1) + 1
        return {"events": self._events, **dict(zip(_SUMMED, self._sums[:, :, :used], strict=True))}

    def restore(self, state: State) -> None:
        self._events, self._sums = np.array(state["events"]), np.zeros_like(self._sums)
        for sums, name in zip(self._sums, _SUMMED, strict=True):
            sums[:, : state[name].shape[1]] = state[name]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        start = self._sums.copy()
        for part, alignment in zip(parts, alignments, strict=True):
            own = np.flatnonzero(alignment.slots[:_SLOTS] < _SLOTS)
            np.add.at(self._sums.T, alignment.slots[own], (part._sums - start).T[own])
        self._events = self._events + sum(part._events - self._events for part in parts)


def _correlation(mean: Floats, square: Floats) -> Floats:
    """With the class, from a value's mean and mean square in each."""
    gap = np.abs(mean[1] - mean[0])
    variance = np.maximum(square - mean**2, 0) + 1e-12 * square  # the last term covers rounding
    correlation: Floats = gap / np.sqrt(gap**2 + 2 * variance.sum(axis=0) + math.ulp(0.0))
    return correlation
