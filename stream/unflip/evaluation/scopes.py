"""The stretches and groups of events that figures are given for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from unflip.batches import LabelledBatch
from unflip.evaluation.audits import AuditColumns, add_audits
from unflip.evaluation.grader import Grader, Grades, take
from unflip.evaluation.sums import Sums
from unflip.state import State
from unflip_records.arrays import Flags, Ints

_DAY = 86400
_MONDAY = 4  # days after 1 January 1970
_YEARS_1_TO_9999 = -62135596800, 253402300799
WITHDRAWN = "withdrawn"  # a column that only the grades of audits that are taken back have
MOST_PERIODS = 120  # with more, days become weeks, and then weeks are paired


class Scope(Protocol):
    """Keeps sums over some of the events, in one group or several."""

    def add(self, batch: LabelledBatch, is_first: Flags, rows: Ints, grades: Grades) -> None:
        """Count a batch, of which `rows` were graded. `is_first` marks newly scored events."""

    def audit(self, batch: LabelledBatch, grades: Grades) -> None:
        """Count the audits of events that were added before, one for each row."""

    def groups(self) -> Mapping[Any, Sums]: ...

    def relabel(self, places: Ints) -> None:
        """Move each class or tag to its new place among the grader's names."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in what each of `parts` has added to a copy of this one."""


def count_audits(grader: Grader[Any], sums: Sums, grades: Grades) -> None:
    """Add graded audits to the shared tables and the grader's own, or take withdrawn ones off."""
    if WITHDRAWN in grades:
        counted = Sums(is_brief=sums.is_brief)
        count_audits(grader, counted, {n: it for n, it in grades.items() if n != WITHDRAWN})
        sums.absorb(counted, -1)
        return
    columns = AuditColumns._make(grades[name] for name in AuditColumns._fields)
    add_audits(sums, columns, grades["chance"])
    grader.add_audits(sums, grades)


class Whole:
    """The scope of all events."""

    def __init__(self, grader: Grader[Any]) -> None:
        self._grader, self.sums = grader, Sums()

    def add(self, batch: LabelledBatch, is_first: Flags, rows: Ints, grades: Grades) -> None:
        if len(rows):
            self._grader.add(self.sums, grades)

    def audit(self, batch: LabelledBatch, grades: Grades) -> None:
        count_audits(self._grader, self.sums, grades)

    def groups(self) -> Mapping[None, Sums]:
        return {None: self.sums}

    def relabel(self, places: Ints) -> None:
        self.sums.relabel(self._grader.label_axes, places, len(self._grader.names))

    def state(self) -> State:
        return self.sums.state()

    def restore(self, state: State) -> None:
        self.sums.restore(state)

    def merge(self, parts: Sequence[Self]) -> None:
        self.sums.merge([part.sums for part in parts])


class Window:
    """The scope of the latest labelled events. It keeps their grades, and sums them when asked."""

    def __init__(self, grader: Grader[Any], size: int) -> None:
        self._grader, self._size = grader, size
        self._added = 0
        self._grades: Grades = {}
        self._audits: Grades = {}  # of the newest events that have one, by their number

    def __len__(self) -> int:
        return len(self._grades.get("event", ()))

    def add(self, batch: LabelledBatch, is_first: Flags, rows: Ints, grades: Grades) -> None:
        self._added += len(rows)
        if len(rows):
            self._append(grades)

    def _append(self, grades: Grades) -> None:
        new = _last(grades, self._size)
        self._grades = _joined(_last(self._grades, self._size - len(new["event"])), new)

    def audit(self, batch: LabelledBatch, grades: Grades) -> None:
        if WITHDRAWN not in grades:
            self._keep_audits(grades)
        elif self._audits:
            is_gone = np.isin(self._audits["event"], grades["event"])
            self._audits = take(self._audits, np.flatnonzero(~is_gone))

    def _keep_audits(self, grades: Grades) -> None:
        # By event and not by arrival: an audit that is days late must not push out a newer one.
        both = _joined(self._audits, grades)
        self._audits = take(both, np.unique(both["event"], return_index=True)[1][-self._size :])

    def groups(self) -> Mapping[None, Sums]:
        sums = Sums()
        if self._grades:
            self._grader.add(sums, self._grades)
        if self._grades and self._audits:
            inside = np.flatnonzero(np.isin(self._audits["event"], self._grades["event"]))
            if len(inside):
                count_audits(self._grader, sums, take(self._audits, inside))
        return {None: sums}

    def relabel(self, places: Ints) -> None:
        for grades in filter(None, (self._grades, self._audits)):
            self._grader.relabel(grades, places)

    def state(self) -> State:
        return {"added": self._added, "grades": dict(self._grades), "audits": dict(self._audits)}

    def restore(self, state: State) -> None:
        self._added = state["added"]
        self._grades, self._audits = (
            {name: np.array(column) for name, column in _last(state[key], self._size).items()}
            for key in ("grades", "audits")
        )

    def merge(self, parts: Sequence[Self]) -> None:
        added = [part._added - self._added for part in parts]
        for part, rows in zip(parts, window_shares(added, self._size), strict=True):
            if rows:
                self._append(_last(part._grades, rows))
            if part._audits:
                self._keep_audits(part._audits)
        self._added += sum(added)


def window_shares(added: list[int], window: int) -> list[int]:
    """How many of each worker's newest events enter a merged window.

    The workers ran side by side, so each has a share in proportion to the events it added.
    """
    total = max(sum(added), window)
    return [-(-events * window // total) for events in added]


def _last(grades: Grades, rows: int) -> Grades:
    return take(grades, slice(max(len(grades.get("event", ())) - rows, 0), None))


def _joined(old: Grades, new: Grades) -> Grades:
    return {name: np.concatenate([old.get(name, it[:0]), it]) for name, it in new.items()}


class Groups(ABC):
    """A scope that splits the events by a key. It must keep the number of keys bounded."""

    def __init__(self, grader: Grader[Any]) -> None:
        self._grader = grader
        self._sums: dict[Any, Sums] = {}

    @abstractmethod
    def split(self, batch: LabelledBatch) -> tuple[Sequence[Any], Ints]:
        """Some keys, each a text or a number, and per row the index of its key, or -1 for none."""

    def add(self, batch: LabelledBatch, is_first: Flags, rows: Ints, grades: Grades) -> None:
        keys, which = self.split(batch)
        scored = np.bincount(which[is_first & (which >= 0)], minlength=len(keys))
        for index in np.flatnonzero(scored).tolist():
            self._group(keys[index]).add("scored", scored[index : index + 1])
        for sums, own in self._shared_out(keys, which[rows], grades):
            self._grader.add(sums, own)

    def audit(self, batch: LabelledBatch, grades: Grades) -> None:
        for sums, own in self._shared_out(*self.split(batch), grades):
            count_audits(self._grader, sums, own)

    def _shared_out(
        self, keys: Sequence[Any], which: Ints, grades: Grades
    ) -> Iterator[tuple[Sums, Grades]]:
        for index in np.flatnonzero(np.bincount(which[which >= 0])).tolist():
            rows = np.flatnonzero(which == index)
            yield (
                self._group(keys[index]),
                grades if len(rows) == len(which) else take(grades, rows),
            )

    def _group(self, key: Any) -> Sums:
        if key not in self._sums:
            self._sums[key] = Sums(is_brief=True)
        return self._sums[key]

    def groups(self) -> Mapping[Any, Sums]:
        return dict(sorted(self._sums.items()))

    def regroup(self, new_key: Callable[[Any], Any]) -> None:
        """Join the groups whose keys give the same new key."""
        old, self._sums = self._sums, {}
        for key, sums in old.items():
            self._group(new_key(key)).absorb(sums)

    def relabel(self, places: Ints) -> None:
        for sums in self._sums.values():
            sums.relabel(self._grader.label_axes, places, len(self._grader.names))

    def state(self) -> State:
        groups = dict(sorted(self._sums.items()))
        sums = {str(index): it.state() for index, it in enumerate(groups.values())}
        return {"keys": list(groups), "sums": sums}

    def restore(self, state: State) -> None:
        self._sums = {}
        for index, key in enumerate(state["keys"]):
            self._group(key).restore(state["sums"][str(index)])

    def merge(self, parts: Sequence[Self]) -> None:
        for key in {key for part in parts for key in part._sums}:
            self._group(key).merge([part._group(key) for part in parts])


class Periods(Groups):
    """The days or weeks of the log's own time, each by its first day since 1970.

    A late label or audit counts for the day of its event.
    """

    days = 1  # in a period

    def split(self, batch: LabelledBatch) -> tuple[Sequence[int], Ints]:
        which = np.full(len(batch.weight), -1)
        if batch.time is None:
            return [], which
        is_dated = (batch.time >= _YEARS_1_TO_9999[0]) & (batch.time <= _YEARS_1_TO_9999[1])
        days = np.floor(batch.time[is_dated]).astype(np.int64) // _DAY
        first = days.min() if len(days) else 0
        is_used = np.bincount(days - first) > 0  # quicker than sorting them
        distinct = first + np.flatnonzero(is_used)
        which[is_dated] = (np.cumsum(is_used) - 1)[days - first]
        self._make_room(distinct.tolist())
        return list(map(self._first_day, distinct.tolist())), which

    def _first_day(self, day: int) -> int:
        return day - (day - _MONDAY) % self.days

    def _make_room(self, days: list[int], least_days: int = 1) -> None:
        while (
            self.days < least_days or len({*self._sums, *map(self._first_day, days)}) > MOST_PERIODS
        ):
            self.days = 7 if self.days == 1 else 2 * self.days
            self.regroup(self._first_day)

    def state(self) -> State:
        return {**super().state(), "days": self.days}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.days = state["days"]

    def merge(self, parts: Sequence[Self]) -> None:
        days = [day for part in parts for day in part._sums]
        self._make_room(days, max(part.days for part in parts))
        for part in parts:
            part._make_room([], self.days)
        super().merge(parts)
