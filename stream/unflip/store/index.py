"""An index from keys to places, by open addressing, and a set of recent keys that is built on it.

An index has over twice as many slots as places. The bits of a slot that its place leaves free hold
some of its key. So a search seldom has to fetch another key than its own.
"""

from typing import NamedTuple

import numpy as np

from unflip.store.parts import NONE
from unflip_records.arrays import Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch

AHEAD = 16  # keys, from the one at hand to the one whose slot is fetched


def empty_index(places: int) -> Indices:
    """Return an index with no keys, for this many places."""
    return np.full(1 << (2 * places).bit_length(), NONE, np.int32)


@inlined
def first_slot(index: Indices, key: np.uint64) -> int:
    return int(np.int64(key) & len(index) - 1)


@inlined
def next_slot(index: Indices, slot: int) -> int:
    return slot + 1 & len(index) - 1


@inlined
def is_taken(index: Indices, slot: int) -> bool:
    return bool(index[np.uint64(slot)] != NONE)


@inlined
def _tag(index: Indices, key: np.uint64) -> int:
    return int(np.int64(key >> np.uint64(33)) & -len(index))


@inlined
def candidate(index: Indices, slot: int, key: np.uint64) -> int:
    """The place in a slot, if it may be that of `key`. Otherwise NONE."""
    place = index[np.uint64(slot)] ^ _tag(index, key)
    return int(place) if 0 <= place < len(index) else NONE


@inlined
def fill(index: Indices, slot: int, key: np.uint64, place: int) -> None:
    index[np.uint64(slot)] = _tag(index, key) | place


@inlined
def insert(index: Indices, key: np.uint64, place: int) -> None:
    slot = first_slot(index, key)
    while is_taken(index, slot):
        slot = next_slot(index, slot)
    fill(index, slot, key, place)


@inlined
def fetch_slot(index: Indices, key: np.uint64) -> None:
    prefetch(index, first_slot(index, key))


KEY_BYTES = 32  # with space to grow, and the index


class RecentKeys(NamedTuple):
    """A set of the latest `capacity` keys that were added."""

    keys: Hashes  # in order; the first `used[0]` are filled, and the last `capacity` of those count
    slots: Indices
    used: Ints
    capacity: int

    @classmethod
    def of(cls, keys: Hashes, capacity: int) -> "RecentKeys":
        """Return a set that holds these keys. Call `with_capacity` before it is used."""
        return cls(keys, np.empty(0, np.int32), np.array([len(keys)]), capacity)

    def latest(self) -> Hashes:
        return self.keys[: self.used[0]][-self.capacity :]

    def with_capacity(self, more: int) -> "RecentKeys":
        """Return this set, or a larger copy, with space for `more` keys."""
        if self.used[0] + more < len(self.keys):
            return self
        latest = self.latest()
        keys = np.empty(len(latest) + len(latest) // 4 + 8 * more, np.uint64)
        keys[: len(latest)] = latest
        index = empty_index(len(keys))
        _fill_index(latest, index)
        return RecentKeys(keys, index, np.array([len(latest)]), self.capacity)


@inlined
def has_key(recent: RecentKeys, key: np.uint64) -> bool:
    slot, first = first_slot(recent.slots, key), max(recent.used[0] - recent.capacity, 0)
    while is_taken(recent.slots, slot):
        place = candidate(recent.slots, slot, key)
        if place >= first and recent.keys[place] == key:
            return True
        slot = next_slot(recent.slots, slot)
    return False


@inlined
def add_key(recent: RecentKeys, key: np.uint64) -> None:
    if key and not has_key(recent, key):
        used = recent.used[0]
        insert(recent.slots, key, used)
        recent.keys[used], recent.used[0] = key, used + 1


@compiled
def _fill_index(keys: Hashes, index: Indices) -> None:
    for place in range(len(keys)):
        fetch_slot(index, keys[min(place + AHEAD, len(keys) - 1)])
        insert(index, keys[place], place)
