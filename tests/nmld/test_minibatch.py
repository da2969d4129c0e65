import copy
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, datasets
from scipy import sparse
from sklearn.metrics import f1_score

from tests.nmld.streams import (
    assert_same_state,
    average_precision,
    corrupted,
    dense_problem,
    label_sets,
    process,
    word_problem,
)
from unflip import NMLD, MiniBatchNMLD
from unflip.features.batch import Batch
from unflip.targets.tags import Tags
from unflip.tasks.label_sets import find_suspects

NOISES = ["missing:0.5", "extra:0.2", "dirty:0.5"]
FORMS = {
    "narrow": {},
    "turns wide": {"narrow_limit": 250},
    "every term": {"kernel": 1.0, "frobenius": 0.05, "half_life": 300, "batch_size": 40},
}


def test_passes_rivers_checks(monkeypatch):
    monkeypatch.setattr(datasets, "Music", datasets.Yeast)  # Music would be downloaded
    checks.check_estimator(MiniBatchNMLD())


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("narrow_limit", "slack"), [(2048, 0.015), (0, 0.03)])
def test_one_pass_comes_close_to_batch(noise, narrow_limit, slack):
    X, true = word_problem()
    seen = corrupted(true, noise)[400:]
    batch = NMLD().fit(X[400:], seen).decision_function(X[:400])
    model = MiniBatchNMLD(narrow_limit=narrow_limit)
    model.learn_many(X[400:], seen)
    streamed = model.predict_proba_many(X[:400])
    assert average_precision(true, streamed) > average_precision(true, batch) - slack > 0.75


@pytest.mark.parametrize("noise", NOISES)
def test_label_sets_and_suspects_are_right_under_heavy_noise(noise):
    X, true = dense_problem()
    seen, model = corrupted(true, noise), MiniBatchNMLD()
    scored, finished = process(model, X, seen)
    assert f1_score(true[1000:] > 0, scored.predicted[1000:], average="micro") > 0.85
    events, labels, values, corrections, *_ = find_suspects([*finished, model.learner.pending()])
    np.testing.assert_array_equal(values, seen[events, labels])
    right = (values != true[events, labels]) & (corrections == (true[events, labels] > 0))
    assert right.mean() > 0.8
    assert right.sum() > 0.65 * np.sum(np.abs(seen - true) > 1)


def test_noise_is_found_in_the_labels_that_have_it():
    X, true = dense_problem(rows=5000)
    seen = true.copy()
    for label, spec in enumerate(["missing:0.5", "extra:0.2", "dirty:1"]):
        seen[:, label] = corrupted(true, spec)[:, label]
    _, finished = process(MiniBatchNMLD(), X, seen)
    share = np.bincount(find_suspects(finished).tags, minlength=8)
    assert share[:3].min() > 0.05 * 5000
    assert share[3:].max() < 0.01 * 5000


def test_predicts_sensibly_from_the_first_events():
    X, true = dense_problem(features=3)
    model = MiniBatchNMLD()
    assert model.predict_one({"0": 1.0}) == {}
    model.learn_many(X[-40:], true[-40:])
    guessing = f1_score(true > 0, np.ones_like(true), average="micro")
    assert f1_score(true > 0, model.predict_many(X), average="micro") > guessing + 0.2


def growing_stream():
    """Events in which words and labels keep appearing for the first time."""
    X, true = word_problem(rows=500)
    X = sparse.csr_array(X.multiply(np.arange(300) < 40 + np.arange(500)[:, None]))
    X.eliminate_zeros()
    return X, label_sets(np.where(np.arange(10) < np.arange(500)[:, None] / 40, true, -1))


@pytest.mark.parametrize("form", FORMS)
def test_cutting_and_resuming_change_nothing(form):
    X, Y = growing_stream()
    labelled = np.random.default_rng(0).random(500) < 0.9
    whole = MiniBatchNMLD(**FORMS[form])
    expected, expected_noise = process(whole, X, Y, labelled=labelled)
    assert whole.learner.state()["wide"] == (form == "turns wide")
    assert len(whole.learner.pending().events)

    model, found_noise = MiniBatchNMLD(**FORMS[form]), []
    for start, stop in itertools.pairwise([0, 1, 2, 9, 100, 101, 237, 238, 411, 500]):
        scored, noise = process(model, X[start:stop], Y[start:stop], start, labelled[start:stop])
        found_noise += noise
        for part, whole_part in zip(scored, expected, strict=True):
            np.testing.assert_array_equal(part, whole_part[start:stop, : part.shape[1]])
        model.learner.pending(), model.learner.regret()  # reading must change nothing
        saved = copy.deepcopy(model.learner.state())
        model.learner = MiniBatchNMLD(**FORMS[form]).learner
        model.learner.restore(saved)
    assert_same_state(model.learner.state(), whole.learner.state())
    for found, wanted in zip(found_noise, expected_noise, strict=True):
        assert_same_state(found._asdict(), wanted._asdict())


def test_learn_one_learn_many_and_the_engine_agree():
    X, Y = growing_stream()
    one, many, driven = MiniBatchNMLD(), MiniBatchNMLD(), MiniBatchNMLD()
    for row, y in zip(X.toarray(), Y, strict=True):
        one.learn_one({str(word): 1.0 for word in np.flatnonzero(row)}, y)
    many.learn_many(X, Y)
    process(driven, X, Y)
    assert_same_state(many.learner.state(), driven.learner.state())
    np.testing.assert_allclose(one.predict_proba_many(X), many.predict_proba_many(X), atol=1e-9)


def test_unlabelled_rows_change_nothing():
    X, true = dense_problem(rows=300)
    model = MiniBatchNMLD()
    model.learn_many(X, true)
    before = copy.deepcopy(model.learner.state())
    scored, finished = process(model, X, -true, labelled=np.zeros(300, np.bool_))
    assert not finished
    assert_same_state(model.learner.state(), before)
    np.testing.assert_array_equal(scored.scores, model.predict_proba_many(X))


@pytest.mark.parametrize("narrow_limit", [2048, 0])
def test_learns_a_feature_and_a_label_that_appear_late(narrow_limit):
    rng = np.random.default_rng(0)
    model = MiniBatchNMLD(narrow_limit=narrow_limit)
    model.learn_one({}, [])
    for event in range(900):
        price, colour = rng.normal(50, 10), str(rng.choice(["red", "blue"]))
        late = event >= 500
        x = {"price": price} | ({"colour": colour} if late else {})
        model.learn_one(x, {("is", "dear"): price > 50} | ({7: colour == "red"} if late else {}))
    assert model.predict_one({"price": 70, "colour": "blue"}) == {("is", "dear"): True, 7: False}
    assert model.predict_one({"price": 30, "colour": "red"}) == {("is", "dear"): False, 7: True}


@pytest.mark.parametrize("narrow_limit", [2048, 0])
def test_forgetting_follows_a_change(narrow_limit):
    X, true = dense_problem()
    quality = {}
    for half_life in None, 200:
        model = MiniBatchNMLD(half_life=half_life, narrow_limit=narrow_limit, batch_size=64)
        model.learn_many(X[:2000], true[:2000, ::-1])
        model.learn_many(X[2000:], true[2000:])
        quality[half_life] = f1_score(true > 0, model.predict_many(X), average="micro")
    assert quality[200] > max(0.85, quality[None] + 0.1)


def test_units_and_absurd_values_do_little_harm():
    X, true = dense_problem()
    awkward, garbled = (X + 1e4) * np.geomspace(1e-6, 1e6, 12), true.copy()
    awkward[1500, 0], garbled[1600, 0], garbled[3, 1] = 1e300, 1e300, -1e300
    plain, model = MiniBatchNMLD(), MiniBatchNMLD()
    plain.learn_many(X, true)
    model.learn_many(awkward, garbled)
    assert np.mean(model.predict_many(awkward) == plain.predict_many(X)) > 0.99


def test_state_does_not_grow_with_the_stream():
    def size(state):
        return sum(map(size, state.values())) if isinstance(state, dict) else np.size(state)

    X, true = dense_problem()
    model, sizes = MiniBatchNMLD(batch_size=100), []
    for _ in range(3):
        model.learn_many(X, true)
        sizes.append(size(model.learner.state()))
    assert sizes[0] == sizes[-1]


def test_hashed_features_need_no_square_matrix():
    rng, slots, labels, rows = np.random.default_rng(0), 2**18, 100, 1000
    topic = rng.integers(labels, size=rows)
    others = labels + np.arange(19) + 19 * rng.integers((slots - labels) // 19, size=(rows, 1))
    words = np.column_stack([topic, others]).ravel().astype(np.int32)
    words[-1] = slots - 1
    entries = np.arange(rows + 1) * 20, words, np.ones(len(words)), np.zeros(len(words), np.bool_)
    batch = Batch(np.empty((rows, 0)), *entries, np.zeros(slots, np.uint64))
    tags = Tags(list(map(str, range(labels))), 2 * np.eye(labels)[topic] - 1, np.full(rows, labels))
    learner = MiniBatchNMLD().learner
    tracemalloc.start()
    scored, _ = learner.process(batch, tags, np.ones(rows, np.bool_), np.arange(rows))
    learner.flush()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert learner.weights().shape == (slots, labels)
    assert peak < 2.2 * learner.weights().nbytes
    assert np.mean(scored.scores[-200:].argmax(axis=1) == topic[-200:]) > 0.9


def test_regret_is_the_squared_loss_beyond_the_final_weights():
    X, true = dense_problem(rows=200)
    X = (X > 0.5).astype(float)
    words = [{"words": [f"w{i}" for i in np.flatnonzero(row)]} for row in X]  # these go unscaled
    model, loss = MiniBatchNMLD(batch_size=1, sparse=0, grouped=0), 0.0
    assert set(model.learner.regret().values()) == {None}

    def scores(x):
        state, slots = (
            model.learner.state()["model"],
            model.encoder.encode_one(x, learn=False).slots,
        )
        return state["weights"][slots].sum(axis=0) + state["intercept"] - 1

    for event, (x, y) in enumerate(zip(words, true, strict=True)):
        loss += np.sum(((scores(x) if event else -1) - y) ** 2) / 2
        model.learn_one(x, dict(enumerate(y)))
    hindsight = np.sum((np.array([scores(x) for x in words]) - true) ** 2) / 2
    assert model.learner.regret()["exact"] == pytest.approx(loss - hindsight)
    assert model.learner.regret_per_event()["exact"] == pytest.approx((loss - hindsight) / 200)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_come_back_as_frames(frame):
    X, true = dense_problem(rows=200, features=2, labels=2)
    features = frame({"a": X[:, 0], "b": X[:, 1]})
    model = MiniBatchNMLD()
    model.learn_many(features, frame({"u": true[:, 0] > 0, "v": true[:, 1] > 0}))
    chances, predicted = model.predict_proba_many(features), model.predict_many(features)
    assert type(chances) is type(predicted) is type(features)
    x = {"a": X[5, 0], "b": X[5, 1]}
    assert np.asarray(chances["v"])[5] == model.predict_proba_one(x)["v"][True]
    assert np.asarray(predicted["u"])[5] == model.predict_one(x)["u"]


@pytest.mark.parametrize(
    ("method", "x", "y", "message"),
    [
        ("learn_one", {"a": np.inf}, ["new"], "inf"),
        ("learn_one", {"new": 1.0}, {"old": np.nan}, "nan"),
        ("learn_one", {"new": 1.0}, "old", "list of names"),
        ("learn_one", {"new": 1.0}, [str(label) for label in range(3000)], "limit"),
        ("learn_many", np.ones((2, 1)), [["new"]], "2 rows"),
        ("learn_many", 5, 5, "rows"),
    ],
)
def test_a_bad_call_leaves_the_model_as_it_was(method, x, y, message):
    model = MiniBatchNMLD()
    model.learn_one({"a": 1.0}, ["old"])
    before = copy.deepcopy(model.learner.state())
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(x, y)
    assert_same_state(model.learner.state(), before)
    assert (model.labels, len(model.encoder.keys)) == (["old"], 1)


@pytest.mark.parametrize(
    "setting",
    [{"batch_size": 0}, {"half_life": -1}, {"sparse": -1}, {"groups": "row"}, {"bandwidth": 0}],
)
def test_impossible_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MiniBatchNMLD(**setting)
