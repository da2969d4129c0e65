"""The binary metrics corrected for labels that flip at known or estimated rates.

Counting each event as z = ([seen label is +1] - rho_neg) / (1 - rho_pos - rho_neg) positives
estimates a sum over the true positives without bias.
"""

from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import numpy as np

from unflip.evaluation.histogram import Histogram, PositiveSums, precision_effects, ranks_of
from unflip.evaluation.metrics import Estimate, Metric, Statistics, ratio
from unflip.rates import RateEstimate, Rates
from unflip_records.arrays import Floats

TAIL = 0.025  # outside each end of an interval
NO_FLIPS = Rates(0.0, 0.0)

_LEAST_SIGNAL = 0.01  # the floor on 1 - rho_pos - rho_neg where the rate intervals reach past it
_TAIL_DEVIATIONS = NormalDist().inv_cdf(1 - TAIL)
# A lattice fills the space of errors more evenly than random draws, and is the same every time.
_LATTICE_POINTS, _LATTICE_STEPS = 1021, (1, 466, 704, 323)


def corrected(by_label: Floats, rho_pos: Floats | float, rho_neg: Floats | float) -> Floats:
    """A sum over the true positives, from the same sum over each seen label."""
    negative, positive = by_label
    total: Floats = (positive - rho_neg * (negative + positive)) / (1 - rho_pos - rho_neg)
    return total


def flip_variance(
    by_label: Floats, rho_pos: Floats, rho_neg: Floats, explored: float = 0.0
) -> Floats:
    """The variance of a corrected sum, from the sum of its terms' squares over each seen label.

    z (z - 1) is an unbiased estimate of the variance of an event's z. `explored` is what
    positives add that stand for several: see `Histogram.unevenness`.
    """
    negative, positive = by_label
    total: Floats = negative * rho_neg * (1 - rho_pos) + positive * rho_pos * (1 - rho_neg)
    return np.maximum(total + explored, 0.0) / (1 - rho_pos - rho_neg) ** 2


class CorrectedHistogram:
    """A histogram that holds at least one event, read at some flip rates."""

    def __init__(self, histogram: Histogram, rates: Rates = NO_FLIPS) -> None:
        self._histogram, self._rates = histogram, rates
        by_bin = histogram.counts.sum(axis=1)
        events = by_bin.sum(axis=0)
        rank, effect = ranks_of(events), precision_effects(events, corrected(by_bin, *rates))
        misses, hits = histogram.counts.sum(axis=2).T
        self._by_label = PositiveSums(
            hits, misses, by_bin @ rank, histogram.log_odds, by_bin @ effect
        )
        self._squared_ranks, self._squared_effects = by_bin @ rank**2, by_bin @ effect**2
        # What exploration adds to the sums of squares: of 1, ranks, and so on as in `_perturbed`.
        log_odds = histogram.bins.middles(np.arange(len(rank)))
        terms = 1.0, rank, rank**2, log_odds**2, effect**2
        self._explored = [float((histogram.unevenness * term).sum()) for term in terms]

    def statistics(self) -> Statistics:
        return self._corrected(*self._rates).statistics(self._histogram.totals)

    def estimate(self, metrics: Sequence[Metric], rates: RateEstimate) -> Estimate:
        """With where each metric's value on these events' true labels lies with 95% chance.

        The metrics are recomputed over the likely errors of the rates and of the sums. That stays
        sound for ratios with uncertain denominators, where a standard error does not.
        """
        draws = self._perturbed(*likely_rates(rates)).statistics(self._histogram.totals)
        return Estimate.of(metrics, self.statistics(), draws, TAIL)

    def _corrected(self, rho_pos: Floats | float, rho_neg: Floats | float) -> PositiveSums:
        return PositiveSums._make(corrected(sums, rho_pos, rho_neg) for sums in self._by_label)

    def _perturbed(self, rho_pos: Floats, rho_neg: Floats) -> PositiveSums:
        """The corrected sums, moved by the error that flips cause."""

        def spread(by_label: Floats, explored: float = 0.0) -> Floats:
            return flip_variance(by_label, rho_pos, rho_neg, explored)

        of_hits, of_ranks, of_squared_ranks, of_log_odds, of_effects = self._explored
        (hits, misses, ranks, *_), normal = self._by_label, standard_errors()[1:]
        # Half an event more in each cell: seeing no positive label does not prove there is none.
        hit_error = normal[0] * np.sqrt(spread(hits + 0.5, of_hits))
        miss_error = normal[1] * np.sqrt(spread(misses + 0.5))
        # The error of the rank sum follows that of the count, plus a part of its own.
        mean_rank = np.nan_to_num(ratio(spread(ranks, of_ranks), spread(hits + misses, of_hits)))
        own_variance = np.maximum(
            spread(self._squared_ranks, of_squared_ranks) - mean_rank * spread(ranks, of_ranks), 0
        )
        rank_error = mean_rank * (hit_error + miss_error) + normal[2] * np.sqrt(own_variance)
        log_odds_error = normal[0] * np.sqrt(spread(self._histogram.squared_log_odds, of_log_odds))
        precision_error = normal[0] * np.sqrt(spread(self._squared_effects, of_effects))
        errors = hit_error, miss_error, rank_error, log_odds_error, precision_error
        return PositiveSums._make(map(np.add, self._corrected(rho_pos, rho_neg), errors))


def likely_rates(rates: RateEstimate) -> tuple[Floats, Floats]:
    """Draws of both rates, by `standard_errors()[0]`. They err alike in row 0, and oppositely in 1.

    How their errors are related is not known, so an interval has to hold in either case.
    """
    error = standard_errors()[0]
    rho_pos = _stretched(rates.rho_pos, rates.rho_pos_interval, np.array([error, error]))
    rho_neg = _stretched(rates.rho_neg, rates.rho_neg_interval, np.array([error, -error]))
    most = max(1 - _LEAST_SIGNAL, rates.rho_pos + rates.rho_neg)
    shrink = most / np.maximum(rho_pos + rho_neg, most)
    return rho_pos * shrink, rho_neg * shrink


def _stretched(rate: float, interval: tuple[float, float], error: Floats) -> Floats:
    """Rates that fall inside the interval for 95% of the standard errors."""
    reach = np.where(error < 0, rate - interval[0], interval[1] - rate)
    return np.maximum(rate + reach * error / _TAIL_DEVIATIONS, 0)


@cache
def standard_errors() -> Floats:
    """Four rows of independent standard normal values."""
    points = np.arange(_LATTICE_POINTS)
    normal = np.array([NormalDist().inv_cdf(p) for p in (points + 0.5) / _LATTICE_POINTS])
    return normal[np.outer(_LATTICE_STEPS, points) % _LATTICE_POINTS]
