"""Alarms for a change in the flip rates, and for a fall in estimated quality."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.base import Scored
from unflip.monitor.changes import ChangeFinder
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Signs

PERIOD = 200  # labelled events between readings
HOLD = 10_000  # labelled events for which an alarm is active, and takes in further changes
WARM_UP = 10_000  # labelled events in which the estimates of the rates are expected to move
MAX_ALARMS = 50


class _Signal:
    """One watched figure."""

    def __init__(self, finder: ChangeFinder, *, falls_only: bool, warm_up: int) -> None:
        self._finder = finder
        self._falls_only = falls_only
        self.quiet_until = warm_up  # a change that begins before this event raises no alarm
        self.count = 0

    def alarms(self, events: list[int], readings: Floats) -> list[int]:
        """Take readings made at these event counts, and return those that raise an alarm."""
        raised = []
        for now, reading in zip(events, readings.tolist(), strict=True):
            change = self._finder.update(reading)
            if change is None or (self._falls_only and change.size > 0):
                continue
            if now - change.age * PERIOD >= self.quiet_until:
                self.count += 1
                self.quiet_until = now + HOLD
                raised.append(now)
        return raised

    def state(self) -> State:
        return {**self._finder.state(), "quiet_until": self.quiet_until, "count": self.count}

    def restore(self, state: State) -> None:
        self._finder.restore(state)
        self.quiet_until, self.count = state["quiet_until"], state["count"]


def _rate_signal() -> _Signal:
    # An estimate wanders smoothly, which ADWIN would take for change after change in a finer unit.
    return _Signal(ChangeFinder(least_change=0.05, unit=0.1), falls_only=False, warm_up=WARM_UP)


def _quality_signal() -> _Signal:
    return _Signal(ChangeFinder(least_change=0.02, unit=0.002), falls_only=True, warm_up=0)


class DriftMonitor:
    """Reads the rates and the estimated quality every `PERIOD` labelled events."""

    def __init__(self) -> None:
        self._signals = {
            "rho_pos": _rate_signal(),
            "rho_neg": _rate_signal(),
            "quality": _quality_signal(),
        }
        self._events = 0
        self._alarms: list[dict[str, Any]] = []
        self._unread = np.empty((2, 0), np.bool_)  # predicted, and seen, as positive

    def update(self, scored: Scored, predicted: Flags, seen: Signs) -> None:
        """Take in the rows that have a seen label."""
        rows = np.flatnonzero(seen != 0)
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
            counts = (self._events + ends - carried).tolist()
            self._read(counts, rho_pos=rho_pos, rho_neg=rho_neg, quality=quality)
        self._events += len(rows)

    def report(self) -> dict[str, Any]:
        """The summary's `drift`."""
        return {
            "alarms": list(self._alarms),
            "counts": {name: signal.count for name, signal in self._signals.items()},
            "active": {
                name: signal.count > 0 and self._events < signal.quiet_until
                for name, signal in self._signals.items()
            },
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
            stretch = added / (part._events - start)
            signal.restore(part._signals[name].state())
            for alarm in part._alarms:
                if alarm["signal"] == name and alarm["learned"] > start:
                    learned = start + math.floor((alarm["learned"] - start) * stretch)
                    signal.quiet_until = learned + HOLD
                    alarms.append((learned, name))
        self._raise(alarms)
        self._unread = max(parts, key=lambda part: part._events)._unread
        self._events += added

    def _read(self, events: list[int], **readings: Floats) -> None:
        self._raise(
            [
                (learned, name)
                for name, signal in self._signals.items()
                for learned in signal.alarms(events, readings[name])
            ]
        )

    def _raise(self, alarms: list[tuple[int, str]]) -> None:
        self._alarms += [{"learned": learned, "signal": name} for learned, name in sorted(alarms)]
        del self._alarms[:-MAX_ALARMS]


def _estimated_quality(
    predicted: Flags, positive: Flags, alpha: Floats, rho_pos: Floats, rho_neg: Floats
) -> Floats:
    """Per period, the utility that the learner aims at: accuracy at α = ½, and AM at α = π."""
    cells = predicted, positive & predicted, positive & ~predicted
    flagged, agreed, missed = (cell.sum(axis=1, dtype=np.int16) for cell in cells)
    signal = 1 - rho_pos - rho_neg
    false_positives = flagged - (agreed - rho_neg * flagged) / signal
    false_negatives = (missed - rho_neg * (PERIOD - flagged)) / signal
    quality: Floats = 1 - (false_negatives / alpha + false_positives / (1 - alpha)) / (2 * PERIOD)
    return quality
