"""The field that `--time` names, as Unix seconds."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from unflip.features.times import (
    DAYS,
    HOUR,
    NO_CLOCK,
    UNIX,
    WrittenTimes,
    clock_of,
    read_times,
    shows_day_first,
)
from unflip.options.declaring import mention
from unflip.options.fields import zone_named
from unflip.schema import Roles
from unflip.state import DeclaredState, Kept
from unflip.wording import listing
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block
from unflip_records.distinct import distinct
from unflip_records.errors import InputError
from unflip_records.records import Records
from unflip_records.values import MISSING_SPELLINGS

log = logging.getLogger("unflip")

TIME_FORMS = (
    f"Write times as 2026-12-25T09:30:00Z or as Unix time, or give {mention('time_format')} for a "
    f"date such as 03/04/2026, and {mention('time_zone')} for a zone such as CST"
)
# Hours ahead of UTC. CST, IST, BST and AST are left out, as each has several common meanings.
_ZONES = {
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "HST": -10,
    "AKST": -9,
    "AKDT": -8,
    "BRT": -3,
    "WAT": 1,
    "SAST": 2,
    "EAT": 3,
    "MSK": 3,
    "PKT": 5,
    "WIB": 7,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "UTC": 0,
    "GMT": 0,
}
_ZONE_NAME = re.compile(r":\d\d.*?\b(?:([A-Z]\w+/[\w/+-]+)|([A-Z]{3,4})\b)")
_PACKED_DIGITS = re.compile(r"(19|20)\d\d(0\d|1[012])[0-3]\d([0-2]\d[0-5]\d)(\d\d)?")
_EPOCH, _QUARTER_HOUR = datetime(1970, 1, 1), 900
_LONGEST_DAYS = 3653  # that a log's first records may span, and still count in days


class TimeReader(DeclaredState):
    """Reads one source's times. The first settle what numbers count, and a date's order."""

    clock: Kept[int]  # NO_CLOCK until it is settled
    day_first: Kept[bool | None]  # None if only dates that can be read one way are read

    def __init__(self, roles: Roles, format: str | None, zone: str | None) -> None:
        self._roles, self._format, self._zone = (
            roles,
            format or "",
            zone_named(zone) if zone else None,
        )
        self.clock, self.day_first = NO_CLOCK, None

    def settle(self, block: Block) -> bool:
        """Look at a block if the form of the times is still open. Say whether it is settled now."""
        if self.clock != NO_CLOCK:
            return True
        cells = self._given(block.records)
        if not len(cells):
            return False
        orders = [read_times(block.records, cells, UNIX, day_first=it) for it in (False, True)]
        first = int(np.isnan(np.fmin(orders[0].seconds, orders[1].seconds)).argmin())
        if "%" in self._format:
            self.day_first = self._format.find("%d") < self._format.find("%m")
        elif self._format in ("day-first", "month-first"):
            self.day_first = self._format == "day-first"
        elif orders[0].may_swap[first]:
            self.day_first = shows_day_first(block.records, cells)
            if self.day_first is None:
                return False
        self.clock = self._clock_of(block, cells[first:])
        return True

    def read(self, block: Block) -> Floats:
        """Each record's time in Unix seconds, or NaN. Refuses first dates that read two ways."""
        records = block.records
        cells = records.cells_of(self._roles.fields_of(records.fields)["time"])
        times = np.full(len(records), np.nan)
        if self.settle(block):
            times[records.rows_of(cells)] = self._seconds(records, cells)
            times[list(records.problems)] = np.nan
        elif len(given := self._given(records)):
            raise InputError(
                f"{_quoted(block, given[0])}, and no date shows whether the day or the month comes "
                f"first. Give {mention('time_format')} day-first or month-first."
            )
        return times

    def check(self, block: Block, times: Floats) -> None:
        """Refuse a log whose first records have no time that can be read."""
        records, name = block.records, self._roles.time[0]
        if records.tabular and not self._roles.fields_of(records.fields)["time"]:
            raise InputError(
                f"{block.source}: no column {name!r} for {mention('time')}. "
                f"Columns: {listing(records.fields)}."
            )
        if np.isnan(times).all() and len(cells := self._given(block.records)):
            fault = "no time" + f" of the form {self._format}" * ("%" in self._format)
            raise InputError(f"{_quoted(block, cells[0])}, which is {fault}. {TIME_FORMS}.")
        if self.clock == DAYS and not self._format and len(cells := self._given(records)):
            log.warning(
                "%s, which is read as a spreadsheet's day number. If it is seconds, give %s unix.",
                *(_quoted(block, cells[0]), mention("time_format")),
            )

    def has_times(self, block: Block) -> bool:
        return bool(len(self._given(block.records)))

    def form(self) -> dict[str, int]:
        """What is settled, for the field's calendar features."""
        return {"clock": self.clock or UNIX, "day_first": bool(self.day_first)}

    def _given(self, records: Records) -> Ints:
        cells = records.cells_of(self._roles.fields_of(records.fields)["time"])
        cells = cells[records.usable()[records.rows_of(cells)]]
        spellings, which = distinct(records, cells)
        is_given = np.array([it.lower() not in MISSING_SPELLINGS for it in spellings], np.bool_)
        return np.compress(is_given[which], cells)

    def _clock_of(self, block: Block, cells: Ints) -> int:
        """By the first time. Seconds since a log's start pass through the range of day numbers."""
        if self._format in ("days", "unix") or "%" in self._format:
            return DAYS if self._format == "days" else UNIX
        numbers = block.records.cells.number[cells]
        if _PACKED_DIGITS.fullmatch(block.records.spelling(cells[0])):
            raise InputError(
                f"{_quoted(block, cells[0])}, which may be a date and a time, or Unix time. Give "
                f"{mention('time_format')} with a pattern such as %Y%m%d%H%M%S, or unix."
            )
        clock = clock_of(float(numbers[0])) or UNIX
        leaps = clock == DAYS and np.nanmedian(np.abs(numbers - numbers[0])) > _LONGEST_DAYS / 2
        return UNIX if leaps else clock

    def _seconds(self, records: Records, cells: Ints) -> Floats:
        if "%" in self._format:
            spellings, which = distinct(records, cells)
            return np.array(list(map(self._by_pattern, spellings)), np.float64)[which]
        found = read_times(records, cells, self.clock, day_first=bool(self.day_first))
        if self.day_first is None and found.may_swap.any():
            other = read_times(records, cells, self.clock, day_first=True)
            is_open = np.abs(found.seconds - other.seconds) > 0
            pairs = zip(other, found, strict=True)
            found = WrittenTimes._make(np.where(np.isnan(found.seconds), *pair) for pair in pairs)
            found.seconds[is_open] = np.nan
        seconds, ahead, has_zone, _ = found
        for at in np.flatnonzero(np.isnan(ahead) & ~np.isnan(seconds)).tolist():
            ahead[at] = self._named_offset(records.spelling(cells[at]), seconds[at])
        if self._zone and (is_local := ~has_zone & ~np.isnan(seconds)).any():
            quarters, which = np.unique(seconds[is_local] // _QUARTER_HOUR, return_inverse=True)
            offsets = [_offset(self._zone, it * _QUARTER_HOUR) for it in quarters.tolist()]
            ahead[is_local] = np.array(offsets)[which]
        return seconds - ahead

    def _named_offset(self, spelling: str, seconds: float) -> float:
        """The seconds by which a time is ahead of UTC, from the name of its zone, or NaN."""
        named = _ZONE_NAME.search(spelling)
        place, short = named.groups() if named else (None, None)
        if place:
            with suppress(LookupError, ValueError, OSError):
                return _offset(ZoneInfo(place), seconds)
        if self._zone and not np.isnan(own := _offset(self._zone, seconds, short)):
            return own
        if short in _ZONES:
            return _ZONES[short] * HOUR
        return _offset(self._zone, seconds) if self._zone else np.nan

    def _by_pattern(self, spelling: str) -> float:
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(spelling, self._format)
            return time.replace(tzinfo=time.tzinfo or self._zone or UTC).timestamp()
        return np.nan


def _offset(zone: tzinfo, seconds: float, name: str | None = None) -> float:
    """How far `zone` is ahead of UTC at a time on its clock. NaN unless it then has `name`.

    Of an hour that comes twice, the first is meant, unless the name tells.
    """
    with suppress(OverflowError):
        for fold in 0, 1:
            time = (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone, fold=fold)
            if name in (None, time.tzname()):
                return (time.utcoffset() or timedelta()).total_seconds()
    return np.nan


def _quoted(block: Block, cell: int) -> str:
    row = int(block.records.rows_of(np.array([cell]))[0])
    return f"{block.where(row)}: {block.records.quote(cell)}"
