"""What names an event in the outputs: its number, its id and its place in the source."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.blocks import Block
from unflip_records.objects import EXACT_INTEGERS
from unflip_records.records import Records
from unflip_records.values import MISSING_SPELLINGS

Id = str | int | None
Origin = tuple[int, Id, dict[str, Any] | None]


class Origins(NamedTuple):
    """What names each row in the outputs. Ids and places are looked up only when they are used."""

    events: Ints  # the record's number in the stream, from 1
    ids: Callable[[Ints], list[Id]] | None
    places: Callable[[Ints], list[dict[str, Any] | None]]

    @classmethod
    def of(cls, origins: Sequence[Origin]) -> "Origins":
        def part(index: int) -> Callable[[Ints], list[Any]]:
            column = [origin[index] for origin in origins]
            return lambda rows: [column[row] for row in rows.tolist()]

        return cls(np.array([origin[0] for origin in origins], np.int64), part(1), part(2))

    @classmethod
    def of_block(cls, block: Block, first: int, id_fields: list[int]) -> "Origins":
        def places(rows: Ints) -> list[dict[str, Any] | None]:
            return [block.origin(row) for row in rows.tolist()]

        events = np.arange(first, first + len(block.records))
        return cls(events, id_reader(block.records, id_fields), places)

    def take(self, rows: Ints) -> "Origins":
        ids, places = self.ids, self.places
        return Origins(
            self.events[rows], ids and (lambda at: ids(rows[at])), lambda at: places(rows[at])
        )

    def tolist(self, *, with_places: bool) -> list[Origin]:
        rows = np.arange(len(self.events))
        nothing: list[Any] = [None] * len(rows)
        ids, places = (
            self.ids(rows) if self.ids else nothing,
            self.places(rows) if with_places else nothing,
        )
        return list(zip(self.events.tolist(), ids, places, strict=True))


def id_reader(records: Records, fields: list[int]) -> Callable[[Ints], list[Id]] | None:
    """A whole number stays a number, unless its source wrote it as a string or as 007."""
    if not fields:
        return None
    cells = records.cells_of(fields)
    cell_of = np.full(len(records), -1)
    cell_of[records.rows_of(cells)] = cells

    def spelled(cell: int) -> Id:
        text = records.spelling(cell) if cell >= 0 else ""
        is_number = text.isascii() and text.isdigit() and len(text) < 40 and text[0] != "0"
        if records.cells.quoted[cell]:
            return text or None
        return int(text) if is_number else None if text.lower() in MISSING_SPELLINGS else text

    def ids(rows: Ints) -> list[Id]:
        at, block = cell_of[rows], records.cells
        if not len(cells):
            return [None] * len(rows)
        number, length = block.number[at], block.end[at] - block.begin[at]
        is_plain = (at >= 0) & ~block.quoted[at] & (np.abs(number) < EXACT_INTEGERS)
        whole = np.where(is_plain, number, 0).astype(np.int64)
        digits = (
            np.searchsorted(10 ** np.arange(1, 17), np.abs(whole), side="right") + 1 + (whole < 0)
        )
        ends_in_zero = (length == digits + 2) & (
            block.text.take(block.end[at] - 2, mode="clip") == ord(".")
        )  # 7.0
        is_plain &= (whole == number) & ((length == 0) | (length == digits) | ends_in_zero)
        found: list[Id] = whole.tolist()
        for index in np.flatnonzero(~is_plain).tolist():
            found[index] = spelled(at[index])
        return found

    return ids
