"""The weight of each part's scores in the answer, learned by online Newton steps."""

import math
from typing import NamedTuple

import numpy as np

from unflip.learners.classes.softmax import SUREST
from unflip.noise.matrices.events import normalise
from unflip_records.arrays import Floats
from unflip_records.jit import inlined

LINEAR, TREES, WORDS = range(3)
PARTS = 3
PRIOR_WEIGHT = np.array([1.0, 0.0, 0.15])
PRIOR_VARIANCE = np.array([0.02, 0.02, 0.03])
_DRIFT = 1e-5
_FIRST_TREE_SHARE = 0.35
_WITH_TREES = np.array([[0.05, -0.035], [-0.035, 0.05]])  # what one part gains, the other loses


class Stack(NamedTuple):
    weights: Floats
    covariance: Floats

    @classmethod
    def blank(cls) -> "Stack":
        return cls(PRIOR_WEIGHT.copy(), np.diag(PRIOR_VARIANCE))

    @property
    def tree_share(self) -> float:
        return float(self.weights[TREES] / max(self.weights.sum(), 1e-9))

    def set_trees(self, *, are_there: bool) -> None:
        """Share out the weight of the linear part and the trees afresh."""
        share = _FIRST_TREE_SHARE * are_there
        self.weights[:WORDS] = self.weights[:WORDS].sum() * np.array([1 - share, share])
        self.covariance[:] = np.diag(PRIOR_VARIANCE)
        if are_there:
            self.covariance[:WORDS, :WORDS] = _WITH_TREES


@inlined
def combine(stack: Stack, scores: Floats, chances: Floats) -> None:
    """The softmax of the weighted sum of `scores[part, class]`."""
    highest = -math.inf
    for which in range(len(chances)):
        chances[which] = 0.0
        for part in range(PARTS):
            chances[which] += stack.weights[part] * scores[part, which]
        highest = max(highest, chances[which])
    for which in range(len(chances)):
        chances[which] = math.exp(max(chances[which] - highest, -SUREST))
    normalise(chances)


@inlined
def reweigh(stack: Stack, slopes: Floats, step: Floats) -> None:
    """Take in the slope of an event's log likelihood in each weight. `step` is room to work."""
    covariance, spread = stack.covariance, 1.0
    for part in range(PARTS):
        step[part] = 0.0
        for other in range(PARTS):
            step[part] += covariance[part, other] * slopes[other]
        spread += slopes[part] * step[part]
    for part in range(PARTS):
        stack.weights[part] = max(stack.weights[part] + step[part] / spread, 0.0)
        for other in range(PARTS):
            covariance[part, other] -= step[part] * step[other] / spread
        if covariance[part, part] < PRIOR_VARIANCE[part]:
            covariance[part, part] += _DRIFT
