"""Every binary metric as a function of five sums over the true positives.

So an estimator, whatever it rests on, only has to estimate those sums.
"""

from typing import NamedTuple

import numpy as np

from unflip.summary.quality import Intervals, Metrics
from unflip_records.arrays import Floats

METRICS = ("accuracy", "am", "precision", "recall", "f1", "log_loss", "auc", "average_precision")
HIGHEST = np.array([np.inf if name == "log_loss" else 1.0 for name in METRICS])


class Sums(NamedTuple):
    """Sums over the true positives. Each may be an array of alternatives."""

    hits: Floats  # predicted positive
    misses: Floats
    ranks: Floats  # of their probabilities among all events
    log_odds: Floats
    precisions: Floats  # of their `precision_effects`


class Known(NamedTuple):
    """What the metrics need to know of all events, whatever their labels."""

    events: float
    predicted: float
    loss_if_negative: float


def metric_values(sums: Sums, known: Known) -> Floats:
    """The metrics along the first axis, in the order of METRICS. NaN where undefined."""
    events, predicted, loss_if_negative = known
    positives = sums.hits + sums.misses
    negatives = events - positives
    true_negatives = events - predicted - sums.misses
    recall = ratio(sums.hits, positives)
    values = {
        "accuracy": (sums.hits + true_negatives) / events,
        "am": (recall + ratio(true_negatives, negatives)) / 2,
        "precision": ratio(sums.hits, np.array(predicted)),
        "recall": recall,
        "f1": ratio(2 * sums.hits, predicted + positives),
        "log_loss": (loss_if_negative - sums.log_odds) / events,
        "auc": ratio(sums.ranks - positives**2 / 2, positives * negatives),  # Mann-Whitney
        "average_precision": np.where(positives > 0, sums.precisions, np.nan),
    }
    return np.array([values[name] for name in METRICS])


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


def ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


def named_metrics(values: Floats) -> Metrics:
    return {
        name: None if np.isnan(value) else float(value)
        for name, value in zip(METRICS, values, strict=True)
    }


def named_intervals(lows: Floats, highs: Floats) -> Intervals:
    return {
        name: None if np.isnan(low) else [float(low), float(high)]
        for name, low, high in zip(METRICS, lows, highs, strict=True)
    }


class Estimate(NamedTuple):
    """Each in the order of METRICS, and NaN where a metric is undefined."""

    values: Floats
    lows: Floats
    highs: Floats
