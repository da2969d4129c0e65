"""The keys of the latest events that have had their label, to know a duplicate by."""

from typing import NamedTuple

import numpy as np

from unflip.store.index import (
    AHEAD,
    candidate,
    empty_index,
    fetch_slot,
    first_slot,
    insert,
    is_taken,
    next_slot,
)
from unflip_records.arrays import Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined

KEY_BYTES = 32  # with room to grow, and the index


class Finished(NamedTuple):
    keys: Hashes  # in order; the first `used[0]` are filled, and the last `capacity` of those count
    slots: Indices
    used: Ints
    capacity: int

    @classmethod
    def of(cls, keys: Hashes, capacity: int) -> "Finished":
        """With no room for more, and no index yet."""
        return cls(keys, np.empty(0, np.int32), np.array([len(keys)]), capacity)

    def latest(self) -> Hashes:
        return self.keys[: self.used[0]][-self.capacity :]

    def with_room(self, more: int) -> "Finished":
        if self.used[0] + more < len(self.keys):
            return self
        latest = self.latest()
        keys = np.empty(len(latest) + len(latest) // 4 + 8 * more, np.uint64)
        keys[: len(latest)] = latest
        index = empty_index(len(keys))
        _fill_index(latest, index)
        return Finished(keys, index, np.array([len(latest)]), self.capacity)


@inlined
def is_finished(finished: Finished, key: np.uint64) -> bool:
    slot, first = first_slot(finished.slots, key), max(finished.used[0] - finished.capacity, 0)
    while is_taken(finished.slots, slot):
        place = candidate(finished.slots, slot, key)
        if place >= first and finished.keys[place] == key:
            return True
        slot = next_slot(finished.slots, slot)
    return False


@inlined
def finish(finished: Finished, key: np.uint64) -> None:
    if key and not is_finished(finished, key):
        used = finished.used[0]
        insert(finished.slots, key, used)
        finished.keys[used], finished.used[0] = key, used + 1


@compiled
def _fill_index(keys: Hashes, index: Indices) -> None:
    for place in range(len(keys)):
        fetch_slot(index, keys[min(place + AHEAD, len(keys) - 1)])
        insert(index, keys[place], place)
