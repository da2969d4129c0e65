"""An index from keys to places, by open addressing. It has over twice as many slots as places.

The bits of a slot that its place leaves free hold some of its key. So a search seldom has to fetch
another key than its own.
"""

import numpy as np

from unflip.store.parts import NONE
from unflip_records.arrays import Indices
from unflip_records.jit import inlined
from unflip_records.jit.bits import prefetch

AHEAD = 16  # keys, from the one at hand to the one whose slot is fetched


def empty_index(places: int) -> Indices:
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
