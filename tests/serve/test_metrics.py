import re
from pathlib import Path

import pytest

from tests.evaluation.streams import every_kind
from tests.evaluation.test_evidence import ruled, summary_of
from tests.serve.clients import check_call, program, samples
from tests.serve.snapshots import (
    MARKUP,
    binary_summary,
    classes_summary,
    multilabel_summary,
    snapshot_of,
    with_segments,
)
from unflip.serve.liveness import Checkup
from unflip.serve.metrics import MAX_PARTITIONS, render_ages, render_figures, render_scrape
from unflip.serve.predict import Predictor
from unflip.serve.ranked_metrics import MAX_CLASSES_IN_MATRIX, MAX_NAMES

DOCS = Path(__file__).parents[2] / "docs"


def exposition(summary, **health):
    snapshot = snapshot_of(summary, **health)
    moment, requests = Checkup(snapshot, snapshot.time, 120), Predictor(list).registry.collect()
    return (render_figures(snapshot) + render_scrape(moment, requests)).decode()


def scrape(summary, **health):
    return samples(exposition(summary, **health))


def test_each_figure_is_exported_under_its_labels():
    expected = {
        ("unflip_read_events_total",): 10_000,
        ("unflip_events_total", "tombstone"): 3,
        ("unflip_rejected_events_total", "malformed"): 5,
        ("unflip_quality", "observed", "accuracy", "stream"): 0.7,
        ("unflip_quality", "estimated", "accuracy", "stream"): 0.9,
        ("unflip_quality", "estimated", "accuracy", "window"): 0.91,
        ("unflip_quality_interval", "low", "accuracy", "stream"): 0.88,
        ("unflip_quality_interval", "high", "accuracy", "window"): 0.95,
        ("unflip_regret", "certificate"): 99,
        ("unflip_regret_per_event", "window"): 0.002,
        ("unflip_noise_rate", "rho_pos"): 0.3,
        ("unflip_noise_rate_interval", "high", "rho_neg"): 0.12,
        ("unflip_noise_info", "estimated"): 1,
        ("unflip_noise_identified",): 1,
        ("unflip_audits_total",): 12,
        ("unflip_drift_alarms_total", "rho_pos"): 1,
        ("unflip_drift_active", "rho_pos"): 0,
        ("unflip_late_waiting", "event"): 40,
        ("unflip_late_duplicates_total", "label"): 4,
        ("unflip_feature_slots",): 31,
        ("unflip_lag_events",): 12,
        ("unflip_partition_lag_events", "1"): 7,
        ("unflip_source_up",): 0,
        ("unflip_rejecting",): 1,
        ("unflip_lost_offsets_total",): 9,
        ("unflip_verdict",): 3,
        ("unflip_finding", "source_down", "bad"): 1,
        ("unflip_finding", "no_skill", "warn"): 0,
        ("unflip_headline", "estimated", "accuracy", "window"): 0.91,
        ("unflip_headline_trivial", "estimated", "accuracy", "window"): 0.6,
        ("unflip_basis_info", "audits"): 1,
        ("unflip_audits_to_halve",): 480,
        ("unflip_at_threshold", "recall", "0.75"): 0.65,
        ("unflip_feature_importance", "text:…"): 0.3,
    }
    health = {"lag": {"0": 5, "1": 7}, "connected": False, "rejecting": True, "lost_offsets": 9}
    found = scrape(binary_summary(), **health)
    assert {series: found.get(series) for series in expected} == expected


def test_a_figure_that_is_not_known_is_absent():
    text = exposition(binary_summary(thresholds=None), events_per_second=None)
    unknown = ['"bound"', '"exact"', '"true"', '"test"', '"precision"', "checkpoint", "_lag_"]
    assert [word for word in [*unknown, "events_per_second"] if word in text] == []
    assert "unflip_noise_rate" not in exposition(multilabel_summary())


def test_no_counter_falls_when_a_late_label_arrives():
    before = binary_summary()
    after = binary_summary(events=before["events"] + 1)
    for outcome, change in {"unlabelled": -1, "learned": 1, "label_only": 1}.items():
        after["outcomes"][outcome] += change
    after["late_labels"]["waiting_events"] -= 1
    old, new = scrape(before), scrape(after)
    assert all(new[series] >= old[series] for series in old if series[0].endswith("_total"))
    settled = sum(value for series, value in new.items() if series[0] == "unflip_events_total")
    assert settled + new["unflip_late_waiting", "event"] == after["events"]


def test_latency_buckets_are_cumulative():
    found = scrape(binary_summary(), latency_counts=(2, 0, 3, *[0] * 9, 1), latency_sum=20.0)
    buckets = [
        found["unflip_batch_latency_seconds_bucket", le] for le in ("0.001", "0.005", "10.0")
    ]
    assert buckets == [2, 5, 5]
    assert found["unflip_batch_latency_seconds_count",] == 6
    assert found["unflip_batch_latency_seconds_sum",] == 20


def test_ages_keep_growing_while_the_snapshot_stays_the_same():
    snapshot = snapshot_of(binary_summary(), checkpoint_time=1000.0)
    found = samples(render_ages(snapshot, snapshot.time + 90).decode())
    assert found["unflip_snapshot_age_seconds",] == pytest.approx(90)
    assert found["unflip_checkpoint_age_seconds",] == pytest.approx(snapshot.time + 90 - 1000)


def test_only_the_dirtiest_labels_and_the_latest_partitions_get_series():
    names = [str(number) for number in range(1000)]
    found = scrape(multilabel_summary(names), lag={name: int(name) for name in names})

    def labelled(metric):
        return {series[1] for series in found if series[0] == metric}

    assert labelled("unflip_label_noise_share") == set(names[-MAX_NAMES:])
    assert labelled("unflip_partition_lag_events") == set(names[-MAX_PARTITIONS:])
    assert found["unflip_labels",] == 1000
    assert found["unflip_lag_events",] == sum(range(1000))
    assert len(found) < 1000


def test_only_the_commonest_classes_and_the_worst_labellers_get_series():
    names = [str(number) for number in range(1000)]
    found = scrape(classes_summary(names, labellers=names))
    by_name = {name: {key[1:] for key in found if key[0] == name} for name, *_ in found}
    assert by_name["unflip_class_labels_total"] == {(name,) for name in names[:MAX_NAMES]}
    assert by_name["unflip_labeller_votes_total"] == {(name,) for name in names[-MAX_NAMES:]}
    assert len(by_name["unflip_noise_matrix"]) <= MAX_CLASSES_IN_MATRIX**2
    assert found["unflip_noise_matrix", "0", "1"] == 0.2  # seen, then true
    assert len(found) < 1000


def test_the_matrix_has_the_most_confused_pair_however_rare():
    names = [str(number) for number in range(40)]
    summary = classes_summary(names)
    summary["noise"]["matrix"]["38"] = {"38": 0.4, "30": 0.6}
    summary["by_class"]["38"]["labels"] = 10
    assert scrape(summary)["unflip_noise_matrix", "30", "38"] == 0.6


@every_kind
def test_without_evidence_no_gauge_claims_an_estimate(kind):
    rows, options = ruled(kind, 1500)
    claims = 'basis="estimated"', "_interval", "noise_rate", "noise_matrix", "_share{label"

    def claimed(**more):
        lines = exposition(summary_of(rows, **options, **more)).splitlines()
        return [it for it in claims if any(it in line for line in lines if line[0] != "#")]

    assert claimed() == []
    assert claimed(simulate_audits=0.1)[:2] == list(claims[:2])


def test_a_name_labels_every_series_and_changes_nothing_else():
    def series(name):
        lines = exposition(binary_summary(name=name)).splitlines()
        return [line.rpartition(" ")[0] for line in lines if not line.startswith("#")]

    plain, named = series(None), series("fraud")
    assert all('model="fraud"' in line for line in named)
    label = r'\{model="fraud"\}|model="fraud",|,model="fraud"'
    assert [re.sub(label, "", line) for line in named] == plain


def test_any_label_name_survives_a_scrape_and_promtool():
    text = exposition(multilabel_summary([MARKUP, "猫", "", "\ud800"]))
    assert samples(text)["unflip_label_positives_total", MARKUP] == 13
    check_call(program("promtool"), "check", "metrics", stdin=text)


def test_segments_shifts_causes_and_confidences_are_exported():
    expected = {
        ("unflip_weak_segment_share", "labels", "card"): 0.1,
        ("unflip_field_shift", "size", "missing"): 1,
        ("unflip_drift_cause", "missing", "size", "quality"): 1,
        ("unflip_segment_label_errors", "language", MARKUP): 0.41,
        ("unflip_at_confidence", "0.9", "decided", "window"): 0.5,
        ("unflip_at_confidence_interval", "0.9", "low", "stream"): 0.93,
    }
    found = scrape(with_segments(classes_summary()))
    assert {key: found.get(key) for key in expected} == expected


def test_the_docs_list_exactly_the_exported_names():
    health = {"lag": {"0": 0}, "checkpoint_time": 0.0}
    timed = binary_summary(
        delays={"unit": "seconds", "median": 60.0},
        coverage={"judged": 10, "withheld": None},
        clock={"time": 0.0, "missing": 0},
        changes=[{"kind": "start", "time": 0.0}],
        decision={"threshold": 0.5, "flag_share": 0.1},
    )
    text = "".join(
        exposition(summary, **health)
        for summary in (with_segments(timed), classes_summary(), multilabel_summary())
    )
    tables = (DOCS / "metrics.md").read_text().partition("## Prometheus metrics")[2]
    first_cells = re.findall(r"^\|([^|]+)\|", tables, re.MULTILINE)
    documented = re.findall(r"unflip_\w+", "".join(first_cells))
    assert set(documented) == set(re.findall(r"# TYPE (\w+)", text))
