"""The classifiers as River estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from scipy import sparse

from tests.learners.streams import CLASSIFIERS, NOISE, as_dicts, flipped, two_classes, words
from unflip import AutoClassifier, RandomFourierFeatures, UnbiasedClassifier


@pytest.mark.parametrize("kind", [*CLASSIFIERS, RandomFourierFeatures])
def test_rivers_checks_pass(kind):
    checks.check_estimator(kind(8) if kind is RandomFourierFeatures else kind())


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_it_learns_inside_a_pipeline(kind):
    pipeline = compose.Discard("https") | preprocessing.MinMaxScaler() | kind()
    metric = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy())
    assert metric.get() > 0.85


def test_a_pipeline_passes_the_sample_weight_on():
    pipeline = compose.Select("a") | UnbiasedClassifier((0, 0), step=1.0, standardize=False)
    pipeline.learn_one({"a": 1.0}, True, w=3.0)
    assert pipeline[-1].learner.weights() == pytest.approx([3 * 0.5 * 0.5])


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_each_kind_equal_dicts(kind, frame):
    X, y = two_classes(150, features=2)
    columns = {"a": X[:, 0], "b": X[:, 1], "text": words(150)[0]}
    rows, seen = pd.DataFrame(columns).to_dict("records"), flipped(y)
    table, labels = frame(columns), frame({"y": seen})["y"]
    one, many = kind(utility="cost:1,3"), kind(utility="cost:1,3")
    for x, label in zip(rows, seen, strict=True):
        one.learn_one(x, label)
    many.learn_many(table, labels)

    chances = many.predict_proba_many(table)
    assert type(chances) is type(table)
    positive = chances[True if frame is pd.DataFrame else "True"]
    assert np.asarray(positive) == pytest.approx([one.predict_proba_one(x)[True] for x in rows])
    assert np.asarray(many.predict_many(table)).tolist() == [one.predict_one(x) for x in rows]
    assert np.asarray(many.decision_many(table)) == pytest.approx([*map(one.decision_one, rows)])
    doubts = [*map(one.doubt_one, rows, seen)]
    assert np.asarray(many.doubt_many(table, labels)) == pytest.approx(doubts)


def test_answers_keep_a_pandas_index():
    X = pd.DataFrame({"a": [1.0, 2.0]}, index=["p", "q"])
    assert list(AutoClassifier().predict_many(X).index) == ["p", "q"]


def test_long_sparse_matrices_are_learned():
    X, y = two_classes(5000)
    X = sparse.csr_array(np.where(X > 0.5, X, 0))
    model = AutoClassifier()
    model.learn_many(X, flipped(y))
    assert np.mean((model.predict_proba_many(X)[:, 1] > 0.5) == y) > 0.85


@pytest.mark.parametrize("labels", [(1, 0), (1, -1), (1.0, 0.0), ("1", "0"), ("Yes", " no")])
def test_label_spellings_mean_the_same(labels):
    X, y = two_classes(50)
    plain, spelled = AutoClassifier(), AutoClassifier()
    plain.learn_many(X, y)
    spelled.learn_many(X, np.where(y, *labels))
    assert (plain.decision_many(X) == spelled.decision_many(X)).all()


FRAME = pd.DataFrame({"x0": [1.0, 2.0], "new": [1.0, 2.0]})
BAD_CALLS = {
    "unknown label": lambda m: m.learn_one({"new": 1.0}, 2),
    "no label": lambda m: m.learn_one({"new": 1.0}, None),
    "NaN label": lambda m: m.learn_one({"new": 1.0}, float("nan")),
    "list label": lambda m: m.learn_one({"new": 1.0}, [1]),
    "unknown audit": lambda m: m.learn_one({"new": 1.0}, True, audit="maybe"),
    "infinite value": lambda m: m.learn_one({"new": 1.0, "x0": float("inf")}, True),
    "not a mapping": lambda m: m.learn_one([1.0], True),
    "negative weight": lambda m: m.learn_one({"new": 1.0}, True, -1),
    "NaN weight": lambda m: m.learn_one({"new": 1.0}, True, float("nan")),
    "text weight": lambda m: m.learn_one({"new": 1.0}, True, "2"),
    "too few labels": lambda m: m.learn_many(FRAME, [True]),
    "bad last label": lambda m: m.learn_many(FRAME, np.array([1, 7])),
    "missing last label": lambda m: m.learn_many(FRAME, pd.Series([True, None], dtype="boolean")),
    "bad last weight": lambda m: m.learn_many(FRAME, [1, 0], np.array([1, np.inf])),
    "bad last value": lambda m: m.learn_many(FRAME.assign(x0=[1, np.inf]), [1, 0]),
    "not a frame": lambda m: m.learn_many(np.ones(2), [1, 0]),
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_bad_call_raises_and_leaves_the_model_as_it_was(kind, call):
    X, y = two_classes(20)
    model = kind()
    for x, label in zip(as_dicts(X), y, strict=True):
        model.learn_one(x, label)
    before = pickle.dumps((model.encoder.state(), model.learner.state()))
    with pytest.raises(ValueError, match=r"label|weight|inf|must"):
        BAD_CALLS[call](model)
    np.testing.assert_equal((model.encoder.state(), model.learner.state()), pickle.loads(before))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("noise", (0.6, 0.4), "impossible flip rates"),
        ("noise", (float("nan"), 0), "impossible flip rates"),
        ("noise", 0.2, "pair"),
        ("noise", "no", "pair"),
        ("utility", "f1", "unknown utility"),
        ("utility", "cost:1,0", "above 0"),
        ("utility", "cost:1,inf", "unknown utility"),
        ("loss", "log", "logistic, hinge"),
        ("radius", float("inf"), "radius"),
        ("step", 0, "step"),
        ("step", "fast", "adaptive"),
        ("step", "paper", "horizon"),
        ("max_norm", -1, "max_norm"),
        ("intercept", "no", "True or False"),
        ("kernel", "poly", "linear or rbf"),
        ("seed", 0.5, "whole number"),
    ],
)
def test_a_bad_setting_is_refused_by_the_constructor(name, value, message):
    with pytest.raises(ValueError, match=message):
        UnbiasedClassifier(**{name: value})


def test_a_clone_forgets_the_estimated_rates():
    X, y = two_classes(3000)
    model = AutoClassifier()
    model.learn_many(X, flipped(y, NOISE))
    assert model.clone().rates == AutoClassifier().rates != model.rates
