"""How often each interval holds the truth on real label noise, with no audits and with some."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.binary.running import print_table
from benchmarks.evidence.data import REAL_NOISE, real_noise
from benchmarks.evidence.scored import DESIGNS, ScoredLog
from benchmarks.evidence.truth import Claim, metric_claims, rate_claims, true_rates

RATE = 0.05


def _threshold_claims(summary: Any, scored: ScoredLog) -> Iterator[Claim]:
    if not (table := summary.get("thresholds")):
        return
    columns = [
        (it.predictions.scores[:, 0], it.batch.labels.true.signs) for it in scored.observations
    ]
    scores, true = np.hstack(columns)[:, -summary["window"]["events"] :]
    for row in table:
        is_flagged = scores > row["threshold"]
        hits = (is_flagged & (true > 0)).sum()
        for name, whole in ("precision", is_flagged.sum()), ("recall", (true > 0).sum()):
            if whole and (interval := (row["intervals"] or {}).get(name)):
                yield Claim(f"{name} at {row['threshold']}", row[name], interval, hits / whole)


def _confidence_claims(summary: Any) -> Iterator[Claim]:
    for scope, rows in (summary.get("by_confidence") or {}).items():
        for row in (it for it in rows if it["interval"]):
            name = f"{scope}'s accuracy from {row['confidence']}"
            yield Claim(name, row["estimated"], row["interval"], row["true"])


def _claims(summary: Any, scored: ScoredLog, rates: dict[str, float]) -> list[Claim]:
    return [
        *metric_claims(summary),
        *metric_claims(summary["window"], "window's "),
        *rate_claims(summary, rates),
        *_threshold_claims(summary, scored),
        *_confidence_claims(summary),
    ]


def study(folder: Path, seeds: int) -> None:
    """An interval falls short if it is shown and wrong in over a tenth of the runs."""
    table, short = [], []
    for name in REAL_NOISE:
        log = real_noise(folder, name)
        scored, rates = ScoredLog(log), true_rates(log.rows)
        shown: dict[tuple[str, str], list[Claim]] = defaultdict(list)
        for design, seed in ((design, seed) for design in DESIGNS for seed in range(seeds)):
            for claim in _claims(scored.audited(design, RATE, seed), scored, rates):
                shown[design, claim.name].append(claim)
        misses = {key: sum(not it.holds for it in claims) for key, claims in shown.items()}
        short += [
            [name, *key, len(shown[key]), wrong]
            for key, wrong in misses.items()
            if 10 * wrong > seeds
        ]
        leading = "micro_f1" if log.options.get("task") == "multilabel" else "accuracy"
        lead = [it for design in DESIGNS for it in shown[design, leading]]
        table.append(
            [
                name,
                len(_claims(scored.unaudited, scored, rates)),
                round(RATE * len(log.rows)),
                100 * scored.unaudited["metrics"]["observed"][leading],
                100 * lead[0].truth,
                100 * np.mean([abs((it.value or 0) - it.truth) for it in lead]),
                100 * np.mean([it.interval[1] - it.interval[0] for it in lead]),
                len({figure for _, figure in misses}),
                100 - 100 * sum(misses.values()) / sum(map(len, shown.values())),
                seeds - max(misses.values()),
            ]
        )
    header = "Set", "Intervals without audits", "Audits", "Observed", "True", "Error", "Width"
    print_table("Real noise", [*header, "Intervals", "Held, %", f"Worst, of {seeds}"], table)
    print_table("Intervals that fell short", ["Set", "Audits", "Figure", "Shown", "Wrong"], short)
