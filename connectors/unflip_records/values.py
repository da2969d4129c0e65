"""What a cell's text means: a number, a truth value, a missing value, or none of them."""

import math
import re
import unicodedata
from functools import lru_cache

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import (
    COMMA,
    LOWER_CASE_BIT,
    MINUS,
    POINT,
    SPACE,
    byte_at,
    is_digit,
    is_no_break_space,
)
from unflip_records.decimals import ASK_PYTHON, scan_decimal
from unflip_records.jit import compiled, inlined
from unflip_records.records import Cells, Records

MISSING_SPELLINGS = frozenset(
    ["", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "#n/a", "<na>", "?", "\\n", "-"]
)
_GLANCE = 256  # cells, in which most blocks that have a word show one
LONGEST_MISSING = max(map(len, MISSING_SPELLINGS))


def _packed(word: str) -> int:
    return int.from_bytes(bytes(byte | LOWER_CASE_BIT for byte in word.encode()))


_TRUE, _FALSE, _INF, _MINUS_INF, _PLUS_INF = map(_packed, ["true", "false", "inf", "-inf", "+inf"])
_INFINITY = _packed("infinity")
_MISSING = tuple(sorted(map(_packed, MISSING_SPELLINGS)))
# The bytes of numbers as people write them: "1 234,5", "$12", "(3.5)", "−7 %".
_DECORATION = np.zeros(256, np.bool_)
_DECORATION[list("0123456789.,+-'’ \u00a0\u202f()%$€£¥−０１２３４５６７８９．".encode())] = True
_MAY_START_VALUE = _DECORATION | np.isin(np.arange(256), list(b"tTfFiI"))

_DECORATED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−]?)[$€£¥]?\s?(?P<late_sign>-?)"
    r"(?P<body>[\d.,](?:[\d.,'’\s]*[\d.,])?)(?P<power>[eE][-+]?\d+)?\s?(?P<unit>[-%$€£¥]?)(?(open)\))"
)
_WRITTEN_WITH = {
    mark: re.compile(rf"(?:[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|\d*)(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}


def decimal_marks(text: str) -> str:
    """The decimal marks under which `text` is a number: none, one, or both."""
    return _marks_of_shape(text.translate(_SHAPE)) if len(text) < 64 else _marks_of(text)


def _marks_of(text: str) -> str:
    parts = _DECORATED.fullmatch(text)
    if parts is None or not any(map(str.isdigit, parts["body"])):
        return ""
    return "".join(mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(parts["body"]))


# Only zeros matter among the digits, so a column's numbers have few shapes.
_SHAPE = str.maketrans("23456789", "1" * 8)
_marks_of_shape = lru_cache(maxsize=4096)(_marks_of)


def spelled_number(text: str, mark: str) -> float:
    """The number that `text` spells, or NaN. `mark` settles cases such as 1,234."""
    text = unicodedata.normalize("NFKC", text)
    parts, marks = _DECORATED.fullmatch(text), decimal_marks(text)
    if parts is None or not marks:
        return float(text) if re.fullmatch(r"[-+]?inf(inity)?", text, re.I) else math.nan
    mark = mark if mark in marks else marks
    plain = re.sub(rf"[^\d{mark}]", "", parts["body"]).replace(",", ".")
    value = float(plain + (parts["power"] or ("e-2" if parts["unit"] == "%" else "")))
    is_negative = parts["open"] or {"-", "−"} & {*parts.group("sign", "late_sign", "unit")}
    return -value if is_negative else value


@inlined
def _word(text: Bytes, begin: int, end: int) -> int:
    """Up to eight bytes as one integer, without regard to case."""
    word = 0
    for at in range(begin, end):
        word = word << 8 | byte_at(text, at) | LOWER_CASE_BIT
    return word


@inlined
def is_missing(text: Bytes, begin: int, end: int) -> bool:
    """Whether a span of text is one of `MISSING_SPELLINGS`."""
    return end - begin <= LONGEST_MISSING and _word(text, begin, end) in _MISSING


@inlined
def trimmed(text: Bytes, begin: int, end: int) -> tuple[int, int]:
    """The span without spaces around it, no-break spaces included."""
    while begin < end:
        if byte_at(text, begin) <= SPACE:
            begin += 1
        elif byte_at(text, end - 1) <= SPACE:
            end -= 1
        elif end - begin > 1 and is_no_break_space(text, begin):
            begin += 2
        elif end - begin > 1 and is_no_break_space(text, end - 2):
            end -= 2
        else:
            break
    return begin, end


@inlined
def _may_be_decorated(text: Bytes, begin: int, end: int, mark: int) -> bool:
    """A quick test that keeps dates, addresses and words away from `spelled_number`."""
    points = 0
    for at in range(begin, end):
        byte = byte_at(text, at)
        inner_dash = byte == MINUS and begin < at < end - 1 and is_digit(byte_at(text, at - 1))
        if inner_dash or not _DECORATION[byte]:
            return False
        points += byte == POINT
    return 1 < end - begin < 64 and (points < 2 or mark == COMMA)


@inlined
def _number_in(text: Bytes, begin: int, end: int, mark: int) -> float:
    number, stop = scan_decimal(text, begin, end, mark)
    if stop >= end:
        return number
    word = _word(text, max(begin, end - 8), end) if end - begin <= 9 else 0
    if word in (_TRUE, _FALSE):
        return 1.0 if word == _TRUE else 0.0
    if word in (_INF, _MINUS_INF, _PLUS_INF, _INFINITY):
        return ASK_PYTHON
    return ASK_PYTHON if _may_be_decorated(text, begin, end, mark) else np.nan


@compiled
def _read_texts(cells: Cells, marks: Bytes) -> tuple[bool, bool]:
    """Say whether any cell is left without a number, and whether any is left to Python."""
    wordy = asked = False
    for cell in range(np.uint64(len(cells.number))):
        number = cells.number[cell]
        if number != number:
            begin, end = trimmed(cells.text, cells.begin[cell] + 0, cells.end[cell] + 0)
            cells.begin[cell], cells.end[cell] = begin, end
            if begin == end or _MAY_START_VALUE[byte_at(cells.text, begin)]:
                mark = byte_at(marks, cells.field[cell])
                cells.number[cell] = number = _number_in(cells.text, begin, end, mark)
        wordy, asked = wordy | (number != number), asked | (abs(number) == np.inf)
    return wordy, asked


def read_values(records: Records, marks: bytes | None = None) -> Records:
    """Trim each text that has no number yet, and give it the number it spells, in place.

    `marks` holds each field's decimal mark, where that is not always a point.
    """
    cells = records.cells
    marks = marks or b"." * len(records.fields)
    if np.isfinite(cells.number[:_GLANCE]).all() and np.isfinite(cells.number).all():
        records.all_finite = True  # and the loop need not be compiled
        return records
    wordy, asked = _read_texts(cells, np.frombuffer(marks, np.uint8))
    records.all_finite = not (wordy or asked)
    for cell in np.flatnonzero(np.isinf(cells.number)).tolist() if asked else ():
        cells.number[cell] = spelled_number(records.spelling(cell), chr(marks[cells.field[cell]]))
    return records
