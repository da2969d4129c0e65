"""The binary metrics by audits, with no model of the noise.

Events fall in four quarters by seen label and prediction, and each quarter is cut into strata by
score. Each stratum's size is known, and its audits say how many of its events are truly positive.
"""

from collections.abc import Sequence

import numpy as np

from unflip.evaluation.audits import DESIGNS, POWERS, TAIL, AuditSample, CellAudits, weights_of
from unflip.evaluation.histogram import (
    Bins,
    Histogram,
    PositiveSums,
    precision_effects,
    ranks_of,
)
from unflip.evaluation.metrics import POSITIVE, Estimate, Metric
from unflip.evaluation.sums import Sums
from unflip_records.arrays import Flags, Floats, Ints

NEGATIVE = 0
QUARTERS = 4  # each is 2 for a seen positive, plus 1 for a predicted one
# The share of true positives that a quarter is taken to have, until its audits speak.
GUESS = np.array([0.0, 0.5, 0.5, 1.0])
_STRATUM_AUDITS, _MOST_STRATA = 40, 8  # in a quarter
_PRIOR = 0.5  # audits of each outcome in a quarter (Jeffreys)


def add_scored_audits(
    sums: Sums, quarters: Ints, log_odds: Floats, is_positive: Flags, chance: Floats
) -> None:
    """Count audits by quarter and score, for `ScoreStrata`."""
    designs, weights = weights_of(chance)
    places = designs, quarters, Bins.of(sums).of_log_odds(log_odds), is_positive.astype(np.int64)
    for power, table in enumerate(_table(sums)):
        np.add.at(table, places, weights**power)


def _table(sums: Sums) -> Floats:
    return sums.table("audit_scores", POWERS, DESIGNS, QUARTERS, Bins.of(sums).size, 2)


class ScoreStrata:
    """The events that had a seen label and their audits, by cell: a quarter and a bin of scores."""

    def __init__(self, sample: AuditSample) -> None:
        self._histogram = histogram = Histogram.of(sample.sums, "seen")
        counts, table = (
            histogram.counts.ravel(),
            _table(sample.sums).reshape(POWERS, DESIGNS, -1, 2),
        )
        # An audit proves that its event was there, so a cell holds at least its audits.
        sizes = np.maximum(counts, sample.is_used @ table[0].sum(axis=2))
        used = np.flatnonzero(sizes)
        self.quarters, self.bins = np.divmod(used, histogram.bins.size)
        self.sizes = sizes[used]
        self.audits = CellAudits(*table[:, :, used] * sample.is_used[:, None, None])
        self._strata = _strata(self.quarters, self.audits.found.sum(axis=1))
        self._pooled = self.audits.pooled(self._strata)
        self._stratum_sizes = self._by_stratum(self.sizes)
        self._quarter_of = self.quarters[np.unique(self._strata, return_index=True)[1]]

    def shares(self) -> Floats:
        """The share of true positives in each quarter."""
        positives = np.bincount(self._quarter_of, self._estimated_positives(), QUARTERS)
        sizes = np.bincount(self.quarters, self.sizes, QUARTERS)
        return np.where(sizes > 0, positives / np.maximum(sizes, 1), GUESS)

    def positive_share(self) -> float:
        return float(self._estimated_positives().sum() / self.sizes.sum())

    def drawn_positives(self) -> Floats:
        """By draw and quarter."""
        positives: Floats = self._draws() @ (self._quarter_of[:, None] == np.arange(QUARTERS))
        return positives

    def mean_rank(self) -> float:
        """Where the audits' scores lie among those of their quarters, from 0 to 1. Fair is ½."""
        totals = np.bincount(self.quarters, self.sizes, QUARTERS)
        ranks = ranks_of(self.sizes) - (np.cumsum(totals) - totals)[self.quarters]
        weights = self.audits.weights.sum(axis=(0, 2))
        return float(np.average(ranks / totals[self.quarters], weights=weights))

    def estimate(self, metrics: Sequence[Metric]) -> Estimate:
        # The estimate is worked out as one more draw, in which nothing errs.
        estimated = self._estimated_positives()
        positives = np.vstack([estimated, self._draws()])
        normal = np.random.default_rng(1).standard_normal(positives.shape)
        normal[0] = 0.0
        events = _summed_by(self.bins, self.sizes)
        even = self.sizes * (estimated / self._stratum_sizes)[self._strata]
        log_odds = self._histogram.bins.middles(self.bins)
        effects = precision_effects(events, _summed_by(self.bins, even))
        values = ranks_of(events)[self.bins], log_odds, effects[self.bins]
        is_flagged = self._quarter_of % 2 == 1
        sums = PositiveSums(
            positives @ is_flagged,
            positives @ ~is_flagged,
            *(self._summed(value, positives, normal) for value in values),
        )
        totals = self._histogram.totals._replace(
            events=events.sum(),
            flagged=self._stratum_sizes @ is_flagged,
            loss_if_negative=self.sizes @ np.logaddexp(0, log_odds),
        )
        point, draws = (PositiveSums._make(it[at] for it in sums) for at in (0, slice(1, None)))
        return Estimate.of(metrics, point.statistics(totals), draws.statistics(totals), TAIL)

    def _prior_shares(self) -> Floats:
        """A quarter's prior is shared out by the events that each audit of a stratum stands for."""
        load = self._stratum_sizes / (self._pooled.worth.sum(axis=1) + 1)
        shares: Floats = load / np.bincount(self._quarter_of, load)[self._quarter_of]
        return shares[:, None]

    def _estimated_positives(self) -> Floats:
        """By stratum, as are `_draws`."""
        guess = GUESS[self._quarter_of]
        prior = self._prior_shares() * np.c_[1 - guess, guess]
        return self._pooled.totals(self._stratum_sizes, prior)[:, POSITIVE]

    def _draws(self) -> Floats:
        return self._pooled.draws(self._stratum_sizes, self._prior_shares() * _PRIOR)[..., POSITIVE]

    def _summed(self, value: Floats, positives: Floats, normal: Floats) -> Floats:
        """A value of each cell, summed over the true positives, for each row of `positives`.

        In a stratum, the rarer class has the mean value that its audits show, give or take.
        """
        sizes, found = self._stratum_sizes, self.audits.found
        mean = self._by_stratum(self.sizes * value) / sizes
        offset = value - mean[self._strata]
        variance = self._by_stratum(self.sizes * offset**2) / sizes
        weights = (self._pooled.scale[:, self._strata, None] * self.audits.weights).sum(axis=0)
        audits = self._pooled.worth + _PRIOR
        offsets = np.array([self._by_stratum(offset * own) for own in weights.T])
        negative, positive = offsets / np.maximum(self._pooled.worth.T, 1e-9)
        share = positives[0] / sizes
        is_rare = share < 0.5
        side, common = np.where(is_rare, 1, -1), np.maximum(share, 1 - share)
        rare_found = np.where(is_rare[self._strata], found[:, POSITIVE], found[:, NEGATIVE])
        rest = np.where(is_rare, positives, sizes - positives) - self._by_stratum(rare_found)
        rest = np.maximum(rest, 0.0)
        rare_audits = np.where(is_rare, audits[:, POSITIVE], audits[:, NEGATIVE])
        error = normal * np.sqrt(variance * common * (rest**2 / rare_audits + rest))
        known = side * self._by_stratum(rare_found * offset)
        sums = positives * mean + known + rest * common * (positive - negative) + error
        total: Floats = sums.sum(axis=1)
        return total

    def _by_stratum(self, values: Floats | Ints) -> Floats:
        return _summed_by(self._strata, values)


def _summed_by(groups: Ints, values: Floats | Ints) -> Floats:
    return np.bincount(groups, values).astype(np.float64)


def _strata(quarters: Ints, audits: Floats) -> Ints:
    """Cut each quarter's cells, which rise in score, into runs with about as many audits each."""
    totals = np.bincount(quarters, audits, QUARTERS)
    before = np.cumsum(audits) - audits - (np.cumsum(totals) - totals)[quarters]
    runs = np.clip(totals // _STRATUM_AUDITS, 1, _MOST_STRATA)[quarters]
    run = np.minimum(before * runs // np.maximum(totals[quarters], 1), runs - 1)
    run = np.where(before < totals[quarters], run, -1)  # past the last audit: join its run
    numbers = np.maximum.accumulate(quarters * _MOST_STRATA + np.maximum(run, 0))
    return np.unique(numbers, return_inverse=True)[1]
