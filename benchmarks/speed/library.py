"""The classifiers in this process, beside scikit-learn and River."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from river import linear_model, preprocessing
from sklearn.linear_model import SGDClassifier

from benchmarks.speed import data
from benchmarks.speed.timing import call, in_turn, print_races
from unflip import AutoClassifier, UnbiasedClassifier

TESTED = 2000


def run(_: Path, scale: float, repeats: int) -> None:
    events, few = int(2e6 * scale), int(1e5 * scale)
    frame = pl.concat(data.dense(events)).to_pandas()
    seen, true = frame.pop("label") > 0, frame.pop("true_label").to_numpy() > 0
    dicts = list(
        zip(frame[:few].to_dict("records"), seen[:few].tolist(), true[:few].tolist(), strict=True)
    )

    def many(make) -> float:
        model = make()
        model.learn_many(frame, seen)
        return float(np.mean(model.predict_many(frame[:TESTED]) == true[:TESTED]))

    def partial_fit() -> float:
        model = SGDClassifier(loss="log_loss", shuffle=False).partial_fit(
            frame, seen, classes=[False, True]
        )
        return float(np.mean(model.predict(frame[:TESTED]) == true[:TESTED]))

    def one_by_one(make) -> float:
        model, hits = make(), 0
        for x, label, truth in dicts:
            hits += (model.predict_proba_one(x)[True] > 0.5) == truth
            model.learn_one(x, label)
        return hits / few

    scaled = partial(UnbiasedClassifier, noise=tuple(data.NOISE))
    bare = partial(scaled, standardize=False)
    works = {
        "many": partial(many, scaled),
        "many, bare": partial(many, bare),
        "sklearn": partial_fit,
        "auto": partial(one_by_one, AutoClassifier),
        "one": partial(one_by_one, scaled),
        "river": partial(
            one_by_one, lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression()
        ),
        "one, bare": partial(one_by_one, bare),
        "river, bare": partial(one_by_one, linear_model.LogisticRegression),
    }
    contenders = {name: partial(call, work) for name, work in works.items()}
    in_turn(contenders, 1)  # compiles
    found = in_turn(contenders, repeats)
    fit, pipeline = "`partial_fit`", "River, scaled"
    races = [
        ("`learn_many`, Algorithm 1", "many", fit, "sklearn", events),
        ("The same, `standardize=False`", "many, bare", fit, "sklearn", events),
        ("Dicts, `AutoClassifier`", "auto", pipeline, "river", few),
        ("Dicts, Algorithm 1", "one", pipeline, "river", few),
        ("The same, `standardize=False`", "one, bare", "River, bare", "river, bare", few),
    ]
    print_races(
        (work, peer, found[ours], count, found[theirs], count)
        for work, ours, peer, theirs, count in races
    )
