"""Finding changes that matter in a series of readings."""

from typing import NamedTuple

import numpy as np

# The detector behind river.drift.ADWIN. Importing that package takes a second, for scipy.stats.
from river._river_rust.drift import AdaptiveWindowing

from unflip.state import State
from unflip_records.arrays import Floats

CONFIDENCE = 0.0001  # ADWIN's delta
LEAST_SIDE = 2  # readings before a change, and after it
MAX_READINGS = 1000


class Change(NamedTuple):
    size: float  # the new mean less the old
    age: int  # readings since it began


class ChangeFinder:
    """ADWIN says when the mean has moved; a move smaller than `least_change` is let pass.

    ADWIN's bound has a term for values that span 1, so it is slow to see moves below one `unit`.
    The state is the readings since the last change, from which the detector is rebuilt.
    """

    def __init__(self, least_change: float, unit: float) -> None:
        self._least_change = least_change
        self._unit = unit
        self._restart([])

    def update(self, reading: float) -> Change | None:
        """Take a reading, and return the change that it reveals."""
        if len(self._readings) == MAX_READINGS:
            self._restart(self._readings[MAX_READINGS // 2 :])
        self._readings.append(reading)
        if not self._detector.update(reading / self._unit):
            return None
        change = _likeliest_change(np.array(self._readings))
        if abs(change.size) < self._least_change:
            return None
        self._restart(self._readings[-change.age :])
        return change

    def state(self) -> State:
        return {"readings": np.array(self._readings)}

    def restore(self, state: State) -> None:
        self._restart(state["readings"].tolist())

    def _restart(self, readings: list[float]) -> None:
        self._readings = readings
        self._detector = AdaptiveWindowing(CONFIDENCE, clock=1, min_window_length=LEAST_SIDE)
        for reading in readings:
            self._detector.update(reading / self._unit)


def _likeliest_change(readings: Floats) -> Change:
    """The split into two means that explains most of the variance."""
    before = np.arange(1, len(readings))
    after = len(readings) - before
    sums = np.cumsum(readings)
    sizes = (sums[-1] - sums[:-1]) / after - sums[:-1] / before
    best = np.argmax(sizes**2 * before * after)
    return Change(float(sizes[best]), int(after[best]))
