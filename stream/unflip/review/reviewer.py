"""What a job hands to people to check, and what it does with their answers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple, Protocol, Self

import numpy as np

from unflip.batches import (
    LabelColumn,
    LabelledBatch,
    Observation,
    Outputs,
    Predictions,
    UnmatchedAudits,
)
from unflip.evaluation.audits import LEAST_AUDITS
from unflip.join.packer import Packer
from unflip.options.declaring import mention
from unflip.options.review import DEFAULT_RATE, ReviewOptions
from unflip.origins import Origins
from unflip.review import queue
from unflip.review.context import Contents, opened, without_records
from unflip.review.memory import EventMemory, Keeping, KeptEvents
from unflip.review.schedule import TeachingSchedule
from unflip.review.suspects import Suspects, WorstSuspects
from unflip.review.verified import VerifiedLabels, returned
from unflip.schema import Roles
from unflip.state import Alignment, Declared, Kept, Largest, Nested, State, Summed
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip.summary import AuditCounts, Notice, Row
from unflip.targets.base import Target
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import TOMBSTONE

_MEBIBYTE = 1 << 20
_NO_EVENTS = np.empty(0, np.int64)
_LEAST_SPAN = 0.5  # of the stream, that audits should cover


class ReviewSettings(Protocol):
    """The options of other groups that the review reads."""

    @property
    def id(self) -> str: ...
    @property
    def audit_label(self) -> str: ...
    @property
    def true_label(self) -> str: ...
    @property
    def seed(self) -> int: ...


class Returns(NamedTuple):
    """What a block holds of the audit queue."""

    chances: dict[int, float]  # by the key of each id
    unanswered: int


class Reviewer(Declared):
    """Lists suspects, queues events for audit, and takes in verified labels.

    Every verified label passes `_accept`, whichever way it came. From there an audit goes to
    `count_audits`, and one that the learner has not had waits in the schedule.
    """

    _counts: Summed[dict[str, int]]
    _labelled: Summed[int] = 0
    _last_event: Largest[int] = 0
    _span: Kept[list[int]]  # the first and last event that was audited
    _queue: Kept[list[Row]]  # the newest queued events
    _schedule: Nested[TeachingSchedule]
    _suspects: Nested[WorstSuspects]

    def __init__(
        self,
        options: ReviewOptions,
        names: ReviewSettings,
        target: Target,
        packer: Packer,
        keeping: Keeping,
        count_audits: Callable[[LabelledBatch, Predictions, LabelColumn, Floats], None],
    ) -> None:
        if options.audit_rate and options.simulate_audits:
            rate, simulation = mention("audit_rate"), mention("simulate_audits")
            raise InputError(f"{simulation} is the rate of its audits. Leave out {rate}.")
        self._options, self._names, self._target = options, names, target
        self._keeping, self._count_audits = keeping, count_audits
        self._memory = EventMemory(packer, int(options.audit_memory * _MEBIBYTE))
        self._schedule, self._suspects = TeachingSchedule(self._memory), WorstSuspects()
        self._chooser, self._span, self._queue = queue.Chooser(names.seed), [], []
        self._counts = dict.fromkeys(("used", "queued", "answered", "repeated", "corrections"), 0)
        self.chances: dict[int, float] = {}  # as the block at hand gives them, by key

    def read_back(self, block: Block, roles: Roles) -> Returns | None:
        """Cut rows of the queue down to their answers. Skip those that have none."""
        found = returned(block.records, roles.fields_of(block.records.fields), self._names.id)
        if found is None:
            return None
        block.records = found.records
        labels = self._target.read(block.records, roles.fields_of(block.records.fields))
        blank = np.flatnonzero(found.is_row & ~labels.labelled & block.records.usable())
        block.records.problems.update(dict.fromkeys(blank.tolist(), TOMBSTONE))
        return Returns(found.chances, len(blank))

    def max_rows(self, most: int, answers: Ints) -> int:
        """The rows that the next batch may hold, so that it ends where verified labels are due."""
        is_waiting = len(answers) or self._schedule.has_waiting or self._memory.early
        if is_waiting or self._options.simulate_audits:
            return min(most, self._schedule.max_rows(answers))
        return most

    def answer(self, late: UnmatchedAudits, rows: Ints, *, are_newest: bool) -> None:
        """Take in some verified labels that came apart from their events.

        `are_newest`: the last of them came after all rows so far.
        """
        if not (len(rows) and late.origins.ids):
            return
        keys, labels = late.origins.ids(rows).keys, late.labels.take(rows)
        chance = np.array([self.chances.get(key, np.nan) for key in keys.tolist()])
        numbers = late.origins.events[rows]
        verified = VerifiedLabels.of(keys, labels.audited, labels.corrected, chance, numbers)
        self._match(self._without_repeats(verified))
        if are_newest:
            self._schedule.note_answers()

    def _without_repeats(self, verified: VerifiedLabels) -> VerifiedLabels:
        """An event may have one audit and one correction. The first of each stands."""
        marks = np.where(verified.is_audit, verified.keys, ~verified.keys)
        firsts = np.sort(np.unique(marks, return_index=True)[1])
        firsts = firsts[~self._memory.answered.has(marks[firsts])]
        self._counts["repeated"] += len(marks) - len(firsts)
        self._memory.answered.put(marks[firsts], Packed.of_array(np.empty((len(firsts), 0))))
        return verified.take(firsts)

    def _match(self, verified: VerifiedLabels) -> None:
        """Find the labels' events. One that has not come yet is waited for."""
        rows, events = self._memory.recall(verified)
        if events:
            self._accept(events, verified.take(rows), is_taught=False)
        if len(rows) < len(verified.keys):
            self._memory.hold(verified.take(np.delete(np.arange(len(verified.keys)), rows)))

    def _accept(self, events: KeptEvents, verified: VerifiedLabels, *, is_taught: bool) -> None:
        """Take in a verified label for each of these events, which the evaluator has counted."""
        chance = np.where(np.isnan(verified.chance), events.chance, verified.chance)
        audits, numbers = np.flatnonzero(verified.is_audit), events.batch.origins.events
        self._counts["used"] += len(audits)
        self._counts["corrections"] += len(chance) - len(audits)
        self._counts["answered"] += int(np.isfinite(events.chance[audits]).sum())
        if len(audits):
            batch, predictions, _ = events.take(audits)
            self._count_audits(batch, predictions, verified.label.take(audits), chance[audits])
            self._widen(numbers[audits].tolist())
        if not is_taught:
            batch = events.batch._replace(
                labels=events.batch.labels._replace(audited=verified.label)
            )
            teachable = KeptEvents(batch, events.predictions, chance)
            self._schedule.add(teachable, np.maximum(verified.numbers, numbers))

    def _widen(self, events: list[int]) -> None:
        ends = self._span + events
        self._span = [min(ends), max(ends)] if ends else []

    def due_for_teaching(self, *, is_last: bool = False) -> LabelledBatch | None:
        """Events that were learned before, with the verified labels that are due."""
        if not (self._schedule.has_waiting and (is_last or self._schedule.is_due)):
            return None
        events = self._schedule.take()
        self._suspects.remove(events.origins.events)
        return events

    def pass_over(self, rows: int) -> None:
        """Count rows that are not reviewed."""
        self._schedule.rows += rows

    def review(
        self,
        observation: Observation,
        suspects: Suspects | None,
        uncertainty: Callable[[], Floats],
        outputs: Outputs,
    ) -> None:
        """Take in rows that were just taught: their own audits, their suspects, and the draw."""
        batch, labels, numbers = (
            observation.batch,
            observation.batch.labels,
            observation.batch.origins.events,
        )
        self.pass_over(len(numbers))
        events = KeptEvents(batch, observation.predictions, np.full(len(numbers), np.nan))
        is_checked = labels.audited.present | labels.corrected.present
        if len(checked := np.flatnonzero(is_checked)):
            own, no_keys = events.take(checked), np.zeros(len(checked), np.uint64)
            _, audited, _, corrected = own.batch.labels
            verified = VerifiedLabels.of(no_keys, audited, corrected, own.chance, 0 * checked)
            self._accept(own, verified, is_taught=True)
        self.note(suspects, outputs, numbers[checked])
        self._last_event = max(self._last_event, int(numbers.max(initial=0)))

        rate = self._options.simulate_audits or self._options.audit_rate
        rate = rate or DEFAULT_RATE * outputs.wants(queue.OUTPUT)
        has_label, before = labels.seen.present, self._labelled
        self._labelled += int(np.count_nonzero(has_label))
        if not (rate or self._memory.early or self._keeps(batch.origins)):
            return
        deviation = uncertainty()
        if len(rows := np.flatnonzero(has_label & ~is_checked & ~np.isnan(deviation))):
            places, events = (before + np.cumsum(has_label))[rows], events.take(rows)
            if rate:
                self._draw(events, deviation[rows], places, rate, outputs)
            self._keep(events, places, suspects)

    def note(self, suspects: Suspects | None, outputs: Outputs, checked: Ints = _NO_EVENTS) -> None:
        """List and write suspects. Those of the `checked` events are not listed."""
        if suspects is None:
            return
        self._suspects.add(suspects, checked)
        if outputs.wants("suspects"):
            origins = suspects.origins
            columns = {"event": origins.events, **suspects.columns, "record": Contents(origins)}
            outputs.write("suspects", origins, columns)

    def _draw(
        self, events: KeptEvents, uncertainty: Floats, places: Ints, rate: float, outputs: Outputs
    ) -> None:
        is_drawn, chance = self._chooser.draw(uncertainty, places, rate)
        if not len(rows := np.flatnonzero(is_drawn)):
            return
        events, is_simulated = (
            events._replace(chance=chance).take(rows),
            bool(self._options.simulate_audits),
        )
        ids, true = _ids(events.batch.origins, places[rows]), events.batch.labels.true
        self._counts["queued"] += len(rows)
        if not is_simulated or outputs.wants(queue.OUTPUT):
            newest = queue.write_queue(events, ids, self._target, self._names.audit_label, outputs)
            self._queue = (self._queue + newest * (not is_simulated))[-queue.LISTED :]
        is_answered = true.present & is_simulated
        if len(waiting := np.flatnonzero(~is_answered)):
            self._memory.queued.put(ids.keys[waiting], self._memory.pack(events.take(waiting)))
        if len(answered := np.flatnonzero(is_answered)):
            verified = VerifiedLabels(ids.keys, true, events.chance, 0 * rows)
            self._accept(events.take(answered), verified.take(answered), is_taught=False)

    def _keep(self, events: KeptEvents, places: Ints, suspects: Suspects | None) -> None:
        """Keep events for late answers, and give any that were answered ahead their answers."""
        origins, memory = events.batch.origins, self._memory
        if not (self._keeps(origins) or memory.early):
            return
        ids = _ids(origins, places)
        if self._keeps(origins):
            memory.keep(events, ids)
            if suspects and self._options.correction_label:
                rows = np.flatnonzero(np.isin(origins.events, suspects.origins.events))
                memory.suspects.put(ids.keys[rows], memory.pack(events.take(rows)))
        if memory.early:
            found, verified = memory.held_for(ids.keys)
            if len(rows := np.flatnonzero(found)):
                if not self._keeps(origins):
                    memory.keep(events.take(rows), ids.take(rows))
                self._match(verified)

    def _keeps(self, origins: Origins) -> bool:
        return self._keeping == "all" or (self._keeping == "with ids" and bool(origins.ids))

    def suspects(self) -> list[Row]:
        return self._suspects.report()

    def audit_counts(self, set_aside: int) -> AuditCounts:
        """Audits that the evaluator has `set_aside` count as corrections."""
        memory, counts = self._memory, self._counts
        memory.recent.pack_all()
        is_waiting = memory.queued.has(Ids.of([row["id"] for row in self._queue]).keys)
        unmatched = len(memory.early) + memory.early.evicted
        return AuditCounts(
            used=counts["used"] - set_aside,
            queued=counts["queued"],
            answered=counts["answered"],
            waiting=len(memory.queued),
            expired=memory.queued.evicted,
            unmatched=unmatched,
            repeated=counts["repeated"],
            corrections=counts["corrections"] + set_aside,
            forgotten=memory.recent.forgotten if unmatched else 0,  # else none was missed
            queue=opened(list(compress(self._queue, is_waiting))),
        )

    def notices(self, counts: AuditCounts) -> Iterator[Notice]:
        more = f"{mention('audit_memory')} keeps more"
        if counts["unmatched"]:
            is_full = bool(counts["forgotten"] or counts["expired"])
            yield Notice(
                "audits_unmatched",
                f"{counts['unmatched']:,} audits or corrections match no event. "
                + f"Its event may have been forgotten: {more}. " * is_full
                + "Check that both sides spell ids alike.",
            )
        if counts["expired"]:
            text = f"{counts['expired']:,} queued events were never answered in time: {more}."
            yield Notice("audits_expired", text)
        if counts["used"] >= LEAST_AUDITS:
            first, last = self._span
            if last - first < _LEAST_SPAN * self._last_event:
                yield Notice(
                    "audits_of_one_stretch",
                    f"The audits cover only events {first:,} to {last:,} of {self._last_event:,}. "
                    "The estimates take the label errors of the other events to be like theirs.",
                )
        if self._options.simulate_audits and counts["waiting"]:
            yield Notice(
                "audits_not_simulated",
                f"{mention('simulate_audits')} could not answer {counts['waiting']:,} events, "
                f"which have no {self._names.true_label!r}.",
            )

    def state(self) -> State:
        opened(self._queue)
        return {**super().state(), "chooser": self._chooser.state(), "memory": self._memory.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._chooser.restore(state["chooser"])
        if state["memory"]:
            self._memory.restore(state["memory"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self._widen([event for part in parts for event in part._span])


def without_events(state: State) -> State:
    """A reviewer's state without the contents of any event."""
    suspects = {"rows": without_records(state["suspects"]["rows"])}
    schedule: State = {**state["schedule"], "numbers": [], "waiting": None}
    return {**state, "suspects": suspects, "schedule": schedule, "queue": [], "memory": None}


def _ids(origins: Origins, places: Ints) -> Ids:
    """An event with no id goes by its place among the labelled ones, which no answer shifts."""
    if not origins.ids:
        return Ids.of(places.tolist())
    ids = origins.ids(np.arange(len(places)))
    if ids.present.all():
        return ids
    pairs = zip(ids.tolist(), places.tolist(), strict=True)
    return Ids.of([place if id_ is None else id_ for id_, place in pairs])
