"""The labellers' confusion matrices as a part of a model, which can be stored and merged."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.noise.matrices.likelihood import face_value_share, pool_accuracy, pool_chance
from unflip.noise.matrices.memory import (
    BUCKETS,
    CLASS,
    FIRST_SLOT,
    LABELLER,
    MAX_LABELLERS,
    NEWCOMER,
    NO_CLASS,
    POOL,
    WAYS,
    VoteTables,
    add_labeller,
    class_capacity,
    find_labeller,
    keys_of,
)
from unflip.noise.matrices.votes import VoteWorkspace
from unflip.state import DeclaredState, Kept, State, with_gains
from unflip.tables import Array, Record, Table, resized, spread
from unflip_records.arrays import Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled

MOST_DETAILS = 1 << 22  # numbers, in all the labellers' own matrices: 32 MB, and as much for audits
# The votes on each class that a given matrix stands for, and one that is no longer given.
_CERTAIN, _RELEASED = 1e12, 100.0


_POOL_TALLIES = "history", "events", "votes", "varied_votes", "checks"
_TALLIES = (
    *("votes", "sameness", "support", "full_support", "pairs", "matches", "match_luck"),
    *("audits", "audit_weight", "audit_squares", "audit_right", "audit_luck"),
)


class MatrixModel(DeclaredState):
    """P(vote | true class, labeller), given or estimated. With `is_exact`, every vote is right."""

    memory: Kept[VoteTables]
    names: Kept[list[str]]  # by slot
    covered: Kept[list[int]]  # the classes that a given matrix has rows for
    source: Kept[str] = ""  # its file

    def __init__(self, *, is_exact: bool = False) -> None:
        self.classes, self.names, self.covered = 0, [""] * FIRST_SLOT, []
        capacity = class_capacity(0)
        self.memory = VoteTables(
            np.zeros(1, POOL),
            np.zeros(capacity, CLASS),
            np.zeros((capacity, capacity)),
            np.zeros((capacity, capacity)),
            np.zeros(FIRST_SLOT, LABELLER),
            np.zeros((FIRST_SLOT, capacity + 2, capacity)),
            np.zeros((FIRST_SLOT, capacity, capacity)),
            np.zeros((0, WAYS), np.uint64),
            np.zeros((0, WAYS), np.int32),
        )
        self.pool["is_given"] = is_exact

    @property
    def pool(self) -> Record:
        return self.memory.pool[0]

    @property
    def _pool_record(self) -> Record:
        """The pool with its fields as attributes, as the compiled steps read it."""
        return self.memory.pool.view(np.recarray)[0]

    @property
    def is_given(self) -> bool:
        return bool(self.pool["is_given"])

    @property
    def face_value_share(self) -> float:
        return face_value_share(self._pool_record, self.classes)

    def give(self, matrix: Floats, covered: list[int], source: str = "") -> None:
        """Fix P(seen | true) as `matrix[true, seen]`. Later classes are taken to be clean."""
        self.pool["is_given"], self.covered, self.source = True, covered, source
        self.add_classes(len(matrix))
        self.memory.counts[: len(matrix), : len(matrix)] = _CERTAIN * matrix.T
        self.memory.classes["weight"][: len(matrix)], self.memory.past[:] = _CERTAIN, 0.0

    def release(self) -> None:
        """Go on estimating, from the matrix that was given."""
        pool, counts = self.pool, self.memory.counts
        pool["is_given"], self.covered, self.source = False, [], ""
        counts *= _RELEASED / _CERTAIN
        self.memory.classes["weight"] = counts.sum(axis=0)
        pool["weight"], pool["right"] = counts.sum(), counts.trace()
        pool["squares"], pool["lucky"] = counts.sum(), _RELEASED

    def add_classes(self, classes: int) -> None:
        old, capacity = self.memory, class_capacity(classes)
        if capacity > len(old.classes):
            details = old.details[: _detailed_slots(capacity)]
            by_vote = resized(details[:, :-2], len(details), capacity, capacity)
            self.memory = old._replace(
                classes=resized(old.classes, capacity),
                counts=resized(old.counts, capacity, capacity),
                past=resized(old.past, capacity, capacity),
                details=np.hstack([by_vote, resized(details[:, -2:], len(details), 2, capacity)]),
                audited=resized(old.audited, len(details), capacity, capacity),
            )
        if self.is_given:
            new = np.arange(self.classes, classes)
            self.memory.counts[new, new] = self.memory.classes["weight"][new] = _CERTAIN
        self.classes = max(self.classes, classes)

    def reserve(self, newcomers: int) -> None:
        """For at most this many labellers who have no slot yet."""
        old, wanted = self.memory, min(len(self.names) + newcomers, FIRST_SLOT + MAX_LABELLERS)
        if wanted > len(old.labellers):
            slots = min(2 * wanted, FIRST_SLOT + MAX_LABELLERS)
            detailed = min(slots, _detailed_slots(len(old.classes)))
            self.memory = old._replace(
                labellers=resized(old.labellers, slots),
                details=resized(old.details, detailed),
                audited=resized(old.audited, detailed),
                keys=resized(old.keys, BUCKETS),
                slots=resized(old.slots, BUCKETS),
            )

    def name_newcomers(self, work: VoteWorkspace, names: list[str], labeller: Ints) -> None:
        used = FIRST_SLOT + int(self.pool["arrivals"] - self.pool["evicted"])
        self.names += [""] * (used - len(self.names))
        new = work.is_newcomer
        for slot, index in zip(work.slot[new].tolist(), labeller[new].tolist(), strict=True):
            self.names[slot] = names[index]

    def now(self) -> Floats:
        """P(seen | true) over all labellers, as [true, seen]."""
        return self._matrix(self.memory.counts)

    def over_stream(self) -> Floats:
        return self._matrix(self.memory.counts + self.memory.past)

    def _matrix(self, counts: Floats) -> Floats:
        classes = self.classes
        if classes < 2:
            return np.eye(classes)
        counts, pool = counts[:classes, :classes].T, self._pool_record
        arguments = counts, counts.sum(axis=1, keepdims=True), np.eye(classes)
        return pool_chance(*arguments, pool_accuracy(pool, classes), classes)  # type: ignore[arg-type,return-value]

    def state(self) -> State:
        state, slots = super().state(), len(self.names)
        tables = state.pop("memory")
        tables["labellers"] = {name: it[:slots] for name, it in tables["labellers"].items()}
        return {
            **state,
            **tables,
            "names": list(self.names),
            "details": tables["details"][:slots],
            "audited": tables["audited"][:slots] if self.memory.audited.any() else None,
            "count": self.classes,
        }

    def restore(self, state: State) -> None:
        audited = 0 * state["details"][:, :-2] if state["audited"] is None else state["audited"]
        super().restore({**state, "memory": {**state, "audited": audited}})
        self.classes = state["count"]

    def merge(self, parts: Sequence[Self], places: Sequence[Indices], classes: int) -> None:
        self.add_classes(classes)
        newcomers = {name for part in parts for name in part.names}.difference(self.names)
        self.reserve(len(newcomers))
        ends = [(part.memory, part.names) for part in parts]
        self.names = _merge_tables(self.memory, self.names, ends, places)


def _detailed_slots(capacity: int) -> int:
    """The first slots, whose labellers have a matrix of their own. The others have an accuracy."""
    return max(MOST_DETAILS // (capacity * (capacity + 2)), FIRST_SLOT)


def _merge_tables(
    memory: VoteTables,
    names: list[str],
    parts: Sequence[tuple[VoteTables, list[str]]],
    places: Sequence[Indices],
) -> list[str]:
    """Change `memory`, which is large enough for all. Gives the names by slot."""
    ends = [end for end, _ in parts]
    _merge_pool(memory, ends, places)
    wanted = list(dict.fromkeys(name for _, own in parts for name in own[FIRST_SLOT:]))
    slots = np.empty(len(wanted), np.int32)
    _add_labellers(memory, keys_of(wanted), len(memory.classes), slots)
    by_slot = {**dict(enumerate(names)), **dict(zip(slots.tolist(), wanted, strict=True))}
    names = [by_slot[slot] for slot in range(len(by_slot))]
    slot_of = {name: slot for slot, name in enumerate(names) if name}
    moves = [np.array([slot_of.get(name, NEWCOMER) for name in own]) for _, own in parts]
    _merge_labellers(memory, ends, moves, places)
    return names


@compiled
def _add_labellers(memory: VoteTables, keys: Hashes, classes: int, slots: Indices) -> None:
    for at in range(len(keys)):
        slots[at] = find_labeller(memory, keys[at])
        if slots[at] == NEWCOMER:
            slots[at] = add_labeller(memory, keys[at], classes)


def _numbers(table: Table) -> Array:
    return table.view(np.float64).reshape(len(table), table.itemsize // 8)


def _merge_pool(memory: VoteTables, ends: list[VoteTables], places: Sequence[Indices]) -> None:
    pool, capacity, pairs = memory.pool, len(memory.classes), list(zip(ends, places, strict=True))
    start, pools = pool.copy(), np.concatenate([end.pool for end in ends])
    _numbers(pool)[:] = _numbers(pools).mean(axis=0)
    pool["arrivals"], pool["evicted"] = start["arrivals"], start["evicted"]
    for field in _POOL_TALLIES:
        pool[field] = with_gains(start[field], list(pools[field]))
    old = memory.classes.copy()
    classes = [spread(end.classes, place, capacity, 0) for end, place in pairs]
    _numbers(memory.classes)[:] = np.mean(list(map(_numbers, classes)), axis=0)
    memory.classes["varied_votes"] = with_gains(
        old["varied_votes"], [it["varied_votes"] for it in classes]
    )
    if pool["is_given"][0]:
        memory.classes["weight"] = old["weight"]
        return
    memory.counts[:] = np.mean(
        [spread(end.counts, at, capacity, 0, 1) for end, at in pairs], axis=0
    )
    memory.past[:] = np.mean([spread(end.past, at, capacity, 0, 1) for end, at in pairs], axis=0)


def _merge_labellers(
    memory: VoteTables, ends: list[VoteTables], moves: list[Array], places: Sequence[Indices]
) -> None:
    table, capacity = memory.labellers, len(memory.classes)
    start, mean, details = table.copy(), np.zeros_like(table), np.zeros_like(memory.details)
    voters, alarms = np.zeros(len(table)), start["alarms"].copy()
    audited = np.zeros_like(memory.audited)
    lowest, highest = np.full(len(table), np.inf), np.full(len(table), -np.inf)
    for end, slots, place in zip(ends, moves, places, strict=True):
        own = end.labellers[: len(slots)]
        is_changed = np.any([own[it] > start[it][slots] for it in ("votes", "audits", "pairs")], 0)
        changed = np.flatnonzero(is_changed & (slots != NEWCOMER))
        own, slots = own[changed], slots[changed]
        voters[slots] += 1
        _numbers(mean)[slots] += _numbers(own)
        alarms[slots] = np.maximum(alarms[slots], own["alarms"])
        only = np.append(place, NO_CLASS)[own["only_class"].astype(np.int64)]
        lowest[slots], highest[slots] = np.fmin(lowest[slots], only), np.fmax(highest[slots], only)
        fits = (slots < len(details)) & (changed < len(end.details))
        rows = spread(end.details[changed[fits]], place, capacity, 2)
        details[slots[fits]] += np.hstack([spread(rows[:, :-2], place, capacity, 1), rows[:, -2:]])
        found = spread(end.audited[changed[fits]], place, capacity, 1, 2)
        audited[slots[fits]] += found - memory.audited[slots[fits]]
    memory.audited[:] += audited
    at = np.flatnonzero(voters)
    _numbers(table)[at] = _numbers(mean)[at] / voters[at, None]
    for field in _TALLIES:
        table[field][at] = mean[field][at] - (voters[at] - 1) * start[field][at]
    table["alarms"] = alarms
    table["only_class"][at] = np.where(lowest == highest, lowest, NO_CLASS)[at]
    table["sameness"][table["only_class"] == NO_CLASS] = 0.0
    at = np.flatnonzero(resized(voters, len(details)))
    memory.details[at] = details[at] / voters[at, None, None]
