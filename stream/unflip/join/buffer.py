"""The records that the join holds, and the compiled loop that routes them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from unflip.batches import LabelledBatch, Predictions, TrainingBatch
from unflip.features.cell_loop import Content
from unflip.join.clock import TICK
from unflip.join.finished import Finished
from unflip.join.gathering import gather
from unflip.join.moves import step_of, strays_of
from unflip.join.packing import Packer
from unflip.join.pairing import pair
from unflip.join.predictions import pack_predictions, prediction_bytes, unpack_into
from unflip.join.queues import (
    CONTENT_SHIFT,
    EARLY,
    FIRST,
    KNOWN,
    MOVE,
    QUEUE,
    QUEUES,
    STRAY,
    TALLY,
    WAITING,
    Desk,
    Rules,
)
from unflip.state import State
from unflip.store.journal import Journal, find_all
from unflip.store.parts import NONE, interleaved
from unflip.tables import Table
from unflip_records.arrays import Flags, Hashes, Ints, Signs


class Room(Protocol):
    def __call__(self, answers: Ints = ...) -> int:
        """The most rows that the next lesson may hold, if strays come after so many rows each."""


_PASSING = ("next", "moves", "is_idle", "is_ending", "searched")  # of the tally: not stored
_MOVES, _WIDE_MOVES = 1 << 16, 1 << 11  # at a time


class Arrivals(NamedTuple):
    """The usable records of one source's block."""

    step: LabelledBatch
    content: Signs


class Buffer:
    def __init__(self, rules: Rules, packer: Packer, remembered_ids: int) -> None:
        self.rules, self.packer = rules, packer
        self.journal, self.queues = Journal(), np.zeros(QUEUES, QUEUE)
        self._finished = Finished.of(np.empty(0, np.uint64), remembered_ids)
        self._tally = np.zeros(1, TALLY)
        self.tally = self._tally[0]
        self.tally["run"], self.tally["note_bytes"] = NONE, prediction_bytes(1)
        self._ticks = np.empty(0, TICK)
        self._scored = 0  # events; it catches up with `arrivals` once all lessons are taught

    @property
    def is_empty(self) -> bool:
        return not self.queues["count"].any()

    @property
    def bytes(self) -> int:
        events = self.queues["count"].sum() - self.queues["count"][EARLY]
        return int(self.queues["bytes"].sum() + events * self.tally["note_bytes"])

    def awaits_any(self, keys: Hashes) -> bool:
        found = np.empty(len(keys), np.int64)
        find_all(self.journal.pages(), keys, WAITING, found)
        return bool((found != NONE).any())

    def add(self, sources: Sequence[Arrivals], places: Sequence[Ints], ticks: Table) -> None:
        """`places` holds, for each source, where its records stand among all of them."""
        if self.journal.is_wasteful(self.bytes):
            self._compact()
        keys, marks = np.zeros(len(ticks), np.uint64), np.empty(len(ticks), np.uint8)
        for (step, content), at in zip(sources, places, strict=True):
            if step.origins.ids:
                keys[at] = step.origins.ids(np.arange(len(at))).keys
            bits = (column.present.view(np.int8) << n for n, column in enumerate(step.labels))
            marks[at] = sum(bits, content << CONTENT_SHIFT)
        parts = [self.packer.parts(step, content != Content.NONE) for step, content in sources]
        self.journal.append(keys, interleaved(parts, places))["marks"] = marks
        self._ticks = ticks

    def lessons(self, room: Room) -> Iterator[TrainingBatch]:
        """Route what was added, and let go what is due."""
        moves = np.empty(_MOVES if self.tally["note_bytes"] < 1024 else _WIDE_MOVES, MOVE)
        while not self.is_empty or self.tally["next"] < len(self.journal):
            self._finished, self.tally["moves"] = self._finished.with_room(len(moves)), 0
            rest = self._finished, self.queues, self._tally, self._ticks, moves, self.rules
            (gather if self.rules.gathers_votes else pair)(Desk(self.journal.pages(), *rest))
            if not self.tally["moves"]:
                return
            yield from self._lessons_of(moves[: self.tally["moves"]], room)

    def _lessons_of(self, moves: Table, room: Room) -> Iterator[TrainingBatch]:
        strays, positions = moves[:0], np.empty(0, np.int64)
        if (is_stray := moves["kind"] == STRAY).any():
            strays, moves = moves[is_stray], moves[~is_stray]
            positions = np.cumsum(~is_stray)[is_stray]
        first = 0
        while first < len(moves) or len(strays):
            part = moves[first : first + room(positions - first)]
            if not self.rules.gathers_votes and len(part):  # revisions make lessons of their own
                is_known = part["kind"] == KNOWN
                part = part[: np.argmax(is_known != is_known[0]) or len(part)]
            lesson = self._lesson(part)
            if due := int(np.searchsorted(positions, first + len(part), side="right")):
                found = strays_of(strays[:due], positions[:due] - first, self.journal, self.packer)
                lesson, strays, positions = (
                    lesson._replace(strays=found),
                    strays[due:],
                    positions[due:],
                )
            first += len(part)
            yield lesson

    def _lesson(self, moves: Table) -> TrainingBatch:
        step = step_of(moves, self.journal, self.packer, with_all_votes=self.rules.gathers_votes)
        if self.rules.silence_is_negative:
            is_silent = (moves["head"] != NONE) & ~step.labels.seen.present
            seen = step.labels.seen.negative_where(is_silent)
            step = step._replace(labels=step.labels._replace(seen=seen))
        is_first, is_known = ((moves["kind"] & kind) != 0 for kind in (FIRST, KNOWN))
        settle = partial(self._settle, moves["event"].copy(), is_first)
        is_revision = bool(is_known.any()) and not self.rules.gathers_votes
        return TrainingBatch(step, is_first, settle, is_known, is_revision)

    def _settle(self, events: Ints, is_first: Flags, now: Predictions) -> Predictions:
        """Note each event's first prediction, and return that in place of any later one."""
        new, late = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        if len(new):
            self._measure(now.known[new])
            self.journal.write_notes(events[new], pack_predictions(now, new))
        if not len(late):
            return now
        first = Predictions(now.scores.copy(), now.predicted.copy(), now.known)
        unpack_into(first, late, *self.journal.notes(events[late]))
        return first

    def measure(self, first: Predictions) -> Predictions:
        """Settles a lesson of events that do not wait."""
        self._measure(first.known)
        return first

    def _measure(self, known: Ints) -> None:
        """Take the size of predictions at fixed counts of events, whatever the blocks are."""
        self._scored += len(known)
        if (since := self._scored % self.rules.pause_every) < len(known):
            self.tally["note_bytes"] = prediction_bytes(known[-1 - since])

    def forget(self) -> None:
        self.journal, self.queues[:] = Journal(), 0
        self._finished = Finished.of(np.empty(0, np.uint64), self._finished.capacity)
        self.tally["run"], self.tally["next"], self.tally["doubted"] = NONE, 0, 0

    def _compact(self) -> None:
        places, tally = self.journal.compact(), self.tally
        self.queues["oldest"], tally["next"] = 0, len(self.journal)
        for name in "run", "run_stop":
            is_used = tally["run"] != NONE and tally[name] != NONE
            tally[name] = places[tally[name]] if is_used else NONE

    def state(self) -> State:
        self._compact()
        names = [name for name in TALLY.names or () if name not in _PASSING]
        return {
            "tally": {name: self.tally[name].item() for name in names},
            "queues": {name: self.queues[name] for name in ("count", "bytes")},
            "journal": self.journal.state(),
            "finished": self._finished.latest(),
            "packer": self.packer.state(),
        }

    def restore(self, state: State) -> None:
        self.forget()
        self.journal.restore(state["journal"])
        self.packer.restore(state["packer"])
        self._finished = Finished.of(state["finished"], self._finished.capacity)
        for table, name in (self._tally, "tally"), (self.queues, "queues"):
            for field, values in state[name].items():
                table[field] = values
        self.tally["next"], self._scored = len(self.journal), int(self.tally["arrivals"])
