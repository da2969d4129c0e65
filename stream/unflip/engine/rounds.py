"""A job spread over workers in rounds: each takes the model and a range, and the driver merges."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from unflip.engine import checkpoint
from unflip.engine.cluster import check_workers
from unflip.engine.job import Job
from unflip.engine.plan import Plan
from unflip.engine.worker import Result, Share, job_from, learn_share
from unflip_connectors.base import Position, Source
from unflip_connectors.opening import identity
from unflip_records.errors import InputError, RunError

ROUND_EVENTS = 200_000  # for each worker
_WARM_UP = 2000  # events that the driver learns itself, which fixes the layout that all share
_WAIT_SECONDS = 0.2


class Rounds:
    """`counts` and `positions` move only when a whole round is merged."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        source: Source,
        client: Any,
        events: int,
        room: Callable[[int], int | None],
    ) -> None:
        self.counts, self.positions = [events], [source.position()]
        self._plan, self._job, self._source, self._client, self._room = (
            plan,
            job,
            source,
            client,
            room,
        )
        paths = (
            plan.source.addresses if plan.source.is_topic else map(identity, plan.source.addresses)
        )
        self._spec = replace(plan.source, addresses=tuple(paths))
        self._is_exhausted = False
        self._futures: list[Any] = []
        self._end: Position = {}
        self._checked: set[str] = set()
        self._workers()

    @property
    def has_ended(self) -> bool:
        return self._is_exhausted or self._room(self.counts[0]) == 0

    def advance(self, lock: threading.Lock) -> float | None:
        """Get on with the work for a moment. Return the seconds spent on the model, if any."""
        if self._job.ledger.events < _WARM_UP or self._job.encoder.columns is None:
            return self._warm_up(lock)
        if not self._futures:
            self._begin_round(lock)
        results = self._results()
        if not results:
            return None
        began = time.monotonic()
        parts = [job_from(result.state, self._job.conditions) for result in results]
        with lock:
            self._job.merge(parts)
        for result in results:
            for name, lines in result.lines.items():
                if lines:
                    self._job.outputs.sinks[name].write(lines)
        self.counts = [self.counts[0] + sum(part.ledger.events for part in parts)]
        self.positions, self._futures = [self._end], []
        return time.monotonic() - began

    def close(self) -> None:
        """A round that was not merged is forgotten, and is read again on resume."""
        self._futures = []

    def _warm_up(self, lock: threading.Lock) -> float | None:
        block = self._source.read(min(self._room(self.counts[0]) or _WARM_UP, _WARM_UP // 2))
        self._is_exhausted = block is None
        if block is None or not len(block.records):
            return None
        began = time.monotonic()
        with lock:
            self._job.process(block)
        self.counts, self.positions = [self.counts[0] + len(block.records)], [block.position]
        return time.monotonic() - began

    def _workers(self) -> int:
        """The tasks that can run at once. A worker that is new is checked first."""
        threads = self._client.nthreads()
        if new := sorted(set(threads) - self._checked):
            check_workers(self._client, self._spec, new)
            self._checked = set(threads)
        return self._plan.workers or max(sum(threads.values()), 1)

    def _begin_round(self, lock: threading.Lock) -> None:
        shards, job, room = self._workers(), self._job, self._room(self.counts[0])
        # A young model changes fast, so a round at most doubles what it has seen.
        size = min(self._plan.round_events or ROUND_EVENTS, job.ledger.events // shards or 1)
        if room is not None:
            shards = min(shards, room)
            size = min(size, room // shards)
        ranges = self._source.split(shards, size)
        self._is_exhausted, self._end = ranges is None, self._source.position()
        if not ranges:
            return
        with lock:
            job.flush()
        state = checkpoint.dumps(job.state())
        aheads = accumulate((span.records for span in ranges), initial=0)
        common = job.conditions, tuple(job.outputs.sinks), job.outputs.topics
        shares = [
            Share(self._spec, span, ahead, *common)
            for span, ahead in zip(ranges, aheads, strict=False)
        ]
        self._futures = [
            self._client.submit(learn_share, state, share, pure=False) for share in shares
        ]

    def _results(self) -> list[Result] | None:
        import distributed

        try:
            with suppress(TimeoutError):
                for future in self._futures:
                    future.exception(timeout=_WAIT_SECONDS)
            if not all(future.done() for future in self._futures):
                return None
            results: list[Result] = self._client.gather(self._futures)
        except (InputError, RunError):
            raise
        except (distributed.KilledWorker, CancelledError, OSError) as error:
            raise RunError(
                f"the Dask cluster failed: {error}. The last checkpoint is whole."
            ) from error
        return results
