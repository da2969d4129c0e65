"""The labellers' matrices as a part of a model: their room, their names and their state."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.noise.matrices.events import Ballot
from unflip.noise.matrices.layout import resized, room_for
from unflip.noise.matrices.likelihood import humility, pool_accuracy, pool_chance
from unflip.noise.matrices.memory import CLASS, FIRST_SEAT, LABELLER, POOL, Memory
from unflip.noise.matrices.merging import merged
from unflip.noise.matrices.seats import BUCKETS, MAX_LABELLERS, WAYS
from unflip.state import State
from unflip.tables import Record, Table
from unflip_records.arrays import Floats, Indices, Ints

MOST_DETAILS = 1 << 22  # numbers, in all the labellers' own matrices: 32 MB
# The votes on each class that a given matrix stands for, and one that is no longer given.
_CERTAIN, _RELEASED = 1e12, 100.0


class MatrixModel:
    """With `is_exact`, every vote is taken to be right."""

    def __init__(self, *, is_exact: bool = False) -> None:
        self.classes = 0
        self.names = [""] * FIRST_SEAT  # by seat
        self.covered: list[int] = []  # the classes that a given matrix has rows for
        self.source = ""  # its file
        room = room_for(0)
        self.memory = Memory(
            np.zeros(1, POOL),
            np.zeros(room, CLASS),
            np.zeros((room, room)),
            np.zeros((room, room)),
            np.zeros(FIRST_SEAT, LABELLER),
            np.zeros((FIRST_SEAT, room + 2, room)),
            np.zeros((0, WAYS), np.uint64),
            np.zeros((0, WAYS), np.int32),
        )
        self.pool["is_given"] = is_exact

    @property
    def pool(self) -> Record:
        return self.memory.pool[0]

    @property
    def is_given(self) -> bool:
        return bool(self.pool["is_given"])

    @property
    def humility(self) -> float:
        return humility(self.memory.pool.view(np.recarray)[0], self.classes)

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
        old, room = self.memory, room_for(classes)
        if room > len(old.classes):
            details = old.details[: detailed_seats(room)]
            by_vote = resized(details[:, :-2], len(details), room, room)
            self.memory = old._replace(
                classes=resized(old.classes, room),
                counts=resized(old.counts, room, room),
                past=resized(old.past, room, room),
                details=np.hstack([by_vote, resized(details[:, -2:], len(details), 2, room)]),
            )
        if self.is_given:
            new = np.arange(self.classes, classes)
            self.memory.counts[new, new] = self.memory.classes["weight"][new] = _CERTAIN
        self.classes = max(self.classes, classes)

    def make_room(self, newcomers: int) -> None:
        """For at most this many labellers who have no seat yet."""
        old, wanted = self.memory, min(len(self.names) + newcomers, FIRST_SEAT + MAX_LABELLERS)
        if wanted > len(old.labellers):
            seats = min(2 * wanted, FIRST_SEAT + MAX_LABELLERS)
            self.memory = old._replace(
                labellers=resized(old.labellers, seats),
                details=resized(old.details, min(seats, detailed_seats(len(old.classes)))),
                keys=resized(old.keys, BUCKETS),
                seats=resized(old.seats, BUCKETS),
            )

    def name_newcomers(self, ballot: Ballot, names: list[str], labeller: Ints) -> None:
        seated = FIRST_SEAT + int(self.pool["arrivals"] - self.pool["evicted"])
        self.names += [""] * (seated - len(self.names))
        new = ballot.is_newcomer
        for seat, index in zip(ballot.seat[new].tolist(), labeller[new].tolist(), strict=True):
            self.names[seat] = names[index]

    def now(self) -> Floats:
        """P(seen | true) over all labellers, as [true, seen]."""
        return self._matrix(self.memory.counts)

    def over_stream(self) -> Floats:
        return self._matrix(self.memory.counts + self.memory.past)

    def _matrix(self, counts: Floats) -> Floats:
        classes = self.classes
        if classes < 2:
            return np.eye(classes)
        counts, pool = counts[:classes, :classes].T, self.memory.pool.view(np.recarray)[0]
        arguments = counts, counts.sum(axis=1, keepdims=True), np.eye(classes)
        return pool_chance(*arguments, pool_accuracy(pool, classes), classes)  # type: ignore[arg-type,return-value]

    def state(self) -> State:
        memory, seats = self.memory, len(self.names)
        used = memory._replace(labellers=memory.labellers[:seats], details=memory.details[:seats])
        arrays = {
            name: _fields(it) if it.dtype.names else it for name, it in used._asdict().items()
        }
        given = {"covered": self.covered, "source": self.source}
        return {"count": self.classes, "names": list(self.names), **given, **arrays}

    def restore(self, state: State) -> None:
        self.classes, self.names = state["count"], list(state["names"])
        self.covered, self.source = list(state["covered"]), state["source"]
        self.memory = Memory._make(
            _table(state[name], own) if own.dtype.names else np.array(state[name], order="C")
            for name, own in self.memory._asdict().items()
        )

    def merge(self, parts: Sequence[Self], places: Sequence[Indices], classes: int) -> None:
        self.add_classes(classes)
        newcomers = {name for part in parts for name in part.names}.difference(self.names)
        self.make_room(len(newcomers))
        ends = [(part.memory, part.names) for part in parts]
        self.names = merged(self.memory, self.names, ends, places)


def detailed_seats(room: int) -> int:
    """The first seats, whose labellers have a matrix of their own. The others have an accuracy."""
    return max(MOST_DETAILS // (room * (room + 2)), FIRST_SEAT)


def _fields(table: Table) -> State:
    return {name: table[name] for name in table.dtype.names or ()}


def _table(fields: State, like: Table) -> Table:
    return np.rec.fromarrays([fields[name] for name in _fields(like)], like.dtype).view(
        like.dtype, np.ndarray
    )
