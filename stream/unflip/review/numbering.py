"""Ids for events that have none."""

from collections.abc import Callable

import numpy as np

from unflip.origins import Origins
from unflip.state import DeclaredState, Kept
from unflip.store.ids import Ids
from unflip_records.arrays import Ints

_REMEMBERED = 1 << 13


def named(origins: Origins, places: Callable[[Ints], Ints]) -> Origins:
    """An event with no id goes by its place among the labelled ones, which no answer shifts."""

    def ids(rows: Ints) -> Ids:
        own = origins.ids(rows) if origins.ids else None
        if own and own.present.all():
            return own
        pairs = zip(own.tolist() if own else [None] * len(rows), places(rows).tolist(), strict=True)
        return Ids.of([(place or None) if id_ is None else id_ for id_, place in pairs])

    return origins._replace(ids=ids)


class RecentPlaces(DeclaredState):
    """The places of the latest labelled events, for suspects that are found after their batch."""

    _events: Kept[Ints]
    _places: Kept[Ints]

    def __init__(self) -> None:
        self._events = self._places = np.zeros(0, np.int64)

    def add(self, events: Ints, places: Ints) -> None:
        self._events, self._places = (
            np.append(self._events, events),
            np.append(self._places, places),
        )

    def trim(self, *, keeps_latest: bool) -> None:
        start = max(len(self._events) - _REMEMBERED * keeps_latest, 0)
        self._events, self._places = self._events[start:], self._places[start:]

    def of(self, events: Ints) -> Callable[[Ints], Ints]:
        """Looks up the places of some of these events, and gives 0 where one is not known."""
        known, places = self._events, self._places

        def look_up(rows: Ints) -> Ints:
            if not len(known):
                return np.zeros_like(rows)
            order = np.argsort(known, kind="stable")
            at = order[np.searchsorted(known, events[rows], sorter=order).clip(max=len(order) - 1)]
            return np.where(known[at] == events[rows], places[at], 0)

        return look_up
