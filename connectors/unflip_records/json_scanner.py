"""The compiled fast path for JSON objects. Whatever it does not accept goes to `json.loads`."""

from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Bytes, Flags, Hashes, Indices, Ints
from unflip_records.characters import (
    BACKSLASH,
    COLON,
    COMMA,
    LINE_FEED,
    LOWER_CASE_BIT,
    LOWER_U,
    MINUS,
    OPEN_OBJECT,
    POINT,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    ZERO,
    byte_at,
    is_digit,
)
from unflip_records.decimals import scan_decimal
from unflip_records.jit import compiled, inlined
from unflip_records.limits import MAX_DEPTH, MAX_NAME_BYTES, MAX_VALUES
from unflip_records.records import Cells

TOP = -1  # the parent of a record's own keys
ITEM = -1  # in place of a key's span: the items of a list
_UNUSUAL = -1  # in place of a position
_TRUE, _FALSE, _NULL = (int.from_bytes(word) for word in (b"true", b"false", b"null"))
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_IS_SPECIAL = np.isin(np.arange(256), [*range(SPACE), QUOTE, BACKSLASH]).astype(np.uint8)
_HEX = np.full(256, -(1 << 20), np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Paths(NamedTuple):
    """The distinct paths to values in a block. Each is a key, or `[]`, under a parent path."""

    size: Ints  # one element
    table: Indices  # open addressing by hash; holds path + 1
    hashes: Hashes
    parent: Indices
    begin: Indices  # the key's text, or ITEM
    end: Indices
    length: Indices  # of the dotted name
    last_object: Ints  # where the object that last held this key began

    @classmethod
    def room_for(cls, paths: int) -> "Paths":
        table = np.zeros(2 << paths.bit_length(), np.int32)
        parent, begin, end, length = np.empty((4, paths), np.int32)
        hashes, last_object = np.empty(paths, np.uint64), np.empty(paths, np.int64)
        return cls(np.zeros(1, np.int64), table, hashes, parent, begin, end, length, last_object)


@inlined
def path_of(paths: Paths, text: Bytes, parent: int, begin: int, end: int) -> int:
    code = np.uint64(2 * parent + 4 + (begin == ITEM)) * _GOLDEN
    for at in range(begin, end):
        code = (code ^ np.uint64(byte_at(text, at))) * _FNV_PRIME
    mask = len(paths.table) - 1
    place = np.int64((code * _GOLDEN) >> np.uint64(32)) & mask
    while paths.table[place]:
        if paths.hashes[paths.table[place] - 1] == code:
            return int(paths.table[place] - 1)
        place = (place + 1) & mask
    new = paths.size[0]
    length = (2 if begin == ITEM else end - begin + 1) + (
        paths.length[parent] if parent >= 0 else 0
    )
    if new == len(paths.hashes) or length > MAX_NAME_BYTES:
        return _UNUSUAL
    paths.size[0] = paths.table[place] = new + 1
    paths.hashes[new], paths.parent[new], paths.length[new] = code, parent, length
    paths.begin[new], paths.end[new], paths.last_object[new] = begin, end, -1
    return int(new)


@inlined
def _skip_space(text: Bytes, at: int, stop: int) -> int:
    while at < stop and byte_at(text, at) <= SPACE:
        if byte_at(text, at) not in (SPACE, TAB, LINE_FEED, RETURN):
            break
        at += 1
    return at


@inlined
def _code_unit(text: Bytes, at: int, stop: int) -> int:
    """The value of the `\\uXXXX` at `at`; negative if there is none."""
    if at + 6 > stop or text[at] != BACKSLASH or text[at + 1] != LOWER_U:
        return -1
    unit = 0
    for digit in range(at + 2, at + 6):
        unit = unit * 16 + _HEX[text[digit]]
    return unit


@inlined
def _put_utf8(text: Bytes, out: int, point: int) -> int:
    extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    text[out] = point if extra == 0 else (0xFF80 >> extra) & 0xFF | point >> 6 * extra
    for index in range(1, extra + 1):
        text[out + index] = 0x80 | (point >> 6 * (extra - index)) & 0x3F
    return out + extra + 1


@inlined
def _string(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Unescape, in place, the string whose text begins at `at`: its new end, and what follows."""
    while at < stop and byte_at(text, at) >= SPACE and byte_at(text, at) not in (QUOTE, BACKSLASH):
        at += 1
    out = at
    while at < stop and byte_at(text, at) >= SPACE:
        byte = byte_at(text, at)
        if byte == QUOTE:
            return out, at + 1
        if byte != BACKSLASH:
            text[out] = byte
            out, at = out + 1, at + 1
        elif _ESCAPED[text[at + 1]]:
            text[out] = _ESCAPED[text[at + 1]]
            out, at = out + 1, at + 2
        else:
            point = _code_unit(text, at, stop)
            at += 6
            if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(text, at, stop) < 0xE000:
                point = 0x10000 + (point - 0xD800 << 10) + _code_unit(text, at, stop) - 0xDC00
                at += 6
            if point < 0 or 0xD800 <= point < 0xE000:
                break
            out = _put_utf8(text, out, point)
    return out, _UNUSUAL


@inlined
def _is_key_of(paths: Paths, path: int, parent: int, text: Bytes, at: int, stop: int) -> bool:
    """Whether the string whose text begins at `at` is `path`'s key, written without escapes."""
    if path == paths.size[0] or paths.parent[path] != parent or paths.begin[path] == ITEM:
        return False
    begin, length = paths.begin[path], paths.end[path] - paths.begin[path]
    if at + length >= stop or byte_at(text, at + length) != QUOTE:
        return False
    differences = 0
    for index in range(length):
        byte = byte_at(text, at + index)
        differences |= (byte ^ byte_at(text, begin + index)) | _IS_SPECIAL[byte]
    return differences == 0


@inlined
def _bare_value(text: Bytes, at: int, stop: int) -> tuple[float, int]:
    """A number, true, false or null (as NaN), and where it ends."""
    first = at + (byte_at(text, at) == MINUS)
    if first < stop and is_digit(byte_at(text, first)):
        number, end = scan_decimal(text, at, stop, POINT)
        whole = first + 1
        while whole < end and is_digit(byte_at(text, whole)):
            whole += 1
        leading_zero = byte_at(text, first) == ZERO and whole > first + 1
        bare_point = whole < end and byte_at(text, whole) == POINT
        bare_point = bare_point and not (whole + 1 < end and is_digit(byte_at(text, whole + 1)))
        return number, _UNUSUAL if leading_zero or bare_point else end
    word, end = 0, at
    while end < min(stop, at + 5) and 97 <= byte_at(text, end) <= 122:
        word, end = word << 8 | byte_at(text, end), end + 1
    if word not in (_TRUE, _FALSE, _NULL):
        return np.nan, _UNUSUAL
    return (np.nan if word == _NULL else 1.0 if word == _TRUE else 0.0), end


@inlined
def _scan_object(cells: Cells, paths: Paths, opened: Ints, row: int, at: int, stop: int) -> int:
    """Write one record's cells, and return where they end. `opened` is the stack of brackets."""
    text, cell = cells.text, cells.starts[row]
    room = min(len(cells.field), cell + MAX_VALUES)
    at = _skip_space(text, at, stop)
    if at == stop or text[at] != OPEN_OBJECT:
        return _UNUSUAL
    depth, parent, path, opened[0] = 0, TOP, TOP, at
    at += 1
    while True:
        at = _skip_space(text, at, stop)
        begin = end = ITEM
        in_object = byte_at(text, opened[depth]) == OPEN_OBJECT
        is_expected = False  # records mostly have their keys in the order of the first
        if in_object:
            if at == stop or byte_at(text, at) != QUOTE:
                return _UNUSUAL
            begin = at + 1
            is_expected = _is_key_of(paths, path + 1, parent, text, begin, stop)
            if is_expected:
                at = begin + paths.end[path + 1] - paths.begin[path + 1] + 1
            else:
                end, at = _string(text, begin, stop)
            if at == _UNUSUAL:
                return _UNUSUAL
            at = _skip_space(text, at, stop)
            if at == stop or byte_at(text, at) != COLON:
                return _UNUSUAL
            at = _skip_space(text, at + 1, stop)
        path = path + 1 if is_expected else path_of(paths, text, parent, begin, end)
        if path == _UNUSUAL or at == stop or cell == room:
            return _UNUSUAL
        if in_object and paths.last_object[path] == opened[depth]:  # the same key twice
            return _UNUSUAL
        paths.last_object[path] = opened[depth]

        first, number = byte_at(text, at), np.nan
        begin = end = at
        if first | LOWER_CASE_BIT == OPEN_OBJECT:  # either bracket
            if depth + 1 == MAX_DEPTH:
                return _UNUSUAL
            at = _skip_space(text, at + 1, stop)
            if at == stop or byte_at(text, at) != first + 2:  # its closing bracket
                depth, parent = depth + 1, path
                opened[depth] = begin
                continue
            path, at = path_of(paths, text, path, ITEM, ITEM), at + 1
        elif first == QUOTE:
            begin = at + 1
            end, at = _string(text, begin, stop)
        else:
            number, at = _bare_value(text, at, stop)
            end = begin if in_object and number != number else at
        if at == _UNUSUAL or path == _UNUSUAL:
            return _UNUSUAL
        cells.field[cell], cells.number[cell], cells.quoted[cell] = path, number, first == QUOTE
        cells.begin[cell], cells.end[cell] = begin, end
        cell += 1

        at = _skip_space(text, at, stop)
        while at < stop and byte_at(text, at) == byte_at(text, opened[depth]) + 2:
            at = _skip_space(text, at + 1, stop)
            if depth == 0:
                return int(cell) if at == stop else _UNUSUAL
            depth, parent = depth - 1, paths.parent[parent]
        if at == stop or byte_at(text, at) != COMMA:
            return _UNUSUAL
        at += 1


@compiled
def scan_objects(
    begins: Ints, ends: Ints, cells: Cells, paths: Paths, opened: Ints, unusual: Flags
) -> None:
    """Fill `cells` from the JSON object in each span of its text, and flag the others."""
    for row in range(len(begins)):
        end = _scan_object(cells, paths, opened, row, begins[row], ends[row])
        unusual[row] = end == _UNUSUAL
        cells.starts[row + 1] = cells.starts[row] if end == _UNUSUAL else end
