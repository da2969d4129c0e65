"""Classes that overlap look like flips of one class, and must not stretch the probabilities."""

import numpy as np
import pytest

from unflip import AutoClassifier


def buyers(rows=20_000, seed=0):
    """Clean labels. Even the likeliest customers buy only seven times in ten."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    chance = 0.7 / (1 + np.exp(3.0 - 1.8 * X[:, 0]))
    return X, random.random(rows) < chance


def fitted(**options):
    model = AutoClassifier(trees="off", **options)
    model.learn_many(*buyers())
    return model


def stretch(model):
    """Over a further stream, in which each event is scored a little before it is learned."""
    X, y = buyers(seed=1)
    total = 0.0
    for rows in np.split(np.arange(len(y)), 100):
        total += model.predict_proba_many(X[rows])[:, 1].sum()
        model.learn_many(X[rows], y[rows])
    return total / y.sum()


def test_probabilities_on_clean_labels_add_up_to_the_positives():
    model = fitted()
    assert stretch(model) == pytest.approx(1, abs=0.15)
    assert not model.rates.identified
    assert model.rates.rho_pos > 0.2


def test_a_given_rate_brings_the_full_correction():
    assert stretch(fitted(noise=("auto", 0))) == pytest.approx(1 / 0.7, abs=0.15)


@pytest.mark.parametrize(
    ("utility", "threshold"), [("accuracy", 0.5), ("cost:1,4", 0.2), ("am", None)]
)
def test_decisions_and_reasons_go_with_the_probabilities(utility, threshold):
    model, X = fitted(utility=utility), buyers(2000, seed=1)[0]
    chances, predicted = model.predict_proba_many(X)[:, 1], model.predict_many(X)
    assert chances[~predicted].max() < chances[predicted].min()
    assert chances[predicted].min() == pytest.approx(threshold or chances.mean(), abs=0.015)
    explained = [it["score"] for it in model.explain_many(X[:50])]
    assert explained == pytest.approx(model.decision_many(X[:50]))
