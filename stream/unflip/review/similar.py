"""The earlier events that are most like a suspect, with their labels."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import LabelledBatch
from unflip.features.batch import Batch, PendingRows
from unflip.features.scaler import Scaler
from unflip.learners.experts import end_of_first, has_vector
from unflip.learners.neighbours.points import FieldSpace, directions
from unflip.learners.neighbours.search import NOBODY, PointRing
from unflip.learners.trees.forest import Singles
from unflip.review.context import longest_texts
from unflip.state import Alignment, DeclaredState, Kept, Nested
from unflip.summary import Row
from unflip_records.arrays import Flags, Ints

_KEPT, _SHOWN = 4096, 3
_FEWEST_ROWS, _LAG = 8, 8  # events join in runs of 1 / _LAG of those so far
_RUN, _GAP = 256, 0.25  # later a run joins whenever the stream has grown by this share
_KEYS = "id", "event", "label", "text"


class _Shelf(DeclaredState):
    """Points, each with what is shown of its event."""

    _ring: Nested[PointRing]
    _entries: Kept[list[Any]]  # by place

    def __init__(self) -> None:
        self._ring, self._entries = PointRing(_KEPT), []

    def add(self, points: Singles, entries: list[Any]) -> None:
        places = self._ring.add(points, np.ones(len(entries), np.uint64))
        self._entries += [None] * (len(self._ring) - len(self._entries))
        for place, entry in zip(places.tolist(), entries, strict=True):
            self._entries[place] = entry

    def nearest(self, points: Singles) -> list[list[Row]]:
        found = self._ring.nearest(points, np.zeros(len(points), np.uint64), _SHOWN).tolist()
        return [
            [dict(zip(_KEYS, self._entries[it], strict=True)) for it in own if it != NOBODY]
            for own in found
        ]


class SimilarEvents(DeclaredState):
    """A sample of the labelled events, in which to look up a suspect's neighbours.

    It holds every event of a short log. It is apart from the learner's neighbours, which may
    sleep, and thins out so that a long stream pays next to nothing for it.
    """

    _scaler: Nested[Scaler]
    _space: Nested[FieldSpace]
    _by_fields: Nested[_Shelf]
    _by_vectors: Nested[_Shelf]
    _pending: Nested[PendingRows]
    _pending_entries: Kept[list[Any]]
    _labelled: Kept[int] = 0  # up to the last run that joined
    _gap: Kept[int] = 0  # the labelled events still to pass over

    def __init__(self) -> None:
        self._scaler, self._space, self._pending = Scaler(), FieldSpace(), PendingRows()
        self._by_fields, self._by_vectors, self._pending_entries = _Shelf(), _Shelf(), []

    def update(
        self,
        events: LabelledBatch,
        labelled: Flags,
        asked: Ints,
        words: Callable[[Ints], list[Any]],
    ) -> list[list[Row]]:
        """Take in the `labelled` rows, and give the neighbours of the `asked` ones, in order.

        `words` gives the labels of some rows. A row finds only events that came before it.
        """
        found: list[list[Row]] = []
        batch, start = events.features, 0
        while start < batch.rows:
            run = max(self._labelled // _LAG, _FEWEST_ROWS) if self._labelled < _KEPT else _RUN
            stop = end_of_first(self._gap or run - self._pending.rows, labelled, start)
            if len(rows := asked[len(found) : np.searchsorted(asked, stop)]):
                found += self._nearest(batch.take(rows))
            if self._gap:
                self._gap -= int(np.count_nonzero(labelled[start:stop]))
            elif len(rows := start + np.flatnonzero(labelled[start:stop])):
                own, origins = batch.take(rows), events.origins.take(rows)
                numbers, ids, _ = zip(*origins.tolist(with_places=False), strict=True)
                texts = longest_texts(origins, np.diff(own.starts) > 0)
                self._pending.add(own)
                entries = zip(ids, numbers, words(rows), texts, strict=True)
                self._pending_entries += map(list, entries)
                if self._pending.rows == run:
                    self._admit(batch)
            start = stop
        return found

    def _admit(self, latest: Batch) -> None:
        rows, entries = self._pending.joined()[0]._replace(keys=latest.keys), self._pending_entries
        self._pending, self._pending_entries = PendingRows(), []
        self._space.count(rows := self._scaler.scale(rows, np.ones(rows.rows, np.bool_)))
        for shelf, at, points in self._placed(rows):
            shelf.add(points, [entries[row] for row in at.tolist()])
        self._labelled += rows.rows
        self._gap = int(_GAP * self._labelled) * (self._labelled >= _KEPT)
        self._labelled += self._gap

    def _placed(self, rows: Batch) -> list[tuple[_Shelf, Ints, Singles]]:
        """An event with a vector is compared by that, and any other by its fields."""
        is_vector = has_vector(rows)
        ways = (
            (self._by_vectors, np.flatnonzero(is_vector), directions),
            (self._by_fields, np.flatnonzero(~is_vector), self._space.points),
        )
        return [(shelf, at, place(rows)[at]) for shelf, at, place in ways if len(at)]

    def _nearest(self, rows: Batch) -> list[list[Row]]:
        found: dict[int, list[Row]] = {}
        scaled = self._scaler.scale(rows, np.zeros(rows.rows, np.bool_))
        for shelf, at, points in self._placed(scaled):
            found.update(zip(at.tolist(), shelf.nearest(points), strict=True))
        return [found[row] for row in range(rows.rows)]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The first worker's sample stands, as its slots keep their places."""
        self.restore(parts[0].state())
