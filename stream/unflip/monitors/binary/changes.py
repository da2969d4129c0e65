"""Finding changes that matter in a series of readings."""

import math
from typing import NamedTuple

import numpy as np

from unflip.state import State
from unflip_records.arrays import Floats
from unflip_records.jit import compiled, inlined

CONFIDENCE = 0.0001  # ADWIN's delta
LEAST_SIDE = 2  # readings before a change, and after it
MAX_READINGS = 1000


class Change(NamedTuple):
    before: float  # the means
    after: float
    age: int  # readings since it began
    place: int  # of the reading that revealed it, among those just given


class ChangeFinder:
    """ADWIN's test (Bifet and Gavaldà, 2007) says when the mean has moved by `least_change`.

    Its bound has a term for values that span 1, so it is slow to see moves below one `unit`.
    The state is the readings since the last change.
    """

    def __init__(self, least_change: float, unit: float) -> None:
        self._least_change = least_change
        self._unit = unit
        self._readings = np.empty(0)

    def update(self, readings: Floats) -> list[Change]:
        changes, done = [], 0
        while done < len(readings):
            if len(self._readings) == MAX_READINGS:
                self._readings = self._readings[MAX_READINGS // 2 :]
            old = len(self._readings)
            series = np.concatenate([self._readings, readings[done : done + MAX_READINGS - old]])
            sums = np.empty(len(series) + 1)
            found = _first_change(series, sums, old, self._least_change, self._unit)
            self._readings = series[: found or None]
            done += len(self._readings) - old
            if found:
                changes.append(_likeliest_change(self._readings, done - 1))
                self._readings = self._readings[-changes[-1].age :]
        return changes

    def state(self) -> State:
        return {"readings": self._readings}

    def restore(self, state: State) -> None:
        self._readings = np.array(state["readings"], np.float64)


@inlined
def _has_moved(sums: Floats, count: int, variance: float, least: float, unit: float) -> bool:
    """Whether the first `count` readings have a split, at some age, whose means differ enough."""
    surprise, newer = math.log(2.0 * math.log(count) / CONFIDENCE), LEAST_SIDE
    while newer <= count - LEAST_SIDE:
        older = count - newer
        gap = abs((sums[count] - sums[older]) / newer - sums[older] / older)
        if gap >= least:
            reach = surprise * (1.0 / (older - LEAST_SIDE + 1) + 1.0 / (newer - LEAST_SIDE + 1))
            if gap > math.sqrt(2.0 * variance * reach) + 2.0 / 3.0 * reach * unit:
                return True
        newer += 1 + newer // 4
    return False


@compiled
def _first_change(readings: Floats, sums: Floats, tested: int, least: float, unit: float) -> int:
    """The number of readings, above `tested`, that first shows a change. 0 if none does."""
    sums[0] = squares = 0.0
    for count in range(1, len(readings) + 1):
        sums[count] = sums[count - 1] + readings[count - 1]
        squares += readings[count - 1] * readings[count - 1]
        if count > tested:
            variance = max(squares / count - (sums[count] / count) ** 2, 0.0)
            if _has_moved(sums, count, variance, least, unit):
                return count
    return 0


def _likeliest_change(readings: Floats, place: int) -> Change:
    """The split into two means that explains most of the variance."""
    older = np.arange(1, len(readings))
    newer = len(readings) - older
    sums = np.cumsum(readings)
    before, after = sums[:-1] / older, (sums[-1] - sums[:-1]) / newer
    best = np.argmax((after - before) ** 2 * older * newer)
    return Change(float(before[best]), float(after[best]), int(newer[best]), place)
