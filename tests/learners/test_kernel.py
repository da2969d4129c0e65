import numpy as np
import pytest
from river import preprocessing
from sklearn.metrics.pairwise import rbf_kernel

from tests.learners.streams import CLASSIFIERS, as_dicts, flipped, prequential
from unflip import AutoClassifier, RandomFourierFeatures
from unflip.features.kernel import LENGTH


def exclusive_or(rows):
    X = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    return X, X.prod(axis=1) > 0


def transformed(features, rows):
    return np.array([list(features.transform_one(x).values()) for x in rows])


@pytest.mark.parametrize("gamma", [None, 0.05])
def test_inner_products_approximate_the_gaussian_kernel(gamma):
    X = np.random.default_rng(0).standard_normal((20, 5))
    Z = transformed(RandomFourierFeatures(8192, gamma), as_dicts(X))
    np.testing.assert_allclose(Z @ Z.T, rbf_kernel(X, gamma=gamma), atol=0.05)


def test_the_learners_rotated_features_keep_the_papers_kernel():
    X, y = exclusive_or(300)
    model = CLASSIFIERS[1](kernel="rbf", standardize=False)
    Z = prequential(model, X, y).inputs.dense[1:] / LENGTH
    assert np.abs(Z @ Z.T - rbf_kernel(X[1:], gamma=1 / 2)).mean() < 0.06


def test_frequencies_follow_from_names_and_seed_and_not_from_arrival():
    x = {"a": 0.5, "b": -1.0, "colour": "red"}
    early, late, other = (RandomFourierFeatures(16, 0.3, seed) for seed in (0, 0, 1))
    late.transform_one({"z": 1.0, "b": 2.0, "colour": "blue"})
    assert transformed(early, [x]) == pytest.approx(transformed(late, [x]))
    assert transformed(early, [x]) != pytest.approx(transformed(other, [x]))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_kernel_learns_exclusive_or_through_noise(kind):
    X, y = exclusive_or(6000)
    model = kind(kernel="rbf")
    model.learn_many(X[:5000], flipped(y[:5000]))
    assert np.mean(model.predict_many(X[5000:]) == y[5000:]) > 0.88
    assert model.learner.weights() is None


def test_the_transformer_works_in_a_pipeline():
    X, y = exclusive_or(700)
    pipeline = preprocessing.StandardScaler() | RandomFourierFeatures(32) | AutoClassifier()
    rows = as_dicts(X)
    for x, label in zip(rows[:500], y[:500], strict=True):
        pipeline.learn_one(x, label)
    assert np.mean([pipeline.predict_one(x) for x in rows[500:]] == y[500:]) > 0.9


@pytest.mark.parametrize("settings", [{"n_components": 7}, {"n_components": 0}, {"gamma": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        RandomFourierFeatures(**settings)
