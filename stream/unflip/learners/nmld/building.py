"""Mini-batch NMLD as a job builds and drives it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch
from unflip.learners.base import Cleaned
from unflip.learners.nmld.learner import StreamingLearner
from unflip.learners.nmld.minibatch import MiniBatchNMLD
from unflip.options.settings import Settings
from unflip.state import Alignment, State
from unflip.targets.label_sets import SetLabels
from unflip_records.arrays import Floats

_HEAVY = 1 << 15  # weights. With fewer, a mini-batch is learned in milliseconds


def nmld(settings: Settings) -> MiniBatchNMLD:
    changed = settings.changed()
    own = {name: changed[name] for name in ("batch_size", "half_life") if name in changed}
    return MiniBatchNMLD(**own, schema=settings.schema)


class ScoredSets(NamedTuple):
    predictions: Predictions
    raw: Floats  # the linear scores, around ±1
    finished: list[Cleaned]


class SetLearner:
    def __init__(self, learner: StreamingLearner, settings: Settings) -> None:
        self._learner, self._is_frozen = learner, settings.frozen
        self._may_defer = not settings.explain  # reasons are taken before the refit is asked for
        self._untaught = 0  # rows since the last label

    def process(self, batch: Batch, labels: SetLabels) -> ScoredSets:
        learner, taught = self._learner, labels.taught
        if labels.is_late:
            if len(rows := np.flatnonzero(taught)):
                learner.learn_verified(batch.take(rows), labels.best.values[rows])
            taught = np.zeros_like(taught)
        scored, finished = learner.process(
            batch, labels.best, taught, labels.events, labels.verified, defer=self._defers
        )
        if self._is_frozen and len(rows := np.flatnonzero(labels.labelled)):
            seen, events = labels.tags.values[rows], labels.events[rows]
            finished = [learner.judge(batch.take(rows), seen, events)]
        self._untaught = 0 if taught.any() else self._untaught + batch.rows
        known = np.append(labels.known_before, labels.tags.known[:-1])
        return ScoredSets(Predictions(scored.scores, scored.predicted, known), scored.raw, finished)

    @property
    def _defers(self) -> bool:
        return self._may_defer and self._learner.weights().size >= _HEAVY

    def rows_before_refit(self) -> int | None:
        """Lessons that end with a mini-batch let it be learned outside the lock.

        Results do not depend on it, so lessons may grow during a long run of unlabelled rows.
        """
        room = self._learner.room
        return room and (max(room, self._untaught // 2) if self._defers else None)

    def prepare_refit(self) -> None:
        self._learner.catch_up()

    def contributions(self, batch: Batch) -> tuple[Batch, Floats]:
        return self._learner.contributions(batch)

    def weights(self) -> Floats:
        return self._learner.weights()

    def state(self) -> State:
        return self._learner.state()

    def restore(self, state: State) -> None:
        self._learner.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._learner.merge([part._learner for part in parts], alignments)
