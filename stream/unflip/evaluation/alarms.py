"""The log of alarms, and the test that finds a change in a series of readings."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.state import Alignment, Declared, Kept, Summed
from unflip.summary import Alarm, Drift
from unflip_records.arrays import Floats
from unflip_records.jit import compiled, inlined

PERIOD = 200  # labelled events between readings
HOLD = 10_000  # labelled events for which an alarm is active, and takes in further changes
MOST_LISTED = 50

CONFIDENCE = 0.0001  # ADWIN's delta
LEAST_SIDE = 2  # readings before a change, and after it
_MOST_READINGS = 1000


class AlarmLog(Declared):
    """The alarms of a job, whatever raised them. They are dated by the count of labelled events."""

    labels: Summed[int] = 0
    _alarms: Kept[list[Alarm]]
    _counts: Kept[dict[str, int]]  # by signal, as is the next
    _latest: Kept[dict[str, int]]

    def __init__(self, signals: Sequence[str]) -> None:
        self._alarms, self._counts, self._latest = [], dict.fromkeys(signals, 0), {}

    def add(self, alarm: Alarm) -> None:
        self._counts[alarm["signal"]] += 1
        self._latest[alarm["signal"]] = max(self._latest.get(alarm["signal"], 0), alarm["learned"])
        alarms = sorted([*self._alarms, alarm], key=lambda it: (it["learned"], it["signal"]))
        self._alarms = alarms[-MOST_LISTED:]

    def is_held(self, signal: str, learned: int) -> bool:
        """Whether an alarm of this signal is still active at that count of labels."""
        return signal in self._latest and learned < self._latest[signal] + HOLD

    def active_names(self, signal: str, learned: int) -> set[str | None]:
        """The tags or labellers that the active alarms of a signal name. None stands for all."""
        alarms = [it for it in self._alarms if learned < it["learned"] + HOLD]
        return {it.get("name") for it in alarms if it["signal"] == signal}

    def report(self) -> Drift:
        active = {signal: self.is_held(signal, self.labels) for signal in self._counts}
        return Drift(alarms=list(self._alarms), counts=dict(self._counts), active=active)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """A change that several workers saw counts once, as the one with most alarms saw it."""
        start, found = self.labels, dict[tuple[str, str | None], list[Alarm]]()
        super().merge(parts, alignments)
        for part in parts:
            own: dict[tuple[str, str | None], list[Alarm]] = {}
            for alarm in part._alarms:
                if alarm["learned"] > start:
                    share = (alarm["learned"] - start) / (part.labels - start)
                    moved: Alarm = {**alarm, "learned": start + int(share * (self.labels - start))}
                    own.setdefault((alarm["signal"], alarm.get("name")), []).append(moved)
            found |= {key: it for key, it in own.items() if len(it) > len(found.get(key, ()))}
        for alarms in found.values():
            for alarm in alarms:
                self.add(alarm)


class Shift(NamedTuple):
    """A move in the mean of some readings."""

    before: float
    after: float
    age: int  # readings since it began
    place: int  # of the reading that revealed it, among those just given


class ChangeFinder(Declared):
    """ADWIN's test (Bifet and Gavaldà, 2007) says when the mean has moved by `least_change`.

    Its bound has a term for values that span 1, so it is slow to see moves below one `unit`.
    """

    _readings: Kept[Floats]  # since the last change

    def __init__(self, least_change: float, unit: float) -> None:
        self._least_change, self._unit, self._readings = least_change, unit, np.empty(0)

    def update(self, readings: Floats) -> list[Shift]:
        changes, done = [], 0
        while done < len(readings):
            if len(self._readings) == _MOST_READINGS:
                self._readings = self._readings[_MOST_READINGS // 2 :]
            old = len(self._readings)
            series = np.concatenate([self._readings, readings[done : done + _MOST_READINGS - old]])
            sums = np.empty(len(series) + 1)
            found = _first_change(series, sums, old, self._least_change, self._unit)
            self._readings = series[: found or None]
            done += len(self._readings) - old
            if found:
                changes.append(_likeliest_change(self._readings, done - 1))
                self._readings = self._readings[-changes[-1].age :]
        return changes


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


def _likeliest_change(readings: Floats, place: int) -> Shift:
    """The split into two means that explains most of the variance."""
    older = np.arange(1, len(readings))
    newer = len(readings) - older
    sums = np.cumsum(readings)
    before, after = sums[:-1] / older, (sums[-1] - sums[:-1]) / newer
    best = np.argmax((after - before) ** 2 * older * newer)
    return Shift(float(before[best]), float(after[best]), int(newer[best]), place)
