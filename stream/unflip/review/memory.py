"""The events that an audit or a correction may still come for, within a cap in bytes."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from unflip.batches import LabelledBatch, Predictions
from unflip.join.packer import Packer
from unflip.join.predictions import pack_predictions, unpack_predictions
from unflip.origins import Origins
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

BOOK_SHARE, SAMPLE_SHARE = 0.05, 0.1  # of the cap, which these stores leave to others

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
        batch = events.batch.features
        least = batch.dense.nbytes + len(batch.slots) + (ENTRY_BYTES + _ROW_BYTES // 2) * len(keys)
        least += batch.vectors.itemsize * int(np.count_nonzero(batch.vectors))
        arrays = batch.dense, batch.slots, batch.values, batch.measured, batch.vectors
        now = sum(it.nbytes for it in arrays) + other_bytes + _ROW_BYTES * len(keys)
        self._unpacked.append(_Unpacked(keys, events, least, now))
        self._least_bytes, self._bytes_now = self._least_bytes + least, self._bytes_now + now
        while self._least_bytes - self._unpacked[0].least_bytes > self._limit:
            self._skipped += len(self._oldest().keys)
        while self._bytes_now > _SLACK * self._limit:
            self._pack_oldest()

    @property
    def store(self) -> RowStore:
        while self._unpacked:
            self._pack_oldest()
        return self._store

    def count_forgotten(self) -> int:
        return self.store.evicted + self._skipped

    def _oldest(self) -> _Unpacked:
        oldest = self._unpacked.popleft()
        self._least_bytes -= oldest.least_bytes
        self._bytes_now -= oldest.bytes_now
        return oldest

    def _pack_oldest(self) -> None:
        oldest = self._oldest()
        self._store.put(oldest.keys, self._pack(oldest.events))

    def state(self) -> State:
        return {**self.store.state(), "evicted": self.count_forgotten()}

    def restore(self, state: State) -> None:
        self._store.restore(state)
        self._unpacked.clear()
        self._least_bytes = self._bytes_now = self._skipped = 0


class EventMemory(DeclaredState):
    """Each store has its own part of the cap, so that a busy stream cannot push out the queue."""

    _packer: Nested[Packer]
    queued: Nested[RowStore]
    young: Nested[RowStore]  # queued events that still wait for a report
    recent: Nested[RecentEvents]
    suspects: Nested[RowStore]
    early: Nested[RowStore]  # verified labels whose events have not come
    expected: Nested[RowStore]  # events whose answers are known to come
    settled: Nested[RowStore]  # answered events, by mark, in case their label is changed

    def __init__(self, packer: Packer, limit: int, sample: RowStore) -> None:
        self._packer, self.recent = packer, RecentEvents(int(limit * 0.2), self.pack)
        shares = (RowStore(int(limit * share)) for share in (0.4, 0.1, 0.05, 0.1))
        self.queued, self.suspects, self.early, self.settled = shares
        self._sample, self.expected = sample, RowStore(1 << 62)  # as many as a file has answers
        self.young = RowStore(int(limit * SAMPLE_SHARE))  # a job with a queue keeps no sample

    def unanswered_young(self) -> Hashes:
        """The keys of the young events for which no answer is held, oldest first."""
        keys = self.young.keys()
        return keys[~self.early.has(keys)]

    def keep(self, events: KeptEvents, ids: Ids) -> None:
        """Keep them as recent ones. Their block is let go."""
        origins = events.batch.origins._replace(ids=ids.take, places=_nowhere, context=None)
        other_bytes = events.predictions.scores.nbytes + ids.text.data.nbytes
        self.recent.put(
            ids.keys, events._replace(batch=events.batch._replace(origins=origins)), other_bytes
        )

    def pack(self, events: KeptEvents) -> Packed:
        batch, predictions, chance = events
        if not batch.origins.context:  # so that its bytes do not depend on the rows beside it
            batch = batch._replace(origins=batch.origins._replace(context=_no_contents))
        return joined(
            [self._packer.pack(batch), pack_predictions(predictions), Packed.of_array(chance)]
        )

    def unpack(self, packed: Packed) -> KeptEvents:
        predictions = unpack_predictions(part(packed, _PREDICTION))
        chance = part(packed, _CHANCE).as_array(np.float64)
        return KeptEvents(self._packer.unpack(part(packed, _BATCH)), predictions, chance)

    def packed_suspects(self, events: KeptEvents | None, origins: Origins) -> dict[int, bytes]:
        """By number, the events of some suspects: out of `events`, or else the recent ones."""
        if events:
            rows = np.flatnonzero(np.isin(events.batch.origins.events, origins.events))
            events = events.take(rows) if len(rows) else None
        elif origins.ids:
            firsts = np.unique(origins.events, return_index=True)[1]
            found, packed = self.recent.store.get(origins.ids(firsts).keys)
            if found.any():  # they were kept without their contents
                events, shown = self.unpack(packed), origins.take(firsts[found])
                origins = events.batch.origins._replace(places=shown.places, context=shown.context)
                events = events._replace(batch=events.batch._replace(origins=origins))
        if not events:
            return {}
        numbers = events.batch.origins.events.tolist()
        return dict(zip(numbers, self.pack(events).tolist(), strict=True))

    def keep_suspects(self, origins: Origins, packed: Mapping[int, bytes]) -> None:
        """Keep the events of suspects for their corrections."""
        rows = np.flatnonzero(np.isin(origins.events, list(packed)))
        if origins.ids and len(rows):
            events = Packed.of([packed[number] for number in origins.events[rows].tolist()])
            self.suspects.put(origins.ids(rows).keys, events)

    def recall(
        self, verified: VerifiedLabels, listed: Mapping[int, bytes]
    ) -> tuple[Ints, KeptEvents | None]:
        """The labels whose events are kept or `listed` by key, and those events.

        An audit lets its event go. A correction does not, as an audit may still come.
        """
        keys, is_audit = verified.keys, verified.is_audit
        pieces: dict[int, bytes] = {}
        for store in self.queued, self._sample, self.expected, self.suspects, self.recent.store:
            for wanted, fetch in (is_audit, store.take), (~is_audit, store.get):
                if len(store) and len(rows := np.flatnonzero(wanted)):
                    found, packed = fetch(keys[rows])
                    pieces = dict(zip(rows[found].tolist(), packed.tolist(), strict=True)) | pieces
        pieces = {
            row: listed[key] for row, key in enumerate(keys.tolist()) if key in listed
        } | pieces
        left = np.delete(np.arange(len(keys)), list(pieces))
        found, packed = self.settled.get(~verified.marks[left])  # it has had the other kind
        if found.any():
            pieces |= dict(zip(left[found].tolist(), part(packed, 0).tolist(), strict=True))
        at = sorted(pieces)
        return np.array(at, np.int64), self.unpack(
            Packed.of([pieces[it] for it in at])
        ) if at else None

    def settle(self, events: KeptEvents, verified: VerifiedLabels) -> None:
        """Keep events with the labels that were accepted for them."""
        label = PackedPart(self._packer.labels.pack(verified.label), verified.label.present)
        rows = joined([self.pack(events), label, Packed.of_array(verified.chance)])
        self.settled.put(verified.marks, rows)

    def unsettle(
        self, verified: VerifiedLabels
    ) -> tuple[Flags, KeptEvents | None, VerifiedLabels | None]:
        """Which of these labels replace an accepted one, with those events and the old labels."""
        found, packed = self.settled.take(verified.marks)
        if not found.any():
            return found, None, None
        old = verified.take(np.flatnonzero(found))._replace(
            label=self._packer.labels.unpack(PartReader.of(packed).part(1)),
            chance=part(packed, _CHANCE).as_array(np.float64),
        )
        return found, self.unpack(part(packed, 0)), old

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
    return Places.of([None]).take(np.zeros(len(rows), np.int64))


def _no_contents(rows: Ints) -> Packed:
    return Packed.of([b""] * len(rows))
