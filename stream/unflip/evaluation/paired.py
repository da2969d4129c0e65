"""How two binary models differ on the same events, corrected for noise.

Events are counted by the two predictions and the seen label. Each draw resamples those counts, and
the number of true positives among them, so the pairing carries through to every metric.
"""

from typing import Any

import numpy as np

from unflip.evaluation.audits import LEAST_AUDITS, is_skewed
from unflip.evaluation.metrics import Statistics, measure, metrics_for
from unflip.rates import RateEstimate
from unflip_records.arrays import Flags, Floats, Signs

METRICS = [metric for metric in metrics_for("binary") if metric.formula]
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
    (a, b), (drawn_a, drawn_b) = _both(best), _both(draws)
    found = {}
    for metric, first, second, differences in zip(METRICS, a, b, drawn_b - drawn_a, strict=True):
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
