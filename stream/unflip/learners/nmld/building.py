"""Mini-batch NMLD as a job builds and drives it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import Cleaned, MultiLabelLearner
from unflip.learners.nmld.minibatch import MiniBatchNMLD
from unflip.options.settings import Settings
from unflip.state import Alignment, State
from unflip.steps import Predictions
from unflip.targets.label_sets import SetLabels
from unflip_records.arrays import Floats


def nmld(settings: Settings) -> MiniBatchNMLD:
    changed = settings.changed()
    own = {name: changed[name] for name in ("batch_size", "half_life") if name in changed}
    return MiniBatchNMLD(**own, schema=settings.schema)


class ScoredSets(NamedTuple):
    predictions: Predictions
    finished: list[Cleaned]


class SetLearner:
    def __init__(self, learner: MultiLabelLearner) -> None:
        self._learner = learner

    def process(self, batch: Batch, labels: SetLabels) -> ScoredSets:
        scored, finished = self._learner.process(batch, labels.tags, labels.taught, labels.events)
        known = np.append(labels.known_before, labels.tags.known[:-1])
        return ScoredSets(Predictions(*scored, known), finished)

    def weights(self) -> Floats:
        return self._learner.weights()

    def state(self) -> State:
        return self._learner.state()

    def restore(self, state: State) -> None:
        self._learner.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._learner.merge([part._learner for part in parts], alignments)
