"""Alarms for a change in the flip rates, and for a fall in estimated quality."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.base import Scored
from unflip.monitor.changes import ChangeFinder
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Signs

PERIOD = 500  # labelled events between readings
HOLD = 20  # periods for which an alarm stays active after its signal last moved
WARM_UP = 20  # periods in which the estimates of the rates are expected to move
MAX_ALARMS = 50
LEAST_CHANGES = {"rho_pos": 0.05, "rho_neg": 0.05, "quality": 0.02}


class _Signal:
    """One watched figure. Moves that follow each other closely make one alarm."""

    def __init__(self, least_change: float, quiet_for: int) -> None:
        self.finder = ChangeFinder(least_change)
        self.quiet_for = quiet_for  # periods until it can raise an alarm again
        self.count = 0

    @property
    def active(self) -> bool:
        return self.count > 0 and self.quiet_for > 0

    def end_period(self, moved: bool) -> bool:
        """Whether to raise an alarm."""
        alarm = moved and self.quiet_for == 0
        self.count += alarm
        self.quiet_for = HOLD if moved else max(self.quiet_for - 1, 0)
        return alarm

    def state(self) -> State:
        return {**self.finder.state(), "quiet_for": self.quiet_for, "count": self.count}

    def restore(self, state: State) -> None:
        self.finder.restore(state)
        self.quiet_for, self.count = state["quiet_for"], state["count"]


class DriftMonitor:
    """Reads the rates and the estimated quality every `PERIOD` labelled events."""

    def __init__(self) -> None:
        self._signals = {
            name: _Signal(least_change, quiet_for=0 if name == "quality" else WARM_UP)
            for name, least_change in LEAST_CHANGES.items()
        }
        self._events = 0
        self._alarms: list[dict[str, Any]] = []
        self._unread = np.empty((2, 0), np.bool_)  # predicted, and seen, as positive

    def update(self, scored: Scored, predicted: Flags, seen: Signs) -> None:
        """Take in the rows that have a seen label."""
        rows = np.flatnonzero(seen)
        new = np.array([predicted, seen > 0])
        carried = self._unread.shape[1]
        events = np.concatenate([self._unread, new[:, rows] if len(rows) < len(seen) else new], 1)
        ends = np.arange(PERIOD, events.shape[1] + 1, PERIOD)
        self._unread = events[:, len(ends) * PERIOD :]
        if len(ends):
            last = rows[ends - carried - 1]
            rho_pos, rho_neg = scored.rho_pos[last], scored.rho_neg[last]
            periods = events[:, : ends[-1]].reshape(2, -1, PERIOD)
            quality = _estimated_quality(*periods, scored.alpha[last], rho_pos, rho_neg)
            columns = self._events + ends - carried, rho_pos, rho_neg, quality
            for reading in zip(*(column.tolist() for column in columns), strict=True):
                self._read(*reading)
        self._events += len(rows)

    def report(self) -> dict[str, Any]:
        """The summary's `drift`."""
        return {
            "alarms": list(self._alarms),
            "counts": {name: signal.count for name, signal in self._signals.items()},
            "active": {name: signal.active for name, signal in self._signals.items()},
        }

    def state(self) -> State:
        return {
            "events": self._events,
            "alarms": list(self._alarms),
            "unread": self._unread,
            "signals": {name: signal.state() for name, signal in self._signals.items()},
        }

    def restore(self, state: State) -> None:
        self._events, self._alarms = state["events"], list(state["alarms"])
        self._unread = np.array(state["unread"])
        for name, signal in self._signals.items():
            signal.restore(state["signals"][name])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Each signal goes on from the worker with most alarms, so that a change counts once."""
        start = self._events
        added = sum(part._events - start for part in parts)
        if not added:
            return
        alarms = []
        for name, signal in self._signals.items():
            part = max(parts, key=lambda part: (part._signals[name].count, part._events))
            signal.restore(part._signals[name].state())
            for alarm in part._alarms:
                if alarm["signal"] == name and alarm["learned"] > start:
                    progress = (alarm["learned"] - start) / (part._events - start)
                    alarms.append({**alarm, "learned": start + math.ceil(progress * added)})
        self._raise(sorted(alarms, key=lambda alarm: alarm["learned"]))
        self._unread = max(parts, key=lambda part: part._events)._unread
        self._events += added

    def _read(self, events: int, rho_pos: float, rho_neg: float, quality: float) -> None:
        for name, reading in ("rho_pos", rho_pos), ("rho_neg", rho_neg), ("quality", quality):
            signal = self._signals[name]
            change = signal.finder.update(reading)
            moved = change is not None and (name != "quality" or change.size < 0)
            if signal.end_period(moved):
                self._raise([{"learned": events, "signal": name}])

    def _raise(self, alarms: list[dict[str, Any]]) -> None:
        self._alarms = (self._alarms + alarms)[-MAX_ALARMS:]


def _estimated_quality(
    predicted: Flags, positive: Flags, alpha: Floats, rho_pos: Floats, rho_neg: Floats
) -> Floats:
    """Per period, the utility that the learner aims at: accuracy at α = ½, and AM at α = π."""
    flagged = predicted.sum(axis=1)
    agreed, missed = (positive & predicted).sum(axis=1), (positive & ~predicted).sum(axis=1)
    signal = 1 - rho_pos - rho_neg
    false_positives = flagged - (agreed - rho_neg * flagged) / signal
    false_negatives = (missed - rho_neg * (PERIOD - flagged)) / signal
    quality: Floats = 1 - (false_negatives / alpha + false_positives / (1 - alpha)) / (2 * PERIOD)
    return quality
