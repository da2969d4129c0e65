"""The passes over a block of records, with the memory that their compiled loops need."""

import numpy as np

from unflip.features.batch import Batch
from unflip.features.calendar import with_calendar
from unflip.features.cell_loop import (
    NO_CELL,
    READING,
    READINGS_PER_CELL,
    Readings,
    Workspace,
    read_cells,
    read_grid,
)
from unflip.features.fields import BlockFields, FieldTable
from unflip.features.naming import describe_slots
from unflip.features.slot_loop import ORIGIN, Lookup, find_slots
from unflip.features.vocabulary import CAPACITY, Vocabulary
from unflip.features.words import Words
from unflip_records.arrays import Flags, Indices
from unflip_records.records import Problem, Records

_MANY_ROWS = 2048  # from which it pays to look for a plain grid
_SHARED_TEXT = 16 << 20  # a longer text may be mostly that of other blocks


def read_block(
    table: FieldTable,
    width: int,
    records: Records,
    fields: BlockFields,
    usable: Flags,
    letters: Indices,
    *,
    learn: bool,
) -> tuple[Readings, int]:
    """The readings, and the most features that their words can add."""
    cells, rows = fields.cells, len(records)
    starts = np.zeros(rows + 1, np.int64)
    is_grid = records.is_grid and cells is records.cells  # unless two names mean one field
    is_plain = is_grid and records.all_finite and rows >= _MANY_ROWS and usable.all()
    if is_plain and (dense := read_grid(cells, fields.rows, width, learn=learn)) is not None:
        return Readings(dense, starts, np.empty(0, READING)), 0
    work = Workspace(
        fields=fields.rows,
        short_cuts=np.zeros(len(fields.rows), np.int8),
        recent=table.recent,
        letters=letters,
        list_places=np.full((len(fields.rows), 2), -1),
        infinite=np.full(rows, NO_CELL),
        tally=np.zeros(2, np.int64),
        has_infinity=not records.all_finite and bool(np.isinf(cells.number).any()),
        learn=learn,
        guess=table.roles.guess,
    )
    dense = np.full((rows, width), np.nan)
    items = np.empty(READINGS_PER_CELL * len(cells.number), READING)
    read_cells(cells, usable, work, Readings(dense, starts, items))
    for row in np.flatnonzero(work.infinite != NO_CELL).tolist():
        records.problems[row] = not_finite(records, work.infinite[row])
    readings = Readings(dense, starts, items[: starts[-1]])
    times, text_bytes = work.tally.tolist()
    if times:
        readings = with_calendar(cells, fields.rows, readings, times, learn=learn)
    # Outside ASCII, a stray byte can be a word and end a pair too.
    return readings, text_bytes // 2 if len(letters) == 0x80 else 2 * text_bytes


def with_slots(
    vocabulary: Vocabulary,
    records: Records,
    fields: BlockFields,
    readings: Readings,
    letters: Indices,
    words: int,
    *,
    learn: bool,
) -> Batch:
    cells, known, room = fields.cells, len(vocabulary), len(readings.items) + words + 1
    sparse = np.empty(room, np.int32), np.empty(room), np.empty(room, np.bool_)
    batch = Batch(readings.dense, np.zeros_like(readings.starts), *sparse, vocabulary.keys)
    entry_of, origins = np.empty(CAPACITY, np.int32), np.empty(min(room, CAPACITY), ORIGIN)
    spans = Words(np.empty(room, np.uint64), np.empty(2 * room, np.int32))
    work = Lookup(vocabulary.slots, letters, entry_of, origins, spans, known, learn)
    find_slots(cells, readings, work, batch)
    if new := len(vocabulary) - known:
        vocabulary.name_new_slots(*describe_slots(records, fields, readings, origins[:new]))
    used = slice(batch.starts[-1])
    sparse = batch.slots[used], batch.values[used], batch.measured[used]
    return Batch(batch.dense, batch.starts, *sparse, vocabulary.keys, vocabulary.sources)


def highest_byte(records: Records) -> int:
    """At most, in any cell's text."""
    text = records.cells.text
    return (
        0 if records.all_finite else 0xFF if len(text) > _SHARED_TEXT else int(text.max(initial=0))
    )


def not_finite(records: Records, cell: int) -> Problem:
    return Problem("not_finite", f"{records.quote(cell)}, which is not a finite number")
