"""Events' ids as columns: their text for the outputs, and a key to find them by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.store.packed import Packed
from unflip_records.arrays import Bytes, Flags, Hashes, Ints
from unflip_records.characters import POINT, ZERO, byte_at, is_digit
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import copy_bytes
from unflip_records.numerals import put_integer
from unflip_records.objects import EXACT_INTEGERS
from unflip_records.records import Cells, Records
from unflip_records.values import is_missing

Id = str | int | None
_LONGEST_NUMBER = 39  # digits, as in a 128-bit integer
_LONGEST_EXACT = 17  # bytes of an integer that a float holds exactly, with its sign


class Ids(NamedTuple):
    """The ids of some events. A whole number stays one, unless written as a string or as 007."""

    text: Packed  # UTF-8, and empty where a row has no id
    is_number: Flags
    keys: Hashes  # of the text, so 17 and "17" agree; 0 where a row has no id

    @classmethod
    def spelled(cls, text: Packed, is_number: Flags) -> "Ids":
        return cls(text, is_number, text.hashes())

    @classmethod
    def of(cls, ids: Sequence[Id]) -> "Ids":
        words = [b"" if id_ is None else str(id_).encode(errors="replace") for id_ in ids]
        is_number = np.array([isinstance(id_, int) for id_ in ids], np.bool_)
        return cls.spelled(Packed.of(words), is_number)

    @property
    def present(self) -> Flags:
        return np.not_equal(self.keys, 0)

    def take(self, rows: Ints) -> "Ids":
        return Ids(self.text.take(rows), self.is_number[rows], self.keys[rows])

    def tolist(self) -> list[Id]:
        pairs = zip(self.text.tolist(), self.is_number.tolist(), strict=True)
        return [
            int(text) if is_number else text.decode(errors="replace") or None
            for text, is_number in pairs
        ]


def number_keys(numbers: Ints) -> Hashes:
    """Keys for events that have no id, from their numbers in the stream."""
    return Packed.of_array(~numbers).hashes()  # the highest byte, 0xFF, is in no text


def read_ids(records: Records, fields: list[int], rows: Ints | None = None) -> Ids:
    """Read the ids in `fields`, of all records or of some `rows`."""
    cell_of, found = np.full(len(records), -1), records.cells_of(fields)
    cell_of[records.rows_of(found)] = found
    cell_of = cell_of if rows is None else cell_of[rows]
    cells, found = records.cells, cell_of[cell_of >= 0]
    most_bytes = int((cells.end[found] - cells.begin[found]).sum()) + _LONGEST_EXACT * len(found)
    data, starts = np.empty(most_bytes, np.uint8), np.zeros(len(cell_of) + 1, np.int64)
    is_number, is_float = np.zeros((2, len(cell_of)), np.bool_)
    _spell(cells, cell_of, data, starts, is_number, is_float)
    text = Packed(data[: starts[-1]], starts)
    if is_float.any():  # such as 1.5 in a typed file, which only Python can spell
        words = text.tolist()
        for row in np.flatnonzero(is_float).tolist():
            words[row] = records.spelling(cell_of[row]).encode()
            is_number[row] = words[row].isdigit()
        text = Packed.of(words)
    return Ids.spelled(text, is_number)


@inlined
def _is_long_number(text: Bytes, begin: int, end: int) -> bool:
    is_number = end - begin <= _LONGEST_NUMBER and byte_at(text, begin) != ZERO
    while is_number and begin < end:
        is_number, begin = is_digit(byte_at(text, begin)), begin + 1
    return is_number


@compiled
def _spell(
    cells: Cells, cell_of: Ints, data: Bytes, starts: Ints, is_number: Flags, is_float: Flags
) -> None:
    for row in range(len(cell_of)):
        cell, at = cell_of[row], starts[row]
        starts[row + 1] = at
        if cell < 0:
            continue
        number, begin, end = cells.number[cell], cells.begin[cell] + 0, cells.end[cell] + 0
        length, is_quoted = end - begin, cells.quoted[cell]
        if not is_quoted and abs(number) < EXACT_INTEGERS and int(number) == number:
            width = put_integer(data, at, int(number)) - at
            has_point_zero = length == width + 2 and byte_at(cells.text, end - 2) == POINT
            if length in (0, width) or has_point_zero:
                starts[row + 1], is_number[row] = at + width, True
                continue
        if not length:
            is_float[row] = number == number
        elif is_quoted or not is_missing(cells.text, begin, end):
            copy_bytes(cells.text, begin, length, data, at)
            starts[row + 1] = at + length
            is_number[row] = not is_quoted and _is_long_number(cells.text, begin, end)
