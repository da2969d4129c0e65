"""One block's way from records to outputs, and all the state that it changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from unflip.engine import checks
from unflip.engine.intake import take_in
from unflip.engine.ledger import Ledger
from unflip.engine.tasks.base import Settle, Task
from unflip.features.vocabulary import CAPACITY
from unflip.join import held
from unflip.join.matching import Join, Move
from unflip.options.settings import Settings
from unflip.runtime.outputs import Outputs
from unflip.runtime.snapshot import Summary
from unflip.state import State
from unflip.steps import Origins, Step, Suspects
from unflip.targets.binary import classes
from unflip.targets.tag_reader import holds_sets
from unflip_records.arrays import Flags, Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError

_ESTIMATES = ("rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval", "identified")


@dataclass(frozen=True)
class Conditions:
    """How a job is run this time. Unlike its settings, these may differ after a resume."""

    has_label_source: bool = False
    is_shared_out: bool = False  # among workers, which cannot wait for each other's labels
    exact_regret: bool = False
    suspect_threshold: float = 0.5
    with_places: bool = False  # suspects go to a topic, so events keep their origin while they wait


class Job:
    def __init__(self, settings: Settings, conditions: Conditions = Conditions()) -> None:
        self.conditions = conditions
        self.outputs = Outputs()
        self.ledger = Ledger()
        self.first_event = 1  # of the ledger's count; a worker's share starts later
        self._is_sized_up = False
        self._classes: dict[str, int] = {}  # how often each binary label came in the first block
        self._begin(settings)

    def _begin(self, settings: Settings) -> None:
        self.settings = settings
        self.task = _task(settings, self.conditions)
        self.encoder = self.task.encoder
        self.join = Join(
            settings, self.task.negative, expects_labels=self.conditions.has_label_source
        )

    def size_up(self, block: Block) -> bool:
        """Look at the first labels: turn multi-label if they are sets, and refuse what cannot work.

        Say whether there were any. A file is looked into before the job starts.
        """
        records, settings = block.records, self.settings
        fields = self.encoder.roles.fields_of(records.fields)
        has_sets = holds_sets(records, fields["label"], settings.label[0])
        if has_sets and not settings.is_multilabel:
            self._begin(settings.for_label_sets())
        elif has_sets is not None and not settings.is_multilabel:
            self._classes = classes(records, fields["label"])
            self.task.read_labels(records, fields)
            checks.check_classes(block, fields["label"], self._classes)
        self._is_sized_up = has_sets is not None
        return self._is_sized_up

    def process(self, block: Block, *, is_labels: bool = False) -> None:
        """Score, learn from or reject each record of `block`."""
        number, conditions = self.first_event + self.ledger.events, self.conditions
        if number == 1:
            if not conditions.has_label_source:
                checks.check_label_column(block, self.settings)
                checks.check_named_columns(block, self.settings)
            if not self._is_sized_up:
                self.size_up(block)
        needs_label = is_labels or not conditions.has_label_source
        step, content = take_in(
            block, self.task, self.settings, number, is_labels=is_labels, needs_label=needs_label
        )
        if conditions.is_shared_out and not content.all():
            where = block.where(int(step.origins.events[content.argmin()]) - number)
            raise InputError(
                f"{where} is a late label. Its event may be on another worker, "
                "so run this job without --workers and --scheduler."
            )
        self.outputs.write_rejects(block, self.ledger.count(block))
        if conditions.is_shared_out or self.join.lets_pass(step, content):
            self._learn_at_once(step)
            return
        before = self.join.labels_taken
        events = held.pack(step, with_places=conditions.with_places or bool(self.outputs.topics))
        self._make(self.join.route(events, content.tolist()))
        self.ledger.outcomes["label_only"] += self.join.labels_taken - before

    def pass_time(self, seconds: float) -> None:
        self._make(self.join.pass_time(seconds))

    def finish_pass(self) -> None:
        """The log has ended, so nothing more is worth waiting for."""
        self._make(self.join.finish())
        self.flush()

    def flush(self) -> None:
        self._note(self.task.flush())

    def start_again(self) -> None:
        """Begin another pass, in which only the learning goes on."""
        self.task.start_again()
        self.join.forget_ids()
        self.encoder.fields.forget_values()
        self.outputs.sync()
        self.outputs = Outputs()

    def _learn_at_once(self, step: Step) -> None:
        if self.settings.unlabelled_as_negative:
            step = step._replace(answers=step.answers.or_negative())
        for part in self._parts(step.batch.rows):
            self._learn(step.take(part), np.ones(len(part), np.bool_), lambda verdicts: verdicts)
        self.join.note_passed(step.batch.rows)

    def _parts(self, rows: int) -> list[Ints]:
        size = self.task.block_rows
        return [np.arange(first, min(first + size, rows)) for first in range(0, rows, size)]

    def _make(self, moves: list[Move]) -> None:
        for part in self._parts(len(moves)):
            events, answers, is_first = zip(*moves[part[0] : part[-1] + 1], strict=True)
            origins = Origins.of([event.stamp for event in events])
            step = Step(
                held.unpack(events, self.encoder.keys), self.task.labels_of_rows(answers), origins
            )
            self._learn(step, np.array(is_first), partial(held.settle, events, is_first))

    def _learn(self, step: Step, is_first: Flags, settle: Settle) -> None:
        verdicts, suspects = self.task.learn(step, settle)
        self.ledger.count_rows(step.answers.labelled, is_first)
        if "predictions" in self.outputs.sinks:
            rows = np.flatnonzero(is_first)
            first = verdicts.take(rows)
            self.outputs.write_predictions(step.origins.take(rows), first, self.task.label_names())
        self._note(suspects)

    def _note(self, suspects: Suspects | None) -> None:
        if suspects is not None:
            self.ledger.note_suspects(suspects)
            self.outputs.write_suspects(suspects)

    def summary(self, *, solve: bool) -> Summary:
        """See docs/summary.md. Without `solve`, the slow figures are as they were last found."""
        vocabulary, fields = self.encoder.vocabulary, self.encoder.fields
        summary: dict[str, Any] = {
            "task": "multilabel" if self.settings.is_multilabel else "binary",
            "learner": self.settings.learner,
            **self.ledger.report(),
            **self.task.report(solve=solve),
            "suspects": self.ledger.most_suspect(),
            "late_labels": self.join.report(),
            "fields": fields.describe(),
            "features": {
                "slots": len(vocabulary),
                "capacity": CAPACITY,
                "shared": vocabulary.shared,
            },
        }
        if not summary["learned"] and summary["noise"]["source"] != "given":  # only a prior so far
            summary["noise"].update(dict.fromkeys(_ESTIMATES))
        summary["warnings"] = [
            *checks.label_doubts(self._classes, self.settings),
            *self.task.warnings(),
            *self.ledger.warnings(),
            *checks.warnings(summary, self.settings, fields.names),
        ]
        return summary

    def check_outcome(self, source: str, *, may_go_on: bool) -> None:
        """Refuse a job that learned nothing, or never met its positive class, and never will."""
        outcomes = self.ledger.outcomes
        is_waiting = may_go_on and (outcomes["unlabelled"] or outcomes["label_only"])
        if not (outcomes["learned"] or is_waiting):
            raise checks.nothing_learned(source, self.settings, self.summary(solve=False))
        if self.settings.positive and not may_go_on:
            checks.check_positives(source, self.settings, self.summary(solve=False), self._classes)

    def state(self) -> State:
        parts = {
            "encoder": self.encoder,
            "task": self.task,
            "join": self.join,
            "ledger": self.ledger,
        }
        states = {name: part.state() for name, part in parts.items()}  # type: ignore[attr-defined]
        return {"settings": self.settings.state(), **states}

    def restore(self, state: State) -> None:
        self.encoder.restore(state["encoder"])
        self.task.restore(state["task"])
        self.join.restore(state["join"])
        self.ledger.restore(state["ledger"])

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in jobs that each began as this one, but with an empty ledger."""
        slots = self.encoder.merge([part.encoder for part in parts])
        self.task.merge([part.task for part in parts], slots)
        self.ledger.merge([part.ledger for part in parts])


def _task(settings: Settings, conditions: Conditions) -> Task:
    if settings.is_multilabel:
        from unflip.engine.tasks.multilabel import MultiLabelTask

        return MultiLabelTask(settings, with_places=conditions.with_places)
    from unflip.engine.tasks.binary import BinaryTask

    return BinaryTask(
        settings, exact_regret=conditions.exact_regret, least_doubt=conditions.suspect_threshold
    )
