"""The binary metrics of a tally, corrected for flipped labels, with their intervals.

Every metric is a function of four sums over the true positives. Counting each event as
z = ([seen label is +1] - rho_neg) / (1 - rho_pos - rho_neg) positives estimates them without bias.
"""

from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.monitors.binary.tally import Tally
from unflip.noise.rates import RateEstimate, Rates
from unflip_records.arrays import Floats

METRICS = ("accuracy", "am", "precision", "recall", "f1", "log_loss", "auc")
TAIL = 0.025  # outside each end of an interval
LEAST_SIGNAL = 0.01  # the floor on 1 - rho_pos - rho_neg where the rate intervals reach past it

_HIGHEST = np.array([np.inf if name == "log_loss" else 1.0 for name in METRICS])
_TAIL_DEVIATIONS = NormalDist().inv_cdf(1 - TAIL)
# A lattice fills the space of errors more evenly than random draws, and is the same every time.
_LATTICE_POINTS, _LATTICE_STEPS = 1021, (1, 466, 704, 323)

Metrics = dict[str, float | None]
Intervals = dict[str, list[float] | None]


class _Sums(NamedTuple):
    """Sums over the true positives. Each may be an array of alternatives."""

    hits: Floats  # predicted positive
    misses: Floats
    ranks: Floats  # of their probabilities among all events
    log_odds: Floats


class TallyMetrics:
    """The metrics of a tally that holds at least one event."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._counts = tally.histogram.sum(axis=1)
        in_bin = tally.histogram.sum(axis=0)
        rank = np.cumsum(in_bin) - in_bin / 2  # the events in one bin are tied
        ranks = tally.histogram * rank
        self._squared_ranks = (ranks * rank).sum(axis=1)
        misses = self._counts - tally.predicted
        # One column per label, and one row per field of _Sums.
        self._by_label = np.array([tally.predicted, misses, ranks.sum(axis=1), tally.log_odds])

    def metrics(self, rates: Rates) -> Metrics:
        """Each metric, held to its range. It is None where a class it needs seems to be empty."""
        values = np.clip(self._estimates(rates), 0, _HIGHEST)
        return {
            name: None if np.isnan(value) else float(value)
            for name, value in zip(METRICS, values, strict=True)
        }

    def intervals(self, rates: RateEstimate) -> Intervals:
        """For each metric, where its value on these events' true labels lies with 95% chance.

        The metrics are recomputed over the likely errors of the rates and of the sums. That stays
        sound for ratios with uncertain denominators, where a standard error does not.
        """
        normal = _standard_errors()
        rho_pos, rho_neg = _likely_rates(rates, normal[0])
        draws = self._formulas(self._perturbed(rho_pos, rho_neg, normal[1:]))
        lows, highs = -_upper_end(-draws), _upper_end(draws)
        raw = self._estimates(Rates(rates.rho_pos, rates.rho_neg))
        held = np.clip(raw, 0, _HIGHEST)
        # An estimate that overshot its range takes its interval back with it, or the interval
        # would shrink to a point just where the estimate is worst.
        lows = np.clip(np.minimum(lows, lows + held - raw), 0, held)
        highs = np.clip(np.maximum(highs, highs + held - raw), held, _HIGHEST)
        return {
            name: None if np.isnan(low) else [float(low), float(high)]
            for name, low, high in zip(METRICS, lows, highs, strict=True)
        }

    def _estimates(self, rates: Rates) -> Floats:
        return self._formulas(self._corrected(np.array(rates.rho_pos), np.array(rates.rho_neg)))

    def _corrected(self, rho_pos: Floats, rho_neg: Floats) -> _Sums:
        signal = 1 - rho_pos - rho_neg
        return _Sums._make(
            (positive - rho_neg * (negative + positive)) / signal
            for negative, positive in self._by_label
        )

    def _perturbed(self, rho_pos: Floats, rho_neg: Floats, normal: Floats) -> _Sums:
        """The corrected sums, moved by the error that flips cause."""
        signal = 1 - rho_pos - rho_neg
        # z (z - 1), by seen label, is an unbiased estimate of the variance of an event's z.
        variances = rho_neg * (1 - rho_pos) / signal**2, rho_pos * (1 - rho_neg) / signal**2

        def spread(by_label: NDArray[Any]) -> Floats:
            total: Floats = by_label[0] * variances[0] + by_label[1] * variances[1]
            return total

        hits, misses, ranks, _ = self._by_label
        # Half an event more in each cell: seeing no positive label does not prove there is none.
        hit_error = normal[0] * np.sqrt(spread(hits + 0.5))
        miss_error = normal[1] * np.sqrt(spread(misses + 0.5))
        count_error = hit_error + miss_error
        # The error of the rank sum follows that of the count, plus a part of its own.
        mean_rank = np.nan_to_num(_ratio(spread(ranks), spread(self._counts)))
        own_variance = np.maximum(spread(self._squared_ranks) - mean_rank * spread(ranks), 0)
        rank_error = mean_rank * count_error + normal[2] * np.sqrt(own_variance)
        log_odds_error = normal[0] * np.sqrt(spread(self._tally.squared_log_odds))
        errors = hit_error, miss_error, rank_error, log_odds_error
        return _Sums._make(map(np.add, self._corrected(rho_pos, rho_neg), errors))

    def _formulas(self, sums: _Sums) -> Floats:
        """The metrics along the first axis, in the order of METRICS. NaN where undefined."""
        events, predicted = self._counts.sum(), self._tally.predicted.sum()
        positives = sums.hits + sums.misses
        negatives = events - positives
        true_negatives = events - predicted - sums.misses
        recall = _ratio(sums.hits, positives)
        values = {
            "accuracy": (sums.hits + true_negatives) / events,
            "am": (recall + _ratio(true_negatives, negatives)) / 2,
            "precision": _ratio(sums.hits, predicted),
            "recall": recall,
            "f1": _ratio(2 * sums.hits, predicted + positives),
            "log_loss": (self._tally.loss_if_negative.sum() - sums.log_odds) / events,
            "auc": _ratio(sums.ranks - positives**2 / 2, positives * negatives),  # Mann-Whitney
        }
        return np.array([values[name] for name in METRICS])


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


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
