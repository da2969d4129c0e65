import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.linear_model import ElasticNet

from unflip.learners.nmld import calibration
from unflip.learners.nmld.objective import (
    KernelTerm,
    NoiseNorms,
    Penalty,
    fista,
    threshold_singular_values,
)


@pytest.mark.parametrize("variable", ["labels", "atoms", "codes"])
def test_kernel_gradients_match_finite_differences(variable):
    rng = np.random.default_rng(0)
    term = KernelTerm(weight=1.7, variance=3.0, nuclear=0.1)
    shapes = {"labels": (7, 4), "atoms": (3, 4), "codes": (7, 3)}
    point = {name: rng.normal(size=shape) for name, shape in shapes.items()}

    def misfit(flat):
        return term.misfit(**point | {variable: flat.reshape(shapes[variable])})

    gradient = getattr(term, f"{variable}_gradient")(**point)
    expected = approx_fprime(point[variable].ravel(), misfit)
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_noise_prox_matches_a_numerical_optimiser(axis, seed):
    rng = np.random.default_rng(seed)
    values, step = 1.5 * rng.normal(size=(4, 3)), 0.7
    frobenius, sparse, grouped = rng.uniform(0.2, 1.0, size=3)

    def smoothed_objective(flat, softness):
        noise = flat.reshape(values.shape)
        penalty = sum(
            weight * np.sqrt((noise**2).sum(axis=axes) + softness**2).sum()
            for weight, axes in [(frobenius, None), (sparse, ()), (grouped, axis)]
        )
        return ((noise - values) ** 2).sum() / 2 + step * penalty

    best = values.ravel()
    for softness in 1e-1, 1e-2, 1e-3, 1e-4:
        best = minimize(smoothed_objective, best, args=(softness,)).x
    found = NoiseNorms(frobenius, sparse, grouped, axis).prox(values, step)
    assert found.any()
    np.testing.assert_allclose(found.ravel(), best, atol=5e-3)
    assert smoothed_objective(found, 0) <= smoothed_objective(best, 0) + 1e-12


def test_singular_value_thresholding_minimises_its_objective():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(6, 4))

    def objective(candidate):
        return ((candidate - matrix) ** 2).sum() / 2 + 1.5 * np.linalg.norm(candidate, "nuc")

    found = threshold_singular_values(matrix, 1.5)
    assert 0 < np.linalg.matrix_rank(found) < 4
    assert all(objective(found) < objective(found + n) for n in rng.normal(0, 0.01, (200, 6, 4)))


def test_fista_finds_the_elastic_net_of_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 15)) + rng.normal(size=(80, 1))
    Y = X[:, :3] + rng.normal(size=(80, 3))
    gram = X.T @ X
    penalty = Penalty(np.full((15, 3), 12.0), np.full((15, 1), 4.0), np.diag(gram)[:, None] + 4)
    weights, _ = fista(gram.__matmul__, X.T @ Y, penalty, np.zeros((15, 3)), 1.0, 2000)
    reference = ElasticNet(16 / 80, l1_ratio=12 / 16, fit_intercept=False, tol=1e-12).fit(X, Y)
    np.testing.assert_allclose(weights, reference.coef_.T, atol=1e-6)
    assert (weights == 0).any()


@pytest.mark.parametrize(("missing", "extra"), [(0.0, 0.0), (0.4, 0.0), (0.0, 0.2), (0.3, 0.1)])
def test_calibration_finds_true_chances_behind_flipped_labels(missing, extra):
    rng = np.random.default_rng(0)
    scores = rng.uniform(-1.2, 0.8, size=(20_000, 3))
    chances = 1 / (1 + np.exp(-8 * (scores + 0.2)))
    seen = rng.random(scores.shape) < extra + (1 - missing - extra) * chances
    curves = calibration.Calibration()
    curves.refit(calibration.tally(scores, np.where(seen, 1.0, -1.0)), steps=25)
    np.testing.assert_allclose(curves.probability(scores), chances, atol=0.04)
