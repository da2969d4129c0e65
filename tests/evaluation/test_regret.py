import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize

from tests.evaluation.runs import NOISE, made_up, untidy
from unflip.evaluation.regret import stores
from unflip.evaluation.regret.monitor import RegretMonitor
from unflip.learners.base import RegretTerms
from unflip.learners.linear.losses import HINGE, LOGISTIC, LOSSES, SQUARED
from unflip.noise.synthetic import BinaryStream

OF_MARGIN = {
    "logistic": lambda m: np.logaddexp(0, -m),
    "hinge": lambda m: np.maximum(0, 1 - m),
    "huber": lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2),
    "squared": lambda m: (1 - m) ** 2,
}
TERMS = RegretTerms(LOGISTIC, 5.0, True)


def row_losses(loss, scores, run, true_labels=False):
    """Written with z, the unbiased count of positives."""
    seen, audited, weight, *_ = run.labels
    z = np.where(audited, audited > 0, ((seen > 0) - NOISE.rho_neg) / (1 - sum(NOISE)))
    weight = weight * ((seen != 0) | (audited != 0))
    if true_labels:
        z, weight = run.true > 0, weight * (run.true != 0)
    alpha, of_margin = run.scored.alpha, OF_MARGIN[loss]
    return weight * (z * (1 - alpha) * of_margin(scores) + (1 - z) * alpha * of_margin(-scores))


def regret_by_scipy(loss, features, run, radius, true_labels=False):
    def mean_loss(weights):
        return row_losses(loss, features @ weights, run, true_labels).mean()

    ball = {"type": "ineq", "fun": lambda weights: radius**2 - weights @ weights}
    start = np.zeros(features.shape[1])
    best = optimize.minimize(mean_loss, start, method="SLSQP", constraints=ball, tol=1e-12)
    return row_losses(loss, run.scored.score, run, true_labels).sum() - best.fun * len(features)


def with_ones(features):
    return np.column_stack([features, np.ones(len(features))])


def solved(run, terms=TERMS, window=10_000, exact=True):
    monitor = RegretMonitor(terms, window, exact)
    monitor.update(*run)
    return dict(zip(("regret", "regret_per_event"), monitor.report(None, solve=True), strict=True))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
def test_the_certificate_follows_its_definition(loss, intercept):
    features, run = untidy(alpha=0.3)
    score = run.scored.score
    slopes = (row_losses(loss, score + 1e-7, run) - row_losses(loss, score - 1e-7, run)) / 2e-7
    inputs = with_ones(features) if intercept else features
    expected = slopes @ score + 2 * np.linalg.norm(slopes @ inputs)
    regret = solved(run, RegretTerms(LOSSES[loss], 2.0, intercept), 1, False)["regret"]
    assert regret["certificate"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("radius", "intercept"), [(0.3, False), (2.0, True), (100.0, True)])
def test_exact_regret_equals_scipys_solution(loss, radius, intercept):
    features, run = untidy(rows=6000, alpha=0.3)
    inputs = with_ones(features) if intercept else features
    regret = solved(run, RegretTerms(LOSSES[loss], radius, intercept), window=1)["regret"]
    expected = regret_by_scipy(loss, inputs, run, radius, true_labels=True)
    assert regret["exact"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("radius", [0.3, 3.0])
def test_window_regret_equals_scipys_solution_on_the_last_events(loss, radius):
    features, run = untidy()
    events = np.count_nonzero((run.labels.seen | run.labels.audited)[1000:])
    figures = solved(run, RegretTerms(LOSSES[loss], radius, True), events, exact=False)
    expected = regret_by_scipy(loss, with_ones(features[1000:]), run.rows(1000, 3000), radius)
    assert figures["regret"]["window"] == pytest.approx(expected, abs=0.05)
    assert figures["regret_per_event"]["window"] == figures["regret"]["window"] / events


def test_the_comparator_is_found_on_features_of_very_different_scales():
    features, seen, true = BinaryStream(8).take(2000)
    features = (features + 3) * np.logspace(-2, 5, 8)
    run = made_up(features, np.zeros(2000), seen, true)
    residual = np.linalg.lstsq(with_ones(features), true)[1][0]
    regret = solved(run, RegretTerms(SQUARED, 1000.0, True))["regret"]
    assert regret["exact"] == pytest.approx((2000 - residual) / 2, abs=0.005)


def test_the_hinge_comparator_equals_a_linear_programs_on_wide_sparse_rows():
    random = np.random.default_rng(0)
    features = (random.random((400, 150)) < 0.03).astype(float)
    true = random.choice([-1, 1], 400).astype(np.int8)
    best = optimize.linprog(
        c=[0] * 150 + [0.5] * 400,
        A_ub=-np.hstack([true[:, None] * features, np.eye(400)]),
        b_ub=-np.ones(400),
        bounds=[(None, None)] * 150 + [(0, None)] * 400,
    )
    run = made_up(features, np.zeros(400), true, true, width=0)
    regret = solved(run, RegretTerms(HINGE, 1000.0, False), window=1)["regret"]
    assert regret["exact"] == pytest.approx(200 - best.fun, abs=0.05)


def test_dense_and_sparse_rows_give_the_same_regret():
    dense, sparse = (solved(untidy(width=width)[1])["regret"] for width in (6, 0))
    assert dense == pytest.approx(sparse)


def test_exact_regret_does_not_depend_on_blocks_or_on_earlier_solving():
    _, run = untidy(rows=12_000)
    monitor = RegretMonitor(TERMS, 10_000, exact=True)
    for block in run.cut(1, 5000, 5100, 11_000):
        monitor.update(*block)
        figures = dict(
            zip(("regret", "regret_per_event"), monitor.report(None, solve=True), strict=True)
        )
    assert figures == solved(run)


def test_a_window_problem_is_solved_elsewhere_while_the_stream_goes_on():
    first, second = untidy()[1].cut(1000)
    monitor = RegretMonitor(TERMS, 500, exact=False)
    monitor.update(*first)
    problem = monitor.window_problem()
    monitor.update(*second)
    assert monitor.report(None, solve=False)[0]["window"] is None
    with ThreadPoolExecutor(1) as pool:
        monitor.accept(pool.submit(problem.solve).result())
    expected = solved(first, window=500)["regret"]["window"]
    assert monitor.report(None, solve=False)[0]["window"] == expected


def test_wide_events_shorten_the_window(monkeypatch):
    monkeypatch.setattr(stores, "MAX_WINDOW_VALUES", 600)
    monitor = RegretMonitor(TERMS, 1000, exact=False)
    for block in untidy(width=6)[1].cut(*range(10, 3000, 10)):
        monitor.update(*block)
    assert monitor.window_problem().solve().events == 100


def test_what_cannot_be_known_is_none():
    assert set(RegretMonitor(TERMS, 5, True).report(0.0, solve=True)[0].values()) == {None}
    _, run = untidy()
    assert solved(run, exact=False)["regret"]["exact"] is None
    assert solved(run._replace(true=np.zeros_like(run.true)))["regret"]["exact"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", LOSSES.values())
def test_an_overflow_gives_none_and_no_warning(loss):
    features, seen, true = BinaryStream().take(100)
    features[50] = 1e300
    figures = solved(made_up(features, np.zeros(100), seen, true), RegretTerms(loss, 5.0, True))
    json.dumps(figures, allow_nan=False)
    assert figures["regret"]["certificate"] is None
