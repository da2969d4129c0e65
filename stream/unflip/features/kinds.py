"""How a field is read, and the evidence that decides it.

A field gets its kind from the user, or from its name and first value. Later values can change it,
one event at a time, so that the outcome never depends on where a block ends.
"""

import re
from enum import IntEnum

import numpy as np

from unflip.features.hashing import Key
from unflip.schema import Role
from unflip_records.arrays import Indices
from unflip_records.jit import inlined


class Kind(IntEnum):
    """Checkpoints store these numbers."""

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
    RESERVED = 10  # a label, the id, or ignored on request


UNSEEN, OPEN, NUMBER, CATEGORY, TEXT, PROSE, UNIQUE, REPEATED_ID, *_ = map(int, Kind)
COUNTER, TIMESTAMP = int(Kind.COUNTER), int(Kind.TIMESTAMP)
FIRST_UNUSED = COUNTER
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
        ("rises", np.int32),
        ("last", np.float64),
        ("listed", np.bool_),
    ],
    align=True,
)
RECENT_VALUES = 1 << 16
_RUN_OF_NUMBERS = 50
PROBATION = 1000  # strings, after which a field that never repeated itself is an id

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)|^(index|idx|unnamed: 0|__index_level_\d__))$|[a-z](Id|ID)$"
)
_CODE_NAME = re.compile(r"(^|[\W_])(zip|postcode|zipcode|code|mcc)$", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_TIME_NAME = re.compile(r"(?i:time|date|epoch|created|updated|(^|[\W_])(ts|at|dt)($|[\W_]))")
_DATE_NAME = re.compile(r"(^|[\W_])(date|day)($|[\W_])", re.I)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d{8}(?=T)"
    rf"|(\w{{3,9}},? )?(\d\d?[-/ ]{_MONTH}[-/ ]|{_MONTH} +\d\d?,? )\d\d(\d\d)?"
)
_CLOCK = r"\d\d?:?\d\d(:?\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[a-z]{3,4}|[-+]\d\d:?\d*)?"
_TIMESTAMP = re.compile(rf"({_DATE})(,?[T :]{_CLOCK})?|\d\d:\d\d:\d\d(\.\d+)?", re.I)


def declared_kind(role: Role | None) -> Kind:
    by_role = {
        None: Kind.UNSEEN,
        "text": Kind.TEXT,
        "categorical": Kind.CATEGORY,
        "numeric": Kind.NUMBER,
    }
    return by_role.get(role, Kind.RESERVED)


def first_kind(name: str, spelling: str, number: float, *, guess: bool) -> Kind:
    """The kind of a field that the user said nothing about, from its first value."""
    is_string = number != number
    if is_string and _TIMESTAMP.fullmatch(spelling):
        return Kind.TIMESTAMP
    if not (guess or is_string):
        return Kind.OPEN
    if _UUID.fullmatch(spelling) or (_ID_NAME.search(name) and (is_string or number.is_integer())):
        return Kind.UNIQUE
    if number.is_integer() and (_CODE_NAME.search(name) or re.fullmatch(r"0\d\d+", spelling)):
        return Kind.CATEGORY
    is_instant = any(low <= number < high for low, high in _INSTANTS) or 19e6 < number < 21e6
    # 20261225, or the day number that a spreadsheet gives a date.
    is_day = (19e6 < number < 21e6 or 25_000 < number < 55_000) and _DATE_NAME.search(name)
    return Kind.TIMESTAMP if is_day or (is_instant and _TIME_NAME.search(name)) else Kind.OPEN


# The years 2001 to 2039 in seconds, milliseconds, microseconds and nanoseconds since 1970.
_INSTANTS = tuple((1e9 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9))


@inlined
def is_settled_column(field: np.void) -> bool:
    """The common case, which needs none of the tests below."""
    is_settled = field["numbers"] > field["strings"] + _RUN_OF_NUMBERS
    return bool(is_settled & (field["column"] != NOT_DENSE) & (field["kind"] <= NUMBER))


@inlined
def is_settled_category(field: np.void) -> bool:
    """Whether a string of one word is a category here, and can change nothing but the count."""
    is_past_probation = (field["kind"] == OPEN) & (field["strings"] > PROBATION)
    return bool(is_past_probation | (field["kind"] == CATEGORY) | (field["kind"] == REPEATED_ID))


@inlined
def reads_as_number(field: np.void, number: float) -> bool:
    """Among mostly strings, a whole number is one more code: "4711" beside "a3f9"."""
    if field["kind"] == NUMBER:
        return number == number
    leeway = 2 if abs(number) < np.inf else -1  # "12e45678" is a code, and no infinite value
    mostly_numbers = field["strings"] <= max(field["numbers"] + leeway, 0)
    is_fraction = number == number and number != np.floor(number)
    is_guessed = field["kind"] in (OPEN, PROSE)
    return bool(is_guessed and number == number and (mostly_numbers or is_fraction))


@inlined
def may_turn_prose(field: np.void, guess: bool) -> bool:
    """The library's short cuts do not count numbers, so there one is enough to rule it out."""
    return bool(field["kind"] == OPEN and field["numbers"] <= (field["strings"] if guess else 0))


@inlined
def note_number(field: np.void, number: float, guess: bool) -> None:
    """Count a number, and leave out a field that starts with a run of row numbers or times."""
    field["numbers"] += 1
    if field["numbers"] > _RUN_OF_NUMBERS or not guess or field["kind"] != OPEN or field["listed"]:
        return
    field["steps"] += field["numbers"] == 1 or number - field["last"] == 1
    for low, high in _INSTANTS:
        field["instants"] += low <= number < high and number >= field["last"]
    field["rises"] += number > field["last"]
    field["last"] = number
    if field["steps"] == _RUN_OF_NUMBERS:
        field["kind"] = COUNTER
    elif field["instants"] == _RUN_OF_NUMBERS and field["rises"] > 1:
        field["kind"] = TIMESTAMP


@inlined
def note_category(field: np.void, key: Key, is_number: bool, recent: Indices) -> None:
    """Count a category, and tell ids from categories by whether their values come again."""
    field["numbers"] += is_number
    field["strings"] += not is_number
    on_probation = field["kind"] == OPEN and field["strings"] <= PROBATION
    if field["kind"] != UNIQUE and not on_probation:
        return
    place, mark = key & np.uint64(RECENT_VALUES - 1), np.int32(key >> np.uint64(33))
    field["repeats"] += recent[place] == mark
    recent[place] = mark
    if on_probation:
        if field["strings"] == PROBATION and field["repeats"] == 0:
            field["kind"] = UNIQUE
    elif field["repeats"] >= 3 and 50 * field["repeats"] >= field["numbers"] + field["strings"]:
        field["kind"] = REPEATED_ID
