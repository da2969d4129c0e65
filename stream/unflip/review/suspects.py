"""Labels that are probably wrong."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.origins import Origins
from unflip.review.listing import Row, listed, opened
from unflip_records.arrays import Floats, Ints

_LISTED, _KEPT = 20, 100  # the others move up as the listed ones are checked


class Suspects(NamedTuple):
    origins: Origins
    columns: dict[str, Any]  # of the same length, by their key in the output

    @property
    def doubt(self) -> Floats:
        doubt: Floats = np.abs(self.columns["doubt" if "doubt" in self.columns else "noise"])
        return doubt


class WorstSuspects:
    """The most doubtful labels of the whole run that nobody has checked. Of equals, the first."""

    def __init__(self) -> None:
        self._rows: list[Row] = []

    def add(self, suspects: Suspects, checked: Ints) -> None:
        doubt, events = suspects.doubt, suspects.origins.events
        least = _doubt(self._rows[-1]) if len(self._rows) == _KEPT else -1.0
        rows = np.flatnonzero(doubt > least)
        rows = rows[~np.isin(events[rows], checked)] if len(checked) else rows
        if len(rows):
            worst = rows[np.argsort(-doubt[rows], kind="stable")[:_KEPT]]
            self.restore(self._rows + listed(suspects.origins, suspects.columns, worst))

    def remove(self, checked: Ints) -> None:
        events = set(checked.tolist())
        self._rows = [row for row in self._rows if row["event"] not in events]

    def report(self) -> list[Row]:
        return opened(self._rows[:_LISTED])

    def state(self) -> list[Row]:
        return opened(self._rows)

    def restore(self, state: list[Row]) -> None:
        self._rows = sorted(state, key=_doubt, reverse=True)[:_KEPT]

    def merge(self, parts: Sequence[Self]) -> None:
        """The parts began as copies of this one, so their news are the rows that it lacks."""
        known = self.state()
        news = [row for part in parts for row in part.state() if row not in known]
        self.restore(self._rows + news)


def _doubt(row: Row) -> float:
    return float(abs(row["doubt"] if "doubt" in row else row["noise"]))
