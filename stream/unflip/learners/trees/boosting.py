"""Boosting on the likelihood of noisy binary labels, by Fisher scoring."""

import math
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.trees.binning import Singles, binned
from unflip.learners.trees.forest import Forest
from unflip.learners.trees.growing import Grower, Growth
from unflip.learners.trees.rotation import AXES, Rotation
from unflip.learners.trees.routing import LEAVES
from unflip.rates import Rates
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled

# A small window gets more trees and smaller steps, for no more work than a full one.
_FEWEST_TREES, _MOST_TREES, _TREE_ROWS = 64, 128, 1 << 20
_TOTAL_RATE = 14.0  # the rate times the trees
_TRIAL_TREES = 6
_SHARPER, _DULLER = (1.0, 1.3, 1.8, 2.5), (1.0, 0.7, 0.3)  # factors for the linear scores
_TRIAL_GROWTH = Growth(rate=0.35, ridge=10.0, depth=5, row_share=1.0, column_share=1.0)
_HELD_OUT = 1 / 3
_SUREST = 20.0  # log odds
_RAREST = 0.01  # the share of a class, at the start of boosting


class Likelihood(NamedTuple):
    """Each row's label has the chance `floor` + `rise` × sigmoid(score), up to a factor."""

    floor: Floats
    rise: Floats
    weight: Floats

    @classmethod
    def of(cls, label: Floats, own_chance: Floats, weight: Floats, rates: Rates) -> Self:
        """By the latest rates, except where audits gave a row its own."""
        by_rates = np.isnan(own_chance)
        floor = np.where(label > 0, rates.rho_neg, 1 - rates.rho_neg)
        rise = np.where(by_rates, label * (1 - sum(rates)), 2 * own_chance - 1)
        # The ridge is in events, so weights count only against each other.
        weight = weight * len(weight) / max(weight.sum(), 1e-300)
        return cls(np.where(by_rates, floor, 1 - own_chance), rise, weight)

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        gradient, hessian = np.empty((2, len(scores)))
        _fill_derivatives(*self, scores, gradient, hessian)
        return gradient, hessian

    def total(self, scores: Floats | float) -> float:
        positive = 1 / (1 + np.exp(-np.clip(scores, -_SUREST, _SUREST)))
        return float((self.weight * np.log(self.floor + self.rise * positive)).sum())

    def sharpened(self, scores: Floats) -> Floats:
        """The scores, made surer if that fits better. It changes no decision, so is no gain."""
        return max((factor * scores for factor in _SHARPER), key=self.total)

    def best_constant(self) -> float:
        scores: list[float] = (np.linspace(-1, 1, 19) * np.log(1 / _RAREST - 1)).tolist()
        return max(scores, key=self.total)


@compiled
def _fill_derivatives(
    floor: Floats, rise: Floats, weight: Floats, scores: Floats, gradient: Floats, hessian: Floats
) -> None:
    """The loss's gradient, and its Hessian's mean over both labels, which is never negative."""
    for row in range(len(scores)):
        gradient[row] = math.exp(-min(max(scores[row], -_SUREST), _SUREST))
    for row in range(len(scores)):  # without a call in it, this loop vectorises
        positive = 1.0 / (1.0 + gradient[row])
        chance = floor[row] + rise[row] * positive
        steepness = rise[row] * positive * (1.0 - positive)
        pull = weight[row] * steepness / (chance * (1.0 - chance))
        gradient[row], hessian[row] = pull * (chance - 1.0), pull * steepness


class Table(NamedTuple):
    """Rows to fit, with the rotation's axes in front."""

    rotation: Rotation
    wide: Singles
    columns: Ints

    @classmethod
    def of(cls, matrix: Singles, columns: Ints, numbers: Ints) -> Self:
        rotation = Rotation.fitted(matrix, numbers)
        axes = np.flatnonzero(rotation.credit.any(axis=1))
        return cls(rotation, rotation.widened(matrix), np.append(axes, AXES + columns))


def boosted(
    table: Table, labels: Likelihood, random: np.random.Generator
) -> tuple[Forest, Floats] | None:
    """The trees, and the value of each leaf, the first tree's with the constant in it."""
    bins = binned(table.wide, table.columns)
    if not len(bins.columns):
        return None
    trees = min(max(_TREE_ROWS // len(table.wide), _FEWEST_TREES), _MOST_TREES)
    grower = Grower(bins, trees, random, Growth(rate=_TOTAL_RATE / trees))
    constant = labels.best_constant()
    scores = np.full(len(table.wide), constant)
    for _ in range(trees):
        scores += grower.grow(*labels.derivatives(scores))
    values = grower.forest.value[:, LEAVES:].copy()
    values[0] += constant
    return grower.forest, values


def trial_gain(
    table: Table, labels: Likelihood, linear: Floats, random: np.random.Generator
) -> float:
    """The log likelihood that a few trees add to the linear scores, on the newest rows."""
    bins = binned(table.wide, table.columns)
    if not len(bins.columns):
        return 0.0
    is_held_out = np.arange(len(linear)) >= (1 - _HELD_OUT) * len(linear)
    fitted = labels._replace(weight=labels.weight * ~is_held_out)
    held_out = Likelihood._make(column[is_held_out] for column in labels)
    grower = Grower(bins, _TRIAL_TREES, random, _TRIAL_GROWTH)
    linear = labels.sharpened(linear)
    centre, before, gains = linear.mean(), held_out.total(linear[is_held_out]), []
    scores = max((centre + k * (linear - centre) for k in _DULLER), key=fitted.total)
    for _ in range(_TRIAL_TREES):
        scores += grower.grow(*fitted.derivatives(scores))
        gains.append(held_out.total(scores[is_held_out]) - before)
    return max(gains)
