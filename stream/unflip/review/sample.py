"""A fixed number of events, drawn evenly from a stream of unknown length."""

import heapq
from collections.abc import Callable

import numpy as np

from unflip.review.queue import coins, rounded_chance
from unflip.state import DeclaredState, Kept, Nested
from unflip.store.packed import Packed
from unflip.store.rows import RowStore
from unflip_records.arrays import Hashes, Ints


class EventSample(DeclaredState):
    """Holds the events with the lowest coins, so each is in it with the same chance."""

    events: Nested[RowStore]
    _heap: Kept[list[list[int]]]  # minus the coin, and the key
    _offered: Kept[int] = 0

    def __init__(self, size: int, seed: int, byte_limit: int) -> None:
        self.size, self._seed, self.events, self._heap = size, seed, RowStore(byte_limit), []

    @property
    def chance(self) -> float:
        return float(rounded_chance(np.array(max(len(self._heap), 1) / max(self._offered, 1))))

    def offer(
        self, places: Ints, keys_of: Callable[[Ints], Hashes], pack: Callable[[Ints], Packed]
    ) -> None:
        """Let events compete, by their places among the labelled ones. Only entrants are packed."""
        self._offered += len(places)
        heap, thrown = self._heap, coins(self._seed, places)
        highest = -heap[0][0] if len(heap) >= self.size else np.iinfo(np.uint64).max
        if not len(rows := np.flatnonzero(thrown < np.uint64(highest))):
            return
        # In order, as two events may share an id. A step is a key, and a row or -1 to drop it.
        steps: list[tuple[int, int]] = []
        entrants = zip(rows.tolist(), thrown[rows].tolist(), keys_of(rows).tolist(), strict=True)
        for row, coin, key in entrants:
            if len(heap) < self.size:
                heapq.heappush(heap, [-coin, key])
                steps.append((key, row))
            elif coin < -heap[0][0]:
                steps += (heapq.heapreplace(heap, [-coin, key])[1], -1), (key, row)
        keys, at = zip(*steps, strict=True)
        is_put = np.array(at) >= 0
        packed = pack(np.array(at)[is_put]).take(np.maximum(np.cumsum(is_put) - 1, 0))
        self.events.exchange(np.array(keys, np.uint64), packed, is_put)
