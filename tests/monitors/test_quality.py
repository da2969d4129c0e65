import json
from collections import Counter
from statistics import NormalDist

import numpy as np
import pytest
from sklearn import metrics

from tests.monitors.runs import NOISE, given
from unflip.monitors.binary.formulas import METRICS
from unflip.monitors.binary.quality import QualityMonitor
from unflip.noise.injection import Injection
from unflip.rates import RateEstimate, Rates

RUNS = 300


def predictions(rows, rates=NOISE, share=0.4, shift=0.0, scale=1.5, seed=0):
    random = np.random.default_rng(seed)
    true = np.where(random.random(rows) < share, 1, -1).astype(np.int8)
    evidence = 0.8 * true + random.normal(size=rows)
    probability = 1 / (1 + np.exp(-scale * evidence - shift))
    return evidence > 0, probability, Injection(rates, seed).flip(true, 0), true


def report(columns, rates, window=500):
    monitor = QualityMonitor(window)
    monitor.update(*columns)
    return monitor.report(rates, rates)


def by_scikit_learn(predicted, probability, label):
    y = label > 0
    scores = {
        "accuracy": metrics.accuracy_score,
        "am": metrics.balanced_accuracy_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
    }
    return {
        **{name: pytest.approx(score(y, predicted)) for name, score in scores.items()},
        "log_loss": pytest.approx(metrics.log_loss(y, probability)),
        "auc": pytest.approx(metrics.roc_auc_score(y, probability), abs=0.001),
        "average_precision": pytest.approx(
            metrics.average_precision_score(y, probability), abs=0.01
        ),
    }


@pytest.mark.parametrize(
    "shape",
    [{}, {"share": 0.02, "shift": -12.0, "scale": 0.3}, {"scale": 0.002}, {"scale": 15.0}],
    ids=["ordinary", "rare and tiny", "timid", "overconfident"],
)
def test_observed_and_true_metrics_equal_scikit_learns(shape):
    predicted, probability, seen, true = columns = predictions(5000, **shape)
    figures = report(columns, given(NOISE))
    for part, rows in (figures, slice(None)), (figures["window"], slice(-500, None)):
        for basis, label in ("observed", seen), ("true", true):
            expected = by_scikit_learn(predicted[rows], probability[rows], label[rows])
            assert part["metrics"][basis] == expected


@pytest.mark.parametrize("rates", [Rates(0.3, 0.1), Rates(0.6, 0.0)])
def test_estimates_approach_the_true_metrics(rates):
    figures = report(predictions(400_000, rates), given(rates))["metrics"]
    assert figures["estimated"] == pytest.approx(figures["true"], abs=0.008)
    assert figures["observed"]["accuracy"] < figures["true"]["accuracy"] - 0.05


def coverage(rates, assume, **shape):
    covered = Counter()
    for seed in range(RUNS):
        figures = report(predictions(2000, rates, seed=seed, **shape), assume(seed), window=1)
        for name, (low, high) in figures["intervals"].items():
            covered[name] += low <= figures["metrics"]["true"][name] <= high
    return {name: covered[name] / RUNS for name in METRICS}


@pytest.mark.parametrize(
    ("rates", "share"), [(Rates(0.1, 0.4), 0.4), (Rates(0.03, 0.03), 0.5), (Rates(0.5, 0.0), 0.1)]
)
def test_intervals_cover_the_true_metrics_about_95_times_in_100(rates, share):
    covered = coverage(rates, lambda _: given(rates), share=share)
    assert all(0.90 <= part <= 0.99 for part in covered.values()), covered


@pytest.mark.parametrize("relation", [(1, 1), (1, -1)], ids=["same way", "opposite ways"])
def test_intervals_cover_the_error_of_estimated_rates(relation):
    def estimate(seed, reach):
        rates = NOISE + NormalDist(0, 0.025).inv_cdf((seed + 0.5) / RUNS) * np.array(relation)
        return RateEstimate("estimated", *rates, *((rate - reach, rate + reach) for rate in rates))

    assert min(coverage(NOISE, lambda seed: estimate(seed, 0.049)).values()) >= 0.92
    assert min(coverage(NOISE, lambda seed: estimate(seed, 0.0)).values()) < 0.8


@pytest.mark.parametrize("rows", [1, 3, 30, 3000])
@pytest.mark.parametrize("rates", [(0.0, 0.0), (0.3, 0.1), (0.5, 0.499)])
def test_figures_stay_in_range_when_the_rates_could_be_anything(rows, rates):
    figures = report(predictions(rows), RateEstimate("estimated", *rates, (0.0, 1.0), (0.0, 1.0)))
    json.dumps(figures, allow_nan=False)
    for name, value in figures["metrics"]["estimated"].items():
        if value is None:
            assert figures["intervals"][name] is None
        else:
            low, high = figures["intervals"][name]
            assert 0 <= low <= value <= high <= (np.inf if name == "log_loss" else 1)
    low, high = figures["intervals"]["accuracy"]
    assert low <= figures["metrics"]["observed"]["accuracy"] <= high
    assert low <= figures["metrics"]["true"]["accuracy"] <= high


def test_an_estimate_past_its_range_is_held_and_keeps_a_wide_interval():
    _, probability, seen, true = predictions(200)
    figures = report((seen > 0, probability, seen, true), given(NOISE))
    assert figures["metrics"]["estimated"]["accuracy"] == 1
    assert figures["intervals"]["accuracy"][0] < 0.95


def test_without_noise_the_estimate_is_the_observation():
    figures = report(predictions(300), given((0.0, 0.0)))
    observed = figures["metrics"]["observed"]
    assert figures["intervals"] == {name: [value, value] for name, value in observed.items()}


def test_the_window_is_read_at_the_current_rates_and_the_stream_at_its_own():
    monitor = QualityMonitor(100)
    monitor.update(*predictions(1000))
    figures = monitor.report(stream_rates=given(NOISE), rates=given((0.0, 0.0)))
    assert figures["metrics"]["estimated"] != figures["metrics"]["observed"]
    assert figures["window"]["metrics"]["estimated"] == figures["window"]["metrics"]["observed"]


def test_what_cannot_be_known_is_none():
    rates = given(NOISE)
    assert set(QualityMonitor(5).report(rates, rates)["metrics"].values()) == {None}
    true = np.array([-1, 0, -1], np.int8)
    figures = report((np.zeros(3, bool), np.full(3, 0.2), np.zeros_like(true), true), rates)
    assert figures["window"]["events"] == 2
    assert figures["metrics"]["observed"] is figures["intervals"] is None
    known = {name for name, value in figures["metrics"]["true"].items() if value is not None}
    assert known == {"accuracy", "log_loss"}


def test_an_empty_window_is_refused():
    with pytest.raises(ValueError, match="at least 1 event"):
        QualityMonitor(0)
