import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from tests.nmld.streams import average_precision, corrupted, dense_problem, word_problem
from unflip import NMLD

EVERY_TERM = {"frobenius": 0.05, "sparse": 0.8, "grouped": 0.1, "kernel": 1.0}


@pytest.mark.parametrize("noise", ["missing:0.5", "extra:0.2", "dirty:0.5"])
@pytest.mark.parametrize(
    "settings", [{}, EVERY_TERM, EVERY_TERM | {"groups": "instance", "kernel": 5.0}]
)
def test_objective_never_rises(noise, settings):
    X, true = dense_problem(rows=300)
    objective = NMLD(**settings).fit(X, corrupted(true, noise)).objective_
    assert len(objective) > 2
    assert np.diff(objective).max() <= 1e-9 * objective[0]
    assert objective[-1] < objective[0]


def planted(spec):
    """Labels that a linear model can fit exactly, and the noise added to them."""
    rng = np.random.default_rng(0)
    true = np.where(rng.random((1500, 8)) < 0.3, 1.0, -1.0)
    X = true @ rng.normal(size=(8, 20)) + rng.normal(0, 0.3, size=(1500, 20))
    return X, true, corrupted(true, spec) - true


@pytest.mark.parametrize("spec", ["missing:0.1", "extra:0.1", "dirty:0.5"])
@pytest.mark.parametrize("kernel", [0.0, 1.0])
def test_noise_matrix_recovers_planted_noise(spec, kernel):
    X, true, noise = planted(spec)
    model = NMLD(sparse=0.4, kernel=kernel).fit(X, true + noise)
    # The norms shrink what they find, so compare places and signs and not sizes.
    large = np.abs(noise) >= 2
    assert np.mean(model.noise_[large] * np.sign(noise[large]) > 0.5) > 0.9
    assert np.mean(np.abs(model.noise_[noise == 0]) > 0.5) < 0.01
    np.testing.assert_allclose(model.cleaned_ + model.noise_, true + noise)


@pytest.mark.parametrize("spec", ["missing:0.5", "extra:0.2", "dirty:0.5"])
def test_defaults_correct_heavy_noise(spec):
    X, true, noise = planted(spec)
    model = NMLD().fit(X, true + noise)
    wrong_before = np.mean((true + noise > 0) != (true > 0))
    assert np.mean((model.corrected_ > 0) != (true > 0)) < 0.15 * wrong_before
    assert f1_score(true > 0, model.predict(X), average="micro") > 0.95


@pytest.mark.parametrize(("groups", "axis"), [("label", 0), ("instance", 1)])
def test_group_norm_picks_out_the_dirty_groups(groups, axis):
    X, true, _ = planted("extra:0")
    dirty = np.arange(true.shape[1 - axis]) % 4 == 0
    noise = np.random.default_rng(1).normal(0, 2, true.shape) * np.expand_dims(dirty, axis)
    model = NMLD(sparse=0, grouped=0.6, groups=groups).fit(X, true + noise)
    assert np.mean(model.noise_.any(axis=axis) == dirty) > 0.98


def test_rare_labels_are_not_explained_away():
    X, true = word_problem()
    assert average_precision(true, NMLD(sparse=0.3).fit(X, true).decision_function(X)) > 0.8


def test_forms_of_input_give_the_same_scores():
    X, true = word_problem(rows=300, words=40)
    dense, names = X.toarray(), [f"x{i}" for i in range(40)]
    expected = NMLD().fit(dense, true).decision_function(dense)
    columns = dict(zip(names, dense.T, strict=True))
    for features, labels in [
        (sparse.coo_matrix(X), sparse.csr_array(true > 0)),
        (pd.DataFrame(columns), pd.DataFrame(true > 0)),
        (pl.DataFrame(columns), (true > 0).astype(int)),
        (pa.table(columns), true.tolist()),
    ]:
        scores = NMLD().fit(features, labels).decision_function(features)
        np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_frame_columns_are_matched_by_name():
    X, true = dense_problem(rows=200)
    frame = pd.DataFrame(X)
    model = NMLD().fit(frame, true)
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))
    with pytest.raises(ValueError, match=r"lacks the columns \[3\]"):
        model.predict(frame.drop(columns=3))


def test_units_origins_and_constant_columns_change_nothing():
    X, true = dense_problem(rows=500)
    awkward = np.column_stack([(X + 1e5) * np.geomspace(1e-100, 1e100, 12), np.full(500, 0.1)])
    expected = NMLD().fit(X, true).decision_function(X)
    scores = NMLD().fit(awkward, true).decision_function(awkward)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_missing_values_count_as_the_mean():
    X, true = dense_problem(rows=500)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X + 100)
    filled = np.where(np.isnan(gappy), np.nanmean(gappy, axis=0), gappy)
    expected = NMLD().fit(filled, true).decision_function(filled)
    np.testing.assert_allclose(
        NMLD().fit(gappy, true).decision_function(gappy), expected, atol=1e-6
    )


def test_wide_sparse_input_stays_sparse():
    X = sparse.random_array((200, 2**18), density=1e-4, rng=0)
    tracemalloc.start()
    NMLD(rounds=1).fit(X, np.eye(200)[:, :1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 2**18 * 8 / 4


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (np.ones((3, 2)), np.ones((4, 2)), "same rows"),
        (np.ones((0, 2)), np.ones((0, 2)), "at least one row"),
        (np.ones(3), np.ones((3, 2)), "one row per instance"),
        ([[np.inf]], [[1]], "infinite"),
        ([[1.0]], [[np.nan]], "row 0, column 0"),
        ([["red"]], [[1]], "numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, Y, message):
    with pytest.raises(ValueError, match=message):
        NMLD().fit(X, Y)


def test_scoring_needs_a_fit_and_the_same_columns():
    with pytest.raises(ValueError, match="call fit"):
        NMLD().predict(np.ones((1, 2)))
    with pytest.raises(ValueError, match="3 columns"):
        NMLD().fit(np.ones((1, 2)), [[1]]).predict(np.ones((1, 3)))
