"""The interface for further experts, tried with one that knows the squares of the features."""

import copy

import numpy as np
import pandas as pd
import pytest

import unflip
from tests.learners.streams import as_dicts
from tests.learners.test_invariance import through_a_checkpoint
from unflip import registry
from unflip.learners import experts
from unflip.state import Alignment, Declared, Summed

KINDS = {"two": (unflip.AutoClassifier, [1.4]), "three": (unflip.MultiClassClassifier, [0.8, 2.2])}
every_kind = pytest.mark.parametrize("kind", KINDS)


class Radius(Declared):
    """Each class's share among the rows at about the same distance from the origin."""

    prior_weights = (0.3,)
    batch_size, is_awake, reads_vectors, warm_up = 25, True, False, 0
    counts: Summed[np.ndarray]

    def __init__(self, seed):
        self.counts = np.ones((20, 3))

    def _rings(self, inputs):
        return np.minimum(5 * (inputs.dense**2).sum(axis=1), 19).astype(int)

    def score(self, inputs, marks, classes):
        return np.log(self.counts[self._rings(inputs), None, :classes])

    def learn(self, rows):
        weighted = rows.weight[:, None] * rows.truth
        np.add.at(self.counts[:, : weighted.shape[1]], self._rings(rows.inputs), weighted)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for name in reversed(list(registry.EXPERTS)):  # so that they come back in their order
        monkeypatch.delitem(registry.EXPERTS, name)
    monkeypatch.setitem(registry.EXPERTS, "radius", "radius")
    monkeypatch.setattr(experts, "resolve", {"radius": Radius}.get)


def rings(kind, rows):
    """Classes in rings, which no linear model can learn. A fifth of the labels are random."""
    random, edges = np.random.default_rng(0), KINDS[kind][1]
    X = random.standard_normal((rows, 2))
    y = np.searchsorted(edges, (X**2).sum(axis=1))
    seen = np.where(random.random(rows) < 0.2, random.integers(len(edges) + 1, size=rows), y)
    return pd.DataFrame(as_dicts(X)), seen, y


def fitted(kind, X, seen, trees="off"):
    model = KINDS[kind][0](trees=trees)
    model.learn_many(X, seen)
    return model


@every_kind
def test_the_stack_gains_what_an_expert_knows(kind):
    X, seen, y = rings(kind, 3000)
    assert np.mean(fitted(kind, X, seen).predict_many(X) == y) > 0.9
    registry.EXPERTS.clear()
    assert np.mean(fitted(kind, X, seen).predict_many(X) == y) < 0.65


@every_kind
@pytest.mark.parametrize("trees", ["off", "on"])
def test_blocks_single_events_and_restarts_change_no_bit(kind, trees):
    X, seen, _ = rings(kind, 330)
    whole, model = fitted(kind, X, seen, trees), KINDS[kind][0](trees=trees)
    for x, label in zip(X[:60].to_dict("records"), seen.tolist(), strict=False):
        model.learn_one(x, label)
    for start in range(60, len(X), 37):
        state = through_a_checkpoint(model.learner.state())
        model.learner = model.clone().learner
        model.learner.restore(state)
        model.learn_many(X[start : start + 37], seen[start : start + 37])
    assert np.array_equal(model.predict_proba_many(X), whole.predict_proba_many(X))


def test_the_reasons_still_add_up_to_the_score():
    X, seen, _ = rings("two", 500)
    model = fitted("two", X, seen, "on")
    explained = [one["score"] for one in model.explain_many(X[:20])]
    assert explained == pytest.approx(model.decision_many(X[:20]).tolist(), abs=1e-9)


@every_kind
def test_workers_pool_what_their_experts_learned(kind):
    X, seen, _ = rings(kind, 1010)
    model = fitted(kind, X[:210], seen[:210])
    parts = [copy.deepcopy(model) for _ in range(2)]
    for part, rows in zip(parts, (slice(210, 600), slice(600, None)), strict=True):
        part.learn_many(X[rows], seen[rows])
    same = Alignment(np.arange(2, dtype=np.int32), np.arange(3, dtype=np.int32))
    model.learner.merge([part.learner for part in parts], [same] * 2)
    state = model.learner.state()
    stored = (state["rule"]["stack"] if kind == "two" else state)["experts"]["radius"]
    assert stored["expert"]["counts"].sum() - 60 == pytest.approx(len(X), rel=0.03)


@every_kind
def test_a_model_that_was_saved_without_the_expert_stays_without_it(kind, tmp_path):
    X, seen, _ = rings(kind, 300)
    registry.EXPERTS.clear()
    unflip.save(model := fitted(kind, X, seen), tmp_path / "model")
    registry.EXPERTS["radius"] = "radius"
    loaded = unflip.load(tmp_path / "model")
    for each in model, loaded:
        each.learn_many(X, seen)
    assert np.array_equal(loaded.predict_proba_many(X), model.predict_proba_many(X))


def test_a_sleeping_expert_is_not_asked_and_changes_nothing(monkeypatch):
    X, seen, _ = rings("two", 300)
    monkeypatch.setattr(Radius, "is_awake", False)
    monkeypatch.delattr(Radius, "score")
    asleep = fitted("two", X, seen).predict_proba_many(X)
    registry.EXPERTS.clear()
    assert np.array_equal(asleep, fitted("two", X, seen).predict_proba_many(X))
