"""The experiments of Natarajan et al. (2018): noisy training labels, true test labels."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.binary.data import Data, flipped, load
from benchmarks.binary.running import accuracy, am, print_table, with_mean
from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier

Pair = tuple[float, float]
# From training rows, their seen labels and test rows to the predictions for the test rows.
Method = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], Any]

PUBLISHED = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#")
SPLITS = 10
BATCH_SPLITS = 3  # each runs up to a hundred fits for its cross-validation
PLOT = Path("docs/misspecification.png")
BATCH_METHODS = {
    "unbiased logistic": UnbiasedClassifier,
    "weighted logistic": WeightedClassifier,
    "C-SVM": partial(WeightedClassifier, loss="hinge"),
    "Gaussian C-SVM": partial(WeightedClassifier, loss="hinge", kernel="rbf"),
    "Gaussian unbiased logistic": partial(UnbiasedClassifier, kernel="rbf"),
}


def one_pass(model: Any) -> Method:
    def method(X: pd.DataFrame, seen: np.ndarray, test: pd.DataFrame) -> Any:
        fresh = model.clone()
        fresh.learn_many(X, seen)
        return fresh.predict_many(test)

    return method


def batch(model: Any) -> Method:
    return lambda X, seen, test: model.fit(X, seen).predict_many(test)


def peer(model: Any) -> Method:
    def method(X: pd.DataFrame, seen: np.ndarray, test: pd.DataFrame) -> Any:
        scaler = StandardScaler().fit(X)
        with warnings.catch_warnings(action="ignore"):
            fitted = clone(model).fit(scaler.transform(X), seen.astype(int))
        return fitted.predict(scaler.transform(test)) > 0

    return method


def held_out(
    method: Method, data: Data, rates: Pair, splits: int = SPLITS, metric: Any = accuracy
) -> float:
    def score(seed: int) -> float:
        train, test = data.split(seed)
        return metric(method(train.X, flipped(train.y, rates, seed), test.X), test.y)

    return float(np.mean([score(seed) for seed in range(splits)]))


def _by_set(folder: Path, cell: Callable[[Data, Pair, pd.Series], list[float]]) -> list[list[Any]]:
    """For each set, the mean of `cell` over the paper's three pairs of rates."""
    rows = []
    for name, published in PUBLISHED.groupby("set", sort=False):
        data = load(folder, name)
        cells = [cell(data, (row.rho_pos, row.rho_neg), row) for _, row in published.iterrows()]
        rows.append([name, *np.mean(cells, axis=0)])
    return with_mean(rows)


def one_pass_grid(folder: Path) -> None:
    from cleanlab.classification import CleanLearning

    logistic = LogisticRegression(max_iter=1000)
    cleaned = CleanLearning(logistic, seed=0, find_label_issues_kwargs={"n_jobs": 1})

    def cell(data: Data, rates: Pair, published: pd.Series) -> list[float]:
        models = AutoClassifier(), AutoClassifier(rates)
        models += UnbiasedClassifier(rates), WeightedClassifier(rates)
        methods = [*map(one_pass, models), peer(logistic), peer(cleaned)]
        scores = [held_out(method, data, rates) for method in methods]
        return [*scores, published["accuracy unbiased logistic"]]

    header = ["Set", "Auto", "Auto, given", "Unbiased, given", "Weighted, given"]
    header += ["scikit-learn", "cleanlab", "Published"]
    print_table("The paper's grid, one pass", header, _by_set(folder, cell))


def batch_grid(folder: Path) -> None:
    def cell(utility: str, data: Data, rates: Pair, published: pd.Series) -> list[float]:
        scores, metric = [], am if utility == "am" else accuracy
        for name, kind in BATCH_METHODS.items():
            scores.append(held_out(batch(kind(utility=utility)), data, rates, BATCH_SPLITS, metric))
            if f"{utility} {name}" in published:
                scores.append(published[f"{utility} {name}"])
        return scores

    header = ["Set"]
    for name in BATCH_METHODS:
        header += [name, "published"] if f"am {name}" in PUBLISHED else [name]
    for utility in "accuracy", "am":
        rows = _by_set(folder, partial(cell, utility))
        print_table(f"The paper's grid, batch fit, {utility}", header, rows)


def banana(folder: Path) -> None:
    rows = []
    for rates, published in ((0.2, 0.2), 90.6), ((0.4, 0.4), 88.5):
        methods = [one_pass(AutoClassifier(noise, kernel="rbf")) for noise in ("auto", rates)]
        methods.append(one_pass(UnbiasedClassifier(rates, kernel="rbf")))
        methods.append(batch(WeightedClassifier(rates, loss="hinge", kernel="rbf")))
        scores = [held_out(method, load(folder, "banana"), rates) for method in methods]
        rows.append([rates, *scores, published])
    header = ["Rates", "Auto", "Auto, given", "Unbiased, given", "C-SVM fit, given", "Published"]
    print_table("Banana, Gaussian kernel", header, rows)


def _ratios(folder: Path, method: Callable[[Pair], Method], rho: float, error: float) -> np.ndarray:
    """By set: accuracy with each rate off by ±`error`, over that with the right rates."""
    wrong = [min(max(rho + sign * error, 0.0), 0.49) for sign in (-1, 1)]
    assumed = [(a, b) for a in wrong for b in wrong]
    ratios = []
    for name in PUBLISHED["set"].unique():
        score = partial(held_out, data=load(folder, name), rates=(rho, rho), splits=BATCH_SPLITS)
        ratios.append(np.mean([score(method(r)) for r in assumed]) / score(method((rho, rho))))
    return np.array(ratios)


def misspecification(folder: Path) -> None:
    from matplotlib.figure import Figure

    def online(loss: str) -> Callable[[Pair], Method]:
        return lambda rates: one_pass(UnbiasedClassifier(rates, loss=loss))

    methods = {"Batch logistic": lambda rates: batch(UnbiasedClassifier(rates))}
    methods |= {f"Online {loss}": online(loss) for loss in ("hinge", "huber", "logistic")}
    errors, rows = (0.1, 0.2, 0.3, 0.4), []
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = figure.subplots(1, len(methods), sharey=True)
    for panel, (name, method) in zip(panels, methods.items(), strict=True):
        for shift, rho in enumerate((0.0, 0.2, 0.4), -1):
            ratios = np.array([_ratios(folder, method, rho, error) for error in errors])
            places, means = np.array(errors) + 0.006 * shift, ratios.mean(axis=1)
            panel.errorbar(places, means, ratios.std(axis=1), marker="o", label=f"ρ = {rho}")
            rows.append([name, str(rho), *means])
        panel.set(title=name, xlabel="Error ε in the assumed rates", xticks=errors)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Accuracy ratio")
    panels[0].legend(loc="lower left")
    figure.savefig(PLOT, dpi=90)
    header = ["Method", "ρ", *(f"ε = {error}" for error in errors)]
    print_table(f"Misspecified rates, plotted in {PLOT}", header, rows, digits=2)
