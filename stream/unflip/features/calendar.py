"""What a timestamp gives to learn from: the hour, the weekday and the like."""

import numpy as np
from numpy.typing import NDArray

from unflip.features.cell_loop import AS_CATEGORY, AS_LEVEL, AS_TIME, Readings, put
from unflip.features.hashes import CALENDAR, Key, category_key, extended
from unflip.features.times import HOUR, month_and_day, number_moment, parse_time
from unflip_records.jit import compiled, inlined
from unflip_records.records import Cells
from unflip_records.splitmix import finished

_PARTS = (
    "hour",
    "day",
    *(f"hour={hour}" for hour in range(24)),
    *(f"time={part}" for part in ("night", "morning", "afternoon", "evening")),
    *(f"weekday={day}" for day in ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")),
    *(f"month={month}" for month in range(1, 13)),
    "weekday",
)
# Places in _PARTS, which saved models hold in their keys. 1970 began on a Thursday.
_HOUR, _DAY, _HOURS, _TIMES, _WEEKDAYS, _MONTHS, _WEEKDAY = 0, 1, 2, 26, 30, 37, 49
_MOST_PARTS = 7
# Most timestamps say nothing about the label. Small values make a linear model slow to believe
# otherwise, and are all the same to trees.
_PRESENT = 0.35


@inlined
def _part_key(field: Key, part: int) -> Key:
    return finished(extended(finished(extended(field, CALENDAR)), part))


@compiled
def _spell_out(
    cells: Cells, fields: NDArray[np.void], learn: bool, given: Readings, out: Readings
) -> None:
    count, items = 0, out.items
    for row in range(len(given.starts) - 1):
        for item in given.items[given.starts[row] : given.starts[row + 1]]:
            key, cell = item["key"], item["cell"] + 0
            if item["form"] != AS_TIME:
                count = put(items, count, key, item["value"], cell, item["form"] + 0)
                continue
            field, begin, end = (
                fields[cells.field[cell]],
                cells.begin[cell] + 0,
                cells.end[cell] + 0,
            )
            if item["value"] == item["value"]:
                day, second = number_moment(item["value"], field["clock"])
            else:
                day, second = _written_moment(cells, begin, end, field, learn)
                if day != day and second != second:  # such as "never"
                    key = category_key(key, np.nan, cells.text, begin, end)[0]
                    count = put(items, count, key, 1.0, cell, AS_CATEGORY)
            field["has_hours"] |= learn and second > 0  # a date is often written as its midnight
            if second > 0 or (second == 0 and field["has_hours"]):
                hour = int(second) // HOUR % 24
                count = put(items, count, _part_key(key, _HOUR), (hour - 12) / 64, cell, AS_LEVEL)
                for part in _HOURS + hour, _TIMES + hour // 6:
                    count = put(items, count, _part_key(key, part), _PRESENT, cell, AS_CATEGORY)
            if day == day:
                month, of_month = month_and_day(int(day))
                count = put(
                    items, count, _part_key(key, _DAY), (of_month - 16) / 64, cell, AS_LEVEL
                )
                from_monday = (int(day) + 3) % 7
                count = put(
                    items, count, _part_key(key, _WEEKDAY), from_monday / 64, cell, AS_LEVEL
                )
                for part in _WEEKDAYS + int(day) % 7, _MONTHS + month - 1:
                    count = put(items, count, _part_key(key, part), _PRESENT, cell, AS_CATEGORY)
        out.starts[row + 1] = count


@inlined
def _written_moment(
    cells: Cells, begin: int, end: int, field: np.void, learn: bool
) -> tuple[float, float]:
    """A date that can only be read the other way round turns its field's order of day and month."""
    for day_first in field["day_first"], not field["day_first"]:
        moment = parse_time(cells.text, begin, end, day_first)
        if moment.day == moment.day or moment.second == moment.second:
            field["day_first"] = day_first if learn else field["day_first"]
            return moment.day, moment.second
    field["strays"] += learn
    return np.nan, np.nan


def with_calendar(
    cells: Cells, fields: NDArray[np.void], given: Readings, times: int, *, learn: bool
) -> Readings:
    """`given`, with the parts of each time in its place."""
    room = len(given.items) + _MOST_PARTS * times
    out = Readings(given.dense, np.zeros_like(given.starts), np.empty(room, given.items.dtype))
    _spell_out(cells, fields, learn, given, out)
    return out._replace(items=out.items[: out.starts[-1]])


def part_names(field: Key) -> dict[int, str]:
    """The name of each of a field's calendar features, by its key."""
    with np.errstate(over="ignore"):
        keys = _part_key(field, np.arange(len(_PARTS)))  # type: ignore[arg-type]
    return dict(zip(keys.tolist(), _PARTS, strict=True))  # type: ignore[call-overload]
