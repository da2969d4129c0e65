"""LIBSVM lines as records: `label index:value ...`, where the label may be `1,5,7`."""

import re
from typing import Any

import numpy as np

from unflip_connectors.files.options import FileOptions
from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import COLON, POINT, SPACE, byte_at
from unflip_records.decimals import scan_decimal
from unflip_records.jit import compiled, inlined
from unflip_records.limits import MAX_FILLED, MAX_VALUES, TOO_WIDE
from unflip_records.records import LIST_SUFFIX, Cells, Problem, Records, writable
from unflip_records.values import read_values

SUFFIXES, COMMENT = (".libsvm", ".svm"), "#"
_LINE = re.compile(r"[-+\w.,]*([ \t]+qid:\d+)?([ \t]+\d+:\S+)+[ \t]*(#.*)?")
_HASH, _COMMA, _LOWER_Q = b"#,q"
_LABEL = -1
_UNUSUAL = -1
_MALFORMED = Problem("malformed", "it is not of the form 'label index:value index:value ...'")


def claims(lines: list[str], options: FileOptions) -> bool:
    """Whether a file's first lines are LIBSVM's."""
    return any(map(_LINE.fullmatch, lines))


def find_layout(sample: str, options: FileOptions) -> dict[str, Any]:
    """Whether the labels are sets, and the indices to fill with zeros where a line omits them.

    To a learner an omitted value is missing, which in a narrow table is not the same as zero.
    """
    lines = [line.split("#")[0] for line in sample.splitlines()]
    heads = [line.split()[0] for line in lines if line.strip()]
    indices = {int(index) for line in lines for index in re.findall(r"(?<!\S)(\d{1,9}):", line)}
    is_narrow = indices and max(indices) <= MAX_FILLED
    multilabel = any("," in head or ":" in head for head in heads)
    filled = list(range(min(*indices, 1), max(indices) + 1)) if is_narrow else []
    return {"label": options.label, "multilabel": multilabel, "filled": filled}


def parse_lines(
    data: bytes, begins: Ints, ends: Ints, label: str, multilabel: bool, filled: list[int]
) -> Records:
    """One record for each line."""
    rows = len(begins)
    room = data.count(b":") + data.count(b",") + rows * (len(filled) + 1)
    cells, unusual = Cells.room_for(rows, room, writable(data)), np.empty(rows, np.bool_)
    _scan_lines(begins, ends, filled[0] if filled else 0, len(filled), multilabel, cells, unusual)
    cells = cells.filled()
    indices, field = np.unique(cells.field, return_inverse=True)
    label += LIST_SUFFIX * multilabel
    names = [label if index == _LABEL else str(index) for index in indices.tolist()]
    problems = dict.fromkeys(np.flatnonzero(unusual).tolist(), _MALFORMED)
    problems.update(
        dict.fromkeys(np.flatnonzero(np.diff(cells.starts) > MAX_VALUES).tolist(), TOO_WIDE)
    )
    return read_values(Records(names, cells._replace(field=field.astype(np.int32)), problems))


@inlined
def _put(cells: Cells, cell: int, field: int, number: float, begin: int, end: int) -> None:
    cells.field[cell], cells.number[cell] = field, number
    cells.begin[cell], cells.end[cell] = begin, end


@inlined
def _token(text: Bytes, at: int, stop: int) -> tuple[int, int, int]:
    """The next token's beginning, colon (or end) and end. A comment ends the line."""
    while at < stop and byte_at(text, at) <= SPACE:
        at += 1
    begin, colon = at, stop
    while at < stop and byte_at(text, at) > SPACE and byte_at(text, at) != _HASH:
        colon = min(colon, at) if byte_at(text, at) == COLON else colon
        at += 1
    return begin, min(colon, at), at


@inlined
def _scan_line(
    cells: Cells, first: int, at: int, stop: int, lowest: int, filled: int, multilabel: bool
) -> int:
    text, cell = cells.text, first + filled
    for index in range(filled):
        _put(cells, first + index, lowest + index, 0.0, 0, 0)
    begin, colon, end = _token(text, at, stop)
    at = end = end if colon == end else begin  # a line may have no label
    for comma in range(begin, end + 1):
        if comma == end or (multilabel and text[comma] == _COMMA):
            _put(cells, cell, _LABEL, np.nan, begin, comma)
            cell, begin = cell + 1, comma + 1
    while True:
        begin, colon, at = _token(text, at, stop)
        if begin == at:
            return cell
        if text[begin] == _LOWER_Q and colon == begin + 3:
            continue
        number, end = scan_decimal(text, begin, colon, POINT)
        if end != colon or colon + 1 >= at or not 0 <= number < 2**31 or number != int(number):
            return _UNUSUAL
        index = int(number)
        is_filled = lowest <= index < lowest + filled
        _put(cells, first + index - lowest if is_filled else cell, index, np.nan, colon + 1, at)
        cell += not is_filled


@compiled
def _scan_lines(
    begins: Ints,
    ends: Ints,
    lowest: int,
    filled: int,
    multilabel: bool,
    cells: Cells,
    unusual: Flags,
) -> None:
    for row in range(len(begins)):
        first = cells.starts[row]
        end = _scan_line(cells, first, begins[row], ends[row], lowest, filled, multilabel)
        unusual[row] = end == _UNUSUAL
        cells.starts[row + 1] = first if end == _UNUSUAL else end
