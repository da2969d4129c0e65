"""Waits and merges in a log's own time."""

import random

import pytest

from tests.logs import changed, event, label, lines_of, orders, tagged, without, write
from unflip import load
from unflip.engine.job import Job

HOUR, DAY, START = 3600, 86400, 1_764_547_200  # a Monday
ROWS = changed(orders(480), at=lambda row: START + (row["id"] - 1) * HOUR)
LAGS = [random.Random(row["id"]).randrange(96) * HOUR for row in ROWS]
EVENTS = list(map(event, ROWS))
LABELS = sorted(
    ({**label(row), "at": row["at"] + lag} for row, lag in zip(ROWS, LAGS, strict=True)),
    key=lambda record: record["at"],
)
RUN = "--state", "state", "--listen", "off"


def in_order(events, labels):
    return sorted([*events, *labels], key=lambda record: record["at"])


def untimed(records):
    return [without(record, "at") for record in records]


def scores(cli, *arguments):
    summary = cli.replay(*arguments, "--predictions", "p.jsonl")
    return [line["probability"] for line in lines_of("p.jsonl")], summary


def test_two_files_merge_in_time_order_under_their_own_names(cli):
    renamed = [{"id": 0, "order": it["id"], "on": it["at"], "label": it["label"]} for it in LABELS]
    sources = write("e.csv", EVENTS), "--labels", write("l.csv", renamed)
    names = "--time", "at", "--label-id", "order", "--label-time", "on"
    found, summary = scores(cli, *sources, *names)
    assert found == scores(cli, write("one.jsonl", in_order(EVENTS, LABELS)), *names[:2])[0]
    assert summary["late_labels"]["joined"] == len(ROWS)
    assert summary["clock"] == {
        "time": LABELS[-1]["at"],
        "start": START,
        "out_of_order": 0,
        "missing": 0,
        "far_ahead": 0,
    }


def test_a_wait_counts_in_the_logs_time(cli):
    log = write("a.jsonl", in_order(EVENTS, LABELS))
    late = cli.replay(log, "--time", "at", "--max-wait", "2d")["late_labels"]
    assert late["joined"] == sum(lag <= 2 * DAY for lag in LAGS) < len(ROWS)


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_delay_gives_each_label_when_it_would_have_come(cli, is_apart):
    due = [{**label(row), "at": row["at"] + 3 * DAY - 1} for row in ROWS]
    expected, _ = scores(cli, write("late.jsonl", in_order(EVENTS, due)), "--time", "at")
    log = write("a.jsonl", in_order(EVENTS, [{**label(r), "at": r["at"] + 9} for r in ROWS]))
    log = log if is_apart else write("b.csv", ROWS)
    assert scores(cli, log, "--time", "at", "--delay", "3d")[0] == expected


def test_a_replay_never_reads_the_wall_clock(cli, monkeypatch):
    monkeypatch.delattr(Job, "pass_time")
    log = write("a.jsonl", untimed(in_order(EVENTS, LABELS)))
    printed = cli("replay", log, "--max-wait", "0s", "--json")
    assert '"dropped_events": 0' in printed.out.replace('":0', '": 0')
    assert "--time" in printed.err


def test_wrong_times_are_counted_and_end_no_wait(cli):
    events = [dict(it) for it in EVENTS]
    events[50]["at"], events[60]["at"], events[70]["at"] = "9999-12-31", None, START
    sources = write("e.jsonl", events), "--labels", write("l.jsonl", LABELS)
    summary = cli.replay(*sources, "--time", "at", "--max-wait", "5d")
    counts = [summary["clock"][name] for name in ("far_ahead", "missing", "out_of_order")]
    assert (counts, summary["late_labels"]["joined"]) == ([1, 1, 1], len(ROWS))


@pytest.mark.parametrize("timing", [(), ("--time", "at", "--max-wait", "3d")])
def test_two_files_resume_within_their_blocks(cli, timing):
    sources = write("e.csv", EVENTS), "--labels", write("l.jsonl", LABELS), *timing
    expected, whole = scores(cli, *sources)
    for stop in (1, 130, 131, 555, 2000):
        found = cli.json("run", *sources, *RUN, "--predictions", "q.jsonl", "--max-events", stop)
    assert [line["probability"] for line in lines_of("q.jsonl")] == expected
    for key in "late_labels", "label_buffer", "clock", "periods", "outcomes":
        assert found[key] == whole[key]
    assert load("state").predict_one(EVENTS[0]) is not None


def test_labels_without_times_take_turns(cli):
    labels = write("l.csv", untimed(LABELS))
    sources = write("e.csv", EVENTS), "--labels", labels, "--max-wait", 90
    assert "--label-time" in cli("replay", *sources, "--time", "at").err
    late = cli.replay(*sources, "--time", "at")["late_labels"]
    assert late == cli.replay(*sources)["late_labels"] and 0 < late["joined"] < len(ROWS)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (("--delay", "3d"), "--time"),
        (("--time", "when"), "'when'"),
        (("--time", "city"), "no time"),
        (("--label-id", "order"), "--labels"),
        (("--labels", "a.csv", "--label-id", "order"), "'order'"),
        (("--label-memory", "lots"), "4GiB"),
    ],
)
def test_what_cannot_work_is_refused_by_name(cli, options, named):
    assert named in cli.refusal("replay", write("a.csv", ROWS[:20]), *options)


@pytest.mark.parametrize(("step", "days", "unit"), [(HOUR, 1, "day"), (DAY, 7, "week")])
def test_a_late_label_counts_for_the_period_of_its_event(cli, step, days, unit):
    rows = changed(ROWS, at=lambda row: START + (row["id"] - 1) * step)
    periods = scores(cli, write("a.csv", rows), "--time", "at", "--delay", "2d")[1]["periods"]
    hits = [it["prediction"] == r["label"] for it, r in zip(lines_of("p.jsonl"), rows, strict=True)]
    size = days * DAY // step
    expected = [hits[first : first + size] for first in range(0, len(hits), size)]
    assert (periods["unit"], periods["rows"][0]["date"]) == (unit, "2025-12-01")
    assert [(it["events"], it["observed"]["accuracy"]) for it in periods["rows"]] == [
        (len(it), sum(it) / len(it)) for it in expected
    ]


def test_one_period_of_label_sets_has_the_figures_of_the_whole(cli):
    rows = changed(tagged(), at=lambda row: START + row["id"], true_label=lambda row: row["label"])
    summary = cli.replay(write("a.jsonl", rows), "--time", "at", "--delay", "9s")
    (period,) = summary["periods"]["rows"]
    assert period["observed"]["f1"] == pytest.approx(summary["metrics"]["observed"]["micro_f1"])
    assert period["true"] == period["observed"]
