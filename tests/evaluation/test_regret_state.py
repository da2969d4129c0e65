"""The regret is indifferent to blocks, resumes exactly, and merges."""

import numpy as np
import pytest

from tests.evaluation.runs import as_text, copy_of, made_up, untidy
from unflip.evaluation.regret.monitor import RegretMonitor
from unflip.learners.base import RegretTerms
from unflip.learners.linear.losses import LOGISTIC
from unflip.state import Alignment

ROWS = 30_000


def make(window=700):
    return RegretMonitor(RegretTerms(LOGISTIC, 3.0, True), window, False)


def fed(monitor, *runs):
    for run in runs:
        monitor.update(*run)
    return monitor


def everything(monitor):
    return as_text([monitor.report(None, solve=True), monitor.state()])


def placed(*slots):
    return Alignment(np.array(slots, np.int32), np.empty(0, np.int32))


@pytest.fixture(scope="module")
def run():
    return untidy(ROWS)[1]


def test_any_cutting_into_blocks_gives_the_same_bits(run):
    cuts = [0, *range(1, 150), *np.sort(np.random.default_rng(0).integers(150, ROWS, 200))]
    assert everything(fed(make(), *run.cut(*cuts))) == everything(fed(make(), run))


def test_restoring_a_state_continues_exactly(run):
    monitor = make()
    for block in run.cut(3, 777, 19_999, 20_700, 29_900):
        monitor = fed(copy_of(monitor, make()), block)
    assert everything(monitor) == everything(fed(make(), run))


def merged(make, start, shards, alignments):
    driver = fed(make(), start)
    driver.merge([fed(copy_of(driver, make()), shard) for shard in shards], alignments)
    return driver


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

    def wide():
        return make(window=3000)

    shards = [run.rows(start, 2000), run.rows(0, 0), reordered.rows(2000, 3000)]
    alignments = [placed(*range(6)), placed(0, 1, 2), placed(*order)]
    ours = merged(wide, run.rows(0, start), shards, alignments).report(None, solve=True)
    single = fed(wide(), run).report(None, solve=True)
    assert ours[1] == pytest.approx(single[1])
