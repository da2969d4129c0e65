"""Label sets through `learn_one`, beside River's logistic regression for each label."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.multilabel.data import Split, as_dicts
from benchmarks.multilabel.learners import river_model
from benchmarks.speed.timing import Measure, in_turn, print_races
from unflip import MiniBatchNMLD, MultiLabelClassifier

TESTED, FLIPPED = 500, 0.1


def made(events: int, features: int, labels: int, density: float) -> Split:
    """Each label is on a fifth of the events. Below a `density` of 1, the features are words."""
    chance = np.random.default_rng(0)
    shape = events + TESTED, features
    x = chance.standard_normal(shape) if density == 1 else 1.0 * (chance.random(shape) < density)
    scores = x @ chance.standard_normal((features, labels))
    true = np.where(scores > np.quantile(scores, 0.8, axis=0), 1.0, -1.0)
    seen = np.where(chance.random(true.shape) < FLIPPED, -true, true)
    x = x if density == 1 else sparse.csr_matrix(x)
    return Split(x[:events], seen[:events], true[:events], x[events:], true[events:])


def one_by_one(make, data: Split) -> Measure:
    """Only learning is timed. Accuracy is over the labels of other events."""
    model, events = make(), list(zip(as_dicts(data.features), as_dicts(data.seen > 0), strict=True))
    began = time.perf_counter()
    for x, y in events:
        model.learn_one(x, y)
    seconds = time.perf_counter() - began
    tests = zip(
        map(model.predict_one, as_dicts(data.test_features)),
        as_dicts(data.test_true > 0),
        strict=True,
    )
    return Measure(seconds, None, np.mean([found[it] == y[it] for found, y in tests for it in y]))


def run(_: Path, scale: float, repeats: int) -> None:
    events, races = int(1e4 * scale), []
    for work, shape in {
        "100 numbers and 14 labels": (100, 14, 1),
        "50 of 500 words and 22 labels": (500, 22, 0.1),
    }.items():
        data = made(events, *shape)
        own = {"The default": MultiLabelClassifier, "NMLD": MiniBatchNMLD}
        models = {**own, "River": partial(river_model, data)}
        contenders = {name: partial(one_by_one, make, data) for name, make in models.items()}
        contenders["The default"]()  # compiles
        found = in_turn(contenders, repeats)
        races += [
            (f"{name}, {work}", "River", found[name], events, found["River"], events)
            for name in own
        ]
    print_races(races)
