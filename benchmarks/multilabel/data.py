"""The data sets, and their splits into noisy training rows and true test rows."""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

from unflip.noise.injection import Injection

NOISES = ("missing:0.5", "extra:0.2", "dirty:0.5")
AS_GIVEN = "as given"
TEST_SHARE = 0.2


class Split(NamedTuple):
    features: np.ndarray | sparse.csr_matrix
    seen: np.ndarray
    true: np.ndarray
    test_features: np.ndarray | sparse.csr_matrix
    test_true: np.ndarray


@cache
def load(folder: Path, name: str):
    """Features, given ±1 labels, and true ±1 labels."""
    with gzip.open(folder / "multilabel" / f"{name}.jsonl.gz", "rt") as lines:
        events = list(map(json.loads, lines))
    features = DictVectorizer().fit_transform(event["x"] for event in events)
    if features.nnz > 0.5 * np.prod(features.shape):
        features = features.toarray()
    binariser = MultiLabelBinarizer()
    given = binariser.fit_transform(event["y"] for event in events)
    true = binariser.transform(event.get("y_true", event["y"]) for event in events)
    return features, 2.0 * given - 1, 2.0 * true - 1


def split(folder: Path, name: str, noise: str, seed: int, most_rows: int | None) -> Split:
    features, seen, true = load(folder, name)
    order = np.random.default_rng(seed).permutation(len(true))[:most_rows]
    test, train = np.split(order, [round(TEST_SHARE * len(order))])
    seen = seen[train]
    if noise != AS_GIVEN:
        seen = Injection.parse(noise, seed).corrupt(seen, np.full(len(seen), seen.shape[1]), 0)
    return Split(features[train], seen, true[train], features[test], true[test])


def as_dicts(matrix) -> list[dict]:
    if not sparse.issparse(matrix):
        return [{str(k): value for k, value in enumerate(row)} for row in matrix.tolist()]
    rows = matrix.tolil()
    pairs = zip(rows.rows, rows.data, strict=True)
    return [dict(zip(map(str, keys), values, strict=True)) for keys, values in pairs]
