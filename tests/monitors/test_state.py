"""Every monitor is indifferent to blocks, resumes exactly, and merges."""

import numpy as np
import pytest

from tests.monitors.runs import NOISE, as_text, copy_of, given, made_up, untidy
from unflip.learners.base import RegretTerms
from unflip.learners.linear.losses import LOGISTIC
from unflip.monitors.binary.drift import DriftMonitor
from unflip.monitors.binary.quality import QualityMonitor
from unflip.monitors.regret.monitor import RegretMonitor
from unflip.state import Alignment

ROWS = 30_000
MAKERS = {
    "quality": lambda window=700: QualityMonitor(window),
    "regret": lambda window=700: RegretMonitor(RegretTerms(LOGISTIC, 3.0, True), window, False),
    "drift": DriftMonitor,
}


def fed(monitor, *runs):
    for scored, labels, true in runs:
        match monitor:
            case QualityMonitor():
                monitor.update(scored.score > 0, scored.probability, labels.seen, true)
            case RegretMonitor():
                monitor.update(scored, labels, true)
            case DriftMonitor():
                monitor.add(scored, scored.score > 0, labels.seen)
    return monitor


def everything(monitor):
    match monitor:
        case QualityMonitor():
            report = monitor.report(given(NOISE), given(NOISE))
        case RegretMonitor():
            report = monitor.report(None, solve=True)
        case DriftMonitor():
            report = monitor.figures()
    return as_text([report, monitor.state()])


def placed(*slots):
    return Alignment(np.array(slots, np.int32), np.empty(0, np.int32))


@pytest.fixture(scope="module")
def run():
    _, run = untidy(ROWS)
    run.scored.score[20_000:] *= -1  # so that there is an alarm
    return run


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_any_cutting_into_blocks_gives_the_same_bits(make, run):
    cuts = [0, *range(1, 150), *np.sort(np.random.default_rng(0).integers(150, ROWS, 200))]
    assert everything(fed(make(), *run.cut(*cuts))) == everything(fed(make(), run))


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_restoring_a_state_continues_exactly(make, run):
    monitor = make()
    for block in run.cut(3, 777, 19_999, 20_700, 29_900):
        monitor = fed(copy_of(monitor, make()), block)
    assert everything(monitor) == everything(fed(make(), run))


def merged(make, start, shards, alignments):
    driver = fed(make(), start)
    driver.merge([fed(copy_of(driver, make()), shard) for shard in shards], alignments)
    return driver


@pytest.mark.parametrize("start", [0, 1000])
def test_merged_quality_counts_every_event_once(run, start):
    first, *shards = run.cut(start, 9000, 9000)
    rates = given(NOISE)
    ours = merged(MAKERS["quality"], first, shards, [placed()] * 3).report(rates, rates)
    single = fed(MAKERS["quality"](), run).report(rates, rates)
    for basis, values in single["metrics"].items():
        assert ours["metrics"][basis] == pytest.approx(values)
    assert ours["window"]["events"] == 700


def test_a_merged_window_holds_the_workers_in_proportion():
    true = np.ones(4000, np.int8)
    run = made_up(np.zeros((4000, 1)), np.repeat([1.0, -1.0], [3000, 1000]), true, true)
    first, *shards = run.cut(0, 3000)
    report = merged(MAKERS["quality"], first, shards, [placed()] * 2).report(*[given(NOISE)] * 2)
    assert report["window"]["metrics"]["true"]["accuracy"] == 0.75


@pytest.mark.parametrize("start", [0, 500])
def test_merged_regret_equals_a_single_run_when_workers_number_features_differently(start):
    features, _ = untidy(3000)
    features[:start, 3:] = 0
    true = np.where(features.sum(axis=1) > 0, 1, -1).astype(np.int8)
    order = [0, 1, 2, 5, 3, 4]
    run, reordered = (
        made_up(columns, features[:, 0].copy(), true, true, width=2)
        for columns in (features, features[:, order])
    )

    def make():
        return MAKERS["regret"](window=3000)

    shards = [run.rows(start, 2000), run.rows(0, 0), reordered.rows(2000, 3000)]
    alignments = [placed(*range(6)), placed(0, 1, 2), placed(*order)]
    ours = merged(make, run.rows(0, start), shards, alignments).report(None, solve=True)
    single = fed(make(), run).report(None, solve=True)
    assert ours["regret_per_event"] == pytest.approx(single["regret_per_event"])


def test_a_change_that_every_worker_sees_is_one_alarm(run):
    start, rest = run.cut(1000)
    [alone] = fed(DriftMonitor(), run).figures()["alarms"]
    report = merged(DriftMonitor, start, [rest, rest], [placed()] * 2).figures()
    assert report["counts"] == {"rho_pos": 0, "rho_neg": 0, "quality": 1}
    learned = pytest.approx(2 * alone["learned"] - np.count_nonzero(start.labels.seen), abs=1)
    assert report["alarms"] == [{**alone, "learned": learned}]
