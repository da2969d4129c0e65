"""Running a learner over a stream, and printing what it scored."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from river import linear_model, optim, preprocessing

from unflip.learners.arguments import labels_of
from unflip.learners.base import Scored
from unflip.learners.classifier import BinaryClassifier


def prequential(model: BinaryClassifier, X: Any, seen: np.ndarray, audit: Any = None) -> Scored:
    """Score each row and then learn from it, as the engine does."""
    labels = labels_of(len(seen), seen, audit)
    return model.learner.process(model.encoder.encode_frame(X, learn=True), labels)


def river_chances(X: Any, seen: np.ndarray) -> np.ndarray:
    """The same for River's logistic regression: scaled on numbers, with AdaGrad on words."""
    rows = X.to_dict("records")
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    if any(isinstance(value, str) for value in rows[0].values()):
        model = linear_model.LogisticRegression(optim.AdaGrad(0.1))
        rows = [_words(row) for row in rows]
    chances = []
    for x, y in zip(rows, seen.tolist(), strict=True):
        chances.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    return np.array(chances)


def _words(row: dict[str, Any]) -> dict[str, float]:
    return {
        f"{field}:{word}": 1.0
        for field, text in row.items()
        for word in re.findall(r"\w+", str(text).lower())
    }


def accuracy(predicted: Any, true: np.ndarray) -> float:
    return 100 * float(np.mean(np.asarray(predicted) == true))


def am(predicted: Any, true: np.ndarray) -> float:
    predicted = np.asarray(predicted)
    return 50 * float(predicted[true].mean() + (~predicted[~true]).mean())


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 1
) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def with_mean(rows: list[list[Any]]) -> list[list[Any]]:
    """The rows, and one more with the mean of each numeric column."""
    means = [np.mean(c) if isinstance(c[0], float) else "" for c in zip(*rows, strict=True)]
    return [*rows, ["**Mean**", *means[1:]]]
