"""The events that an audit or a correction may still come for, within a cap in bytes."""

from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from unflip.batches import LabelledBatch, Predictions
from unflip.join.packer import Packer
from unflip.join.predictions import pack_predictions, unpack_predictions
from unflip.review.verified import VerifiedLabels
from unflip.state import DeclaredState, Nested, State
from unflip.store.ids import Ids
from unflip.store.journal import ENTRY_BYTES
from unflip.store.packed import Packed
from unflip.store.parts import PackedPart, PartReader, joined, part
from unflip.store.places import Places
from unflip.store.rows import RowStore
from unflip_records.arrays import Flags, Floats, Hashes, Ints

Keeping = Literal["none", "with ids", "all"]  # of the recent events

_BATCH, _PREDICTION, _CHANCE = range(3)  # the parts of a packed event
_SLACK = 2  # times their cap, that recent events may take before they are packed
_ROW_BYTES = 64  # about, for a row's id, numbers, labels and prediction


class KeptEvents(NamedTuple):
    """Events as they were learned, with their first predictions."""

    batch: LabelledBatch
    predictions: Predictions
    chance: Floats  # of being queued, or NaN for one that was not

    def take(self, rows: Ints) -> "KeptEvents":
        if len(rows) == len(self.chance):
            return self
        return KeptEvents(self.batch.take(rows), self.predictions.take(rows), self.chance[rows])


class _Unpacked(NamedTuple):
    keys: Hashes
    events: KeptEvents
    least_bytes: int  # that they will take in the store
    bytes_now: int


class RecentEvents:
    """The newest events, as a `RowStore` would hold them, but packed only when they are looked for.

    Most are forgotten before any audit or checkpoint comes, and packing costs more than learning.
    """

    def __init__(self, limit: int, pack: Callable[[KeptEvents], Packed]) -> None:
        self._limit, self._pack, self._store = limit, pack, RowStore(limit)
        self._unpacked: deque[_Unpacked] = deque()
        self._least_bytes = self._bytes_now = self._skipped = 0

    def put(self, keys: Hashes, events: KeptEvents, other_bytes: int) -> None:
        batch = events.batch.batch
        least = batch.dense.nbytes + len(batch.slots) + (ENTRY_BYTES + _ROW_BYTES // 2) * len(keys)
        sparse = batch.slots.nbytes + batch.values.nbytes + batch.measured.nbytes
        now = batch.dense.nbytes + sparse + other_bytes + _ROW_BYTES * len(keys)
        self._unpacked.append(_Unpacked(keys, events, least, now))
        self._least_bytes, self._bytes_now = self._least_bytes + least, self._bytes_now + now
        while self._least_bytes - self._unpacked[0].least_bytes > self._limit:
            self._skipped += len(self._oldest().keys)
        while self._bytes_now > _SLACK * self._limit:
            self._pack_oldest()

    def pack_all(self) -> None:
        while self._unpacked:
            self._pack_oldest()

    @property
    def store(self) -> RowStore:
        self.pack_all()
        return self._store

    @property
    def forgotten(self) -> int:
        """It may lag until `pack_all`."""
        return self._store.evicted + self._skipped

    def _oldest(self) -> _Unpacked:
        oldest = self._unpacked.popleft()
        self._least_bytes -= oldest.least_bytes
        self._bytes_now -= oldest.bytes_now
        return oldest

    def _pack_oldest(self) -> None:
        oldest = self._oldest()
        self._store.put(oldest.keys, self._pack(oldest.events))

    def state(self) -> State:
        return {**self.store.state(), "evicted": self.forgotten}

    def restore(self, state: State) -> None:
        self._store.restore(state)
        self._unpacked.clear()
        self._least_bytes = self._bytes_now = self._skipped = 0


class EventMemory(DeclaredState):
    """Each store has its own part of the cap, so that a busy stream cannot push out the queue."""

    _packer: Nested[Packer]
    queued: Nested[RowStore]
    recent: Nested[RecentEvents]
    suspects: Nested[RowStore]
    early: Nested[RowStore]  # verified labels whose events have not come
    answered: Nested[RowStore]  # only keys

    def __init__(self, packer: Packer, limit: int) -> None:
        self._packer, self.recent = packer, RecentEvents(int(limit * 0.25), self.pack)
        shares = (RowStore(int(limit * share)) for share in (0.45, 0.2, 0.05, 0.05))
        self.queued, self.suspects, self.early, self.answered = shares

    def keep(self, events: KeptEvents, ids: Ids) -> None:
        """Keep them as recent ones. Their block is let go."""
        origins = events.batch.origins._replace(ids=ids.take, places=_nowhere, context=None)
        other_bytes = events.predictions.scores.nbytes + ids.text.data.nbytes
        self.recent.put(
            ids.keys, events._replace(batch=events.batch._replace(origins=origins)), other_bytes
        )

    def pack(self, events: KeptEvents) -> Packed:
        batch, predictions, chance = events
        return joined(
            [self._packer.pack(batch), pack_predictions(predictions), Packed.of_array(chance)]
        )

    def unpack(self, packed: Packed) -> KeptEvents:
        predictions = unpack_predictions(part(packed, _PREDICTION))
        chance = part(packed, _CHANCE).as_array(np.float64)
        return KeptEvents(self._packer.unpack(part(packed, _BATCH)), predictions, chance)

    def recall(self, verified: VerifiedLabels) -> tuple[Ints, KeptEvents | None]:
        """The labels whose events are kept, and those events, which are then let go.

        A queued event outlasts a correction, as its audit is still to come.
        """
        keys, is_audit = verified.keys, verified.is_audit
        is_found, rows, pieces = np.zeros(len(keys), np.bool_), [], []
        for store in self.queued, self.recent.store, self.suspects:
            wanted = np.flatnonzero(is_audit | (store is not self.queued))
            found, packed = store.take(keys[wanted])
            is_new = ~is_found[wanted[found]]
            rows.append(wanted[found][is_new])
            pieces += packed.take(np.flatnonzero(is_new)).tolist()
            is_found[rows[-1]] = True
        left = np.flatnonzero(~is_found & ~is_audit)
        found, packed = self.queued.get(keys[left])
        at, pieces = np.concatenate([*rows, left[found]]), pieces + packed.tolist()
        order = np.argsort(at)
        return at[order], self.unpack(Packed.of(pieces).take(order)) if pieces else None

    def hold(self, verified: VerifiedLabels) -> None:
        """Keep verified labels until their events come."""
        packed = self._packer.labels.pack(verified.label)
        parts = [PackedPart(packed, rows) for rows in (verified.is_audit, ~verified.is_audit)]
        self.early.put(verified.keys, joined([*parts, Packed.of_array(verified.chance)]))

    def held_for(self, keys: Hashes) -> tuple[Flags, VerifiedLabels]:
        """Which of these events have a verified label waiting, and those labels."""
        found, packed = self.early.take(keys)
        audited, corrected = (
            self._packer.labels.unpack(PartReader.of(packed).part(at)) for at in (0, 1)
        )
        chance = part(packed, _CHANCE).as_array(np.float64)
        numbers = np.zeros(len(chance), np.int64)
        return found, VerifiedLabels.of(keys[found], audited, corrected, chance, numbers)


def _nowhere(rows: Ints) -> Places:
    return Places.of([None] * len(rows))
