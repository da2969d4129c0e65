"""What is said of real labellers: their order by agreement, their flags, and audited accuracies.

None of it depends on the features, so they are left out.
"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks.binary.running import print_table
from benchmarks.classes.data import REAL, Row
from benchmarks.evidence.data import real_noise
from benchmarks.evidence.truth import Claim
from unflip import Engine

RATE, FEWEST_VOTES = 0.1, 20


def _labellers(rows: list[Row], rate: float = 0.0, seed: int = 0) -> Any:
    engine, coins = (
        Engine(votes="votes", trees="off"),
        np.random.default_rng(seed).random(len(rows)),
    )
    engine.process(
        [
            {"votes": row["votes"], "audit_label": row["true_label"] if coin < rate else None}
            for row, coin in zip(rows, coins, strict=True)
        ]
    )
    engine.finish()
    return engine.summary()["labellers"]


def _row(rows: list[Row], seeds: int) -> list[Any]:
    rights = defaultdict(list)
    for row in rows:
        for name, vote in row["votes"].items():
            rights[name].append(vote == row["true_label"])
    true, blind = {name: float(np.mean(it)) for name, it in rights.items()}, _labellers(rows)
    ranked = [
        (it["agreement"], true[name])
        for name, it in blind.items()
        if it["votes"] >= FEWEST_VOTES and it["agreement"] is not None
    ]
    flagged = [true[name] for name, it in blind.items() if it["flag"]]
    claims = [
        Claim(name, it["accuracy"], it["interval"], true[name])
        for seed in range(seeds)
        for name, it in _labellers(rows, RATE, seed).items()
        if it["interval"]
    ]
    misses = Counter(it.name for it in claims if not it.holds)
    return [
        *(len(blind), f"{spearmanr(ranked)[0]:.2f}", len(flagged)),
        *(100 * max(flagged) if flagged else "", len(claims) / seeds),
        100 - 100 * misses.total() / len(claims) if claims else "",
        max(misses.values(), default=0) if claims else "",
    ]


def study(folder: Path, seeds: int) -> None:
    logs = ((name, real_noise(folder, name).rows) for name in REAL)
    header = "Set", "Labellers", "Spearman of agreement", "Flagged", "Best true accuracy of those"
    table = ([name, *_row(rows, seeds)] for name, rows in logs if "votes" in rows[0])
    audited = f"Intervals at {RATE:.0%} audits", "Held, %", f"Most misses, of {seeds}"
    print_table("Labellers", [*header, *audited], table)
