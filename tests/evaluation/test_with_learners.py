"""The evaluation of what the real learners put out."""

import math

import numpy as np
import pytest

from tests.evaluation.runs import NOISE, as_batch, seen_only
from tests.evaluation.streams import FixedRates, Stream, evaluator, fed
from unflip import AutoClassifier, UnbiasedClassifier
from unflip.evaluation.drift import RateDrift
from unflip.evaluation.regret.monitor import RegretMonitor
from unflip.learners.linear.losses import LOSSES
from unflip.noise.synthetic import BinaryStream
from unflip.rates import Rates

EVENTS = 600


def learn(learner, monitor, features, seen, true, solve=False):
    labels = seen_only(seen)
    monitor.update(learner.process(as_batch(features), labels), labels, true)
    return monitor.report(learner.regret_bound(), solve=solve)[0]


def watched(exact=False, **settings):
    learner = UnbiasedClassifier(noise=NOISE, **settings).learner
    return learner, RegretMonitor(learner.regret_terms(), 1, exact)


def schedule(step):
    return {"step": step, "horizon": EVENTS if step == "paper" else None}


@pytest.mark.parametrize("step", ["paper", "anytime"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("drift", [0, 50])
def test_the_certificate_stays_under_the_bound(step, loss, drift):
    learner, monitor = watched(loss=loss, radius=2.0, **schedule(step))
    stream = BinaryStream(5, noise=NOISE, drift=drift)
    for _ in range(EVENTS // 20):
        regret = learn(learner, monitor, *stream.take(20))
        assert regret["certificate"] <= regret["bound"]


@pytest.mark.parametrize("step", ["paper", "anytime"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("utility", ["accuracy", "cost:1,20"])
def test_the_certificate_stays_under_the_bound_against_an_adversary(step, loss, utility):
    """Each event is as long as allowed, and square to the weights or wrongly predicted."""
    raw = {"intercept": False, "standardize": False, "max_norm": 1.0, "radius": 1.0}
    learner, monitor = watched(loss=loss, utility=utility, **raw, **schedule(step))
    weights = np.array([1.0, 0.0])
    for event in range(EVENTS):
        angle = math.atan2(weights[1], weights[0]) + math.pi / (2 if event < EVENTS / 2 else 1)
        positive = np.ones(1, np.int8)
        x = np.array([[math.cos(angle), math.sin(angle)]])
        regret = learn(learner, monitor, x, positive, positive)
        assert regret["certificate"] <= regret["bound"]
        weights = learner.weights()
    assert regret["certificate"] > 0.01 * regret["bound"]


@pytest.mark.parametrize("step", ["anytime", "adaptive"])
@pytest.mark.parametrize("loss", LOSSES)
def test_mean_exact_regret_stays_under_the_mean_certificate(step, loss):
    runs = [
        learn(
            *watched(exact=True, loss=loss, step=step, radius=2.0),
            *BinaryStream(5, noise=NOISE, seed=seed).take(EVENTS),
            solve=True,
        )
        for seed in range(10)
    ]
    exact, certificate = (np.mean([run[name] for run in runs]) for name in ("exact", "certificate"))
    assert 0 < exact <= certificate


def test_without_noise_the_certificate_bounds_the_exact_regret_of_each_run():
    for seed in range(5):
        learner = AutoClassifier(noise=(0.0, 0.0)).learner
        monitor = RegretMonitor(learner.regret_terms(), EVENTS, exact=True)
        regret = learn(learner, monitor, *BinaryStream(5, seed=seed).take(EVENTS), solve=True)
        assert regret["exact"] <= regret["certificate"]
        assert regret["window"] == pytest.approx(regret["exact"], abs=0.01)


def follow(stream, events, model):
    """The quality and drift reports of a model on a stream."""
    (features, seen, true), drift = stream.take(events), RateDrift()
    scored = model.learner.process(as_batch(features), seen_only(seen))
    drift.add(scored.score > 0, seen, (scored.alpha, scored.rho_pos, scored.rho_neg))
    rates = FixedRates(model.learner.noise.now(), model.learner.noise.over_stream())
    scores, predicted, _ = scored.predictions
    judged = Stream("binary", scores, predicted, seen, true, np.ones(events, np.int64))
    quality = fed(evaluator("binary", rates, window=10, declared=True), judged).report(solve=False)
    return quality.stream, drift.alarms.report()


def test_the_interval_for_a_learners_accuracy_covers_the_truth_about_95_times_in_100():
    covered = []
    for seed in range(300):
        stream = BinaryStream(noise=NOISE, drift=100, seed=seed)
        quality, _ = follow(stream, 1500, UnbiasedClassifier(noise=NOISE))
        low, high = quality["intervals"]["accuracy"]
        covered.append(low <= quality["metrics"]["true"]["accuracy"] <= high)
    assert 0.90 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(("share", "rates"), [(0.5, NOISE), (0.05, NOISE), (0.5, Rates(0.4, 0.4))])
def test_a_steady_stream_with_unknown_rates_gives_a_true_interval_and_no_alarm(share, rates):
    quality, drift = follow(BinaryStream(10, share, rates), 300_000, AutoClassifier())
    low, high = quality["intervals"]["accuracy"]
    assert 0.9 < low <= quality["metrics"]["true"]["accuracy"] <= high
    assert drift["alarms"] == []


def test_a_change_in_one_rate_raises_that_rates_alarm():
    stream = BinaryStream(noise=NOISE, drift=50_000, other_noise=Rates(0.1, 0.1), turn=False)
    _, drift = follow(stream, 100_000, AutoClassifier())
    [alarm] = drift["alarms"]
    assert alarm["signal"] == "rho_pos"
    assert 50_000 < alarm["learned"] < 60_000
