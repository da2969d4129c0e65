"""A bounded table of labellers. A newcomer to a full bucket replaces its least active member."""

from hashlib import blake2b

import numpy as np

from unflip.noise.matrices.memory import FIRST_SEAT, STRANGER, UNNAMED, Memory
from unflip_records.arrays import Hashes
from unflip_records.jit import inlined

BUCKETS, WAYS = 512, 32
MAX_LABELLERS = BUCKETS * WAYS
_PATIENCE = 1000.0  # events of silence that halve a labeller's claim to a seat


def keys_of(names: list[str]) -> Hashes:
    """0 stands for no name."""
    digests = b"".join(
        blake2b(name.encode(errors="replace"), digest_size=8).digest() if name else bytes(8)
        for name in names
    )
    return np.frombuffer(bytearray(digests), "<u8")


@inlined
def _bucket(key: np.uint64) -> int:
    return int(np.int64(key % np.uint64(BUCKETS)))


@inlined
def find_seat(memory: Memory, key: np.uint64) -> int:
    if key == 0:
        return UNNAMED
    bucket = _bucket(key)
    for way in range(WAYS):
        if memory.keys[bucket, way] == key:
            return int(np.int64(memory.seats[bucket, way]))
    return STRANGER


@inlined
def _weakest_way(memory: Memory, bucket: int) -> int:
    weakest, least = 0, np.inf
    for way in range(WAYS):
        if memory.keys[bucket, way] == 0:
            return way
        labeller = memory.labellers[memory.seats[bucket, way]]
        claim = labeller.votes / (memory.pool[0].events - labeller.last_event + _PATIENCE)
        if claim < least:
            weakest, least = way, claim
    return weakest


@inlined
def take_seat(memory: Memory, key: np.uint64, classes: int) -> int:
    """A blank seat for a labeller who has none."""
    pool, bucket = memory.pool[0], _bucket(key)
    way = _weakest_way(memory, bucket)
    if memory.keys[bucket, way] == 0:
        memory.seats[bucket, way] = FIRST_SEAT + pool.arrivals - pool.evicted
    else:
        pool.evicted += 1.0
    pool.arrivals += 1.0
    memory.keys[bucket, way] = key
    seat = int(np.int64(memory.seats[bucket, way]))
    memory.labellers[seat] = memory.labellers[STRANGER]
    memory.labellers[seat].first_event = pool.events
    if seat < len(memory.details):
        fade_details(memory, seat, classes, 0.0)
    return seat


@inlined
def fade_details(memory: Memory, seat: int, classes: int, kept: float) -> None:
    for row in range(-2, classes):
        for true in range(classes):
            memory.details[seat, row, true] *= kept
