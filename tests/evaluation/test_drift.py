import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from tests.evaluation.runs import NOISE, as_text, copy_of
from unflip.evaluation.drift import RateDrift
from unflip.noise.injection import Injection
from unflip.rates import Rates


def columns(accuracy, rates=NOISE, believed=None, seed=0):
    """Of a model with this accuracy at each event: its decisions, the labels, α and its rates."""
    random, rows = np.random.default_rng(seed), len(accuracy)
    true = random.choice([-1, 1], rows).astype(np.int8)
    score = np.where(random.random(rows) < accuracy, 1.0, -1.0) * true
    seen = Injection(rates, seed).flip(true, 0)
    return score > 0, seen, *(np.full(rows, it, float) for it in (0.5, *(believed or rates)))


def fed(monitor, table, start=0, stop=None):
    predicted, seen, *held = (column[start:stop] for column in table)
    monitor.add(predicted, seen, tuple(held))
    return monitor


def watch(*arguments, **options):
    return fed(RateDrift(), columns(*arguments, **options)).alarms.report()


def alarms(report, signal):
    return [alarm["learned"] for alarm in report["alarms"] if alarm["signal"] == signal]


@pytest.mark.parametrize("rates", [Rates(0.0, 0.0), NOISE, Rates(0.4, 0.4)])
def test_a_million_steady_events_raise_no_alarm(rates):
    assert watch(np.full(1_000_000, 0.9), rates)["alarms"] == []


def test_a_model_that_improves_raises_no_alarm():
    assert watch(0.95 - 0.45 * np.exp(-np.arange(200_000) / 20_000))["alarms"] == []


@pytest.mark.parametrize("seed", range(5))
def test_a_fall_in_quality_raises_one_prompt_alarm(seed):
    report = watch(np.repeat([0.95, 0.8], [50_000, 30_000]), seed=seed)
    [learned] = alarms(report, "quality")
    assert 50_000 < learned <= 52_000
    assert report["counts"] == {"rho_pos": 0, "rho_neg": 0, "quality": 1}


def test_an_alarm_is_active_for_a_while():
    assert watch(np.repeat([0.95, 0.7], [50_000, 5_000]))["active"]["quality"]
    assert not watch(np.repeat([0.95, 0.7], [50_000, 25_000]))["active"]["quality"]


@pytest.mark.parametrize(("end", "expected"), [(0.1, 1), (0.5, 1), (0.32, 0)])
def test_a_rate_that_moves_far_enough_raises_one_alarm(end, expected):
    rho_pos = np.interp(np.arange(100_000), [50_000, 55_000], [0.3, end])
    report = watch(np.full(100_000, 0.9), believed=(rho_pos, 0.1))
    assert [50_000 < at <= 56_000 for at in alarms(report, "rho_pos")] == [True] * expected
    assert alarms(report, "rho_neg") == []


def test_estimates_of_the_rates_settle_without_an_alarm():
    settling = 1 - np.exp(-np.arange(100_000) / 3000)
    assert watch(np.full(100_000, 0.9), believed=(0.3 * settling, 0.1 * settling))["alarms"] == []


def test_only_the_last_fifty_alarms_are_listed():
    report = watch(np.tile(np.repeat([0.99, 0.6], 15_000), 55), Rates(0.0, 0.0))
    assert report["counts"]["quality"] == 55
    assert len(report["alarms"]) == 50
    assert report["alarms"][-1]["learned"] > 54.5 * 30_000


FALLING = np.repeat([0.95, 0.6], [20_000, 10_000])


def test_blocks_and_restarts_change_no_bit():
    table, monitor = columns(FALLING), RateDrift()
    for ends in pairwise([*range(150), 777, 19_999, 20_700, 29_900, None]):
        monitor = fed(copy_of(monitor, RateDrift()), table, *ends)
    assert as_text(monitor.state()) == as_text(fed(RateDrift(), table).state())


def test_a_change_that_every_worker_sees_is_one_alarm():
    table = columns(FALLING)
    [alone], driver = watch(FALLING)["alarms"], fed(RateDrift(), table, 0, 1000)
    driver.merge([fed(copy_of(driver, RateDrift()), table, 1000) for _ in range(2)], [None] * 2)
    report = driver.alarms.report()
    assert report["counts"] == {"rho_pos": 0, "rho_neg": 0, "quality": 1}
    assert report["alarms"] == [
        {**alone, "learned": pytest.approx(2 * alone["learned"] - 1000, abs=1)}
    ]


def test_the_evaluation_imports_no_slow_module():
    script = (
        "import sys, unflip.evaluation.drift, unflip.evaluation.binary;"
        "import unflip.evaluation.regret.monitor;"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"river.drift", "scipy.stats", "scipy.optimize"} & set(modules)
