"""Labels that arrive apart from their events."""

import random

import pytest

from tests.logs import changed, delayed, event, label, lines_of, orders, tagged, without, write
from unflip import AutoClassifier
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip_records.blocks import Block
from unflip_records.objects import from_objects

ROWS = orders(600)


def test_a_late_label_is_judged_by_the_prediction_made_at_the_time(cli):
    summary = cli.replay(write("a.jsonl", delayed(ROWS, 40)), "--predictions", "p.jsonl")
    model, expected = AutoClassifier(), []
    for record in delayed(ROWS, 40):
        features = without(ROWS[record["id"] - 1], "id", "label")
        if "label" in record:
            model.learn_one(features, record["label"])
        else:
            expected.append(model.predict_one(features))
    assert [line["prediction"] for line in lines_of("p.jsonl")] == expected
    hits = sum(predicted == row["label"] for predicted, row in zip(expected, ROWS, strict=True))
    assert summary["metrics"]["observed"]["accuracy"] == pytest.approx(hits / len(ROWS))
    assert summary["outcomes"] == {
        "learned": 600,
        "unlabelled": 0,
        "rejected": 0,
        "tombstone": 0,
        "label_only": 600,
    }


@pytest.mark.parametrize("rows", [ROWS, tagged()], ids=["binary", "multilabel"])
def test_delay_simulates_the_wait_and_an_early_label_needs_none(cli, rows):
    write("whole.jsonl", rows)
    late, early = (cli.replay(write("a.jsonl", delayed(rows, delay))) for delay in (25, -25))
    assert (
        late["metrics"] == cli.replay("whole.jsonl", "--delay", 25)["metrics"] != early["metrics"]
    )
    assert early["metrics"] == cli.replay("whole.jsonl")["metrics"]


@pytest.mark.parametrize(("rows", "labels"), [(ROWS, "labels.csv"), (tagged(), "labels.jsonl")])
def test_labels_can_come_from_a_second_source_in_any_order(cli, rows, labels):
    shuffled = random.Random(0).sample(rows, len(rows))
    write(
        labels,
        [{**label(row), "reviewer": "ann"} for row in shuffled]
        + [{"id": None, "label": rows[0]["label"]}],
    )
    summary = cli.replay(write("events.csv", list(map(event, rows))), "--labels", labels)
    assert (summary["learned"], summary["late_labels"]["joined"], summary["rejected"]) == (
        len(rows),
        len(rows),
        1,
    )


def test_a_table_can_hold_its_own_late_labels(cli):
    blank = dict.fromkeys(ROWS[0], "")
    found = cli.replay(write("a.csv", [{**blank, **record} for record in delayed(ROWS, 5)]))
    assert found["metrics"] == cli.replay(write("a.jsonl", delayed(ROWS, 5)))["metrics"]


def test_what_comes_twice_is_counted_and_learned_once(cli):
    one, two, three = ROWS[:3]
    records = [
        event(one),
        event(one),
        label(one),
        label(one),
        event(one),
        label(two),
        label(two),
        event(two),
        event(three),
    ]
    summary = cli.replay(write("a.jsonl", records))
    assert (summary["learned"], summary["unlabelled"], summary["outcomes"]["label_only"]) == (
        2,
        3,
        4,
    )
    counts = {name: count for name, count in summary["late_labels"].items() if count}
    assert counts == {
        "waiting_events": 1,
        "joined": 2,
        "duplicate_events": 2,
        "duplicate_labels": 2,
    }


@pytest.mark.parametrize("bound", ["--label-buffer", "--max-wait"])
def test_the_buffer_is_bounded_and_counts_what_it_drops(cli, bound):
    summary = cli.replay(write("a.jsonl", delayed(ROWS, 50)), bound, 20)
    late = summary["late_labels"]
    assert late["dropped_events"] == summary["unlabelled"] >= 579
    assert late["dropped_labels"] + late["waiting_labels"] + late["joined"] == 600
    assert late["dropped_labels"] > 500


def test_events_expire_by_running_time():
    job = Job(Settings(max_wait="10m"))
    for row, seconds in zip(ROWS, (400, 199, 2), strict=False):
        job.process(Block(from_objects([event(row)]), "test", {}, str, {}))
        job.pass_time(seconds)
    assert (job.join.report()["dropped_events"], job.join.report()["waiting_events"]) == (1, 2)


def test_unlabelled_as_negative_equals_writing_the_zeros(cli):
    positives = changed(ROWS, label=lambda row: row["label"] or "")
    found = cli.replay(write("a.csv", positives), "--unlabelled-as-negative")
    assert found["metrics"] == cli.replay(write("b.csv", ROWS))["metrics"]


def test_with_late_positives_every_event_is_judged_equally_late(cli):
    records = [record for record in delayed(ROWS, 10) if record.get("label") != 0]
    found = cli.replay(write("a.jsonl", records), "--unlabelled-as-negative", "--max-wait", 30)
    coverage = found["coverage"]
    judged = ROWS[coverage["before_learning"] : -31]
    assert (coverage["waiting"], coverage["judged"]) == (31, len(judged))
    assert found["trivial"]["positive_labels"] == sum(row["label"] for row in judged)


def test_a_short_file_of_positives_may_run_far_ahead_of_its_events(cli):
    rows = orders(4000)
    write("positives.jsonl", [label(row) for row in rows if row["label"] and row["id"] % 4 == 0])
    options = "--labels", "positives.jsonl", "--unlabelled-as-negative"
    late = cli.replay(write("a.jsonl", list(map(event, rows))), *options)["late_labels"]
    assert (late["joined"], late["dropped_labels"]) == (len(lines_of("positives.jsonl")), 0)


def test_an_id_that_names_many_events_takes_no_label_from_another(cli):
    panel = changed(
        ROWS, id=lambda r: r["id"] // 10, label=lambda r: r["label"] if r["id"] % 3 else ""
    )
    summary = cli.replay(write("a.csv", panel))
    assert (summary["learned"], summary["late_labels"]["joined"]) == (400, 0)
    assert any("--ignore id" in warning for warning in summary["warnings"])


def test_a_labelled_row_with_empty_features_is_an_event(cli):
    rows = [{"id": n, "text": "" if n % 50 == 7 else "a b c", "label": n % 2} for n in range(200)]
    assert cli.replay(write("a.csv", rows))["learned"] == 200
