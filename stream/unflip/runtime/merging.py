"""The order in which a job takes the records of its sources.

It follows from the records and the state alone, wherever it can, so that a resume repeats it.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.runtime.backlog import Backlog
from unflip_records.arrays import Ints

EVENTS, LABELS = 0, 1
_TURN = 128  # records that each of two finite sources gives before the other goes on


class Order(NamedTuple):
    """For each record that is next: where it lies."""

    sources: Ints
    lanes: Ints

    @classmethod
    def of_runs(cls, runs: Sequence[tuple[int, int, int]]) -> "Order":
        """From each run's source, lane and length."""
        sources, lanes, lengths = np.array(runs, np.int64).reshape(-1, 3).T
        return cls(np.repeat(sources, lengths), np.repeat(lanes, lengths))


def in_turns(
    backlogs: Sequence[Backlog], counts: Sequence[int], room: int, room_for_labels: int
) -> Order:
    """Two finite sources. Labels miss their turn while too many of them wait."""
    counts, left, runs = list(counts), [backlog.at_hand for backlog in backlogs], []
    is_certain = True  # of `room_for_labels`, which is only a lower bound once records are taken
    spent = [backlog.has_ended and backlog.size == backlog.at_hand for backlog in backlogs]
    while room:
        events, labels = counts
        is_due = events % _TURN == 0 and labels < events and labels % _TURN == 0
        if spent[EVENTS] and not left[EVENTS]:
            source, length = LABELS, room
        elif spent[LABELS] and not left[LABELS]:
            source, length = EVENTS, room
        elif is_due and room_for_labels < 0 and not is_certain:
            break
        else:
            source = LABELS if labels % _TURN or (is_due and room_for_labels >= 0) else EVENTS
            length = _TURN - counts[source] % _TURN
        if not (length := min(length, left[source], room)):
            break
        runs.append((source, 0, length))
        counts[source], left[source] = counts[source] + length, left[source] - length
        room, is_certain = room - length, False
        room_for_labels -= length  # the events' source may hold labels too
    return Order.of_runs(runs)


def as_they_come(
    backlogs: Sequence[Backlog], counts: Sequence[int], room: int, room_for_labels: int
) -> Order:
    """One source, or two that are live. The one that is behind goes first."""
    holds_labels = room_for_labels < 0 and not backlogs[EVENTS].is_quiet
    for source in [EVENTS] if holds_labels else np.argsort(counts, kind="stable").tolist():
        if backlogs[source].size:
            return Order.of_runs([(source, 0, min(backlogs[source].at_hand, room))])
    return Order.of_runs([])


def in_time(backlogs: Sequence[Backlog], room: int, max_silence: float) -> Order:
    """The records that no lane can still bring an earlier one for. On a tie, events go first."""
    lanes = [
        (source, name, lane)
        for source, backlog in enumerate(backlogs)
        for name, lane in backlog.all_lanes()
    ]
    if len(lanes) == 1:  # Nothing is merged, so no record waits for the clock to trust its time.
        return Order.of_runs([(source, name, min(it.size, room)) for source, name, it in lanes])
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
        clocks = lane.clocks(room)
        due.append(clocks[: np.searchsorted(clocks, horizon, "right" if rank <= last else "left")])
    runs = [(source, name, len(it)) for (source, name, _), it in zip(lanes, due, strict=True)]
    first = np.argsort(np.concatenate([[], *due]), kind="stable")[:room]
    return Order(*(column[first] for column in Order.of_runs(runs)))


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
    if not backlog.spec.is_live or time.monotonic() - lane.heard < max_silence or lane.settled:
        return False
    status = backlog.source.status()
    return status.connected and not status.lag.get(str(name))
