"""What flagging at other thresholds would have given, on the events of the window."""

import numpy as np

from unflip.evaluation import audits, flip_correction
from unflip.evaluation.flip_correction import corrected, flip_variance, likely_rates
from unflip.evaluation.histogram import Histogram, from_top
from unflip.evaluation.metrics import POSITIVE, Estimate, Statistics, metrics_for, named, ratio
from unflip.evaluation.strata import QUARTERS, ScoreStrata
from unflip.rates import RateEstimate
from unflip.summary import Threshold
from unflip_records.arrays import Floats, Ints

THRESHOLDS = np.r_[0.001, 0.002, 0.005, 0.01, 0.02, 0.03, np.arange(1, 20) / 20]
_METRICS = [metric for metric in metrics_for("binary") if metric.name in ("precision", "recall")]
_LEAST_FLAGGED = 30  # events, for an estimated precision to be worth giving
_DRAWS = 500
# By side of the threshold: priors that bear it out, and priors that do not.
_LEANINGS = np.tile([audits.LEANINGS, audits.LEANINGS[::-1]], (QUARTERS, 1))


class ThresholdTable:
    """The events above and below each threshold, by their seen label.

    A model that has met no label scores exactly ½. With late labels that can be many events, and
    they say nothing about any threshold, so that bin is left out.
    """

    def __init__(self, histogram: Histogram) -> None:
        self._no_opinion = histogram.bins.half
        self._first_bins: Ints = histogram.bins.of_log_odds(np.log(THRESHOLDS / (1 - THRESHOLDS)))
        counts = histogram.counts.sum(axis=1)
        counts[:, self._no_opinion] = 0
        self._above = from_top(counts)[:, self._first_bins]
        self._below = counts.sum(axis=1, keepdims=True) - self._above
        uneven = from_top(np.broadcast_to(histogram.unevenness, counts.shape[1]))
        self._explored = np.c_[uneven[self._first_bins], uneven[0] - uneven[self._first_bins]]

    def rows(self, estimates: list[Estimate] | None) -> list[Threshold]:
        flagged = self._above.sum(axis=0)
        shares = flagged / np.maximum(flagged + self._below.sum(axis=0), 1)
        hits = self._above[POSITIVE]
        observed = np.c_[ratio(hits, flagged), ratio(hits, hits + self._below[POSITIVE])]
        observed = np.minimum(observed, 1.0)  # stand-ins for blocked events may overshoot
        values, rows = np.full(observed.shape, np.nan), []
        if estimates:
            values = np.array([estimate.values for estimate in estimates])
            # True recall never rises with the threshold. Noise in the estimates may say it does.
            ends = np.minimum.accumulate(values[:, 1]), np.maximum.accumulate(values[::-1, 1])[::-1]
            values[:, 1], values[flagged < _LEAST_FLAGGED, 0] = np.mean(ends, axis=0), np.nan
        for at, threshold in enumerate(THRESHOLDS.tolist()):
            intervals = None
            if estimates:
                _, lows, highs = estimates[at]
                ends = np.minimum(lows, values[at]), np.maximum(highs, values[at])
                intervals = Estimate(values[at], *ends).intervals(_METRICS)
            figures = named(_METRICS, values[at])
            rows.append(
                Threshold(
                    threshold=threshold,
                    flagged=float(shares[at]),
                    precision=figures["precision"],
                    recall=figures["recall"],
                    intervals=intervals,
                    observed=named(_METRICS, observed[at]),
                )
            )
        return rows

    def by_rates(self, rates: RateEstimate) -> list[Estimate]:
        drawn, errors, found = likely_rates(rates), flip_correction.standard_errors()[1:3], []
        for *sides, explored in zip(self._above.T, self._below.T, self._explored, strict=True):
            point = [corrected(side, rates.rho_pos, rates.rho_neg) for side in sides]
            draws = [
                corrected(side, *drawn) + error * np.sqrt(flip_variance(side + 0.5, *drawn, more))
                for side, error, more in zip(sides, errors, explored, strict=True)
            ]
            found.append(_estimate(sides[0].sum(), point, draws, flip_correction.TAIL))
        return found

    def by_audits(self, strata: ScoreStrata) -> list[Estimate]:
        """Each threshold splits the quarters anew, and the audits on each side speak for it."""
        # A side with hardly any audits is taken to be like the rest of its quarter.
        guess, has_opinion = np.repeat(strata.shares(), 2), strata.bins != self._no_opinion
        cells = audits.CellAudits._make(sums * has_opinion[:, None] for sums in strata.audits)
        found = []
        for first in self._first_bins:
            groups = 2 * strata.quarters + (strata.bins >= first)
            sizes = np.bincount(groups, strata.sizes * has_opinion, 2 * QUARTERS).astype(np.float64)
            pooled = cells.pooled(groups, 2 * QUARTERS)
            totals = (
                pooled.totals(sizes, np.c_[1 - guess, guess]),
                np.array([pooled.draws(sizes, prior, _DRAWS) for prior in _LEANINGS]),
            )
            point, draws = (
                [it[..., side::2, POSITIVE].sum(axis=-1) for side in (1, 0)] for it in totals
            )
            found.append(_estimate(sizes[1::2].sum(), point, draws, audits.TAIL))
        return found


def _estimate(flagged: float, point: list[Floats], draws: list[Floats], tail: float) -> Estimate:
    """From the true positives above a threshold and below it."""

    def statistics(hits: Floats, misses: Floats) -> Statistics:
        actual, found = (np.stack([0 * it, it], axis=-1) for it in (hits + misses, hits))
        return Statistics(np.array([0.0, flagged]), actual, found, {})

    return Estimate.of(_METRICS, statistics(*point), statistics(*draws), tail)
