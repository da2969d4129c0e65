"""Saved models stand alone, and the classifiers fit into River and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics, preprocessing
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unflip
from tests.logs import changed, event, lines_of, orders, tagged, without, write
from tests.promises.jobs import numbers
from unflip import AutoClassifier, RandomFourierFeatures, UnbiasedClassifier
from unflip.learners.linear.losses import sigmoid

WORDED = changed(orders(300), label=lambda row: "fraud" if row["label"] else "fine")
MODELS = {
    "auto": lambda: (AutoClassifier(utility="am", categorical=["id"]), orders(200)),
    "words": lambda: (AutoClassifier(classes=("fine", "fraud")), WORDED),
    "descent": lambda: (UnbiasedClassifier((0.1, 0.2), step=0.1, intercept=False), numbers(200)),
    "tags": lambda: (
        unflip.MiniBatchNMLD(ridge=2.0),
        changed(tagged(), label=lambda r: [len(r["label"])]),
    ),
    "classes": lambda: (
        unflip.MultiClassClassifier(),
        changed(numbers(200), label=lambda r: int(r["a"])),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_load_is_the_inverse_of_save(cli, name):
    model, rows = MODELS[name]()
    for row in rows[:100]:
        model.learn_one(event(row), row["label"])
    unflip.save(model, "model")
    loaded = unflip.load("model")
    for row in rows[100:]:
        assert loaded.predict_proba_one(event(row)) == model.predict_proba_one(event(row))
        loaded.learn_one(event(row), row["label"]), model.learn_one(event(row), row["label"])
    cli("predict", "model", write("a.jsonl", rows), "--predictions", "p.jsonl")
    assert len(lines_of("p.jsonl")) == len(rows)
    assert cli.replay("a.jsonl", "--from", "model")["learned"] == len(rows)


def test_a_loaded_model_and_its_clone_know_the_label_and_its_words(cli):
    cli("replay", write("a.csv", WORDED), "--positive", "fraud", "--save", "model")
    clone, blind = unflip.load("model").clone(), unflip.load("model").clone()
    for row in WORDED:
        clone.learn_one(row, row["label"])
        blind.learn_one(without(row, "label", "id"), row["label"] == "fraud")
    probe = WORDED[0]
    assert clone.decision_one(probe) == clone.decision_one({**probe, "label": "other"})
    assert clone.decision_one(probe) == blind.decision_one(probe)


@pytest.mark.parametrize("kind", [AutoClassifier, UnbiasedClassifier])
def test_a_fitted_model_takes_a_new_utility(kind):
    frame, model = pd.DataFrame(numbers(500)), kind()
    labels = frame.pop("label")
    model.learn_many(frame, labels)
    flags = model.predict_many(frame).sum()
    model.utility = "cost:1,20"
    assert model.predict_many(frame).sum() > 1.2 * flags
    with pytest.raises(ValueError, match="unknown utility"):
        model.utility = "speed"
    assert model.utility == "cost:1,20"


@pytest.mark.parametrize("classes", [(-1, 1), ("no", "yes"), ("spam", "ham")])
def test_rivers_metrics_score_the_callers_own_labels(classes):
    def accuracy(model, words):
        rows = ((x, words[y]) for x, y in datasets.Phishing().take(300))
        return evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()

    plain = accuracy(AutoClassifier(), (False, True))
    assert accuracy(AutoClassifier(classes=classes), classes) == plain > 0.8


def test_integers_are_categories_by_their_type_or_on_request():
    frame = pd.DataFrame({"shape": np.random.default_rng(0).integers(1, 7, 400)})
    labels, typed = frame["shape"] % 2, frame.astype("category")
    for model, X in (
        (AutoClassifier(trees="off"), typed),
        (UnbiasedClassifier(categorical=["shape"]), frame),
    ):
        model.learn_many(X, labels)
        assert (model.predict_many(X) == labels).all()


def test_fourier_features_work_on_frames_as_on_dicts():
    frame = pd.DataFrame(numbers(200))
    labels, many, one = frame.pop("label"), RandomFourierFeatures(16), RandomFourierFeatures(16)
    expected = pd.DataFrame([one.transform_one(x) for x in frame.to_dict("records")])
    pd.testing.assert_frame_equal(many.transform_many(frame), expected)
    pipeline = preprocessing.StandardScaler() | RandomFourierFeatures() | AutoClassifier()
    pipeline.learn_many(frame, labels)
    assert (pipeline.predict_many(frame) == labels).mean() > 0.85


def test_the_adapter_serves_pipelines_and_searches():
    frame = pd.DataFrame(numbers(400)).sort_values("label")
    labels = frame.pop("label").map({0: "ham", 1: "spam"})
    pipeline = make_pipeline(StandardScaler(), unflip.SklearnClassifier())
    assert cross_val_score(pipeline, frame, labels, scoring="roc_auc", cv=2).min() > 0.95
    grid = {"model__utility": ["cost:1,1000", "accuracy"]}
    search = GridSearchCV(unflip.SklearnClassifier(UnbiasedClassifier()), grid, cv=2).fit(
        frame, labels
    )
    assert search.best_params_ == {"model__utility": "accuracy"}
    assert set(search.predict(frame)) == {"ham", "spam"}


def test_a_compiled_step_can_be_called_from_python():
    assert sigmoid(0.0) == 0.5
