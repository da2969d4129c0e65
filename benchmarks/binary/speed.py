"""What the forest costs, in processor time, on arrays in memory."""

import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.binary.data import flipped
from benchmarks.binary.running import print_table
from unflip import AutoClassifier

FEATURES = 30
REPEATS = 3


def _timed(trees: str, X: np.ndarray, seen: np.ndarray) -> tuple[float, int]:
    model, start = AutoClassifier(trees=trees), time.process_time()
    with threadpool_limits(1):  # as on the command line. Idle threads would spin, and count
        model.learn_many(X, seen)
    return len(X) / (time.process_time() - start), model.learner.forest_report()["refits"]


def forest_speed(_: Path | None = None, events: int = 3_000_000) -> None:
    random = np.random.default_rng(0)
    X = random.standard_normal((events, FEATURES))
    linear = flipped(X.sum(axis=1) > random.standard_normal(events), (0.3, 0.1), 0)
    curved = flipped(X[:, 0] * X[:, 1] + X[:, 2] ** 2 + X[:, 3:9].mean(axis=1) > 1, (0.3, 0.1), 0)
    _timed("on", X[:1000], curved[:1000])  # compiles, or loads what was compiled
    cases = [("linear", "off", linear), ("linear", "auto", linear), ("curved", "auto", curved)]
    turns = [[_timed(trees, X, seen) for _, trees, seen in cases] for _ in range(REPEATS)]
    best = [max(column) for column in zip(*turns, strict=True)]
    rows = (
        [stream, trees, f"{speed:,.0f}", f"{speed / best[0][0]:.0%}", refits]
        for (stream, trees, _), (speed, refits) in zip(cases, best, strict=True)
    )
    header = ["Stream", "Trees", "Events a second", "Of the first", "Refits"]
    print_table(f"{events:,} events of {FEATURES} features, best of {REPEATS}", header, rows)


if __name__ == "__main__":
    forest_speed()
