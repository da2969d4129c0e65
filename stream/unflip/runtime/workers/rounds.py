"""A job spread over workers in rounds: each takes the model and a range, and the driver merges."""

import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from itertools import accumulate
from math import ceil
from pathlib import Path
from typing import NamedTuple

from unflip.engine.job import Job
from unflip.runtime.outputs import SinkOutputs
from unflip.runtime.plan import Plan
from unflip.runtime.workers.cluster import Cluster
from unflip.runtime.workers.share import PassContext, ShareResult, WorkerShare, job_from, state_of
from unflip_connectors.base import Range, Source
from unflip_records.blocks import Position
from unflip_records.errors import RunError

log = logging.getLogger("unflip")

BINARY_SHARE, MULTILABEL_SHARE = 200_000, 25_000  # the most events for one worker in one round
WARM_UP = 2000  # events that the driver learns itself, which fixes the layout that all share
_LEAST_GROWTH = 0.1
_WAIT_SECONDS = 0.5


class RoundInput(NamedTuple):
    """The input of one round."""

    ranges: list[Range]
    end: Position

    @property
    def records(self) -> int:
        return sum(span.records for span in self.ranges)


class Round(NamedTuple):
    """A round that the workers are learning, and where reading goes on after it."""

    results: Future[list[ShareResult]]
    end: Position


class Rounds:
    """Feeds a job from Dask workers: deals out ranges, waits, and merges what they learned.

    `counts` and `positions` move only when a whole round is merged. `events_left` gives the
    events that the run's limit still allows after a given number, or None if it has no limit.
    """

    def __init__(
        self,
        plan: Plan,
        job: Job,
        source: Source,
        outputs: SinkOutputs,
        cluster: Cluster,
        events: int,
        events_left: Callable[[int], int | None],
    ) -> None:
        self.counts, self.positions = [events], [source.position()]
        self._plan, self._job, self._source = plan, job, source
        self._outputs, self._cluster, self._events_left = outputs, cluster, events_left
        self._context = _context(plan, job, is_later_pass=events < job.ledger.events)
        self._round: Round | None = None
        self._next: RoundInput | None = None
        self._is_exhausted = False
        self._told: set[str] = set()
        self._look_at_workers()

    @property
    def has_ended(self) -> bool:
        return not self._round and (self._is_exhausted or self._events_left(self.counts[0]) == 0)

    def advance(self) -> list[float]:
        """Get on with the work for a moment. Return the seconds of each block or round."""
        if self.counts[0] < WARM_UP or self._job.encoder.columns is None:
            return self._warm_up()
        if not self._round:
            self._begin_round()
        if self._round:
            wait([self._round.results], _WAIT_SECONDS)
        elif not self._threads:
            time.sleep(_WAIT_SECONDS)
        finished = self._round if self._round and self._round.results.done() else None
        self._look_at_workers()  # before the merge: one that has just joined may have done a share
        return [self._finish(finished)] if finished else []

    def close(self) -> None:
        """A round that was not merged is forgotten, and is read again on resume."""
        if self._round:
            self._round.results.cancel()

    def _look_at_workers(self) -> None:
        self._threads = self._cluster.threads(list(self._context.names))

    def _warm_up(self) -> list[float]:
        events = self.counts[0]
        limits = WARM_UP - events % WARM_UP, self._job.block_rows(), self._events_left(events)
        block = self._source.read(min(filter(None, limits)))
        self._is_exhausted = block is None
        if block is None or not len(block.records):
            return []
        began = time.monotonic()
        self._job.process(block)
        self.counts, self.positions = [events + len(block.records)], [block.position]
        return [time.monotonic() - began]

    def _begin_round(self) -> None:
        if not self._threads:
            return
        planned, self._next = self._next or self._split(self.counts[0]), None
        if not planned:
            return
        self._job.flush()
        state = state_of(self._job)
        aheads = accumulate((span.records for span in planned.ranges), initial=0)
        shares = [
            WorkerShare(self._context, state, *pair)
            for pair in zip(planned.ranges, aheads, strict=False)
        ]
        self._round = Round(self._cluster.start(shares, self._threads), planned.end)
        if not self._plan.source.is_topic:  # a file has to be scanned, and the workers are busy now
            self._next = self._split(self.counts[0] + planned.records)

    def _split(self, events: int) -> RoundInput | None:
        """The round that follows the first `events`, if there is input and the limit allows one."""
        shards, left = self._plan.options.workers or len(self._threads), self._events_left(events)
        if left == 0:
            return None
        usual = MULTILABEL_SHARE if self._job.settings.kind == "multilabel" else BINARY_SHARE
        # A young model changes fast, and each shard misses what the others learn until the merge.
        # So a round adds only a fraction to what the model has seen: 1/2 with 2 shards, 1/8 with 8.
        growth = max(1 / shards, _LEAST_GROWTH)
        size = min(self._plan.options.round_events or usual, ceil(growth * events / shards))
        if left is not None:
            shards = min(shards, left)
            size = min(size, left // shards)
        ranges = self._source.split(shards, size)
        self._is_exhausted = ranges is None
        return RoundInput(ranges, self._source.position()) if ranges else None

    def _finish(self, round_: Round) -> float:
        results, began = self._cluster.results(round_.results), time.monotonic()
        parts = [job_from(result.state, self._job.conditions) for result in results]
        try:
            self._job.merge(parts)
        except ValueError as error:  # each part kept within a limit, and their sum does not
            raise RunError(f"{error}. Go on without --workers and --scheduler.") from error
        for result in results:
            self._pass_on(result)
        events = sum(part.ledger.events for part in parts)
        self.counts, self.positions, self._round = [self.counts[0] + events], [round_.end], None
        return time.monotonic() - began

    def _pass_on(self, result: ShareResult) -> None:
        for name, chunk in result.chunks:
            self._outputs.append(name, chunk)
        for warning in result.warnings:
            if warning not in self._told:
                self._told.add(warning)
                log.warning("%s", warning)


def _context(plan: Plan, job: Job, *, is_later_pass: bool) -> PassContext:
    source, names = plan.source, {}
    if not source.is_topic:
        paths = tuple(str(Path(path).absolute()) for path in source.addresses)
        names = dict(zip(paths, source.addresses, strict=True))
        source = replace(source, addresses=paths)
    outputs = {} if is_later_pass else dict(plan.outputs)
    return PassContext(uuid.uuid4().hex, source, names, job.conditions, outputs, is_later_pass)
