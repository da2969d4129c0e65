"""The binary metrics of a tally, corrected for flipped labels, with their intervals.

Counting each event as z = ([seen label is +1] - rho_neg) / (1 - rho_pos - rho_neg) positives
estimates a sum over the true positives without bias.
"""

from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflip.monitors.binary.formulas import (
    HIGHEST,
    Estimate,
    Known,
    Sums,
    metric_values,
    precision_effects,
    ranks_of,
    ratio,
)
from unflip.monitors.binary.tally import Tally
from unflip.rates import RateEstimate, Rates
from unflip_records.arrays import Floats

TAIL = 0.025  # outside each end of an interval
LEAST_SIGNAL = 0.01  # the floor on 1 - rho_pos - rho_neg where the rate intervals reach past it
NO_FLIPS = Rates(0.0, 0.0)

_TAIL_DEVIATIONS = NormalDist().inv_cdf(1 - TAIL)
# A lattice fills the space of errors more evenly than random draws, and is the same every time.
_LATTICE_POINTS, _LATTICE_STEPS = 1021, (1, 466, 704, 323)


def corrected(by_label: NDArray[Any], rho_pos: Any, rho_neg: Any) -> Floats:
    """A sum over the true positives, from the same sum over each seen label."""
    negative, positive = by_label
    total: Floats = (positive - rho_neg * (negative + positive)) / (1 - rho_pos - rho_neg)
    return total


class TallyMetrics:
    """The metrics of a tally that holds at least one event, read at some rates."""

    def __init__(self, tally: Tally, rates: Rates = NO_FLIPS) -> None:
        self._tally, self._rates = tally, rates
        by_bin = tally.histogram.sum(axis=1).astype(np.float64)
        events = by_bin.sum(axis=0)
        rank, effect = ranks_of(events), precision_effects(events, corrected(by_bin, *rates))
        misses, hits = tally.histogram.sum(axis=2).T
        self._by_label = Sums(hits, misses, by_bin @ rank, tally.log_odds, by_bin @ effect)
        self._squared_ranks, self._squared_effects = by_bin @ rank**2, by_bin @ effect**2
        self._known = Known(events.sum(), hits.sum(), tally.loss_if_negative.sum())

    def values(self) -> Floats:
        """Each metric, held to its range. It is NaN where a class it needs seems to be empty."""
        return np.clip(self._unheld(), 0, HIGHEST)

    def estimate(self, rates: RateEstimate) -> Estimate:
        """With where each metric's value on these events' true labels lies with 95% chance.

        The metrics are recomputed over the likely errors of the rates and of the sums. That stays
        sound for ratios with uncertain denominators, where a standard error does not.
        """
        normal = _standard_errors()
        rho_pos, rho_neg = _likely_rates(rates, normal[0])
        draws = metric_values(self._perturbed(rho_pos, rho_neg, normal[1:]), self._known)
        lows, highs = -_upper_end(-draws), _upper_end(draws)
        raw, held = self._unheld(), self.values()
        # An estimate that overshot its range takes its interval back with it, or the interval
        # would shrink to a point just where the estimate is worst.
        lows = np.clip(np.minimum(lows, lows + held - raw), 0, held)
        highs = np.clip(np.maximum(highs, highs + held - raw), held, HIGHEST)
        return Estimate(held, lows, highs)

    def _unheld(self) -> Floats:
        return metric_values(self._corrected(*self._rates), self._known)

    def _corrected(self, rho_pos: Any, rho_neg: Any) -> Sums:
        return Sums._make(corrected(sums, rho_pos, rho_neg) for sums in self._by_label)

    def _perturbed(self, rho_pos: Floats, rho_neg: Floats, normal: Floats) -> Sums:
        """The corrected sums, moved by the error that flips cause."""
        signal = 1 - rho_pos - rho_neg
        # z (z - 1), by seen label, is an unbiased estimate of the variance of an event's z.
        variances = rho_neg * (1 - rho_pos) / signal**2, rho_pos * (1 - rho_neg) / signal**2

        def spread(by_label: NDArray[Any]) -> Floats:
            total: Floats = by_label[0] * variances[0] + by_label[1] * variances[1]
            return total

        hits, misses, ranks, *_ = self._by_label
        # Half an event more in each cell: seeing no positive label does not prove there is none.
        hit_error = normal[0] * np.sqrt(spread(hits + 0.5))
        miss_error = normal[1] * np.sqrt(spread(misses + 0.5))
        count_error = hit_error + miss_error
        # The error of the rank sum follows that of the count, plus a part of its own.
        mean_rank = np.nan_to_num(ratio(spread(ranks), spread(hits + misses)))
        own_variance = np.maximum(spread(self._squared_ranks) - mean_rank * spread(ranks), 0)
        rank_error = mean_rank * count_error + normal[2] * np.sqrt(own_variance)
        log_odds_error = normal[0] * np.sqrt(spread(self._tally.squared_log_odds))
        precision_error = normal[0] * np.sqrt(spread(self._squared_effects))
        errors = hit_error, miss_error, rank_error, log_odds_error, precision_error
        return Sums._make(map(np.add, self._corrected(rho_pos, rho_neg), errors))


def _upper_end(draws: Floats) -> Floats:
    """Per metric, the value that few draws exceed in either row. Undefined draws exceed all."""
    place = -1 - int(TAIL * _LATTICE_POINTS)
    ordered = np.partition(np.where(np.isnan(draws), np.inf, draws), place)
    ends: Floats = ordered[:, :, place].max(axis=1)
    return ends


def _likely_rates(rates: RateEstimate, error: Floats) -> tuple[Floats, Floats]:
    """Rates for each standard error: in row 0 both err the same way, in row 1 opposite ways.

    How their errors are related is not known, so an interval has to hold in either case.
    """
    rho_pos = _stretched(rates.rho_pos, rates.rho_pos_interval, np.array([error, error]))
    rho_neg = _stretched(rates.rho_neg, rates.rho_neg_interval, np.array([error, -error]))
    most = max(1 - LEAST_SIGNAL, rates.rho_pos + rates.rho_neg)
    shrink = most / np.maximum(rho_pos + rho_neg, most)
    return rho_pos * shrink, rho_neg * shrink


def _stretched(rate: float, interval: tuple[float, float], error: Floats) -> Floats:
    """Rates that fall inside the interval for 95% of the standard errors."""
    reach = np.where(error < 0, rate - interval[0], interval[1] - rate)
    return np.maximum(rate + reach * error / _TAIL_DEVIATIONS, 0)


@cache
def _standard_errors() -> Floats:
    """Four rows of independent standard normal values."""
    points = np.arange(_LATTICE_POINTS)
    normal = np.array([NormalDist().inv_cdf(p) for p in (points + 0.5) / _LATTICE_POINTS])
    return normal[np.outer(_LATTICE_STEPS, points) % _LATTICE_POINTS]
