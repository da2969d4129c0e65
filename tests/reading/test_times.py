"""Dates and times, against the standard library's."""

import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.logs import changed, outcome, same, write
from unflip.join.times import TimeReader
from unflip.schema import Roles
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.objects import from_objects


def seconds(values, format=None, zone=None):
    block = Block(from_objects({"t": value} for value in values), "log", {}, str, {})
    return TimeReader(Roles(time=("t",)), format, zone).read(block)


def moments(zone):
    chance = random.Random(0)
    return [
        datetime.fromtimestamp(chance.randrange(2 * 10**8, 3 * 10**9), zone) for _ in range(300)
    ]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S%z",
        "%Y-%m-%d %H:%M:%S.%f %z",
        "%Y%m%dT%H%M%S%z",
        "%a, %d %b %Y %H:%M:%S %z",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %H:%M:%S %z %Y",
        "%A, %B %d, %Y at %I:%M:%S %p GMT%z",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M:%S UTC",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
    ],
)
def test_common_forms_give_their_unix_time(form):
    times = moments(timezone(-timedelta(hours=3, minutes=30)) if "%z" in form else UTC)
    assert seconds([t.strftime(form) for t in times]).tolist() == [t.timestamp() for t in times]


def test_fractions_zones_dates_and_units():
    values = ["2023-11-15T03:43:20.5+05:30", *(1_700_000_000.5 * 1000**n for n in range(4))]
    assert seconds(values) == pytest.approx([1_700_000_000.5] * 5, abs=1e-6)
    assert seconds(["1970-01-03", "Jan 2nd, 1970", 17]).tolist() == [172_800, 86_400, 17]


def test_the_order_of_day_and_month_is_not_guessed():
    with pytest.raises(InputError, match="--time-format day-first"):
        seconds(["01/02/1970"])
    assert seconds(["01/02/1970"], "day-first").tolist() == [31 * 86_400]
    assert seconds(["01/02/1970"], "month-first").tolist() == [86_400]
    stray = seconds(["1970-01-02", "01/02/1970", "13/01/1970"])
    np.testing.assert_array_equal(stray, [86_400, np.nan, 12 * 86_400])


@pytest.mark.parametrize(
    ("place", "form", "options"),
    [
        ("Europe/Berlin", "%Y-%m-%d %H:%M:%S %Z", {}),
        ("America/Los_Angeles", "%a %b %d %H:%M:%S %Z %Y", {}),
        ("Asia/Kolkata", "%Y-%m-%d %H:%M:%S Asia/Kolkata", {}),
        ("Europe/London", "%Y-%m-%dT%H:%M:%S%z[Europe/London]", {}),
        ("Europe/Berlin", "%a %b %d %Y %H:%M:%S GMT%z (Central European Standard Time)", {}),
        ("America/Chicago", "%Y-%m-%d %I:%M:%S %p %Z", {"zone": "America/Chicago"}),
        ("Asia/Shanghai", "%Y-%m-%d %H:%M:%S %Z", {"zone": "Asia/Shanghai"}),
        ("America/Chicago", "%Y-%m-%d %H:%M:%S", {"zone": "America/Chicago"}),
        ("UTC", "%Y-%m-%dT%H:%M:%SZ", {"zone": "America/Chicago"}),
        ("Asia/Kolkata", "%Y%m%d%H%M%S", {"zone": "+05:30", "format": "%Y%m%d%H%M%S"}),
    ],
)
def test_zones_by_name(place, form, options):
    times = moments(ZoneInfo(place))
    found = seconds([it.strftime(form) for it in times], **options)
    assert found.tolist() == [it.timestamp() for it in times]


def test_numbers_are_days_or_seconds_as_the_first_ones_show():
    assert seconds([25_569.5, 25_570]).tolist() == [43_200, 86_400]
    assert seconds([19_700_102]).tolist() == [86_400]
    for counted in [0, 30_000, 60_000], [30_000, 40_000, 50_000]:
        assert seconds(counted).tolist() == counted
    assert seconds([25_570], "unix").tolist() == [25_570]
    with pytest.raises(InputError, match="--time-format"):
        seconds([20261225220956])


START, EXCEL = datetime(2026, 3, 1, 8), datetime(1899, 12, 30)


def log_of(hours):
    times = (START + timedelta(hours=hours * n) for n in range(700))
    return [{"at": it, "x": n % 7, "label": int(it.weekday() > 3)} for n, it in enumerate(times)]


TIMED = "--time", "at", "--delay", "1d"


@pytest.mark.parametrize(
    ("written", "hours", "options"),
    [
        (lambda it: round((it - EXCEL) / timedelta(days=1), 6), 4, TIMED),
        (lambda it: it.strftime("%d/%m/%Y %H:%M"), 0.5, TIMED),
        (lambda it: it.strftime("%d/%m/%Y %H:%M"), 0.25, (*TIMED, "--time-format", "day-first")),
        (lambda it: it.strftime("%d/%m/%Y %H:%M"), 4, ()),
    ],
    ids=["days", "settled late", "named", "a feature"],
)
def test_a_log_gives_the_result_of_its_iso_twin(cli, written, hours, options):
    rows = log_of(hours)
    twin = cli.replay(write("a.csv", rows), *options[:4])
    found = cli.replay(write("b.csv", changed(rows, at=lambda row: written(row["at"]))), *options)
    assert outcome(found) == same(twin)
    assert found["clock"] == twin["clock"]


@pytest.mark.parametrize(
    ("form", "option"), [("%d/%m/%Y %H:%M", "--time-format"), ("%F %T CST", "--time-zone")]
)
def test_a_time_with_two_meanings_is_refused_with_the_option(cli, form, option):
    rows = changed(log_of(0.25), at=lambda row: row["at"].strftime(form))
    assert option in cli.refusal("replay", write("a.csv", rows), *TIMED)
    assert "needs --time" in cli.refusal("replay", "a.csv", "--time-zone", "UTC")


def test_a_resumed_job_keeps_the_order_that_its_first_dates_showed(cli):
    rows = changed(log_of(4)[75:], at=lambda row: row["at"].strftime("%d/%m/%Y %H:%M"))
    cli("run", write("a.csv", rows[:120]), "--time", "at", "--state", "state")
    resumed = cli.json("run", write("a.csv", rows[:150]), "--state", "state")
    assert resumed["clock"] == cli.replay("a.csv", "--time", "at")["clock"]


def test_what_is_no_instant_is_nan():
    values = ["", None, "soon", "2026-02-29", "2026-01-01 25:00", "1.2.26", "10.0.0.1", "10:30"]
    values += ["2026-01-01 10:00 CST", "Marketing 1 2020", "2026-01", "555-12-3456", "inf", "é"]
    assert np.isnan(seconds(values, "day-first")).all()
