import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from unflip.learners.trees.forest import LEAVES, Forest
from unflip.learners.trees.grower import MISSING, Grower, GrowthLimits, binned
from unflip.learners.trees.rotation import Rotation

EXACT = GrowthLimits(rate=1.0, ridge=1e-12, least_hessian=20.0, row_share=1.0, column_share=1.0)


def table(rows=3000, gaps=0.0):
    random = np.random.default_rng(0)
    X = random.integers(0, 40, (rows, 5)).astype(np.float32)
    y = np.sin(X[:, 0] / 5) * (X[:, 1] > 12) + X[:, 2] / 40 + random.normal(0, 0.2, rows)
    X[(random.random(X.shape) < gaps) & (X > 20)] = np.nan
    return X, y


@pytest.mark.parametrize("gaps", [0.0, 0.3])
@pytest.mark.parametrize("depth", [3, 6])
def test_one_tree_is_scikit_learns(gaps, depth):
    X, y = table(gaps=gaps)
    grower = Grower(binned(X), 1, np.random.default_rng(0), EXACT._replace(depth=depth))
    expected = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=20).fit(X, y).predict(X)
    assert grower.grow(-y, np.ones(len(y))) == pytest.approx(expected)
    assert grower.forest.scores(grower.forest.leaves(X))[:, 0] == pytest.approx(expected)


def test_contributions_add_up_and_name_the_columns_that_matter():
    X, y = table(gaps=0.1)
    grower, score = Grower(binned(X), 30, np.random.default_rng(0)), np.zeros(len(y))
    for _ in range(30):
        score += grower.grow(score - y, np.ones(len(y)))
    forest = grower.forest
    parts = forest.contributions(forest.leaves(X), np.array([forest.value[:, LEAVES:]] * len(X)), 5)
    assert np.ptp(score - parts.sum(axis=1)) == pytest.approx(0, abs=1e-9)  # a constant
    for sizes in np.abs(parts).mean(axis=0), forest.importance(5):
        assert sizes[:3].min() > 3 * sizes[3:].max()


@pytest.mark.parametrize("rows", [1, 12, 13, 64, 150])
def test_rows_reach_the_leaves_of_a_plain_walk(rows):
    random, forest = np.random.default_rng(rows), Forest.blank(5)
    numbers = [-np.inf, -1.0, -0.0, 0.0, 0.5, 2.0, np.inf]
    X = random.choice([*numbers, np.nan], (rows, 7)).astype(np.float32)
    forest.column[:] = random.integers(0, 7, forest.column.shape)
    forest.threshold[:] = random.choice(numbers, forest.column.shape)
    forest.missing_right[:] = random.random(forest.column.shape) < 0.5
    nodes = np.ones((rows, 5), int)
    while nodes.max() < LEAVES:
        at = np.arange(5), nodes
        values = np.take_along_axis(X, forest.column[at], axis=1)
        is_above = values > forest.threshold[at]
        nodes = 2 * nodes + np.where(np.isnan(values), forest.missing_right[at], is_above)
    assert (forest.leaves(X) == nodes - LEAVES).all()


@pytest.mark.parametrize("columns", [1, 3, 4])
def test_rows_that_a_tree_saw_and_did_not_get_the_value_of_their_leaf(columns):
    X, y = table(700, gaps=0.3)
    X = X[:, :columns].copy()
    grower = Grower(binned(X), 4, np.random.default_rng(0), GrowthLimits(row_share=0.5))
    steps = np.column_stack([grower.grow(-y, np.full(len(y), 0.1)) for _ in range(4)])
    assert (steps == grower.forest.scores(grower.forest.leaves(X))).all()
    assert grower.forest.support[:, LEAVES:][grower.forest.support[:, LEAVES:] > 0].min() >= 1.0


def test_a_bin_is_the_number_of_edges_below_the_value():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3)).round(2).astype(np.float32)
    X[random.integers(0, 300, 9), np.arange(9) // 3] = [np.nan, np.inf, -np.inf] * 3
    found = binned(X)
    for bins, edges, values in zip(found.bins, found.edges, X.T, strict=True):
        assert (bins == np.where(np.isnan(values), MISSING, np.searchsorted(edges, values))).all()


def test_the_axes_are_the_clipped_rows_times_the_loadings():
    X, _ = table(200, gaps=0.2)
    X[:, 1] += X[:, 0]
    rotation = Rotation.fitted(X, np.arange(5))
    low, mean, high = rotation.limits.T
    expected = np.nan_to_num(np.clip(X, low, high) - mean) @ rotation.loadings
    assert expected.any()
    np.testing.assert_allclose(rotation.widened(X), np.hstack([expected, X]), atol=1e-5)


def test_ties_waste_no_bins_and_constant_columns_are_dropped():
    random = np.random.default_rng(0)
    mostly_zero = np.where(random.random(2000) < 0.9, 0, random.lognormal(0, 3, 2000))
    present = np.where(random.random(2000) < 0.5, 1, np.nan)
    X = np.column_stack([np.ones(2000), mostly_zero, np.full(2000, np.nan), present])
    found = binned(X.astype(np.float32))
    assert found.columns.tolist() == [1, 3]
    assert len(np.unique(found.bins[0])) > 50
    assert set(found.bins[1]) == {0, MISSING}


def test_columns_that_have_no_value_yet_do_not_change_the_rotation():
    chance = np.random.default_rng(0)
    X = (chance.standard_normal((500, 70)) + chance.standard_normal((500, 1))).astype(np.float32)
    wider = np.column_stack([X, np.full((500, 3), np.nan, np.float32)])
    without = Rotation.fitted(X, np.arange(70))
    ahead = Rotation.fitted(wider, np.roll(np.arange(73), 3))
    assert len(without.columns) == 64
    np.testing.assert_equal(ahead._asdict(), without._asdict())
