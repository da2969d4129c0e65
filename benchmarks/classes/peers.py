"""Other tools on the same events. Each gives its accuracy on the true labels, in percent."""

import re
from typing import Any

import numpy as np

from benchmarks.classes.data import Row, features, leaders, majority, votes_of


def _accuracy(answers: list[Any], rows: list[Row]) -> float:
    return 100 * float(
        np.mean([it == row["true_label"] for it, row in zip(answers, rows, strict=True)])
    )


def _has_text(rows: list[Row]) -> bool:
    return any(isinstance(value, str) for value in features(rows[0]).values())


def _inputs(rows: list[Row]) -> list[dict[str, float]]:
    """Which words each field has, or numbers that are standardised as they come."""
    if _has_text(rows):
        return [
            {
                f"{key}_{word}": 1.0
                for key, text in features(row).items()
                for word in re.findall(r"\w+", text.lower())
            }
            for row in rows
        ]
    from river.preprocessing import StandardScaler

    scaler, scaled = StandardScaler(), []
    for x in map(features, rows):
        scaler.learn_one(x)
        scaled.append(scaler.transform_one(x))
    return scaled


def _by_river(model: Any, rows: list[Row], seed: int) -> float:
    answers = []
    for x, y in zip(_inputs(rows), majority(rows, seed), strict=True):
        answers.append(model.predict_one(x))
        if y is not None:
            model.learn_one(x, y)
    return _accuracy(answers, rows)


def river_softmax(rows: list[Row], seed: int) -> float:
    """With AdaGrad on words, for which River's default step is far too small."""
    from river import linear_model, optim

    optimizer = optim.AdaGrad(0.1) if _has_text(rows) else None
    return _by_river(linear_model.SoftmaxRegression(optimizer), rows, seed)


def river_bayes(rows: list[Row], seed: int) -> float:
    from river import naive_bayes

    model = naive_bayes.MultinomialNB() if _has_text(rows) else naive_bayes.GaussianNB()
    return _by_river(model, rows, seed)


def vowpal_wabbit(rows: list[Row], seed: int) -> float:
    """The better of its default loss and the logistic one."""
    from vowpalwabbit import Workspace

    names, scores = sorted({row["true_label"] for row in rows}), []
    lines = ["| " + " ".join(f"{key}:{it}" for key, it in x.items()) for x in _inputs(rows)]
    for loss in "squared", "logistic":
        model, answers = Workspace(f"--oaa {len(names)} --loss_function {loss} -b 20 --quiet"), []
        for line, y in zip(lines, majority(rows, seed), strict=True):
            answers.append(names[model.predict(line) - 1])
            if y is not None:
                model.learn(f"{names.index(y) + 1} {line}")
        model.finish()
        scores.append(_accuracy(answers, rows))
    return max(scores)


def lightgbm(rows: list[Row], seed: int) -> float:
    """With its defaults, refitted on all rows so far at 100 rows and at each 1.4 times as many."""
    from lightgbm import LGBMClassifier

    X = np.array([list(features(row).values()) for row in rows])
    y = np.array([row["label"] for row in rows])
    answers: list[Any] = [None, *(max(set(y[:at]), key=list(y[:at]).count) for at in range(1, 100))]
    while (done := len(answers)) < len(rows):
        model = LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed).fit(X[:done], y[:done])
        answers += list(model.predict(X[done : int(done * 1.4)]))
    return _accuracy(answers, rows)


def majority_vote(rows: list[Row], seed: int) -> float:
    """This and the next two are on the rows that have a vote. A tie counts by its chance."""
    shares = [(row["true_label"] in it) / len(it) for row in rows if (it := leaders(row))]
    return 100 * float(np.mean(shares))


def dawid_skene(rows: list[Row], seed: int) -> float:
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    rows = [row for row in rows if votes_of(row)]
    votes = [(at, *vote) for at, row in enumerate(rows) for vote in votes_of(row).items()]
    found = DawidSkene().fit_predict(pd.DataFrame(votes, columns=["task", "worker", "label"]))
    return _accuracy(found.sort_index().tolist(), rows)


def crowdlab(rows: list[Row], seed: int) -> float:
    """With a logistic regression's chances from five folds, or the classes' shares."""
    import pandas as pd
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict

    rows = [row for row in rows if votes_of(row)]
    names = sorted({word for row in rows for word in votes_of(row).values()})
    table = pd.DataFrame(
        [{who: names.index(it) for who, it in votes_of(row).items()} for row in rows]
    )
    if table.shape[1] == 1:  # it needs two labellers, and keeps a lone label anyway
        return majority_vote(rows, seed)
    y = np.array([names.index(word or "") for word in majority(rows, seed)])
    chances = np.tile(np.bincount(y, minlength=len(names)) / len(y), (len(y), 1))
    if features(rows[0]):
        X, folds = (
            DictVectorizer().fit_transform(_inputs(rows)),
            KFold(5, shuffle=True, random_state=seed),
        )
        model = LogisticRegression(max_iter=200)
        chances[:, np.unique(y)] = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    found = get_label_quality_multiannotator(
        table, chances, return_detailed_quality=False, return_annotator_stats=False, verbose=False
    )
    return _accuracy([names[int(at)] for at in found["label_quality"]["consensus_label"]], rows)
