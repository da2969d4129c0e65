"""An exact search for the nearest of some thousands of points."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.trees.forest import Singles
from unflip.state import DeclaredState, Kept, State, grown
from unflip_records.arrays import Hashes, Ints, aligned_zeros
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import lowest_bit
from unflip_records.jit.products import add_products
from unflip_records.jit.vectors import WORD, bits_above

NOBODY = -1
_GROUP = 32  # queries that share one walk over the points
_WORTH_A_THREAD = 2e7  # products, which take a millisecond or more


class _Workspace(NamedTuple):
    """A group of queries, each as its columns that are not 0, with their best matches so far."""

    columns: Ints
    values: Singles
    counts: Ints
    best: Singles  # the closeness of each match, the closest first
    sums: Singles  # for one tile

    @classmethod
    def allocate(cls, queries: int, width: int, wanted: int) -> Self:
        shape = min(queries, _GROUP), width
        sparse = np.empty(shape, np.int64), np.empty(shape, np.float32), np.empty(_GROUP, np.int64)
        return cls(*sparse, np.empty((_GROUP, wanted), np.float32), np.empty(WORD, np.float32))


@inlined
def _begin(work: _Workspace, at: int, query: Singles, found: Ints) -> None:
    count = 0
    for column in range(min(len(query), work.columns.shape[1])):
        work.columns[at, count], work.values[at, count] = column, query[column]
        count += query[column] != 0.0
    work.counts[at] = count
    for rank in range(len(found)):
        work.best[at, rank], found[rank] = -np.inf, NOBODY


@inlined
def _insert(best: Singles, found: Ints, closeness: float, place: int) -> None:
    rank = len(best) - 1
    while rank and best[rank - 1] < closeness:
        best[rank], found[rank] = best[rank - 1], found[rank - 1]
        rank -= 1
    best[rank], found[rank] = closeness, place


@compiled
def _search(
    tiles: Singles,
    offsets: Singles,
    marks: Hashes,
    queries: Singles,
    own_marks: Hashes,
    work: _Workspace,
    found: Ints,
) -> None:
    """The nearest point p to a query q has the greatest closeness, q·p − |p|² / 2."""
    for first in range(0, len(queries), _GROUP):
        group = min(_GROUP, len(queries) - first)
        for at in range(group):
            _begin(work, at, queries[first + at], found[first + at])
        for tile in range(len(tiles)):
            for at in range(group):
                best, count = work.best[at], work.counts[at]
                for lane in range(WORD):
                    work.sums[lane] = offsets[tile * WORD + lane]
                add_products(work.sums, tiles[tile], work.columns[at, :count], work.values[at])
                closer = bits_above(work.sums, 0, best[-1])
                while closer:
                    lane = lowest_bit(np.uint64(closer))
                    closer &= closer - 1
                    place = tile * WORD + lane
                    if work.sums[lane] > best[-1] and marks[place] != own_marks[first + at]:
                        _insert(best, found[first + at], work.sums[lane], place)


@compiled
def _write(tiles: Singles, offsets: Singles, places: Ints, points: Singles) -> None:
    for row in range(len(places)):
        tile, lane, squares = places[row] // WORD, places[row] % WORD, 0.0
        for column in range(tiles.shape[1]):
            value = points[row, column] if column < points.shape[1] else np.float32(0.0)
            tiles[tile, column, lane] = value
            squares += value * value
        offsets[places[row]] = -squares / 2.0


class PointRing(DeclaredState):
    """The latest `capacity` points, each in a numbered place that a later point takes over.

    A point may be narrower than others, and then ends in zeros. Each has a mark, and a query
    never finds a point with its own mark.
    """

    added: Kept[int] = 0
    _tiles: Kept[Singles]  # [tile, column, place in the tile]
    _offsets: Kept[Singles]  # by place: −|p|² / 2, and −∞ where there is no point
    marks: Kept[Hashes]

    def __init__(self, capacity: int) -> None:
        self.capacity, self._tiles = capacity, np.zeros((0, 0, WORD), np.float32)
        self._offsets, self.marks = np.zeros(0, np.float32), np.zeros(0, np.uint64)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, points: Singles, marks: Hashes) -> Ints:
        """Take in some points, and give their places."""
        places = (self.added + np.arange(len(points))) % self.capacity
        self.added += len(points)
        used = np.flatnonzero(points.any(axis=0))
        width = max(self._tiles.shape[1], int(used.max(initial=-1)) + 1)
        if len(self) > len(self.marks) or width > self._tiles.shape[1]:
            self._reserve(width)
        _write(self._tiles, self._offsets, places, points)
        self.marks[places] = marks
        return places

    def _reserve(self, width: int) -> None:
        self.marks = grown(self.marks, max(len(self), WORD))[: self.capacity]
        empty = np.full(len(self.marks) - len(self._offsets), -np.inf, np.float32)
        self._offsets = np.append(self._offsets, empty)
        self._tiles = _aligned(self._tiles, len(self.marks) // WORD, width)

    def remove(self, marks: Hashes) -> None:
        """Hide the points with these marks from all queries."""
        self._offsets[np.isin(self.marks, marks)] = -np.inf

    def nearest(self, queries: Singles, marks: Hashes, wanted: int) -> Ints:
        """[query, rank]: the places of the nearest points, and then `NOBODY` if they run out."""
        tiles = self._tiles[: -(-len(self) // WORD)]
        found = np.empty((len(marks), wanted), np.int64)

        def search(rows: slice) -> None:
            work = _Workspace.allocate(len(marks), tiles.shape[1], wanted)
            _search(tiles, self._offsets, self.marks, queries[rows], marks[rows], work, found[rows])

        if len(marks) < 2 * _GROUP or len(marks) * tiles.size < _WORTH_A_THREAD:
            search(slice(None))
            return found
        with ThreadPoolExecutor(1, "unflip-neighbours") as helper:
            other_half = helper.submit(search, slice(len(marks) // 2, None))
            search(slice(len(marks) // 2))
            other_half.result()
        return found

    def latest(self, count: int) -> Ints:
        """The places of up to so many points, the oldest first."""
        places = np.arange(self.added - min(count, len(self)), self.added) % self.capacity
        return places[np.isfinite(self._offsets[places])]

    def points(self, places: Ints) -> Singles:
        return self._tiles[places // WORD, :, places % WORD]

    def restore(self, state: State) -> None:
        super().restore(state)
        self._tiles = _aligned(self._tiles, *self._tiles.shape[:2])


def _aligned(tiles: Singles, count: int, width: int) -> Singles:
    """A copy with room for so many tiles and columns."""
    copy = aligned_zeros((count, width, WORD), np.float32)
    copy[: len(tiles), : tiles.shape[1]] = tiles
    return copy
