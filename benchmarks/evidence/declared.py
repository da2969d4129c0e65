"""`--noise auto` on injected noise. Every seed is a whole run, of the rows in their own order.

`runs` uses only the public interface, so that another version's Python can run it too.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import datasets

from unflip import Engine

CASES = (
    *(("spambase", "0.2,0.2"), ("spambase", "0.3,0.1"), ("phoneme", "0.1,0.4")),
    *(("segments", "sym:0.4"), ("segments", "pair:0.3"), ("segments", "votes")),
)
ERRORS = {"careful": 0.1, "average": 0.3, "hasty": 0.5}  # of the labellers who give the votes


def _frame(folder: Path, name: str) -> Any:
    if name == "segments":
        frame = pd.DataFrame([{**x, "label": y} for x, y in datasets.ImageSegments()])
    else:
        frame = pd.read_csv(next(folder.glob(f"*/{name}.csv.gz")))
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def _voted(frame: Any, seed: int) -> list[dict[str, Any]]:
    random, (names, true) = np.random.default_rng(seed), np.unique(frame["label"], False, True)
    shape = len(true), len(ERRORS)
    moves = random.integers(1, len(names), shape) * (random.random(shape) < list(ERRORS.values()))
    votes = [
        dict(zip(ERRORS, it, strict=True)) for it in names[(true[:, None] + moves) % len(names)]
    ]
    voted = frame.rename(columns={"label": "true_label"}).assign(votes=votes)
    return list(voted.to_dict("records"))


def _run(frame: Any, noise: str, seed: int) -> list[float]:
    """The error of the estimated accuracy, its interval's width, and whether that held."""
    options: dict[str, Any] = {"votes": "votes"} if noise == "votes" else {"inject": noise}
    engine = Engine(noise="auto", seed=seed, **options)
    engine.process(_voted(frame, seed) if noise == "votes" else frame)
    summary: Any = engine.summary()
    true, estimated = (summary["metrics"][basis] for basis in ("true", "estimated"))
    low, high = (summary["intervals"] or {}).get("accuracy") or (np.nan, np.nan)
    error = abs(estimated["accuracy"] - true["accuracy"]) if estimated else np.nan
    return [error, high - low, float(low <= true["accuracy"] <= high)]


def runs(folder: Path, seeds: int) -> list[list[list[float]]]:
    cases = ((_frame(folder, name), noise) for name, noise in CASES)
    return [[_run(*case, seed) for seed in range(seeds)] for case in cases]


def study(folder: Path, seeds: int, beside: Path | None) -> None:
    from benchmarks.binary.running import print_table  # it needs this version

    found = {"this": runs(folder, seeds)}
    if beside:
        command = [str(beside), "-m", __name__, str(folder), str(seeds)]
        found["other"] = json.loads(subprocess.check_output(command))
    table = []
    for at, case in enumerate(CASES):
        # Errors are compared on the same runs: those in which every version gives a figure.
        is_shared = np.isfinite([np.array(it[at])[:, 0] for it in found.values()]).all(axis=0)
        for version, cases in found.items():
            error, width, held = np.transpose(cases[at])
            mean = 100 * error[is_shared].mean() if is_shared.any() else ""
            figures = int(np.isfinite(error).sum()), mean, 100 * np.nanmean(width), int(held.sum())
            table.append([*case, version, *figures])
    header = "Set", "Noise", "Version", "Runs with a figure", "Error", "Width", f"Held, of {seeds}"
    print_table("Errors declared random", header, table, digits=2)


if __name__ == "__main__":
    print(json.dumps(runs(Path(sys.argv[1]), int(sys.argv[2]))))
