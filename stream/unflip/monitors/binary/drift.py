"""Alarms for a change in the flip rates, and for a fall in estimated quality."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation
from unflip.learners.base import Scored
from unflip.monitors.base import Monitor
from unflip.monitors.binary.signals import HOLD, PERIOD, Alarm, Signal
from unflip.state import Alignment, State
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Flags, Floats, Signs
from unflip_records.jit import compiled, inlined

MAX_ALARMS = 50
_WANDER = 3.0  # a rate's estimate strays this many times 1 / ((1 - ρ₊ - ρ₋) √(events of its class))
_RAREST_CLASS = 0.001
# Labelled events and positive labels so far; then of the unfinished period its events, and those
# predicted positive, seen positive, and both.
_COUNTED = ("events", "positives", "fresh", "flagged", "seen", "agreed")
_COUNTS = np.dtype([(name, np.int64) for name in _COUNTED])
_READING = record_type("events", "rho_pos", "rho_neg", "quality", "pos_wander", "neg_wander")


@inlined
def _read(reading: Record, counts: Record, alpha: float, rho_pos: float, rho_neg: float) -> None:
    signal = 1.0 - rho_pos - rho_neg
    hits = (counts.agreed - rho_neg * counts.flagged) / signal
    misses = (counts.seen - rho_neg * PERIOD) / signal - hits
    # The utility that the learner aims at: accuracy at α = ½, and AM at α = π.
    reading.quality = 1 - (misses / alpha + (counts.flagged - hits) / (1 - alpha)) / (2 * PERIOD)
    share = (counts.positives / counts.events - rho_neg) / signal
    share = min(max(share, _RAREST_CLASS), 1.0 - _RAREST_CLASS)
    reading.events, reading.rho_pos, reading.rho_neg = counts.events, rho_pos, rho_neg
    reading.pos_wander = _WANDER / signal / math.sqrt(share)
    reading.neg_wander = _WANDER / signal / math.sqrt(1.0 - share)


@compiled
def _read_periods(
    table: Table,
    predicted: Flags,
    seen: Signs,
    held: tuple[Floats, Floats, Floats],
    readings: Table,
) -> int:
    """Count the labelled rows, and read each full period at the α and rates held at its end."""
    counts, done = table[0], 0
    for row in range(len(seen)):
        if seen[row] != 0:
            counts.events += 1
            counts.positives += seen[row] > 0
            counts.fresh += 1
            counts.flagged += predicted[row]
            counts.seen += seen[row] > 0
            counts.agreed += predicted[row] & (seen[row] > 0)
            if counts.fresh == PERIOD:
                _read(readings[done], counts, held[0][row], held[1][row], held[2][row])
                counts.fresh = counts.flagged = counts.seen = counts.agreed = 0
                done += 1
    return done


class DriftMonitor(Monitor):
    """Reads the rates and the estimated quality every `PERIOD` labelled events."""

    def __init__(self) -> None:
        self._signals = {
            "rho_pos": Signal.of_rate(),
            "rho_neg": Signal.of_rate(),
            "quality": Signal.of_quality(),
        }
        self._counts = np.zeros(1, _COUNTS)
        self._alarms: list[dict[str, Any]] = []

    @property
    def _events(self) -> int:
        return int(self._counts["events"][0])

    def update(self, observation: Observation) -> None:
        if not observation.is_repeat:
            predicted = observation.predictions.predicted[:, 0]
            self.add(observation.scored, predicted, observation.labels.seen)

    def add(self, scored: Scored, predicted: Flags, seen: Signs) -> None:
        """Take in the rows that have a seen label."""
        readings = np.empty(len(seen) // PERIOD + 1, _READING)
        held = scored.alpha, scored.rho_pos, scored.rho_neg
        done = _read_periods(self._counts, np.ascontiguousarray(predicted), seen, held, readings)
        if done:
            self._watch(readings[:done])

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
            "counts": {name: int(self._counts[name][0]) for name in _COUNTED},
            "alarms": list(self._alarms),
            "signals": {name: signal.state() for name, signal in self._signals.items()},
        }

    def restore(self, state: State) -> None:
        self._counts[0] = tuple(state["counts"][name] for name in _COUNTED)
        self._alarms = list(state["alarms"])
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
                    alarms.append({**alarm, "learned": learned})
        self._raise(alarms)
        merged = max(parts, key=lambda part: part._events)._counts.copy()
        for name in "events", "positives":
            begun = self._counts[name]
            merged[name] = begun + sum(part._counts[name] - begun for part in parts)
        self._counts = merged

    def _watch(self, readings: Table) -> None:
        def alarms(name: str, wander: Floats, swings: Sequence[int] = ()) -> list[Alarm]:
            return self._signals[name].alarms(readings["events"], readings[name], wander, swings)

        found = {
            "rho_pos": alarms("rho_pos", readings["pos_wander"]),
            "rho_neg": alarms("rho_neg", readings["neg_wander"]),
        }
        # While the rates catch up with a change, estimated quality swings on its own.
        swings = [alarm.learned for own in found.values() for alarm in own]
        found["quality"] = alarms("quality", np.zeros(len(readings)), swings)
        self._raise([{"signal": name, **it._asdict()} for name in found for it in found[name]])

    def _raise(self, alarms: list[dict[str, Any]]) -> None:
        self._alarms += sorted(alarms, key=lambda alarm: (alarm["learned"], alarm["signal"]))
        del self._alarms[:-MAX_ALARMS]
