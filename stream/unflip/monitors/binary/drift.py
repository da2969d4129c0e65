"""Alarms for a change in the flip rates, and for a fall in estimated quality."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.base import Scored
from unflip.monitors.base import Monitor
from unflip.monitors.binary.signals import HOLD, PERIOD, Signal
from unflip.state import Alignment, State
from unflip.steps import Observation
from unflip_records.arrays import Flags, Floats, Ints, Signs

MAX_ALARMS = 50
_WANDER = 3.0  # a rate's estimate strays this many times 1 / ((1 - ρ₊ - ρ₋) √(events of its class))
_RAREST_CLASS = 0.001


class DriftMonitor(Monitor):
    """Reads the rates and the estimated quality every `PERIOD` labelled events."""

    def __init__(self) -> None:
        self._signals = {
            "rho_pos": Signal.of_rate(),
            "rho_neg": Signal.of_rate(),
            "quality": Signal.of_quality(),
        }
        self._events = 0
        self._positives = 0  # seen labels of +1 in the periods read so far
        self._alarms: list[dict[str, Any]] = []
        self._unread = np.empty((2, 0), np.bool_)  # per event: predicted, and seen, as positive

    def update(self, observation: Observation) -> None:
        if not observation.is_repeat:
            predicted = observation.predictions.predicted[:, 0]
            self.add(observation.scored, predicted, observation.labels.seen)

    def add(self, scored: Scored, predicted: Flags, seen: Signs) -> None:
        """Take in the rows that have a seen label."""
        rows = np.flatnonzero(seen != 0)
        new = np.array([predicted, seen > 0])
        if len(rows) < len(seen):
            new = new[:, rows]
        ends = np.arange(PERIOD - self._unread.shape[1], len(rows) + 1, PERIOD)
        due, self._unread = np.hsplit(np.hstack([self._unread, new]), [len(ends) * PERIOD])
        if len(ends):
            last = rows[ends - 1]
            held = scored.alpha[last], scored.rho_pos[last], scored.rho_neg[last]
            self._read(due.reshape(2, -1, PERIOD), self._events + ends, *held)
        self._events += len(rows)

    def report(self, *, solve: bool) -> dict[str, Any]:
        return {"drift": self.figures()}

    def figures(self) -> dict[str, Any]:
        signals = self._signals.items()
        return {
            "alarms": list(self._alarms),
            "counts": {name: signal.count for name, signal in signals},
            "active": {name: signal.is_active(self._events) for name, signal in signals},
        }

    def state(self) -> State:
        return {
            "events": self._events,
            "positives": self._positives,
            "alarms": list(self._alarms),
            "unread": self._unread,
            "signals": {name: signal.state() for name, signal in self._signals.items()},
        }

    def restore(self, state: State) -> None:
        self._events, self._positives = state["events"], state["positives"]
        self._alarms = list(state["alarms"])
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
        self._positives += sum(part._positives - self._positives for part in parts)
        self._events += added

    def _read(
        self, periods: Flags, events: Ints, alpha: Floats, rho_pos: Floats, rho_neg: Floats
    ) -> None:
        """Pass on the readings of some full periods, each with the rates and α at its end."""
        predicted, positive = periods
        flagged, seen, agreed = (
            cell.sum(axis=1, dtype=np.int16) for cell in (predicted, positive, predicted & positive)
        )
        signal = 1 - rho_pos - rho_neg
        hits = (agreed - rho_neg * flagged) / signal
        misses = (seen - rho_neg * PERIOD) / signal - hits
        # The utility that the learner aims at: accuracy at α = ½, and AM at α = π.
        quality = 1 - (misses / alpha + (flagged - hits) / (1 - alpha)) / (2 * PERIOD)
        positives = self._positives + np.cumsum(seen, dtype=np.int64)
        self._positives = int(positives[-1])
        share = np.clip((positives / events - rho_neg) / signal, _RAREST_CLASS, 1 - _RAREST_CLASS)
        readings = {
            "rho_pos": (rho_pos, _WANDER / signal / np.sqrt(share)),
            "rho_neg": (rho_neg, _WANDER / signal / np.sqrt(1 - share)),
            "quality": (quality, np.zeros(len(events))),  # no reading rests on an earlier one
        }
        counts = events.tolist()
        alarms = [
            (learned, name)
            for name in ("rho_pos", "rho_neg")
            for learned in self._signals[name].alarms(counts, *readings[name])
        ]
        # While the rates catch up with a change, estimated quality swings on its own.
        swings = sorted(learned for learned, _ in alarms)
        falls = self._signals["quality"].alarms(counts, *readings["quality"], swings)
        self._raise(alarms + [(learned, "quality") for learned in falls])

    def _raise(self, alarms: list[tuple[int, str]]) -> None:
        self._alarms += [{"learned": learned, "signal": name} for learned, name in sorted(alarms)]
        del self._alarms[:-MAX_ALARMS]
