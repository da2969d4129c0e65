"""The keys of the latest events that have had their label, to know a duplicate by."""

from typing import NamedTuple

import numpy as np

from unflip.join.journal import first_slot, next_slot
from unflip.join.parts import NONE
from unflip_records.arrays import Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined

KEY_BYTES = 32  # with room to grow, and the index


class Finished(NamedTuple):
    keys: Hashes  # in order; the first `used[0]` are filled, and the last `capacity` of those count
    slots: Indices  # open addressing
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
        index = np.full(1 << (2 * len(keys)).bit_length(), NONE, np.int32)
        roomy = Finished(keys, index, np.zeros(1, np.int64), self.capacity)
        _enter_first(roomy, len(latest))
        return roomy


@inlined
def is_finished(finished: Finished, key: np.uint64) -> bool:
    slot = first_slot(finished.slots, key)
    while finished.slots[slot] != NONE:
        place = finished.slots[slot]
        if finished.keys[place] == key and place >= finished.used[0] - finished.capacity:
            return True
        slot = next_slot(finished.slots, slot)
    return False


@inlined
def _append(finished: Finished, key: np.uint64) -> None:
    slot, used = first_slot(finished.slots, key), finished.used[0]
    while finished.slots[slot] >= max(used - finished.capacity, 0):
        slot = next_slot(finished.slots, slot)
    finished.slots[slot], finished.keys[used], finished.used[0] = used, key, used + 1


@inlined
def finish(finished: Finished, key: np.uint64) -> None:
    if key and not is_finished(finished, key):
        _append(finished, key)


@compiled
def _enter_first(finished: Finished, count: int) -> None:
    for place in range(count):
        _append(finished, finished.keys[place])
