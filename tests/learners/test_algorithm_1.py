import numpy as np
import pytest

from tests.learners.streams import NOISE, accuracy, flipped, prequential, sparse_batch, two_classes
from unflip import UnbiasedClassifier, WeightedClassifier

RAW = {"intercept": False, "standardize": False}
SLOPES = {
    "logistic": lambda t, y: -y / (1 + np.exp(y * t)),
    "hinge": lambda t, y: -y * (y * t < 1),
    "huber": lambda t, y: -4 * y if y * t < -1 else 2 * (t - y) * (y * t <= 1),
    "squared": lambda t, y: 2 * (t - y),
}


def algorithm_1(X, seen, loss, alpha, steps, radius, rates=NOISE, weights=1.0):
    rho, cost = {1: rates[0], -1: rates[1]}, {1: 1 - alpha, -1: alpha}
    w = np.zeros(X.shape[1])
    for x, y, step in zip(X, np.where(seen, 1, -1), np.ones(len(X)) * steps * weights, strict=True):
        t = w @ x
        g = (1 - rho[-y]) * cost[y] * SLOPES[loss](t, y) - rho[y] * cost[-y] * SLOPES[loss](t, -y)
        w = w - step * g / (1 - sum(rates)) * x
        w *= radius / max(np.linalg.norm(w), radius)
    return w


@pytest.fixture(scope="module")
def events():
    X, y = two_classes(400, features=7)
    return X, flipped(y)


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize(("utility", "alpha"), [("accuracy", 0.5), ("cost:1,4", 0.2)])
@pytest.mark.parametrize("radius", [0.3, 100.0])
def test_weights_equal_plain_numpy(events, loss, utility, alpha, radius):
    model = UnbiasedClassifier(NOISE, utility, loss, radius, step=0.05, **RAW)
    model.learn_many(*events)
    expected = algorithm_1(*events, loss, alpha, 0.05, radius)
    assert model.learner.weights() == pytest.approx(expected, rel=1e-9)


def test_the_intercept_is_a_feature_inside_the_ball(events):
    X, seen = events
    model = UnbiasedClassifier(NOISE, radius=0.5, step=0.1, standardize=False)
    model.learn_many(X, seen)
    expected = algorithm_1(np.c_[X, np.ones(len(X))], seen, "logistic", 0.5, 0.1, 0.5)
    assert model.decision_many(np.zeros((1, 7))) == pytest.approx(expected[-1:])
    assert model.learner.weights() == pytest.approx(expected[:-1])


def test_sample_weights_scale_the_step(events):
    weights = np.random.default_rng(0).choice([0, 0.5, 3], 400)
    model = UnbiasedClassifier(NOISE, step=0.05, **RAW)
    model.learn_many(*events, w=weights)
    expected = algorithm_1(*events, "logistic", 0.5, 0.05, 10, weights=weights)
    assert model.learner.weights() == pytest.approx(expected)


def test_projecting_at_every_step_does_not_wear_out_the_scale(events):
    model = UnbiasedClassifier(NOISE, radius=0.01, step=50.0, **RAW)
    prequential(model, *events, form=sparse_batch)
    assert model.learner.weights() == pytest.approx(algorithm_1(*events, "logistic", 0.5, 50, 0.01))


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("step", ["paper", "anytime"])
def test_theorem_steps_and_bounds_follow_the_table(events, loss, step):
    n, longest, radius = 400, 8.0, 2.0
    steepest = {"huber": 4, "squared": 2 * (1 + longest * radius)}.get(loss, 1) * 1.2 / 0.6
    steps = radius / (
        longest * steepest * np.sqrt(n if step == "paper" else np.arange(1, n + 1) / 2)
    )
    bound = steepest * longest * radius * np.sqrt(n if step == "paper" else 8 * n)

    settings = {"step": step, "horizon": n, "max_norm": longest, **RAW}
    model = UnbiasedClassifier(NOISE, loss=loss, radius=radius, **settings)
    model.learn_many(*events)
    assert model.learner.weights() == pytest.approx(algorithm_1(*events, loss, 0.5, steps, radius))
    assert model.learner.regret_bound() == pytest.approx(bound)


@pytest.mark.parametrize("step", ["paper", "anytime"])
def test_theorem_steps_learn_and_keep_their_bound_on_raw_data(step):
    X, y = two_classes(5000)
    X = X * 10.0 ** np.arange(6)
    X[2000] = 1e12
    model = UnbiasedClassifier(NOISE, step=step, horizon=5000)
    assert accuracy(prequential(model, X, flipped(y)), y) > 0.93
    assert model.learner.regret_bound() > 0


@pytest.mark.parametrize(
    ("model", "weight"),
    [
        (UnbiasedClassifier(NOISE), 1),
        (UnbiasedClassifier("auto", step="anytime"), 1),
        (UnbiasedClassifier(NOISE, step="anytime", max_norm=1.5), 1),
        (UnbiasedClassifier(NOISE, step="anytime"), 2),
        (WeightedClassifier(NOISE, step="anytime"), 1),
    ],
)
def test_there_is_no_bound_where_its_conditions_fail(events, model, weight):
    model.learn_many(*events, w=weight)
    assert model.learner.regret_bound() is None


@pytest.mark.parametrize("loss", SLOPES)
def test_weighted_is_the_plain_loss_at_the_shifted_class_weight(events, loss):
    model = WeightedClassifier(NOISE, "cost:1,3", loss, step=0.05, **RAW)
    model.learn_many(*events)
    expected = algorithm_1(*events, loss, 0.1 + 0.6 * 0.25, 0.05, 10, rates=(0, 0))
    assert model.learner.weights() == pytest.approx(expected)


@pytest.mark.parametrize("kind", [UnbiasedClassifier, WeightedClassifier])
def test_audited_labels_are_learned_as_clean(kind):
    X, y = two_classes(300)
    model = kind(NOISE, step=0.05, **RAW)
    model.learn_many(X, flipped(y), audit=y)
    expected = algorithm_1(X, y, "logistic", 0.5, 0.05, 10, rates=(0, 0))
    assert model.learner.weights() == pytest.approx(expected)
