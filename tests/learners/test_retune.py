import numpy as np
import pytest

from tests.learners.streams import accuracy, flipped, prequential, two_classes
from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier
from unflip.rates import Rates


def test_new_rates_keep_the_weights_and_apply_at_once(model):
    X, y = two_classes(3000)
    prequential(model, X[:1000], flipped(y)[:1000])
    for rates, rows in (Rates(0.25, 0.15), slice(1000, 1500)), (None, slice(1500, None)):
        weights = model.learner.weights()
        model.learner.retune(rates, 0.5)
        assert weights is None or np.array_equal(model.learner.weights()[1:], weights[1:])
        scored = prequential(model, X[rows], flipped(y)[rows])
        assert (scored.rho_pos == 0.25).all() == bool(rates)
        assert model.rates.source == ("given" if rates else "estimated")
        assert accuracy(scored, y[rows]) > 0.85


def test_a_new_threshold_moves_the_decision_and_not_the_probability():
    X, y = two_classes(1000, separation=0.7)
    model = AutoClassifier()
    model.learn_many(X, y)
    before = model.predict_proba_many(X)[:, 1]
    model.learner.retune(None, 0.2)
    assert np.array_equal(model.predict_proba_many(X)[:, 1], before)
    assert np.array_equal(model.predict_many(X), before > 0.2)


@pytest.mark.parametrize("kind", [UnbiasedClassifier, WeightedClassifier])
def test_the_papers_learners_take_up_a_new_utility_at_once(kind):
    X, y = two_classes(2000, separation=0.7)
    model = kind((0.3, 0.1))
    model.learn_many(X, flipped(y))
    before = model.predict_proba_many(X)[:, 1]
    model.utility = "cost:1,4"
    assert np.array_equal(model.predict_many(X), before > 0.2)
    assert model.predict_proba_many(X)[:, 1] == pytest.approx(before)
