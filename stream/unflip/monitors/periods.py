"""Quality by day or week of the log's own time. A late label counts for the day of its event."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.batches import Observation
from unflip.monitors.base import Monitor
from unflip.state import Alignment, State
from unflip.summary.waiting import Period, Periods
from unflip_records.arrays import Flags, Floats, Ints, Signs

MOST_PERIODS = 120  # with more, days become weeks, and then weeks are paired
_DAY = 86400
_MONDAY = 4  # days after 1 January 1970
_YEARS_1_TO_9999 = -62135596800, 253402300799


class Hits(NamedTuple):
    """Per row, against one kind of label. All are 0 where the row lacks it."""

    judged: Flags
    right: Flags  # the whole prediction
    found: Ints | Flags  # positives, or tags, that are both predicted and labelled
    predicted: Ints | Flags
    labelled: Ints | Flags | Floats


Judge = Callable[[Observation], tuple[Hits, Hits]]  # against the seen labels, and the true ones
_WIDTH = 1 + 2 * len(Hits._fields)


class PeriodMonitor(Monitor):
    def __init__(self, judge: Judge, metrics: Sequence[str]) -> None:
        self._judge, self._metrics = judge, metrics
        self._days = 1  # in a period
        self._first_days, self._counts = np.empty(0, np.int64), np.empty((0, _WIDTH), np.int64)

    def update(self, observation: Observation) -> None:
        times = observation.step.time
        if times is None or observation.is_repeat:
            return
        rows = np.flatnonzero((times >= _YEARS_1_TO_9999[0]) & (times <= _YEARS_1_TO_9999[1]))
        days, which = np.unique((times[rows] // _DAY).astype(np.int64), return_inverse=True)
        seen, true = self._judge(observation)
        columns = observation.is_first, *seen, *true
        counts = [np.bincount(which, column[rows], len(days)) for column in columns]
        self._add(days, np.column_stack(counts).astype(np.int64))

    def _add(self, days: Ints, counts: Ints) -> None:
        days, counts = np.append(self._first_days, days), np.vstack([self._counts, counts])
        while True:
            self._first_days, which = np.unique(self._first_day(days), return_inverse=True)
            if len(self._first_days) <= MOST_PERIODS:
                break
            self._days = 7 if self._days == 1 else 2 * self._days
        self._counts = np.zeros((len(self._first_days), _WIDTH), np.int64)
        np.add.at(self._counts, which, counts)

    def _first_day(self, days: Ints) -> Ints:
        return days - (days - _MONDAY) % self._days

    def report(self, *, solve: bool) -> dict[str, Periods]:
        unit = {1: "day", 7: "week"}.get(self._days, f"{self._days // 7} weeks")
        rows = list(map(self._period, self._first_days.tolist(), self._counts.tolist()))
        return {"periods": {"unit": unit, "seconds": self._days * _DAY, "rows": rows}}

    def _period(self, day: int, counts: list[int]) -> Period:
        events, seen, true = counts[0], counts[1 : 1 + _WIDTH // 2], counts[1 + _WIDTH // 2 :]
        return {
            "start": float(day * _DAY),
            "date": str(np.datetime64(day, "D")),
            "events": events,
            "labelled": seen[0],
            "observed": self._figures(*seen),
            "true": self._figures(*true),
        }

    def _figures(
        self, judged: int, right: int, found: int, predicted: int, labelled: int
    ) -> dict[str, float | None] | None:
        shares = {
            "accuracy": (right, judged),
            "precision": (found, predicted),
            "recall": (found, labelled),
            "f1": (2 * found, predicted + labelled),
        }
        figures = {name: part / whole if whole else None for name, (part, whole) in shares.items()}
        return {name: figures[name] for name in self._metrics} if judged else None

    def state(self) -> State:
        return {"days": self._days, "first_days": self._first_days, "counts": self._counts}

    def restore(self, state: State) -> None:
        self._days, self._first_days = state["days"], state["first_days"]
        self._counts = state["counts"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._days = max(part._days for part in parts)
        days = [self._first_days] + [part._first_days for part in parts]
        counts = [-len(parts) * self._counts] + [part._counts for part in parts]
        self._add(np.concatenate(days), np.vstack(counts))


def binary_periods() -> PeriodMonitor:
    def hits(predicted: Flags, signs: Signs) -> Hits:
        judged, positive = signs != 0, signs > 0
        right = judged & (predicted == positive)
        return Hits(judged, right, predicted & positive, predicted & judged, positive)

    def judge(observation: Observation) -> tuple[Hits, Hits]:
        predicted = observation.predictions.predicted[:, 0]
        return hits(predicted, observation.labels.seen), hits(predicted, observation.true)

    return PeriodMonitor(judge, ("accuracy", "precision", "recall", "f1"))


def class_periods(classes: Callable[[Observation], tuple[Ints, Ints]]) -> PeriodMonitor:
    """`classes` gives the column of each row's seen class, and of its true one, or -1."""

    def hits(predicted: Flags, column: Ints) -> Hits:
        right = (predicted & (np.arange(predicted.shape[1]) == column[:, None])).any(axis=1)
        return Hits(column >= 0, right, right, column >= 0, column >= 0)

    def judge(observation: Observation) -> tuple[Hits, Hits]:
        (seen, true), predicted = classes(observation), observation.predictions.predicted
        return hits(predicted, seen), hits(predicted, true)

    return PeriodMonitor(judge, ("accuracy",))


def label_set_periods() -> PeriodMonitor:
    """The figures are micro-averaged."""

    def hits(predicted: Flags, judged: Flags, named: Flags, total: Floats) -> Hits:
        found, chosen = (predicted & named).sum(axis=1), predicted.sum(axis=1)
        right = judged & (found == chosen) & (found == total)
        return Hits(judged, right, found * judged, chosen * judged, total * judged)

    def judge(observation: Observation) -> tuple[Hits, Hits]:
        predicted, seen, true = (
            observation.predictions.predicted,
            observation.labels,
            observation.true,
        )
        named, rows = seen.tags.values > 0, np.flatnonzero(seen.labelled)
        is_true, has_true, total = (
            np.zeros(shape, int) for shape in (named.shape, *[len(named)] * 2)
        )
        ours, theirs = _shared_columns(seen.tags.names, true.tags.names)
        is_true[rows[:, None], ours] = true.tags.values[:, theirs] > 0
        has_true[rows] = True if true.present is None else true.present
        total[rows] = (true.tags.values > 0).sum(axis=1)
        return (
            hits(predicted, seen.labelled, named, named.sum(axis=1)),
            hits(predicted, has_true > 0, is_true > 0, total),
        )

    return PeriodMonitor(judge, ("precision", "recall", "f1"))


def _shared_columns(ours: list[str], theirs: list[str]) -> Any:
    columns = {name.casefold(): column for column, name in enumerate(ours)}
    pairs = [(columns[it.casefold()], n) for n, it in enumerate(theirs) if it.casefold() in columns]
    return np.array(pairs, np.int64).reshape(-1, 2).T
