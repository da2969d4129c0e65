"""Dates and times, against the standard library's."""

import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from unflip.features.times import unix_seconds
from unflip_records.objects import from_objects


def seconds(values, **options):
    records = from_objects({"t": value} for value in values)
    return unix_seconds(records, records.cells_of([0]), **options)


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
    assert np.isnan(seconds(["01/02/1970"])).all()
    assert seconds(["01/02/1970"], day_first=True).tolist() == [31 * 86_400]
    assert seconds(["01/02/1970"], day_first=False).tolist() == [86_400]


def test_what_is_no_instant_is_nan():
    values = ["", None, "soon", "2026-02-29", "2026-01-01 25:00", "1.2.26", "10.0.0.1", "10:30"]
    values += ["2026-01-01 10:00 CST", "Marketing 1 2020", "2026-01", "555-12-3456", "inf", "é"]
    assert np.isnan(seconds(values, day_first=True)).all()
