"""Dates and times as logs write them, read in compiled code."""

from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Bytes, Flags, Floats, Ints
from unflip_records.characters import (
    COLON,
    COMMA,
    LOWER_CASE_BIT,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    byte_at,
    is_digit,
)
from unflip_records.jit import compiled, inlined
from unflip_records.records import Cells, Records, writable

HOUR, DAY = 3600, 86_400
# How numbers tell the time: since 1970, as 20261225, or as the day numbers of a spreadsheet.
NO_CLOCK, UNIX, DIGITS, DAYS = range(4)
_SLASH, _LOWER_A, _LOWER_Z, _UPPER_A, _UPPER_Z = b"/azAZ"
_BRACKETS = tuple(b"([")
_LONGEST = 80  # bytes
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_AM, _PM, _UTC, _FILLER, _UNKNOWN = range(13, 18)  # what a word means, after the twelve months
_MEANINGS = {
    "t": _FILLER,
    **dict.fromkeys(("z", "utc", "gmt"), _UTC),
    "am": _AM,
    "pm": _PM,
    **{name[:n]: month for month, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)},
    **{name[:n]: _FILLER for name in _WEEKDAYS.split() for n in (3, 4, 9)},
    **dict.fromkeys(("at", "st", "nd", "rd", "th"), _FILLER),
}
_WORDS = np.array(
    [
        (sum((ord(letter) & 31) << 5 * at for at, letter in enumerate(word[::-1])), meaning)
        for word, meaning in _MEANINGS.items()
    ]
)


class WrittenTime(NamedTuple):
    """A time as it stood on the writer's own clock. What is not written is NaN."""

    day: float  # since 1970-01-01
    second: float  # of that day
    zone: float  # seconds ahead of UTC: 0 if none is written, NaN for a name such as CST
    may_swap: bool  # written like 03/04/2026, with the day first in some countries
    has_zone: bool


@inlined
def day_number(year: int, month: int, day: int) -> float:
    """Days since 1970-01-01, or NaN if there is no such date."""
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    length = 28 + is_leap if month == 2 else 30 + (month + month // 8) % 2
    if not (1 <= month <= 12 and 1 <= day <= length and 1000 <= year <= 9999):
        return np.nan
    year -= month <= 2  # counted from March, so that a leap day comes last
    in_year = (153 * ((month + 9) % 12) + 2) // 5 + day
    return float(365 * year + year // 4 - year // 100 + year // 400 + in_year - 719_469)


@inlined
def epoch_seconds(number: float) -> float:
    """A Unix time in seconds, milliseconds, microseconds or nanoseconds, told by its size."""
    size = abs(number)
    return number / (1.0 if size < 1e11 else 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9)


@inlined
def month_and_day(day: int) -> tuple[int, int]:
    """The inverse of `day_number`, but for the year."""
    of_era = (day + 719_468) % 146_097  # an era has 400 years
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    from_march = (5 * of_year + 2) // 153
    return (from_march + 2) % 12 + 1, of_year - (153 * from_march + 2) // 5 + 1


@inlined
def clock_of(number: float) -> int:
    """The clock, if any, by which `number` is a time of these decades."""
    if 1e9 <= epoch_seconds(number) < 2.2e9 and number < 1e19:
        return UNIX
    if 19e6 < number < 21e6 and 100 < number % 10_000 < 1232 and 1 <= number % 100 <= 31:
        return DIGITS
    return DAYS if 25_000 < number < 55_000 else NO_CLOCK


@inlined
def number_moment(number: float, clock: int) -> tuple[float, float]:
    """The day since 1970 and the second of that day, or NaN."""
    if clock == DIGITS and abs(number) < 1e8:
        return day_number(int(number) // 10_000, int(number) // 100 % 100, int(number) % 100), 0.0
    seconds = np.rint((number - 25_569) * DAY) if clock == DAYS else epoch_seconds(number)
    return (seconds // DAY, seconds % DAY) if abs(seconds) < 1e12 else (np.nan, np.nan)


@inlined
def _digits(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The whole number at `at`, and its end."""
    value = 0
    while at < end and is_digit(byte_at(text, at)):
        value, at = 10 * value + byte_at(text, at) - ZERO, at + 1
    return value, at


@inlined
def _word(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The meaning of the letters at `at`, and their end."""
    word = 0
    while at < end and _LOWER_A <= byte_at(text, at) | LOWER_CASE_BIT <= _LOWER_Z:
        word, at = word % 2**55 << 5 | byte_at(text, at) & 31, at + 1
    for index in range(len(_WORDS)):
        if _WORDS[index, 0] == word:
            return _WORDS[index, 1], at
    return _UNKNOWN, at


@inlined
def _clock(text: Bytes, at: int, end: int) -> tuple[float, int]:
    """The seconds in 9:30, 09:30:15.25, 093015 or 09, and their end."""
    seconds, unit = 0.0, HOUR
    while unit and at < end and is_digit(byte_at(text, at)):
        value, stop = _digits(text, at, min(at + 2, end))
        is_valid = value <= 24 if unit == HOUR else value <= 60 and stop == at + 2  # 16:9 is none
        seconds, unit, at = seconds + value * unit if is_valid else np.nan, unit // 60, stop
        at += unit > 0 and at + 1 < end and byte_at(text, at) == COLON
    if not unit and at + 1 < end and byte_at(text, at) in (POINT, COMMA):
        value, stop = _digits(text, at + 1, min(at + 10, end))
        seconds, at = seconds + value / 10.0 ** (stop - at - 1), stop
    return seconds, at


@inlined
def _date(parts: tuple[int, int, int], month: int, mark: int, day_first: bool) -> float:
    """The day that three numbers with `mark` between them give, or two and a month's name."""
    first, second, year = parts
    if month:
        day, year = (year, second) if second > 31 else (second, year)
    elif first > 31:
        year, month, day = parts
    else:
        month, day = (second, first) if day_first or mark == POINT else (first, second)
    if year < 100 and mark != POINT:  # 1.2.26 is more likely a version
        year += 2000 if year < 69 else 1900
    return day_number(year, month, day)


@inlined
def _names_zone(text: Bytes, at: int, end: int) -> bool:
    """Whether the rest is like Europe/Berlin, [Europe/Berlin] or (Central European Time)."""
    is_bracketed = byte_at(text, at) in _BRACKETS
    if at + 2 >= end or not _UPPER_A <= byte_at(text, at + is_bracketed) <= _UPPER_Z:
        return False
    stop = _word(text, at, end)[1]
    return is_bracketed or (stop < end and byte_at(text, stop) == _SLASH)


@inlined
def parse_time(text: Bytes, at: int, end: int, day_first: bool) -> WrittenTime:
    """ISO 8601, the forms of mail, web servers and spreadsheets, or a time of day alone."""
    nothing, has_zone = WrittenTime(np.nan, np.nan, np.nan, False, False), False
    parts, count, month, mark, clock, zone, has_clock = (0, 0, 0), 0, 0, 0, np.nan, 0.0, False
    if end - at > _LONGEST:
        return nothing
    while at < end:
        byte = byte_at(text, at)
        if is_digit(byte):
            value, stop = _digits(text, at, min(at + 9, end))
            after = byte_at(text, stop) if stop < end else 0
            is_dated = count + (month > 0) == 3
            if not has_clock and (is_dated or (after == COLON and stop - at <= 2)):
                (clock, stop), has_clock = _clock(text, at, end), True
            elif stop - at == 8 and count == 0:
                parts, count, mark = (value // 10_000, value // 100 % 100, value % 100), 3, MINUS
            elif is_dated or stop - at > 4:
                return nothing
            else:
                parts, count, mark = (parts[1], parts[2], value), count + 1, mark or after
            at = stop
        elif has_clock and byte in (PLUS, MINUS):
            zone, at = _clock(text, at + 1, end)
            zone, has_zone = zone if byte == PLUS else -zone, True
        elif byte in (SPACE, COMMA, MINUS, _SLASH, POINT, COLON):
            at += 1
        elif has_clock and count + (month > 0) == 3 and _names_zone(text, at, end):
            at, zone, has_zone = end, zone if has_zone else np.nan, True
        else:
            meaning, stop = _word(text, at, end)
            if meaning <= 12 and not month:
                month = meaning
            elif meaning in (_AM, _PM):
                clock = clock % (12 * HOUR) + 12 * HOUR * (meaning == _PM)
            elif meaning == _UNKNOWN and has_clock and 3 <= stop - at <= 4:
                zone, has_zone = zone if has_zone else np.nan, True
            elif meaning == _UTC:
                has_zone = True
            elif meaning != _FILLER:
                return nothing
            at = stop
    if not (count or month):
        return WrittenTime(np.nan, clock, zone, False, has_zone)
    is_whole = count + (month > 0) == 3 and (month > 0 or mark in (MINUS, _SLASH, POINT))
    day = _date(parts, month, mark, day_first) if is_whole else np.nan
    may_swap = is_whole and not month and parts[0] <= 31 and mark != POINT
    if day != day or (has_clock and clock != clock):
        return WrittenTime(np.nan, np.nan, np.nan, may_swap, False)
    return WrittenTime(day, clock, zone, may_swap, has_zone)


@compiled
def _read_times(cells: Cells, at: Ints, clock: int, day_first: bool, out: Floats) -> None:
    for index, cell in enumerate(at):
        number, zone, may_swap, has_zone = cells.number[cell], 0.0, False, False
        if number == number:
            has_zone = clock == UNIX or clock_of(number) == UNIX
            day, second = number_moment(number, UNIX if has_zone else clock)
        else:
            moment = parse_time(cells.text, cells.begin[cell] + 0, cells.end[cell] + 0, day_first)
            day, second, zone, may_swap, has_zone = moment
        out[0, index] = day * DAY + (second if second == second else 0.0)
        out[1, index], out[2, index], out[3, index] = zone, has_zone, may_swap


class WrittenTimes(NamedTuple):
    """The times in some cells, as they stood on their writers' clocks."""

    seconds: Floats  # since 1970 on that clock, or NaN where there is no date
    zone: Floats  # as in `WrittenTime`
    has_zone: Flags
    may_swap: Flags


def read_times(records: Records, cells: Ints, clock: int, *, day_first: bool) -> WrittenTimes:
    """The times in `cells`, as a timestamp feature reads them. `clock` is that of their numbers."""
    found = np.empty((4, len(cells)))
    _read_times(records.cells, cells, clock, day_first, found)
    return WrittenTimes(found[0], found[1], found[2] > 0, found[3] > 0)


def shows_day_first(records: Records, cells: Ints) -> bool | None:
    """Whether dates such as 03/04/2026 have the day first. None if the others here do not tell."""
    orders = (read_times(records, cells, UNIX, day_first=it) for it in (False, True))
    month_first, day_first = (np.count_nonzero(~np.isnan(it.seconds)) for it in orders)
    return None if month_first == day_first else bool(day_first > month_first)


def is_time(spelling: str) -> bool:
    """Whether some text is a date or a time of day."""
    text = spelling[:100].encode()
    return any(
        not np.isnan(parse_time(writable(text), 0, len(text), first)[:2]).all()
        for first in (False, True)
    )
