"""One pass, scoring before learning, judged on the true labels."""

from pathlib import Path

import numpy as np
from river import datasets

from benchmarks.binary.data import Data, bundled, clicks, flipped, load, newsgroups, synthetic
from benchmarks.binary.running import accuracy, prequential, print_table, river_chances, with_mean
from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier

SUITE = ("elec2", "spambase", "image")
RATES = ((0.2, 0.2), (0.3, 0.1), (0.1, 0.4))
SEEDS = 5
CLEAN = (0.0, 0.0)


def _cell(data: Data, rates: tuple[float, float], seed: int) -> list[float]:
    X, y, _ = data.streamed(seed)
    seen = flipped(y, rates, seed)
    models = AutoClassifier(), AutoClassifier(rates), AutoClassifier(CLEAN)
    models += UnbiasedClassifier(rates), WeightedClassifier(rates)
    predictions = [prequential(model, X, seen).score > 0 for model in models]
    river = river_chances(X, seen)
    predictions += [river > 0.5, river > (1 + rates[1] - rates[0]) / 2]
    return [accuracy(predicted, y) for predicted in predictions]


def suite(folder: Path) -> None:
    def row(name: str, rates: tuple[float, float]) -> list[float]:
        data = load(folder, name)
        seeds = 1 if data.ordered and rates == CLEAN else SEEDS
        return list(np.mean([_cell(data, rates, seed) for seed in range(seeds)], axis=0))

    header = ["Set", "Rates", "Auto", "Auto, given", "Plain", "Unbiased, given", "Weighted, given"]
    header += ["River", "River, threshold moved"]
    rows = [[name, rates, *row(name, rates)] for name in SUITE for rates in RATES]
    print_table("Stream suite", header, with_mean(rows))
    clean = [[name, *np.take(row(name, CLEAN), [0, 2, 5])] for name in SUITE]
    print_table("Clean labels", ["Set", "Auto", "Plain", "River"], with_mean(clean), digits=2)


def calibration_error(chance: np.ndarray, y: np.ndarray) -> float:
    """The mean gap between chance and frequency over ten bins of equal width, in points."""
    gaps = np.bincount(np.minimum(chance * 10, 9).astype(int), chance - y)
    return 100 * float(np.abs(gaps).sum() / len(y))


def beyond_the_suite(folder: Path, rates: tuple[float, float] = (0.3, 0.1)) -> None:
    sets = {
        "Phishing": bundled(datasets.Phishing()),
        "Shuttle, 7% positives": bundled(datasets.Shuttle()),
        "20ng, words": newsgroups(folder),
        "Clicks, synthetic": clicks(),
        "Drift, synthetic": synthetic(32_000, features=20, drift=8000),
        "5% positives, synthetic": synthetic(32_000, positive_share=0.05),
    }

    def figures(data: Data, seed: int) -> list[float]:
        X, y, _ = data.streamed(seed)
        seen = flipped(y, rates, seed)
        chances = [prequential(AutoClassifier(n), X, seen).probability for n in ("auto", rates)]
        chances += [river_chances(X, seen), river_chances(X, y)]
        errors = [calibration_error(chance, y) for chance in chances[:3]]
        return [accuracy(chance > 0.5, y) for chance in chances] + errors

    header = ["Set", "Auto", "Auto, given", "River", "River, clean labels"]
    header += ["Calibration: Auto", "Auto, given", "River"]
    rows = (
        [name, *np.mean([figures(data, seed) for seed in range(3)], axis=0)]
        for name, data in sets.items()
    )
    print_table(f"Other data, rates {rates}", header, rows)
