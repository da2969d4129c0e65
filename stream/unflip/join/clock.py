"""A log's own time: the latest that its records have named."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.state import State
from unflip.tables import Table
from unflip_records.arrays import Floats
from unflip_records.jit import compiled

# One wrong date must not end every wait, and stop the clock for good.
LEAP_DAYS, LEAP_WITNESSES = 400, 100
_LEAP = LEAP_DAYS * 86400.0
_COUNTS = ("out_of_order", "missing", "far_ahead")
_DIAL = np.dtype([("time", "f8"), ("start", "f8"), *((n, "i8") for n in (*_COUNTS, "witnesses"))])


class Clock:
    def __init__(self) -> None:
        self._dial = np.zeros(1, _DIAL)
        self._dial["time"] = self._dial["start"] = -np.inf

    @property
    def time(self) -> float:
        """Unix seconds, or minus infinity until a record has had a time."""
        return float(self._dial["time"][0])

    @property
    def start(self) -> float:
        return float(self._dial["start"][0])

    def advance(self, times: Floats) -> Floats:
        """The clock's time at each of these records."""
        readings = np.empty(len(times))
        _advance(self._dial, np.ascontiguousarray(times), readings)
        return readings

    def report(self) -> Any:
        return {name: it for name, it in self.state().items() if name != "witnesses"}

    def state(self) -> State:
        pairs = zip(_DIAL.names or (), self._dial[0].item(), strict=True)
        return {name: None if it == -np.inf else it for name, it in pairs}

    def restore(self, state: State) -> None:
        for name, value in state.items():
            self._dial[name] = -np.inf if value is None else value

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in clocks that each began as this one."""
        dials = np.concatenate([self._dial, *(part._dial for part in parts)])
        starts = dials["start"][dials["start"] > -np.inf]
        self._dial["time"], self._dial["start"] = dials["time"].max(), min(starts, default=-np.inf)
        for name in _COUNTS:
            self._dial[name] += (dials[name] - dials[name][0]).sum()


@compiled
def _advance(dials: Table, times: Floats, readings: Floats) -> None:
    dial = dials[0]
    for row, time in enumerate(times):
        if time != time:
            dial.missing += 1
        elif dial.time == -np.inf:
            dial.time = dial.start = time
        elif time - dial.time > _LEAP and dial.witnesses < LEAP_WITNESSES:
            dial.far_ahead += 1
            dial.witnesses += 1
        else:
            dial.out_of_order += time < dial.time
            dial.time, dial.witnesses = max(dial.time, time), 0
        readings[row] = dial.time
