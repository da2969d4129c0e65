"""The binary metrics by audits, with no model of the noise.

Events are split into strata by seen label, prediction and score. Each stratum's size is known, and
its audits say how many of its events are truly positive.
"""

import numpy as np

from unflip.monitors.audits.base import DRAWS, TAIL, padded
from unflip.monitors.audits.cells import AuditedCells, Evidence
from unflip.monitors.binary.formulas import (
    HIGHEST,
    Estimate,
    Known,
    Sums,
    metric_values,
    precision_effects,
    ranks_of,
)
from unflip.monitors.binary.tally import BINS, Graded, log_odds_of
from unflip_records.arrays import Floats, Ints, Signs

NEGATIVE, POSITIVE = range(2)
# A quarter is a seen label with a prediction. Events that have only an audit make two more.
QUARTERS = 6
# The share of true positives that a quarter is taken to have, until its audits speak.
FIRST_GUESS = np.array([0.0, 0.5, 0.5, 1.0, 0.5, 0.5])
_STRATUM_AUDITS, _MOST_STRATA = 40, 8  # in a quarter
_PRIOR = 0.5  # audits of each outcome in a quarter (Jeffreys)


def cells_of(graded: Graded, seen: Signs) -> Ints:
    quarters = 2 * np.where(seen == 0, 2, seen > 0) + graded.predicted
    cells: Ints = quarters * BINS + graded.bins
    return cells


class AuditedMetrics:
    """Of events counted by seen label, prediction and bin, and of those with only an audit."""

    def __init__(self, counts: Ints, audits: AuditedCells, guess: Floats = FIRST_GUESS) -> None:
        evidence = audits.evidence(QUARTERS * BINS, 2)
        # An audit proves that its event was there, so a cell holds at least its audits.
        sizes = np.maximum(padded(counts.ravel(), (QUARTERS * BINS,)), evidence.found.sum(axis=1))
        used = np.flatnonzero(sizes)
        self.quarters, self.bins = np.divmod(used, BINS)
        self.sizes, self.guess = sizes[used].astype(np.int64), guess
        self.evidence = Evidence._make(sums[:, used] for sums in evidence)
        self._strata = _strata(self.quarters, self.evidence.found.sum(axis=1))
        self._pooled = self.evidence.pooled(self._strata)
        self._stratum_sizes = self._by_stratum(self.sizes).astype(np.int64)
        self._quarter_of = self.quarters[np.unique(self._strata, return_index=True)[1]]
        self._positives, self._drawn = self._true_positives()

    def shares(self) -> Floats:
        """The share of true positives in each quarter."""
        positives = np.bincount(self._quarter_of, self._positives, QUARTERS)
        sizes = np.bincount(self.quarters, self.sizes, QUARTERS)
        return np.where(sizes > 0, positives / np.maximum(sizes, 1), self.guess)

    def positive_share(self) -> float:
        return float(self._positives.sum() / self.sizes.sum())

    def drawn_positives(self) -> Floats:
        """By draw and quarter."""
        positives: Floats = self._drawn @ (self._quarter_of[:, None] == np.arange(QUARTERS))
        return positives

    def estimate(self) -> Estimate:
        # The estimate is worked out as one more draw, in which nothing errs.
        positives = np.vstack([self._positives, self._drawn])
        normal = np.random.default_rng(1).standard_normal(positives.shape)
        normal[0] = 0.0
        events = _summed_by(self.bins, self.sizes)
        even = self.sizes * (self._positives / self._stratum_sizes)[self._strata]
        log_odds = log_odds_of(self.bins)
        effects = precision_effects(events, _summed_by(self.bins, even))
        values = ranks_of(events)[self.bins], log_odds, effects[self.bins]
        is_flagged = self._quarter_of % 2 == 1
        sums = Sums(
            positives @ is_flagged,
            positives @ ~is_flagged,
            *(self._summed(value, positives, normal) for value in values),
        )
        flagged, loss = self._stratum_sizes @ is_flagged, self.sizes @ np.logaddexp(0, log_odds)
        metrics = metric_values(sums, Known(events.sum(), flagged, loss))
        return _with_interval(np.clip(metrics, 0, HIGHEST[:, None]))

    def _true_positives(self) -> tuple[Floats, Floats]:
        """By stratum: the estimate, and draws."""
        # A quarter's prior is shared out by the events that each audit of a stratum stands for.
        load = self._stratum_sizes / (self._pooled.worth.sum(axis=1) + 1)
        part = (load / np.bincount(self._quarter_of, load)[self._quarter_of])[:, None]
        guess = self.guess[self._quarter_of]
        totals = self._pooled.totals(self._stratum_sizes, part * np.c_[1 - guess, guess])
        draws = self._pooled.draws(self._stratum_sizes, part * _PRIOR)
        return totals[:, POSITIVE], draws[:, :, POSITIVE]

    def _summed(self, value: Floats, positives: Floats, normal: Floats) -> Floats:
        """A value of each cell, summed over the true positives, for each row of `positives`.

        In a stratum, the rarer class has the mean value that its audits show, give or take.
        """
        sizes, found = self._stratum_sizes, self.evidence.found
        mean = self._by_stratum(self.sizes * value) / sizes
        offset = value - mean[self._strata]
        variance = self._by_stratum(self.sizes * offset**2) / sizes
        weights = (self._pooled.scale[:, self._strata, None] * self.evidence.weights).sum(axis=0)
        audits = self._pooled.worth + _PRIOR
        offsets = np.array([self._by_stratum(offset * own) for own in weights.T])
        negative, positive = offsets / np.maximum(self._pooled.worth.T, 1e-9)
        share = self._positives / sizes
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


def _with_interval(metrics: Floats) -> Estimate:
    """From each metric's estimate and then its draws. An undefined draw may lie anywhere."""
    values, draws = metrics[:, 0], metrics[:, 1:]
    place = int(TAIL * DRAWS)
    lows = np.sort(np.nan_to_num(draws, nan=0.0))[:, place]
    highs = np.sort(np.nan_to_num(draws, nan=1.0))[:, -1 - place]
    return Estimate(values, np.minimum(lows, values), np.maximum(highs, values))
