"""Vowpal Wabbit's lines as records: `label weight 'tag|namespace name:value word |other ...`.

In namespace `user`, `age:46` is the number `user.age`, `city=lima` or `city:lima` the category
`user.city`, and a bare word an item of the list `user[]`.
"""

import re
from typing import Any

import numpy as np

from unflip_connectors.files.options import FileOptions
from unflip_records import limits
from unflip_records.arrays import Bytes, Flags, Floats, Ints
from unflip_records.characters import COLON, COMMA, MINUS, PLUS, POINT, SPACE, byte_at, is_digit
from unflip_records.decimals import scan_decimal
from unflip_records.editing import owners, with_numbers
from unflip_records.jit import compiled, inlined
from unflip_records.json_scanner import ITEM, TOP, Paths, path_of
from unflip_records.records import LIST_SUFFIX, Cells, Problem, Records, concatenate, writable
from unflip_records.values import read_values

# A table whose cells are set off by bars has a header of words, or no spaces and colons.
SUFFIXES, COMMENT = (".vw",), None
_LINE = re.compile(
    r"\s*(?:[-+\d.,e]+(?:\s+[\d.e-]+){0,2}\s+[^\s|]*|'[^\s|]*\s*|)\|[^|]*[\s:][^\s|]"
)
_BAR, _EQUALS, _APOSTROPHE = b"|='"
_LABEL, _TAG, _FIRST_PATH = 0, 1, 2  # the fields of a block
_UNUSUAL = -1
_BARE = "features"  # the list of the words that have no namespace
_MALFORMED = Problem(
    "malformed", "it is not of the form 'label weight tag|namespace name:value word ...'"
)


def claims(lines: list[str], options: FileOptions) -> bool:
    """Whether a file's first lines are Vowpal Wabbit's."""
    is_table = options.delimiter or not options.has_header
    return bool(lines) and not is_table and all(map(_LINE.match, lines))


def find_layout(sample: str, options: FileOptions) -> dict[str, Any]:
    """Whether the labels are sets, and the numbers to fill with zeros where a line omits them.

    To a learner an omitted value is missing, which is the same as zero only if the field is rare.
    """
    label, id = options.label, options.id
    lines = [line for line in sample.splitlines() if "|" in line]
    multilabel = any("," in (line.split("|")[0].split() or [""])[0] for line in lines)
    layout = {"label": label, "id": id, "multilabel": multilabel}
    data = "\n".join(lines).encode()
    ends = np.flatnonzero(np.frombuffer(data + b"\n", np.uint8) == ord("\n"))
    records = parse_lines(data, np.r_[0, ends[:-1] + 1], ends, label, id, multilabel, [])
    counts = np.bincount(records.cells.field, minlength=len(records.fields)).tolist()
    found = {
        name: count
        for name, count in zip(records.fields, counts, strict=True)
        if records.declared.get(name) == "number"
    }
    least = 0 if len(found) <= limits.MAX_FILLED else len(lines) / 4
    return {**layout, "filled": [name for name, count in found.items() if count >= least]}


def parse_lines(
    data: bytes, begins: Ints, ends: Ints, label: str, id: str, multilabel: bool, filled: list[str]
) -> Records:
    """One record for each line."""
    rows, text = len(begins), writable(data)
    room = int(np.count_nonzero((text <= SPACE) | (text == _BAR) | (text == COMMA))) + 2 * rows
    cells, paths = Cells.room_for(rows, room, text), Paths.room_for(2 * room)
    weights, unusual = np.ones(rows), np.empty(rows, np.bool_)
    _scan_lines(begins, ends, multilabel, cells, paths, weights, unusual)
    cells = cells.filled()
    used = np.flatnonzero(np.bincount(cells.field, minlength=1))
    records = Records([], cells._replace(field=np.searchsorted(used, cells.field).astype(np.int32)))
    for path in used.tolist():
        if path < _FIRST_PATH:
            records.fields.append(id if path == _TAG else label + LIST_SUFFIX * multilabel)
            continue
        name = _name(paths, text, path - _FIRST_PATH, (label, id))
        records.fields.append(name[:-1] if name.endswith(("=", ":")) else name)
        is_category = name.endswith(("=", ":", LIST_SUFFIX))
        if not (is_category and records.fields[-1] in records.declared):
            records.declared[records.fields[-1]] = "category" if is_category else "number"
    for rejected, problem in [
        (unusual, _MALFORMED),
        (np.diff(cells.starts) > limits.MAX_VALUES, limits.TOO_WIDE),
        (ends - begins > limits.MAX_RECORD_BYTES, limits.TOO_LONG),
    ]:
        records.problems.update(dict.fromkeys(np.flatnonzero(rejected).tolist(), problem))
    records.weights = weights if (weights != 1).any() else None
    records = read_values(records)
    if len(set(records.fields)) < len(records.fields):  # such as both a=b and a:1
        records = concatenate([records])
    return _with_zeros(records, filled)


def _name(paths: Paths, text: Bytes, path: int, reserved: tuple[str, ...]) -> str:
    """A feature that has the name of the label or the id gets a bar before it."""
    space, key = (
        str(text[paths.begin[at] : paths.end[at]].data, "utf-8", "replace")
        for at in (paths.parent[path], path)
    )
    if paths.begin[path] == ITEM:
        name = (space or _BARE) + LIST_SUFFIX
    else:
        name = f"{space}.{key}" if space else key
    is_reserved = re.split(r"[.=:\[]", name)[0].casefold() in map(str.casefold, reserved)
    return "|" * is_reserved + name


def _with_zeros(records: Records, filled: list[str]) -> Records:
    places = {name: at for at, name in enumerate(filled)}
    column = np.array([places.get(name, len(filled)) for name in records.fields], np.int64)
    is_absent = np.ones((len(records), len(filled) + 1), np.bool_)
    is_absent[owners(records), column[records.cells.field]] = False
    rows, field = np.nonzero(is_absent[:, :-1])
    return with_numbers(records, filled, rows, field, np.zeros(len(rows))) if len(rows) else records


@inlined
def _put(cells: Cells, cell: int, field: int, number: float, begin: int, end: int) -> int:
    cells.field[cell], cells.number[cell] = field, number
    cells.begin[cell], cells.end[cell] = begin, end
    return cell + 1


@inlined
def _token(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """The span of the next token, which is empty at a bar and at the end."""
    while at < stop and byte_at(text, at) <= SPACE:
        at += 1
    begin = at
    while at < stop and byte_at(text, at) > SPACE and byte_at(text, at) != _BAR:
        at += 1
    return begin, at


@inlined
def _find(text: Bytes, at: int, stop: int, byte: int) -> int:
    while at < stop and byte_at(text, at) != byte:
        at += 1
    return at


@inlined
def _number(text: Bytes, begin: int, end: int) -> float:
    number, stop = scan_decimal(text, begin, end, POINT)
    return number if stop == end else np.nan


@inlined
def _is_word(text: Bytes, begin: int, end: int) -> bool:
    """Whether a value does not even begin as a number does. 3abc is neither."""
    at = begin + (byte_at(text, begin) in (PLUS, MINUS))
    at += at < end and byte_at(text, at) == POINT
    return not (at < end and is_digit(byte_at(text, at)))


@inlined
def _scan_head(
    cells: Cells, cell: int, at: int, bar: int, multilabel: bool, weights: Floats, row: int
) -> int:
    """Label, weight, an unused base, and tag. A tag has an apostrophe or touches the bar."""
    text = cells.text
    for place in range(5):
        begin, at = _token(text, at, bar)
        if begin == at:
            return cell
        is_marked, number = byte_at(text, begin) == _APOSTROPHE, _number(text, begin, at)
        if is_marked or (at == bar and (place > 0 or number != number)):
            cell = _put(cells, cell, _TAG, np.nan, begin + is_marked, at)
        elif place > 2 or _find(text, begin, at, COLON) < at:  # a cost, or a bandit's action
            return _UNUSUAL
        elif place == 0:
            while begin <= at:
                end = _find(text, begin, at, COMMA) if multilabel else at
                cell, begin = _put(cells, cell, _LABEL, np.nan, begin, end), end + 1
        elif number != number or (place == 1 and not 0 <= number < np.inf):
            return _UNUSUAL
        elif place == 1:
            weights[row] = number
    return _UNUSUAL


@inlined
def _scan_namespace(cells: Cells, paths: Paths, cell: int, at: int, stop: int) -> int:
    """From after a bar to the next. A weight after the namespace's name scales its values."""
    text = cells.text
    begin, at = _token(text, at, stop) if byte_at(text, at) > SPACE else (at, at)
    colon = _find(text, begin, at, COLON)
    scale = _number(text, colon + 1, at) if colon < at else 1.0
    space = path_of(paths, text, TOP, begin, colon)
    if space == _UNUSUAL or not np.isfinite(scale):
        return _UNUSUAL
    while True:
        begin, at = _token(text, at, stop)
        if begin == at:
            return cell
        colon, equals = _find(text, begin, at, COLON), _find(text, begin, at, _EQUALS)
        number, key, key_end, value = np.nan, ITEM, ITEM, begin
        if colon + 1 < at and _is_word(text, colon + 1, at):  # which no weight scales
            key, key_end, value = begin, colon + 1, colon + 1
        elif colon < at or scale != 1:
            number = _number(text, colon + 1, at) if colon < at else 1.0
            key, key_end, value = begin, colon, min(colon + 1, at) if scale == 1 else at
            if number != number or (scale != 1 and not np.isfinite(number)):
                return _UNUSUAL
        elif begin < equals < at - 1:
            key, key_end, value = begin, equals + 1, equals + 1
        path = path_of(paths, text, space, key, key_end)
        if path == _UNUSUAL:
            return _UNUSUAL
        cell = _put(cells, cell, path + _FIRST_PATH, number * scale, value, at)


@compiled
def _scan_lines(
    begins: Ints,
    ends: Ints,
    multilabel: bool,
    cells: Cells,
    paths: Paths,
    weights: Floats,
    unusual: Flags,
) -> None:
    for row in range(len(begins)):
        cell, stop = _UNUSUAL, ends[row]
        bar = _find(cells.text, begins[row], stop, _BAR)
        if bar < stop:
            cell = _scan_head(cells, cells.starts[row], begins[row], bar, multilabel, weights, row)
        while bar < stop and cell != _UNUSUAL:
            at, bar = bar + 1, _find(cells.text, bar + 1, stop, _BAR)
            cell = _scan_namespace(cells, paths, cell, at, bar)
        unusual[row] = cell == _UNUSUAL
        cells.starts[row + 1] = cells.starts[row] if cell == _UNUSUAL else cell
