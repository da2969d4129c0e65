"""The step on W: FISTA on a least-squares problem with ℓ₁ and ridge penalties."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.nmld.norms import soft_threshold
from unflip.learners.nmld.settings import Settings
from unflip_records.arrays import Floats

_ROUNDING = 1e-9  # a variance below this share of the mean square is rounding error
_NEGLIGIBLE = 1e-60  # a forgotten feature fades for ever, and its inverse would overflow


class Penalty(NamedTuple):
    """Σ lasso |W| + ½ Σ ridge W², sized so that no feature's units matter."""

    lasso: Floats  # (features, labels)
    ridge: Floats  # (features, 1)
    curvature: Floats  # (features, 1): the Hessian's diagonal; infinite for a constant feature

    @classmethod
    def sized(cls, settings: Settings, rows: float, powers: Floats, label_spread: Floats) -> Self:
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
