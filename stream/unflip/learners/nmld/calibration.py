"""From scores to the chance that a label is truly there, when the seen labels are flipped.

NMLD's scores follow the seen labels. With half the positives missing they stay below 0, and the
noise matrix cannot tell a missing label from an absent one. So the share of seen positives is
fitted as a curve in the score, floor + height × sigmoid. The floor is the rate of extra labels,
what the top lacks of 1 is the rate of missing ones, and the sigmoid is the true label's chance.
"""

import numpy as np

from unflip_records.arrays import Floats

# A tally has, per label and bin of scores: a count, the seen positives, and the sum of scores.
BINS = 24
_LOWEST_SCORE, _BIN_WIDTH = -1.3, 0.1

# A curve is four numbers: logit floor, logit of the height's share of the room above the floor,
# the score at the midpoint, and log slope.
PRIOR_CURVE = np.array([-5.0, 2.5, 0.0, 1.7])
_PRIOR_SPREAD = np.array([2.0, 1.5, 0.5, 0.5])
_SPREAD_BETWEEN_LABELS = np.array([1.0, 0.7, 0.2, 0.3])
_LONGEST_STEP = np.array([1.0, 1.0, 0.15, 0.4])

# Labels that no feature foretells also raise the floor. This much of it is put down to them.
_UNFORESEEN = 0.02


def sigmoid(values: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(values, -700.0)))


def tally(scores: Floats, seen: Floats) -> Floats:
    """The (labels, bins, 3) tally of scores given before the labels were learned."""
    labels = scores.shape[1]
    bins = np.clip((scores - _LOWEST_SCORE) / _BIN_WIDTH, 0, BINS - 1).astype(np.int64)
    cells = (bins + BINS * np.arange(labels)).ravel()
    exact = np.abs(seen) == 1  # garbled values say nothing about flips
    amounts = exact, seen == 1, exact * scores
    sums = [np.bincount(cells, amount.ravel(), labels * BINS) for amount in amounts]
    return np.stack(sums, axis=-1, dtype=np.float64).reshape(labels, BINS, 3)


class Calibration:
    """One curve for all labels together, and one for each label that leans on it."""

    def __init__(self) -> None:
        self.pooled = PRIOR_CURVE
        self.by_label = np.empty((0, 4))

    def refit(self, tallies: Floats, steps: int) -> None:
        """Move the curves towards their most probable values."""
        new_labels = np.tile(self.pooled, (len(tallies) - len(self.by_label), 1))
        self.by_label = np.vstack([self.by_label, new_labels])
        together = tallies.sum(axis=0, keepdims=True)
        for _ in range(steps):
            self.pooled = _scoring_step(self.pooled[None], together, PRIOR_CURVE, _PRIOR_SPREAD)[0]
            self.by_label = _scoring_step(
                self.by_label, tallies, self.pooled, _SPREAD_BETWEEN_LABELS
            )

    def log_odds(self, scores: Floats) -> Floats:
        """Of each true label. One curve serves all labels, so they rank as their scores do."""
        _, _, midpoint, slope = _unpacked(self.pooled[None])
        return slope * (scores - midpoint)

    def corrected(self, scores: Floats, seen: Floats) -> Floats:
        """The mean of each true ±1 label, given its score and the value seen."""
        floor, height, midpoint, slope = (part.T for part in _unpacked(self.by_label))
        extra = np.maximum(floor - _UNFORESEEN, 1e-6)
        foreseen = sigmoid(slope * (scores - midpoint))
        present = np.clip(
            (floor - extra + height * foreseen) / (floor - extra + height), 1e-9, 1 - 1e-9
        )
        kept = np.minimum(floor + height, 1 - 1e-6)
        evidence = np.where(seen > 0, np.log(kept / extra), np.log((1 - kept) / (1 - extra)))
        garbled = np.abs(seen) != 1
        if garbled.any():
            evidence[garbled] = 2 * seen[garbled] / _garbling_variance(seen[garbled])
        corrected: Floats = np.tanh((np.log(present / (1 - present)) + evidence) / 2)
        return corrected


def _garbling_variance(values: Floats) -> float:
    """Of Gaussian noise on ±1. The second estimate serves where the noise is slight."""
    return max(float(np.mean(values**2)) - 1, float(np.mean((np.abs(values) - 1) ** 2)))


def _unpacked(curves: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Floor, height, midpoint and slope, each as a column with a row per curve."""
    floor = sigmoid(curves[:, :1])
    return floor, (1 - floor) * sigmoid(curves[:, 1:2]), curves[:, 2:3], np.exp(curves[:, 3:])


def _scoring_step(curves: Floats, tallies: Floats, prior: Floats, spread: Floats) -> Floats:
    """One step of Fisher scoring for each curve, under a Gaussian prior."""
    counts, positives, score_sums = np.moveaxis(tallies, -1, 0)
    floor, height, midpoint, slope = _unpacked(curves)
    logit = slope * (score_sums / np.maximum(counts, 1e-12) - midpoint)
    rise = sigmoid(logit)
    share = np.clip(floor + height * rise, 1e-9, 1 - 1e-9)
    steepness = height * rise * (1 - rise)
    derivatives = [
        floor * (1 - share),
        height * rise * (1 - height / (1 - floor)),
        -steepness * slope,
        steepness * logit,
    ]
    jacobian = np.stack(derivatives, axis=1)
    weighted = jacobian / (share * (1 - share))[:, None]
    gradient = weighted @ (positives - counts * share)[..., None]
    gradient -= ((curves - prior) / spread**2)[..., None]
    information = (weighted * counts[:, None]) @ jacobian.mT + np.diag(spread**-2)
    step = np.linalg.solve(information, gradient)[..., 0]
    too_long = np.abs(step / _LONGEST_STEP).max(axis=1, keepdims=True)
    moved: Floats = curves + step / np.maximum(too_long, 1.0)
    return moved
