"""One block's way from records to outputs, and all the state that it changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from unflip.engine import checks, held
from unflip.engine.join import Join, Move
from unflip.engine.ledger import Ledger
from unflip.engine.outputs import Outputs
from unflip.engine.settings import Settings
from unflip.engine.snapshot import Summary
from unflip.engine.steps import Answers, Stamps, Step, Suspects
from unflip.engine.task import FieldsByRole, Settle, Task
from unflip.features.labels import classes
from unflip.features.tag_reader import holds_sets
from unflip.features.vocabulary import CAPACITY
from unflip.state import State
from unflip_connectors.base import Block
from unflip_records.arrays import Flags, Ints
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records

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
        self._doubts: list[str] = []
        self._is_task_open = settings.learner != "nmld"
        self._begin(settings)

    def _begin(self, settings: Settings) -> None:
        self.settings = settings
        self.task = _task(settings, self.conditions)
        self.encoder = self.task.encoder
        self.join = Join(
            settings, self.task.negative, expects_labels=self.conditions.has_label_source
        )

    def choose_task(self, records: Records) -> bool:
        """Turn multi-label if the first labels are sets. Say whether the task is now settled."""
        if self._is_task_open and not self.ledger.events and self.first_event == 1:
            fields = self.encoder.roles.fields_of(records.fields)["label"]
            has_sets = holds_sets(records, fields, self.settings.label[0])
            if has_sets:
                self._begin(self.settings.for_label_sets())
            self._is_task_open = has_sets is None
        return not self._is_task_open

    def process(self, block: Block, *, from_label_source: bool = False) -> None:
        """Score, learn from or reject each record of `block`."""
        records = block.records
        self.choose_task(records)
        fields = self.encoder.roles.fields_of(records.fields)
        answers = self._read_labels(block, fields, from_label_source)
        stamps = Stamps.of_block(block, self.first_event + self.ledger.events, fields["id"])
        is_label = self._find_late_labels(block, answers, stamps, from_label_source)
        batch = self.encoder.encode(records, learn=True, wanted=~is_label)
        self.outputs.write_rejects(block, self.ledger.count(block))

        rows = np.flatnonzero(records.usable())
        step, is_label = Step(batch, answers, stamps).take(rows), is_label[rows]
        if self._needs_join(step, is_label):
            before = self.join.labels_taken
            events = held.pack(
                step, with_places=self.conditions.with_places or bool(self.outputs.topics)
            )
            self._make(self.join.route(events, is_label.tolist()))
            self.ledger.outcomes["label_only"] += self.join.labels_taken - before
            return
        self.join.arrivals += len(rows)
        if self.settings.unlabelled_as_negative:
            step = step._replace(answers=self._or_negative(step.answers))
        for part in self._parts(len(rows)):
            self._learn(step.take(part), np.ones(len(part), np.bool_), lambda verdicts: verdicts)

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
        self.outputs.sync()
        self.outputs = Outputs()

    def _read_labels(self, block: Block, fields: FieldsByRole, from_label_source: bool) -> Answers:
        is_first, settings = not self.ledger.events and self.first_event == 1, self.settings
        needs_label = from_label_source or not self.conditions.has_label_source
        needs_label &= not (from_label_source and bool(fields["audit_label"]))
        checks.check_columns(block, settings, needs_label=needs_label, is_first=is_first)
        if not is_first or settings.is_multilabel:
            return self.task.read_labels(block.records, fields)
        found = classes(block.records, fields["label"])
        answers = self.task.read_labels(block.records, fields)
        checks.check_classes(block, fields["label"], found)
        positives = int((answers.seen.signs > 0).sum())
        self._doubts = list(checks.label_doubts(found, settings.positive, positives))
        return answers

    def _find_late_labels(
        self, block: Block, answers: Answers, stamps: Stamps, from_label_source: bool
    ) -> Flags:
        """The records that have an id and a label, and nothing to learn from on their own."""
        records = block.records
        is_label = answers.labelled & records.usable() & bool(stamps.ids)
        if not from_label_source and is_label.any():
            is_label &= ~self.encoder.has_features(records)
        if stamps.ids and is_label.any():
            is_label[is_label] = [id_ is not None for id_ in stamps.ids(np.flatnonzero(is_label))]
        if from_label_source:
            needs = f"a late label needs {self.settings.id!r} and {self.settings.label[0]!r}"
            for row in np.flatnonzero(~is_label).tolist():
                records.problems.setdefault(row, Problem("bad_label", needs))
        if self.conditions.is_shared_out and is_label.any():
            raise InputError(
                f"{block.where(int(is_label.argmax()))} is a late label. Its event may be on "
                "another worker, so run this job without --workers and --scheduler."
            )
        return is_label

    def _needs_join(self, step: Step, is_label: Flags) -> bool:
        if self.conditions.is_shared_out or not step.batch.rows:
            return False
        may_wait = step.stamps.ids is not None and not self.settings.unlabelled_as_negative
        return bool(
            not self.join.is_idle
            or is_label.any()
            or (may_wait and not step.answers.labelled.all())
        )

    def _or_negative(self, answers: Answers) -> Answers:
        unlabelled = ~answers.labelled
        if self.settings.is_multilabel:
            return answers._replace(
                seen=answers.seen._replace(present=answers.seen.present | unlabelled)
            )
        return answers._replace(seen=answers.seen._replace(signs=answers.seen.signs - unlabelled))

    def _parts(self, rows: int) -> list[Ints]:
        size = self.task.block_rows
        return [np.arange(first, min(first + size, rows)) for first in range(0, rows, size)]

    def _make(self, moves: list[Move]) -> None:
        for part in self._parts(len(moves)):
            events, answers, is_first = zip(*moves[part[0] : part[-1] + 1], strict=True)
            stamps = Stamps.of([event.stamp for event in events])
            step = Step(
                held.unpack(events, self.encoder.keys), self.task.answers_of(answers), stamps
            )
            self._learn(step, np.array(is_first), partial(held.settle, events, is_first))

    def _learn(self, step: Step, is_first: Flags, settle: Settle) -> None:
        verdicts, suspects = self.task.learn(step, settle)
        learned = int(step.answers.labelled.sum())
        self.ledger.outcomes["learned"] += learned
        self.ledger.outcomes["unlabelled"] += int(is_first.sum()) - learned
        if "predictions" in self.outputs.sinks:
            rows = np.flatnonzero(is_first)
            first = verdicts.take(rows)
            self.outputs.write_predictions(step.stamps.take(rows), first, self.task.label_names())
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
            *self._doubts,
            *checks.warnings(summary, self.settings, fields.names),
        ]
        return summary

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
        from unflip.engine.multilabel import MultiLabelTask

        return MultiLabelTask(settings, with_places=conditions.with_places)
    from unflip.engine.binary import BinaryTask

    return BinaryTask(
        settings, exact_regret=conditions.exact_regret, least_doubt=conditions.suspect_threshold
    )
