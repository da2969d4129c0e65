"""River's interface to the binary learners, and the default classifier."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from river import base

from unflip.features.encoder import Encoder
from unflip.features.frames import frame_like, row_count, series_like
from unflip.learners.arguments import (
    NO_LABEL,
    CallerLabels,
    CopiedOnLoad,
    Noise,
    encoder_for,
    given_rates,
    labels_of,
    threshold_of,
    weight_of,
)
from unflip.learners.base import BinaryLabels, Scored
from unflip.learners.linear.inputs import Preprocessor
from unflip.learners.linear.rule import DOUBT, OUTPUTS, PROBABILITY, SCORE, RuleLearner
from unflip.learners.reasons import Explanation, strongest_reasons
from unflip.learners.stacked import StackedLearner
from unflip.rates import RateEstimate
from unflip.schema import Schema
from unflip_records.arrays import Floats
from unflip_records.objects import Event


class BinaryClassifier(CopiedOnLoad, base.MiniBatchClassifier):
    """The River interface that the binary classifiers share. It predicts the true label.

    A call that raises ValueError leaves the model as it was. The `_many` methods take a pandas,
    Polars or pyarrow frame and answer in kind. They answer a NumPy array or a SciPy sparse matrix
    with a NumPy array.
    """

    encoder: Encoder
    learner: RuleLearner[Any]
    noise: Noise
    utility: str
    categorical: Sequence[str] | None
    classes: tuple[Any, Any] | None
    schema: Schema | None

    def __setattr__(self, name: str, value: Any) -> None:
        """A fitted model takes up a new utility, noise or classes, and keeps its weights."""
        if name == "classes":
            if value is not None and (len(value) != 2 or value[0] == value[1]):
                raise ValueError(f"classes must be a pair (negative, positive), not {value!r}.")
            self._words = CallerLabels(value, self.schema)
        elif name in ("utility", "noise") and name in vars(self):
            aims = {"noise": self.noise, "utility": self.utility, name: value}
            self.learner.retune(given_rates(aims["noise"]), threshold_of(aims["utility"]))
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"utility", "noise", "classes"}

    @property
    def rates(self) -> RateEstimate:
        """The flip rates now, with their 95% intervals."""
        return self.learner.noise.now()

    def learn_one(self, x: Event, y: Any, w: float = 1.0, *, audit: Any = None) -> None:
        """Learn from one event. `audit` is its verified label, if it has one."""
        sign_of = self._words.sign_of
        seen, audited = sign_of(y), 0 if audit is None else sign_of(audit)
        if not (seen or audited):
            raise ValueError(f"{NO_LABEL}: y is {y!r}.")
        self._process_one(x, seen, audited, weight_of(w))

    def predict_proba_one(self, x: Event, **kwargs: Any) -> dict[Any, float]:
        """The chance of each true label."""
        positive = self._process_one(x, 0, 0, 0.0).item(PROBABILITY)
        no, yes = self.classes or (False, True)
        return {no: 1.0 - positive, yes: positive}

    def predict_one(self, x: Event, **kwargs: Any) -> Any:
        """The best decision under the utility, which need not be the likelier label."""
        is_positive = self.decision_one(x) > 0
        return self.classes[is_positive] if self.classes else is_positive

    def decision_one(self, x: Event) -> float:
        """The raw score. The prediction is True where it is above 0."""
        return self._process_one(x, 0, 0, 0.0).item(SCORE)

    def doubt_one(self, x: Event, y: Any) -> float:
        """The chance that `y` is the wrong label for `x`. Ask before learning from the event."""
        return self._process_one(x, self._words.sign_of(y), 0, 0.0).item(DOUBT)

    def explain_one(self, x: Event, reasons: int = 3) -> Explanation:
        """The fields that move `decision_one` most. With `base` and `rest` they add up to it."""
        batch = self.encoder.encode_one(x, learn=False)
        return strongest_reasons(self.learner, self.encoder, batch, reasons)[0]

    def explain_many(self, X: Any, reasons: int = 3) -> list[Explanation]:
        """`explain_one` for each row."""
        batch = self.encoder.encode_frame(X, learn=False)
        return strongest_reasons(self.learner, self.encoder, batch, reasons)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, *, audit: Any = None) -> None:
        """Learn from the rows in order, exactly as `learn_one` would."""
        labels = self._labels_to_learn(X, y, audit, w)
        for _ in self._process_many(X, labels, learn=True):
            pass

    def predict_proba_many(self, X: Any) -> Any:
        """The chance of each true label, in columns False and True, or those of `classes`."""
        positive = self._score_many(X)[PROBABILITY]
        chances = np.column_stack([1.0 - positive, positive])
        return frame_like(X, chances, self.classes or (False, True))

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row."""
        predicted = self._score_many(X)[SCORE] > 0
        words = np.array(self.classes)[predicted.astype(int)] if self.classes else predicted
        return series_like(X, words, "prediction")

    def decision_many(self, X: Any) -> Any:
        """`decision_one` for each row."""
        return series_like(X, self._score_many(X)[SCORE], "decision")

    def doubt_many(self, X: Any, y: Any) -> Any:
        """`doubt_one` for each row."""
        return series_like(X, self._score_many(X, y)[DOUBT], "doubt")

    def _process_one(self, x: Event, seen: int, audited: int, weight: float) -> Floats:
        encoder, learner = self.encoder, self.learner
        if learner.takes_single_rows and encoder.row.fill(x):
            return learner.process_row(encoder.row.batch.dense, seen, audited, weight)
        labels = BinaryLabels(
            np.full(1, seen, np.int8), np.full(1, audited, np.int8), np.full(1, weight)
        )
        return np.array(learner.process(encoder.encode_one(x, learn=weight > 0), labels)[1:])

    def _score_many(self, X: Any, y: Any = None) -> Floats:
        labels = labels_of(row_count(X), y, None, 0.0, self._words)
        parts = (scored[1:] for scored in self._process_many(X, labels, learn=False))
        return np.hstack([np.empty((OUTPUTS, 0)), *parts])

    def _process_many(self, X: Any, labels: BinaryLabels, *, learn: bool) -> Iterator[Scored]:
        start = 0
        for batch in self.encoder.encode_chunks(X, learn=learn):
            rows, start = slice(start, start + batch.rows), start + batch.rows
            yield self.learner.process(batch, labels.take(rows))

    def _labels_to_learn(self, X: Any, y: Any, audit: Any, w: Any) -> BinaryLabels:
        labels = labels_of(row_count(X), y, audit, w, self._words)
        missing = (labels.seen | labels.audited) == 0
        if missing.any():
            raise ValueError(f"row {missing.argmax()}: {NO_LABEL}.")
        return labels


class AutoClassifier(BinaryClassifier):
    """Learns from noisy labels with no rates and no tuning, and follows drift.

    It standardises the features, mixes four Bayesian logistic models that range from steady to
    quick with a forest of boosted trees, and models the flips between the true label and the seen
    one.

    Parameters
    ----------
    noise
        "auto" to estimate the flip rates, or `(rho_pos, rho_neg)`: the chance that a true positive
        arrives as a negative, and the reverse. With `("auto", 0)` only the first is estimated.
    utility
        What decisions should be good at: "accuracy", "am" (the mean of the true positive and true
        negative rates), or "cost:FP,FN".
    kernel
        "linear", or "rbf" for the Gaussian kernel through random Fourier features.
    seed
        Draws the kernel's features, and the rows and columns that each tree sees.
    categorical
        Fields whose values are categories, even where they are numbers.
    classes
        Your own `(negative, positive)` labels, such as `("no", "yes")` or `(-1, 1)`. Predictions
        are then given in them, and not as False and True.
    schema
        How whole events are read, with their label and id. `unflip.load` gives it.
    trees
        "auto" lets the forest sleep while it earns nothing, "on" keeps it at work, and "off" is
        the linear learner.

    Examples
    --------
    A third of the true positives arrive as negatives, and the model is not told.

    >>> import random
    >>> from river import datasets
    >>> from unflip import AutoClassifier
    >>> model, flips, right = AutoClassifier(), random.Random(0), 0
    >>> for x, y in datasets.Phishing():
    ...     right += model.predict_one(x) == y
    ...     model.learn_one(x, y and flips.random() > 1 / 3)
    >>> print(f"accuracy {right / 1250:.2f}, rho_pos {model.rates.rho_pos:.1f}")
    accuracy 0.88, rho_pos 0.3
    """

    learner: StackedLearner

    def __init__(
        self,
        noise: Noise = "auto",
        utility: str = "accuracy",
        kernel: str = "linear",
        seed: int = 0,
        categorical: Sequence[str] | None = None,
        classes: tuple[Any, Any] | None = None,
        schema: Schema | None = None,
        trees: str = "auto",
    ) -> None:
        self.noise = noise
        self.utility = utility
        self.kernel = kernel
        self.seed = seed
        self.categorical, self.schema, self.classes = categorical, schema, classes
        self.encoder = encoder_for(schema, categorical, reads_vectors=True)
        inputs = Preprocessor(standardize=True, kernel_name=kernel, seed=seed, limited=False)
        rates, threshold = given_rates(noise), threshold_of(utility)
        self.learner = StackedLearner(inputs, rates, threshold, trees, int(seed))
        self.trees = trees

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trees":
            self.learner.set_trees(value)
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {*super()._mutable_attributes, "trees"}
