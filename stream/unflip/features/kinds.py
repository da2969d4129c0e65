"""How a field is read, and the evidence that decides it.

A field gets its kind from the user, its source, or its first value. Its name only breaks a tie, and
later values can overrule it, one event at a time, so that nothing depends on where a block ends.
"""

import re
from enum import IntEnum

import numpy as np

from unflip.features.hashes import Key
from unflip.features.times import NO_CLOCK, UNIX, clock_of, is_time
from unflip.schema import Role
from unflip_records.arrays import Indices
from unflip_records.jit import inlined


class Kind(IntEnum):
    """How a field is read. Checkpoints store these numbers."""

    UNSEEN = 0  # no value yet
    OPEN = 1  # numbers are numbers and strings are categories
    NUMBER = 2
    CATEGORY = 3
    TEXT = 4
    PROSE = 5  # like OPEN, but its strings are text
    UNIQUE = 6  # looks like an id; left out unless its values start to repeat
    REPEATED_ID = 7  # a category, even where its values are numbers
    COUNTER = 8
    TIMESTAMP = 9
    RESERVED = 10  # a label, the id, ignored on request, or a field with another such role


UNSEEN, OPEN, NUMBER, CATEGORY, TEXT, PROSE, UNIQUE, REPEATED_ID, *_ = map(int, Kind)
COUNTER, TIMESTAMP = int(Kind.COUNTER), int(Kind.TIMESTAMP)
NOT_DENSE = -1

FIELD = np.dtype(
    [
        ("key", np.uint64),
        ("kind", np.int32),
        ("column", np.int32),  # in the dense part, or NOT_DENSE
        ("numbers", np.int64),  # values so far
        ("strings", np.int64),
        ("repeats", np.int64),  # values that had been seen shortly before
        ("steps", np.int32),  # whole numbers that were one more than the last
        ("instants", np.int32),  # Unix times that were no earlier than the last
        ("rises", np.int64),
        ("falls", np.int64),
        ("strays", np.int64),  # values of a timestamp that were no plausible time
        ("last", np.float64),
        ("listed", np.bool_),
        ("coded", np.bool_),  # its whole numbers may be codes or amounts, and are read as both
        ("clock", np.int8),  # how its numbers tell the time, if it gives calendar features
        ("doubted", np.bool_),  # only its name says that it is a timestamp
        ("day_first", np.bool_),
        ("has_hours", np.bool_),
        ("plain", np.bool_),  # gives no calendar features or phrases, as in format 1
        ("former", np.int8),  # its kind, were it not reserved
    ],
    align=True,
)
RECENT_VALUES = 1 << 16
RUN_OF_NUMBERS = 50
PROBATION = 1000  # strings, after which a field that never repeated itself is an id

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)|^(index|idx|unnamed: 0|__index_level_\d__))$|[a-z](Id|ID)$"
)
_CODE_NAME = re.compile(r"(^|[\W_])(zip|postcode|zipcode|code|mcc)$", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_TIME_NAME = re.compile(r"time|date|epoch|created|updated|(^|[\W_])(ts|at|dt|day)($|[\W_])", re.I)
_BY_ROLE = {
    None: Kind.UNSEEN,
    "text": Kind.TEXT,
    "categorical": Kind.CATEGORY,
    "numeric": Kind.NUMBER,
    "time": Kind.TIMESTAMP,
}


def declared_kind(role: Role | None) -> Kind:
    return _BY_ROLE.get(role, Kind.RESERVED)


def first_reading(name: str, spelling: str, number: float, declared: str | None) -> dict[str, int]:
    """What the first value and the source's type say of a field, as entries of its FIELD."""
    if declared == "category":
        return {"kind": CATEGORY}
    if number != number and is_time(spelling):
        return {"kind": TIMESTAMP, "clock": UNIX}
    is_whole = number.is_integer()
    if _UUID.fullmatch(spelling) or (_ID_NAME.search(name) and (is_whole or number != number)):
        return {"kind": UNIQUE, "coded": is_whole}
    if not declared and clock_of(number) != NO_CLOCK and _TIME_NAME.search(name):
        return {"kind": TIMESTAMP, "clock": clock_of(number), "doubted": True}
    is_code = _CODE_NAME.search(name) or re.fullmatch(r"0\d\d+", spelling)
    return {"kind": OPEN, "coded": bool(is_whole and is_code and not declared)}


@inlined
def reads_as_number(field: np.void, number: float) -> bool:
    """Among mostly strings, a whole number is one more code: "4711" beside "a3f9"."""
    if field["kind"] == NUMBER:
        return number == number
    leeway = 2 if abs(number) < np.inf else -1  # "12e45678" is a code, and no infinite value
    mostly_numbers = field["strings"] <= max(field["numbers"] + leeway, 0)
    is_guessed = field["kind"] in (OPEN, PROSE)
    return bool(is_guessed and number == number and (mostly_numbers or number != np.floor(number)))


@inlined
def note_number(field: np.void, number: float, guess: bool) -> None:
    """Count a number, and notice a field that starts with a run of row numbers or times."""
    field["numbers"] += 1
    field["coded"] &= number == np.floor(number)
    if field["doubted"]:
        _note_doubted_time(field, number)
    elif guess and field["kind"] == OPEN and field["numbers"] <= RUN_OF_NUMBERS:
        field["steps"] += field["numbers"] == 1 or number - field["last"] == 1
        field["instants"] += clock_of(number) == UNIX and number >= field["last"]
        field["rises"] += number > field["last"]
        field["last"] = number
        if field["steps"] == RUN_OF_NUMBERS and not field["listed"]:
            field["kind"] = UNIQUE if field["coded"] else COUNTER
        elif field["instants"] == RUN_OF_NUMBERS and field["rises"] > 1 and not field["listed"]:
            field["kind"], field["clock"] = TIMESTAMP, NO_CLOCK if field["plain"] else UNIX


@inlined
def _note_doubted_time(field: np.void, number: float) -> None:
    """Times out of order are numbers too. Those that leap by many years are only numbers."""
    last = field["last"] or number
    is_stray = clock_of(number) != field["clock"] or abs(number - last) > 0.08 * last
    field["strays"] += is_stray
    field["falls"] += is_stray or number < last
    field["rises"] += number > last and not is_stray
    field["last"] = number if clock_of(number) == field["clock"] else last
    if 3 * field["falls"] > field["rises"]:
        field["kind"] = OPEN if field["kind"] == TIMESTAMP else field["kind"]
    if 3 * field["strays"] > field["numbers"] + 1 and field["kind"] != TIMESTAMP:
        field["clock"], field["doubted"] = NO_CLOCK, False


@inlined
def comes_again(key: Key, recent: Indices) -> bool:
    """Whether a value was noted shortly before. Note it."""
    place, mark = key & np.uint64(RECENT_VALUES - 1), np.int32(key >> np.uint64(33))
    before, recent[place] = recent[place], mark
    return bool(before == mark)


@inlined
def note_category(field: np.void, key: Key, number: float, recent: Indices) -> None:
    """Count a category, and tell ids from categories and amounts."""
    field["numbers"] += number == number
    field["strings"] += number != number
    if field["kind"] == OPEN and field["strings"] <= PROBATION:
        field["repeats"] += comes_again(key, recent)
        if field["strings"] == PROBATION and field["repeats"] == 0:
            field["kind"] = UNIQUE
    elif field["kind"] == UNIQUE:
        field["repeats"] += comes_again(key, recent)
        if field["repeats"] >= 3 and 50 * field["repeats"] >= field["numbers"] + field["strings"]:
            field["kind"] = REPEATED_ID
    if field["coded"] and number > np.floor(number):
        field["kind"], field["coded"] = OPEN, False
