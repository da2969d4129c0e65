"""The threshold table's largest errors, on 200,000 simulated events with 5% positives.

python -m benchmarks.audits.thresholds
"""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.binary.running import print_table
from unflip import Engine

EVENTS, FEATURES, POSITIVES, SEEDS = 200_000, 10, 0.05, 3
INJECTED = (0.2, 0.05)
BASES: dict[str, dict[str, Any]] = {
    "given rates": {"noise": INJECTED},
    "estimated rates": {},
    "5% audited": {"simulate_audits": 0.05},
}


def largest_errors(seed: int, options: dict[str, Any]) -> list[float]:
    random = np.random.default_rng(seed)
    true = random.random(EVENTS) < POSITIVES
    features = random.normal(size=(EVENTS, FEATURES)) + 0.8 * true[:, None]
    engine = Engine(inject=INJECTED, seed=seed, **options)
    frame = pd.DataFrame(features).add_prefix("x").assign(label=1 * true)
    probability, errors = engine.process(frame)["probability"].to_numpy(), []
    for row in engine.summary().get("thresholds") or ():
        flagged = probability > row["threshold"]
        found = np.array([row["precision"], row["recall"]], float)
        errors.append(np.abs(found - [true[flagged].mean(), flagged[true].mean()]))
    return list(np.nanmax(errors, axis=0))


def main() -> None:
    rows = (
        [basis, *np.max([largest_errors(seed, options) for seed in range(SEEDS)], axis=0)]
        for basis, options in BASES.items()
    )
    title = f"Largest error at any threshold, over {SEEDS} seeds"
    print_table(title, ("Basis", "Precision", "Recall"), rows, digits=3)


if __name__ == "__main__":
    main()
