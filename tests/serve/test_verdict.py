"""The one verdict, on snapshots with known figures."""

import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.serve.snapshots import (
    binary_summary,
    classes_summary,
    multilabel_summary,
    shift,
    snapshot_of,
    with_window,
)
from unflip.report.figures import dirtiest_labels, headlines, worst_labellers
from unflip.report.findings import verdict_on_log
from unflip.serve.liveness import Checkup, every_finding, verdict_at

ROOT = Path(__file__).parents[2]
NOW = time.time()
USUAL = binary_summary()
GUESSING = {"accuracy": 0.6, "positive_share": 0.4, "beaten": False}
RARE = {"accuracy": 0.99, "positive_share": 0.01, "beaten": True}
UNVERIFIED = {"metrics": USUAL["metrics"] | {"estimated": None}, "intervals": None}
UNIDENTIFIED = with_window(USUAL | UNVERIFIED | {"basis": "estimated rates"}, **UNVERIFIED)


def judged(summary=USUAL, activity=(), age=0, **health):
    busy = {"started": NOW - 9000, "last_record": NOW, "last_label": NOW, **dict(activity)}
    snapshot = snapshot_of(summary, 1, busy, **{"checkpoint_time": NOW} | health)
    return verdict_at(Checkup(replace(snapshot, time=NOW - age), NOW, 120))


def flagging_nothing(auc):
    metrics = {"observed": {"accuracy": 0.99, "recall": 0.0, "auc": auc}, "estimated": None}
    figures = {"metrics": metrics, "intervals": None, "trivial": RARE | {"beaten": False}}
    return with_window(USUAL | figures, **figures)


def estimated(accuracy, low, high):
    return {
        "metrics": {"estimated": {"accuracy": accuracy}, "observed": {"accuracy": 0.7}},
        "intervals": {"accuracy": [low, high]},
    }


FALLEN, POOR = estimated(0.7, 0.65, 0.75), estimated(0.55, 0.52, 0.58)
TRULY_POOR = USUAL["metrics"] | {"true": {"accuracy": 0.77}}
BLOCKED = {"basis": None, "coverage": {"withheld": "blocked"}}
SILENCE = {"events": 49_500, "longest_before": 40}
TROUBLE = [
    ("source_down", {"connected": False}, "disconnected"),
    ("output_down", {"outputs_down": ("suspects",), "age": 600}, "write the suspects"),
    ("rejecting", {"rejecting": True}, "Nearly every"),
    ("stalled", {"age": 600}, "for 10 min"),
    ("silent", {"activity": {"last_record": NOW - 180}}, "come for 3 min"),
    ("no_labels", {"activity": {"last_label": NOW - 7300}}, "2 h with no label"),
    ("no_labels", {"summary": USUAL | {"since_last_label": SILENCE}}, "49,500 events in a row"),
    ("rejects", {"activity": {"recent_events": 100, "recent_rejected": 20}}, "20.0% of recent"),
    ("behind", {"lag": {"0": 10**6}}, "1,000,000 records behind"),
    ("lost_records", {"lost_offsets": 9, "activity": {"last_loss": NOW}}, "9 offsets"),
    ("lost_records", {"summary": USUAL | {"gaps": 1}, "activity": {"last_loss": NOW}}, "1 gap,"),
    ("unsaved", {"checkpoint_time": NOW - 1200}, "for 20 min"),
    ("drift", {"activity": {"last_alarms": {"rho_pos": NOW - 600}}}, "flip rate of positives"),
    ("drift", {"summary": USUAL | {"drift": {"active": {"quality": True}}}}, "quality fell"),
    ("missing_field", {"summary": USUAL | {"shifts": [shift("missing")]}}, "in 1.0% of events"),
    ("rescaled_field", {"summary": USUAL | {"shifts": [shift("rescaled")]}}, "0.01 times"),
    ("not_identified", {"summary": UNIDENTIFIED}, "not identified"),
    ("quality_drop", {"summary": with_window(USUAL, **FALLEN)}, "fallen to 70.0%"),
    ("below_trivial", {"summary": with_window(USUAL | POOR, **POOR)}, "gets 60.0%"),
    ("uncertain", {"summary": USUAL | estimated(0.9, 0.7, 1.0)}, "from 70.0% to 100.0%"),
    ("refuted", {"summary": USUAL | {"metrics": TRULY_POOR}}, "give accuracy 77.0%"),
    ("outcomes_hidden", {"summary": USUAL | BLOCKED}, "Blocked events hide"),
    ("low_recall", {"summary": flagging_nothing(auc=0.9)}, "finds 0.0%"),
    ("no_skill", {"summary": flagging_nothing(auc=0.5)}, "no better than guessing"),
    ("no_skill", {"summary": with_window(USUAL, trivial=GUESSING)}, "no better than guessing"),
    ("no_skill", {"summary": with_window(classes_summary(), trivial=GUESSING)}, "guessing"),
    (
        "no_skill",
        {"summary": with_window(multilabel_summary(), trivial={"beaten": False})},
        "ranking the tags",
    ),
]


@pytest.mark.parametrize(("name", "case", "said"), TROUBLE, ids=[case[0] for case in TROUBLE])
def test_each_kind_of_trouble_is_named_alone(name, case, said):
    verdict = judged(**case)
    [finding] = [finding for finding in verdict.findings if finding.severity != "note"]
    assert (finding.name, verdict.level) == (name, every_finding()[name])
    assert said in finding.text


WELL = {
    "binary": {},
    "a usual silence": {
        "summary": USUAL | {"since_last_label": SILENCE | {"longest_before": 30_000}}
    },
    "a backlog that shrinks": {"lag": {"0": 10**6}, "activity": {"recent_lag_change": -1}},
    "an old alarm": {"activity": {"last_alarms": {"rho_pos": NOW - 1000}}},
    "an old loss": {"lost_offsets": 9, "activity": {"last_loss": NOW - 4000}},
    "audits where the rates are unknown": {"summary": USUAL | {"noise": {"identified": False}}},
    "a window with few of a rare class": {
        "summary": with_window(
            USUAL | {"trivial": RARE}, trivial=RARE | {"beaten": False}, intervals=None
        )
    },
    "accuracy given up for a budget": {
        "summary": with_window(USUAL | POOR | {"decision": {"flag_share": 0.1}}, **POOR)
    },
}


@pytest.mark.parametrize("case", WELL.values(), ids=WELL)
def test_a_job_that_is_well_is_healthy(case):
    assert judged(**case).title == "Healthy"


@pytest.mark.parametrize(
    "summary", [UNIDENTIFIED | {"basis": None}, classes_summary(), multilabel_summary()]
)
def test_without_evidence_quality_is_unverified(summary):
    verdict = judged(summary)
    assert (verdict.level, verdict.title) == ("waiting", "Quality unverified")
    assert "unaudited" in [finding.name for finding in verdict.findings]


def test_health_is_not_claimed_before_skill_can_be_seen():
    assert judged(with_window(USUAL | {"learned": 90}, events=90)).level == "waiting"
    assert judged(with_window(USUAL | {"learned": 0}, events=0)).title == "Waiting for labels"


def test_a_log_is_judged_on_all_its_rejects():
    assert verdict_on_log(USUAL).level == "good"
    assert verdict_on_log(USUAL | {"rejected": 2000}).findings[0].name == "rejects"


def test_every_finding_that_changes_the_verdict_has_a_case_an_alert_and_a_line_in_the_docs():
    grave = {name for name, severity in every_finding().items() if severity != "note"}
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    assert {case[0] for case in TROUBLE} == grave
    assert grave <= set(re.findall(r'finding="(\w+)"', rules)) <= set(every_finding())
    docs = (ROOT / "docs/metrics.md").read_text()
    assert [name for name in every_finding() if f"| `{name}` |" not in docs] == []


def test_a_rare_class_leads_with_precision_and_recall():
    leading = headlines(USUAL | {"trivial": RARE}, recent=True)
    assert [figure.metric for figure in leading] == ["precision", "recall"]


def test_rates_that_are_not_identified_make_no_headline():
    [figure] = headlines(UNIDENTIFIED, recent=True)
    assert (figure.basis, figure.value, figure.interval) == ("observed", 0.7, None)


def test_a_rare_tag_that_is_mostly_missing_stands_above_a_common_one():
    labels = {
        "common": {"positives": 5000, "noise": 0.05, "missing": 0.1, "spurious": 0.0},
        "rare": {"positives": 60, "noise": 0.01, "missing": 0.69, "spurious": 0.0},
    }
    assert [name for name, _ in dirtiest_labels({"labels": labels}, 2)] == ["rare", "common"]


def test_a_labeller_with_few_votes_is_not_called_the_worst():
    summary = classes_summary(labellers=["good", "poor", "new"])
    summary["labellers"]["new"] |= {"accuracy": 0.3, "votes": 3}
    assert [name for name, _ in worst_labellers(summary, 3)] == ["poor", "good", "new"]
