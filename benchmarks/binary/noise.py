"""Finding the rates, rare positives, suspect labels, and noise that nobody injected."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.binary.data import flipped, load, shuffle, synthetic
from benchmarks.binary.running import accuracy, am, prequential, print_table, river_chances
from benchmarks.binary.streams import CLEAN, RATES, SEEDS
from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier

Pair = tuple[float, float]
CHANGES = (((0.2, 0.2), (0.4, 0.1)), ((0.3, 0.1), (0.1, 0.3)), ((0.1, 0.4), (0.3, 0.2)))


def _recovered(share: float, phases: list[tuple[Pair, int]], seed: int) -> tuple[float, bool]:
    """The larger error of the two final rates, and whether both intervals hold the true ones."""
    lengths = [events for _, events in phases]
    X, y, _ = synthetic(sum(lengths), positive_share=share, seed=seed)
    rates = np.repeat([rates for rates, _ in phases], lengths, axis=0)
    model = AutoClassifier()
    model.learn_many(X, flipped(y, tuple(rates.T), seed))
    found, true = model.rates, rates[-1]
    low, high = np.transpose([found.rho_pos_interval, found.rho_neg_interval])
    error = np.abs([found.rho_pos, found.rho_neg] - true).max()
    return error, ((low <= true) & (true <= high)).all()


def rate_recovery(_: Path, seeds: int = 20) -> None:
    steady = [[(rates, 100_000)] for rates in (*RATES, (0.4, 0.4))]
    changing = [[(before, 50_000), (after, 20_000)] for before, after in CHANGES]
    rows = []
    for share in 0.5, 0.05:
        for phases in steady + changing:
            runs = (_recovered(share, phases, seed) for seed in range(seeds))
            errors, covered = zip(*runs, strict=True)
            rates = " → ".join(str(rates) for rates, _ in phases)
            rows.append([f"{share:.0%}", rates, np.mean(errors), max(errors), sum(covered)])
    header = ["Positives", "Rates", "Mean error", "Worst error", f"Covered, of {seeds}"]
    print_table("Rate recovery", header, rows, digits=3)


def rare_positives(_: Path) -> None:
    def figures(rates: Pair, seed: int) -> list[float]:
        X, y, _ = synthetic(100_000, positive_share=0.01, seed=seed)
        models = AutoClassifier("auto", "am"), AutoClassifier(rates, "am")
        models += UnbiasedClassifier(rates, "am"), WeightedClassifier(rates, "am")
        models += AutoClassifier(CLEAN), AutoClassifier(CLEAN, "am")
        seen = flipped(y, rates, seed)
        return [am(prequential(model, X, seen).score > 0, y) for model in models]

    header = ["Rates", "Auto", "Auto, given", "Unbiased, given", "Weighted, given"]
    rows = ([r, *np.mean([figures(r, seed) for seed in range(SEEDS)], axis=0)] for r in RATES)
    print_table("AM with 1% positives", [*header, "Plain, accuracy", "Plain, AM"], rows)


def _cleanlab_doubt(X: pd.DataFrame, seen: np.ndarray, seed: int) -> np.ndarray:
    from cleanlab.rank import get_label_quality_scores

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    chances = cross_val_predict(model, X, seen, cv=folds, method="predict_proba")
    return 1 - get_label_quality_scores(seen.astype(int), chances)


def suspects(folder: Path) -> None:
    def figures(name: str, rates: Pair, seed: int) -> list[float]:
        X, y, _ = load(folder, name).streamed(seed)
        seen = flipped(y, rates, seed)
        doubts = [prequential(AutoClassifier(noise), X, seen).doubt for noise in ("auto", rates)]
        doubts.append(_cleanlab_doubt(X, seen, seed))
        return [average_precision_score(seen != y, doubt) for doubt in doubts]

    rows = (
        [name, rates, *np.mean([figures(name, rates, seed) for seed in range(SEEDS)], axis=0)]
        for name in ("spambase", "elec2")
        for rates in RATES
    )
    header = ["Set", "Rates", "Auto", "Auto, given", "cleanlab"]
    print_table("Average precision of suspects", header, rows, digits=3)


def real_noise(folder: Path) -> None:
    def figures(frame: pd.DataFrame, seed: int) -> list[float]:
        X = frame.iloc[shuffle(len(frame), seed)].copy()
        seen, y = (X.pop(column).to_numpy() > 0 for column in ("label", "true_label"))
        audit = np.where(np.random.default_rng([seed, 2]).random(len(y)) < 0.1, y, np.nan)
        results = [accuracy(seen, y), accuracy(river_chances(X, seen) > 0.5, y)]
        results.append(accuracy(prequential(AutoClassifier(CLEAN), X, seen).score > 0, y))
        found = [100 * np.mean(~seen[y]), 100 * np.mean(seen[~y])]
        for audited in None, audit:
            model = AutoClassifier()
            results.append(accuracy(prequential(model, X, seen, audited).score > 0, y))
            found += [100 * model.rates.rho_pos, 100 * model.rates.rho_neg]
        return results + found

    rows = []
    for name in "youtube_weak_all", "medical_cause":
        frame = pd.read_csv(folder / f"realnoise/{name}.csv.gz")
        means = np.mean([figures(frame, seed) for seed in range(10)], axis=0)
        rates = (f"{pos:.0f}%, {neg:.0f}%" for pos, neg in means[5:].reshape(3, 2))
        rows.append([name, *means[:5], *rates])
    header = ["Set", "The labels", "River", "Plain", "Auto", "Auto, 10% audited"]
    print_table("Real noise", [*header, "True rates", "Found blind", "Found audited"], rows)
