"""Other learners for tables, each scoring before it learns. Their slow runs are kept on disk."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

CACHE = Path(tempfile.gettempdir()) / "unflip-peers"
Peer = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


def _categories(X: pd.DataFrame) -> list[str]:
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def _events(X: pd.DataFrame) -> list[dict[str, Any]]:
    return [{k: v for k, v in row.items() if v == v} for row in X.to_dict("records")]


def lightgbm(X: pd.DataFrame, seen: np.ndarray) -> np.ndarray:
    """Its defaults, refitted on all rows so far at 100 rows and at each 1.4 times as many."""
    from lightgbm import LGBMClassifier

    X = X.astype(dict.fromkeys(_categories(X), "category")).set_axis(range(X.shape[1]), axis=1)
    predicted, start = 2 * (np.cumsum(seen) - seen) > np.arange(len(seen)), 100
    while start < len(seen):
        stop = int(1.4 * start)
        model = LGBMClassifier(n_jobs=1, verbose=-1).fit(X.iloc[:start], seen[:start])
        predicted[start:stop], start = model.predict(X.iloc[start:stop]), stop
    return predicted


def vowpalwabbit(X: pd.DataFrame, seen: np.ndarray) -> np.ndarray:
    """The logistic loss and otherwise its defaults, on numbers standardised in advance."""
    from vowpalwabbit import Workspace

    words = []
    for place, name in enumerate(X):
        if name in _categories(X):
            words.append([f"{place}={code}" for code in pd.factorize(X[name])[0]])
        else:
            values = ((X[name] - X[name].mean()) / X[name].std()).astype(float).fillna(0)
            words.append([f"{place}:{value:.6g}" for value in values])
    model, scores = Workspace(loss_function="logistic", quiet=True), []
    for label, *row in zip(np.where(seen, 1, -1), *words, strict=True):
        example = model.parse(f"{label} | {' '.join(row)}")
        model.learn(example)  # it keeps the prediction that came before the update
        scores.append(example.get_simplelabel_prediction())
        model.finish_example(example)
    return np.array(scores) > 0


def river(X: pd.DataFrame, seen: np.ndarray) -> np.ndarray:
    """The adaptive random forest, with its defaults."""
    from river.forest import ARFClassifier

    model, predicted = ARFClassifier(nominal_attributes=_categories(X), seed=0), []
    for x, label in zip(_events(X), seen.tolist(), strict=True):
        predicted.append(bool(model.predict_one(x)))
        model.learn_one(x, label)
    return np.array(predicted)


def predictions(peer: Peer, X: pd.DataFrame, seen: np.ndarray) -> np.ndarray:
    """A kept run is used only for the same rows, labels, code and version of the package."""
    rows = pd.util.hash_pandas_object(X).to_numpy().tobytes()
    code = f"{version(peer.__name__)}{inspect.getsource(peer)}".encode()
    path = CACHE / f"{hashlib.sha256(rows + seen.tobytes() + code).hexdigest()}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(path, peer(X, seen))
    kept: np.ndarray = np.load(path)
    return kept
