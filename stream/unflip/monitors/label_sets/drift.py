"""Alarms for tags that go missing, or turn up wrongly, more often than they did.

A tag may also grow rare or common for good reason. So its rate must move, and the model must
disagree: it still predicts tags that no longer come, or does not predict those that now do.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.nmld.linear import padded
from unflip.learners.nmld.merging import add_aligned
from unflip.monitors.binary.signals import HOLD
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats

SIGNALS = ("missing_tags", "spurious_tags")
_MOST_ALARMS = 50
_KEPT = 0.8  # of the recent counts, from one period to the next. The rest joins the earlier ones
_LEAST_MOVE, _LEAST_DISAGREEMENT = 0.8, 0.85  # as ratios
_DEVIATIONS = 4.5
_EVENTS, _SEEN, _PREDICTED, _HITS = range(4)
_FRESH, _RECENT, _EARLIER = range(3)


class TagDrift:
    def __init__(self) -> None:
        self._counts = np.zeros((0, 3, 4))  # by tag, age and what is counted
        self._events = np.zeros(3)  # by age
        self._alarms: list[dict[str, Any]] = []
        self._raised = dict.fromkeys(SIGNALS, 0)

    def count(self, predicted: Flags, seen: Flags) -> None:
        self._counts = padded(self._counts, seen.shape[1])
        for kind, flags in (_SEEN, seen), (_PREDICTED, predicted), (_HITS, seen & predicted):
            self._counts[: seen.shape[1], _FRESH, kind] += flags.sum(axis=0)
        self._events[_FRESH] += len(seen)

    def close_period(self, learned: int, names: list[str]) -> None:
        self._counts[:, _FRESH, _EVENTS] = self._events[_FRESH]
        for table in self._counts.swapaxes(0, 1), self._events:
            table[_EARLIER] += (1 - _KEPT) * table[_RECENT]
            table[_RECENT] = _KEPT * table[_RECENT] + table[_FRESH]
            table[_FRESH] = 0.0
        together = self._counts.sum(axis=0, keepdims=True)
        together[0, :, _EVENTS] = self._events
        for signal, found in zip(SIGNALS, _changes(together), strict=True):
            if found[0]:
                self._raise(learned, signal, None, together[0])
                self._counts[:], self._events[:] = 0.0, 0.0
        for signal, found in zip(SIGNALS, _changes(self._counts), strict=True):
            for column in np.flatnonzero(found).tolist():
                self._raise(learned, signal, names[column], self._counts[column])
                self._counts[column, _EARLIER] = 0.0

    def _raise(self, learned: int, signal: str, name: str | None, counts: Floats) -> None:
        """An alarm that is active takes in what follows it."""
        if any(it.get("name") in (None, name) for it in self._active(learned, signal)):
            return
        after, before = (counts[_RECENT:, _SEEN] / counts[_RECENT:, _EVENTS]).tolist()
        alarm = {"signal": signal, "learned": learned, "before": before, "after": after}
        self._alarms = [*self._alarms, alarm | ({"name": name} if name else {})][-_MOST_ALARMS:]
        self._raised[signal] += 1

    def _active(self, learned: int, signal: str) -> list[dict[str, Any]]:
        return [
            it for it in self._alarms if it["signal"] == signal and learned < it["learned"] + HOLD
        ]

    def report(self, learned: int) -> dict[str, Any]:
        active = {signal: bool(self._active(learned, signal)) for signal in SIGNALS}
        return {"alarms": list(self._alarms), "counts": dict(self._raised), "active": active}

    def state(self) -> State:
        alarms = {"alarms": self._alarms, "raised": dict(self._raised)}
        return {"counts": self._counts, "events": self._events, **alarms}

    def restore(self, state: State) -> None:
        self._counts, self._events = np.array(state["counts"]), np.array(state["events"])
        self._alarms, self._raised = list(state["alarms"]), dict(state["raised"])

    def merge(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], start: int, added: list[int]
    ) -> None:
        """Go on from the worker with most alarms, so that a change counts once."""
        best = max(range(len(parts)), key=lambda n: (sum(parts[n]._raised.values()), added[n]))
        part, columns, stretch = parts[best], alignments[best].labels, sum(added) / added[best]
        self.restore(part.state())
        self._counts = np.zeros((int(columns.max(initial=-1)) + 1, 3, 4))
        add_aligned(self._counts, part._counts, columns)
        self._alarms = [
            {**it, "learned": max(it["learned"], start + int((it["learned"] - start) * stretch))}
            for it in self._alarms
        ]


def _changes(counts: Floats) -> tuple[Flags, Flags]:
    """For each tag, whether each of the `SIGNALS` is given."""
    now, then = counts[:, _RECENT].T, counts[:, _EARLIER].T
    rarer = _is_lower(now[_SEEN], now[_EVENTS], then[_SEEN], then[_EVENTS], _LEAST_MOVE)
    commoner = _is_lower(then[_SEEN], then[_EVENTS], now[_SEEN], now[_EVENTS], _LEAST_MOVE)
    precision_fell, recall_fell = (
        _is_lower(now[_HITS], now[whole], then[_HITS], then[whole], _LEAST_DISAGREEMENT)
        for whole in (_PREDICTED, _SEEN)
    )
    return rarer & precision_fell, commoner & recall_fell


def _is_lower(part: Floats, whole: Floats, other: Floats, of: Floats, ratio: float) -> Flags:
    """Whether part / whole is under `ratio` times other / of, and clearly so for Poisson counts."""
    share = whole / np.maximum(whole + of, 1.0)
    expected = (part + other) * share
    is_clear = expected - part > _DEVIATIONS * np.sqrt(expected * (1 - share))
    lower: Flags = is_clear & (part * of < ratio * other * whole)
    return lower
