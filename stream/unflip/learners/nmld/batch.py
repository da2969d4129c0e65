"""NMLD on a whole data set: the reference for the streaming form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from unflip.features.frames import SparseMatrix, as_frame
from unflip.learners.arguments import require_count
from unflip.learners.nmld.calibration import Calibration, tally
from unflip.learners.nmld.objective import (
    LARGEST_LABEL,
    Cleaning,
    Groups,
    Penalty,
    Terms,
    fista,
    one_blas_thread,
)
from unflip_records.arrays import Flags, Floats

Matrix = Floats | sparse.csr_array

_SPARSE_SHARE = 0.15  # with fewer non-zeros than this, sparse products are the faster


_WARM_UP_STEPS = 30
_STEPS_PER_ROUND = 8
_SETTLED = 1e-6  # a round that lowers the objective by less than this share is the last
_FOLDS = 4
_CALIBRATION_STEPS = 25


def read_features(features: Any) -> Matrix:
    """A matrix of its own, in which NaN means missing."""
    matrix = _read(features, "X")
    if np.isinf(matrix.data if isinstance(matrix, sparse.csr_array) else matrix).any():
        raise ValueError("X has an infinite value. Use NaN for a value that is missing.")
    if isinstance(matrix, np.ndarray) and np.count_nonzero(matrix) < _SPARSE_SHARE * matrix.size:
        return sparse.csr_array(matrix)
    return matrix


def read_labels(labels: Any) -> Floats:
    """On the scale of ±1. In a matrix of nothing but 0 and 1, 0 means absent."""
    matrix = _read(labels, "Y")
    seen = matrix.toarray() if isinstance(matrix, sparse.csr_array) else matrix
    if not np.isfinite(seen).all():
        row, column = np.argwhere(~np.isfinite(seen))[0]
        raise ValueError(f"Y has {seen[row, column]} in row {row}, column {column}.")
    if ((seen == 0) | (seen == 1)).all():
        return 2 * seen - 1
    return np.clip(seen, -LARGEST_LABEL, LARGEST_LABEL)


def _read(table: Any, name: str) -> Matrix:
    matrix: Matrix
    try:
        if isinstance(table, SparseMatrix):
            matrix = sparse.csr_array(table.tocsr(), dtype=np.float64, copy=True)
            matrix.sum_duplicates()
        else:
            frame = as_frame(table)
            matrix = np.array(
                table if frame is None else frame.to_numpy(), dtype=np.float64, order="C"
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a matrix or a frame of numbers: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{name} has the shape {matrix.shape}: give one row per instance.")
    return matrix


class Normaliser:
    """Fills gaps with the mean and brings columns near 1, so that their powers stay accurate.

    This is for the arithmetic alone: the penalties do not depend on a feature's origin or units.
    """

    def __init__(self, features: Matrix) -> None:
        rows, width = features.shape
        values, columns = _entries(features)
        missing = np.isnan(values)
        values = np.where(missing, 0.0, values)
        largest = np.zeros(width)
        np.maximum.at(largest, columns, np.abs(values))
        self._unit = np.where(largest > 0, largest, 1.0)
        present = rows - np.bincount(columns, missing, width)
        totals = np.bincount(columns, values / self._unit[columns], width)
        self._mean = totals / np.maximum(present, 1)
        # Only a column without zeros can lie far from 0, and centring it loses no sparsity.
        is_full = np.bincount(columns, values != 0, width) == present
        self._centred = np.flatnonzero(is_full & (present > 0))

    @property
    def width(self) -> int:
        return len(self._unit)

    def apply(self, features: Matrix) -> Matrix:
        """The normalised matrix. `features` is used up."""
        values, columns = _entries(features)
        values /= self._unit[columns]
        np.copyto(values, self._mean[columns], where=np.isnan(values))
        origin = np.zeros((1, self.width))
        origin[0, self._centred] = self._mean[self._centred]
        if isinstance(features, np.ndarray):
            return features - origin
        ones = sparse.csr_array(np.ones((features.shape[0], 1)))
        return features - ones @ sparse.csr_array(origin)


def _entries(matrix: Matrix) -> tuple[Floats, Any]:
    """A view of the stored values, and the column of each."""
    if isinstance(matrix, np.ndarray):
        return matrix.reshape(-1), np.tile(np.arange(matrix.shape[1]), len(matrix))
    return matrix.data, matrix.indices


@dataclass(eq=False)
class NMLD:
    """Multi-label classifier for labels that are missing, extra or garbled.

    It splits the seen labels into noise and cleaned labels while it fits a sparse linear model
    to the cleaned ones. Rows are instances. A setting of 0 switches its term off.

    Parameters
    ----------
    lasso
        The ℓ₁ penalty on the weights, in standard errors of a weight.
    ridge
        The ridge penalty, in mean squared row lengths.
    frobenius, sparse, grouped
        The three norms of the noise. Each is the residual at which that norm starts to absorb
        noise: over the whole matrix, in one entry, and over one group.
    groups
        Whether a group is a `"label"` or an `"instance"`.
    kernel
        The weight of the kernel low-rank term.
    nuclear, atoms, bandwidth
        That term's rank penalty, its number of typical label sets, and its kernel's width as a
        share of the usual distance between label sets.
    rounds
        The most rounds of alternating steps.

    Attributes
    ----------
    noise_, cleaned_
        The noise matrix E, and the seen labels less E.
    corrected_
        The mean of each true ±1 label. Unlike E, it also finds labels that are often missing.
    objective_
        The objective after the warm-up and after each round.
    weights_, intercept_
        The linear model, features by labels, on features scaled to a largest size of 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 10))
    >>> true = X[:, :4] > 0.5
    >>> seen = true & (rng.random(true.shape) < 0.5)  # half the positives are missing
    >>> model = NMLD().fit(X, seen)
    >>> print(f"{np.mean(seen == true):.2f} {np.mean(model.predict(X) == true):.2f}")
    0.85 0.98

    References
    ----------
    Towards Robust Multi-Label Learning against Dirty Label Noise, IJCAI 2024.
    """

    lasso: float = Terms.lasso
    ridge: float = Terms.ridge
    frobenius: float = Terms.frobenius
    sparse: float = Terms.sparse
    grouped: float = Terms.grouped
    groups: Groups = Terms.groups
    kernel: float = Terms.kernel
    nuclear: float = Terms.nuclear
    atoms: int = Terms.atoms
    bandwidth: float = Terms.bandwidth
    rounds: int = 12

    def __post_init__(self) -> None:
        Terms.of(self)
        require_count("rounds", self.rounds)

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from arrays, sparse matrices or frames. Y is ±1, 0/1, boolean or real."""
        settings = Terms.of(self)
        features, seen = read_features(X), read_labels(Y)
        if features.shape[0] != len(seen) or not seen.size:
            raise ValueError(
                f"X has the shape {features.shape} and Y {seen.shape}: "
                "give the same rows in both, with at least one row and one label."
            )
        frame = as_frame(X)
        self._names = None if frame is None else frame.columns
        self._normaliser = Normaliser(features)
        features = self._normaliser.apply(features)
        with one_blas_thread():
            self._alternate(settings, features, seen)
            # Scores on the training rows would flatter the model, and hide wrong labels.
            scores = _out_of_fold_scores(settings, features, self.cleaned_)
            self._calibration = Calibration()
            self._calibration.refit(tally(scores, seen), _CALIBRATION_STEPS)
        self.corrected_ = self._calibration.corrected(scores, seen)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The linear model's score per row and label, on the scale of the seen ±1 labels."""
        if "weights_" not in vars(self):
            raise ValueError("this NMLD has not learned anything yet: call fit(X, Y) first.")
        features = read_features(self._in_fitted_order(X))
        if features.shape[1] != self._normaliser.width:
            raise ValueError(
                f"X has {features.shape[1]} columns, but the model was fitted "
                f"on {self._normaliser.width}."
            )
        return self._normaliser.apply(features) @ self.weights_ + self.intercept_

    def predict_proba(self, X: Any) -> Floats:
        """The chance that each label is truly present."""
        scores = self.decision_function(X)
        return self._calibration.probability(scores)

    def predict(self, X: Any) -> Flags:
        """The label sets with the best expected micro-F1 against the true labels."""
        return self.predict_proba(X) > self._calibration.threshold

    def _in_fitted_order(self, X: Any) -> Any:
        frame = as_frame(X)
        if self._names is None or frame is None:
            return X
        if lacking := set(self._names) - set(frame.columns):
            raise ValueError(f"X lacks the columns {sorted(lacking, key=str)}.")
        return frame[:, [frame.columns.index(name) for name in self._names]]

    def _alternate(self, settings: Terms, features: Matrix, seen: Floats) -> None:
        # W comes first: while it is 0, the noise would swallow every rare label.
        regression = _Regression(settings, features, np.clip(seen, -1.0, 1.0))
        fitted = regression.scores(features)
        cleaning = Cleaning(settings, seen, atoms=np.zeros((0, seen.shape[1])))
        self.objective_ = [cleaning.objective(fitted) + regression.penalty_value()]
        for _ in range(self.rounds):
            cleaning.run(fitted, rounds=1)
            regression.step(cleaning.cleaned, _STEPS_PER_ROUND)
            fitted = regression.scores(features)
            self.objective_.append(cleaning.objective(fitted) + regression.penalty_value())
            if self.objective_[-1] >= (1 - _SETTLED) * self.objective_[-2]:
                break
        self.noise_, self.cleaned_ = cleaning.noise, cleaning.cleaned
        self.weights_, self.intercept_ = regression.weights, regression.intercept


class _Regression:
    """W and the intercept for fixed features. No features × features matrix is formed."""

    def __init__(self, settings: Terms, features: Matrix, targets: Floats) -> None:
        self._features = features
        squares = features * features
        powers = features, squares, squares * features, squares * squares
        sums = np.array([power.sum(axis=0) for power in powers])
        self._mean = sums[0] / len(targets)
        self._penalty = Penalty.sized(settings, len(targets), sums, targets.std(axis=0))
        self._lipschitz = 1.0
        self.weights = np.zeros((features.shape[1], targets.shape[1]))
        self.step(targets, _WARM_UP_STEPS)

    def step(self, targets: Floats, steps: int) -> None:
        self.weights, self._lipschitz = fista(
            lambda weights: self._cross(self._features @ weights),
            self._cross(targets),
            self._penalty,
            self.weights,
            self._lipschitz,
            steps,
        )
        self.intercept: Floats = targets.mean(axis=0) - self._mean @ self.weights

    def scores(self, features: Matrix) -> Floats:
        return features @ self.weights + self.intercept

    def penalty_value(self) -> float:
        return self._penalty.value(self.weights)

    def _cross(self, columns: Floats) -> Floats:
        cross: Floats = self._features.T @ (columns - columns.mean(axis=0))
        return cross


def _out_of_fold_scores(settings: Terms, features: Matrix, targets: Floats) -> Floats:
    if len(targets) < _FOLDS:
        return targets
    folds = np.random.default_rng(0).permutation(len(targets)) % _FOLDS
    scores = np.empty_like(targets)
    for fold in range(_FOLDS):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        scores[held] = _Regression(settings, features[rest], targets[rest]).scores(features[held])
    return scores
