"""The default learner for label sets."""

import copy

import numpy as np
import pytest

from tests.learners.test_invariance import through_a_checkpoint
from tests.logs import tagged, write
from tests.nmld.streams import (
    assert_same_state,
    average_precision,
    corrupted,
    dense_problem,
    label_sets,
    process,
)
from unflip import MiniBatchNMLD, MultiLabelClassifier, load, save
from unflip.learners.label_sets.rates import TagRates
from unflip.state import Alignment


def precision_of(kind, X, seen, true):
    model = kind()
    model.learn_many(X[400:], seen[400:])
    return average_precision(true, model.predict_proba_many(X[:400]))


def unevenly(true, seed=0):
    """Even tags lose 60% of their occurrences, and the last joins 15% of the other events."""
    floor, top = np.zeros(true.shape[1]), np.resize([0.4, 1.0], true.shape[1])
    floor[-1] = 0.15
    chance = np.where(true > 0, top, floor)
    return np.where(np.random.default_rng(seed).random(true.shape) < chance, 1.0, -1.0), floor, top


def test_curved_tags_are_learned_from_neighbours():
    X, _ = dense_problem(1200, features=3)
    true = np.sign(np.column_stack([X * np.roll(X, 1, axis=1), np.abs(X) - 1]))
    seen = corrupted(true, "missing:0.3")
    nmld, stacked = (
        precision_of(it, X, seen, true) for it in (MiniBatchNMLD, MultiLabelClassifier)
    )
    assert stacked > 0.9 and stacked > nmld + 0.15


def test_each_tag_is_corrected_by_its_own_rates():
    X, true = dense_problem()
    seen, floor, top = unevenly(true)
    model = MultiLabelClassifier()
    model.learn_many(X[400:], seen[400:])
    assert model.learner._rates.floor == pytest.approx(floor, abs=0.04)
    assert model.learner._rates.top == pytest.approx(top, abs=0.12)
    found = average_precision(true, model.predict_proba_many(X[:400]))
    assert found > precision_of(MiniBatchNMLD, X, seen, true) + 0.03


@pytest.mark.parametrize("noise", ["missing:0", "missing:0.5", "extra:0.2"])
def test_even_noise_costs_nothing_beside_nmld(noise):
    X, true = dense_problem(1500)
    seen = corrupted(true, noise)
    nmld, stacked = (
        precision_of(it, X, seen, true) for it in (MiniBatchNMLD, MultiLabelClassifier)
    )
    assert stacked > nmld - 0.005


def test_audits_find_rates_that_no_feature_shows():
    true = np.where(np.random.default_rng(1).random((1500, 4)) < 0.3, 1.0, -1.0)
    seen, floor, top = unevenly(true)
    rates = TagRates()
    rates.add_audits(seen, true, np.ones(len(true)))
    rates.renew(4, 1.0)
    assert (*rates.floor, *rates.top) == pytest.approx((*floor, *top), abs=0.05)


def test_vectors_are_learned():
    X, true = dense_problem(900, features=32)
    model, blank = MultiLabelClassifier(), np.ones((len(X), 1))
    batch = model.encoder.encode_frame(blank, learn=True)._replace(vectors=X.astype("f4"))
    every = np.ones(len(X), np.bool_)
    scored, _ = model.learner.process(batch, model.tags.encode_frame(true), every, np.arange(900))
    assert average_precision(true[500:], scored.scores[500:]) > 0.93


def test_blocks_single_events_and_restarts_change_no_bit():
    X, true = dense_problem(400, features=4)
    true[:150, 5] = true[:3] = -1
    sets, rows = label_sets(unevenly(true)[0]), [dict(enumerate(it)) for it in X.tolist()]
    whole, single, cut = (MultiLabelClassifier() for _ in range(3))
    expected = process(whole, X, sets)[0].scores
    for start in range(0, len(X), 37):
        state = through_a_checkpoint(cut.learner.state())
        cut.learner = cut.clone().learner
        cut.learner.restore(state)
        scores = process(cut, X[start : start + 37], sets[start : start + 37], start)[0].scores
        assert np.array_equal(scores, expected[start : start + 37, : scores.shape[1]])
    assert_same_state(cut.learner.state(), whole.learner.state())
    for place, (x, y) in enumerate(zip(rows, sets, strict=True)):
        if place % 50 == 0:
            single.predict_one(x)
        single.learn_one(x, y)
    assert np.array_equal(single.predict_proba_many(X), whole.predict_proba_many(X))


def test_workers_pool_what_they_learned_of_tags_in_any_order():
    X, true = dense_problem(1600, labels=3)
    model = MultiLabelClassifier()
    parts = [copy.deepcopy(model) for _ in range(2)]
    parts[0].learn_many(X[400:440], true[400:440])
    parts[1].learn_many(X[440:], true[440:, ::-1])
    slots, labels = np.arange(12, dtype=np.int32), np.arange(3, dtype=np.int32)
    alignments = [Alignment(slots, labels), Alignment(slots, labels[::-1])]
    model.learner.merge([part.learner for part in parts], alignments)
    parts[0].learner = model.learner
    assert average_precision(true, parts[0].predict_proba_many(X[:400])) > 0.98


def test_it_is_the_default_and_a_job_stays_on_its_learner(cli):
    log = write("log.jsonl", tagged(100))
    assert cli.replay(log, "--save", "stacked")["learner"] == "auto"
    cli.replay(log, "--learner", "nmld", "--save", "alone")
    assert type(load("alone")) is MiniBatchNMLD
    save(model := load("stacked"), "again")
    x = {"a": 1, "b": 0, "c": -1}
    assert type(model) is MultiLabelClassifier
    assert load("again").predict_proba_one(x) == model.predict_proba_one(x)
