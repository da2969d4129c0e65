"""Estimates from audits, on made-up predictions whose true labels are known."""

from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from tests.evaluation.runs import NOISE, given
from tests.evaluation.streams import (
    LEADING,
    NAMES,
    audit,
    audited,
    evaluator,
    every_kind,
    fed,
    holds,
    stream,
)
from unflip.report.findings import is_dirty

RATES = given(NOISE)


def codes(report):
    return {notice.code for notice in report.notices}


def agrees(events):
    if events.kind == "binary":
        return events.predicted[:, 0] == (events.seen > 0)
    if events.kind == "tags":
        return (events.predicted == events.seen).all(axis=1)
    return events.predicted.argmax(axis=1) == events.majority


@every_kind
@pytest.mark.parametrize("is_chosen", [False, True], ids=["random", "chosen, half answered"])
def test_intervals_hold_the_truth_when_errors_follow_the_features(kind, is_chosen):
    held, errors = Counter(), []
    for seed in range(40):
        events = stream(kind, 3000, seed)
        sureness = events.scores.max(axis=1)
        chance = 0.08 + 1.5 * sureness * (1 - sureness) if is_chosen else 0.08
        report = audited(events, chance, seed, 0.5 if is_chosen else 1)
        shown = [name for name, ends in report.stream["intervals"].items() if ends]
        held.update({name: holds(report.stream, name) for name in shown})
        held["window"] += holds(report.window, LEADING[kind])
        errors.append([report.stream["metrics"][it][LEADING[kind]] for it in ("estimated", "true")])
        assert not report.notices
    assert len(held) >= 5
    assert min(held.values()) >= 36, held
    assert abs(np.diff(errors).mean()) < 0.01


@every_kind
def test_with_every_event_audited_the_estimate_is_the_truth(kind):
    report = audited(stream(kind, 1500), 1.0)
    for figures in report.stream, report.window:
        known = {name: it for name, it in figures["metrics"]["estimated"].items() if it is not None}
        assert known == pytest.approx(
            {it: figures["metrics"]["true"][it] for it in known}, abs=0.005
        )
        assert np.diff(figures["intervals"][LEADING[kind]]) == pytest.approx(0)


@every_kind
def test_audits_give_the_labels_errors_with_intervals(kind):
    events = stream(kind, 20_000)
    own, (seen, true) = audited(events, 0.1).own, events[3:5]
    if kind == "binary":
        pairs = [
            (own["noise"], "rho_pos", (seen < 0)[true > 0]),
            (own["noise"], "rho_neg", (seen > 0)[true < 0]),
        ]
    elif kind == "tags":
        pairs = [
            (own["labels"][it], "missing", ~seen[true[:, at], at]) for at, it in enumerate(NAMES)
        ]
        pairs += [
            (own["labels"][it], "spurious", ~true[seen[:, at], at]) for at, it in enumerate(NAMES)
        ]
    else:
        pairs = [(own["noise"], "rate", true != seen.T)]
        assert own["noise"]["matrix"]["pear"]["apple"] == pytest.approx(
            (seen[true == 0] == 1).mean(), abs=0.03
        )
    assert own["noise"]["source"] == "audited"
    for figures, key, is_wrong in pairs:
        low, high = figures[f"{key}_interval"]
        assert (
            low
            < min(figures[key], is_wrong.mean())
            <= max(figures[key], is_wrong.mean())
            < high
            < low + 0.2
        )


@every_kind
@pytest.mark.parametrize("picked", ["disagreements", "one prediction", "wrong labels"])
def test_audits_that_were_plainly_picked_are_no_evidence(kind, picked):
    events = stream(kind, 6000, by_rule=picked != "wrong labels")
    is_wrong = (events.majority != events.true).reshape(6000, -1).any(axis=1)
    chosen = {"disagreements": ~agrees(events), "one prediction": events.predicted[:, 0]}
    report = audited(events, 0.3 * chosen.get(picked, is_wrong), is_stated=False)
    assert report.stream["basis"] is report.stream["metrics"]["estimated"] is None
    assert report.own["noise"]["source"] is None
    assert report.evidence["set_aside"] > 100
    assert "audits_not_random" in codes(report)


def test_audits_of_only_the_highest_scores_in_each_quarter_are_no_evidence():
    events = stream("binary", 20_000, by_rule=False)
    scores = events.scores[:, 0]
    report = audited(
        events, 0.3 * ((scores > 0.99) | ((scores > 0.1) & (scores < 0.5))), is_stated=False
    )
    assert "audits_not_random" in codes(report)


@every_kind
def test_audits_that_favour_disagreements_and_cover_the_rest_are_reweighed(kind):
    held = 0
    for seed in range(10):
        events = stream(kind, 10_000, seed)
        report = audited(events, np.where(agrees(events), 0.04, 0.4), seed, is_stated=False)
        assert codes(report) == {"audits_reweighed"}
        held += holds(report.stream, LEADING[kind])
    assert held >= 9


@every_kind
def test_a_window_without_audits_has_no_estimate(kind):
    events = stream(kind, 6000)
    report = audited(events, np.where(events.events <= 5000, 0.1, 0.0))
    assert report.stream["basis"] == "audits"
    assert report.window["audits"] == 0
    assert report.window["basis"] is report.window["intervals"] is None


def test_rates_that_have_moved_are_those_of_the_windows_audits():
    events = stream("binary", 20_000, by_rule=False)
    seen = np.where(events.events > 18_000, events.seen, events.true)
    noise = audited(events._replace(seen=seen), 0.2, window=2000).own["noise"]
    assert noise["rho_pos"] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_rates_after_a_change_are_not_blended_with_those_before(kind):
    """The window's 50 audits are too few to show the change."""
    events, key = (
        stream(kind, 40_000, by_rule=False),
        {"binary": "rho_pos", "classes": "rate"}[kind],
    )
    is_mended = (events.events > 25_000) & (events.events % 3 > 0)
    events = events._replace(seen=np.where(is_mended, events.true, events.seen))
    found = [audited(events, 0.05, seed).own["noise"][f"{key}_interval"] for seed in range(20)]
    assert sum(low < 0.1 < high < 0.2 for low, high in found) >= 18


def test_rates_narrow_the_interval_only_while_audits_agree_with_them():
    def width(report):
        return np.diff(report.stream["intervals"]["accuracy"])[0]

    events = stream("binary", 40_000, by_rule=False)
    none, right, wrong = (
        audited(events, 0.02, noise=it) for it in (None, RATES, given((0.1, 0.1)))
    )
    assert (right.evidence["assumption"], wrong.evidence["assumption"]) == ("holds", "contradicted")
    assert width(right) < 0.92 * width(none)
    assert width(wrong) == width(none)


@pytest.mark.parametrize("by_rule", [False, True])
def test_only_class_conditional_noise_is_found_to_hold(by_rule):
    reports = (
        audited(stream("binary", 4000, it, by_rule), 0.1, it, noise=RATES) for it in range(20)
    )
    found = Counter(it.evidence["assumption"] for it in reports)
    assert found["holds" if by_rule else "contradicted"] == 0
    assert by_rule or found["holds"] >= 14


@pytest.mark.parametrize("chance", [0.0, 0.05], ids=["by rates", "by audits"])
def test_thresholds_are_close_to_the_truth_with_rare_positives(chance):
    events = stream("binary", 200_000, by_rule=bool(chance), share=0.05)
    report, scores, true = (
        audited(events, chance, noise=RATES, window=200_000),
        events.scores[:, 0],
        events.true > 0,
    )
    for row in report.own["thresholds"]:
        flagged = scores > row["threshold"]
        assert row["flagged"] == pytest.approx(flagged.mean(), abs=0.002)
        assert row["observed"]["recall"] == pytest.approx(
            flagged[events.seen > 0].mean(), abs=0.005
        )
        for name, value in ("precision", true[flagged].mean()), ("recall", flagged[true].mean()):
            assert row[name] == pytest.approx(value, abs=0.03)
            assert row["intervals"][name][0] - 0.005 <= value <= row["intervals"][name][1] + 0.005
    expected = metrics.average_precision_score(true, scores)
    assert report.stream["metrics"]["estimated"]["average_precision"] == pytest.approx(
        expected, abs=0.03
    )


def test_a_precision_near_1_lies_within_its_intervals():
    """The labels miss many positives, so that most sides of a threshold have hardly any audits."""
    events, held = stream("binary", 2000), Counter()
    scores, coins = events.scores[:, 0], np.random.default_rng(0).random((2, 2000))
    true = np.where((scores > 0.1) & (coins[0] > 0.005), 1, -1)
    events = events._replace(true=true, seen=np.where(coins[1] < 0.4, -1, true))
    for seed in range(20):
        for row in audited(events, 0.04, seed, window=2000).own["thresholds"]:
            low, high = row["intervals"]["precision"]
            held[row["threshold"]] += low <= np.mean(true[scores > row["threshold"]] > 0) <= high
    assert min(held.values()) >= 18, held


def test_a_tag_that_one_audit_finds_missing_is_not_accused():
    def fig(misses):
        events = stream("tags", 2000)
        true = events.true.copy()
        true[:, 3] = np.arange(2000) < 40
        seen = true.copy()
        seen[:misses, 3] = False
        events = events._replace(seen=seen, true=true)
        judge = audit(fed(evaluator("tags"), events), events.take(np.r_[:misses, 100:200]))
        return judge.report(solve=True).own["labels"]["fig"]

    assert fig(1)["missing"] is None and not is_dirty(fig(1))
    assert fig(3)["missing_interval"] == pytest.approx([0.01 ** (1 / 3), 1]) and is_dirty(fig(3))


def test_thresholds_describe_the_recent_model_and_claim_nothing_without_evidence():
    events = stream("binary", 6000)
    scores = np.where(events.events[:, None] > 4000, events.scores / 10, events.scores)
    report = audited(events._replace(scores=scores, predicted=scores > 0.5), 0.0)
    [half] = [row for row in report.own["thresholds"] if row["threshold"] == 0.5]
    assert half["observed"]["recall"] == 0
    assert {
        row[key] for row in report.own["thresholds"] for key in ("precision", "recall", "intervals")
    } == {None}


def test_events_scored_before_any_label_are_left_out_of_the_thresholds():
    events = stream("binary", 3000)
    late = events._replace(scores=np.where(events.events[:, None] <= 1000, 0.5, events.scores))
    tables = [
        audited(it, 1.0, window=3000).own["thresholds"] for it in (late, late.take(np.s_[1000:]))
    ]
    assert tables[0] == tables[1]
