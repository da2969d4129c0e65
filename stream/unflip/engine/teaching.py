"""One lesson's way: score, learn, tell the monitors, review."""

import threading
from collections.abc import Mapping

import numpy as np

from unflip.batches import Column, Observation, Outputs, Predictions, TrainingBatch
from unflip.engine.deciding import Decision
from unflip.engine.explaining import reasons
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.options.settings import Settings
from unflip.review.memory import Keeping
from unflip.review.reviewer import Reviewer
from unflip.tasks.base import Task
from unflip_records.arrays import Ints

_NO_ROWS = np.empty(0, np.int64)
_NEVER = np.iinfo(np.int64).max


class Trainer:
    """Holds `lock` only while the model changes, so that other threads can predict meanwhile."""

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        settings: Settings,
        lock: "threading.RLock",
        keeping: Keeping,
    ) -> None:
        self._task, self._encoder, self._settings, self._lock = task, encoder, settings, lock
        self.decision, self.reviewer = (
            Decision(settings),
            Reviewer(settings, task, encoder, keeping),
        )
        self.is_repeat = False

    def room(self, answers: Ints = _NO_ROWS, *, is_served: bool) -> int:
        """The most rows that the next lesson may hold, if audits come after so many rows each.

        If others wait to predict, a refit that is due happens here, outside the lock.
        """
        learner, settings = self._task.learner, self._settings
        if settings.explain and not settings.frozen:
            return 1  # the reasons must come from the weights that scored the row
        room = self.reviewer.room(self._task.block_rows(), answers)
        if is_served and hasattr(learner, "prepare_refit") and not settings.frozen:
            if not learner.rows_before_refit():  # type: ignore[attr-defined]
                learner.prepare_refit()
            room = min(room, learner.rows_before_refit() or room)  # type: ignore[attr-defined]
        return room

    def teach(self, lesson: TrainingBatch, outputs: Outputs) -> None:
        strays, rows = None if self.is_repeat else lesson.strays, lesson.step.batch.rows
        if strays:
            self.reviewer.answer(strays, np.flatnonzero(strays.positions == 0), are_newest=True)
            self._teach_late()
        if not rows:
            return
        self._teach_rows(lesson, outputs)
        if strays:
            are_newest = strays.positions[-1] == rows
            self.reviewer.answer(strays, np.flatnonzero(strays.positions), are_newest=are_newest)
        self._teach_late()

    def _teach_late(self, *, is_last: bool = False) -> None:
        """Verified labels of events that were learned before. Only the learner is told."""
        step = self.reviewer.late_lesson(is_last=is_last)
        if step and not self._settings.frozen:
            with self._lock:
                self._task.learner.process(step.batch, self._task.target.encode(step)[0])

    def _teach_rows(self, lesson: TrainingBatch, outputs: Outputs) -> None:
        task, step, is_first = self._task, lesson.step, lesson.is_first
        if self._settings.frozen:
            step = step._replace(weight=np.zeros(step.batch.rows))
        written = np.flatnonzero(is_first & outputs.wants("predictions"))
        with self._lock:
            why = self._reasons(step.batch, written)
            labels, true = task.target.encode(step)
            scored = task.learner.process(step.batch, labels)
            now = self.decision.decide(scored.predictions, is_first)
        first, is_repeat = lesson.settle(now), self.is_repeat or lesson.is_revision
        observation = Observation(step, is_first, labels, true, first, scored, is_repeat)
        for monitor in task.monitors.values():
            monitor.update(observation)
            if hasattr(monitor, "write") and not is_repeat:
                monitor.write(outputs)
        if len(written):
            origins = step.origins.take(written)
            columns = task.target.columns(now.take(written), origins.events)
            outputs.write("predictions", origins, {**columns, **why})
        if is_repeat:
            self.reviewer.pass_over(step.batch.rows)
        else:
            self.reviewer.review(observation, outputs)

    def flush(self, outputs: Outputs) -> None:
        """Learn an unfinished mini-batch now, and the audits that are not due yet."""
        self._teach_late(is_last=True)
        with self._lock:
            suspects = self._task.flush()
        self.reviewer.note(suspects, outputs)

    def score(self, batch: Batch) -> Predictions:
        """Nothing changes."""
        task = self._task
        return self.decision.decide(
            task.learner.process(batch, task.target.blank(batch.rows)).predictions
        )

    def predict(self, batch: Batch, explain: int) -> Mapping[str, Column]:
        """`score` as it is written."""
        events: Ints = np.full(batch.rows, _NEVER)
        why = reasons(self._task, self._encoder, batch, explain)
        return {**self._task.target.columns(self.score(batch), events), **why}

    def _reasons(self, batch: Batch, rows: Ints) -> Mapping[str, Column]:
        count = self._settings.explain if len(rows) else 0
        return reasons(self._task, self._encoder, batch.take(rows), count) if count else {}
