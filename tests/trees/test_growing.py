import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from unflip.learners.trees.binning import MISSING, binned
from unflip.learners.trees.forest import LEAVES
from unflip.learners.trees.growing import Grower, Growth

EXACT = Growth(rate=1.0, ridge=1e-12, least_hessian=20.0, row_share=1.0, column_share=1.0)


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
    parts, base = forest.contributions(forest.leaves(X), forest.value[:, LEAVES:], 5)
    assert parts.sum(axis=1) + base == pytest.approx(score)
    for sizes in np.abs(parts).mean(axis=0), forest.importance(5):
        assert sizes[:3].min() > 3 * sizes[3:].max()


def test_ties_waste_no_bins_and_constant_columns_are_dropped():
    random = np.random.default_rng(0)
    mostly_zero = np.where(random.random(2000) < 0.9, 0, random.lognormal(0, 3, 2000))
    present = np.where(random.random(2000) < 0.5, 1, np.nan)
    X = np.column_stack([np.ones(2000), mostly_zero, np.full(2000, np.nan), present])
    found = binned(X.astype(np.float32))
    assert found.columns.tolist() == [1, 3]
    assert len(np.unique(found.bins[0])) > 50
    assert set(found.bins[1]) == {0, MISSING}
