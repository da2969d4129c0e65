"""What the engine needs from a learner."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch, Vectors, concatenate
from unflip.noise.base import NoiseModel
from unflip.rates import RateEstimate
from unflip.state import Stateful
from unflip.summary.forest import ForestReport
from unflip.targets.signs import BinaryLabels as BinaryLabels
from unflip_records.arrays import Flags, Floats, Ints


class Learner(Stateful, Protocol):
    """What scores events and learns from them. Its task knows what its `process` takes.

    It may also have any of the abilities below.
    """


@runtime_checkable
class Refitting(Protocol):
    """A learner with slow refits, which can be done while other threads still predict."""

    def rows_before_refit(self) -> int | None:
        """The rows that can be learned with no long pause. At 0, call `prepare_refit`."""

    def prepare_refit(self) -> None: ...


class Contributions(NamedTuple):
    """Some rows' scores, each as the sum of its features' parts and a base."""

    parts: Batch  # the rows, with each value replaced by its part
    base: Floats

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        return cls(concatenate([it.parts for it in pieces]), np.hstack([it.base for it in pieces]))

    def take(self, rows: Ints) -> "Contributions":
        return Contributions(self.parts.take(rows), self.base[rows])

    def with_vectors(self, parts: Vectors) -> "Contributions":
        """With these parts of the vectors' columns, which have been in the base so far."""
        return Contributions(
            self.parts._replace(vectors=parts), self.base - parts.sum(axis=1, dtype=float)
        )


def row_sums(batch: Batch) -> Floats:
    """The sum of each row's dense and sparse values."""
    sparse = np.bincount(batch.entry_rows(), batch.values, batch.rows)
    sums: Floats = batch.dense.sum(axis=1) + sparse
    return sums


@runtime_checkable
class Explaining(Protocol):
    """A learner that can say what each feature adds to a score."""

    def contributions(self, batch: Batch) -> Contributions:
        """Of rows that are not learned from."""


TRACED_ROWS = 512  # at a time, since the parts of a forest's leaves take tens of kilobytes a row


@runtime_checkable
class Tracing(Protocol):
    """A learner that can say so while it learns, by the weights that scored each row."""

    def trace(self) -> AbstractContextManager[list[Contributions]]: ...


@runtime_checkable
class Linear(Protocol):
    """A learner with a weight for each feature."""

    def weights(self) -> Floats | None:
        """By slot, and then by class or tag, on scaled features. None under a kernel."""


@runtime_checkable
class Ranking(Protocol):
    """A learner that knows which features it relies on."""

    def importance(self, spreads: Floats) -> Floats | None:
        """Each slot's share in the scores, given its standard deviation."""


@runtime_checkable
class ReadingVectors(Protocol):
    """A learner with experts on vectors, which `importance` leaves out."""

    def vector_share(self) -> float:
        """The share of the recent scores that has come from vectors."""


@runtime_checkable
class Forested(Protocol):
    """A learner that may have trees."""

    def forest_report(self) -> ForestReport | None: ...


@runtime_checkable
class Restarting(Protocol):
    """A part that keeps something of its stream, which a job that starts from it must forget."""

    def start_afresh(self) -> None: ...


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
    """A learner of two classes."""

    @property
    def noise(self) -> NoiseModel[RateEstimate]: ...

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        """Score each row and then learn from it. Rows without labels change nothing."""


@runtime_checkable
class RegretBounded(Protocol):
    """A binary learner with a linear model, whose regret can be measured."""

    def regret_terms(self) -> RegretTerms: ...

    def regret_bound(self) -> float | None:
        """The theorem's bound so far, or None where its conditions fail."""


class ScoredTags(NamedTuple):
    """Per row and label, what the learner held before it saw that row's labels."""

    scores: Floats  # higher is likelier; comparable between labels
    predicted: Flags


class Cleaned(NamedTuple):
    """One finished mini-batch, with the noise that was found in it."""

    events: Ints  # the numbers that `process` was given for these rows
    seen: Floats  # (rows, labels)
    cleaned: Floats
