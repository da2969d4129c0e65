"""How often each tag has lately been missing or spurious, and alarms for when that rises."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation
from unflip.learners.nmld.linear import padded
from unflip.learners.nmld.merging import add_aligned
from unflip.monitors.base import Monitor
from unflip.monitors.binary.signals import PERIOD
from unflip.monitors.label_sets.drift import TagDrift
from unflip.monitors.label_sets.plateaus import BINS, flips_in, tally
from unflip.state import Alignment, State
from unflip.targets.tags import TagVocabulary
from unflip_records.arrays import Floats

_WARM_UP = 200  # events whose scores say more about the model's youth than about the labels


class TagNoise(Monitor):
    """Tallies scores against the seen tags. The past fades every `PERIOD` labelled events."""

    def __init__(self, tags: TagVocabulary, window: int) -> None:
        self._tags = tags
        self._kept = math.exp(-2 * PERIOD / window)  # as old, on average, as the window
        self._events = 0
        self._fresh, self._recent = np.zeros((2, 0, BINS, 2))
        self._drift = TagDrift()

    def update(self, observation: Observation) -> None:
        if observation.is_repeat:
            return
        tags, rows = observation.labels.tags, np.flatnonzero(observation.labels.labelled)
        while len(rows):
            taken, rows = np.split(rows, [PERIOD - self._events % PERIOD])
            known = tags.known[taken]
            entries = np.s_[taken, : known[-1]]
            seen = tags.values[entries]
            if self._events >= _WARM_UP:
                # A garbled value says nothing about flips, nor does a tag that had not appeared.
                counted = (np.abs(seen) == 1) & (np.arange(known[-1]) < known[:, None])
                fresh = tally(observation.scored.raw[entries], seen > 0, counted)
                self._fresh = padded(self._fresh, known[-1]) + padded(fresh, len(self._fresh))
            self._drift.count(observation.predictions.predicted[entries], seen > 0)
            self._events += len(taken)
            if self._events % PERIOD == 0:
                self._close_period()

    def _close_period(self) -> None:
        self._drift.close_period(self._events, self._tags.names)
        self._recent = self._kept * self._tallies()
        self._fresh = np.zeros_like(self._fresh)

    def _tallies(self) -> Floats:
        return padded(self._recent, len(self._fresh)) + self._fresh

    def report(self, *, solve: bool) -> dict[str, Any]:
        names = self._tags.names
        counts = np.reshape(list(map(flips_in, padded(self._tallies(), len(names)))), (-1, 4))
        return {
            "labels": dict(zip(names, map(_shares, counts), strict=True)),
            "noise": _shares(counts.sum(axis=0)),
            "drift": self._drift.report(self._events),
        }

    def state(self) -> State:
        return {
            "events": self._events,
            "fresh": self._fresh,
            "recent": self._recent,
            "drift": self._drift.state(),
        }

    def restore(self, state: State) -> None:
        self._events = state["events"]
        self._fresh, self._recent = np.array(state["fresh"]), np.array(state["recent"])
        self._drift.restore(state["drift"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The workers saw the same stretch side by side, so their recent tallies are averaged."""
        added = [part._events - self._events for part in parts]
        if not any(added):
            return
        tags = len(self._tags.names)
        self._fresh, self._recent = np.zeros((2, tags, BINS, 2))
        for part, places, events in zip(parts, alignments, added, strict=True):
            add_aligned(self._recent, part._recent * (events / sum(added)), places.labels)
            add_aligned(self._fresh, part._fresh * (events / sum(added)), places.labels)
        self._drift.merge([part._drift for part in parts], alignments, self._events, added)
        self._events += sum(added)


def _shares(counts: Floats) -> dict[str, float | None]:
    lost, true, added, seen = counts.tolist()
    return {"missing": lost / true if true else None, "spurious": added / seen if seen else None}
