"""The classifier for several classes and several labellers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from unflip.batches import Predictions, predicted_class
from unflip.features.frames import frame_like, row_count, series_like
from unflip.learners.arguments import (
    NO_LABEL,
    CopiedOnLoad,
    encoder_for,
    weight_of,
    weights_of,
    whole_number,
)
from unflip.learners.classes.labels import ClassLabels
from unflip.learners.classes.learner import ClassLearner
from unflip.learners.reasons import Explanation, strongest_reasons
from unflip.learners.vectors import VectorExpert
from unflip.noise.matrices.given import as_array
from unflip.noise.matrices.labellers import labeller_metrics, matrix_by_name
from unflip.noise.matrices.memory import NO_CLASS
from unflip.noise.matrices.model import MatrixModel
from unflip.schema import Schema
from unflip.summary.classes import Labeller
from unflip.targets.class_names import MAX_CLASSES, ClassNames, class_key, word_of
from unflip.targets.votes import ANONYMOUS, VoteLists
from unflip_records.objects import Event


class MultiClassClassifier(CopiedOnLoad, base.MiniBatchClassifier):
    """Learns the true class from noisy labels, or from the votes of several labellers.

    It stacks Bayesian softmax models, naive Bayes and boosted trees, and estimates each labeller's
    confusion matrix as it goes. Classes may appear at any time, up to 1,024 of them. A call that
    raises ValueError leaves the model as it was.

    Parameters
    ----------
    noise
        "auto" to estimate the matrices, `{true: {seen: chance}}` for a known one, or None to take
        every label as right.
    trees
        Boosted trees on numbers and categories, for up to 32 classes: "on", "off", or "auto", under
        which they sleep while they add little.
    seed
        Draws the trees' rows and columns.
    categorical
        Fields whose values are categories, even if they are numbers.
    schema
        Which fields are no features. A loaded model has that of its job.

    Examples
    --------
    Two careful labellers, and one who guesses.

    >>> import random
    >>> from river import datasets
    >>> from unflip import MultiClassClassifier
    >>> events = list(datasets.ImageSegments())
    >>> classes, draw = sorted({y for _, y in events}), random.Random(0)
    >>> def vote(y, care):
    ...     return y if draw.random() < care else draw.choice(classes)
    >>> model, right = MultiClassClassifier(trees="off"), 0
    >>> for x, y in events:
    ...     right += model.predict_one(x) == y
    ...     model.learn_one(x, {"ann": vote(y, 0.8), "bo": vote(y, 0.6), "cy": vote(y, 0)})
    >>> print(f"accuracy {right / len(events):.1f}, cy is {model.labellers['cy']['flag']}")
    accuracy 0.9, cy is guessing
    """

    def __init__(
        self,
        noise: str | Mapping[Any, Mapping[Any, float]] | None = "auto",
        trees: str = "auto",
        seed: int = 0,
        categorical: Sequence[str] | None = None,
        schema: Schema | None = None,
    ) -> None:
        self.noise, self.trees, self.seed = noise, trees, seed
        self.categorical, self.schema = categorical, schema
        self.encoder = encoder_for(schema, categorical, reads_vectors=True)
        self.class_names, matrices = ClassNames(), MatrixModel(is_exact=noise is None)
        if noise not in ("auto", None):
            matrices.give(*as_array(noise, self.class_names))
        self.learner = ClassLearner(matrices, trees=trees, seed=whole_number("seed", seed))

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Any]:
        """In order of first appearance."""
        return self.class_names.values[: self.learner.classes]

    @property
    def noise_matrix(self) -> dict[Any, dict[Any, float]]:
        """`{true: {seen: chance}}`, over all labellers."""
        return matrix_by_name(self.learner.noise.now(), self.classes, MAX_CLASSES)

    @property
    def labellers(self) -> dict[str, Labeller]:
        """Each one's votes, agreement with the others, flag, and accuracy by audits."""
        return labeller_metrics(self.learner.noise, self.class_names.names)

    def learn_one(self, x: Event, y: Any, w: float = 1.0, *, audit: Any = None) -> None:
        """`y` is a class, or `{labeller: class}`. `audit` is the verified class, if any."""
        weight, names = weight_of(w), self.class_names.copy()
        labels = self._labels([y], [audit], np.full(1, weight), names)
        batch = self.encoder.encode_one(x, learn=weight > 0)
        self.class_names.take_over(names)
        self.embed_class_names()
        self.learner.process(batch, labels)

    def embed_class_names(self) -> None:
        """If texts are embedded, give the expert on vectors the meaning of the classes' names."""
        meaning, names = self.encoder.meaning, self.class_names.names
        expert = self.learner.experts.named("vectors") if meaning else None
        if meaning and isinstance(expert, VectorExpert) and len(expert.names) < len(names):
            expert.names = meaning.of([re.sub(r"[_-]", " ", name) for name in names])

    def predict_proba_one(self, x: Event, **kwargs: Any) -> dict[Any, float]:
        """The chance of each true class."""
        batch = self.encoder.encode_one(x, learn=False)
        chances = self.learner.process(batch, ClassLabels.blank(1)).chances[0]
        return dict(zip(self.classes, chances.tolist(), strict=True))

    def infer_one(self, x: Event, y: Any) -> dict[Any, float]:
        """The chance of each true class, given `y` too. Ask before learning from the event."""
        labels = self._labels([y], [None], np.zeros(1), self.class_names.copy())
        scored = self.learner.process(self.encoder.encode_one(x, learn=False), labels)
        joint = scored.chances[0] * scored.likelihoods[0]
        return dict(zip(self.classes, (joint / joint.sum()).tolist(), strict=True))

    def explain_one(self, x: Event, reasons: int = 3) -> Explanation:
        """The fields that move the predicted class's score most."""
        batch = self.encoder.encode_one(x, learn=False)
        return strongest_reasons(self.learner, self.encoder, batch, reasons)[0]

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, *, audit: Any = None) -> None:
        """Learn from the rows in order, as `learn_one` would. `y` may be a frame of votes."""
        rows, names = row_count(X), self.class_names.copy()
        audits = [None] * rows if audit is None else _per_row("audit", audit, rows)
        labels = self._labels(_per_row("y", y, rows), audits, weights_of(w, rows), names)
        batch = self.encoder.encode_frame(X, learn=True)
        self.class_names.take_over(names)
        self.embed_class_names()
        self.learner.process(batch, labels)

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`."""
        return frame_like(X, self._predictions(X).scores, self.classes)

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row."""
        predicted, values = predicted_class(self._predictions(X)), self.classes or [None]
        is_mixed = len(set(map(type, values))) > 1 or isinstance(values[0], tuple)
        column = np.fromiter(values, object) if is_mixed else np.array(values)
        return series_like(X, column[predicted], "prediction")

    def _predictions(self, X: Any) -> Predictions:
        blank = ClassLabels.blank(row_count(X))
        return self.learner.process(self.encoder.encode_frame(X, learn=False), blank).predictions

    def _labels(
        self, seen: list[Any], audits: list[Any], weight: np.ndarray, names: ClassNames
    ) -> ClassLabels:
        votes, choice, verified = [], [], []
        for row, (y, audit) in enumerate(zip(seen, audits, strict=True)):
            pairs = y.items() if isinstance(y, Mapping) else [(ANONYMOUS, y)]
            given = [(str(who), it) for who, it in pairs if self._is_class(it)]
            choice += [_admitted(names, it) for _, it in given]
            votes.append([(who, "") for who, _ in given])
            verified.append(_admitted(names, audit) if self._is_class(audit) else NO_CLASS)
            if y is None and verified[-1] == NO_CLASS:
                raise ValueError(f"row {row}: " * (len(seen) > 1) + f"{NO_LABEL}: y is None.")
        numbers = np.array(choice, np.int64), np.array(verified, np.int64)
        return ClassLabels.of(VoteLists.of(votes), *numbers, np.ones(len(seen)), weight)

    def _is_class(self, value: Any) -> bool:
        if isinstance(value, Mapping | list | set | np.ndarray):
            raise ValueError(f"a class is one word or number, not {value!r}.")
        if value is None or str(value) in ("<NA>", ""):
            return False
        if isinstance(value, float | np.floating) and math.isnan(value):
            return False
        abstain = self.schema and self.schema.abstain
        return not abstain or class_key(word_of(value)) != class_key(abstain)


def _admitted(names: ClassNames, value: Any) -> int:
    if (place := names.admit_value(value)) < 0:
        raise ValueError(f"{value!r} would be one class more than the limit of {MAX_CLASSES:,}.")
    return place


def _per_row(name: str, values: Any, rows: int) -> list[Any]:
    """A sequence, a series, or a frame or matrix with a column for each labeller."""
    import narwhals.stable.v2 as nw

    table = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    found: list[Any]
    if isinstance(table, nw.DataFrame):
        found = table.rows(named=True)
    elif isinstance(table, np.ndarray) and table.ndim == 2:
        found = [dict(enumerate(row)) for row in table.tolist()]
    else:
        found = table.to_list() if isinstance(table, nw.Series) else list(table)
    if len(found) != rows:
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {len(found)}.")
    return list(found)
