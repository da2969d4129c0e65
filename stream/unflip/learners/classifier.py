"""What the binary classifiers share: River's interface around an encoder and a learner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from river import base

from unflip.features.encoder import Encoder
from unflip.learners.arguments import NO_LABEL, CallerLabels, labels_of, weight_of
from unflip.learners.base import BinaryLabels, Scored
from unflip.learners.linear.outputs import DOUBT, OUTPUTS, PROBABILITY, SCORE
from unflip.learners.linear.rule import RuleLearner
from unflip.learners.reasons import Explanation, strongest_reasons
from unflip.learners.settings import given_rates, threshold_of
from unflip.rates import RateEstimate
from unflip.schema import Schema
from unflip_records.arrays import Floats
from unflip_records.objects import Event


class BinaryClassifier(base.MiniBatchClassifier):
    """Predicts the true label. A call that raises ValueError leaves the model as it was.

    The `_many` methods take a pandas, Polars or pyarrow frame and answer in kind. They answer a
    NumPy array or a SciPy sparse matrix with a NumPy array.
    """

    encoder: Encoder
    learner: RuleLearner[Any]
    noise: Any
    utility: str
    # A model that was pickled without them has these.
    categorical: Sequence[str] | None = None
    classes: tuple[Any, Any] | None = None
    schema: Schema | None = None
    _words = CallerLabels()

    def _read_as(
        self,
        categorical: Sequence[str] | None,
        classes: tuple[Any, Any] | None,
        schema: Schema | None,
    ) -> None:
        self.categorical, self.schema, self.classes = categorical, schema, classes
        self.encoder = self._new_encoder()

    def _new_encoder(self) -> Encoder:
        roles, named = (self.schema or Schema()).roles, self.categorical or ()
        names = map(str, [named] if isinstance(named, str) else named)
        return Encoder(replace(roles, categorical=(*roles.categorical, *names)))

    def __setattr__(self, name: str, value: Any) -> None:
        """A fitted model takes up a new utility, noise or classes, and keeps its weights."""
        if name == "classes":
            if value is not None and (len(value) != 2 or value[0] == value[1]):
                raise ValueError(f"classes must be a pair (negative, positive), not {value!r}.")
            self._words = CallerLabels(value, self.schema)
        elif name in ("utility", "noise") and hasattr(self, "learner"):
            aims = {"noise": self.noise, "utility": self.utility, name: value}
            self.learner.retune(given_rates(aims["noise"]), threshold_of(aims["utility"]))
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"utility", "noise", "classes"}

    @property
    def rates(self) -> RateEstimate:
        """The flip rates now, with their 95% intervals."""
        return self.learner.rates()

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
        if _is_matrix(X):
            return np.column_stack([1.0 - positive, positive])
        from river.utils.dataframe import into_frame, to_native_frame

        no, yes = self.classes or (False, True)
        return to_native_frame({no: 1.0 - positive, yes: positive}, like=into_frame(X))

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row."""
        predicted = self._score_many(X)[SCORE] > 0
        words = np.array(self.classes)[predicted.astype(int)] if self.classes else predicted
        return _series("prediction", words, like=X)

    def decision_many(self, X: Any) -> Any:
        """`decision_one` for each row."""
        return _series("decision", self._score_many(X)[SCORE], like=X)

    def doubt_many(self, X: Any, y: Any) -> Any:
        """`doubt_one` for each row."""
        return _series("doubt", self._score_many(X, y)[DOUBT], like=X)

    def _process_one(self, x: Event, seen: int, audited: int, weight: float) -> Floats:
        encoder, learner = self.encoder, self.learner
        if learner.takes_single_rows and encoder.row.fill(x):
            return learner.process_row(encoder.row.batch.dense, seen, audited, weight)
        if not isinstance(x, Mapping):
            raise ValueError(f"x must map feature names to values, not be a {type(x).__name__}.")
        labels = BinaryLabels(
            np.full(1, seen, np.int8), np.full(1, audited, np.int8), np.full(1, weight)
        )
        return np.array(learner.process(encoder.encode_one(x, learn=weight > 0), labels)[1:])

    def _score_many(self, X: Any, y: Any = None) -> Floats:
        labels = labels_of(_row_count(X), y, None, 0.0, self._words)
        parts = (scored[1:] for scored in self._process_many(X, labels, learn=False))
        return np.hstack([np.empty((OUTPUTS, 0)), *parts])

    def _process_many(self, X: Any, labels: BinaryLabels, *, learn: bool) -> Iterator[Scored]:
        start = 0
        for batch in self.encoder.encode_chunks(X, learn=learn):
            rows, start = slice(start, start + batch.rows), start + batch.rows
            yield self.learner.process(batch, labels.take(rows))

    def _labels_to_learn(self, X: Any, y: Any, audit: Any, w: Any) -> BinaryLabels:
        labels = labels_of(_row_count(X), y, audit, w, self._words)
        missing = (labels.seen | labels.audited) == 0
        if missing.any():
            raise ValueError(f"row {missing.argmax()}: {NO_LABEL}.")
        return labels


def _row_count(X: Any) -> int:
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2:
        raise ValueError(
            f"X must be a data frame or a matrix, not {type(X).__name__}{shape or ''}."
        )
    return int(shape[0])


def _is_matrix(X: Any) -> bool:
    return not hasattr(X, "columns")


def _series(name: str, values: np.ndarray, like: Any) -> Any:
    if _is_matrix(like):
        return values
    from river.utils.dataframe import into_frame, to_native_series

    return to_native_series(values, name=name, like=into_frame(like))
