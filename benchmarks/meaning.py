"""Text with and without `--embed`: `python -m benchmarks.meaning DATA_DIR [STUDY ...]`."""

import gzip
import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.classes.data import SEEDS, WITH_FEATURES, Row
from benchmarks.classes.running import Setup, replay, run_studies, true_accuracy
from benchmarks.speed.timing import print_table
from unflip.features.meaning import Meaning

ENCODER = "Xenova/all-MiniLM-L6-v2"
EMBED = "--embed", ENCODER
_NOISE, _NEAREST = 0.3, 3
_FIRST_FIT, _FIRST_CLEANING, _GROWTH, _FOLDS = 20, 500, 1.25, 3


def shuffled(path: Path, seed: int) -> list[Row]:
    with gzip.open(f"{path}.jsonl.gz") as file:
        rows = [{"true_label": it.get("label"), **it} for it in map(json.loads, file)]
    return [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]


def confused(path: Path, seed: int) -> list[Row]:
    """Some labels move to one of the classes whose names are nearest in meaning."""
    rows, chance = shuffled(path, seed), np.random.default_rng([seed, 1])
    names, true = np.unique([row["label"] for row in rows], return_inverse=True)
    vectors = Meaning(ENCODER).of([name.replace("_", " ") for name in names.tolist()])
    nearest = np.argsort(-vectors @ vectors.T)[:, 1 : 1 + _NEAREST]
    moved = nearest[true, chance.integers(_NEAREST, size=len(rows))]
    seen = names[np.where(chance.random(len(rows)) < _NOISE, moved, true)].tolist()
    return [{**row, "label": label} for row, label in zip(rows, seen, strict=True)]


def _refitted(rows: list[Row], *, cleans: bool) -> float:
    """Logistic regression, with the best of C = 3, 10, 30 and 100 for clean or noisy labels."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression

    X = Meaning(ENCODER).of([row["text"] for row in rows])
    names, seen = np.unique([row["label"] for row in rows], return_inverse=True)
    true = np.searchsorted(names, [row["true_label"] for row in rows])
    model = LogisticRegression(C=10 if (seen == true).all() else 3, max_iter=300)
    done, right = _FIRST_FIT, 0
    while done < len(rows):
        x, y, kept = X[:done], seen[:done], np.ones(done, np.bool_)
        if cleans and done >= _FIRST_CLEANING:
            chances = np.zeros((done, len(names)))
            for fold in range(_FOLDS):
                is_out = np.arange(done) % _FOLDS == fold
                model.fit(x[~is_out], y[~is_out])
                chances[np.ix_(is_out, model.classes_)] = model.predict_proba(x[is_out])
            kept = ~find_label_issues(y, chances, n_jobs=1)
        later = slice(done, done := int(done * _GROWTH))
        right += np.count_nonzero(model.fit(x[kept], y[kept]).predict(X[later]) == true[later])
    return 100 * right / len(rows)


def logistic(rows: list[Row], seed: int) -> float:
    return _refitted(rows, cleans=False)


def with_cleanlab(rows: list[Row], seed: int) -> float:
    return _refitted(rows, cleans=True)


def _words_and_meaning(rows: partial[list[Row]]) -> list[float]:
    return [true_accuracy([replay(rows(it), it, *more) for it in SEEDS]) for more in ((), EMBED)]


def banking(setup: Setup) -> None:
    lines = []
    for name, make in ("clean", shuffled), ("confused", confused):
        rows = partial(make, setup.data / "text/banking77")
        peers = [setup.peer(peer, f"banking77-{name}", rows) for peer in (logistic, with_cleanlab)]
        lines.append([name, *(f"{it:.1f}" for it in _words_and_meaning(rows) + peers)])
    print_table(["banking77", "Words", "`--embed`", "Logistic regression", "With cleanlab"], lines)


def labellers(setup: Setup) -> None:
    found = {
        name: _words_and_meaning(partial(shuffled, setup.data / "labellers" / name))
        for name in WITH_FEATURES
        if name != "music_crowd"
    }
    found["Mean"] = np.mean(list(found.values()), axis=0).tolist()
    lines = ([name, f"{a:.1f}", f"{b:.1f}", f"{b - a:+.2f}"] for name, (a, b) in found.items())
    print_table(["Set", "Words", "`--embed`", "Gain"], lines)


def tags(setup: Setup) -> None:
    def precision(*options: str) -> str:
        path = setup.data / "text/nlupp_banking"
        found = (replay(shuffled(path, it), it, *options)["metrics"]["true"] for it in SEEDS)
        return f"{np.mean([it['average_precision'] for it in found]):.3f}"

    lines = (
        [title, precision("--learner", name), precision("--learner", name, *EMBED)]
        for name, title in (("auto", "The default"), ("nmld", "NMLD"))
    )
    print_table(["nlupp_banking", "Words", "`--embed`"], lines)


if __name__ == "__main__":
    run_studies({it.__name__: it for it in (banking, labellers, tags)}, __doc__, "docs/data.md")
