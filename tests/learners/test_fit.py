import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from tests.learners.streams import NOISE, flipped, two_classes, words
from unflip import UnbiasedClassifier, WeightedClassifier
from unflip.learners.linear.losses import LOSSES

RAW = {"intercept": False, "standardize": False}


@pytest.mark.parametrize(
    ("loss", "peer", "tolerance"),
    [
        ("logistic", LogisticRegression(tol=1e-10), 1e-4),
        ("hinge", LinearSVC(loss="hinge", max_iter=100_000, random_state=0), 0.02),
    ],
)
def test_weighted_fit_equals_scikit_learn_with_class_weights(loss, peer, tolerance):
    X, y = two_classes(500)
    model = WeightedClassifier(NOISE, loss=loss, **RAW).fit(X, flipped(y), penalty=2.0)
    peer.set_params(C=0.5, fit_intercept=False, class_weight={False: 0.4, True: 0.6})
    expected = peer.fit(X, flipped(y)).coef_[0]
    assert model.learner.weights() == pytest.approx(expected, abs=tolerance)


def test_unbiased_squared_fit_is_ridge_regression_on_debiased_labels():
    X, y = two_classes(500)
    model = UnbiasedClassifier(NOISE, loss="squared", **RAW).fit(X, flipped(y), penalty=2.0)
    targets = 2 * (flipped(y) - 0.1) / 0.6 - 1
    expected = Ridge(alpha=2.0, fit_intercept=False).fit(X, targets).coef_
    assert model.learner.weights() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", [UnbiasedClassifier, WeightedClassifier])
@pytest.mark.parametrize("loss", LOSSES)
def test_cross_validation_corrects_for_rates_it_was_not_told(kind, loss):
    X, y = two_classes(3000, separation=2.0)
    seen = flipped(y, (0.35, 0.0))
    told_nothing, plain = kind(loss=loss).fit(X, seen), kind((0, 0), loss=loss).fit(X, seen)
    chosen = told_nothing.chosen
    assert chosen.alpha < 0.5 or chosen.rates.rho_pos > chosen.rates.rho_neg
    assert np.mean(told_nothing.predict_many(X) == y) > np.mean(plain.predict_many(X) == y) + 0.01


def test_fit_forgets_what_came_before_and_learning_carries_on():
    texts, y = words(2000)
    X = pd.DataFrame({"text": texts, "number": y + np.random.default_rng(0).normal(size=2000)})
    used = UnbiasedClassifier(NOISE)
    used.learn_one({"other": 1.0}, True)
    fresh = UnbiasedClassifier(NOISE).fit(X, flipped(y))
    assert (used.fit(X, flipped(y)).decision_many(X) == fresh.decision_many(X)).all()
    used.learn_many(X[:50], flipped(y)[:50])
    assert np.mean(used.predict_many(X) == y) > 0.8


def test_a_bad_fit_leaves_the_model_as_it_was():
    X, y = two_classes(100)
    model = WeightedClassifier(NOISE).fit(X, y)
    before = model.decision_many(X)
    for rows, labels in (X, np.ones(100)), (np.where(X > 2, np.inf, X), y):
        with pytest.raises(ValueError, match=r"two labels|inf"):
            model.fit(rows, labels)
    assert (model.decision_many(X) == before).all()
