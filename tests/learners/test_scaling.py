import copy

import numpy as np
import pytest

from tests.learners.streams import (
    CLASSIFIERS,
    NOISE,
    accuracy,
    dense_batch,
    flipped,
    prequential,
    sparse_batch,
    two_classes,
)
from unflip import AutoClassifier, UnbiasedClassifier
from unflip.features.scaler import Scaler
from unflip.learners.linear.losses import LOSSES
from unflip.state import Alignment


def scaled(X):
    return Scaler().scale(dense_batch(X), np.ones(len(X), bool)).dense


def test_values_become_their_running_standard_scores():
    X = np.random.default_rng(0).normal([0, 1e9, -3e-7], [1, 2, 1e-8], (2000, 3))
    X[:2] = [-1, 1e9 - 2, -3.1e-7], [1, 1e9 + 2, -2.9e-7]  # or the third would be an outlier
    for row, tolerance in (5, 1e-6), (40, 1e-6), (1999, 0.02):
        expected = (X[row] - X[: row + 1].mean(axis=0)) / X[: row + 1].std(axis=0)
        assert scaled(X)[row] == pytest.approx(expected, abs=tolerance)


def test_a_feature_that_is_only_ever_there_or_not_stays_an_indicator():
    there = np.random.default_rng(0).random((500, 2)) < [0.05, 0.8]
    np.testing.assert_allclose(scaled(np.where(there, 7.0, np.nan))[50:], there[50:])


def test_a_rare_feature_is_divided_by_its_root_mean_square():
    X = np.full((400, 1), np.nan)
    X[20::20, 0] = values = np.arange(1.0, 20.0)
    assert scaled(X)[380, 0] == pytest.approx(19 / np.sqrt(np.mean(values**2)))


def test_words_pass_unscaled():
    batch = sparse_batch(np.full((9, 2), 3.0))
    batch.measured[::2] = False
    assert Scaler().scale(batch, np.ones(9, bool)).values.tolist() == [3.0, 0.0] * 9


def with_huge_value(X):
    X[1000, 0] = 1e300
    return X


def with_large_value(X):
    X[1000, 0] = -1e30
    return X


def with_constant(X):
    return np.c_[X, np.full(len(X), 0.1)]


def with_far_scales(X):
    return X * [1e-6, 1e6, 1] + [0, 0, 1e9]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    "spoil", [with_huge_value, with_large_value, with_constant, with_far_scales]
)
def test_awkward_columns_cost_little(kind, spoil):
    X, y = two_classes(4000, features=3)
    tidy = accuracy(prequential(kind(), X, flipped(y)), y)
    assert accuracy(prequential(kind(), spoil(X), flipped(y)), y) > tidy - 0.005


def assert_survives_extremes(model):
    random = np.random.default_rng(0)
    extremes = [0, 5e-324, 1e-170, 1, -1, 1e99, -1e99, 1e160, 1.7e308, -1.7e308, np.nan]
    X, seen = random.choice(extremes, (1500, 5)), random.random(1500) < 0.5
    for form in dense_batch, sparse_batch:
        weights = random.choice([1e-300, 1, 1e15], 1500)
        fresh = model.clone()
        scored = prequential(fresh, X, seen, w=weights, form=form)
        assert np.isfinite(scored[1:]).all()
        assert np.isfinite(np.append(scored.inputs.dense, scored.inputs.values)).all()
        assert ((scored.probability >= 0) & (scored.probability <= 1)).all()
        assert fresh.kernel == "rbf" or np.isfinite(fresh.learner.weights()).all()


def test_no_value_makes_anything_nan(model):
    assert_survives_extremes(model)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("step", ["adaptive", "anytime", 1e-9, 1e9])
@pytest.mark.parametrize("noise", ["auto", NOISE])
def test_no_value_makes_anything_nan_without_scaling(loss, step, noise):
    assert_survives_extremes(UnbiasedClassifier(noise, "am", loss, step=step, standardize=False))


@pytest.mark.parametrize("row", [0, 1, 2, 5, 60])
@pytest.mark.parametrize("size", [30, -1e3, 1e12])
def test_an_outlier_anywhere_costs_under_a_point(row, size):
    X, y = two_classes(2000, features=3)
    tidy = accuracy(prequential(AutoClassifier(), X, y), y)
    X[row, 0] = size
    assert accuracy(prequential(AutoClassifier(), X, y), y) > tidy - 0.01


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_scale_follows_a_new_unit(factor):
    chance = np.random.default_rng(0)
    X = np.c_[chance.normal([0, 50], 1, (21_000, 2)), chance.lognormal(0, 2, 21_000)]
    before = scaled(X)[-400:]
    X[20_000:] *= factor
    after = scaled(X)[-400:]
    assert after[:, :2] == pytest.approx(before[:, :2], abs=0.4)
    assert np.corrcoef(after[-200:, 2], before[-200:, 2])[0, 1] > 0.95


def test_only_a_heavy_tail_goes_on_a_logarithmic_scale():
    chance = np.random.default_rng(0)
    size, some = chance.normal(size=3000), chance.random(3000) < 0.1
    X = np.c_[np.exp(2 * size), chance.exponential(size=3000), some * size**2 / (1 + size**2), some]
    found = scaled(X)[1000:]
    assert np.corrcoef(found[:, 0], size[1000:])[0, 1] > 0.9
    for column in 1, 2, 3:
        assert np.corrcoef(found[:, column], X[1000:, column])[0, 1] > 0.98


def test_smooth_series_keep_their_scale():
    steps = np.random.default_rng(0).normal(size=100_000)
    X, scaler = np.c_[steps.cumsum(), np.sin(np.arange(100_000) / 5000)], Scaler()
    scaler.scale(dense_batch(X), np.ones(len(X), bool))
    assert not scaler.state()["table"]["new_units"].any()


def test_workers_that_restart_a_feature_merge_to_its_new_scale():
    chance, start = np.random.default_rng(0), Scaler()
    start.scale(dense_batch(chance.normal(5, 1, (100, 2))), np.ones(100, bool))
    parts = [copy.deepcopy(start) for _ in range(3)]
    for part, rows in zip(parts, (20, 2000, 2000), strict=True):
        X = chance.normal(5, 1, (rows, 2)) * [1000 if rows > 20 else 1, 1]
        part.scale(dense_batch(X), np.ones(rows, bool))
    start.merge(parts, [Alignment(np.arange(2, dtype=np.int32), np.zeros(0, np.int32))] * 3)
    found = start.scale(dense_batch(np.array([[6000.0, 6.0]])), np.zeros(1, bool)).dense
    assert found[0] == pytest.approx([1, 1], abs=0.1)
