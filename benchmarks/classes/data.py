"""The benchmark's events. Each is a dict of features, `votes` or `label`, and `true_label`."""

import csv
import gzip
import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from unflip.noise.synthetic import Crowd, labeller_name

Row = dict[str, Any]

SEEDS = 0, 1, 2
WITH_FEATURES = (
    *("youtube_rules", "trec_rules", "semeval_rules", "chemprot_rules", "music_crowd", "hausa"),
    *("agnews_crowd", "medical_treat_crowd", "amazon_book_crowd", "cebab_llm"),
)
REAL = (*WITH_FEATURES, "reuters_votes")
HEADLINE = "youtube_rules", "trec_rules", "semeval_rules", "music_crowd", "reuters_votes"
CLEAN = "digits", "segments", "20ng"


@cache
def _rows(folder: Path, name: str) -> list[Row]:
    if name in REAL:
        return _json_lines(folder / "labellers" / f"{name}.jsonl.gz")
    if name == "digits":
        from sklearn.datasets import load_digits

        pairs = zip(*(it.tolist() for it in load_digits(return_X_y=True)), strict=True)
        return [{**{f"p{at}": it for at, it in enumerate(x)}, "label": str(y)} for x, y in pairs]
    if name == "segments":
        from river.datasets import ImageSegments

        return [{**x, "label": y} for x, y in ImageSegments()]
    if name == "20ng":
        posts = _json_lines(folder / "multilabel" / "20ng.jsonl.gz")
        return [
            {"text": " ".join(it["x"]), "label": it["y"][0]} for it in posts if len(it["y"]) == 1
        ]
    with gzip.open(folder / "tabular" / f"{name}.csv.gz", "rt") as file:
        table = list(csv.DictReader(file))
    return [{key: it if key == "label" else float(it) for key, it in row.items()} for row in table]


def _json_lines(path: Path) -> list[Row]:
    with gzip.open(path) as file:
        return list(map(json.loads, file))


def shuffled(folder: Path, name: str, seed: int) -> list[Row]:
    rows = _rows(folder, name)
    return [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]


def features(row: Row) -> Row:
    return {key: it for key, it in row.items() if key not in ("votes", "label", "true_label")}


def votes_of(row: Row) -> dict[str, str]:
    return dict(row["votes"]) if "votes" in row else {"only": row["label"]}


def leaders(row: Row) -> list[str]:
    """The classes with most votes."""
    counts = Counter(votes_of(row).values())
    return sorted(word for word, count in counts.items() if count == max(counts.values()))


def majority(rows: list[Row], seed: int) -> list[str | None]:
    """Ties are broken by chance."""
    random = np.random.default_rng(seed)
    return [it[random.integers(len(it))] if it else None for it in map(leaders, rows)]


def _numbered(rows: list[Row]) -> tuple[list[str], np.ndarray]:
    names, true = np.unique([row["label"] for row in rows], return_inverse=True)
    return names.tolist(), true


def noise_matrix(spec: str, classes: int) -> np.ndarray:
    kind, _, rate = spec.partition(":")
    eye = np.eye(classes)
    moved = (1 - eye) / (classes - 1) if kind == "sym" else np.roll(eye, 1, axis=1)
    matrix: np.ndarray = (1 - float(rate)) * eye + float(rate) * moved
    return matrix


def corrupted(
    rows: list[Row], spec: str, seed: int
) -> tuple[list[Row], dict[str, dict[str, float]]]:
    """Clean rows under `sym:R` or `pair:R`, so that peers see the same labels, and the matrix."""
    names, true = _numbered(rows)
    matrix, coins = (
        noise_matrix(spec, len(names)),
        np.random.default_rng([seed, 1]).random(len(rows)),
    )
    seen = (matrix.cumsum(axis=1)[true] < coins[:, None]).sum(axis=1).tolist()
    noisy = [
        {**row, "label": names[at], "true_label": row["label"]}
        for row, at in zip(rows, seen, strict=True)
    ]
    by_name = [dict(zip(names, chances, strict=True)) for chances in matrix.tolist()]
    return noisy, dict(zip(names, by_name, strict=True))


def by_crowd(rows: list[Row], seed: int) -> list[Row]:
    """Three votes on each clean row, out of `unflip simulate`'s ten labellers."""
    names, true = _numbered(rows)
    crowd = Crowd(10, 3, seed)
    ballots = zip(*(it.tolist() for it in crowd.votes(true, len(names))), strict=True)
    votes = [{labeller_name(who): names[at] for who, at in zip(*it, strict=True)} for it in ballots]
    return [
        {**features(row), "votes": it, "true_label": row["label"]}
        for row, it in zip(rows, votes, strict=True)
    ]
