"""Blocks from the sources, read on their own threads while the learner works."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial

import numpy as np

from unflip.engine.job import Job
from unflip.join.fields import name_as_events, read_times
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.runtime.backlog import Backlog
from unflip.runtime.merging import EVENTS, LABELS, Order, as_they_come, in_time, in_turns
from unflip.state import State
from unflip_connectors.base import Source
from unflip_connectors.opening import SourceSpec
from unflip_records.arrays import Floats
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

_WAIT_SECONDS = 0.2
_RUN_SECONDS = 0.3  # after which the session may publish, save or stop
_LEAST_PER_LANE = 256  # records that a partition may have at hand before it is paused


class Feed:
    """The events, and perhaps a second source with their labels.

    `room` says how many records may follow a given count, so that blocks end where a checkpoint
    or the run does. `counts`, `positions` and `state` cover the records that were handed out.
    """

    def __init__(
        self,
        job: Job,
        sources: Sequence[Source],
        specs: Sequence[SourceSpec],
        counts: Sequence[int],
        room: Callable[[int], int],
        saved: State,
        *,
        is_replay: bool,
    ) -> None:
        self._job, self.counts, self._room, self._is_replay = job, list(counts), room, is_replay
        job.settings.check_sources(has_labels=len(specs) > 1)
        if is_replay and job.ledger.passes == 1:
            _note_unused_wait(job.settings)
        self._is_live = any(spec.is_live for spec in specs)
        self._labels_have_times = saved.get("labels_have_times", True)
        self._is_timed = bool(job.settings.time) and (len(specs) > 1 or specs[EVENTS].is_topic)
        self._backlogs = [
            Backlog(
                source,
                spec,
                saved.get(str(index), {}),
                partial(self._prepare, index),
                is_timed=self._is_timed,
            )
            for index, (source, spec) in enumerate(zip(sources, specs, strict=True))
        ]

    @property
    def positions(self) -> list[Position]:
        return [backlog.position() for backlog in self._backlogs]

    def state(self) -> State:
        states = {str(index): backlog.state() for index, backlog in enumerate(self._backlogs)}
        return {**states, "labels_have_times": self._labels_have_times}

    @property
    def has_ended(self) -> bool:
        is_spent = all(backlog.is_spent for backlog in self._backlogs)
        return is_spent or not self._room(sum(self.counts))

    def advance(self) -> list[float]:
        """Give the job the next records, if some come soon. Return the seconds of each block.

        It has learned all of them by the time that this returns.
        """
        began, room = time.monotonic(), self._room(sum(self.counts))
        order = self._soon(room)
        times = [time.monotonic()]
        if len(order.sources) and (self._is_live or len(self._backlogs) > 1):
            events, labels = self._take(order)
            self._job.process_merged(events, labels, order.sources == LABELS)
        elif len(order.sources):
            self._job.process_all(self._run_of_blocks(order, room, times))
        if not self._is_replay:
            is_idle = not len(order.sources) and all(it.is_quiet for it in self._backlogs)
            self._job.pass_time(time.monotonic() - began, is_idle=is_idle and self._is_live)
        return np.diff([*times, time.monotonic()]).tolist() if len(order.sources) else []

    def _run_of_blocks(self, order: Order, room: int, times: list[float]) -> Iterator[Block]:
        """Of a finite source, whose next block is worth waiting for. Notes their `times`."""
        while block := self._take(order)[EVENTS]:
            yield block
            room -= block.size
            if not room or time.monotonic() - times[0] > _RUN_SECONDS:
                return
            if len((order := self._soon(room)).sources):
                times.append(time.monotonic())

    def close(self) -> None:
        for backlog in self._backlogs:
            backlog.stop()

    def _soon(self, room: int) -> Order:
        if len((order := self._next(room)).sources):
            return order
        pending = [backlog.pending for backlog in self._backlogs if backlog.pending]
        wait(pending, _WAIT_SECONDS, FIRST_COMPLETED)
        return self._next(room)

    def _next(self, room: int) -> Order:
        backlogs, room = self._backlogs, min(room, self._job.task.block_rows())
        for backlog in backlogs:
            backlog.collect()
        self._request()
        if self._is_timed and self._labels_have_times:
            return in_time(backlogs, room, self._job.settings.silence)
        merge = in_turns if len(backlogs) > 1 and not self._is_live else as_they_come
        return merge(backlogs, self.counts, room, self._job.join.room_for_labels)

    def _request(self) -> None:
        rows = self._job.task.block_rows()
        for backlog, count in zip(self._backlogs, self.counts, strict=True):
            if backlog.has_partitions:
                backlog.request(rows, max(2 * rows // len(backlog.all_lanes()), _LEAST_PER_LANE))
            elif len(self._backlogs) > 1 and not self._is_live:
                # Blocks that end at the same counts are taken whole, and fill a round together.
                half = max(rows // 2, 1)
                backlog.request(half - (count + backlog.size) % half, rows + 1)
            else:  # no further than the job will go, since a pipe cannot be read again
                backlog.request(min(self._room(sum(self.counts)), rows), 1)

    def _take(self, order: Order) -> list[Block | None]:
        blocks: list[Block | None] = [None, None]
        for index, backlog in enumerate(self._backlogs):
            if len(lanes := order.lanes[order.sources == index]):
                blocks[index] = backlog.take(lanes)
                self.counts[index] += len(lanes)
        self._request()
        return blocks

    def _prepare(self, index: int, block: Block) -> Floats | None:
        settings = self._job.settings
        if index == LABELS:
            name_as_events(block, settings)
        if not (self._is_timed and self._labels_have_times):
            return None
        times = read_times(block.records, self._job.encoder.roles)
        is_first = not self.counts[index] and not self._backlogs[index].size
        if index == LABELS and is_first and block.records.usable().any() and np.isnan(times).all():
            self._do_without_times(block)
            return None
        return times

    def _do_without_times(self, labels: Block) -> None:
        settings = self._job.settings
        cause = (
            f"{labels.source}: the labels have no time in {settings.label_time or settings.time!r}"
        )
        advice = f"Name their time with {mention('label_time')}"
        if settings.label_time or any(backlog.has_partitions for backlog in self._backlogs):
            raise InputError(f"{cause}, so they cannot be merged with the events. {advice}.")
        advice += f", or hold them back with {mention('delay')}" * self._is_replay
        log.warning("%s, so they are taken in turns with the events. %s.", cause, advice)
        self._labels_have_times = False


def _note_unused_wait(settings: Settings) -> None:
    if settings.max_wait and settings.wait.seconds < np.inf and not settings.time:
        log.warning(
            "A replay does not read the wall clock, so nothing expires by %s %s. Name the log's "
            "own time with %s, or give a number of events.",
            *(mention("max_wait"), settings.max_wait, mention("time")),
        )
