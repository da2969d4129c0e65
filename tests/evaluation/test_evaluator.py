"""What holds for every kind of label, in every scope."""

import copy
import json
from itertools import pairwise

import numpy as np
import pytest

from tests.evaluation.runs import as_text
from tests.evaluation.streams import (
    LEADING,
    audit,
    by_scikit_learn,
    evaluator,
    every_kind,
    fed,
    stream,
)
from unflip.batches import Observation
from unflip.evaluation import evaluator as registry
from unflip.evaluation import metrics, scopes
from unflip.evaluation.metrics import Estimate, Metric, Statistics, named, recall


@every_kind
def test_observed_and_true_metrics_equal_scikit_learns_in_every_scope(kind):
    events = stream(kind, 3000)
    found = fed(evaluator(kind, window=500), events).report(solve=True)
    day = found.periods["rows"][1]
    for figures, rows, slack in (
        (found.stream["metrics"], np.s_[:], 1),
        (found.window["metrics"], np.s_[-500:], 1),
        (day, np.s_[1000:2000], 2),
    ):
        own = events.take(rows)
        for basis, labels in ("observed", own.majority), ("true", own.true):
            shown = {
                name: it for name, it in figures[basis].items() if (kind, name) != ("tags", "f1")
            }
            assert shown == by_scikit_learn(own, labels, slack)
    assert (found.window["events"], day["events"], day["labelled"]) == (500, 1000, 1000)


@every_kind
def test_a_test_set_is_judged_as_scikit_learn_judges_it(kind):
    events, judge = stream(kind, 1000), evaluator(kind)
    judge.hold_out(events.predictions, events.column(events.true))
    assert judge.held_out() == by_scikit_learn(events, events.true)


@every_kind
def test_what_cannot_be_known_is_null(kind):
    found = evaluator(kind).report(solve=True)
    for figures in found.stream, found.window:
        assert set(figures["metrics"].values()) == {None}
        assert figures["intervals"] is figures["basis"] is figures["trivial"] is None
    assert found.own["noise"]["source"] is None


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_a_label_that_the_model_has_not_met_counts_against_it(kind):
    events = stream(kind, 500)
    scores, predicted = events.scores.copy(), events.predicted.copy()
    scores[:, 3], predicted[:, 3] = 0, False
    every, known = np.ones(500, bool), np.full(500, 3)
    judge = evaluator(kind)
    judge.update(
        Observation(
            events.batch,
            every,
            every,
            events.predictions._replace(predicted=predicted, known=known),
        )
    )
    found = judge.report(solve=True)
    table = found.own["labels" if kind == "tags" else "by_class"]
    assert table["fig"]["true"]["recall"] == 0
    if kind == "tags":
        expected = by_scikit_learn(events._replace(scores=scores, predicted=predicted), events.true)
        assert found.stream["metrics"]["true"]["macro_f1"] == pytest.approx(
            expected.expected["macro_f1"]
        )


def with_audits(judge, *blocks):
    for block in blocks:
        fed(judge, block)
        audit(judge, block.take(block.events % 7 == 0))
        audit(judge, block.take(block.events % 7 == 3), 0.25)
    return judge


def cut(events, *points):
    return [events.take(np.s_[start:stop]) for start, stop in pairwise([0, *points, None])]


def everything(judge):
    return as_text(judge.report(solve=True)), json.dumps(judge.state(), default=np.ndarray.tolist)


@every_kind
def test_blocks_and_restarts_change_no_bit(kind):
    events, judge = stream(kind, 2500), evaluator(kind)
    for block in cut(events, *range(1, 20), 333, 999, 1001, 2400):
        state, judge = copy.deepcopy(judge.state()), evaluator(kind)
        judge.restore(state)
        with_audits(judge, block)
    assert everything(judge) == everything(with_audits(evaluator(kind), events))


@every_kind
@pytest.mark.parametrize("start", [0, 700])
def test_merged_workers_count_every_event_and_audit_once(kind, start):
    events = stream(kind, 3000)
    first, *shards = cut(events, start, 1500, 1500)
    driver = with_audits(evaluator(kind), *[first] * bool(start))
    workers = [evaluator(kind) for _ in shards]
    for worker, shard in zip(workers, shards, strict=True):
        worker.restore(copy.deepcopy(driver.state()))
        with_audits(worker, *[shard] * bool(len(shard.events)))
    driver.merge(workers, [])
    ours, single = (
        driver.report(solve=True),
        with_audits(evaluator(kind), events).report(solve=True),
    )
    for key in "metrics", "intervals":
        assert ours.stream[key] == single.stream[key]
    assert ours.periods == single.periods
    assert ours.window["events"] == 1000


def test_a_merged_window_holds_the_workers_in_proportion():
    events = stream("binary", 4000)
    right = events._replace(true=np.where(events.predicted[:, 0] == (events.events <= 3000), 1, -1))
    driver = evaluator("binary")
    driver.merge([fed(evaluator("binary"), shard) for shard in cut(right, 3000)], [])
    assert driver.report(solve=True).window["metrics"]["true"]["accuracy"] == 0.75


@every_kind
def test_days_become_weeks_and_lose_no_event(kind, monkeypatch):
    monkeypatch.setattr(scopes, "MOST_PERIODS", 5)
    events = stream(kind, 12_000)
    whole, pieces = fed(evaluator(kind), events), fed(evaluator(kind), *cut(events, 3000, 6500))
    periods = whole.report(solve=True).periods
    assert (periods["unit"], [row["events"] for row in periods["rows"]]) == (
        "week",
        [4000, 7000, 1000],
    )
    assert everything(whole) == everything(pieces)


@every_kind
def test_a_new_metric_and_a_new_scope_need_only_be_registered(kind, monkeypatch):
    class Parity(scopes.Groups):
        def split(self, batch):
            return ["even", "odd"], batch.origins.events % 2

    def errors(counts):
        return 1 - metrics.recall(metrics.pooled(counts))[..., 0]

    tasks = "binary", "multiclass", "multilabel"
    missed = metrics.Metric("missed", "Missed", tasks, errors, is_pooled=True)
    monkeypatch.setattr(metrics, "METRICS", [*metrics.METRICS, missed])
    monkeypatch.setitem(registry.GROUPINGS, "parity", Parity)
    events = stream(kind, 3000)
    found = with_audits(evaluator(kind), events).report(solve=True)
    odd, complement = found.segments["parity"]["odd"], "recall" if kind == "tags" else "accuracy"
    for figures in found.stream, found.window, odd:
        for basis in "observed", "estimated", "true":
            values = figures["metrics"][basis]
            assert values["missed"] == pytest.approx(1 - values[complement])
        low, high = figures["intervals"]["missed"]
        assert low < figures["metrics"]["true"]["missed"] < high
    alone = fed(evaluator(kind), events.take(np.s_[::2])).report(solve=True).stream
    assert odd["metrics"]["true"][LEADING[kind]] == alone["metrics"]["true"][LEADING[kind]]


def test_a_metric_that_can_be_negative_is_held_to_its_own_range():
    def youden(counts):
        return recall(counts).sum(axis=-1) - 1

    metric = [Metric("youden", "Youden's J", ("binary",), youden, lowest=-1.0)]
    point = Statistics(np.full(2, 10.0), np.full(2, 10.0), np.full(2, 2.0), {})
    draws = point._replace(hits=np.linspace(1, 3, 101)[:, None] * np.ones(2))
    estimate = Estimate.of(metric, point, draws, 0.0)
    assert named(metric, estimate.values) == {"youden": pytest.approx(-0.6)}
    assert estimate.intervals(metric) == {"youden": pytest.approx([-0.8, -0.4])}
