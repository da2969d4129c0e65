"""How two models differ on the same events, corrected for noise.

Events are counted by the two predictions and the seen label. Each draw resamples those counts, and
the true labels among them, so the pairing carries through to every metric.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from unflip.evaluation.audits import LEAST_AUDITS, is_skewed
from unflip.evaluation.metrics import Metric, Statistics, measure, metrics_for
from unflip.rates import RateEstimate
from unflip.tables import Array
from unflip_records.arrays import Flags, Floats, Ints, Signs

METRICS = [metric for metric in metrics_for("binary") if metric.formula]
_OF_CLASSES = [metric for metric in metrics_for("multiclass") if metric.formula]
_CLASS_DRAWS, _CELLS = 1000, 5
_DRAWS, _Z_95, _LEAST_SIGNAL = 4000, 1.96, 0.01


class PairedCounts:
    """Each table is indexed by A's prediction, B's prediction, and then labels."""

    def __init__(self) -> None:
        self._seen, self._true = np.zeros((2, 2, 2, 2))
        self._audited = np.zeros((2, 2, 2, 2))  # by seen label, then by audited label

    def add(self, a: Flags, b: Flags, seen: Signs, audited: Signs, true: Signs) -> None:
        for table, labels in (
            (self._seen, [seen]),
            (self._true, [true]),
            (self._audited, [seen, audited]),
        ):
            rows = np.all(labels, axis=0)
            places = (a, b, *(it > 0 for it in labels))
            np.add.at(table, tuple(it[rows].astype(int) for it in places), 1)

    def report(self, rates: RateEstimate, *, errors_are_random: bool) -> dict[str, Any]:
        """As in the summary, there is an estimate only on evidence."""
        random = np.random.default_rng(0)
        audits, labelled = int(self._audited.sum()), bool(self._seen.any())
        seen, true = (random.poisson(it, (_DRAWS, 2, 2, 2)) for it in (self._seen, self._true))
        basis = estimated = if_random = None
        if labelled and rates.identified:
            best = _by_rates(self._seen, np.array(rates.rho_pos), np.array(rates.rho_neg))
            corrected = _compared(best, _by_rates(seen, *_likely_rates(rates, random)))
            if_random = {name: {**it, "interval": None} for name, it in corrected.items()}
            if rates.source == "given" or errors_are_random:
                basis = "given rates" if rates.source == "given" else "estimated rates"
                estimated = corrected
        if audits >= LEAST_AUDITS and self._are_representative():
            basis = "audits"
            estimated = _compared(self._by_audits(self._seen, None), self._by_audits(seen, random))
        return {
            "events": int(max(self._seen.sum(), self._true.sum())),
            "disagreements": int(max(it[[0, 1], [1, 0]].sum() for it in (self._seen, self._true))),
            "audits": audits,
            "basis": basis,
            "metrics": {
                "observed": _compared(self._seen, seen) if labelled else None,
                "estimated": estimated,
                "if_random": if_random,
                "true": _compared(self._true, true) if self._true.any() else None,
            },
        }

    def _are_representative(self) -> bool:
        audits = self._audited.sum(axis=-1)
        return not is_skewed(audits / audits.sum(), self._seen / self._seen.sum(), audits.sum())

    def _by_audits(self, seen: Any, random: np.random.Generator | None) -> Floats:
        negative, positive = np.moveaxis(self._audited + 0.5, -1, 0)
        share = (
            random.beta(positive, negative, seen.shape)
            if random
            else positive / (positive + negative)
        )
        return np.stack([(seen * (1 - share)).sum(axis=-1), (seen * share).sum(axis=-1)], axis=-1)


class PairedClasses:
    """Counts events by A's class, B's class and their labels. Each is a number, or -1 for none."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[int, ...]]()

    def add(self, a: Ints, b: Ints, seen: Ints, audited: Ints, true: Ints) -> None:
        self._counts.update(map(tuple, np.c_[a, b, seen, audited, true].tolist()))

    def report(self, matrix: Floats | None) -> dict[str, Any]:
        """Only the accuracy is estimated: by audits, or else by a given `matrix[true, seen]`."""
        ordered = sorted(self._counts)
        a, b, seen, audited, true = np.reshape(ordered, (-1, 5)).astype(np.int64).T
        counts = np.array([self._counts[it] for it in ordered], np.float64)
        labelled, checked = counts * (seen >= 0), counts * ((seen >= 0) & (audited >= 0))
        # The models agree, with the label or not; or they differ, and it sides with none, A or B.
        cell = np.where(a == b, a == seen, 2 + (a == seen) + 2 * (b == seen))
        sizes, outcome = np.bincount(cell, labelled, _CELLS), (a == audited) + 2 * (b == audited)
        audits = np.bincount(4 * cell + outcome, checked, 4 * _CELLS).reshape(_CELLS, 4)
        basis = accuracy = None
        if (size := audits.sum()) >= LEAST_AUDITS and not is_skewed(
            audits.sum(axis=1) / size, sizes / sizes.sum(), size
        ):
            basis, accuracy = "audits", _accuracy_by_audits(sizes, audits)
        elif matrix is not None and labelled.any():
            inverse, random = np.pad(np.linalg.inv(matrix), (0, 1)), np.random.default_rng(0)
            worth = np.array([inverse[seen, a], inverse[seen, b]])  # -1 is the padding
            draws = [_mean(worth, random.poisson(labelled)) for _ in range(_CLASS_DRAWS)]
            basis, accuracy = "given rates", (_mean(worth, labelled), np.transpose(draws))
        estimated = accuracy and _differences(_OF_CLASSES[:1], *(it[:, None] for it in accuracy))
        judged = max(labelled, counts * (true >= 0), key=np.sum)
        return {
            "events": int(judged.sum()),
            "disagreements": int(judged @ (a != b)),
            "audits": int(size),
            "basis": basis,
            "metrics": {
                "observed": _resampled(a, b, seen, counts),
                "estimated": estimated,
                "if_random": None,
                "true": _resampled(a, b, true, counts),
            },
        }


def _mean(values: Floats, counts: Any) -> Floats:
    mean: Floats = values @ counts / max(counts.sum(), 1)
    return mean


def _accuracy_by_audits(sizes: Array, audits: Array) -> tuple[Floats, Floats]:
    """A's and B's, and draws of them. `audits` are by cell, and by 1 if A is right plus 2 if B."""
    can_be = np.array([[1, 0, 0, 1]] * 2 + [[1, 1, 1, 0]] * 3)
    counts, random = audits + can_be / 2, np.random.default_rng(0)
    is_right = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
    events = random.poisson(sizes, (_DRAWS, _CELLS))[..., None]
    drawn = random.standard_gamma(counts, (_DRAWS, *counts.shape))
    drawn = (events * drawn / drawn.sum(axis=-1, keepdims=True)).sum(axis=1)
    best = sizes @ (counts / counts.sum(axis=1, keepdims=True))
    return is_right @ best / best.sum(), is_right @ drawn.T / drawn.sum(axis=1)


def _resampled(a: Ints, b: Ints, labels: Ints, counts: Floats) -> dict[str, Any] | None:
    """The differences against these labels. None if no event has one."""
    if not len(rows := np.flatnonzero(labels >= 0)):
        return None
    a, b, labels, counts = a[rows], b[rows], labels[rows], counts[rows]
    classes, random = int(max(a.max(), b.max(), labels.max())) + 1, np.random.default_rng(0)

    def metrics(weights: Any) -> list[Floats]:
        def total(by: Ints, amounts: Any = weights) -> Floats:
            return np.bincount(by + 1, amounts, classes + 1)[1:].astype(np.float64)

        each = (
            Statistics(total(it), total(labels), total(it, weights * (it == labels)), {})
            for it in (a, b)
        )
        return [measure(_OF_CLASSES, it) for it in each]

    draws = [metrics(random.poisson(counts)) for _ in range(_CLASS_DRAWS)]
    return _differences(_OF_CLASSES, metrics(counts), np.moveaxis(np.array(draws), 0, -1))


def _by_rates(seen: Any, rho_pos: Floats, rho_neg: Floats) -> Floats:
    events = seen.sum(axis=-1)
    positives = (seen[..., 1] - rho_neg * events) / np.maximum(1 - rho_pos - rho_neg, _LEAST_SIGNAL)
    return np.stack([events - positives, positives], axis=-1)


def _likely_rates(rates: RateEstimate, random: np.random.Generator) -> list[Floats]:
    pairs = (rates.rho_pos, rates.rho_pos_interval), (rates.rho_neg, rates.rho_neg_interval)
    drawn = []
    for rate, (low, high) in pairs:
        error = random.standard_normal((_DRAWS, 1, 1)) / _Z_95
        drawn.append(np.maximum(rate + error * np.where(error < 0, rate - low, high - rate), 0))
    return drawn


def _compared(best: Any, draws: Any) -> dict[str, Any]:
    return _differences(METRICS, _both(best), _both(draws))


def _differences(metrics: Sequence[Metric], best: Any, draws: Any) -> dict[str, Any]:
    """`best` has A's and B's metrics, and `draws` the same with a last axis of draws."""
    (a, b), (drawn_a, drawn_b), found = best, draws, {}
    for metric, first, second, differences in zip(metrics, a, b, drawn_b - drawn_a, strict=True):
        is_known = np.isfinite(second - first) and np.isfinite(differences).mean() > 0.95
        ends = (
            np.nanquantile(differences, [0.025, 0.975]).clip(-1, 1).tolist() if is_known else None
        )
        found[metric.name] = {
            **{
                key: None if np.isnan(it) else float(it.clip(0, 1))
                for key, it in (("a", first), ("b", second))
            },
            "difference": float(np.clip(second - first, -1, 1)) if is_known else None,
            "interval": ends,
        }
    return found


def _both(table: Any) -> tuple[Floats, Floats]:
    return _metrics(table.sum(axis=-2)), _metrics(table.sum(axis=-3))


def _metrics(confusion: Any) -> Floats:
    """From counts by prediction and true label, in the last two axes."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    return measure(METRICS, Statistics(confusion.sum(axis=-1), confusion.sum(axis=-2), hits, {}))
