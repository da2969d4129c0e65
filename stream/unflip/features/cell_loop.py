"""The first compiled loop: how each cell is read. It fills the dense part, and lists the rest."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.features.hashes import LIST_PLACE, Key, category_key, extended
from unflip.features.kinds import (
    CATEGORY,
    COUNTER,
    NOT_DENSE,
    NUMBER,
    OPEN,
    PROBATION,
    PROSE,
    REPEATED_ID,
    RUN_OF_NUMBERS,
    TEXT,
    TIMESTAMP,
    UNIQUE,
    UNSEEN,
    comes_again,
    note_category,
    note_number,
    reads_as_number,
)
from unflip.features.words import is_prose
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints, Signs
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch_row
from unflip_records.records import Cells
from unflip_records.splitmix import finished
from unflip_records.values import is_missing

NO_CELL = -1
READINGS_PER_CELL = 2
READING = np.dtype(
    [("key", np.uint64), ("value", np.float64), ("cell", np.int32), ("form", np.int32)], align=True
)
# A reading's form. One from 0 up is a number, at that place in its list. A second reading as a
# category gets a slot only once its value has come twice, so that amounts and free text use none.
AS_NUMBER, AS_CATEGORY, IF_KNOWN, IF_ROOM, AS_WORDS, AS_TIME = range(-1, -7, -1)
AS_LEVEL = -7  # a number whose scale is fixed already
_LONGEST_PHRASE = 120  # bytes
_NO_SHORT_CUT, _TO_NUMBER, _TO_CATEGORY, _LEFT_OUT = range(4)


class Content(IntEnum):
    """How much a record offers to learn from."""

    NONE = 0  # it has only labels, its id and timestamps
    BLANK = 1  # it has other fields, but they are empty or look like ids
    FEATURES = 2


_FEATURES = int(Content.FEATURES)


class Readings(NamedTuple):
    """A block's features before they have slots."""

    dense: Floats
    starts: Ints  # row i has the items starts[i] to starts[i + 1]
    items: NDArray[np.void]  # of READING


class CellWorkspace(NamedTuple):
    """What `read_cells` needs besides the cells: the fields' table, and scratch arrays."""

    fields: NDArray[np.void]  # of kinds.FIELD, for the block's fields
    short_cuts: Signs  # per field; all 0 at first
    recent: Indices  # see kinds.comes_again
    letters: Indices  # see words.alphabet
    list_places: Ints  # per field: the row it was last seen in, and its numbers in that row
    infinite: Ints  # per row: the cell that makes it unusable, or NO_CELL
    tally: Ints  # the times, and the bytes of text to be read as words
    has_infinity: bool
    learn: bool
    guess: bool


@inlined
def put(items: NDArray[np.void], count: int, key: Key, value: float, cell: int, form: int) -> int:
    item = items[np.uint64(count)]
    item["key"], item["value"], item["cell"], item["form"] = key, value, cell, form
    return count + 1


@inlined
def _short_cut(field: np.void) -> int:
    """For a field in which one more ordinary value can change nothing but the count."""
    kind = field["kind"]
    if field["clock"] or field["coded"]:
        return _NO_SHORT_CUT if kind <= TIMESTAMP else _LEFT_OUT
    if kind >= COUNTER or kind == UNSEEN:
        return _LEFT_OUT
    if kind <= NUMBER and field["numbers"] > field["strings"] + RUN_OF_NUMBERS:
        return _TO_NUMBER
    if kind in (CATEGORY, REPEATED_ID) or (kind == OPEN and field["strings"] > PROBATION):
        return _TO_CATEGORY
    return _NO_SHORT_CUT


def read_grid(cells: Cells, fields: NDArray[np.void], width: int, *, learn: bool) -> Floats | None:
    """The dense part of a grid of finite numbers, if that is all that `read_cells` would find."""
    short_cuts = np.empty(len(fields), np.int8)
    _list_short_cuts(fields, short_cuts)
    used = np.flatnonzero(short_cuts != _LEFT_OUT)
    columns = fields["column"][used]
    if (short_cuts[used] != _TO_NUMBER).any() or NOT_DENSE in columns:
        return None
    grid = cells.number.reshape(-1, len(fields))
    fields["numbers"][used] += learn * len(grid)
    dense = np.empty((len(grid), width))
    dense[:, np.setdiff1d(np.arange(width), columns)] = np.nan
    _copy_columns(grid, used.astype(np.uint64), dense, columns.astype(np.uint64))
    return dense


@compiled
def _copy_columns(grid: Floats, used: Hashes, dense: Floats, columns: Hashes) -> None:
    for row in range(len(grid)):
        prefetch_row(grid, row)
        prefetch_row(dense, row)
        for at in range(len(used)):
            dense[row, columns[at]] = grid[row, used[at]]


@compiled
def _list_short_cuts(fields: NDArray[np.void], short_cuts: Signs) -> None:
    for index in range(len(fields)):
        short_cuts[index] = _short_cut(fields[index])


@inlined
def _read_number(
    cells: Cells, work: CellWorkspace, out: Readings, row: int, cell: int, count: int
) -> int:
    """The numbers in a list are told apart by their place in it."""
    index, number = np.uint64(cells.field[np.uint64(cell)]), cells.number[np.uint64(cell)]
    field, places = work.fields[index], work.list_places
    if field["column"] != NOT_DENSE:
        out.dense[np.uint64(row), np.uint64(field["column"])] = number
        return count
    key, form = field["key"], AS_NUMBER + 0
    if field["listed"]:
        form = places[index, 1] + 1 if places[index, 0] == row else 0
        places[index, 0], places[index, 1] = row, form
        key = finished(extended(extended(key, LIST_PLACE), form))
    return put(out.items, count, key, number, cell, form)


@inlined
def _read_cell(
    cells: Cells, work: CellWorkspace, out: Readings, row: int, cell: int, count: int
) -> int:
    """Any value, in one or two ways. What it shows about its field counts from the next one on."""
    field, number = work.fields[cells.field[cell]], cells.number[cell]
    kind, begin, end = field["kind"], cells.begin[cell] + 0, cells.end[cell] + 0
    is_string, is_typed = number != number, not (work.guess or cells.quoted[cell])
    if is_string and is_missing(cells.text, begin, end):
        return count
    if kind == TIMESTAMP or (field["clock"] and not is_string):
        count = put(out.items, count, field["key"], number, cell, AS_TIME)
        work.tally[0] += 1
    if kind == TIMESTAMP and is_string:
        field["strings"] += work.learn
        return count

    is_number = reads_as_number(field, number) or (
        is_typed and kind in (OPEN, PROSE) and not is_string
    )
    is_code = field["coded"] and number == np.floor(number)
    if is_number or (kind == REPEATED_ID and is_code and not field["strings"] and number < np.inf):
        count = _read_number(cells, work, out, row, cell, count)
    is_text = is_string and kind in (TEXT, PROSE)
    # The library's short cuts do not count numbers, so there one is enough to rule text out.
    if is_string and kind == OPEN and field["numbers"] <= field["strings"] * work.guess:
        is_text = is_prose(cells.text, begin, end, work.letters)
        field["kind"] = PROSE if is_text and work.learn else kind
    if is_text:
        count = put(out.items, count, field["key"], 1.0, cell, AS_WORDS)
        work.tally[1] += end - begin
        field["strings"] += work.learn
    elif work.learn and (is_number or kind == TIMESTAMP):
        note_number(field, number, work.guess)

    is_early = field["numbers"] + field["strings"] + (not work.learn) <= PROBATION
    is_phrase = is_text and kind != TEXT and end - begin <= _LONGEST_PHRASE and not field["plain"]
    is_second = (is_number and is_code) or (
        is_phrase and (is_early or 10 * field["repeats"] > PROBATION)
    )
    if not is_second and (is_number or is_text or kind == TIMESTAMP):
        return count
    key = category_key(field["key"], number, cells.text, begin, end)[0]
    if is_second:
        is_repeat = work.learn and comes_again(key, work.recent)
        field["repeats"] += is_repeat and is_early
        return put(out.items, count, key, 1.0, cell, IF_ROOM if is_repeat else IF_KNOWN)
    if work.learn:
        note_category(field, key, number, work.recent)
    return count if kind in (UNIQUE, NUMBER) else put(out.items, count, key, 1.0, cell, AS_CATEGORY)


@inlined
def _infinite_cell(cells: Cells, fields: NDArray[np.void], row: int) -> int:
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        number = cells.number[cell]
        if abs(number) == np.inf and reads_as_number(fields[cells.field[cell]], number):
            return cell
    return NO_CELL


@compiled
def read_cells(cells: Cells, usable: Flags, work: CellWorkspace, out: Readings) -> None:
    """Fill `out`, whose dense part starts as NaN. A row that is not usable stays empty."""
    count = 0
    for row in range(len(usable)):
        if usable[row] and work.has_infinity:
            work.infinite[row] = _infinite_cell(cells, work.fields, row)
        is_read = usable[row] and work.infinite[row] == NO_CELL
        for cell in range(cells.starts[row], cells.starts[row + is_read]):
            index, number = np.uint64(cells.field[np.uint64(cell)]), cells.number[np.uint64(cell)]
            field, short_cut = work.fields[index], work.short_cuts[index]
            if short_cut == _TO_NUMBER and number == number:
                count = _read_number(cells, work, out, row, cell, count)
                field["numbers"] += work.learn
                continue
            if short_cut == _LEFT_OUT:
                continue
            if short_cut == _TO_CATEGORY and (number != number or field["kind"] != OPEN):
                begin, end = cells.begin[np.uint64(cell)] + 0, cells.end[np.uint64(cell)] + 0
                if number != number and is_missing(cells.text, begin, end):
                    continue
                key, is_short = category_key(field["key"], number, cells.text, begin, end)
                if is_short or field["kind"] != OPEN:
                    count = put(out.items, count, key, 1.0, cell, AS_CATEGORY)
                    field["strings"] += work.learn & (number != number)
                    field["numbers"] += work.learn & (number == number)
                    continue
            if _short_cut(field) != _LEFT_OUT:
                count = _read_cell(cells, work, out, row, cell, count)
            work.short_cuts[index] = _short_cut(field)
        out.starts[row + 1] = count


@compiled
def find_content(cells: Cells, at_most: Signs, found: Signs) -> None:
    """Give each record the highest Content of its cells. `at_most` holds each field's."""
    for row in range(len(found)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            number, begin, end = cells.number[cell], cells.begin[cell] + 0, cells.end[cell] + 0
            is_blank = number != number and is_missing(cells.text, begin, end)
            found[row] = max(found[row], min(at_most[cells.field[cell]], _FEATURES - is_blank))
            if found[row] == _FEATURES:
                break
