"""Trials that one bad minute must not wreck: a run of one label, a reversal, and coin flips."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.binary.data import Data, flipped, synthetic
from benchmarks.binary.running import accuracy, prequential, print_table
from unflip import AutoClassifier

MODES = ("auto", "off")
RUN = 25


def _flags_around_a_run(data: Data, trees: str, *, of_frauds: bool) -> tuple[int, int]:
    """What a model that has learned 89,000 events flags later, before a run and after it."""
    model, (past, later) = AutoClassifier(trees=trees), np.split(np.arange(len(data.y)), [89_000])
    model.learn_many(data.X.iloc[past], data.y[past])
    disturbed, run = copy.deepcopy(model), later[data.y[later] | (not of_frauds)][-RUN:]
    disturbed.learn_many(data.X.iloc[run], np.ones(RUN, bool))
    before, after = (int(it.predict_many(data.X.iloc[later]).sum()) for it in (model, disturbed))
    return before, after


def runs_of_one_label(_: Path, seeds: int = 5) -> None:
    sets = [rare(seed) for seed in range(seeds)]
    rows = []
    for trees in MODES:
        for kind in "true positives", "any events":
            flags = np.array(
                [_flags_around_a_run(it, trees, of_frauds=kind != "any events") for it in sets]
            )
            means = (f"{mean:.0f}" for mean in flags.mean(axis=0))
            rows.append([trees, kind, *means, float((flags[:, 1] / flags[:, 0]).max())])
    header = ["Trees", "The run", "Flags before", "Flags after", "Worst ratio"]
    print_table(f"A run of {RUN} positive labels", header, rows, digits=2)


def rare(seed: int, rows: int = 119_000) -> Data:
    """1% of positives, which overlap the negatives so that few events are flagged."""
    random = np.random.default_rng([seed, 3])
    y = random.random(rows) < 0.01
    X = random.standard_normal((rows, 8)) + 0.7 * y[:, None]
    return Data(pd.DataFrame(X).add_prefix("x"), y, ordered=True)


def reversals(_: Path, seeds: int = 20) -> None:
    def figures(trees: str, shape: str, seed: int) -> tuple[float, float]:
        X, y, _ = synthetic(50_000, features=8, seed=seed)
        if shape == "curved":
            y = ((X["x0"] - X["x0"].mean()) * (X["x1"] - X["x1"].mean()) > 0).to_numpy()
        y = y ^ (np.arange(len(y)) >= 40_000)
        seen = flipped(y, (0.25, 0.15), seed)
        said = prequential(AutoClassifier(trees=trees), X, seen).score > 0
        return accuracy(said[41_000:42_000], y[41_000:42_000]), accuracy(said[-1000:], y[-1000:])

    cases = [*((trees, "linear") for trees in MODES), ("auto", "curved")]
    rows = ([*it, *np.min([figures(*it, seed) for seed in range(seeds)], axis=0)] for it in cases)
    header = ["Trees", "Boundary", "Events 1,000 to 2,000 after", "9,000 to 10,000 after"]
    print_table(f"A reversal: the worst accuracy of {seeds} seeds", header, rows)


def coin_flips(_: Path, seeds: int = 40) -> None:
    def claims(opening: int, seed: int) -> tuple[bool, float]:
        X, y, _ = synthetic(opening + 5000, features=5, seed=seed)
        seen = np.random.default_rng([seed, 4]).random(len(y)) < 0.5
        seen[:opening] = seed % 2
        model = AutoClassifier()
        model.learn_many(X, seen)
        rates = model.rates, model.learner.noise.over_stream()
        return any(it.identified for it in rates), max(it.rho_pos + it.rho_neg for it in rates)

    rows = []
    for opening in 0, 50, 500, 5000:
        found = np.array([claims(opening, seed) for seed in range(seeds)])
        rows.append([opening, int(found[:, 0].sum()), found[:, 1].max()])
    header = ["Opening run", f"Identified, of {seeds}", "Largest sum of the rates"]
    print_table("Coin flips", header, rows, digits=2)
