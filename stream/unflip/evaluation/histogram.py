"""Binary predictions counted by label, decision and score. Every binary metric follows from it.

Each metric is a function of five sums over the true positives. So an estimator, whatever it rests
on, only has to estimate those.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip.evaluation.metrics import Statistics, ratio
from unflip.evaluation.sums import UNIT, Sums, rounded
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.jit import compiled, inlined

# Probabilities are held this far from 0 and 1, as in scikit-learn's log loss.
EPSILON = float(np.finfo(np.float64).eps)
_LOSS_IF_NEGATIVE, _LOG_ODDS, _SQUARED_LOG_ODDS = range(3)

_UNSEEN = 2.0  # explored positives, whose variance an estimate has at the least


class Bins(NamedTuple):
    """Bins that are even in the root of the log odds.

    They are finest near ½, where a young model's scores crowd. At 400 to a root they are still
    only 1% wide in probability at one in a thousand.
    """

    per_root: int
    half: int  # the bin of a probability of ½

    @classmethod
    def of(cls, sums: Sums) -> "Bins":
        per_root = 25 if sums.is_brief else 400
        return cls(per_root, math.ceil(per_root * math.sqrt(-math.log(EPSILON))))

    @property
    def size(self) -> int:
        return 2 * self.half + 1

    def of_log_odds(self, log_odds: Floats) -> Ints:
        return _place(self, log_odds).astype(np.int64)

    def middles(self, bins: Ints) -> Floats:
        """The log odds in the middle of each."""
        roots = (bins + 0.5 - self.half) / self.per_root
        return roots * np.abs(roots)


class Histogram(NamedTuple):
    """Sums over events. Index 0 of each array is for the negative label, and 1 for the positive."""

    counts: Floats  # by label, by whether it was predicted positive, and by rising score
    # By label: the log loss had the event been negative, its log odds, and their square. A true
    # positive's loss is lower than that by its log odds.
    losses: Floats
    bins: Bins
    # By bin: if a flagged positive stands for w events, the sum of w (w - 1), which adds variance.
    unevenness: Floats = np.zeros(1)

    @classmethod
    def of(cls, sums: Sums, reference: str) -> "Histogram":
        """The tables themselves, for the `seen` or the `true` labels."""
        bins = Bins.of(sums)
        return cls(
            sums.table(reference, 2, 2, bins.size), sums.table(f"{reference}_losses", 2, 3), bins
        )

    @classmethod
    def with_stand_ins(cls, sums: Sums) -> "Histogram":
        """For the seen labels, with the positives that blocked events would have had.

        Blocked events are counted as negatives. A positive that was let through with a chance of
        1 / w turns w - 1 of those in its bin into positives.
        """
        seen = cls.of(sums, "seen")
        _, explored, unevenness = sums.table("exploration", 3)
        if not explored:
            return seen
        more, sign = sums.table("stand_ins", 2, seen.bins.size), np.array([-1.0, 1.0])
        counts = seen.counts.copy()
        counts[:, 1] += np.outer(sign, more[0])
        losses = seen.losses + np.outer(sign, sums.table("stand_in_losses", 3))
        # Finding no positive among a few does not prove that there is none.
        lacking, flagged = _UNSEEN * unevenness / explored - more[1].sum(), seen.counts[0, 1]
        uneven = more[1] + max(lacking, 0.0) * flagged / max(flagged.sum(), 1.0)
        return cls(counts, losses, seen.bins, uneven)

    def add_stand_ins(self, sums: Sums, logs: Floats, stands_for: Floats) -> None:
        """Count flagged positives that were let through by chance. See `with_stand_ins`."""
        log_odds, more = logs[0] - logs[1], rounded(stands_for - 1)
        table = sums.table("stand_ins", 2, self.bins.size)
        np.add.at(table.T, self.bins.of_log_odds(log_odds), np.c_[more, rounded(more * stands_for)])
        losses = np.array([-logs[1], log_odds, log_odds**2])
        sums.add("stand_in_losses", rounded(more * losses).sum(axis=1))

    def add(self, predicted: Flags, logs: Floats, labels: Signs) -> None:
        """Count each event that has a label. `logs` are from `log_chances`."""
        _count(self, np.ascontiguousarray(predicted), logs, np.ascontiguousarray(labels))

    @property
    def log_odds(self) -> Floats:
        return self.losses[:, _LOG_ODDS]

    @property
    def squared_log_odds(self) -> Floats:
        return self.losses[:, _SQUARED_LOG_ODDS]

    @property
    def totals(self) -> "Totals":
        loss = self.losses[:, _LOSS_IF_NEGATIVE].sum()
        return Totals(self.counts.sum(), self.counts[:, 1].sum(), loss)


class Totals(NamedTuple):
    """What the metrics need to know of all events, whatever their labels."""

    events: float
    flagged: float
    loss_if_negative: float


class PositiveSums(NamedTuple):
    """Sums over the true positives. Each may be an array of draws."""

    hits: Floats  # predicted positive
    misses: Floats
    ranks: Floats  # of their scores among all events
    log_odds: Floats
    precisions: Floats  # of their `precision_effects`

    def statistics(self, totals: Totals) -> Statistics:
        events, flagged, loss_if_negative = totals
        positives = self.hits + self.misses
        negatives = events - positives
        scores = {
            "log_loss": (loss_if_negative - self.log_odds) / events,
            "auc": ratio(self.ranks - positives**2 / 2, positives * negatives),  # Mann-Whitney
            "average_precision": np.where(positives > 0, self.precisions, np.nan),
        }
        return Statistics(
            predicted=np.array([events - flagged, flagged]),
            actual=np.stack([negatives, positives], axis=-1),
            hits=np.stack([events - flagged - self.misses, self.hits], axis=-1),
            scores=scores,
        )


def log_chances(probability: Floats) -> Floats:
    """The logarithms of the chance of a positive, and of a negative, in two rows."""
    chances = np.empty((2, len(probability)))
    _hold_chances(np.ascontiguousarray(probability, np.float64), chances)
    return np.log(chances, out=chances)  # NumPy takes several at once, which a loop would not


def ranks_of(events: Floats) -> Floats:
    """From the events in each bin, which are tied."""
    return np.cumsum(events) - events / 2


def precision_effects(events: Floats, positives: Floats) -> Floats:
    """By bin: what one more positive would add to average precision.

    Summed over `positives` they give its value, and over nearby counts its linear approximation.
    """
    total = positives.sum()
    if total <= 0:
        return np.zeros(len(events))
    flagged = np.maximum(from_top(events), 1.0)
    precision = np.clip(from_top(positives) / flagged, 0, 1)
    effects = precision + np.cumsum(positives / flagged)
    average = positives @ precision / total
    centred: Floats = (effects + average - positives @ effects / total) / total
    return centred


def from_top(counts: Floats) -> Floats:
    """Along the last axis: the count in each bin and all higher ones."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]


@inlined
def _place(bins: Bins, log_odds: Floats) -> Floats:
    """For an array in Python, and for one number in compiled code."""
    place: Floats = bins.half + bins.per_root * np.copysign(np.sqrt(np.abs(log_odds)), log_odds)
    return place


@compiled
def _hold_chances(probability: Floats, chances: Floats) -> None:
    for row in range(len(probability)):
        # Written so that a NaN fails the test, and never becomes a bin number.
        chance = min(probability[row], 1.0 - EPSILON) if probability[row] > EPSILON else EPSILON
        chances[0, row], chances[1, row] = chance, 1.0 - chance


@compiled
def _count(histogram: Histogram, predicted: Flags, logs: Floats, labels: Signs) -> None:
    for row in range(len(labels)):
        if labels[row] != 0:
            side, log_odds = int(labels[row] > 0), logs[0, row] - logs[1, row]
            histogram.counts[side, int(predicted[row]), int(_place(histogram.bins, log_odds))] += 1
            histogram.losses[side, _LOSS_IF_NEGATIVE] -= np.rint(logs[1, row] / UNIT) * UNIT
            histogram.losses[side, _LOG_ODDS] += np.rint(log_odds / UNIT) * UNIT
            histogram.losses[side, _SQUARED_LOG_ODDS] += np.rint(log_odds**2 / UNIT) * UNIT
