"""One batch's way: score, learn, evaluate, review."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from unflip.batches import Column, LabelledBatch, Outputs, Predictions, TrainingBatch
from unflip.engine.censoring import Censoring
from unflip.engine.decision import Decision
from unflip.engine.importance import FeatureImportance
from unflip.evaluation.evaluator import Evaluator
from unflip.evaluation.shifts import ShiftMonitor
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import TRACED_ROWS, Contributions, Ranking, Refitting, Tracing
from unflip.learners.reasons import contributions_of, reason_columns
from unflip.options.declaring import mention
from unflip.origins import Origins
from unflip.review.reviewer import Reviewer
from unflip.tasks.base import Assessor, Task
from unflip_records.arrays import Ints
from unflip_records.errors import InputError

_NO_ROWS = np.empty(0, np.int64)
_NEVER = np.iinfo(np.int64).max


class Trainer:
    """Hands batches to the task, and what comes of them to the evaluator, review and outputs.

    It holds `lock` only while the model changes, so that other threads can predict meanwhile.
    """

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        decision: Decision,
        evaluator: Evaluator,
        reviewer: Reviewer,
        lock: "threading.RLock",
        *,
        is_frozen: bool,
        explain: int,
        censoring: Censoring | None,
    ) -> None:
        self._censoring = censoring
        self._task, self._encoder, self._decision = task, encoder, decision
        self._evaluator, self._reviewer, self._lock = evaluator, reviewer, lock
        self._is_frozen, self._explain, learner = is_frozen, explain, task.learner
        self._refitting = learner if isinstance(learner, Refitting) and not is_frozen else None
        is_traced = explain and not is_frozen
        self._tracing = learner if isinstance(learner, Tracing) and is_traced else None
        self.importance = (
            FeatureImportance(learner, encoder) if isinstance(learner, Ranking) else None
        )
        is_fixed = is_frozen or bool(task.watcher and task.watcher.is_fixed)
        self.shifts = ShiftMonitor(
            encoder, is_fixed=is_fixed, is_binary=task.target.names() is None
        )
        self.is_repeat = False  # a later pass, in which only the learning goes on
        self.on_taught: Callable[[LabelledBatch], None] | None = None  # rows of the first pass

    def max_rows(self, answers: Ints = _NO_ROWS, *, is_served: bool) -> int:
        """The most rows that the next batch may hold, if audits come after so many rows each.

        If others wait to predict, a refit that is due happens here, outside the lock.
        """
        most = TRACED_ROWS if self._tracing else self._task.block_rows()
        rows = self._reviewer.max_rows(most, answers)
        if is_served and self._refitting:
            if not self._refitting.rows_before_refit():
                self._refitting.prepare_refit()
            rows = min(rows, self._refitting.rows_before_refit() or rows)
        return rows

    def teach(self, due: TrainingBatch, outputs: Outputs) -> None:
        """Teach a batch, and take in the audits that came before and among its rows."""
        late, rows = None if self.is_repeat else due.answers, due.events.features.rows
        if late:
            self._reviewer.answer(late, np.flatnonzero(late.positions == 0), are_newest=True)
            self.teach_verified(outputs)
        if not rows:
            return
        if due.waiting and due.waiting.is_early:
            self._teach_early(due, outputs)
            return
        self._teach_rows(due, outputs)
        if late:
            are_newest = late.positions[-1] == rows
            self._reviewer.answer(late, np.flatnonzero(late.positions), are_newest=are_newest)
        self.teach_verified(outputs)

    def teach_verified(self, outputs: Outputs, *, is_last: bool = False) -> None:
        """Teach the verified labels that are due, or with `is_last` all that wait."""
        if events := self._reviewer.due_for_teaching(outputs, is_last=is_last):
            with self._lock:
                self._task.learn_verified(events, is_frozen=self._is_frozen)

    def _teach_early(self, due: TrainingBatch, outputs: Outputs) -> None:
        """Teach events that go on waiting for a report. They are judged when their wait ends."""
        assert self._censoring
        self._reviewer.note_answered(due.events)
        if self._is_frozen:
            return
        with self._lock:
            events = self._censoring.early_lessons(due, self._task.learner)
        start = 0
        while start < events.features.rows:
            stop = min(start + self._task.block_rows(), events.features.rows)
            if self._refitting:
                self._refitting.prepare_refit()
                stop = min(stop, start + (self._refitting.rows_before_refit() or stop))
            with self._lock:
                predictions, assess = self._task.learn(events.between(start, stop))
            assess(predictions, due.is_first[start:stop], outputs, is_repeat=True)
            start = stop

    def _learn(
        self, events: LabelledBatch, written: Ints
    ) -> tuple[Predictions, Assessor[Any], dict[str, Column]]:
        """`Task.learn`, and any reasons that are wanted for the `written` rows."""
        if not (self._explain and len(written)):
            return *self._task.learn(events), {}
        if not self._tracing:
            why = self._reasons(events.features.take(written), self._explain)
            return *self._task.learn(events), why
        with ExitStack() as stack:
            with _naming_explain():
                traced = stack.enter_context(self._tracing.trace())
            predictions, assess = self._task.learn(events)
        found = Contributions.joined(traced).take(written)
        return predictions, assess, reason_columns(found, self._encoder, self._explain)

    def _teach_rows(self, due: TrainingBatch, outputs: Outputs) -> None:
        censoring, is_first = self._censoring, due.is_first
        events = censoring.to_learn(due) if censoring else due.events
        if self._is_frozen:
            events = events._replace(weight=np.zeros(len(is_first)))
        written = np.flatnonzero(is_first & outputs.wants("predictions"))
        with self._lock:
            predictions, assess, why = self._learn(events, written)
            now = self._decision.decide(predictions, is_first)
        is_repeat = self.is_repeat or due.is_revision
        if censoring:
            treatment = censoring.treat(due, now)
            if due.waiting and not self.is_repeat:
                is_young = is_first & ~treatment.is_blind & ~due.events.labels.labelled
                treatment.audit_chance[:] = self._reviewer.draw_young(
                    due.events, now, is_young, partial(censoring.uncertainty, due, now), outputs
                )
            first, treatment = censoring.settle(due, now, treatment)
        else:
            first = due.settle(now)
        assessment = assess(first, is_first, outputs, is_repeat=is_repeat)
        if len(written):
            origins = events.origins.take(written)
            columns = self._task.target.columns(now.take(written), origins.events)
            actions = censoring.columns(now.take(written), origins) if censoring else {}
            outputs.write("predictions", origins, {**columns, **actions, **why})
        if assessment is None:
            self._reviewer.pass_over(len(is_first))
            if self.on_taught and not self.is_repeat:  # revised labels
                self.on_taught(events)
            return
        if self.importance:
            self.importance.add(events)
        if censoring:
            assessment = censoring.reassess(assessment, due, treatment)
        observation, suspects, uncertainty = assessment
        self.shifts.add(observation)
        self._evaluator.update(observation)
        self._reviewer.review(observation, suspects, uncertainty, outputs)
        if self.on_taught:
            self.on_taught(observation.batch)

    def flush(self, outputs: Outputs) -> None:
        """Learn an unfinished mini-batch now, and the audits that are not due yet."""
        self._reviewer.draw_last(outputs)
        self.teach_verified(outputs, is_last=True)
        with self._lock:
            suspects = self._task.flush()
        self._reviewer.note(suspects, outputs)

    def score(self, features: Batch) -> Predictions:
        """Predict for a batch without learning from it."""
        return self._decision.decide(self._task.score(features))

    def predict(self, features: Batch, origins: Origins, explain: int) -> Mapping[str, Column]:
        """`score` as it is written, with so many reasons."""
        events: Ints = np.full(features.rows, _NEVER)
        why = self._reasons(features, explain) if explain else {}
        predictions = self.score(features)
        actions = self._censoring.columns(predictions, origins) if self._censoring else {}
        return {**self._task.target.columns(predictions, events), **actions, **why}

    def _reasons(self, features: Batch, count: int) -> dict[str, Column]:
        with _naming_explain():
            found = contributions_of(self._task.learner, features)
        return reason_columns(found, self._encoder, count)


@contextmanager
def _naming_explain() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{mention('explain')}: {error}") from error
