"""The true metrics, as far as they can be told: by audits, by a matrix, or by the posterior."""

from typing import NamedTuple

import numpy as np

from unflip.monitors.audits.base import interval
from unflip.monitors.audits.cells import AuditedCells
from unflip.monitors.audits.sums import AuditedSums
from unflip.monitors.classes.counts import cells_of, tally_of
from unflip.monitors.classes.tallies import METRICS, Tally
from unflip_records.arrays import Floats, Ints

AUDITED_CLASSES = 128  # up to this many, audits also give the figures by class
_DRAWS = 400
_WEAKEST_SIGNAL = 0.05  # the least singular value of a matrix that can be undone
_SHARED_ERRORS = 0.05  # those that labellers make together, and the model learns, pass for hits
_RIGHT_BY_CELL = np.array([0.3, 0.5, 0.7, 0.9])  # a guess, worth one audit


class Estimate(NamedTuple):
    tally: Tally | None  # by class
    metrics: dict[str, float | None] | None
    intervals: dict[str, list[float] | None] | None


UNKNOWN = Estimate(None, None, None)


def _estimate(tally: Tally, draws: Tally, slack: tuple[float, float] = (0.0, 0.0)) -> Estimate:
    """`slack` widens the intervals, down and up, for what sampling does not explain."""
    tally, drawn = tally.within_bounds(), draws.within_bounds().figures()
    if (metrics := tally.metrics()) is None:
        return UNKNOWN
    intervals = {name: interval(drawn[name], metrics[name]) for name in METRICS}
    for name, ends in intervals.items():
        if ends and name != "log_loss":
            intervals[name] = [max(ends[0] - slack[0], 0.0), min(ends[1] + slack[1], 1.0)]
    return Estimate(tally, metrics, intervals)


def by_matrix(confusion: Floats, drawn: Tally, matrix: Floats, slack: float) -> Estimate:
    """Undo `matrix[true, seen]` in `confusion[1 + predicted, seen]`, which is unbiased."""
    classes = len(matrix)
    if np.linalg.svd(matrix, compute_uv=False).min() < _WEAKEST_SIGNAL:
        return UNKNOWN
    confusion, inverse = confusion[: classes + 1, :classes], np.linalg.inv(matrix)

    def undone(counts: Floats) -> Tally:
        hits = (counts[..., 1:, :] * inverse.T).sum(axis=-1)
        by_class = counts[..., 1:, :].sum(axis=-1), counts.sum(axis=-2) @ inverse, hits
        return Tally(*by_class, drawn.loss, drawn.scored)

    noise = np.random.default_rng(0).standard_normal((_DRAWS, *confusion.shape))
    draws = confusion + noise * np.sqrt(confusion + 1 / confusion.size)
    return _without_loss_interval(_estimate(undone(confusion), undone(draws), (slack, slack)))


def by_posterior(drawn: Tally, slack: float) -> Estimate:
    """Take the classes that were drawn from each event's posterior for the true ones."""
    random, shape = np.random.default_rng(0), (_DRAWS, len(drawn.hits))
    parts = drawn.hits, drawn.actual - drawn.hits, drawn.predicted - drawn.hits
    hits, missed, false = (random.poisson(it, shape).astype(np.float64) for it in parts)
    draws = drawn._replace(predicted=hits + false, actual=hits + missed, hits=hits)
    return _without_loss_interval(_estimate(drawn, draws, (slack + _SHARED_ERRORS, slack)))


def _without_loss_interval(estimate: Estimate) -> Estimate:
    """Without audits the log loss rests on the model's own chances, whose error is not known."""
    return estimate._replace(
        intervals=estimate.intervals and {**estimate.intervals, "log_loss": None}
    )


class Audited:
    """Audits of labelled events, as rows of `counts.ROW` whose `true` is the audit's class."""

    def __init__(self) -> None:
        self.cells, self.sums = AuditedCells(), AuditedSums()

    def add(self, rows: np.ndarray, chance: Floats) -> None:
        """The sums are the loss, and then the events and the hits of each class in turn."""
        if not len(rows):
            return
        self.cells.add(cells_of(rows), (rows["predicted"] == rows["true"]).astype(np.int64), chance)
        which = np.arange(min(max(rows["true"].max(), rows["seen"].max()) + 1, AUDITED_CLASSES))
        actual = (rows["true"][:, None] == which) * 1.0 - (rows["seen"][:, None] == which)
        hits = actual * (rows["predicted"][:, None] == which)
        loss = np.nan_to_num(rows["true_loss"] - rows["seen_loss"])
        by_class = np.stack([actual, hits], axis=2).reshape(len(rows), -1)
        self.sums.add(np.column_stack([loss, by_class]), chance)

    def estimate(self, seen: Tally, sizes: Ints) -> Estimate:
        found = _estimate(
            _moved(seen, self.sums.totals(seen.events)), _moved(seen, self.sums.draws(seen.events))
        )
        if found.metrics is None or found.intervals is None:
            return UNKNOWN
        evidence, guess = (
            self.cells.evidence(len(sizes), 2),
            np.c_[1 - _RIGHT_BY_CELL, _RIGHT_BY_CELL],
        )
        accuracy = float(evidence.totals(sizes, guess)[:, 1].sum()) / seen.events
        draws = evidence.draws(sizes, np.full(2, 0.5))[:, :, 1].sum(axis=1) / seen.events
        found.metrics["accuracy"], found.intervals["accuracy"] = accuracy, interval(draws, accuracy)
        if len(seen.hits) <= AUDITED_CLASSES:
            return found
        unknown = dict.fromkeys(("balanced_accuracy", "macro_f1"))
        return Estimate(None, {**found.metrics, **unknown}, {**found.intervals, **unknown})

    @classmethod
    def estimate_for(
        cls, rows: np.ndarray, audits: np.ndarray, chance: Floats, classes: int
    ) -> Estimate:
        audited = cls()
        audited.add(audits, chance)
        return audited.estimate(
            tally_of(rows, "seen", classes), np.bincount(cells_of(rows), None, 4)
        )


def _moved(seen: Tally, differences: Floats) -> Tally:
    by_class = np.zeros((*differences.shape[:-1], 2 * len(seen.hits)))
    by_class[..., : differences.shape[-1] - 1] = differences[..., 1:]
    loss = seen.loss.sum(keepdims=True) + differences[..., :1]
    actual, hits = seen.actual + by_class[..., ::2], seen.hits + by_class[..., 1::2]
    return seen._replace(actual=actual, hits=hits, loss=loss)
