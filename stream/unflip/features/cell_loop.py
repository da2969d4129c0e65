"""The compiled loop from cells to a batch."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import Batch
from unflip.features.hashing import LIST_PLACE, Key, category_key, extended, finished
from unflip.features.kinds import (
    FIRST_UNUSED,
    NOT_DENSE,
    NUMBER,
    OPEN,
    PROSE,
    TEXT,
    UNIQUE,
    UNSEEN,
    is_settled_category,
    is_settled_column,
    may_turn_prose,
    note_category,
    note_number,
    reads_as_number,
)
from unflip.features.vocabulary import UNKNOWN, Slots, look_ahead, slot_of
from unflip.features.words import is_prose, next_word
from unflip_records.arrays import Flags, Indices, Ints, Signs
from unflip_records.jit import compiled, inlined
from unflip_records.records import Cells
from unflip_records.values import LONGEST_MISSING, is_missing

NO_CELL = -1
WHOLE_CELL = -1
_SHORT_ROW, _SHORT_MASK = 48, 4095
FEATURE = np.dtype(
    [
        ("key", np.uint64),
        ("value", np.float64),
        ("cell", np.int64),
        ("begin", np.int32),  # a word's text, or WHOLE_CELL
        ("end", np.int32),
        ("place", np.int32),  # of a number in its list, or WHOLE_CELL
        ("measured", np.bool_),
    ],
    align=True,
)


class Content(IntEnum):
    """What a record offers to learn from."""

    NONE = 0  # it has only labels, its id and timestamps
    BLANK = 1  # it has other fields, but they are empty or look like ids
    FEATURES = 2


_FEATURES = int(Content.FEATURES)


class Workspace(NamedTuple):
    fields: NDArray[np.void]  # of kinds.FIELD, for the block's fields
    recent: Indices  # see kinds.note_category
    letters: Indices  # see words.alphabet
    list_places: Ints  # per field: the row it was last seen in, and its numbers in that row
    entry_of: Indices  # per slot: its latest entry
    features: NDArray[np.void]  # of FEATURE: those of the row in hand
    origins: NDArray[np.void]  # of FEATURE: where each new slot came from, to name it
    infinite: Ints  # per row: the cell that makes it unusable, or NO_CELL
    all_finite: bool


@inlined
def _infinite_cell(cells: Cells, fields: NDArray[np.void], row: int) -> int:
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        number = cells.number[cell]
        if abs(number) == np.inf and reads_as_number(fields[cells.field[cell]], number):
            return cell
    return NO_CELL


@inlined
def _put(feature: np.void, key: Key, cell: int, begin: int, end: int) -> None:
    feature["key"], feature["value"], feature["measured"] = key, 1.0, False
    feature["cell"], feature["begin"], feature["end"] = cell, begin, end


@inlined
def _put_words(cells: Cells, work: Workspace, field: Key, cell: int, count: int) -> int:
    at, end = cells.begin[cell] + 0, cells.end[cell] + 0
    lone_key, lone_begin, lone_end = field, 0, -1
    while count + 2 <= len(work.features):
        key, begin, at, is_lone = next_word(field, cells.text, at, end, work.letters)
        if at == begin:
            break
        _put(work.features[count], key, cell, begin, at)
        count += 1
        if is_lone and begin == lone_end:
            _put(work.features[count], finished(extended(lone_key, 0) ^ key), cell, lone_begin, at)
            count += 1
        if is_lone:
            lone_key, lone_begin, lone_end = key, begin, at
    return count


@inlined
def _put_number(work: Workspace, index: int, row: int, cell: int, count: int, value: float) -> None:
    """The numbers in a list are told apart by their place in it."""
    field, feature, places = work.fields[index], work.features[count], work.list_places
    key, place = field["key"], WHOLE_CELL
    if field["listed"]:
        place = places[index, 1] + 1 if places[index, 0] == row else 0
        places[index, 0], places[index, 1] = row, place
        key = finished(extended(extended(key, LIST_PLACE), place))
    _put(feature, key, cell, 0, 0)
    feature["value"], feature["measured"], feature["place"] = value, True, place


@inlined
def _read_row(
    cells: Cells, work: Workspace, batch: Batch, row: int, learn: bool, guess: bool
) -> int:
    """Write a row's dense values into the batch, and list its other features. Count those."""
    count = 0
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        index, number = cells.field[np.uint64(cell)], cells.number[np.uint64(cell)]
        field = work.fields[np.uint64(index)]
        if number == number and is_settled_column(field):
            batch.dense[np.uint64(row), np.uint64(field["column"])] = number
            field["numbers"] += learn
            continue
        begin, end = cells.begin[np.uint64(cell)] + 0, cells.end[np.uint64(cell)] + 0
        if number != number and is_settled_category(field) and end - begin > LONGEST_MISSING:
            key, is_one_word = category_key(field["key"], number, cells.text, begin, end)
            if is_one_word and count < len(work.features):
                _put(work.features[np.uint64(count)], key, cell, WHOLE_CELL, WHOLE_CELL)
                field["strings"] += learn
                count += 1
                continue
        if field["kind"] >= FIRST_UNUSED or field["kind"] == UNSEEN:
            continue
        is_typed = not (guess or cells.quoted[cell]) and field["kind"] in (OPEN, PROSE)
        if reads_as_number(field, number) or (is_typed and number == number):
            if field["column"] != NOT_DENSE:
                batch.dense[row, field["column"]] = number
            elif count < len(work.features):
                _put_number(work, index, row, cell, count, number)
                count += 1
            if learn:
                note_number(field, number, guess)
            continue
        if number != number and is_missing(cells.text, begin, end):
            continue
        key, is_one_word = category_key(field["key"], number, cells.text, begin, end)
        may_be_text = not is_one_word and may_turn_prose(field, guess)
        turns_prose = may_be_text and is_prose(cells.text, begin, end, work.letters)
        if number != number and (turns_prose or field["kind"] in (TEXT, PROSE)):
            field["kind"] = PROSE if learn and turns_prose else field["kind"]
            field["strings"] += learn
            count = _put_words(cells, work, field["key"], cell, count)
            continue
        if field["kind"] not in (UNIQUE, NUMBER) and count < len(work.features):
            _put(work.features[count], key, cell, WHOLE_CELL, WHOLE_CELL)
            count += 1
        if learn:
            note_category(field, key, number == number, work.recent)
    return count


@inlined
def _is_repeat(batch: Batch, work: Workspace, row: int, entry: int, slot: int, count: int) -> bool:
    """Whether the row has `slot` already. Short rows share a corner of the table, which stays in
    the processor's cache, and are searched when two of their slots meet there.
    """
    is_short, first = count <= _SHORT_ROW, batch.starts[row]
    place = np.uint64(slot & _SHORT_MASK if is_short else slot)
    latest = work.entry_of[place] + 0
    if first <= latest < entry:
        for earlier in range(first if is_short else latest, latest + 1):
            if batch.slots[earlier] == slot:
                return True
    work.entry_of[place] = entry
    return False


@compiled
def encode_cells(
    cells: Cells,
    usable: Flags,
    slots: Slots,
    work: Workspace,
    batch: Batch,
    learn: bool,
    guess: bool,
) -> None:
    """Fill `batch`, whose dense part starts as NaN. A row that is not usable stays empty."""
    first_new, entry = slots.size[0], 0
    for row in range(len(usable)):
        if usable[row] and not work.all_finite:
            work.infinite[row] = _infinite_cell(cells, work.fields, row)
        is_read = usable[row] and work.infinite[row] == NO_CELL
        count = _read_row(cells, work, batch, row, learn, guess) if is_read else 0
        for index in range(count):
            look_ahead(slots, work.features[np.uint64(index)]["key"])
        for index in range(count):
            feature, size = work.features[np.uint64(index)], slots.size[0]
            slot = slot_of(slots, feature["key"], batch.dense.shape[1], learn)
            if slot == UNKNOWN:
                continue
            if slot == size:
                work.origins[slot - first_new] = feature
            if not _is_repeat(batch, work, row, entry, slot, count):
                at = np.uint64(entry)
                batch.slots[at] = slot
                batch.values[at], batch.measured[at] = feature["value"], feature["measured"]
                entry += 1
        batch.starts[row + 1] = entry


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
