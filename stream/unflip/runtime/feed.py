"""Feeds a job from its sources in this process, and decides the order of their records.

That order follows from the records and the state alone, wherever it can, so a resume repeats it.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from typing import NamedTuple

import numpy as np

from unflip.engine.intake import MergedBlocks
from unflip.engine.job import Job
from unflip.join.fields import name_as_events
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.runtime.backlog import Backlog
from unflip.state import State
from unflip_connectors.base import Source
from unflip_connectors.opening import SourceSpec
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

_WAIT_SECONDS = 0.2
_RUN_SECONDS = 0.3  # after which the session may publish, save or stop
_LEAST_PER_LANE = 256  # records that a partition may have at hand before it is paused
EVENTS, LABELS = 0, 1
_TURN = 128  # records that each of two finite sources gives before the other goes on


class MergeOrder(NamedTuple):
    """The source and the lane of each record that the job takes next."""

    sources: Ints
    lanes: Ints

    @classmethod
    def of_runs(cls, runs: Sequence[tuple[int, int, int]]) -> "MergeOrder":
        """From each run's source, lane and length."""
        sources, lanes, lengths = np.array(runs, np.int64).reshape(-1, 3).T
        return cls(np.repeat(sources, lengths), np.repeat(lanes, lengths))


class Feed:
    """Gives a job the events and, from a second source if there is one, their labels.

    `allowed` says how many records may follow a given count, so that blocks end where a checkpoint
    or the run does. `counts`, `positions` and `state` cover the records that were handed out.
    """

    def __init__(
        self,
        job: Job,
        sources: Sequence[Source],
        specs: Sequence[SourceSpec],
        counts: Sequence[int],
        allowed: Callable[[int], int],
        saved: State,
        *,
        is_replay: bool,
    ) -> None:
        self._job, self.counts, self._allowed, self._is_replay = (
            job,
            list(counts),
            allowed,
            is_replay,
        )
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
        return is_spent or not self._allowed(sum(self.counts))

    def advance(self) -> list[float]:
        """Give the job the next records, if some come soon. Return the seconds of each block.

        It has learned all of them by the time that this returns.
        """
        began, max_rows = time.monotonic(), self._allowed(sum(self.counts))
        order = self._soon(max_rows)
        times = [time.monotonic()]
        if len(order.sources) and self._looks_ahead:
            self._job.process_all(self._run_of_blocks(order, max_rows, times))
        elif len(order.sources):
            self._job.process_merged(self._take(order))
        if not self._is_replay:
            is_idle = not len(order.sources) and all(it.is_quiet for it in self._backlogs)
            self._job.pass_time(time.monotonic() - began, is_idle=is_idle and self._is_live)
        return np.diff([*times, time.monotonic()]).tolist() if len(order.sources) else []

    @property
    def _looks_ahead(self) -> bool:
        """Whether the next records are at hand, and in an order that learning does not change."""
        is_by_time = self._is_timed and self._labels_have_times
        return not self._is_live and (len(self._backlogs) == 1 or is_by_time)

    def _run_of_blocks(
        self, order: MergeOrder, max_rows: int, times: list[float]
    ) -> Iterator[MergedBlocks]:
        """The next blocks of finite sources, for a moment. The start of each joins `times`."""
        while len(order.sources):
            yield self._take(order)
            max_rows -= len(order.sources)
            if not max_rows or time.monotonic() - times[0] > _RUN_SECONDS:
                return
            if len((order := self._soon(max_rows)).sources):
                times.append(time.monotonic())

    def close(self) -> None:
        for backlog in self._backlogs:
            backlog.stop()

    def _soon(self, max_rows: int) -> MergeOrder:
        if len((order := self._next(max_rows)).sources):
            return order
        pending = [backlog.pending for backlog in self._backlogs if backlog.pending]
        wait(pending, _WAIT_SECONDS, FIRST_COMPLETED)
        return self._next(max_rows)

    def _next(self, max_rows: int) -> MergeOrder:
        backlogs, max_rows = self._backlogs, min(max_rows, self._job.block_rows())
        for backlog in backlogs:
            backlog.collect()
        self._request()
        if self._is_timed and self._labels_have_times:
            return _in_time(backlogs, max_rows, self._job.settings.silence)
        merge = _in_turns if len(backlogs) > 1 and not self._is_live else _as_they_come
        return merge(backlogs, self.counts, max_rows, self._job.join.label_capacity)

    def _request(self) -> None:
        rows = self._job.block_rows()
        for backlog, count in zip(self._backlogs, self.counts, strict=True):
            if backlog.has_partitions:
                backlog.request(rows, max(2 * rows // len(backlog.all_lanes()), _LEAST_PER_LANE))
            elif len(self._backlogs) > 1 and not self._is_live:
                # Blocks that end at the same counts are taken whole, and fill a round together.
                half = max(rows // 2, 1)
                backlog.request(half - (count + backlog.size) % half, rows + 1)
            else:  # no further than the job will go, since a pipe cannot be read again
                backlog.request(min(self._allowed(sum(self.counts)), rows), 1)

    def _take(self, order: MergeOrder) -> MergedBlocks:
        blocks: list[Block | None] = [None, None]
        for index, backlog in enumerate(self._backlogs):
            if len(lanes := order.lanes[order.sources == index]):
                blocks[index] = backlog.take(lanes)
                self.counts[index] += len(lanes)
        self._request()
        return MergedBlocks(blocks[EVENTS], blocks[LABELS], order.sources == LABELS)

    def _prepare(self, index: int, block: Block) -> Floats | None:
        settings = self._job.settings
        if index == LABELS:
            name_as_events(block, settings)
        if not (self._is_timed and self._labels_have_times):
            return None
        times = self._job.times[index].read(block)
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


def _in_turns(
    backlogs: Sequence[Backlog], counts: Sequence[int], max_rows: int, label_capacity: int
) -> MergeOrder:
    """The order of two finite sources. Labels miss their turn while too many of them wait."""
    counts, left, runs = list(counts), [backlog.at_hand for backlog in backlogs], []
    is_certain = True  # of `label_capacity`, which is only a lower bound once records are taken
    spent = [backlog.has_ended and backlog.size == backlog.at_hand for backlog in backlogs]
    while max_rows:
        events, labels = counts
        is_due = events % _TURN == 0 and labels < events and labels % _TURN == 0
        if spent[EVENTS] and not left[EVENTS]:
            source, length = LABELS, max_rows
        elif spent[LABELS] and not left[LABELS]:
            source, length = EVENTS, max_rows
        elif is_due and label_capacity < 0 and not is_certain:
            break
        else:
            source = LABELS if labels % _TURN or (is_due and label_capacity >= 0) else EVENTS
            length = _TURN - counts[source] % _TURN
        if not (length := min(length, left[source], max_rows)):
            break
        runs.append((source, 0, length))
        counts[source], left[source] = counts[source] + length, left[source] - length
        max_rows, is_certain = max_rows - length, False
        label_capacity -= length  # the events' source may hold labels too
    return MergeOrder.of_runs(runs)


def _as_they_come(
    backlogs: Sequence[Backlog], counts: Sequence[int], max_rows: int, label_capacity: int
) -> MergeOrder:
    """The order of one source, or of two live ones, where the one that is behind goes first."""
    holds_labels = label_capacity < 0 and not backlogs[EVENTS].is_quiet
    for source in [EVENTS] if holds_labels else np.argsort(counts, kind="stable").tolist():
        if backlogs[source].size:
            return MergeOrder.of_runs([(source, 0, min(backlogs[source].at_hand, max_rows))])
    return MergeOrder.of_runs([])


def _in_time(backlogs: Sequence[Backlog], max_rows: int, max_silence: float) -> MergeOrder:
    """The records that no lane can still bring an earlier one for. On a tie, events go first."""
    lanes = [
        (source, name, lane)
        for source, backlog in enumerate(backlogs)
        for name, lane in backlog.all_lanes()
    ]
    if len(lanes) == 1:  # Nothing is merged, so no record waits for the clock to trust its time.
        return MergeOrder.of_runs(
            [(source, name, min(it.size, max_rows)) for source, name, it in lanes]
        )
    horizon, last = min(
        (
            (clock, rank)
            for rank, (source, name, _) in enumerate(lanes)
            if (clock := _horizon(backlogs[source], name, max_silence)) is not None
        ),
        default=(np.inf, len(lanes)),
    )
    due = []
    for rank, (*_, lane) in enumerate(lanes):
        clocks = lane.clocks(max_rows)
        due.append(clocks[: np.searchsorted(clocks, horizon, "right" if rank <= last else "left")])
    runs = [(source, name, len(it)) for (source, name, _), it in zip(lanes, due, strict=True)]
    first = np.argsort(np.concatenate([[], *due]), kind="stable")[:max_rows]
    return MergeOrder(*(column[first] for column in MergeOrder.of_runs(runs)))


def _horizon(backlog: Backlog, name: int, max_silence: float) -> float | None:
    """The clock of a lane's last record at hand. None if nothing more is to be waited for."""
    lane, horizon = backlog.lane(name), None
    if name in backlog.open_lanes and not _is_silent(backlog, name, max_silence):
        horizon = lane.read.time
    if lane.size > backlog.at_hand:
        return min(float(lane.pieces[0].clocks[-1]), np.inf if horizon is None else horizon)
    return horizon


def _is_silent(backlog: Backlog, name: int, max_silence: float) -> bool:
    lane = backlog.lane(name)
    if time.monotonic() - lane.heard < max_silence or lane.settled or not backlog.spec.is_live:
        return False
    status = backlog.source.status()
    return status.connected and not status.lag.get(str(name))
