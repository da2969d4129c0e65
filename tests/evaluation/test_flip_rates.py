"""Binary metrics corrected by flip rates, and when they may be called estimates."""

import json
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from tests.evaluation.runs import NOISE, given
from tests.evaluation.streams import FixedRates, Stream, by_scikit_learn, evaluator, fed
from unflip.evaluation.binary import BinaryGrader
from unflip.evaluation.metrics import measure
from unflip.evaluation.sums import Sums
from unflip.noise.injection import Injection
from unflip.rates import RateEstimate, Rates

RUNS = 300
FOUND = RateEstimate("estimated", *NOISE, (0.27, 0.33), (0.08, 0.12))


def predictions(rows, rates=NOISE, share=0.4, shift=0.0, scale=1.5, seed=0):
    random = np.random.default_rng(seed)
    true = np.where(random.random(rows) < share, 1, -1).astype(np.int8)
    evidence = (0.8 * true + random.normal(size=rows))[:, None]
    scores, seen = 1 / (1 + np.exp(-scale * evidence - shift)), Injection(rates, seed).flip(true, 0)
    return Stream("binary", scores, evidence > 0, seen, true, np.arange(1, rows + 1))


def report(events, rates, declared=True):
    return fed(evaluator("binary", rates, 500, declared), events).report(solve=True)


@pytest.mark.parametrize(
    "shape",
    [{"share": 0.02, "shift": -12.0, "scale": 0.3}, {"scale": 0.002}, {"scale": 15.0}],
    ids=["rare and tiny", "timid", "overconfident"],
)
def test_metrics_of_extreme_scores_equal_scikit_learns(shape):
    events = predictions(5000, **shape)
    assert report(events, None).stream["metrics"]["true"] == by_scikit_learn(events, events.true)


@pytest.mark.parametrize("rates", [Rates(0.3, 0.1), Rates(0.6, 0.0)])
def test_estimates_approach_the_true_metrics(rates):
    figures = report(predictions(400_000, rates), given(rates)).stream["metrics"]
    assert figures["estimated"] == pytest.approx(figures["true"], abs=0.008)
    assert figures["observed"]["accuracy"] < figures["true"]["accuracy"] - 0.05


def test_rates_that_were_only_estimated_need_the_declaration():
    undeclared, declared = (report(predictions(3000), FOUND, it) for it in (False, True))
    for figures in undeclared.stream, undeclared.window:
        assert figures["basis"] is figures["intervals"] is figures["metrics"]["estimated"] is None
    assert undeclared.own["noise"]["rho_pos"] is undeclared.own["noise"]["rho_pos_interval"] is None
    assert undeclared.own["noise"]["if_random"] == {"rho_pos": 0.3, "rho_neg": 0.1}
    assert undeclared.stream["metrics"]["if_random"] == declared.stream["metrics"]["estimated"]
    assert (declared.stream["basis"], declared.own["noise"]["rho_pos"]) == ("estimated rates", 0.3)
    assert report(predictions(3000), given(NOISE), False).stream["basis"] == "given rates"


@pytest.mark.parametrize("declared", [False, True])
def test_rates_that_are_not_identified_give_no_point_figure(declared):
    found = report(predictions(3000), replace(FOUND, identified=False), declared)
    metrics, noise = found.stream["metrics"], found.own["noise"]
    assert (
        metrics["estimated"]
        is metrics["if_random"]
        is noise["rho_pos"]
        is noise["if_random"]
        is None
    )
    assert {row["recall"] for row in found.own["thresholds"]} == {None}
    assert bool(found.stream["intervals"]) == declared


def coverage(rates, assume, **shape):
    covered = 0
    for seed in range(RUNS):
        events, grader, sums = (
            predictions(2000, rates, seed=seed, **shape),
            BinaryGrader(FixedRates(assume(seed))),
            Sums(),
        )
        grader.add(sums, grader.grade(events.predictions, *map(events.column, events[3:5])))
        true = measure(grader.metrics, grader.statistics(sums, "true"))
        _, lows, highs = grader.by_noise(sums, is_recent=False).estimate
        covered += (lows <= true) & (true <= highs)
    return covered / RUNS


@pytest.mark.parametrize(
    ("rates", "share"), [(Rates(0.1, 0.4), 0.4), (Rates(0.03, 0.03), 0.5), (Rates(0.5, 0.0), 0.1)]
)
def test_intervals_cover_the_true_metrics_about_95_times_in_100(rates, share):
    covered = coverage(rates, lambda _: given(rates), share=share)
    assert ((covered >= 0.90) & (covered <= 0.99)).all(), covered


@pytest.mark.parametrize("relation", [(1, 1), (1, -1)], ids=["same way", "opposite ways"])
def test_intervals_cover_the_error_of_estimated_rates(relation):
    def estimate(seed, reach):
        rates = NOISE + NormalDist(0, 0.025).inv_cdf((seed + 0.5) / RUNS) * np.array(relation)
        return RateEstimate("estimated", *rates, *((rate - reach, rate + reach) for rate in rates))

    assert coverage(NOISE, lambda seed: estimate(seed, 0.049)).min() >= 0.92
    assert coverage(NOISE, lambda seed: estimate(seed, 0.0)).min() < 0.8


@pytest.mark.parametrize("rows", [1, 3, 30, 3000])
@pytest.mark.parametrize("rates", [(0.0, 0.0), (0.3, 0.1), (0.5, 0.499)])
def test_figures_stay_in_range_when_the_rates_could_be_anything(rows, rates):
    found = report(predictions(rows), RateEstimate("estimated", *rates, (0.0, 1.0), (0.0, 1.0)))
    json.dumps(found, allow_nan=False)
    figures = found.stream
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
    events = predictions(200)
    figures = report(events._replace(predicted=events.seen[:, None] > 0), given(NOISE)).stream
    assert figures["metrics"]["estimated"]["accuracy"] == 1
    assert figures["intervals"]["accuracy"][0] < 0.95


def test_without_noise_the_estimate_is_the_observation():
    figures = report(predictions(300), given((0.0, 0.0))).stream
    observed = figures["metrics"]["observed"]
    assert figures["intervals"] == {name: [value, value] for name, value in observed.items()}


def test_the_window_is_read_at_the_current_rates_and_the_stream_at_its_own():
    found = report(predictions(1000), FixedRates(given((0.0, 0.0)), given(NOISE)))
    assert found.stream["metrics"]["estimated"] != found.stream["metrics"]["observed"]
    assert found.window["metrics"]["estimated"] == found.window["metrics"]["observed"]
    assert found.periods["rows"][0]["estimated"] is None  # neither rate is that day's


def test_a_metric_of_an_empty_class_is_null():
    true = np.array([-1, 0, -1])
    events = Stream(
        "binary", np.full((3, 1), 0.2), np.zeros((3, 1), bool), 0 * true, true, np.arange(3)
    )
    found = report(events, given(NOISE))
    assert found.window["events"] == 2
    assert found.stream["metrics"]["observed"] is found.stream["intervals"] is None
    known = {name for name, value in found.stream["metrics"]["true"].items() if value is not None}
    assert known == {"accuracy", "log_loss"}
