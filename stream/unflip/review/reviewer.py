"""What a job hands to people to check, and what it does with their answers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from unflip.batches import (
    PASSED_OVER,
    Column,
    LabelColumn,
    LabelledBatch,
    LateAnswers,
    Observation,
    Outputs,
    Predictions,
)
from unflip.columns import Values
from unflip.evaluation.audits import LEAST_AUDITS
from unflip.join.packer import Packer
from unflip.options.declaring import mention
from unflip.options.review import DEFAULT_RATE, ReviewOptions
from unflip.origins import Origins
from unflip.review import queue
from unflip.review.answers import AnswerBook
from unflip.review.context import Contents, without_records
from unflip.review.listing import Listing
from unflip.review.memory import BOOK_SHARE, SAMPLE_SHARE, EventMemory, Keeping, KeptEvents
from unflip.review.numbering import RecentPlaces, named
from unflip.review.returns import AnswerScreen
from unflip.review.sample import EventSample
from unflip.review.schedule import TeachingSchedule
from unflip.review.similar import SimilarEvents
from unflip.review.suspects import Suspects, WorstSuspects
from unflip.review.verified import Provenance, VerifiedLabels
from unflip.review.vocabulary import answer_words
from unflip.schema import Roles
from unflip.state import Alignment, Declared, Kept, Largest, Nested, State, Summed
from unflip.store.ids import Id, Ids
from unflip.store.packed import Packed
from unflip.summary import AuditCounts, Notice, Row
from unflip.summary.review import Word
from unflip.targets.base import Target
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.errors import InputError
from unflip_records.objects import from_objects

_MEBIBYTE = 1 << 20
_NO_EVENTS = np.empty(0, np.int64)
_LEAST_SPAN = 0.5  # of the stream, that audits should cover
_RESERVE = 300  # events that a stored job with no queue keeps for the review page


class ReviewSettings(Protocol):
    """The options of other groups that the review reads."""

    @property
    def kind(self) -> str: ...
    @property
    def learner(self) -> str: ...
    @property
    def inject(self) -> str | None: ...
    @property
    def audit_label(self) -> str: ...
    @property
    def true_label(self) -> str: ...
    @property
    def seed(self) -> int: ...


class AuditCounter(Protocol):
    """Where audits count, and where one that is changed is taken off."""

    def __call__(
        self,
        batch: LabelledBatch,
        predictions: Predictions,
        true: LabelColumn,
        chance: Floats,
        *,
        is_withdrawn: bool = False,
    ) -> None: ...


class ReviewScope(NamedTuple):
    """Which answers may still come, given how the job is run."""

    keeping: Keeping
    is_stored: bool = False  # in a state folder, which `unflip review` may open
    has_page: bool = False  # the review page is served, and needs a queue
    amends_at_end: bool = False  # inferred labels wait, so a verified one needs no further row
    lists_suspects: bool = True  # somebody may ask for more of them than the summary shows


class Reviewer(Declared):
    """Lists suspects, queues events for audit, and takes in verified labels.

    Every verified label passes `_accept`, whichever way it came. From there an audit goes to
    `count_audits`, and one that the learner has not had waits in the schedule.
    """

    _counts: Summed[dict[str, int]]
    _labelled: Summed[int] = 0
    _last_event: Largest[int] = 0  # that the figures cover
    _span: Kept[list[int]]  # the first and last event that was audited
    logged: Kept[int] = 0  # lines of the review page's log that were taken in
    _schedule: Nested[TeachingSchedule]
    _suspects: Nested[WorstSuspects]
    _similar: Nested[SimilarEvents | None] = None

    def __init__(
        self,
        options: ReviewOptions,
        names: ReviewSettings,
        target: Target,
        packer: Packer,
        scope: ReviewScope,
        count_audits: AuditCounter,
    ) -> None:
        budgets = "simulate_audits", "audit_rate", "audit_count"
        if len(given := [mention(name) for name in budgets if getattr(options, name)]) > 1:
            raise InputError(f"{given[0]} sets the number of audits. Leave out {given[1]}.")
        self._options, self._names, self._target = options, names, target
        self._scope, self._count_audits, self._packer = scope, count_audits, packer
        limit = int(options.audit_memory * _MEBIBYTE)
        self._sample = (
            EventSample(options.audit_count, names.seed, 1 << 62)
            if options.audit_count
            else EventSample(_RESERVE * scope.is_stored, names.seed, int(limit * SAMPLE_SHARE))
        )
        self._memory = EventMemory(packer, limit, self._sample.events)
        self._schedule = TeachingSchedule(self._memory)
        # A suspect that is answered leaves the list, and the next one must then be at hand.
        may_leave = scope.keeping == "all" or options.simulate_audits
        self._suspects = WorstSuspects(is_brief=not (scope.lists_suspects or may_leave))
        self._chooser, self._span, self._places = queue.Chooser(names.seed), [], RecentPlaces()
        self._young_chooser = queue.Chooser(names.seed)
        self._counts = dict.fromkeys(("used", "queued", "answered", "corrections"), 0)
        self._suspects_lag = names.kind == "multilabel"  # until their mini-batch is learned
        # NMLD's suspects come after their features have gone, and an outside model has its own.
        if names.learner not in ("nmld", "outside"):
            self._similar = SimilarEvents()
        self.book = AnswerBook(target, packer.labels, int(limit * BOOK_SHARE))
        self.screen, self.new_labels = AnswerScreen(options, target), options.new_labels
        self.kind, self.words = names.kind, answer_words(target)
        self.listing = Listing(self._memory, self._sample, self._suspects, target)
        self.expected = np.empty(0, np.uint64)  # keys of events that answers are known to come for
        self.on_verified: Callable[[Ints, VerifiedLabels], None] | None = None  # by event number

    def max_rows(self, most: int, answers: Ints) -> int:
        """The rows that the next batch may hold, so that it ends where verified labels are due."""
        is_waiting = len(answers) or self._schedule.has_waiting or self._memory.early
        if is_waiting or self._options.simulate_audits:
            return min(most, self._schedule.max_rows(answers))
        return most

    def answer(self, late: LateAnswers, rows: Ints, *, are_newest: bool) -> None:
        """Take in some verified labels that came apart from their events.

        `are_newest` says that no event row follows the last of them.
        """
        if not (len(rows) and late.origins.ids):
            return
        ids, labels, numbers = late.origins.ids(rows), late.labels.take(rows), late.origins.events
        given_by = self.screen.provenance(numbers[rows])
        chance = np.array([it.chance for it in given_by])
        verified = VerifiedLabels.of(
            ids.keys, labels.audited, labels.corrected, chance, numbers[rows]
        )
        self._enter(verified, ids.tolist(), given_by)
        if are_newest:
            self._schedule.note_answers()

    def answer_from_log(self, lines: Sequence[Row]) -> None:
        """Take in those lines of the review page's log that are new."""
        lines, self.logged = lines[self.logged :], len(lines)
        label = self.read_answers(
            [it.get("audit_label", it.get("correction_label")) for it in lines]
        )
        rows = np.flatnonzero(label.present)
        lines = [lines[row] for row in rows.tolist()]
        ids, chance = [it["id"] for it in lines], np.array([it["chance"] for it in lines], float)
        given_by = [
            Provenance(it["reviewer"], np.nan, "withdrawn" in it, "settles" in it) for it in lines
        ]
        numbers = np.full(len(rows), self._last_event + 1)
        if lines:
            verified = VerifiedLabels(Ids.of(ids).keys, label.take(rows), chance, numbers)
            self._enter(verified, ids, given_by)

    def read_answers(self, words: Sequence[Word]) -> LabelColumn:
        """Labels from the user's words for them. One that cannot be read is absent."""
        name = self._names.audit_label
        records = from_objects([{} if word is None else {name: word} for word in words])
        labels = self._target.read(records, Roles(audit_label=(name,)).fields_of(records.fields))
        audited: LabelColumn = labels.audited
        return audited

    def _enter(
        self,
        verified: VerifiedLabels,
        ids: Sequence[Id],
        given_by: Sequence[Provenance],
        *,
        is_taught: bool = False,
    ) -> None:
        """Put answers in the book, and act on each label that now stands in another's place."""
        with self.listing.lock:
            for rows in verified.runs():
                run = slice(rows[0], rows[-1] + 1)
                standing = self.book.enter(verified.take(rows), ids[run], given_by[run])
                self._match(self._revise(standing), is_taught=is_taught)

    def _revise(self, verified: VerifiedLabels) -> VerifiedLabels:
        """Replace the labels of events that had one accepted. Return the labels of other events."""
        memory = self._memory
        found, events, old = memory.unsettle(verified)
        if events and old:
            new = verified.take(np.flatnonzero(found))._replace(chance=old.chance)
            if len(rows := np.flatnonzero(old.label.present)):
                self._count(events.take(rows), old.take(rows), sign=-1)
            if len(rows := np.flatnonzero(new.label.present)):
                self._accept(events.take(rows), new.take(rows), is_taught=False, is_revised=True)
            is_gone = ~new.label.present
            if self.on_verified and len(rows := np.flatnonzero(is_gone)):
                self.on_verified(events.batch.origins.events[rows], new.take(rows))
            waits_again = is_gone & new.is_audit & np.isfinite(events.chance)
            if len(rows := np.flatnonzero(waits_again)):
                memory.queued.put(new.keys[rows], memory.pack(events.take(rows)))
            if len(rows := np.flatnonzero(~waits_again)):
                memory.settle(events.take(rows), new.take(rows))
        memory.early.take(verified.keys[~found & ~verified.label.present])
        return verified.take(np.flatnonzero(~found & verified.label.present))

    def _match(self, verified: VerifiedLabels, *, is_taught: bool = False) -> None:
        """Find the labels' events. One that has not come yet is waited for."""
        if not len(verified.keys):
            return
        listed = {} if verified.is_audit.all() else self.listing.suspect_events()
        rows, events = self._memory.recall(verified, listed)
        if events:
            found = verified.take(rows)
            found = found._replace(
                chance=np.where(np.isnan(found.chance), events.chance, found.chance)
            )
            self._accept(events, found, is_taught=is_taught)
            self._memory.settle(events, found)
        if len(rows) < len(verified.keys):
            ahead = verified.take(np.delete(np.arange(len(verified.keys)), rows))
            self._memory.hold(ahead)
            is_young, packed = self._memory.young.get(ahead.keys)
            if packed.rows:
                ahead = ahead.take(np.flatnonzero(is_young))
                self._teach_later(self._memory.unpack(packed), ahead, as_correction=True)

    def _accept(
        self,
        events: KeptEvents,
        verified: VerifiedLabels,
        *,
        is_taught: bool,
        is_revised: bool = False,
    ) -> None:
        """Take in a verified label for each of these events, which the evaluator has counted.

        A revised one teaches as a correction, since the learner has had that event's audit.
        """
        numbers = events.batch.origins.events
        self._count(events, verified, sign=1)
        self._widen(numbers[verified.is_audit].tolist())
        if self.on_verified:
            self.on_verified(numbers, verified)
        if not is_taught:
            self._teach_later(events, verified, as_correction=is_revised)

    def _teach_later(
        self, events: KeptEvents, verified: VerifiedLabels, *, as_correction: bool
    ) -> None:
        labels, numbers = events.batch.labels, events.batch.origins.events
        batch = events.batch._replace(labels=labels._replace(audited=verified.label))
        chance = np.zeros(len(numbers)) if as_correction else verified.chance
        teachable = KeptEvents(batch, events.predictions, chance)
        self._schedule.add(teachable, np.maximum(verified.numbers, numbers))

    def _count(self, events: KeptEvents, verified: VerifiedLabels, *, sign: int) -> None:
        """Once a stream has labels, an audit of an event that has none only teaches."""
        is_judged = events.batch.labels.seen.present | (not self._labelled)
        audits = np.flatnonzero(verified.is_audit & is_judged)
        self._counts["used"] += sign * len(audits)
        self._counts["corrections"] += sign * (len(verified.keys) - len(audits))
        self._counts["answered"] += sign * int(np.isfinite(events.chance[audits]).sum())
        if len(audits):
            (batch, predictions, _), (_, label, chance, _) = (
                events.take(audits),
                verified.take(audits),
            )
            self._count_audits(batch, predictions, label, chance, is_withdrawn=sign < 0)

    def _widen(self, events: list[int]) -> None:
        ends = self._span + events
        self._span = [min(ends), max(ends)] if ends else []

    def due_for_teaching(self, outputs: Outputs, *, is_last: bool = False) -> LabelledBatch | None:
        """Events that were learned before, with the verified labels that are due."""
        if not (self._schedule.has_waiting and (is_last or self._schedule.is_due)):
            return None
        with self.listing.lock:
            events = self._schedule.take()
            self._suspects.remove(events.origins.events)
        if (
            not self._scope.amends_at_end
            and self.kind == "multiclass"
            and outputs.wants("inferred")
        ):
            numbers, sure = events.origins.events, np.ones(len(events.weight))
            label = self._target.words(events.labels.audited, numbers)
            columns = {"label": label, "confidence": sure, "calibrated": sure > 0, "event": numbers}
            outputs.write("inferred", events.origins, columns)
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
        batch, labels = observation.batch, observation.batch.labels
        numbers, has_label = batch.origins.events, labels.seen.present
        self.pass_over(len(numbers))
        places = self._labelled + np.cumsum(has_label)
        if not self._labelled and has_label.any():  # see `_count`
            self._counts["corrections"] += self._counts["used"]
            self._counts["used"] = 0
        self._labelled += int(np.count_nonzero(has_label))
        judged = numbers[has_label if self._labelled else observation.is_first]
        self._last_event = max(self._last_event, int(judged.max(initial=0)))
        keeps = self._keeps(batch.origins)
        self._suspects.is_brief &= not keeps
        if self._suspects_lag and self._scope.is_stored:
            self._packer.labels.pack(labels.seen)  # numbers tags in order, whichever rows are kept
        batch = batch._replace(origins=named(batch.origins, lambda at: places[at] * has_label[at]))
        drawn = observation.audit_chance
        drawn = np.zeros(len(numbers)) if drawn is None else drawn
        events = KeptEvents(batch, observation.predictions, np.where(drawn > 0, drawn, np.nan))
        is_checked, is_new = labels.audited.present | labels.corrected.present, observation.is_new
        suspects = self._with_similar(observation, suspects, numbers[is_checked], outputs)
        with self.listing.lock:
            if len(ended := np.flatnonzero(drawn > 0)):
                self._requeue(events.take(ended))
            if len(checked := np.flatnonzero(is_checked)):
                self._accept_own(events.take(checked), has_ids=bool(observation.batch.origins.ids))
            rate, rows = self._rate(outputs), np.flatnonzero(has_label & is_new & ~is_checked)
            is_wanted = (
                rate or keeps or self._sample.size or self._memory.early or len(self.expected)
            )
            if len(rows) and is_wanted:
                unchecked = events.take(rows)
                if rate and len(new := rows[drawn[rows] == 0]):
                    self._draw(events.take(new), uncertainty()[new], places[new], rate, outputs)
                elif self._sample.size and not rate:
                    pack = partial(self._pack, unchecked)
                    self._sample.offer(places[rows], lambda at: _ids(unchecked, at).keys, pack)
                self._keep(unchecked, is_kept=keeps)
            if not (observation.batch.origins.ids and self._suspects_lag):
                self._places.add(numbers[has_label & is_new], places[has_label & is_new])
            self.note(suspects, outputs, numbers[checked], events.take(np.flatnonzero(is_new)))
            self._places.trim(keeps_latest=self._suspects_lag)

    def _with_similar(
        self, observation: Observation, suspects: Suspects | None, checked: Ints, outputs: Outputs
    ) -> Suspects | None:
        """Look up the neighbours of those suspects that will be listed or written."""
        if self._similar is None:
            return suspects
        events = observation.batch
        labelled = events.labels.seen.present & observation.is_new
        numbers, shown, asked, which = events.origins.events, _NO_EVENTS, _NO_EVENTS, _NO_EVENTS
        if suspects:
            shown = np.arange(len(suspects.doubt))
            if not outputs.wants("suspects"):
                shown = self._suspects.entering(suspects, checked)
            if len(shown):
                order = np.lexsort((~labelled, numbers))  # an event with a late label comes twice
                places = np.searchsorted(numbers, suspects.origins.events[shown], sorter=order)
                asked, which = np.unique(order[places], return_inverse=True)

        def words(rows: Ints) -> list[Word]:
            # A late label is spelled only after its event. An injected one may not be yet.
            as_of = numbers[rows] if self._names.inject else np.full(len(rows), 1 << 62)
            return list(self._target.words(events.labels.seen.take(rows), as_of).tolist())

        found = self._similar.update(events, labelled, asked, words)
        if not (suspects and len(shown)):
            return suspects
        similar: list[list[Row] | None] = [None] * len(suspects.doubt)
        for suspect, at in zip(shown.tolist(), which.tolist(), strict=True):
            similar[suspect] = found[at]
        return suspects._replace(details={**suspects.details, "similar": Values(similar)})

    def _accept_own(self, events: KeptEvents, *, has_ids: bool) -> None:
        """Verified labels that came on their events. Only a named reviewer's go into the book."""
        _, audited, _, corrected = events.batch.labels
        ids, numbers = _ids(events), events.batch.origins.events
        verified = VerifiedLabels.of(ids.keys, audited, corrected, events.chance, numbers)
        if self._options.reviewer and has_ids and self._scope.keeping != "none":
            self._memory.expected.put(ids.keys, self._memory.pack(events))
            self._enter(verified, ids.tolist(), self.screen.provenance(numbers), is_taught=True)
        else:
            self._accept(events, verified, is_taught=True)

    def _rate(self, outputs: Outputs) -> float:
        options = self._options
        has_queue = outputs.wants(queue.OUTPUT) or self._scope.has_page
        default = DEFAULT_RATE * (has_queue and not options.audit_count)
        return options.simulate_audits or options.audit_rate or default

    def _pack(self, events: KeptEvents, rows: Ints) -> Packed:
        return self._memory.pack(events.take(rows))

    def note(
        self,
        suspects: Suspects | None,
        outputs: Outputs,
        checked: Ints = _NO_EVENTS,
        events: KeptEvents | None = None,
    ) -> None:
        """List and write suspects, which may be among `events`. The `checked` are not listed."""
        if suspects is None or not len(suspects.doubt):
            return
        origins, options, scope = suspects.origins, self._options, self._scope
        if scope.keeping != "none":  # a worker does not know an event's place in the whole log
            origins = named(origins, self._places.of(origins.events))
        pack = partial(self._memory.packed_suspects, None if self._suspects_lag else events)
        is_written = outputs.wants("suspects")
        with self.listing.lock:
            kept = pack if scope.is_stored else None
            self._suspects.add(suspects._replace(origins=origins), checked, kept)
            if origins.ids and (options.names_corrections or (is_written and scope.is_stored)):
                self._memory.keep_suspects(origins, pack(origins))
        if is_written:
            columns: dict[str, Column] = {
                options.correction_label: Values([None] * len(origins.events)),
                "event": origins.events,
                **suspects.columns,
                "record": Contents(origins),
            }
            outputs.write("suspects", origins, columns)

    def _draw(
        self, events: KeptEvents, uncertainty: Floats, places: Ints, rate: float, outputs: Outputs
    ) -> None:
        is_drawn, chance = self._chooser.draw(uncertainty, places, rate)
        if len(rows := np.flatnonzero(is_drawn)):
            self._enqueue(events._replace(chance=chance).take(rows), outputs)

    def draw_young(
        self,
        batch: LabelledBatch,
        predictions: Predictions,
        is_young: Flags,
        uncertainty: Callable[[], Floats],
        outputs: Outputs,
    ) -> Floats:
        """Draw among events that were just scored, and now wait for a report.

        Return the `Observation.audit_chance` of each row, to come back when its wait has ended.
        An answer teaches at once, and counts then, since it is judged beside the report.
        """
        noted, rate, rows = np.zeros(len(is_young)), self._rate(outputs), np.flatnonzero(is_young)
        if not (rate and len(rows) and batch.origins.ids):
            return noted
        keys = batch.origins.ids(rows).keys
        rows, keys = rows[keys != 0], keys[keys != 0]
        is_drawn, chance = self._young_chooser.draw(uncertainty()[rows], keys.view(np.int64), rate)
        noted[rows] = np.where(is_drawn, chance, PASSED_OVER)
        if is_drawn.any():
            events = KeptEvents(batch, predictions, noted).take(rows[is_drawn])
            with self.listing.lock:
                self._hand_out(events, outputs)
                self._memory.young.put(keys[is_drawn], self._memory.pack(events))
        return noted

    def note_answered(self, batch: LabelledBatch) -> None:
        """Take young events off the queue if they have an audit, which waits with them."""
        rows = np.flatnonzero(batch.labels.audited.present)
        if len(rows) and batch.origins.ids:
            with self.listing.lock:
                self._memory.young.take(batch.origins.ids(rows).keys)

    def _requeue(self, events: KeptEvents) -> None:
        """Give drawn events, whose wait has ended, their labels. They are like any queued now."""
        memory, labels = self._memory, events.batch.labels
        is_kept, packed = memory.young.take(_ids(events).keys)
        if packed.rows:  # as they were queued, with their contents
            kept, final = memory.unpack(packed), labels.take(np.flatnonzero(is_kept))
            kept = kept._replace(batch=kept.batch._replace(labels=final))
            if len(rows := np.flatnonzero(~final.audited.present)):
                self._await_answers(kept.take(rows))

    def draw_last(self, outputs: Outputs) -> None:
        """The log has ended, so the events of `audit_count` are known. Queue them."""
        held = self._sample.events
        if self._options.audit_count and len(held):
            with self.listing.lock:
                events = self._memory.unpack(held.take(held.keys())[1])
                chance = np.full(len(events.chance), self._sample.chance)
                self._enqueue(events._replace(chance=chance), outputs)

    def _enqueue(self, events: KeptEvents, outputs: Outputs) -> None:
        self._hand_out(events, outputs)
        self._await_answers(events)

    def _hand_out(self, events: KeptEvents, outputs: Outputs) -> None:
        self._counts["queued"] += len(events.chance)
        queue.write_queue(events, self._target, self._names.audit_label, outputs)

    def _await_answers(self, events: KeptEvents) -> None:
        keys, true = _ids(events).keys, events.batch.labels.true
        is_answered = true.present & bool(self._options.simulate_audits)
        if len(waiting := np.flatnonzero(~is_answered)):
            self._memory.queued.put(keys[waiting], self._pack(events, waiting))
        if len(answered := np.flatnonzero(is_answered)):
            verified = VerifiedLabels(keys, true, events.chance, np.zeros(len(keys), np.int64))
            self._accept(events.take(answered), verified.take(answered), is_taught=False)

    def _keep(self, events: KeptEvents, *, is_kept: bool) -> None:
        """Keep events for late answers, and give any that were answered ahead their answers."""
        memory = self._memory
        if not (is_kept or memory.early or len(self.expected)):
            return
        ids = _ids(events)
        if is_kept:
            memory.keep(events, ids)
        found, verified = memory.held_for(ids.keys) if memory.early else (False, None)
        if len(rows := np.flatnonzero(found | np.isin(ids.keys, self.expected))):
            memory.expected.put(ids.keys[rows], self._pack(events, rows))
        if verified:
            self._match(verified)

    def _keeps(self, origins: Origins) -> bool:
        keeping, is_stored = self._scope.keeping, self._scope.is_stored
        if keeping == "with ids":
            return bool(origins.ids) or (self._suspects_lag and is_stored)
        return keeping == "all"

    def suspects(self) -> list[Row]:
        return self._suspects.report()

    @property
    def suspect_count(self) -> int:
        return self._suspects.found

    def audit_counts(self, set_aside: int) -> AuditCounts:
        """Audits that the evaluator has `set_aside` count as corrections."""
        memory, counts = self._memory, self._counts
        with self.listing.lock:
            young = len(memory.unanswered_young())
            unmatched = len(memory.early) + memory.early.evicted - (len(memory.young) - young)
            forgotten = memory.recent.count_forgotten() if unmatched else 0  # else none was missed
        waiting, expired = len(memory.queued) + young, memory.queued.evicted + memory.young.evicted
        return AuditCounts(
            used=counts["used"] - set_aside,
            queued=counts["queued"],
            answered=counts["answered"],
            pending=max(counts["queued"] - counts["answered"] - waiting - expired, 0),
            waiting=waiting,
            expired=expired,
            unmatched=unmatched,
            repeated=self.book.repeated,
            corrections=counts["corrections"] + set_aside,
            forgotten=forgotten,
            queue=self.listing.queue(queue.LISTED, is_short=True),
            **self.book.report(),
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
        if counts["disputed"]:
            yield Notice(
                "reviewers_disagree",
                f"Reviewers disagree on {counts['disputed']:,} of {counts['compared']:,} events "
                "that several have answered. The commonest answer counts, or on a tie one drawn "
                "by lot. Settle them on the review page, or in a row with `settles` set to true.",
            )
        if counts["used"] >= LEAST_AUDITS:
            first, last = self._span
            if last - first < _LEAST_SPAN * self._last_event:
                yield Notice(
                    "audits_of_one_stretch",
                    f"The audits cover only events {first:,} to {last:,} of {self._last_event:,}. "
                    "The estimates take the label errors of the other events to be like theirs.",
                )
        if self._options.simulate_audits and (unanswered := len(self._memory.queued)):
            yield Notice(
                "audits_not_simulated",
                f"{mention('simulate_audits')} could not answer {unanswered:,} events, "
                f"which have no {self._names.true_label!r}.",
            )

    def _unmerged(
        self,
    ) -> dict[str, queue.Chooser | EventMemory | EventSample | AnswerBook | RecentPlaces]:
        """The parts that workers never change."""
        return {
            "chooser": self._chooser,
            "young_chooser": self._young_chooser,
            "memory": self._memory,
            "sample": self._sample,
            "book": self.book,
            "places": self._places,
        }

    def state(self) -> State:
        with self.listing.lock:
            return {
                **super().state(),
                "queue": self.listing.older,
                **{name: it.state() for name, it in self._unmerged().items()},
            }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.listing.older = state.get("queue", [])
        for name, part in self._unmerged().items():
            if state[name]:
                part.restore(state[name])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self._widen([event for part in parts for event in part._span])


def without_events(state: State) -> State:
    """A reviewer's state without the contents of any event."""
    suspects = {
        "found": state["suspects"]["found"],
        "rows": without_records(state["suspects"]["rows"]),
    }
    schedule: State = {**state["schedule"], "numbers": [], "waiting": None}
    return {
        **state,
        "suspects": suspects,
        "schedule": schedule,
        "queue": [],
        "memory": None,
        "sample": None,
        "similar": None,
    }


def _ids(events: KeptEvents, rows: Ints | None = None) -> Ids:
    ids = events.batch.origins.ids
    assert ids is not None  # see `named`
    return ids(np.arange(len(events.chance)) if rows is None else rows)
