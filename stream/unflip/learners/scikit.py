"""unflip's classifiers behind scikit-learn's interface."""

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
from unflip.learners.classifier import AutoClassifier, BinaryClassifier
from unflip.tables import Array
from unflip_records.arrays import Floats


class SklearnClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier of unflip's for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Parameters
    ----------
    model
        The classifier to copy and fit, by default an `AutoClassifier`. Its parameters can be set
        as `model__utility` and so on. Of the two labels, the one that sorts last is positive.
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

    def __init__(self, model: BinaryClassifier | None = None, passes: int = 1) -> None:
        self.model = model
        self.passes = passes

    def set_params(self, **params: Any) -> Self:
        own = {key: params.pop(key) for key in list(params) if key.startswith("model__")}
        super().set_params(**params)
        if own:
            self.model = self._fresh({key.removeprefix("model__"): it for key, it in own.items()})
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
            self.model_.learn_many(rows, y[order] == self.classes_[1], weights[order])
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too, in order. The first call needs `classes` if `y` lacks one."""
        is_first = not self.__sklearn_is_fitted__()
        X, y, weights = self._labelled(X, y, sample_weight, is_first=is_first)
        if is_first:
            self._start(y if classes is None else np.asarray(classes))
        if len(strangers := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"{strangers[0]!r} is not one of the classes {self.classes_}.")
        self.model_.learn_many(X, y == self.classes_[1], weights)
        return self

    def decision_function(self, X: Any) -> Any:
        check_is_fitted(self)
        return np.asarray(self.model_.decision_many(self._as_fitted(X)))

    def predict(self, X: Any) -> Any:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        return np.asarray(self.model_.predict_proba_many(self._as_fitted(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _start(self, labels: Array) -> None:
        if len(classes := np.unique(labels)) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        self.model_, self.classes_ = self._fresh({"classes": None}), classes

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

    def _fresh(self, params: dict[str, Any]) -> BinaryClassifier:
        model = AutoClassifier() if self.model is None else self.model
        for name in params.keys() - model._get_params().keys():
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}.")
        return model.clone(params)
