"""Several columns of bytes in one: each row is a mask of the parts that it has, then those parts.

A part begins with its length. One that a row lacks takes no room, and differs from an empty one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.join.packed import Packed, copy_bytes, copy_spans, put_varint, varint_at
from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.records import starts_of

NONE = -1  # in place of a row, or of a place
_MASK_BYTES = 2  # so there can be sixteen parts


class Part(NamedTuple):
    packed: Packed
    present: Flags


class Rows:
    """Rows that `joined` made, wherever they lie. One that begins at NONE has no parts."""

    def __init__(self, data: Bytes, begins: Ints) -> None:
        self.data, self.begins = data, begins
        self._mask = _any_mask(data, begins)

    @classmethod
    def of(cls, packed: Packed) -> "Rows":
        return cls(packed.data, packed.starts[:-1])

    def part(self, index: int) -> Part:
        if not self._mask >> index & 1:
            nothing = Packed(np.empty(0, np.uint8), np.zeros(len(self.begins) + 1, np.int64))
            return Part(nothing, np.zeros(len(self.begins), np.bool_))
        begins, starts = np.empty(len(self.begins), np.int64), np.empty(len(self.begins) + 1, int)
        _find_parts(self.data, self.begins, index, begins, starts)
        packed = Packed(np.empty(starts[-1], np.uint8), starts)
        copy_spans(self.data, begins, packed.lengths, packed.data, starts)
        return Part(packed, begins != NONE)


def joined(parts: Sequence[Packed | Part | None]) -> Packed:
    """Row by row. At least one of `parts` must be given."""
    given = {
        index: part if isinstance(part, Part) else Part(part, np.ones(part.rows, np.bool_))
        for index, part in enumerate(parts)
        if part is not None
    }
    lengths = np.full(next(iter(given.values())).packed.rows, _MASK_BYTES)
    given = {index: part for index, part in given.items() if part.present.any()}
    for packed, present in given.values():
        _add_lengths(packed.starts, present, lengths)
    starts = starts_of(lengths)
    rows, ends = Packed(np.empty(starts[-1], np.uint8), starts), starts[:-1] + _MASK_BYTES
    rows.data[ends - 2] = rows.data[ends - 1] = 0
    for index, (packed, present) in given.items():
        _put_parts(packed, present, index, rows, ends)
    return rows


def part(packed: Packed, index: int) -> Packed:
    """One of the columns that were `joined`."""
    return Rows.of(packed).part(index).packed


@inlined
def mask_at(data: Bytes, row: int) -> int:
    return byte_at(data, row) | byte_at(data, row + 1) << 8


@inlined
def place_of(data: Bytes, row: int, index: int) -> int:
    """Where the parts before `index` end, in the row that begins at `row`."""
    at, earlier = row + _MASK_BYTES, mask_at(data, row) & (1 << index) - 1
    while earlier:
        length, at = varint_at(data, at)
        at, earlier = at + length, earlier & earlier - 1
    return at


@inlined
def span_of(data: Bytes, row: int, index: int) -> tuple[int, int]:
    """Where a part begins, or NONE, and its length."""
    if row == NONE or not mask_at(data, row) >> index & 1:
        return NONE, 0
    length, at = varint_at(data, place_of(data, row, index))
    return at, length


@compiled
def _any_mask(data: Bytes, rows: Ints) -> int:
    mask = 0
    for row in rows:
        mask |= 0 if row == NONE else mask_at(data, row)
    return mask


@compiled
def _find_parts(data: Bytes, rows: Ints, index: int, begins: Ints, starts: Ints) -> None:
    starts[0] = 0
    for row in range(len(rows)):
        begins[row], length = span_of(data, rows[row], index)
        starts[row + 1] = starts[row] + length


@compiled
def _add_lengths(starts: Ints, present: Flags, lengths: Ints) -> None:
    for row in range(len(present)):
        if present[row]:
            rest = starts[row + 1] - starts[row]
            lengths[row] += 1 + rest
            while rest := rest >> 7:
                lengths[row] += 1


@compiled
def _put_parts(part: Packed, present: Flags, index: int, rows: Packed, ends: Ints) -> None:
    for row in range(len(present)):
        if present[row]:
            rows.data[rows.starts[row] + index // 8] |= 1 << index % 8
            length = part.starts[row + 1] - part.starts[row]
            at = put_varint(rows.data, ends[row], length)
            copy_bytes(part.data, part.starts[row], length, rows.data, at)
            ends[row] = at + length
