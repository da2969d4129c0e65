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
UNUSUAL = -1  # in place of a position
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(1 << 20), np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_TRUE, _FALSE, _NULL = (int.from_bytes(word) for word in (b"true", b"false", b"null"))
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
    lead_begin: Indices  # of `"key": ` as it first stood between a comma or brace and the value
    lead_length: Indices  # 0 for a key with escapes

    @classmethod
    def room_for(cls, paths: int) -> "Paths":
        table = np.zeros(2 << paths.bit_length(), np.int32)
        parent, begin, end, length, *lead = np.empty((6, paths), np.int32)
        hashes, last_object = np.empty(paths, np.uint64), np.empty(paths, np.int64)
        size = np.zeros(1, np.int64)
        return cls(size, table, hashes, parent, begin, end, length, last_object, *lead)


@inlined
def path_of(paths: Paths, text: Bytes, parent: int, begin: int, end: int) -> int:
    """The number of the path with this key under `parent`. A new one is added if there is room."""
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
        return UNUSUAL
    paths.size[0] = paths.table[place] = new + 1
    paths.hashes[new], paths.parent[new], paths.length[new] = code, parent, length
    paths.begin[new], paths.end[new], paths.last_object[new] = begin, end, -1
    paths.lead_length[new] = 0
    return int(new)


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
def _scan_string(text: Bytes, at: int, stop: int) -> tuple[int, int]:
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
    return out, UNUSUAL


@inlined
def _skip_space(text: Bytes, at: int, stop: int) -> int:
    while at < stop and byte_at(text, at) <= SPACE:
        if byte_at(text, at) not in (SPACE, TAB, LINE_FEED, RETURN):
            break
        at += 1
    return at


@inlined
def _after_lead(paths: Paths, path: int, parent: int, text: Bytes, at: int, stop: int) -> int:
    """Where the lead of `path` ends, if that is what stands at `at`."""
    index = np.uint64(path)
    if path == paths.size[0] or paths.parent[index] != parent:
        return UNUSUAL
    begin, length = paths.lead_begin[index], paths.lead_length[index]
    if length == 0 or at + length >= stop:
        return UNUSUAL
    differences = 0
    for offset in range(length):
        differences |= byte_at(text, at + offset) ^ byte_at(text, begin + offset)
    return UNUSUAL if differences else int(at + length)


@inlined
def _key(paths: Paths, parent: int, text: Bytes, lead: int, stop: int) -> tuple[int, int]:
    """The path of the key that follows `lead`, and where its value begins."""
    begin = _skip_space(text, lead, stop) + 1
    if begin > stop or byte_at(text, begin - 1) != QUOTE:
        return UNUSUAL, stop
    end, after = _scan_string(text, begin, stop)
    at = stop if after == UNUSUAL else _skip_space(text, after, stop)
    if at == stop or byte_at(text, at) != COLON:
        return UNUSUAL, stop
    at, new = _skip_space(text, at + 1, stop), paths.size[0]
    path = path_of(paths, text, parent, begin, end)
    if path == new and after == end + 1:
        paths.lead_begin[path], paths.lead_length[path] = lead, at - lead
    return path, at


@inlined
def _put(
    cells: Cells, cell: int, path: int, number: float, begin: int, end: int, is_quoted: bool
) -> None:
    index = np.uint64(cell)
    cells.field[index], cells.number[index], cells.quoted[index] = path, number, is_quoted
    cells.begin[index], cells.end[index] = begin, end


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
        return number, UNUSUAL if leading_zero or bare_point else end
    word, end = 0, at
    while end < min(stop, at + 5) and 97 <= byte_at(text, end) <= 122:
        word, end = word << 8 | byte_at(text, end), end + 1
    if word not in (_TRUE, _FALSE, _NULL):
        return np.nan, UNUSUAL
    return (np.nan if word == _NULL else 1.0 if word == _TRUE else 0.0), end


@inlined
def _scan_numbers(
    cells: Cells, paths: Paths, path: int, cell: int, room: int, at: int, stop: int
) -> tuple[int, int, int]:
    """Go on after the value of `path` while numbers follow under the expected keys."""
    parent, holder = paths.parent[np.uint64(path)], paths.last_object[np.uint64(path)]
    while cell < room and byte_at(cells.text, at) == COMMA:
        begin = _after_lead(paths, path + 1, parent, cells.text, at + 1, stop)
        if begin == UNUSUAL or paths.last_object[np.uint64(path + 1)] == holder:
            break
        number, end = _bare_value(cells.text, begin, stop)
        if end == UNUSUAL or number != number:
            break
        path += 1
        paths.last_object[np.uint64(path)] = holder
        _put(cells, cell, path, number, begin, end, False)
        cell, at = cell + 1, end
    return path, cell, at


@inlined
def _scan_object(cells: Cells, paths: Paths, opened: Ints, row: int, at: int, stop: int) -> int:
    """Write one record's cells, and return where they end. `opened` is the stack of brackets."""
    text, cell = cells.text, cells.starts[row]
    room = min(len(cells.field), cell + MAX_VALUES)
    at = _skip_space(text, at, stop)
    if at == stop or text[at] != OPEN_OBJECT:
        return UNUSUAL
    depth, parent, path, opened[0] = 0, TOP, TOP, at
    at += 1
    while True:
        in_object = byte_at(text, opened[np.uint64(depth)]) == OPEN_OBJECT
        # Records mostly have their keys in the order of the first.
        value = _after_lead(paths, path + 1, parent, text, at, stop) if in_object else UNUSUAL
        if value != UNUSUAL:
            path, at = path + 1, _skip_space(text, value, stop)
        elif in_object:
            path, at = _key(paths, parent, text, at, stop)
        else:
            path, at = path_of(paths, text, parent, ITEM, ITEM), _skip_space(text, at, stop)
        if path == UNUSUAL or at == stop or cell == room:
            return UNUSUAL
        holder = opened[np.uint64(depth)]
        if in_object and paths.last_object[np.uint64(path)] == holder:  # the same key twice
            return UNUSUAL
        paths.last_object[np.uint64(path)] = holder

        first, number = byte_at(text, at), np.nan
        begin = end = at
        if first | LOWER_CASE_BIT == OPEN_OBJECT:  # either bracket
            if depth + 1 == MAX_DEPTH:
                return UNUSUAL
            at = _skip_space(text, at + 1, stop)
            if at == stop or byte_at(text, at) != first + 2:  # its closing bracket
                depth, parent = depth + 1, path
                opened[depth] = begin
                continue
            path, at = path_of(paths, text, path, ITEM, ITEM), at + 1
        elif first == QUOTE:
            begin = at + 1
            end, at = _scan_string(text, begin, stop)
        else:
            number, at = _bare_value(text, at, stop)
            end = begin if in_object and number != number else at
        if at == UNUSUAL or path == UNUSUAL:
            return UNUSUAL
        _put(cells, cell, path, number, begin, end, first == QUOTE)
        cell += 1
        if value != UNUSUAL and number == number:
            path, cell, at = _scan_numbers(cells, paths, path, cell, room, at, stop)

        at = _skip_space(text, at, stop)
        while at < stop and byte_at(text, at) == byte_at(text, opened[np.uint64(depth)]) + 2:
            at = _skip_space(text, at + 1, stop)
            if depth == 0:
                return int(cell) if at == stop else UNUSUAL
            depth, parent = depth - 1, paths.parent[parent]
        if at == stop or byte_at(text, at) != COMMA:
            return UNUSUAL
        at += 1


@compiled
def scan_objects(
    begins: Ints, ends: Ints, cells: Cells, paths: Paths, opened: Ints, unusual: Flags
) -> None:
    """Fill `cells` from the JSON object in each span of its text, and flag the others."""
    for row in range(len(begins)):
        end = _scan_object(cells, paths, opened, row, begins[row], ends[row])
        unusual[row] = end == UNUSUAL
        cells.starts[row + 1] = cells.starts[row] if end == UNUSUAL else end


@compiled
def count_commas(text: Bytes) -> int:
    """The commas in `text`, which bound the number of its values."""
    count = 0
    for at in range(len(text)):
        count += byte_at(text, at) == COMMA
    return count
