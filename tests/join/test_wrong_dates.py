"""One wrong date costs its own record and is named. A real pause moves the clock."""

import json

import numpy as np
import pytest

from tests.join.test_time import DAY, HOUR, RUN, START, in_order, scores
from tests.logs import changed, event, label, lines_of, orders, without, write
from unflip import Engine
from unflip.join.clock import Clock

COUNT, LAG, YEAR = 300, 630, 365 * DAY
TIMED = "--time", "at", "--max-wait", "1h"


def log(pause=0, count=COUNT):
    """An event a minute, with a pause after half of them. Each label is ten events late."""
    at = START + 60 * np.arange(count) + pause * (np.arange(count) >= count // 2)
    rows = changed(orders(count), at=lambda row: int(at[row["id"] - 1]))
    return list(map(event, rows)), [{**label(row), "at": row["at"] + LAG} for row in rows]


def misdated(records, number, lead):
    return [{**it, "at": it["at"] + lead * (it["id"] == number)} for it in records]


def sources(events, labels, is_apart, number=0, lead=0):
    """The event with this number gets a wrong date, and keeps its place in its file."""
    if is_apart:
        return write("e.csv", misdated(events, number, lead)), "--labels", write("l.csv", labels)
    records = in_order(events, labels)
    return (
        write("e.jsonl", [*(misdated([it], number, lead * (len(it) > 3))[0] for it in records)]),
    )


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("lead", [2 * HOUR, 300 * DAY, 10 * YEAR, -10 * YEAR])
@pytest.mark.parametrize("number", [1, 2, 3, 4, 150, COUNT])
def test_a_wrong_date_ends_no_other_wait_and_is_named(cli, number, lead, is_apart):
    events, labels = log()
    clean = cli.replay(*sources(events, labels, is_apart), *TIMED)
    found, summary = scores(cli, *sources(events, labels, is_apart, number, lead), *TIMED)
    lost = COUNT - summary["late_labels"]["joined"]
    assert lost <= ((number <= 2 and lead < 0) or (number == COUNT and is_apart))
    assert summary["clock"]["time"] == clean["clock"]["time"] or number == COUNT
    assert summary["clock"]["start"] == START + 60 * (number == 1)
    if not lost and not is_apart:  # With no limit to the wait, the clock plays no part.
        assert found == scores(cli, "e.jsonl", "--time", "at")[0]
    named = [it for it in summary["warnings"] if "is dated" in str(it)]
    if (number, lead, is_apart) != (COUNT, 2 * HOUR, True):  # The log's last record may be right.
        assert len(named) == 1 and f"id {number})" in str(named) and "e." in str(named)
        assert summary["clock"]["far_ahead" if lead > 0 else "out_of_order"] == 1
    assert not [it for it in clean["warnings"] if "is dated" in str(it)]


@pytest.mark.parametrize("number", [1, 150])
def test_delayed_labels_come_on_time_around_a_wrong_date(cli, number):
    rows = changed(orders(COUNT), at=lambda row: START + 60 * row["id"])
    given = write("a.csv", misdated(rows, number, 300 * DAY)), "--time", "at"
    expected, _ = scores(cli, *given, "--delay", 9)
    found, summary = scores(cli, *given, "--delay", "10m")
    # Only the event itself, and the one at which its label was due, are scored a label short.
    assert set(np.flatnonzero(np.not_equal(found, expected)) + 1) <= {number, number + 10}
    assert summary["learned"] == COUNT


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("pause", [5 * HOUR, 300 * DAY, 10 * YEAR])
def test_a_real_pause_moves_the_clock_and_loses_no_later_event(cli, pause, is_apart):
    events, labels = log(pause)
    labels = [it for it in labels if it["id"] != 140]
    summary = cli.replay(*sources(events, labels, is_apart), *TIMED)
    late, clock = summary["late_labels"], summary["clock"]
    assert (late["joined"], late["dropped_events"], late["waiting_events"]) == (COUNT - 1, 1, 0)
    assert (clock["time"], clock["far_ahead"], clock["out_of_order"]) == (labels[-1]["at"], 0, 0)


def test_a_label_that_ends_a_pause_is_too_late_for_its_event(cli):
    events, labels = log(5 * HOUR)
    labels[0]["at"] = events[COUNT // 2]["at"] - 1
    late = cli.replay(write("a.jsonl", in_order(events, labels)), *TIMED)["late_labels"]
    assert (late["joined"], late["dropped_events"], late["dropped_labels"]) == (COUNT - 1, 1, 1)


def test_a_sparse_source_of_labels_gives_none_before_its_time(cli):
    events, labels = log()
    labels = [it for it in labels if not 20 < it["id"] < 200]
    expected, _ = scores(cli, *sources(events, labels, False), *TIMED)
    found, summary = scores(cli, *sources(events, labels, True), *TIMED)
    assert found == expected and summary["clock"]["far_ahead"] == 0


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("number", [1, 16, 22])
def test_a_run_may_stop_while_a_date_is_in_doubt(cli, number, is_apart):
    given = *sources(*log(100 * DAY, count=40), is_apart, number, 300 * DAY), *TIMED
    expected, whole = scores(cli, *given)
    for stop in (1, 2, 3, 21, 22, 23, 41, 42, 43, 44, 45, 46, 2000):
        found = cli.json("run", *given, *RUN, "--predictions", "q.jsonl", "--max-events", stop)
    assert [line["probability"] for line in lines_of("q.jsonl")] == expected
    assert (found["late_labels"], found["clock"]) == (whole["late_labels"], whole["clock"])
    assert whole["clock"]["far_ahead"] == 1
    assert f"id {number})" in str(found["warnings"])


@pytest.mark.parametrize("options", [{"max_wait": "20m"}, {"delay": "5m"}], ids=str)
def test_block_boundaries_change_nothing(options):
    events, labels = log(100 * DAY, count=60)
    records = in_order(events, labels)
    for place, lead in (0, YEAR), (30, DAY), (31, -YEAR), (61, YEAR), (90, 3 * HOUR):
        records[place] = {**records[place], "at": records[place]["at"] + lead}
    records[62] = without(records[62], "at")

    def figures(size):
        engine = Engine(time="at", trees="off", **options)
        for first in range(0, len(records), size):
            engine.process(records[first : first + size])
        return [engine.summary()[key] for key in ("late_labels", "clock", "metrics")]

    assert figures(1) == figures(7) == figures(len(records))


@pytest.mark.parametrize("seed", range(20))
def test_the_clock_of_a_bursty_log_is_its_latest_right_time(seed):
    """Gaps span seconds to months, and the clock is stored and restored at random places."""
    chance = np.random.default_rng(seed)
    times = START + np.cumsum(np.round(chance.lognormal(3, 3.5, 400)))
    times[-150:] = times[-151] + np.arange(150)
    wrong, given = chance.integers(1, 390), times.copy()
    given[wrong] += 5000 * YEAR
    whole, clock, ticks = Clock(), Clock(), []
    for rows in np.split(np.arange(400), np.sort(chance.integers(0, 400, 60))):
        state, clock = json.loads(json.dumps(clock.state(), allow_nan=False)), Clock()
        clock.restore(state)
        ticks.append(clock.advance(given[rows], rows))
    assert np.array_equal(np.concatenate(ticks), whole.advance(given))
    assert (np.concatenate(ticks)["clock"] <= times).all() and clock.time == times[-1]
    assert [it.split()[0] for it in clock.wrong_dates()] == [str(wrong)]
