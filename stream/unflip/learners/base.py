"""What the engine needs from a learner."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch
from unflip.noise.base import NoiseModel
from unflip.rates import RateEstimate
from unflip.state import Stateful
from unflip.targets.signs import BinaryLabels as BinaryLabels
from unflip_records.arrays import Flags, Floats, Ints


class Predicting(Protocol):
    @property
    def predictions(self) -> Predictions: ...


class Learner(Stateful, Protocol):
    """It may also have `weights`, `importance`, `contributions` (see `reasons`), and for slow
    refits `rows_before_refit` with `prepare_refit`.
    """

    def process(self, batch: Batch, labels: Any) -> Predicting:
        """Score each row and then learn from it. Rows without labels change nothing.

        The labels are as the task's target encodes them.
        """


class Scored(NamedTuple):
    """Per row, what the learner held before it saw that row's label."""

    inputs: Batch  # as the linear model saw them: scaled, kernel-mapped, no NaN, no intercept
    score: Floats  # positive means "predict +1"
    probability: Floats  # of the true label being +1
    doubt: Floats  # the chance that the seen label is wrong; NaN without one
    rho_pos: Floats
    rho_neg: Floats
    alpha: Floats  # the weight of the negative class in the loss

    @property
    def predictions(self) -> Predictions:
        known = np.ones(len(self.score), np.int64)
        return Predictions(self.probability[:, None], (self.score > 0)[:, None], known)


class RegretTerms(NamedTuple):
    """The game in which a learner's regret is measured."""

    loss: int  # a code from learners.losses
    radius: float  # of the ball that holds the comparator
    intercept: bool  # whether x has a further coordinate that is always 1


class BinaryLearner(Learner, Protocol):
    @property
    def noise(self) -> NoiseModel[RateEstimate]: ...

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        """Score each row and then learn from it. Rows without labels change nothing."""

    def regret_terms(self) -> RegretTerms: ...

    def regret_bound(self) -> float | None:
        """The theorem's bound so far, or None where its conditions fail."""

    def weights(self) -> Floats | None:
        """The weight of each slot on scaled features, or None under a kernel."""


class ScoredTags(NamedTuple):
    """Per row and label, what the learner held before it saw that row's labels."""

    scores: Floats  # higher is likelier; comparable between labels
    predicted: Flags


class Cleaned(NamedTuple):
    """One finished mini-batch, with the noise that was found in it."""

    events: Ints  # the numbers that `process` was given for these rows
    seen: Floats  # (rows, labels)
    cleaned: Floats
