"""From scores to the chance that a label is truly there, when the seen labels are flipped.

NMLD's scores follow the seen labels. With half the positives missing they stay below 0, and the
noise matrix cannot tell a missing label from an absent one. So the share of seen positives is
fitted as a curve in the score: floor + height × rise. The floor is the rate of extra labels, what
the top lacks of 1 is the rate of missing ones, and the rise is the true label's chance.
"""

from typing import NamedTuple, Self

import numpy as np

from unflip.state import DeclaredState, Kept
from unflip_records.arrays import Floats

# A tally has, per label and bin of scores: a count, the seen positives, and the sum of scores.
BINS = 24
_LOWEST_SCORE, _BIN_WIDTH = -1.3, 0.1

# A curve is fitted as five unbounded numbers, in the order of `_Curve`'s fields.
_PRIOR = np.array([-5.0, 2.5, -0.2, 2.0, -0.5])
_PRIOR_SPREAD = np.array([2.0, 1.5, 0.5, 0.7, 0.7])
_SPREAD_BETWEEN_LABELS = np.array([1.0, 1.5, 0.2, 0.3, 0.3])
# However clean the labels are together, one of them may be dirty: its prior stays within reach.
_LOWEST_FLOOR, _GREATEST_HEIGHT = -6.0, 3.5
_LONGEST_STEP = np.array([1.0, 1.0, 0.15, 0.4, 0.4])

# Labels that no feature foretells also raise the floor. This much of it is put down to them.
_UNFORESEEN = 0.02
# Weak scores also flatten the curve. The two flip rates are taken to leave at least this much.
_LEAST_SIGNAL = 0.45
_TINY = 1e-9


def _sigmoid(values: Floats) -> Floats:
    odds_against: Floats = np.exp(-np.maximum(values, -700.0))
    return 1 / (1 + odds_against)


def _softplus(values: Floats) -> Floats:
    # Far below 0 it stays above 0, so that a learned label ranks above one never met.
    bend: Floats = np.log1p(np.exp(-np.minimum(np.abs(values), 600.0)))
    return np.maximum(values, 0.0) + bend


class _Curve(NamedTuple):
    """floor + height × (1 − sigmoid(−slope × (score − knee)) ** skew), with a row per curve.

    Rare labels leave the floor quickly and near the top slowly. A symmetric curve would level off
    too soon there, and so report missing labels in clean data.
    """

    floor: Floats
    height: Floats
    knee: Floats
    slope: Floats
    skew: Floats

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        floor, height, knee, slope, skew = numbers.T[..., None]
        floor = _sigmoid(floor)
        return cls(floor, (1 - floor) * _sigmoid(height), knee, np.exp(slope), np.exp(skew))

    def hazard(self, scores: Floats) -> Floats:
        """Minus the logarithm of the chance that the label is truly absent."""
        return self.skew * _softplus(self.slope * (scores - self.knee))


def tally(scores: Floats, seen: Floats) -> Floats:
    """The (labels, bins, 3) tally of scores given before the labels were learned."""
    labels = scores.shape[1]
    bins = np.clip((scores - _LOWEST_SCORE) / _BIN_WIDTH, 0, BINS - 1).astype(np.int64)
    cells = (bins + BINS * np.arange(labels)).ravel()
    exact = np.abs(seen) == 1  # garbled values say nothing about flips
    amounts = exact, seen == 1, exact * scores
    sums = [np.bincount(cells, amount.ravel(), labels * BINS) for amount in amounts]
    return np.stack(sums, axis=-1, dtype=np.float64).reshape(labels, BINS, 3)


class Calibration(DeclaredState):
    """Turns scores into probabilities, by a curve for all labels and one for each."""

    _curves: Kept[Floats] = _PRIOR[None]  # the pooled one, and then one per label
    threshold: Kept[float] = 0.5

    def refit(self, tallies: Floats, steps: int) -> None:
        """Move the curves towards their most probable values."""
        tallies = np.concatenate([tallies.sum(axis=0, keepdims=True), tallies])
        new_labels = self._curves[:1].repeat(len(tallies) - len(self._curves), axis=0)
        self._curves = np.concatenate([self._curves, new_labels])
        is_pooled = np.arange(len(tallies))[:, None] == 0
        spread = np.where(is_pooled, _PRIOR_SPREAD, _SPREAD_BETWEEN_LABELS)
        for _ in range(steps):
            floor, height, *shape = self._curves[0]
            label_prior = [max(floor, _LOWEST_FLOOR), min(height, _GREATEST_HEIGHT), *shape]
            prior = np.where(is_pooled, _PRIOR, label_prior)
            self._curves = _scoring_step(self._curves, tallies, prior, spread)
        self.threshold = self._best_threshold(tallies[0])

    def probability(self, scores: Floats) -> Floats:
        """Of each true label. One curve serves all labels, so they rank as their scores do."""
        return -np.expm1(-_Curve.of(self._curves[:1]).hazard(scores))

    def corrected(self, scores: Floats, seen: Floats, garbling: float | None = None) -> Floats:
        """The mean of each true ±1 label, given its score and the value seen.

        `garbling` is the variance of garbled values, if it is not to be judged from these.
        """
        curve = _Curve._make(part.T for part in _Curve.of(self._curves[1:]))
        extra = np.maximum(curve.floor - _UNFORESEEN, _TINY)
        top = curve.floor + curve.height
        kept = np.clip(top, np.minimum(extra + _LEAST_SIGNAL, 1.0), 1 - _TINY)
        share = top - curve.height * np.exp(-curve.hazard(scores))
        absent = np.clip((kept - share) / (kept - extra), _TINY, 1 - _TINY)
        evidence = np.where(seen > 0, np.log(kept / extra), np.log((1 - kept) / (1 - extra)))
        garbled = np.abs(seen) != 1
        if garbled.any():
            evidence[garbled] = 2 * seen[garbled] / (garbling or _garbling_variance(seen[garbled]))
        corrected: Floats = np.tanh((np.log(1 / absent - 1) + evidence) / 2)
        return corrected

    def _best_threshold(self, together: Floats) -> float:
        """The chance above which a label raises the expected micro-F1: half the best F1.

        A threshold of ½ would predict next to nothing where labels are many and rare.
        """
        counts, _, score_sums = together[::-1].T
        hits = np.cumsum(counts * self.probability(score_sums / (counts + _TINY)))
        if not hits[-1]:
            return 0.5
        return float(np.max(hits / (np.cumsum(counts) + hits[-1])))


def _garbling_variance(values: Floats) -> float:
    """Of Gaussian noise on ±1. The second estimate serves where the noise is slight."""
    return max(float(np.mean(values**2)) - 1, float(np.mean((np.abs(values) - 1) ** 2)))


def _scoring_step(numbers: Floats, tallies: Floats, prior: Floats, spread: Floats) -> Floats:
    """One step of Fisher scoring for each curve, under a Gaussian prior."""
    counts, positives, score_sums = tallies.transpose(2, 0, 1)
    share, jacobian = _share_and_jacobian(_Curve.of(numbers), score_sums / (counts + _TINY))
    weighted = jacobian / (share * (1 - share))[:, None]
    gradient = weighted @ (positives - counts * share)[..., None]
    gradient -= ((numbers - prior) / spread**2)[..., None]
    information = (weighted * counts[:, None]) @ jacobian.mT
    information += np.eye(len(_PRIOR)) / spread[..., None] ** 2
    step = np.linalg.solve(information, gradient)[..., 0]
    too_long = np.abs(step / _LONGEST_STEP).max(axis=1, keepdims=True)
    moved: Floats = numbers + step / np.maximum(too_long, 1.0)
    return moved


def _share_and_jacobian(curve: _Curve, scores: Floats) -> tuple[Floats, Floats]:
    """The curves' values, and their derivatives in the five numbers: (curves, 5, scores)."""
    hazard = curve.hazard(scores)
    lacking = curve.height * np.exp(-hazard)
    share = np.clip(curve.floor + curve.height - lacking, _TINY, 1 - _TINY)
    past_knee = scores - curve.knee
    steepness = lacking * curve.skew * curve.slope * _sigmoid(curve.slope * past_knee)
    derivatives = [
        curve.floor * (1 - share),
        (curve.height - lacking) * (1 - curve.height / (1 - curve.floor)),
        -steepness,
        steepness * past_knee,
        lacking * hazard,
    ]
    return share, np.stack(derivatives, axis=1)
