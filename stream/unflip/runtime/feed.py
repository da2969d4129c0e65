"""Blocks from the sources, read on their own threads while the learner works."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from queue import SimpleQueue

from unflip.engine.job import Job
from unflip_connectors.base import Source
from unflip_records.blocks import Block, Position

EVENTS, LABELS = 0, 1
_TURN = 128  # records that each of two finite sources gives before the other goes on
_WAIT_SECONDS = 0.2
_CLOSE_SECONDS = 2.0


class _Reader:
    """Reads on request. Its thread is a daemon, since a read from a pipe may never return."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.pending: Future[Block | None] | None = None
        self.reserved = 0  # the most that the pending read can bring
        self.has_ended = False
        self._requests: SimpleQueue[tuple[Future[Block | None], int] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="unflip-reader", daemon=True).start()

    def request(self, limit: int) -> None:
        self.pending, self.reserved = Future(), limit
        self._requests.put((self.pending, limit))

    def collect(self) -> Block | None:
        assert self.pending is not None
        pending, self.pending, self.reserved = self.pending, None, 0
        block = pending.result()
        self.has_ended = block is None
        return block

    def stop(self) -> None:
        self._requests.put(None)
        if self.pending:
            wait([self.pending], _CLOSE_SECONDS)

    def _serve(self) -> None:
        while request := self._requests.get():
            future, limit = request
            try:
                future.set_result(self.source.read(limit))
            except Exception as error:
                future.set_exception(error)


class Feed:
    """The events, and perhaps a second source with their labels.

    `room` says how many records may follow a given count, so that blocks end where a checkpoint
    or the run does. `counts` and `positions` cover the blocks that were handed out.
    """

    def __init__(
        self,
        job: Job,
        sources: Sequence[Source],
        counts: Sequence[int],
        room: Callable[[int], int],
        *,
        is_live: bool,
    ) -> None:
        self._job, self.counts = job, list(counts)
        self.positions: list[Position] = [source.position() for source in sources]
        self._readers = [_Reader(source) for source in sources]
        self._room, self._takes_turns = room, len(sources) > 1 and not is_live
        self._is_quiet = False  # the last read of events brought none

    @property
    def has_ended(self) -> bool:
        return all(reader.has_ended for reader in self._readers) or not self._room(sum(self.counts))

    def advance(self) -> float | None:
        """Give the job the next block, if one comes soon. Return the seconds that it took."""
        began = time.monotonic()
        taken = self._next(self._job.join.room_for_labels < 0)
        arrived = time.monotonic()
        if taken:
            self._job.process(taken[0], is_labels=taken[1] == LABELS)
        self._job.pass_time(time.monotonic() - began)
        return time.monotonic() - arrived if taken else None

    def _next(self, hold_labels: bool) -> tuple[Block, int] | None:
        """A block that is not empty, and its source's index. None if a short wait brought none."""
        wanted = self._wanted(hold_labels)
        self._request(wanted)
        pending = {index: future for index in wanted if (future := self._readers[index].pending)}
        done = wait(pending.values(), _WAIT_SECONDS, FIRST_COMPLETED).done
        index = next((index for index in pending if pending[index] in done), None)
        block = None if index is None else self._readers[index].collect()
        if index is None or block is None:
            return None
        self.counts[index] += block.size
        self.positions[index] = block.position
        self._is_quiet = not block.size if index == EVENTS else self._is_quiet
        if not self._takes_turns:
            self._request(self._wanted(hold_labels)[::-1])
        return (block, index) if block.size else None

    def close(self) -> None:
        for reader in self._readers:
            reader.stop()

    def _wanted(self, hold_labels: bool) -> list[int]:
        """The sources to read from, the one that is behind first."""
        open_ = [index for index, reader in enumerate(self._readers) if not reader.has_ended]
        if len(open_) < 2:
            return open_
        if self._takes_turns:
            # Which source comes next follows from the state alone, so a resume repeats it.
            events, labels = self.counts
            is_due = events % _TURN == 0 and labels < events and not hold_labels
            return [LABELS if is_due or labels % _TURN else EVENTS]
        return (
            [EVENTS]
            if hold_labels and not self._is_quiet
            else sorted(open_, key=self.counts.__getitem__)
        )

    def _request(self, indices: list[int]) -> None:
        for index in indices:
            reader = self._readers[index]
            limit = self._room(sum(self.counts) + sum(other.reserved for other in self._readers))
            if self._takes_turns and not any(other.has_ended for other in self._readers):
                limit = min(limit, _TURN - self.counts[index] % _TURN)
            if reader.pending is None and limit:
                reader.request(limit)
