"""The newest events, packed only when they are looked for.

Most are forgotten before any audit or checkpoint comes, and packing costs more than learning.
"""

from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from unflip.features.batch import Batch
from unflip.state import State
from unflip.store.journal import ENTRY_BYTES
from unflip.store.packed import Packed
from unflip.store.rows import Store
from unflip_records.arrays import Hashes

Events = TypeVar("Events")
_SLACK = 2  # times the cap, that events may take before they are packed
_ROW_BYTES = 64  # about, for a row's id, numbers, labels and prediction


class _Unpacked(NamedTuple, Generic[Events]):
    keys: Hashes
    events: Events
    least_bytes: int  # that they will take in the store
    bytes_now: int


class RecentEvents(Generic[Events]):
    """What a `Store` would hold had all been put there at once."""

    def __init__(self, limit: int, pack: Callable[[Events], Packed]) -> None:
        self._limit, self._pack, self._store = limit, pack, Store(limit)
        self._unpacked: deque[_Unpacked[Events]] = deque()
        self._least_bytes = self._bytes_now = self._skipped = 0

    def put(self, keys: Hashes, events: Events, batch: Batch, other_bytes: int) -> None:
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
    def store(self) -> Store:
        self.pack_all()
        return self._store

    @property
    def forgotten(self) -> int:
        """It may lag until `pack_all`."""
        return self._store.evicted + self._skipped

    def _oldest(self) -> _Unpacked[Events]:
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
