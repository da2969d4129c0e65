"""Alarms for a labeller who got worse, and for a fall in the model's agreement with the labels."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation
from unflip.learners.classes.labels import ClassLabels, predicted_class
from unflip.monitors.base import Monitor
from unflip.monitors.binary.signals import HOLD, PERIOD, Alarm, Signal
from unflip.noise.matrices.labellers import are_worse
from unflip.noise.matrices.memory import NO_CLASS
from unflip.noise.matrices.model import MatrixModel
from unflip.review.inferred import InferredLabels
from unflip.state import Alignment, State
from unflip.summary import Summary
from unflip.wording import listing

_MOST_ALARMS = 50


class ClassAlarms(Monitor):
    def __init__(self, noise: MatrixModel, inferred: InferredLabels) -> None:
        self._noise, self._inferred = noise, inferred
        self._quality = Signal.of_quality()
        self._events = self._labeller_alarms = 0
        self._alarms: list[dict[str, Any]] = []
        self._unread = np.empty(0, np.bool_)  # per event: whether the prediction was the label

    def update(self, observation: Observation) -> None:
        if observation.is_repeat:
            return
        labels: ClassLabels = observation.labels
        counts = (self._inferred.seen != NO_CLASS) & (labels.votes.taught == 0)
        learned, votes = self._events + np.cumsum(counts), np.flatnonzero(observation.scored.alarms)
        names = [labels.seen.labellers[at] for at in labels.seen.labeller[votes].tolist()]
        rows = np.searchsorted(labels.seen.starts, votes, side="right") - 1
        alarms: list[dict[str, Any]] = [
            {"learned": at, "signal": "labeller", "name": name}
            for at, name in zip(learned[rows].tolist(), names, strict=True)
        ]
        self._labeller_alarms += len(alarms)
        agrees = (predicted_class(observation.predictions) == self._inferred.seen)[counts]
        ends = np.arange(PERIOD - len(self._unread), len(agrees) + 1, PERIOD) + self._events
        due, self._unread = np.split(np.append(self._unread, agrees), [len(ends) * PERIOD])
        readings = due.reshape(-1, PERIOD).mean(axis=1)
        falls = self._quality.alarms(ends, readings, np.zeros(len(ends)))
        self._events += len(agrees)
        self._raise(alarms + [{"signal": "quality", **it._asdict()} for it in falls])

    def _raise(self, alarms: list[dict[str, Any]]) -> None:
        ordered = sorted(self._alarms + alarms, key=lambda it: (it["learned"], it["signal"]))
        self._alarms = ordered[-_MOST_ALARMS:]

    def _worse(self) -> list[str]:
        """Those who are worse, and still vote."""
        table = self._noise.memory.labellers
        is_active = self._noise.pool["events"] - table["last_event"] < HOLD
        return [self._noise.names[seat] for seat in np.flatnonzero(are_worse(table) & is_active)]

    def report(self, *, solve: bool) -> dict[str, Any]:
        counts = {"quality": self._quality.count, "labeller": self._labeller_alarms}
        active = {"quality": self._quality.is_active(self._events), "labeller": bool(self._worse())}
        return {"drift": {"alarms": list(self._alarms), "counts": counts, "active": active}}

    def warnings(self, summary: Summary) -> Iterator[str]:
        if worse := self._worse():
            yield f"These labellers have got worse, and now count for less: {listing(worse, 10)}."

    def state(self) -> State:
        counts = {"events": self._events, "labeller_alarms": self._labeller_alarms}
        own = {"alarms": list(self._alarms), "unread": self._unread}
        return {**counts, **own, "quality": self._quality.state()}

    def restore(self, state: State) -> None:
        self._events, self._labeller_alarms = state["events"], state["labeller_alarms"]
        self._alarms = list(map(_mended, state["alarms"]))
        self._unread = np.array(state["unread"], np.bool_)
        self._quality.restore(state["quality"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """A change that several workers saw counts once."""
        start, news = self._events, {}
        leader = max(parts, key=lambda part: (part._quality.count, part._events))
        self._events += sum(part._events - start for part in parts)
        for part in parts:
            for alarm in part._alarms:
                if alarm["learned"] > start:
                    news[alarm.get("name")] = {**alarm, "learned": self._events}
        self._quality.restore(leader._quality.state())
        if None in news:
            self._quality.quiet_until = self._events + HOLD
        self._unread = leader._unread
        self._labeller_alarms += len(news.keys() - {None})
        self._raise(list(news.values()))


def _mended(alarm: dict[str, Any]) -> dict[str, Any]:
    """Some checkpoints hold all of an `Alarm` where its first field belongs."""
    is_whole = isinstance(alarm["learned"], list | tuple)
    return {**alarm, **Alarm(*alarm["learned"])._asdict()} if is_whole else alarm
