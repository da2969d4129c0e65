"""unflip's classifiers behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from unflip.learners.auto import AutoClassifier
from unflip.learners.classifier import BinaryClassifier


class SklearnClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier of unflip's for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Parameters
    ----------
    model
        The classifier to copy and fit, by default an `AutoClassifier`. Its parameters can be set
        as `model__utility` and so on. Of the two labels, the one that sorts last is positive.
    passes
        How often `fit` goes through the rows, each time in a new seeded order.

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
        X, y = _as_table(X), np.ravel(y)
        self._start(X, y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        if not len(y) == len(weights) == X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows: give as many labels and weights.")
        random = np.random.default_rng(0)
        for _ in range(self.passes):
            order = random.permutation(len(y))  # tables are often sorted by their label
            self.partial_fit(_rows(X, order), y[order], sample_weight=weights[order])
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        X, y = _as_table(X), np.ravel(y)
        if not hasattr(self, "model_"):
            self._start(X, y if classes is None else np.asarray(classes))
        if len(strangers := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"{strangers[0]!r} is not one of the classes {self.classes_}.")
        self.model_.learn_many(X, y == self.classes_[1], sample_weight)
        return self

    def decision_function(self, X: Any) -> Any:
        check_is_fitted(self)
        return np.asarray(self.model_.decision_many(_as_table(X)))

    def predict(self, X: Any) -> Any:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        return np.asarray(self.model_.predict_proba_many(_as_table(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _start(self, X: Any, labels: Any) -> None:
        check_classification_targets(labels)
        if len(classes := np.unique(labels)) != 2:
            raise ValueError(f"this classifier is binary, and y has {len(classes)} classes.")
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        self.model_ = self._fresh({"classes": None})

    def _fresh(self, params: dict[str, Any]) -> BinaryClassifier:
        model = AutoClassifier() if self.model is None else self.model
        for name in params.keys() - model._get_params().keys():
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}.")
        return model.clone(params)


def _as_table(X: Any) -> Any:
    return X.tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "shape") else np.asarray(X)


def _rows(X: Any, order: Any) -> Any:
    return X.take(order) if hasattr(X, "columns") and hasattr(X, "take") else X[order]
