"""The rows of a CSV or TSV file as records."""

import csv

import numpy as np

from unflip_connectors.files.dialect import read_row
from unflip_records.arrays import Bytes, Flags, Hashes, Ints
from unflip_records.characters import LINE_FEED, QUOTE, RETURN, SPACE, byte_at
from unflip_records.decimals import short_decimal
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import SPAN_BYTES, lowest_bit, lowest_bits, places_of, word_at
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.objects import Event, from_objects
from unflip_records.records import Cells, Problem, Records, writable
from unflip_records.values import read_values, trimmed

_UNUSUAL = -1
_NO_MARK = ord("0")
_WORDS_AT_ONCE = 512
Outline = tuple[int, int]  # of a column's name: its length in bytes, and its first byte


def parse_rows(
    data: bytes, begins: Ints, ends: Ints, delimiter: str, columns: list[str], marks: str
) -> Records:
    """A compiled loop takes the plain rows, and the standard library's reader all others."""
    rows = len(begins)
    room = min(rows * len(columns), len(data) + rows + len(columns))
    cells, unusual = Cells.room_for(rows, room, writable(data)), np.empty(rows, np.bool_)
    outer_names = _outline(columns[0]), _outline(columns[-1])
    mark = ord(marks[0]) if len(set(marks)) == 1 else _NO_MARK
    form = ord(delimiter), mark, len(columns), outer_names
    unread = _scan_rows(begins, ends, *form, cells, np.empty(_WORDS_AT_ONCE, np.uint64), unusual)
    records = Records(columns, cells.filled(), tabular=True, all_finite=not unread)
    if unread:
        records = read_values(records, marks.encode())
    if not unusual.any():
        records.is_grid = True
        return records
    at = np.flatnonzero(unusual)
    events = (load_row(data[begins[row] : ends[row]], delimiter, columns) for row in at)
    patch = from_objects(events, dict(zip(columns, marks, strict=True)))
    patch.cells.quoted[:] = False
    return records.replaced(at, patch)


def load_row(raw: bytes, delimiter: str, columns: list[str]) -> Event | Problem:
    if len(raw) > MAX_RECORD_BYTES:
        return TOO_LONG
    try:
        # An open quote runs on into the empty line after the row.
        cells, *others = read_row(raw.decode(errors="replace") + "\n\n", delimiter)
    except csv.Error as error:
        return Problem("malformed", str(error))
    if len(others) != 1:
        return Problem(
            "malformed", "a line break is not quoted" if others else "a quote is never closed"
        )
    if len(cells) != len(columns):
        return Problem(
            "cell_count", f"it has {len(cells)} cells, and the header has {len(columns)}"
        )
    if [cell.strip() for cell in cells] == columns:
        return Problem("malformed", "it repeats the header")
    return dict(zip(columns, cells, strict=True))


def _outline(name: str) -> Outline:
    spelled = name.encode()
    return len(spelled), spelled[0]


@inlined
def _quoted_cell(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Undo doubled quotes in place. Return the text's new end, and what follows the cell."""
    out = at
    while at < stop:
        if byte_at(text, at) == QUOTE:
            at += 1
            if at == stop or byte_at(text, at) != QUOTE:
                return out, at
        text[out] = text[at]
        out, at = out + 1, at + 1
    return out, _UNUSUAL


@inlined
def _put(cells: Cells, first: int, column: int, begin: int, end: int) -> None:
    cell = np.uint64(first + column)
    cells.field[cell], cells.begin[cell], cells.end[cell] = column, begin, end


@inlined
def _split_row(cells: Cells, first: int, at: int, stop: int, delimiter: int, width: int) -> bool:
    """A row with no quote or line break, whose cells need no look of their own."""
    text, column, begin = cells.text, 0, at
    while at < stop:
        inside = lowest_bits(stop - at)
        breaks = places_of(text, at, LINE_FEED) | places_of(text, at, RETURN)
        if (breaks | places_of(text, at, QUOTE)) & inside:
            return False
        found = places_of(text, at, delimiter) & inside
        while found:
            if column == width - 1:
                return False
            end = at + lowest_bit(found)
            _put(cells, first, column, begin, end)
            column, begin, found = column + 1, end + 1, found & found - np.uint64(1)
        at += SPAN_BYTES
    _put(cells, first, column, begin, stop)
    return column == width - 1


@inlined
def _scan_row(cells: Cells, first: int, at: int, stop: int, delimiter: int, width: int) -> bool:
    text = cells.text
    for column in range(width):
        if at > stop:
            return False
        while at < stop and byte_at(text, at) == SPACE:
            at += 1
        begin = at
        if at < stop and byte_at(text, at) == QUOTE:
            begin = at + 1
            end, at = _quoted_cell(text, begin, stop)
            if at == _UNUSUAL or (at < stop and byte_at(text, at) != delimiter):
                return False
        else:
            while at < stop and byte_at(text, at) != delimiter:
                if byte_at(text, at) in (LINE_FEED, RETURN):
                    return False
                at += 1
            end = at
        _put(cells, first, column, begin, end)
        at += 1
    return at > stop


@inlined
def _may_be_name(cells: Cells, cell: int, name: Outline) -> bool:
    begin, end = trimmed(cells.text, cells.begin[cell] + 0, cells.end[cell] + 0)
    return end - begin == name[0] and byte_at(cells.text, begin) == name[1]


@inlined
def _read_short_numbers(cells: Cells, first: int, stop: int, mark: int, words: Hashes) -> int:
    """Give the other cells NaN, and count them. It vectorises only if the words are gathered."""
    numbers, begins, ends = cells.number[first:stop], cells.begin[first:], cells.end[first:]
    unread = 0
    for at in range(len(numbers)):
        words[at] = word_at(cells.text, begins[at])
    for at in range(len(numbers)):
        numbers[at] = short_decimal(words[at], ends[at] - begins[at], mark)
        unread += numbers[at] != numbers[at]
    return unread


@compiled
def _scan_rows(
    begins: Ints,
    ends: Ints,
    delimiter: int,
    mark: int,
    width: int,
    outer_names: tuple[Outline, Outline],
    cells: Cells,
    words: Hashes,
    unusual: Flags,
) -> int:
    """Return how many cells are no short number.

    Files that were joined end to end repeat their header. A row that may be one is unusual.
    """
    done = unread = 0
    for row in range(len(begins)):
        first, fits = cells.starts[row], ends[row] - begins[row] <= MAX_RECORD_BYTES
        span = first, begins[row], ends[row], delimiter, width
        is_plain = fits and (_split_row(cells, *span) or _scan_row(cells, *span))
        unusual[row] = not is_plain or (
            _may_be_name(cells, first, outer_names[0])
            and _may_be_name(cells, first + width - 1, outer_names[1])
        )
        cells.starts[row + 1] = filled = first + width * is_plain
        while filled - done >= (len(words) if row + 1 < len(begins) else 1):  # while in the cache
            stop = min(done + len(words), filled)
            unread += _read_short_numbers(cells, done, stop, mark, words)
            done = stop
    return unread
