"""The data sets, and the shuffling, splitting and flipping of their labels."""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from river import datasets
from scipy.special import expit

from unflip.noise.synthetic import BinaryStream


class Data(NamedTuple):
    X: Any  # a pandas frame
    y: np.ndarray  # the true labels, as booleans
    ordered: bool = False  # whether the order of the rows is part of the task

    def take(self, rows: np.ndarray) -> "Data":
        return Data(self.X.iloc[rows], self.y[rows])

    def streamed(self, seed: int) -> "Data":
        return self if self.ordered else self.take(shuffle(len(self.y), seed))

    def split(self, seed: int) -> tuple["Data", "Data"]:
        """A random 75% to train on, and the rest."""
        train, test = np.split(shuffle(len(self.y), seed), [len(self.y) * 3 // 4])
        return self.take(train), self.take(test)


def shuffle(rows: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 0]).permutation(rows)


def flipped(y: np.ndarray, rates: tuple[float, float], seed: int) -> np.ndarray:
    return y ^ (np.random.default_rng([seed, 1]).random(len(y)) < np.where(y, *rates))


@cache
def load(folder: Path, name: str) -> Data:
    kinds = "binary", "streams", "tabular"
    found = [path for kind in kinds for path in folder.glob(f"{kind}/{name}.csv*")]
    if not found:
        raise SystemExit(f"{folder}: no {name}.csv in {', '.join(kinds)}. See docs/data.md.")
    frame = pd.read_csv(found[0])
    y = frame.pop("label").to_numpy() > 0
    return Data(frame, y, ordered=found[0].parent.name != "binary")


def bundled(dataset: datasets.base.Dataset) -> Data:
    rows, labels = zip(*dataset, strict=True)
    return Data(pd.DataFrame(rows), np.array(labels, bool))


def synthetic(rows: int, **settings: Any) -> Data:
    events = BinaryStream(**settings).take(rows)
    return Data(pd.DataFrame(events.features).add_prefix("x"), events.true > 0, ordered=True)


def newsgroups(folder: Path) -> Data:
    """Posts as bags of words. The positives are the first seven groups by name."""
    with gzip.open(folder / "multilabel/20ng.jsonl.gz") as lines:
        posts = [json.loads(line) for line in lines]
    groups = set(sorted({group for post in posts for group in post["y"]})[:7])
    text = [" ".join(post["x"]) for post in posts]
    return Data(pd.DataFrame({"text": text}), np.array([bool(groups & {*p["y"]}) for p in posts]))


def clicks(rows: int = 40_000, fields: int = 20) -> Data:
    """Long-tailed categories, each with a random effect on the log odds of a click."""
    random = np.random.default_rng(0)
    sizes = np.resize([5, 20, 100, 1000, 5000], fields)
    codes = np.minimum(random.zipf(1.3, (rows, fields)), sizes)
    odds = random.normal(0, 0.8, (fields, sizes.max() + 1))[np.arange(fields), codes].sum(axis=1)
    clicked = random.random(rows) < expit(odds - np.quantile(odds, 0.75))
    return Data(("c" + pd.DataFrame(codes).astype(str)).add_prefix("field"), clicked)
