"""One source, read on its own thread, and the records that the job has not taken yet."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from unflip.join.clock import Clock
from unflip.state import State
from unflip_connectors.base import Source
from unflip_connectors.opening import SourceSpec
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block, Position
from unflip_records.records import Records, concatenate, starts_of

_CLOSE_SECONDS = 2.0
ReadResult = tuple[Block | None, Collection[int]]  # and the partitions that may bring more


@runtime_checkable
class PartitionedSource(Protocol):
    """A source whose partitions can be read at different paces, as a topic's can."""

    def pause(self, partitions: Collection[int]) -> None:
        """Read nothing from these partitions until the next call."""

    def unfinished(self) -> Collection[int]:
        """The partitions that may still bring records."""


class LaneSlice(NamedTuple):
    """The records of one block that belong to one lane."""

    block: Block
    rows: Ints
    times: Floats
    clocks: Floats  # the lane's, at each of them

    def between(self, start: int, stop: int | None) -> "LaneSlice":
        return LaneSlice._make((self.block, *(column[start:stop] for column in self[1:])))


@dataclass
class Lane:
    """A queue of records that keep their order: a whole source or, with --time, a partition."""

    pieces: deque[LaneSlice] = field(default_factory=deque)
    size: int = 0
    read: Clock = field(default_factory=Clock)  # at the last record read
    taken: Clock = field(default_factory=Clock)  # at the last that the job has taken
    heard: float = field(default_factory=time.monotonic)  # when it last held a record

    @property
    def settled(self) -> int:
        """The records at hand, less the last ones if the clock doubts their times."""
        doubted = (np.count_nonzero(it.clocks > self.read.time) for it in self.pieces)
        return self.size - (int(sum(doubted)) if self.read.is_in_doubt else 0)

    def add(self, block: Block, rows: Ints, times: Floats) -> None:
        """A record with a wrong date keeps its place among the others: it goes with the next."""
        was_in_doubt, ticks = self.read.is_in_doubt, self.read.advance(times)
        self.pieces.append(LaneSlice(block, rows, times, ticks["since"].copy()))
        self.size += len(rows)
        if self.read.time > -np.inf and (was_in_doubt or (ticks["since"] > ticks["clock"]).any()):
            following = np.inf
            for *_, clocks in reversed(self.pieces):
                lowered = np.minimum.accumulate(np.append(clocks, following)[::-1])[:0:-1]
                np.maximum(lowered, self.read.start, out=clocks, where=clocks > -np.inf)
                following = lowered[0]

    def clocks(self, most: int) -> Floats:
        return np.concatenate([[], *(piece.clocks[:most] for piece in self.pieces)])[:most]

    def pop(self, count: int) -> list[LaneSlice]:
        self.size, self.heard, pieces = self.size - count, time.monotonic(), []
        while count:
            piece = self.pieces.popleft()
            if count < len(piece.rows):
                self.pieces.appendleft(piece.between(count, None))
            pieces.append(piece.between(0, count))
            count -= len(pieces[-1].rows)
        return pieces


class Backlog:
    """Reads one source ahead of the job, and holds its records in lanes until they are taken.

    Its thread is a daemon, since a read from a pipe may never return.
    """

    def __init__(
        self,
        source: Source,
        spec: SourceSpec,
        saved: State,
        prepare: Callable[[Block], Floats | None],
        *,
        is_timed: bool,
    ) -> None:
        """`prepare` sees each block as it is read, and gives its times if they set the order."""
        self.source, self.spec, self._prepare = source, spec, prepare
        self._topic = source if is_timed and isinstance(source, PartitionedSource) else None
        self.has_partitions, self.is_timed = self._topic is not None, is_timed
        self.pending: Future[ReadResult] | None = None
        self.has_ended = self.is_quiet = False  # quiet: the last read brought nothing
        self.lanes: dict[int, Lane] = {}
        for name, clock in saved.get("clocks", {}).items():
            self.lane(int(name)).read.restore(clock)
            self.lane(int(name)).taken.restore(clock)
        self.open_lanes = self._unfinished()
        # A file has a position only between blocks. These records lie after `_position`, and are
        # taken; the last `_unread` of them were taken before a restart, and must be passed over.
        self._taken = self._unread = 0 if spec.is_pipe else saved.get("skip", 0)
        self._position = self._latest = source.position()
        self._requests: SimpleQueue[tuple[Future[ReadResult], int, list[int]] | None] = (
            SimpleQueue()
        )
        threading.Thread(target=self._serve, name="unflip-reader", daemon=True).start()

    def lane(self, name: int) -> Lane:
        if name not in self.lanes:
            self.lanes[name] = Lane()
        return self.lanes[name]

    @property
    def size(self) -> int:
        return sum(lane.size for lane in self.lanes.values())

    @property
    def at_hand(self) -> int:
        """The most that can be taken at once. A file's blocks may differ in their columns."""
        if self.has_partitions or not self.size:
            return self.size
        return len(self.lanes[0].pieces[0].rows)

    def all_lanes(self) -> list[tuple[int, Lane]]:
        return [(name, self.lane(name)) for name in sorted({*self.lanes, *self.open_lanes})]

    @property
    def is_spent(self) -> bool:
        return self.has_ended and not self.size

    def request(self, limit: int, enough: int) -> None:
        """Start a read, unless every lane holds `enough`."""
        full = [name for name in self.open_lanes if self.lane(name).settled >= enough]
        is_full = bool(full) and len(full) == len(self.open_lanes)
        if limit and not (self.pending or self.has_ended or is_full):
            self.pending = Future()
            self._requests.put((self.pending, min(self._unread, limit) or limit, full))

    def collect(self) -> None:
        """Take in the pending read, if it is done."""
        if self.pending is None or not self.pending.done():
            return
        pending, self.pending = self.pending, None
        block, self.open_lanes = pending.result()
        self.has_ended, self.is_quiet = block is None, block is None or not block.size
        if block is None:
            self.open_lanes = ()
            return
        self._latest = block.position
        if self._unread:
            self._unread -= block.size
            self._position, self._taken = block.position, self._unread
        elif block.size:
            self._add(block)
        elif not self.size:
            self._position, self._taken = block.position, 0

    def _add(self, block: Block) -> None:
        times, rows = self._prepare(block), np.arange(block.size)
        names = block.places["partition"] if self.has_partitions else np.zeros(1, np.int64)
        for name in np.unique(names).tolist():
            own = rows[names == name] if self.has_partitions else rows
            self.lane(name).add(block, own, np.empty(0) if times is None else times[own])

    def take(self, names: Ints) -> Block:
        """The next records, one from each of these lanes in turn."""
        pieces = []
        for name, count in enumerate(np.bincount(names).tolist()):
            for piece in self.lanes[name].pop(count) if count else ():
                pieces.append(piece)
                self._note_taken(self.lanes[name], piece)
        order = np.argsort(np.argsort(names, kind="stable")) if self.has_partitions else None
        return _joined(pieces, order)

    def _note_taken(self, lane: Lane, piece: LaneSlice) -> None:
        if len(piece.times):
            lane.taken.advance(piece.times)
        self._taken = int(piece.rows[-1]) + 1
        if self._taken == piece.block.size:
            self._position, self._taken = piece.block.position, 0

    def position(self) -> Position:
        """Where a resume must begin to read, so that it gets every record not yet taken."""
        if not self.spec.is_topic:
            return self._position
        if not self.size:
            return self._latest
        offsets = dict(self._latest["offsets"])
        for lane in self.lanes.values():
            for block, rows, *_ in reversed(lane.pieces):
                names, firsts = np.unique(block.places["partition"][rows], return_index=True)
                unread = block.places["offset"][rows[firsts]].tolist()
                offsets.update(zip(map(str, names.tolist()), unread, strict=True))
        return {**self._latest, "offsets": offsets}

    def state(self) -> State:
        """What a resume needs beside the position."""
        clocks = {str(name): lane.taken.state() for name, lane in self.lanes.items()}
        skip = 0 if self.spec.is_topic else self._taken
        return {"skip": skip, "clocks": clocks if self.is_timed else {}}

    def stop(self) -> None:
        """End the thread, and give a pending read a moment to finish."""
        self._requests.put(None)
        if self.pending:
            wait([self.pending], _CLOSE_SECONDS)

    def _unfinished(self) -> Collection[int]:
        return self._topic.unfinished() if self._topic else (0,)

    def _serve(self) -> None:
        while request := self._requests.get():
            future, limit, full = request
            try:
                if self._topic:
                    self._topic.pause(full)
                future.set_result((self.source.read(limit), self._unfinished()))
            except Exception as error:
                future.set_exception(error)


def _joined(parts: Sequence[LaneSlice], order: Ints | None) -> Block:
    """A block of the records of `parts`, one part after another or else in `order`."""
    block, rows, *_ = parts[0]
    if len(parts) == 1 and len(rows) == block.size:
        return block
    if len(parts) == 1:
        records, order = _selected(block.records, rows), None
    else:
        records = concatenate([_selected(it.block.records, it.rows) for it in parts])
    at = np.arange(len(records)) if order is None else order
    starts = starts_of([len(part.rows) for part in parts])

    def raw(row: int) -> str:
        index = int(np.searchsorted(starts, at[row], side="right")) - 1
        return parts[index].block.raw(int(parts[index].rows[at[row] - starts[index]]))

    places = {
        unit: np.concatenate([it.block.places[unit][it.rows] for it in parts])[at]
        for unit in block.places
    }
    is_undecodable = np.concatenate([np.isin(it.rows, it.block.undecodable) for it in parts])[at]
    undecodable = tuple(np.flatnonzero(is_undecodable).tolist())
    records = records if order is None else records.take(order)
    position = parts[-1].block.position
    return Block(records, block.source, places, raw, position, undecodable=undecodable)


def _selected(records: Records, rows: Ints) -> Records:
    """The records at these rising `rows`. Consecutive ones share their cells with the rest."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    if stop - start > len(rows):
        return records.take(rows)
    starts = records.cells.starts[start : stop + 1]
    return replace(
        records,
        cells=records.cells.select(starts - starts[0], slice(starts[0], starts[-1])),
        problems={row - start: it for row, it in records.problems.items() if start <= row < stop},
        weights=None if records.weights is None else records.weights[start:stop],
    )
