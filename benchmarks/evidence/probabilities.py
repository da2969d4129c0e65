"""The default's probabilities on clean tables, and its accuracy on the same tables with flips."""

from pathlib import Path

import numpy as np

from benchmarks.binary import streams, tabular
from benchmarks.binary.data import flipped, load
from benchmarks.binary.running import accuracy, prequential, print_table, with_mean
from unflip import AutoClassifier

ONE_SIDED = 0.3, 0.0


def _run(folder: Path, name: str, seed: int) -> list[float]:
    X, y, _ = load(folder, name).streamed(seed)
    clean, half = prequential(AutoClassifier(seed=seed), X, y), len(y) // 2
    sums = [clean.probability[start:].sum() / y[start:].sum() for start in (0, half)]
    cases = [*(("auto", it) for it in (*streams.RATES, ONE_SIDED)), (("auto", 0), ONE_SIDED)]
    *noisy, blind, told = (
        accuracy(
            prequential(AutoClassifier(noise, seed=seed), X, flipped(y, rates, seed)).score > 0, y
        )
        for noise, rates in cases
    )
    return [*sums, accuracy(clean.score > 0, y), float(np.mean(noisy)), blind, told]


def study(folder: Path, seeds: int) -> None:
    """With the tabular suite's seeds, since its figure is the one to keep."""
    seeds = min(seeds, tabular.SEEDS)
    table = [
        [name, *np.mean([_run(folder, name, seed) for seed in range(seeds)], axis=0)]
        for name in tabular.SUITE
    ]
    header = "Set", "Sum over positives", "In the second half", "Clean", "Noisy", str(ONE_SIDED)
    print_table("Probabilities", [*header, "The same, --noise auto,0"], with_mean(table), digits=2)
