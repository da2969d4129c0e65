"""NMLD's objective, term by term, and the steps that lower it."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import cache
from numbers import Real
from typing import Literal, NamedTuple, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from unflip.learners.arguments import require_count
from unflip_records.arrays import Floats, Indices

Groups = Literal["label", "instance"]


_ONE_FLIP = 4.0  # the squared distance between two label sets that differ in one label


_ROUNDING = 1e-9  # a variance below this share of the mean square is rounding error
_NEGLIGIBLE = 1e-60  # a forgotten feature fades for ever, and its inverse would overflow


_HALVINGS = 8


LARGEST_LABEL = 1e6  # a garbled label is held to this size, so that its square cannot overflow


@dataclass(frozen=True)
class Terms:
    """The weights of the objective's terms. 0 switches a term off.

    Each means the same for any number of rows and any units.
    """

    lasso: float = 0.8
    ridge: float = 0.5
    frobenius: float = 0.0
    sparse: float = 1.2
    grouped: float = 0.1
    groups: Groups = "label"
    kernel: float = 0.0
    nuclear: float = 0.05
    atoms: int = 32
    bandwidth: float = 0.5

    def __post_init__(self) -> None:
        numbers = asdict(self)
        if numbers.pop("groups") not in ("label", "instance"):
            raise ValueError(f"groups is {self.groups!r}: give 'label' or 'instance'.")
        require_count("atoms", numbers.pop("atoms"))
        for name, value in numbers.items():
            if not (isinstance(value, Real) and math.isfinite(value) and float(value) >= 0):
                raise ValueError(f"{name} is {value!r}: give a finite number, 0 or more.")
        if self.bandwidth == 0:
            raise ValueError("bandwidth is 0: give a number above 0.")

    @classmethod
    def of(cls, estimator: object) -> "Terms":
        """The settings that an estimator holds as attributes of the same names."""
        return cls(**{name: getattr(estimator, name) for name in cls.__dataclass_fields__})


def soft_threshold(values: Floats, threshold: Floats | float) -> Floats:
    """The proximal map of the ℓ₁ norm."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)


def shrink(values: Floats, threshold: float, axis: int | None) -> Floats:
    """The proximal map of the ℓ₂ norms along `axis`, or of the Frobenius norm for None."""
    if threshold == 0:
        return values
    lengths = np.linalg.norm(values, axis=axis, keepdims=True)
    shrunk: Floats = values * (1 - threshold / np.maximum(lengths, threshold))
    return shrunk


def threshold_singular_values(matrix: Floats, threshold: float) -> Floats:
    """The proximal map of the nuclear norm."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    lowered: Floats = (left * np.maximum(singular - threshold, 0.0)) @ right
    return lowered


class NoiseNorms(NamedTuple):
    """The penalty on the noise, η₁‖E‖_F + η₂‖E‖₁ + η₃‖E‖₂,₁. Its groups run along `axis`."""

    frobenius: float
    sparse: float
    grouped: float
    axis: int

    @classmethod
    def scaled(cls, settings: Terms, shape: tuple[int, ...]) -> Self:
        """The norms for an E of this shape. Each setting is then a residual per entry."""
        axis = 0 if settings.groups == "label" else 1
        frobenius = settings.frobenius * math.sqrt(math.prod(shape))
        return cls(frobenius, settings.sparse, settings.grouped * math.sqrt(shape[axis]), axis)

    def value(self, noise: Floats) -> float:
        return float(
            self.frobenius * np.linalg.norm(noise)
            + self.sparse * np.abs(noise).sum()
            + self.grouped * np.linalg.norm(noise, axis=self.axis).sum()
        )

    def prox(self, values: Floats, step: float) -> Floats:
        """Entries, then groups, then the whole: each nests in the next, which makes this exact.

        With no norm at all the noise would be free to explain every label, so it is held at 0.
        """
        if not (self.frobenius or self.sparse or self.grouped):
            return np.zeros_like(values)
        entries = soft_threshold(values, step * self.sparse)
        groups = shrink(entries, step * self.grouped, self.axis)
        return shrink(groups, step * self.frobenius, None)


class KernelTerm(NamedTuple):
    """The low-rank term: each row of labels is near a mixture of a few typical rows.

    It is weight × (½‖φ(Y) − Pφ(Q)‖² + γ‖P‖_*), for labels Y, atoms Q and codes P.
    """

    weight: float
    variance: float  # σ² of the Gaussian kernel
    nuclear: float

    @classmethod
    def scaled(cls, settings: Terms, labels: Floats) -> Self:
        """The term for these labels. The factor σ² makes its pull on a label independent of σ."""
        squared_distance = max(2 * float(labels.var(axis=0).sum()), _ONE_FLIP)
        variance = settings.bandwidth**2 * squared_distance
        return cls(settings.kernel * variance, variance, settings.nuclear * math.sqrt(len(labels)))

    def similarity(self, rows: Floats, atoms: Floats) -> Floats:
        lengths = (rows**2).sum(axis=1)[:, None] + (atoms**2).sum(axis=1)
        squared_distances = np.maximum(lengths - 2 * rows @ atoms.T, 0.0)
        similarity: Floats = np.exp(squared_distances / (-2 * self.variance))
        return similarity

    def misfit(self, labels: Floats, atoms: Floats, codes: Floats) -> float:
        """The smooth part, which the gradients below belong to."""
        cross = np.vdot(self.similarity(labels, atoms), codes)
        square = np.vdot(codes @ self.similarity(atoms, atoms), codes)
        return self.weight * float(len(labels) / 2 - cross + square / 2)

    def rank_penalty(self, codes: Floats) -> float:
        return self.weight * self.nuclear * float(np.linalg.norm(codes, "nuc"))

    def labels_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        pull = codes * self.similarity(labels, atoms)
        gradient: Floats = pull.sum(axis=1)[:, None] * labels - pull @ atoms
        return self.weight / self.variance * gradient

    def atoms_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        pull = codes * self.similarity(labels, atoms)
        push = (codes.T @ codes) * self.similarity(atoms, atoms)
        own = (pull.sum(axis=0) - push.sum(axis=0))[:, None] * atoms
        gradient: Floats = own - pull.T @ labels + push @ atoms
        return self.weight / self.variance * gradient

    def codes_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        return self.weight * (
            codes @ self.similarity(atoms, atoms) - self.similarity(labels, atoms)
        )

    def first_codes(self, labels: Floats, atoms: Floats) -> Floats:
        """A start for P: least squares, damped because atoms may lie close together."""
        among_atoms = self.similarity(atoms, atoms) + 0.1 * np.eye(len(atoms))
        return self.similarity(labels, atoms) @ np.linalg.inv(among_atoms)

    def step_codes(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        """A proximal gradient step on P. The largest row sum bounds the Lipschitz constant."""
        step = 1 / float(self.similarity(atoms, atoms).sum(axis=1).max())
        moved = codes - step / self.weight * self.codes_gradient(labels, atoms, codes)
        return threshold_singular_values(moved, step * self.nuclear)


def recruit_atoms(atoms: Floats, labels: Floats, most: int) -> Floats:
    """`atoms`, topped up with the commonest label sets that are not yet among them."""
    if len(atoms) >= most:
        return atoms
    sets, counts = np.unique(labels > 0, axis=0, return_counts=True)
    taken = {atom.tobytes() for atom in atoms > 0}
    new = [row for row in sets[np.argsort(-counts, kind="stable")] if row.tobytes() not in taken]
    return np.vstack([atoms, *(np.where(row, 1.0, -1.0) for row in new[: most - len(atoms)])])


def merge_atoms(
    shared: int,
    parts: Sequence[Floats],
    columns: Sequence[Indices],
    evidence: Sequence[int],
    labels: int,
) -> Floats:
    """The mean of the first `shared` atoms, which all parts began with, then each part's own."""
    aligned = []
    for atoms, places in zip(parts, columns, strict=True):
        aligned.append(np.full((len(atoms), labels), -1.0))
        aligned[-1][:, places[: atoms.shape[1]]] = atoms
    mean = np.average([atoms[:shared] for atoms in aligned], axis=0, weights=evidence)
    return np.vstack([mean, *(atoms[shared:] for atoms in aligned)])


class Penalty(NamedTuple):
    """The penalty on W, Σ lasso |W| + ½ Σ ridge W², sized so that no feature's units matter."""

    lasso: Floats  # (features, labels)
    ridge: Floats  # (features, 1)
    curvature: Floats  # (features, 1): the Hessian's diagonal; infinite for a constant feature

    @classmethod
    def sized(cls, settings: Terms, rows: float, powers: Floats, label_spread: Floats) -> Self:
        """`powers` holds, per feature, the sums of its first four powers over the `rows`."""
        mean, square, cube, fourth = powers / rows
        variance = square - mean**2
        varies = variance > _ROUNDING * square + _NEGLIGIBLE
        variance = np.where(varies, variance, 1.0)
        central_fourth = fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4
        # A feature's unit is its typical jump: 1 for a rare 0/1 feature, and two standard
        # deviations for a bell curve. Standardising would let rare words fit the noise.
        squared_unit = np.maximum(central_fourth / variance, 4 * variance)
        squared_row_length = np.sum(varies * variance / squared_unit)
        ridge = settings.ridge * squared_row_length * squared_unit
        curvature = rows * variance + ridge
        # By chance alone, a feature and a label have a cross product of about this product.
        lasso = settings.lasso * np.outer(np.sqrt(curvature), label_spread)
        return cls(lasso, ridge[:, None], np.where(varies, curvature, np.inf)[:, None])

    def value(self, weights: Floats) -> float:
        return float(np.vdot(self.lasso, np.abs(weights)) + np.sum(self.ridge * weights**2) / 2)


def fista(
    gram_times: Callable[[Floats], Floats],
    cross: Floats,
    penalty: Penalty,
    weights: Floats,
    lipschitz: float,
    steps: int,
) -> tuple[Floats, float]:
    """Lower ½ tr(WᵀGW) − tr(WᵀC) + penalty from `weights`, where G = XᵀX and C = XᵀY, centred.

    Each feature's step is scaled by its own curvature. `lipschitz` is a guess for that scaled
    problem; it is raised when a step proves it too low, and returned for the next call.
    """

    def gradient_at(point: Floats) -> Floats:
        return gram_times(point) + penalty.ridge * point - cross

    def objective(point: Floats, gradient: Floats) -> float:
        return float(np.vdot(point, gradient - cross) / 2 + np.vdot(penalty.lasso, np.abs(point)))

    inverse_curvature = 1 / penalty.curvature
    curvature = np.where(inverse_curvature > 0, penalty.curvature, 0.0)
    gradient = gradient_at(weights)
    start, start_objective = weights, objective(weights, gradient)
    ahead, ahead_gradient, momentum = weights, gradient, 1.0
    while steps > 0:
        step = inverse_curvature / lipschitz
        new = soft_threshold(ahead - step * ahead_gradient, step * penalty.lasso)
        new_gradient = gradient_at(new)
        move = new - ahead
        bend = np.vdot(move, new_gradient - ahead_gradient)
        # The Lipschitz constant of the scaled problem cannot exceed its trace.
        if bend > lipschitz * np.vdot(move, curvature * move) and lipschitz < len(weights):
            lipschitz *= 1.5
            continue
        new_momentum = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        reach = (momentum - 1) / new_momentum
        # The gradient is linear in W, so extrapolating it saves a product with G.
        ahead = new + reach * (new - weights)
        ahead_gradient = new_gradient + reach * (new_gradient - gradient)
        weights, gradient, momentum = new, new_gradient, new_momentum
        steps -= 1
    # Momentum can overshoot, and the objective must never rise.
    return weights if objective(weights, gradient) <= start_objective else start, lipschitz


class Cleaning:
    """The variables of the objective other than W, for one matrix of seen labels."""

    def __init__(self, settings: Terms, seen: Floats, atoms: Floats) -> None:
        self.seen = seen
        self.noise = np.zeros_like(seen)
        self.atoms = atoms
        self._norms = NoiseNorms.scaled(settings, seen.shape)
        self._kernel = KernelTerm.scaled(settings, seen) if settings.kernel else None
        if self._kernel:
            self.atoms = recruit_atoms(atoms, seen, settings.atoms)
            self._codes = self._kernel.first_codes(seen, self.atoms)

    @property
    def cleaned(self) -> Floats:
        return self.seen - self.noise

    def objective(self, fitted: Floats) -> float:
        """The whole objective but for the penalties on W, whose scores are `fitted`."""
        rank_penalty = self._kernel.rank_penalty(self._codes) if self._kernel else 0.0
        return self._noise_objective(self.noise, fitted) + rank_penalty

    def run(self, fitted: Floats, rounds: int) -> None:
        """Step Q, P and E in turn. No step raises the objective."""
        if self._kernel is None:
            # The smooth part is then ½‖Ỹ − E − fitted‖², and one step reaches the minimum.
            self.noise = self._norms.prox(self.seen - fitted, 1.0)
            return
        for _ in range(rounds):
            self._step_atoms(self._kernel)
            self._codes = self._kernel.step_codes(self.cleaned, self.atoms, self._codes)
            self._step_noise(self._kernel, fitted)

    def _step_atoms(self, kernel: KernelTerm) -> None:
        cleaned = self.cleaned
        gradient = kernel.atoms_gradient(cleaned, self.atoms, self._codes)
        self.atoms = _descend(
            lambda atoms: kernel.misfit(cleaned, atoms, self._codes),
            lambda step: self.atoms - step * gradient,
            start=self.atoms,
            step=kernel.variance / kernel.weight * len(self.atoms) / len(cleaned),
        )

    def _step_noise(self, kernel: KernelTerm, fitted: Floats) -> None:
        cleaned = self.cleaned
        gradient = fitted - cleaned - kernel.labels_gradient(cleaned, self.atoms, self._codes)
        self.noise = _descend(
            lambda noise: self._noise_objective(noise, fitted),
            lambda step: self._norms.prox(self.noise - step * gradient, step),
            start=self.noise,
            step=1 / (1 + kernel.weight / kernel.variance),
        )

    def _noise_objective(self, noise: Floats, fitted: Floats) -> float:
        cleaned = self.seen - noise
        value = float(np.sum((cleaned - fitted) ** 2)) / 2 + self._norms.value(noise)
        if self._kernel:
            value += self._kernel.misfit(cleaned, self.atoms, self._codes)
        return value


def _descend(
    objective: Callable[[Floats], float],
    move: Callable[[float], Floats],
    start: Floats,
    step: float,
) -> Floats:
    """The first move that does not raise the objective, halving the step; or else `start`."""
    before = objective(start)
    for halvings in range(_HALVINGS):
        candidate = move(step / 2**halvings)
        if objective(candidate) <= before:
            return candidate
    return start


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the loaded libraries takes milliseconds.


def one_blas_thread() -> AbstractContextManager[object]:
    """More threads only slow small products down, and their number would change the rounding."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit
