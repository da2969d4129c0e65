"""The records that the join holds, and the batches that it makes of them for the learner."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from unflip.batches import LabelledBatch, LateAnswers, Predictions, TrainingBatch, WaitingRows
from unflip.features.cell_loop import Content
from unflip.join.clock import TICK
from unflip.join.layout import LABEL_PARTS, SEEN, TRUE
from unflip.join.packer import Packer
from unflip.join.pairs import pair
from unflip.join.predictions import NOTED_COLUMNS, pack_predictions, prediction_bytes, unpack_into
from unflip.join.queues import (
    AGAIN,
    CONTENT_SHIFT,
    COUNTS,
    EARLY,
    FIRST,
    HAS_SEEN,
    KNOWN,
    MOVE,
    OPEN,
    QUEUE,
    QUEUES,
    TALLY,
    TAUGHT,
    UNMATCHED,
    WAITING,
    JoinRules,
    JoinState,
    first_with,
)
from unflip.join.visits import Lessons, Visits
from unflip.join.votes import gather
from unflip.state import State
from unflip.store.index import RecentKeys
from unflip.store.journal import Journal, find_all
from unflip.store.parts import NONE, PartReader, interleaved
from unflip.tables import Table
from unflip.targets.signs import SignList
from unflip_records.arrays import Flags, Hashes, Ints, Signs
from unflip_records.jit import compiled
from unflip_records.records import starts_of


class BatchLimit(Protocol):
    """Says how large the next batch may be, so that it ends where the learner has work to do."""

    def __call__(self, answers: Ints = ...) -> int:
        """The most rows that the next batch may hold, if answers come after so many rows each."""


_PASSING = ("next", "moves", "is_idle", "is_ending", "searched")  # of the tally: not stored
_MOVES, _WIDE_MOVES = 1 << 16, 1 << 11  # at a time
_LESSONS = 16_384  # at a time, whatever the blocks are: each lot is scored before any is learned


class Arrivals(NamedTuple):
    """The usable records of one source's block."""

    events: LabelledBatch
    content: Signs


class JoinBuffer:
    """Holds the waiting records, runs the compiled loop over them, and unpacks what is due."""

    def __init__(
        self,
        rules: JoinRules,
        packer: Packer,
        remembered_ids: int,
        visits: Visits | None,
        *,
        explores: bool,
    ) -> None:
        """There are `visits` where silence is negative."""
        self.rules, self.packer, self.visits, self._explores = rules, packer, visits, explores
        self._notes_treatment = bool(visits and visits.plan.is_binary)
        self.journal, self.queues = Journal(), np.zeros(QUEUES, QUEUE)
        self._joined_keys = RecentKeys.of(np.empty(0, np.uint64), remembered_ids)
        self._tally = np.zeros(1, TALLY)
        self.tally = self._tally[0]
        self.tally["run"], self.tally["note_bytes"] = (
            NONE,
            prediction_bytes(NOTED_COLUMNS if self._notes_treatment else 1),
        )
        self._ticks = np.empty(0, TICK)
        self._scored = 0  # events; it catches up with `arrivals` once all batches are taught

    @property
    def is_empty(self) -> bool:
        return not self.queues["count"].any()

    @property
    def bytes(self) -> int:
        events = self.queues["count"].sum() - self.queues["count"][EARLY]
        return int(self.queues["bytes"].sum() + events * self.tally["note_bytes"])

    def count_taught(self) -> int:
        """The waiting events that were learned already."""
        if self.visits:
            return self.visits.count_known(self.journal)
        entries = self.journal.entries[: len(self.journal) * self.tally["holds_verified"]]
        return int(np.count_nonzero(entries["marks"][entries["queue"] == WAITING] & TAUGHT))

    def awaits_any(self, keys: Hashes) -> bool:
        found = np.empty(len(keys), np.int64)
        find_all(self.journal.arrays(), keys, WAITING, found)
        return bool((found != NONE).any())

    def add(self, sources: Sequence[Arrivals], places: Sequence[Ints], ticks: Table) -> None:
        """Append records. `places` holds, for each source, where its records stand among all."""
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

    def batches(self, max_rows: BatchLimit) -> Iterator[TrainingBatch]:
        """Route what was added, and let go what is due."""
        moves = np.empty(_MOVES if self.tally["note_bytes"] < 1024 else _WIDE_MOVES, MOVE)
        while not self.is_empty or self.tally["next"] < len(self.journal):
            self._joined_keys, self.tally["moves"] = self._joined_keys.with_capacity(len(moves)), 0
            rules = self.visits.rules(self.rules) if self.visits else self.rules
            rest = self._joined_keys, self.queues, self._tally, self._ticks, moves, rules
            before = int(self.tally["arrivals"])
            (gather if self.rules.gathers_votes else pair)(JoinState(self.journal.arrays(), *rest))
            if not self.tally["moves"]:
                return
            yield from self._batches_of(moves[: self.tally["moves"]], max_rows)
            arrivals = int(self.tally["arrivals"])
            if self.visits and arrivals > before and not arrivals % self.visits.period:
                waiting = int(self.queues["count"][WAITING])
                for lessons in self.visits.round(self.journal, self.tally, waiting):
                    yield from self._early_batches(lessons)

    def _early_batches(self, all_lessons: Lessons) -> Iterator[TrainingBatch]:
        for first in range(0, len(all_lessons.events), _LESSONS):
            lessons = Lessons._make(column[first : first + _LESSONS] for column in all_lessons)
            moves, never = np.empty(len(lessons.events), MOVE), np.zeros_like(lessons.is_known)
            moves["event"], moves["head"], moves["stop"] = lessons.events, NONE, NONE
            if is_verified := not lessons.signs[0]:
                moves["head"] = self.journal.entries["head"][lessons.events]
            step = _labelled_batch(moves, self.journal, self.packer, with_all_votes=False)
            step = step._replace(
                labels=step.labels._replace(seen=SignList(lessons.signs.astype(np.int8))),
                audit_weight=np.zeros(len(moves)) if is_verified else None,
            )
            noted, is_carried = self._recall(lessons.events)
            waiting = WaitingRows(noted, is_carried, *lessons[3:], is_early=True)
            is_known = lessons.is_known | is_carried
            yield TrainingBatch(step, never, lambda now: now, is_known, waiting=waiting)

    def _recall(self, events: Ints) -> tuple[Predictions, Flags]:
        """What was noted when events were scored, and whether an earlier job did that."""
        assert self.visits
        shape, rows = (len(events), NOTED_COLUMNS), np.arange(len(events))
        noted = Predictions(np.zeros(shape), np.zeros(shape, np.bool_), np.ones_like(rows))
        unpack_into(noted, rows, *self.journal.notes(events))
        return noted, self.journal.entries["arrived"][events] <= self.visits.carried

    def _batches_of(self, moves: Table, max_rows: BatchLimit) -> Iterator[TrainingBatch]:
        answers, positions = moves[:0], np.empty(0, np.int64)
        if (is_unmatched := moves["kind"] == UNMATCHED).any():
            answers, moves = moves[is_unmatched], moves[~is_unmatched]
            positions = np.cumsum(~is_unmatched)[is_unmatched]
        first = 0
        while first < len(moves) or len(answers):
            part = moves[first : first + max_rows(positions - first)]
            if not self.rules.gathers_votes and len(part):  # revisions make batches of their own
                is_known = part["kind"] == KNOWN
                part = part[: np.argmax(is_known != is_known[0]) or len(part)]
            if self._explores and len(part):  # whether an event is blocked must be known by then
                is_first = part["kind"] == FIRST
                is_new = part["event"] >= part["event"][is_first].min(initial=len(self.journal))
                part = part[: np.argmax(is_new & ~is_first) or len(part)]
            if self.visits and self.visits.plan.retracts and len(part):
                is_wrong = self.visits.to_retract(self.journal, part["event"].copy())
                is_wrong &= part["kind"] == 0
                if is_wrong[0]:
                    yield from self._early_batches(self.visits.retraction(part["event"][:1].copy()))
                part = part[: np.argmax(np.append(False, is_wrong[1:])) or len(part)]
            batch = self._batch(part)
            if due := int(np.searchsorted(positions, first + len(part), side="right")):
                found = _late_answers(
                    answers[:due], positions[:due] - first, self.journal, self.packer
                )
                batch, answers, positions = (
                    batch._replace(answers=found),
                    answers[due:],
                    positions[due:],
                )
            first += len(part)
            yield batch

    def _batch(self, moves: Table) -> TrainingBatch:
        step = _labelled_batch(
            moves, self.journal, self.packer, with_all_votes=self.rules.gathers_votes
        )
        if self.rules.silence_is_negative:
            is_silent = (moves["head"] != NONE) & ~step.labels.seen.present
            seen = step.labels.seen.negative_where(is_silent)
            step = step._replace(labels=step.labels._replace(seen=seen))
        is_first, is_known = ((moves["kind"] & kind) != 0 for kind in (FIRST, KNOWN | AGAIN))
        settle = partial(self._settle, moves["event"].copy(), is_first)
        is_revision = bool((moves["kind"] & KNOWN).any()) and not self.rules.gathers_votes
        batch = TrainingBatch(step, is_first, settle, is_known, is_revision)
        return self._with_visits(batch, moves, self.visits) if self.visits else batch

    def _with_visits(self, batch: TrainingBatch, moves: Table, visits: Visits) -> TrainingBatch:
        """Tell a batch which of its events were taught while they waited."""
        ended, events = np.flatnonzero(moves["kind"] == 0), moves["event"].copy()
        is_known, factor = moves["kind"] & KNOWN != 0, np.ones(len(moves))
        is_known[ended], is_taught = visits.finish(self.journal, events[ended])
        noted, is_carried = self._recall(events)
        batch = batch._replace(is_known=is_known | is_carried)
        if not self._notes_treatment:
            return batch
        factor[ended] = ~is_taught
        return batch._replace(waiting=WaitingRows(noted, is_carried, factor, factor, factor))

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
        """Note the size of the predictions for events that do not wait, and return them."""
        self._measure(first.known)
        return first

    def _measure(self, known: Ints) -> None:
        """Take the size of predictions at fixed counts of events, whatever the blocks are."""
        self._scored += len(known)
        if (since := self._scored % self.rules.pause_every) < len(known):
            self.tally["note_bytes"] = prediction_bytes(known[-1 - since])

    def forget(self) -> None:
        """Drop all records and ids, and keep the counts."""
        self.journal, self.queues[:] = Journal(), 0
        self._joined_keys = RecentKeys.of(np.empty(0, np.uint64), self._joined_keys.capacity)
        self.tally["run"], self.tally["next"], self.tally["doubted"] = NONE, 0, 0
        if self.visits:
            self.visits.forget_places()

    def carry_on(self, state: State) -> None:
        """Begin a new job with the records that still wait in another."""
        assert self.visits
        self.restore({**state, "finished": np.empty(0, np.uint64)})
        for name in *COUNTS, "evicted", "labels_taken":
            self.tally[name] = 0
        self.visits.carried = int(self.tally["arrivals"])

    def _compact(self) -> None:
        places, tally = self.journal.compact(), self.tally
        self.queues["oldest"], tally["next"] = 0, len(self.journal)
        if self.visits:
            self.visits.forget_places()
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
            "finished": self._joined_keys.latest(),
            "packer": self.packer.state(),
        }

    def restore(self, state: State) -> None:
        self.forget()
        self.journal.restore(state["journal"])
        self.packer.restore(state["packer"])
        self._joined_keys = RecentKeys.of(state["finished"], self._joined_keys.capacity)
        for table, name in (self._tally, "tally"), (self.queues, "queues"):
            for field, values in state[name].items():
                table[field] = values
        if self._notes_treatment:  # an older format noted less
            self.tally["note_bytes"] = prediction_bytes(NOTED_COLUMNS)
        self.tally["next"], self._scored = len(self.journal), int(self.tally["arrivals"])


def _labelled_batch(
    moves: Table, journal: Journal, packer: Packer, *, with_all_votes: bool
) -> LabelledBatch:
    entries, data = journal.entries, journal.data
    events, sources = np.empty(len(moves), np.int64), np.empty((len(LABEL_PARTS), len(moves)), int)
    _find_sources(entries, moves, events, sources)
    labels = packer.labels_of([PartReader(data, begins) for begins in sources])
    if with_all_votes:
        labels = labels._replace(seen=_votes(moves, journal, packer))
    return packer.labelled_batch(PartReader(data, events), labels)


def _late_answers(moves: Table, positions: Ints, journal: Journal, packer: Packer) -> LateAnswers:
    rows = PartReader(journal.data, journal.entries["start"][moves["event"]])
    sources = [rows] * len(LABEL_PARTS)
    sources[SEEN] = PartReader(rows.data, np.full(len(moves), NONE))
    return LateAnswers(packer.labels_of(sources), packer.origins(rows), positions)


def _votes(moves: Table, journal: Journal, packer: Packer) -> Any:
    """All the votes of each move's chain, oldest first."""
    counts, taught = np.zeros((2, len(moves)), np.int64)
    _count_votes(journal.entries, moves, counts, taught)
    starts = starts_of(counts)
    begins = np.empty(starts[-1], np.int64)
    _list_votes(journal.entries, moves, starts, begins)
    given = packer.labels.unpack(
        PartReader(journal.data, begins).part(SEEN)
    )  # a record may have several
    taught = given.starts[starts[:-1] + taught] - given.starts[starts[:-1]]
    is_open = (moves["kind"] & OPEN) != 0
    return given._replace(starts=given.starts[starts], taught=taught, open=is_open)


@compiled
def _find_sources(entries: Table, moves: Table, events: Ints, sources: Ints) -> None:
    """Where each move's event begins, and each record that it takes a label from."""
    for row, move in enumerate(moves):
        events[row] = entries[move.event].start
        for part in range(len(sources)):
            source = first_with(entries, move.head, NONE if part == TRUE else move.stop, 1 << part)
            sources[part, row] = NONE if source == NONE else entries[source].start


@compiled
def _count_votes(entries: Table, moves: Table, counts: Ints, taught: Ints) -> None:
    for row, move in enumerate(moves):
        at, is_old = move.head, False
        while at != NONE:
            is_old |= at == move.stop
            if entries[at].marks & HAS_SEEN:
                counts[row] += 1
                taught[row] += is_old
            at = entries[at].link + 0


@compiled
def _list_votes(entries: Table, moves: Table, starts: Ints, begins: Ints) -> None:
    for row, move in enumerate(moves):
        at, place = move.head, starts[row + 1]
        while at != NONE:
            if entries[at].marks & HAS_SEEN:
                place -= 1
                begins[place] = entries[at].start
            at = entries[at].link + 0
