"""The events that wait for a reviewer, as rows for the summary, a download and the review page."""

import threading
from collections.abc import Callable

import numpy as np

from unflip.review import queue
from unflip.review.context import listed, opened
from unflip.review.memory import EventMemory
from unflip.review.sample import EventSample
from unflip.review.suspects import WorstSuspects
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip.store.parts import part
from unflip.summary import Row
from unflip.targets.base import Target
from unflip_records.arrays import Hashes


class Listing:
    """Reads what the review holds. Any thread may call it, as the job changes that under `lock`."""

    def __init__(
        self, memory: EventMemory, sample: EventSample, suspects: WorstSuspects, target: Target
    ) -> None:
        self._memory, self._sample, self._suspects, self._target = memory, sample, suspects, target
        self.lock = threading.RLock()
        self.older: list[Row] = []  # an older format kept contents only for the newest of its queue

    def to_audit(self) -> Hashes:
        """The keys of all drawn events that have no audit, in an order that is itself random.

        Those that still wait for a report come last, as their audits count only after that wait.
        """
        with self.lock:
            judged = np.union1d(self._memory.queued.keys(), self._sample.events.keys())
            return np.append(judged, np.sort(self._memory.unanswered_young()))

    def to_correct(self) -> Hashes:
        """The keys of the suspects that nobody has checked, the most doubtful first."""
        with self.lock:
            return np.array(list(self.suspect_events()), np.uint64)

    def suspect_events(self) -> dict[int, bytes]:
        """The packed events of the listed suspects, by key."""
        events = self._suspects.events
        rows = [row for row in self._suspects.rows if row["event"] in events]
        keys = Ids.of([row["id"] for row in rows]).keys.tolist()
        return {key: events[row["event"]] for key, row in zip(keys, rows, strict=True) if key}

    def event(self, key: int) -> Row | None:
        """An event that waits or was answered, as a row of the queue. None if it is not kept."""
        memory, keys = self._memory, np.array([key], np.uint64)
        with self.lock:
            for store in memory.queued, memory.young, self._sample.events:
                if (packed := store.get(keys)[1]).rows:
                    return opened(self._rows(packed, self._sample.chance))[0]
            if (packed := memory.settled.get(np.append(keys, ~keys))[1]).rows:
                return opened(self._rows(part(packed, 0), np.nan))[0]
            if event := self.suspect_events().get(key):
                return opened(self._rows(Packed.of([event]), np.nan))[0]
        return None

    def similar(self, event: int) -> list[Row]:
        """The events that are most like the suspect with this number."""
        with self.lock:
            rows = (it.get("similar") or [] for it in self._suspects.rows if it["event"] == event)
            return next(rows, [])

    def queue(self, most: int | None = None, *, is_short: bool = False) -> list[Row]:
        """The newest queued events that have no audit, oldest first."""
        with self.lock:
            memory, rows = self._memory, []
            lists = (memory.queued, memory.queued.keys()), (memory.young, memory.unanswered_young())
            for store, keys in lists:
                if (packed := store.get(keys[-most:] if most else keys)[1]).rows:
                    rows += self._rows(packed, np.nan)
        return opened(rows[-most:] if most else rows, is_short=is_short)

    def suspects(self, most: int | None = None) -> list[Row]:
        """The suspects that are kept, with their whole records."""
        with self.lock:
            rows = self._suspects.rows[:most]
        return opened(rows)

    def sheet(self, name: str, most: int | None = None) -> list[Row]:
        """The rows of `audit_queue` or `suspects`."""
        lists: dict[str, Callable[[int | None], list[Row]]] = {
            queue.OUTPUT: self.queue,
            "suspects": self.suspects,
        }
        return lists[name](most)

    def _rows(self, packed: Packed, usual_chance: float) -> list[Row]:
        events = self._memory.unpack(packed)
        events = events._replace(chance=np.nan_to_num(events.chance, nan=usual_chance))
        columns = queue.columns_of(events, self._target)
        rows = listed(events.batch.origins, columns, np.arange(packed.rows))
        older = {row["event"]: row for row in self.older}
        return [older.get(row["event"], row) for row in rows]
