"""Labels that are probably wrong."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Column
from unflip.origins import Origins
from unflip.review.context import listed, opened
from unflip.state import Alignment, State
from unflip.summary import Row
from unflip_records.arrays import Floats, Ints

_LISTED, _KEPT = 20, 100  # the others move up as the listed ones are checked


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

    def __init__(self) -> None:
        self._rows: list[Row] = []

    def add(self, suspects: Suspects, checked: Ints) -> None:
        doubt, events = suspects.doubt, suspects.origins.events
        rows = np.flatnonzero(doubt > (self._rows[-1]["doubt"] if len(self._rows) == _KEPT else -1))
        rows = rows[~np.isin(events[rows], checked)] if len(checked) else rows
        if len(rows):
            worst = rows[np.argsort(-doubt[rows], kind="stable")[:_KEPT]]
            self._rank(self._rows + listed(suspects.origins, suspects.columns, worst))

    def _rank(self, rows: list[Row]) -> None:
        self._rows = sorted(rows, key=itemgetter("doubt"), reverse=True)[:_KEPT]

    def remove(self, checked: Ints) -> None:
        events = set(checked.tolist())
        self._rows = [row for row in self._rows if row["event"] not in events]

    def report(self) -> list[Row]:
        return opened(self._rows[:_LISTED])

    def state(self) -> State:
        return {"rows": opened(self._rows)}

    def restore(self, state: State) -> None:
        self._rank(state["rows"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The parts began as copies of this one, so their news are the rows that it lacks."""
        known = opened(self._rows)
        self._rank(
            known + [row for part in parts for row in opened(part._rows) if row not in known]
        )
