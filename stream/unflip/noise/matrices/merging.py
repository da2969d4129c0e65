"""Workers' memories of the labellers, as one.

Tallies are added up. Whatever fades is averaged over the workers that changed it.
"""

from collections.abc import Sequence

import numpy as np

from unflip.noise.matrices.layout import Array, resized, spread, summed
from unflip.noise.matrices.memory import FIRST_SEAT, NO_CLASS, STRANGER, Memory
from unflip.noise.matrices.seats import find_seat, keys_of, take_seat
from unflip.tables import Table
from unflip_records.arrays import Hashes, Indices
from unflip_records.jit import compiled

_POOL_TALLIES = "history", "events", "votes", "varied_votes", "checks"
_TALLIES = (
    *("votes", "credit", "informed", "sameness", "support", "full_support"),
    *("audits", "audit_weight", "audit_squares", "audit_right"),
)


def merged(
    memory: Memory,
    names: list[str],
    parts: Sequence[tuple[Memory, list[str]]],
    places: Sequence[Indices],
) -> list[str]:
    """Change `memory`, which has room for all classes and labellers. Gives the names by seat."""
    ends = [end for end, _ in parts]
    _merge_pool(memory, ends, places)
    wanted = list(dict.fromkeys(name for _, own in parts for name in own[FIRST_SEAT:]))
    seats = np.empty(len(wanted), np.int32)
    _seat_all(memory, keys_of(wanted), len(memory.classes), seats)
    by_seat = {**dict(enumerate(names)), **dict(zip(seats.tolist(), wanted, strict=True))}
    names = [by_seat[seat] for seat in range(len(by_seat))]
    seat_of = {name: seat for seat, name in enumerate(names) if name}
    moves = [np.array([seat_of.get(name, STRANGER) for name in own]) for _, own in parts]
    _merge_labellers(memory, ends, moves, places)
    return names


@compiled
def _seat_all(memory: Memory, keys: Hashes, classes: int, seats: Indices) -> None:
    for at in range(len(keys)):
        seats[at] = find_seat(memory, keys[at])
        if seats[at] == STRANGER:
            seats[at] = take_seat(memory, keys[at], classes)


def _numbers(table: Table) -> Array:
    return table.view(np.float64).reshape(len(table), table.itemsize // 8)


def _merge_pool(memory: Memory, ends: list[Memory], places: Sequence[Indices]) -> None:
    pool, room, pairs = memory.pool, len(memory.classes), list(zip(ends, places, strict=True))
    start, pools = pool.copy(), np.concatenate([end.pool for end in ends])
    _numbers(pool)[:] = _numbers(pools).mean(axis=0)
    pool["arrivals"], pool["evicted"] = start["arrivals"], start["evicted"]
    for field in _POOL_TALLIES:
        pool[field] = summed(start[field], list(pools[field]))
    old = memory.classes.copy()
    classes = [spread(end.classes, place, room, 0) for end, place in pairs]
    _numbers(memory.classes)[:] = np.mean(list(map(_numbers, classes)), axis=0)
    memory.classes["varied_votes"] = summed(
        old["varied_votes"], [it["varied_votes"] for it in classes]
    )
    if pool["is_given"][0]:
        memory.classes["weight"] = old["weight"]
        return
    memory.counts[:] = np.mean([spread(end.counts, at, room, 0, 1) for end, at in pairs], axis=0)
    memory.past[:] = np.mean([spread(end.past, at, room, 0, 1) for end, at in pairs], axis=0)


def _merge_labellers(
    memory: Memory, ends: list[Memory], moves: list[Array], places: Sequence[Indices]
) -> None:
    table, room = memory.labellers, len(memory.classes)
    start, mean, details = table.copy(), np.zeros_like(table), np.zeros_like(memory.details)
    voters, alarms = np.zeros(len(table)), start["alarms"].copy()
    lowest, highest = np.full(len(table), np.inf), np.full(len(table), -np.inf)
    for end, seats, place in zip(ends, moves, places, strict=True):
        own = end.labellers[: len(seats)]
        is_changed = (own["votes"] > start["votes"][seats]) | (
            own["audits"] > start["audits"][seats]
        )
        changed = np.flatnonzero(is_changed & (seats != STRANGER))
        own, seats = own[changed], seats[changed]
        voters[seats] += 1
        _numbers(mean)[seats] += _numbers(own)
        alarms[seats] = np.maximum(alarms[seats], own["alarms"])
        only = np.append(place, NO_CLASS)[own["only_class"].astype(np.int64)]
        lowest[seats], highest[seats] = np.fmin(lowest[seats], only), np.fmax(highest[seats], only)
        fits = (seats < len(details)) & (changed < len(end.details))
        rows = spread(end.details[changed[fits]], place, room, 2)
        details[seats[fits]] += np.hstack([spread(rows[:, :-2], place, room, 1), rows[:, -2:]])
    at = np.flatnonzero(voters)
    _numbers(table)[at] = _numbers(mean)[at] / voters[at, None]
    for field in _TALLIES:
        table[field][at] = mean[field][at] - (voters[at] - 1) * start[field][at]
    table["alarms"] = alarms
    table["only_class"][at] = np.where(lowest == highest, lowest, NO_CLASS)[at]
    table["sameness"][table["only_class"] == NO_CLASS] = 0.0
    at = np.flatnonzero(resized(voters, len(details)))
    memory.details[at] = details[at] / voters[at, None, None]
