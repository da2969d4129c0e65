"""Labels that are probably wrong."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Column
from unflip.origins import Origins
from unflip.review.context import listed, opened
from unflip.state import Alignment, State
from unflip.store.packed import Packed
from unflip.summary import Row
from unflip_records.arrays import Floats, Ints

_LISTED, _KEPT = 20, 500  # in the summary, and for the review page and the download


class Suspects(NamedTuple):
    """Doubtful labels of any kind. With label sets, an event has a row for each doubtful tag."""

    origins: Origins
    label: Column
    correction: Column  # the likelier label, or whether the tag belongs
    doubt: Floats  # from 0 to 1. It ranks them, and is no calibrated chance
    details: Mapping[str, Column]  # further columns of the output

    @property
    def columns(self) -> dict[str, Column]:
        own = {"label": self.label, "correction": self.correction, "doubt": self.doubt}
        return {**own, **self.details}


class WorstSuspects:
    """The most doubtful labels of the whole run that nobody has checked. Of equals, the first."""

    def __init__(self, *, is_brief: bool) -> None:
        """A list that `is_brief` holds only what the summary shows, which is much quicker."""
        self.is_brief, self.found = is_brief, 0
        self.rows: list[Row] = []  # with their records packed
        self.events: dict[int, bytes] = {}  # as they were learned, by number, for a correction

    @property
    def _kept(self) -> int:
        return _LISTED if self.is_brief else _KEPT

    def entering(self, suspects: Suspects, checked: Ints) -> Ints:
        """Which of these may enter the list, in order."""
        doubt, events = suspects.doubt, suspects.origins.events
        least = self.rows[-1]["doubt"] if len(self.rows) == self._kept else -1
        rows = np.flatnonzero(doubt > least)
        rows = rows[~np.isin(events[rows], checked)] if len(checked) else rows
        return np.sort(rows[np.argsort(-doubt[rows], kind="stable")[: self._kept]])

    def add(
        self, suspects: Suspects, checked: Ints, pack: Callable[[Origins], dict[int, bytes]] | None
    ) -> None:
        """`pack` gives some of the suspects' events, if they are to be kept."""
        self.found += len(suspects.doubt)
        if len(worst := self.entering(suspects, checked)):
            self.events |= pack(suspects.origins.take(worst)) if pack else {}
            self._rank(self.rows + listed(suspects.origins, suspects.columns, worst))

    def _rank(self, rows: list[Row]) -> None:
        self.rows = sorted(rows, key=itemgetter("doubt"), reverse=True)[: self._kept]
        if self.events:
            numbers = (row["event"] for row in self.rows)
            self.events = {it: self.events[it] for it in numbers if it in self.events}

    def remove(self, checked: Ints) -> None:
        events = set(checked.tolist())
        self._rank([row for row in self.rows if row["event"] not in events])

    def report(self) -> list[Row]:
        return opened(self.rows[:_LISTED], is_short=True)

    def state(self) -> State:
        records = [row["record"] for row in self.rows]
        return {
            "found": self.found,
            "rows": [
                {**row, "record": None} if isinstance(row["record"], bytes) else row
                for row in self.rows
            ],
            "records": Packed.of(
                [it if isinstance(it, bytes) else b"" for it in records]
            )._asdict(),
            "events": Packed.of([self.events.get(it["event"], b"") for it in self.rows])._asdict(),
        }

    def restore(self, state: State) -> None:
        """A model that is handed on has neither the records nor the events."""
        self.found, rows = state["found"], state["rows"]
        records, events = (
            Packed(**state[name]).tolist() if state.get(name) else [b""] * len(rows)
            for name in ("records", "events")
        )
        self.events = {row["event"]: it for row, it in zip(rows, events, strict=True) if it}
        pairs = zip(rows, records, strict=True)
        self._rank([{**row, "record": it or row.get("record")} for row, it in pairs])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The parts began as copies of this one, so their news are the events that it lacks."""
        known = {row["event"] for row in self.rows}
        self.found += sum(part.found - self.found for part in parts)
        self._rank(
            self.rows + [it for part in parts for it in part.rows if it["event"] not in known]
        )
