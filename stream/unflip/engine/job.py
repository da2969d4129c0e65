"""One block's way from records to outputs, and all the state that it changes."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, cast

import numpy as np

from unflip.batches import Column, Outputs, TrainingBatch
from unflip.engine import checks
from unflip.engine.censoring import Censoring
from unflip.engine.cleaning import Cleaning, Retained
from unflip.engine.decision import Decision
from unflip.engine.intake import Intake, MergedBlocks
from unflip.engine.ledger import Ledger
from unflip.engine.models import assemble
from unflip.engine.trainer import Trainer
from unflip.evaluation.causes import with_causes
from unflip.evaluation.evaluator import Evaluator
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.features.vocabulary import CAPACITY
from unflip.join.buffer import Arrivals, BatchLimit
from unflip.join.matcher import Join
from unflip.join.packer import Packer
from unflip.join.times import TimeReader
from unflip.join.visits import Visits
from unflip.learners.base import Forested
from unflip.learners.outside.fields import has_named_scores
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.origins import Origins
from unflip.registry import TASKS, resolve
from unflip.review.context import with_context
from unflip.review.memory import Keeping
from unflip.review.returns import cut_sheet
from unflip.review.reviewer import Reviewer, ReviewScope
from unflip.schema import is_named
from unflip.state import Alignment, State, Stateful
from unflip.summary import Features, FieldReading, Metrics, Summary
from unflip.targets.binary import BinaryTarget
from unflip.targets.tag_reader import holds_sets
from unflip_records.arrays import Flags, Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import Records

OPENING_ROWS = 500  # that decide the task
_EMBEDDED_ROWS = 256  # a second or so, after which a run can show progress, save or stop
_STRONGEST = 20  # features in the summary
_OF_LEARNING = ("leak", "sorted", "no_features", "slots_full", "weights_shared")  # warnings


@dataclass(frozen=True)
class Conditions:
    """How a job is fed this time. Unlike its settings, these are not stored."""

    has_label_source: bool = False
    is_shared_out: bool = False  # among workers, which cannot wait for each other's labels
    with_places: bool = False  # an output names places, so events keep theirs while they wait
    may_lack_labels: bool = False  # a table without the label's column is unlabelled events
    is_stored: bool = False  # in a state folder, which `unflip review` may open
    has_page: bool = False  # the review page is served
    retained: Retained = "nothing"  # until the end, for cleaned labels
    amends_at_end: bool = False  # inferred labels are written only then
    lists_suspects: bool = True  # somebody may ask for more of them than the summary shows

    @property
    def keeping(self) -> Keeping:
        """Which events a late audit can come for."""
        return "none" if self.is_shared_out else "all" if self.has_label_source else "with ids"


class Storable(Protocol):
    """A part of a checkpoint."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class NoOutputs:
    """Outputs that take nothing."""

    def wants(self, name: str) -> bool:
        return False

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        """Nobody is listening."""


class Job:
    """Runs blocks of records through encoding, the join, learning and evaluation.

    One thread feeds it. Others may score while they hold `lock`, and then `encoder_lock`.
    """

    def __init__(
        self, settings: Settings, conditions: Conditions = Conditions(), model: Any = None
    ) -> None:
        """`model` stands in for the estimator that the settings would build."""
        self.conditions, self.lock = conditions, threading.RLock()
        self.encoder_lock = threading.Lock()
        self.outputs: Outputs = NoOutputs()
        self.ledger = Ledger()
        self.test_metrics: Metrics | None = None
        self.first_event = 1  # of the ledger's count; a worker's share starts later
        self.is_served = False  # other threads predict with it
        self.on_events: Callable[[Block, Ints], None] | None = None  # with the records' numbers
        self._has_task, self._given_model = False, model
        written = settings.schema.roles, settings.time_format, settings.time_zone
        self.times = TimeReader(*written), TimeReader(*written)  # of the events, and of the labels
        self._begin(settings, model)

    def _begin(self, settings: Settings, model: Any = None) -> None:
        self.model, self.task = assemble(settings, model)
        self.settings = settings
        self.encoder: Encoder = self.model.encoder
        self.decision, self.evaluator = Decision(settings, settings.utility), self.new_evaluator()
        packer, how = Packer(settings.kind, self.encoder, with_places=True), self.conditions
        scope = ReviewScope(
            how.keeping, how.is_stored, how.has_page, how.amends_at_end, how.lists_suspects
        )
        self.reviewer = Reviewer(
            settings, settings, self.task.target, packer, scope, self.evaluator.audit
        )
        is_censored = settings.unlabelled_as_negative or settings.blocked
        self.censoring = Censoring(settings) if is_censored and settings.kind == "binary" else None
        self.trainer = Trainer(
            self.task,
            self.encoder,
            self.decision,
            self.evaluator,
            self.reviewer,
            self.lock,
            is_frozen=settings.frozen,
            explain=settings.explain,
            censoring=self.censoring,
        )
        packer = Packer(settings.kind, self.encoder, with_places=False)
        self.cleaning = Cleaning(how.retained, self.task, self.trainer, self.reviewer, packer)
        self.join = Join(
            settings,
            Packer(settings.kind, self.encoder, with_places=self.conditions.with_places),
            expects_labels=self.conditions.has_label_source,
            has_labeller=bool(settings.schema.roles.labeller),
            visits=Visits.of(settings),
        )

    def new_evaluator(self) -> Evaluator:
        """One that has seen no event."""
        grader = self.task.new_grader()
        if not self.task.target.has_scores:
            grader.leave_out_scores()
        return Evaluator(
            grader,
            self.settings.window,
            segments={
                field: any(is_named(field, name) for name in self.settings.categorical)
                for field in self.settings.segment
            },
            encoder=self.encoder,
            by_time=bool(self.settings.time),
            errors_are_random=self.settings.errors_are_random,
        )

    def block_rows(self) -> int:
        """The most records that a source should give at once."""
        return min(self.task.block_rows(), _EMBEDDED_ROWS if self.settings.embed else sys.maxsize)

    def inputs(self, records: Records, features: Batch, events: Ints, are_events: Flags) -> Batch:
        """What the learner is given for some records: their features, unless it reads more.

        `events` are below 0 for records that are only scored. The others may be late labels.
        """
        if watcher := self.task.watcher:
            return watcher.source.inputs(records, features, events, are_events, self.task.target)
        return features

    def infer_task(self, block: Block, *, is_ahead: bool = False) -> bool:
        """Look at the first labels: take up the task that they call for, or refuse them.

        Say whether there were any. A file is looked into before the job starts.
        """
        self.unpack(block)
        fields = self.encoder.roles.fields_of(block.records.fields)
        has_labels = holds_sets(block.records, fields["label"], self.settings.label[0]) is not None
        has_names = not is_ahead and _has_named_scores(block, self.settings)
        if not (has_labels or fields["votes"] or has_names):
            return False
        if task := self.settings.task is None and task_for(block, self.settings):
            with self.lock:
                self._begin(self.settings.for_task(task), self._given_model)
        self.task.target.infer_task(block, fields, is_ahead=is_ahead)
        if is_ahead:
            self.encoder.fields.look_ahead(block.records)
        self._has_task = True
        return True

    def process(self, block: Block, *, is_labels: bool = False) -> None:
        """Score, learn from or reject each record of `block`."""
        self.process_merged(MergedBlocks.of(block, is_labels=is_labels))

    def process_merged(self, merged: MergedBlocks) -> None:
        """`process` events and labels, in the order in which they came."""
        self._route([self._take_in(*source) for source in self._numbered(merged)])

    def process_all(self, run: Iterable[MergedBlocks]) -> None:
        """`process_merged` each, while another thread encodes the next if the target allows.

        That is as if the two were one block, so it changes no result.
        """
        arrived: list[list[Arrivals]] = []
        with ThreadPoolExecutor(1, "unflip-encoder") as helper:
            try:
                for merged in run:
                    if arrived and not (self.task.target.reads_ahead and merged.events):
                        self._route(arrived.pop())
                    first, *labels = self._numbered(merged)
                    intake = self._open(*first)
                    batch = helper.submit(self._encode, intake)
                    if arrived:
                        self._route(arrived.pop())
                    arrivals = self._close(intake, batch.result())
                    arrived.append([arrivals, *(self._take_in(*it) for it in labels)])
            finally:  # a fault in one block does not undo the one before
                if arrived:
                    self._route(arrived.pop())

    def _numbered(self, merged: MergedBlocks) -> list[tuple[Block, Ints, bool]]:
        """Each block, its records' numbers in the stream, and whether it holds the labels."""
        first = self.first_event + self.ledger.events
        return [
            (block, first + np.flatnonzero(merged.is_label == is_labels), is_labels)
            for block, is_labels in ((merged.events, False), (merged.labels, True))
            if block is not None
        ]

    def _take_in(self, block: Block, numbers: Ints, is_labels: bool) -> Arrivals:
        intake = self._open(block, numbers, is_labels)
        return self._close(intake, self._encode(intake))

    def _open(self, block: Block, numbers: Ints, is_labels: bool) -> Intake:
        sheet = cut_sheet(block, self.encoder.roles)
        if self.on_events and not (is_labels or self.trainer.is_repeat):
            self.on_events(block, numbers)
        self.unpack(block)
        conditions = self.conditions
        has_own_labels = not (conditions.has_label_source or conditions.may_lack_labels)
        if self.first_event + self.ledger.events == 1:
            if has_own_labels:
                checks.check_label_column(block, self.settings)
            if not conditions.has_label_source:
                checks.check_named_columns(block, self.settings)
            if not self._has_task:
                self.infer_task(block)
        with self.lock:
            returns = self.reviewer.screen.screen(block, self.encoder.roles, numbers, sheet)
            parts = self.task.target, self.encoder, self.times[is_labels], self.settings
            return Intake(block, *parts, numbers, is_labels, is_labels or has_own_labels, returns)

    def _encode(self, intake: Intake) -> Batch:
        return intake.encode(self.encoder_lock)

    def _close(self, intake: Intake, batch: Batch) -> Arrivals:
        block = intake.block
        with self.lock:
            step, content = intake.arrivals(batch, self.inputs)
        if self.settings.segment:
            segments = self.evaluator.read_segments(
                block.records, np.flatnonzero(block.records.usable())
            )
            step = step._replace(origins=step.origins._replace(segments=segments))
        if self.conditions.is_shared_out and not content.all():
            row = step.origins.events[content.argmin()] - self.first_event - self.ledger.events
            raise InputError(
                f"{block.where(int(row))} is a late label. Its event may be on another worker, so "
                f"run this job without {mention('workers')} and {mention('scheduler')}."
            )
        self.ledger.count(block, self.encoder.roles, self.outputs)
        if unanswered := intake.returns:
            self.ledger.outcomes["tombstone"] -= unanswered  # rows of the audit queue, left blank
            self.ledger.outcomes["label_only"] += unanswered
        return Arrivals(step, content)

    def _route(self, sources: list[Arrivals]) -> None:
        if self.conditions.is_shared_out:
            self._teach(self.join.at_once(sources[0].events, self._room))
            return
        before = self.join.labels_taken
        lessons = self.join.route(sources, self._room)
        self._teach(with_context(lesson, sources[0].events.origins) for lesson in lessons)
        self.ledger.outcomes["label_only"] += self.join.labels_taken - before
        for source in sources if self.censoring else ():
            self.reviewer.note_answered(source.events)

    def unpack(self, block: Block) -> None:
        block.records = self.encoder.unpack(block.records)

    def pass_time(self, seconds: float, *, is_idle: bool = False) -> None:
        self._teach(self.join.pass_time(seconds, self._room, is_idle=is_idle))

    def finish_pass(self) -> None:
        """The log has ended, so nothing more is worth waiting for."""
        self._teach(self.join.finish(self._room))
        self.flush()

    def flush(self) -> None:
        self.trainer.flush(self.outputs)

    def start_again(self) -> None:
        """Begin another pass, in which only the learning goes on."""
        self.task.target.injected, self.trainer.is_repeat = 0, True
        self.ledger.passes += 1
        self.join.forget_ids()
        self.encoder.fields.forget_values()
        self.outputs = NoOutputs()

    @property
    def _room(self) -> BatchLimit:
        return partial(self.trainer.max_rows, is_served=self.is_served)

    def _teach(self, lessons: Iterable[TrainingBatch]) -> None:
        for lesson in lessons:
            self.trainer.teach(lesson, self.outputs)
            labelled = lesson.events.labels.labelled
            if self.censoring:
                labelled &= ~self.censoring.hidden(lesson)
            is_new = labelled if lesson.is_known is None else labelled & ~lesson.is_known
            self.ledger.count_rows(is_new, lesson.is_first)

    def summary(self, *, solve: bool) -> Summary:
        """All the job's figures. Without `solve`, the slow ones are as they were last found."""
        settings, task, vocabulary = self.settings, self.task, self.encoder.vocabulary
        found, importance = self.evaluator.report(solve=solve), self.trainer.importance
        audits = self.reviewer.audit_counts(found.evidence["set_aside"])
        own = found.own
        own.setdefault("labels", None)
        summary: Summary = {
            "task": settings.kind,
            "learner": settings.learner,
            "frozen": settings.frozen,
            **self.ledger.report(),
            **self.join.figures(),
            "coverage": None,
            **task.target.report(),
            "decision": self.decision.report(task.threshold),
            **found.stream,
            "metrics": {**found.stream["metrics"], "test": self.test_metrics},
            "window": found.window,
            "periods": found.periods,
            "segments": found.segments,
            "weak_segments": found.weak_segments,
            "shifts": self.trainer.shifts.report(),
            **own,
            **task.report(
                solve=solve, has_evidence=own["noise"]["source"] in ("given", "estimated")
            ),
            "audits": {**audits, **found.evidence},
            "suspects": self.reviewer.suspects(),
            "suspect_count": self.reviewer.suspect_count,
            "fields": cast(dict[str, FieldReading], self.encoder.describe()),
            "features": Features(
                slots=len(vocabulary),
                capacity=CAPACITY,
                shared=vocabulary.shared,
                strongest=importance.strongest(_STRONGEST) if importance else None,
            ),
            "forest": task.learner.forest_report() if isinstance(task.learner, Forested) else None,
            "warnings": [],
            "warning_codes": [],
        }
        summary["drift"] = with_causes(summary["drift"], found.rises, summary["shifts"])
        notices = [
            *task.target.notices(),
            *self.ledger.notices(),
            *checks.field_notices(summary["fields"]),
        ]
        if summary["learned"]:
            notices += checks.reading_notices(summary, settings, self.encoder.fields.names)
        notices += *task.notices(), *found.notices, *self.reviewer.notices(audits)
        notices += self.join.notices(summary, summary["events"], settings.id)
        if task.watcher and task.watcher.is_fixed:
            notices = [notice for notice in notices if notice.code not in _OF_LEARNING]
        if self.censoring:
            summary, notices = self.censoring.amend(summary, notices)
        summary["warnings"] = [notice.text for notice in notices]
        summary["warning_codes"] = [notice.code for notice in notices]
        return summary

    def check_outcome(self, source: str, *, may_go_on: bool) -> None:
        """Refuse a job that learned nothing, or never met its positive class, and never will."""
        outcomes, settings, target = self.ledger.outcomes, self.settings, self.task.target
        is_waiting = may_go_on and (outcomes["unlabelled"] or outcomes["label_only"])
        if not (outcomes["learned"] or is_waiting):
            summary, has_source = self.summary(solve=False), self.conditions.has_label_source
            raise checks.nothing_learned(source, settings, summary, has_label_source=has_source)
        if isinstance(target, BinaryTarget) and settings.positive and not may_go_on:
            summary = self.summary(solve=False)
            coverage, delays = summary["coverage"], summary["delays"]
            if not ((coverage and coverage["withheld"]) or (delays and delays["reports"])):
                checks.check_positives(source, settings, summary, target.spellings.listed())

    @property
    def has_loose_ends(self) -> bool:
        """Whether `finish_pass` may have anything to teach."""
        return (
            self.join.is_waiting_on_time
            or self.settings.kind != "binary"
            or bool(self.settings.simulate_audits or self.settings.audit_count)
        )

    def background_work(self) -> Callable[[], None] | None:
        """Something slow that another thread may do, to improve later summaries."""
        return self.task.background_work()

    def _merged_parts(self) -> dict[str, Stateful]:
        """Those that all take in the workers' in the same way, the model first."""
        parts: dict[str, Stateful] = {
            "learner": self.task.learner,
            "decision": self.decision,
            "task": self.task,
            "evaluation": self.evaluator,
            "shifts": self.trainer.shifts,
            "review": self.reviewer,
        }
        if self.censoring:
            parts["censoring"] = self.censoring
        return (
            {**parts, "importance": self.trainer.importance} if self.trainer.importance else parts
        )

    def _parts(self) -> dict[str, Storable]:
        own: dict[str, Storable] = {"encoder": self.encoder, "target": self.task.target}
        own["event_times"], own["label_times"] = self.times
        if self.join.visits:
            own["visits"] = self.join.visits
        return {**own, **self._merged_parts(), "join": self.join, "ledger": self.ledger}

    def state(self) -> State:
        parts = {name: it.state() for name, it in self._parts().items()}
        return {"settings": self.settings.state(), **parts}

    def restore(self, state: State) -> None:
        """A part that the state lacks stays as it is."""
        for name, it in self._parts().items():
            if name in state:
                it.restore(state[name])
        self._has_task = True

    def carry_on(self, state: State) -> None:
        """As a new job from a stored one: take over the events that still wait for a report."""
        if self.censoring:
            self.censoring.start_trained()
        is_alike = bool(state["settings"]["time"]) == bool(self.settings.time)
        if self.join.visits and "visits" in state and is_alike:
            self.join.visits.restore(state["visits"])
            if not self.conditions.is_shared_out:
                self.join.carry_on(state["join"])

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in jobs that each began as this one, but with an empty ledger."""
        with self.lock:
            slots = self.encoder.merge([it.encoder for it in parts])
            columns = self.task.target.merge([it.task.target for it in parts])
            alignments = list(map(Alignment, slots, columns))
            for name, own in self._merged_parts().items():
                own.merge([it._merged_parts()[name] for it in parts], alignments)
        self.join.merge([it.join for it in parts])
        self.ledger.merge([it.ledger for it in parts])


def task_for(block: Block, settings: Settings) -> str | None:
    """The task that claims the labels of this block, if any does."""
    fields = settings.schema.roles.fields_of(block.records.fields)
    for task, entry in TASKS.items():
        if entry.claims and resolve(entry.claims)(block, fields, settings):
            return task
    return "multiclass" if _has_named_scores(block, settings) and not settings.positive else None


def _has_named_scores(block: Block, settings: Settings) -> bool:
    fields = settings.schema.roles.fields_of(block.records.fields)
    return bool(settings.score and has_named_scores(block.records, fields, settings.score))
