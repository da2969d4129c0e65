"""unflip's classifiers behind scikit-learn's interface."""

from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from unflip.features.frames import SparseMatrix, as_frame
from unflip.learners.arguments import require_count, weights_of
from unflip.learners.classes.classifier import MultiClassClassifier
from unflip.learners.classifier import AutoClassifier, BinaryClassifier
from unflip.tables import Array
from unflip_records.arrays import Floats

_Model = BinaryClassifier | MultiClassClassifier
_LEAST_CHANCE = 1e-15


class SklearnClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of unflip's for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Parameters
    ----------
    model
        The classifier to copy and fit, by default an `AutoClassifier` for two classes and a
        `MultiClassClassifier` for more. Its parameters can be set as `model__utility` and so on.
        Of two labels, the one that sorts last is positive.
    passes
        How often `fit` goes through the rows, each time in a new seeded order.

    Notes
    -----
    Columns count by position, so a frame, an array and a sparse matrix with the same values get
    the same answers. A frame may hold text, categories and gaps.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.model_selection import cross_val_score
    >>> from unflip import SklearnClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> print(f"{cross_val_score(SklearnClassifier(), X, y).mean():.1f}")
    1.0
    """

    def __init__(self, model: _Model | None = None, passes: int = 1) -> None:
        self.model = model
        self.passes = passes

    def set_params(self, **params: Any) -> Self:
        own = {key: params.pop(key) for key in list(params) if key.startswith("model__")}
        super().set_params(**params)
        if own:
            own = {key.removeprefix("model__"): it for key, it in own.items()}
            self.model = _changed(AutoClassifier() if self.model is None else self.model, own)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these rows."""
        require_count("passes", self.passes)
        X, y, weights = self._labelled(X, y, sample_weight, is_first=True)
        if not weights.any():
            raise ValueError("every sample weight is zero, which leaves nothing to learn from.")
        self._start(y)
        random = np.random.default_rng(0)
        for _ in range(self.passes):
            order = random.permutation(len(y))  # tables are often sorted by their label
            rows = X[order] if (frame := as_frame(X)) is None else frame[order].to_native()
            self.model_.learn_many(rows, self._coded(y[order]), weights[order])
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too, in order. The first call needs `classes` if `y` lacks one."""
        is_first = not self.__sklearn_is_fitted__()
        X, y, weights = self._labelled(X, y, sample_weight, is_first=is_first)
        if is_first:
            self._start(y if classes is None else np.asarray(classes))
        if len(strangers := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"{strangers[0]!r} is not one of the classes {self.classes_}.")
        self.model_.learn_many(X, self._coded(y), weights)
        return self

    def decision_function(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(self.model_, BinaryClassifier):
            return np.asarray(self.model_.decision_many(self._as_fitted(X)))
        logs = np.log(self.predict_proba(X))
        return logs if len(self.classes_) > 2 else logs[:, 1] - logs[:, 0]

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        found = np.asarray(self.model_.predict_proba_many(X := self._as_fitted(X)))
        if isinstance(self.model_, BinaryClassifier):
            return found
        chances = np.full((np.shape(X)[0], len(self.classes_)), _LEAST_CHANCE)
        if met := self.model_.classes:  # in the order in which it met them
            chances[:, met] = np.maximum(found, _LEAST_CHANCE)
        return chances / chances.sum(axis=1, keepdims=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not isinstance(self.model, BinaryClassifier)
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _start(self, labels: Array) -> None:
        classes, model = np.unique(labels), self.model
        if len(classes) < 2:
            raise ValueError("a classifier needs two classes or more, and y has 1 class.")
        if model is None:
            model = AutoClassifier() if len(classes) == 2 else MultiClassClassifier()
        if isinstance(model, MultiClassClassifier):
            self.model_ = _changed(model, {"noise": _by_codes(model.noise, classes)})
        elif len(classes) == 2:
            self.model_ = _changed(model, {"classes": None})
        else:
            raise ValueError(
                f"Only binary classification is supported by {type(model).__name__}, and y has "
                f"{len(classes)} classes. Give model=MultiClassClassifier()."
            )
        self.classes_ = classes

    def _coded(self, y: Array) -> Array:
        """Each label's place among `classes_`, which a binary model takes as a truth value."""
        codes = np.searchsorted(self.classes_, y)
        return codes > 0 if isinstance(self.model_, BinaryClassifier) else codes

    def _labelled(
        self, X: Any, y: Any, weights: Any, *, is_first: bool
    ) -> tuple[Any, Array, Floats]:
        if is_first:
            self.__dict__.pop("model_", None)  # a fit that fails must not leave the old model
            frame = as_frame(X)
            self._frame_kind = None if frame is None else (frame.implementation, frame.columns)
            self._is_sparse = isinstance(X, SparseMatrix)
        y = column_or_1d(y, warn=True)
        X = self._as_fitted(X, is_first=is_first)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_consistent_length(X, y)
        return X, y, weights_of(None if weights is None else np.asarray(weights), len(y))

    def _as_fitted(self, X: Any, *, is_first: bool = False) -> Any:
        """X, checked, in the form that the first rows had.

        The model knows a column by its name, and takes a zero that a sparse matrix omits as a gap.
        """
        frame = as_frame(X)
        if frame is not None and self._frame_kind and frame.columns == self._frame_kind[1]:
            return validate_data(self, X, reset=is_first, skip_check_array=True)
        table = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan")
        validate_data(self, X, reset=is_first, skip_check_array=True)
        if self._is_sparse:
            table = sparse.csr_array(table, dtype=np.float64, copy=True)
            table.eliminate_zeros()
            return table
        table = table.tocsr().toarray() if isinstance(table, SparseMatrix) else table
        if not self._frame_kind:
            return table
        backend, names = self._frame_kind
        columns = [column.tolist() if column.dtype == object else column for column in table.T]
        return nw.from_dict(dict(zip(names, columns, strict=True)), backend=backend).to_native()


def _changed(model: _Model, params: dict[str, Any]) -> _Model:
    """A copy that has learned nothing, with these parameters."""
    for name in params.keys() - model._get_params().keys():
        raise ValueError(f"{type(model).__name__} has no parameter {name!r}.")
    return model.clone(params)


def _by_codes(noise: Any, classes: Array) -> Any:
    """A noise matrix with each class as its place among `classes`."""
    if not isinstance(noise, Mapping):
        return noise
    codes = {name: code for code, name in enumerate(classes.tolist())}
    for name in {*noise, *(seen for row in noise.values() for seen in row)} - codes.keys():
        raise ValueError(f"the noise matrix has {name!r}, which is none of the classes {classes}.")
    return {codes[true]: {codes[it]: row[it] for it in row} for true, row in noise.items()}
