"""The same events give the same model, however they arrive."""

import json
import pickle

import numpy as np
import pytest

from tests.learners.streams import (
    as_dicts,
    dense_batch,
    flipped,
    prequential,
    sparse_batch,
    two_classes,
    words,
)
from unflip.learners.arguments import labels_of


@pytest.fixture(scope="module")
def events():
    """Features with gaps and a late column; labels with gaps, audits and weights."""
    random = np.random.default_rng(0)
    X, y = two_classes(900)
    X[random.random(X.shape) < [0, 0, 0.1, 0.6, 0.9, 0]] = np.nan
    X[:300, 5] = np.nan
    seen = np.where(random.random(900) < 0.9, flipped(y), np.nan)
    audit = np.where(random.random(900) < 0.1, y, np.nan)
    return X, seen, audit, random.choice([0, 1, 1, 1, 2.5], 900)


def through_a_checkpoint(state):
    """A copy by way of JSON, which refuses NaN, with the arrays set aside."""
    arrays = []

    def set_aside(array):
        assert array.dtype.kind in "fiub"
        arrays.append(array.copy())
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=set_aside, allow_nan=False)
    return json.loads(text, object_hook=lambda d: arrays[d["array"]] if "array" in d else d)


@pytest.mark.parametrize("form", [dense_batch, sparse_batch])
def test_blocks_and_restarts_change_no_bit(model, events, form):
    whole = model.clone()
    expected = np.array(prequential(whole, *events, form=form)[1:])
    cuts = np.sort([0, 1, 1, 2, *np.random.default_rng(1).integers(900, size=12)])
    outputs = []
    for rows in np.split(np.arange(900), cuts):
        outputs.append(prequential(model, *(column[rows] for column in events), form=form)[1:])
        state, model = through_a_checkpoint(model.learner.state()), model.clone()
        model.learner.restore(state)
    np.testing.assert_array_equal(np.hstack(outputs), expected)
    np.testing.assert_equal(model.learner.state(), whole.learner.state())


def test_dense_and_sparse_give_the_same_model(model, events):
    dense = prequential(model.clone(), *events)
    sparse = prequential(model, *events, form=sparse_batch)
    np.testing.assert_allclose(sparse[1:], dense[1:], atol=1e-8)


def test_rows_without_labels_change_nothing(model, events):
    X, seen, audit, w = events
    kept = ~(np.isnan(seen) & np.isnan(audit)) & (w > 0)
    everything = prequential(model.clone(), *events)
    labelled = prequential(model, X[kept], seen[kept], audit[kept], w[kept])
    np.testing.assert_array_equal(everything.score[kept], labelled.score)


def test_predicting_then_learning_dicts_equals_the_engine(model):
    X, y = two_classes(300)
    rows, seen = as_dicts(X), flipped(y)
    for row in rows[100::7]:
        del row["x2"]
        row["late"] = row["x0"] * 2
    chances, doubts, engine = [], [], model.clone()
    for x, label in zip(rows, seen, strict=True):
        chances.append(model.predict_proba_one(x)[True])
        doubts.append(model.doubt_one(x, label))
        model.learn_one(x, label)
    scored = [
        engine.learner.process(engine.encoder.encode_one(x, learn=True), labels_of(1, [label]))
        for x, label in zip(rows, seen, strict=True)
    ]
    assert chances == [one.probability[0] for one in scored]
    assert doubts == [one.doubt[0] for one in scored]


def test_words_never_learned_do_not_move_the_score(model):
    if model.learner.regret_bound() is not None:
        model = model.clone({"max_norm": 5.0})  # or the new words would shorten the row
    texts, y = words(200)
    for text, label in zip(texts, y, strict=True):
        before = model.decision_one({"text": text})
        batch = model.encoder.encode_one({"text": text}, learn=True)
        assert model.learner.process(batch, labels_of(1, [label])).score[0] == before


def test_pickled_and_restored_models_carry_on_with_dicts(model):
    X, y = two_classes(200)
    rows = list(zip(as_dicts(X), flipped(y), strict=True))
    for x, label in rows[:100]:
        model.learn_one(x, label)
    copy, rewound = pickle.loads(pickle.dumps(model)), through_a_checkpoint(model.learner.state())
    for x, label in rows[:50]:
        model.learn_one(x, not label)
    model.learner.restore(rewound)
    for x, label in rows[100:]:
        assert copy.decision_one(x) == model.decision_one(x)
        copy.learn_one(x, label)
        model.learn_one(x, label)
