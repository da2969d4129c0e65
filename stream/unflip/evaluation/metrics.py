"""Every metric, as a function of sums over events.

The sums may be counted against any labels, or estimated, and may hold many draws of an estimate.
So a metric that is listed here works in every scope, on every basis, and gets an interval.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unflip.summary import Intervals, Metrics
from unflip_records.arrays import Flags, Floats

POSITIVE = 1  # the column of a binary job's positive class. The negative one is 0


class Statistics(NamedTuple):
    """Counts with the class or tag on the last axis. Any axes before it hold draws."""

    predicted: Floats
    actual: Floats
    hits: Floats
    # Metrics of the scores, such as the log loss, which no count of decisions gives.
    scores: Mapping[str, Floats]


class Metric(NamedTuple):
    """A figure of quality, and how it is shown."""

    name: str
    title: str  # on the page and in sentences. Tables show the name
    tasks: tuple[str, ...]
    formula: Callable[[Statistics], Floats] | None = None  # None: it is in `Statistics.scores`
    is_pooled: bool = False  # it needs only the totals over all classes or tags
    is_share: bool = True
    lower_is_better: bool = False
    highest: float = 1.0
    lowest: float = 0.0


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where the whole is not above 0."""
    return part / np.where(whole > 0, whole, np.nan)


def precision(counts: Statistics) -> Floats:
    """Of each class or tag, as are `recall` and `f1`."""
    return ratio(counts.hits, counts.predicted)


def recall(counts: Statistics) -> Floats:
    return ratio(counts.hits, counts.actual)


def f1(counts: Statistics) -> Floats:
    return ratio(2 * counts.hits, counts.predicted + counts.actual)


def pooled(counts: Statistics) -> Statistics:
    """With all classes or tags counted as one."""
    predicted, actual, hits = (it.sum(axis=-1, keepdims=True) for it in counts[:3])
    return Statistics(predicted, actual, hits, counts.scores)


def _of_positives(formula: Callable[[Statistics], Floats]) -> Callable[[Statistics], Floats]:
    return lambda counts: formula(counts)[..., POSITIVE]


def _micro(formula: Callable[[Statistics], Floats]) -> Callable[[Statistics], Floats]:
    return lambda counts: formula(pooled(counts))[..., 0]


def _mean(values: Floats, is_counted: Flags) -> Floats:
    return ratio(np.where(is_counted, values, 0.0).sum(axis=-1), is_counted.sum(axis=-1))


def _am(counts: Statistics) -> Floats:
    return np.mean(recall(counts), axis=-1)  # type: ignore[no-any-return]


def _balanced_accuracy(counts: Statistics) -> Floats:
    return _mean(recall(counts), counts.actual >= 0.5)


def _macro_f1(counts: Statistics) -> Floats:
    return _mean(f1(counts), counts.actual + counts.predicted >= 0.5)


_BINARY, _CLASSES, _SETS = ("binary",), ("multiclass",), ("multilabel",)

# In the order shown.
METRICS = [
    Metric("accuracy", "Accuracy", _BINARY + _CLASSES, _micro(recall), is_pooled=True),
    Metric("am", "Balanced accuracy", _BINARY, _am),
    Metric("balanced_accuracy", "Balanced accuracy", _CLASSES, _balanced_accuracy),
    Metric("precision", "Precision", _BINARY, _of_positives(precision)),
    Metric("recall", "Recall", _BINARY, _of_positives(recall)),
    Metric("f1", "F1", _BINARY, _of_positives(f1)),
    Metric("average_precision", "Average precision", _BINARY + _SETS),
    Metric("precision", "Precision", _SETS, _micro(precision), is_pooled=True),
    Metric("recall", "Recall", _SETS, _micro(recall), is_pooled=True),
    Metric("micro_f1", "Micro F1", _SETS, _micro(f1), is_pooled=True),
    Metric("macro_f1", "Macro F1", _CLASSES + _SETS, _macro_f1),
    Metric("auc", "AUC", _BINARY, is_share=False),
    Metric("log_loss", "Log loss", _BINARY + _CLASSES, None, False, False, True, np.inf),
    Metric("ranking_loss", "Ranking loss", _SETS, lower_is_better=True),
    Metric("one_error", "One-error", _SETS, lower_is_better=True),
    Metric("hamming_loss", "Hamming loss", _SETS, lower_is_better=True),
    Metric("coverage", "Coverage", _SETS, is_share=False, lower_is_better=True),
]


def metrics_for(task: str) -> list[Metric]:
    """The metrics of one kind of label."""
    return [metric for metric in METRICS if task in metric.tasks]


def without_scores(metrics: Sequence[Metric]) -> list[Metric]:
    """The same list, in which those that need more than decisions are always undefined."""

    def undefined(counts: Statistics) -> Floats:
        return np.full(counts.hits.shape[:-1], np.nan)

    return [
        it if it.formula or it.name == "hamming_loss" else it._replace(formula=undefined)
        for it in metrics
    ]


def measure(metrics: Sequence[Metric], counts: Statistics) -> Floats:
    """The metrics along the first axis, not yet held to their ranges. NaN where undefined."""
    values = [it.formula(counts) if it.formula else counts.scores[it.name] for it in metrics]
    return np.array(np.broadcast_arrays(*values))


def named(metrics: Sequence[Metric], values: Floats) -> Metrics:
    """As the summary has them: each within its range, and null where it is undefined."""
    held = np.clip(values, *_ranges(metrics)).tolist()
    return {it.name: known(value) for it, value in zip(metrics, held, strict=True)}


def _ranges(metrics: Sequence[Metric]) -> Floats:
    return np.array([(metric.lowest, metric.highest) for metric in metrics]).T


def known(value: float) -> float | None:
    """None for NaN."""
    return None if np.isnan(value) else float(value)


class Estimate(NamedTuple):
    """Metrics with the ends of their intervals. NaN where one is not known."""

    values: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def of(
        cls, metrics: Sequence[Metric], point: Statistics, draws: Statistics, tail: float
    ) -> "Estimate":
        """`tail` of the draws lie outside each end. With two axes of draws, the wider ends count.

        An undefined draw may lie anywhere. An estimate that overshot its range takes its interval
        back with it, or the interval would shrink to a point just where the estimate is worst.
        """
        raw, drawn = measure(metrics, point), measure(metrics, draws)
        lowest, highest = _ranges(metrics)
        held, place = np.clip(raw, lowest, highest), -1 - int(tail * drawn.shape[-1])

        def upper_end(values: Floats) -> Floats:
            ends = np.partition(np.where(np.isnan(values), np.inf, values), place)[..., place]
            return ends.reshape(len(metrics), -1).max(axis=1)  # type: ignore[no-any-return]

        lows, highs = -upper_end(-drawn), upper_end(drawn)
        lows = np.clip(np.minimum(lows, lows + held - raw), lowest, held)
        return cls(held, lows, np.clip(np.maximum(highs, highs + held - raw), held, highest))

    def where(self, is_kept: Flags, other: "Estimate | None" = None) -> "Estimate":
        """The other metrics are taken from `other`, or are unknown."""
        rest = other or Estimate._make(np.full((3, len(is_kept)), np.nan))
        return Estimate._make(np.where(is_kept, *pair) for pair in zip(self, rest, strict=True))

    def intervals(self, metrics: Sequence[Metric]) -> Intervals:
        ends = zip(metrics, self.lows.tolist(), self.highs.tolist(), strict=True)
        return {it.name: [low, high] if np.isfinite(high - low) else None for it, low, high in ends}


def are_pooled(metrics: Sequence[Metric]) -> Flags:
    """Per metric: whether totals over all classes or tags are enough to work it out."""
    return np.array([metric.is_pooled or metric.formula is None for metric in metrics])
