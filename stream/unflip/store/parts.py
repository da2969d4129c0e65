"""Several columns of bytes in one: each row is a mask of the parts that it has, then those parts.

A part begins with its length. One that a row lacks takes no space, and differs from an empty one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.store.packed import Packed, copy_spans, put_varint, varint_at
from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import copy_bytes, prefetch
from unflip_records.records import starts_of

NONE = -1  # in place of a row, or of a place
_AHEAD, _LINE = 16, 64  # rows, and bytes in a cache line
_MASK_BYTES = 2  # so there can be sixteen parts


class PackedPart(NamedTuple):
    """One column of bytes, and which rows have it."""

    packed: Packed
    present: Flags


class PartReader:
    """Reads the parts of rows that `joined` made. A row that begins at NONE has no parts."""

    def __init__(self, data: Bytes, begins: Ints) -> None:
        self.data, self.begins = data, begins
        self._mask = _any_mask(data, begins)

    @classmethod
    def of(cls, packed: Packed) -> "PartReader":
        return cls(packed.data, packed.starts[:-1])

    def has(self, index: int) -> bool:
        """Whether any row has this part."""
        return bool(self._mask >> index & 1)

    def part(self, index: int) -> PackedPart:
        """Return one of the columns that were `joined`."""
        if not self.has(index):
            nothing = Packed(np.empty(0, np.uint8), np.zeros(len(self.begins) + 1, np.int64))
            return PackedPart(nothing, np.zeros(len(self.begins), np.bool_))
        begins, starts = self.spans(index)
        packed = Packed(np.empty(starts[-1], np.uint8), starts)
        copy_spans(self.data, begins, packed.lengths, packed.data, starts)
        return PackedPart(packed, begins != NONE)

    def spans(self, index: int) -> tuple[Ints, Ints]:
        """Where each row's part begins in `data`, and its `starts` if they lay end to end."""
        begins, starts = np.empty(len(self.begins), np.int64), np.empty(len(self.begins) + 1, int)
        _find_parts(self.data, self.begins, index, begins, starts)
        return begins, starts

    def numbers(self, index: int, otherwise: NDArray[Any]) -> NDArray[Any]:
        """A matrix of the parts that were arrays. `otherwise` gives a row all that it lacks."""
        table = np.empty((len(self.begins), len(otherwise)), otherwise.dtype)
        if self.has(index):
            flat = table.reshape(-1).view(np.uint8)
            _copy_parts(self.data, self.begins, index, otherwise.view(np.uint8), flat)
        else:
            table[:] = otherwise
        return table


def joined(parts: Sequence[Packed | PackedPart | None]) -> Packed:
    """Combine columns into one, row by row. At least one of `parts` must be given."""
    given = {
        index: part
        if isinstance(part, PackedPart)
        else PackedPart(part, np.ones(part.rows, np.bool_))
        for index, part in enumerate(parts)
        if part is not None
    }
    return interleaved([given], [np.arange(next(iter(given.values())).packed.rows)])


def interleaved(sources: Sequence[Mapping[int, PackedPart]], places: Sequence[Ints]) -> Packed:
    """Like `joined`, for parts by their index. `places` says where each source's rows go."""
    given = [
        (index, part, at)
        for parts, at in zip(sources, places, strict=True)
        for index, part in sorted(parts.items())
        if part.present.any()
    ]
    lengths = np.full(sum(map(len, places)), _MASK_BYTES)
    for _, (packed, present), at in given:
        _add_lengths(packed.starts, present, at, lengths)
    starts = starts_of(lengths)
    rows, ends = Packed(np.empty(starts[-1], np.uint8), starts), starts[:-1] + _MASK_BYTES
    rows.data[ends - 2] = rows.data[ends - 1] = 0
    for index, (packed, present), at in given:
        _put_parts(packed, present, at, index, rows, ends)
    return rows


def part(packed: Packed, index: int) -> Packed:
    """One of the columns that were `joined`."""
    return PartReader.of(packed).part(index).packed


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
    """This is the first look at rows that may lie far apart, so it also fetches them."""
    mask = 0
    for index, row in enumerate(rows):
        later = rows[min(index + _AHEAD, len(rows) - 1)]
        for line in range(3):
            prefetch(data, later + line * _LINE)
        mask |= 0 if row == NONE else mask_at(data, row)
    return mask


@compiled
def _find_parts(data: Bytes, rows: Ints, index: int, begins: Ints, starts: Ints) -> None:
    starts[0] = 0
    for row in range(len(rows)):
        begins[row], length = span_of(data, rows[row], index)
        starts[row + 1] = starts[row] + length


@compiled
def _copy_parts(data: Bytes, rows: Ints, index: int, otherwise: Bytes, table: Bytes) -> None:
    width = len(otherwise)
    for row in range(len(rows)):
        begin, length = span_of(data, rows[row], index)
        copy_bytes(data, begin, min(length, width), table, row * width)
        if length < width:
            copy_bytes(otherwise, length, width - length, table, row * width + length)


@compiled
def _add_lengths(starts: Ints, present: Flags, places: Ints, lengths: Ints) -> None:
    for row in range(len(present)):
        if present[row]:
            rest = starts[row + 1] - starts[row]
            length = 1 + rest
            while rest := rest >> 7:
                length += 1
            lengths[places[row]] += length


@compiled
def _put_parts(
    part: Packed, present: Flags, places: Ints, index: int, rows: Packed, ends: Ints
) -> None:
    for row in range(len(present)):
        if present[row]:
            place, length = places[row], part.starts[row + 1] - part.starts[row]
            rows.data[rows.starts[place] + index // 8] |= 1 << index % 8
            at = put_varint(rows.data, ends[place], length)
            copy_bytes(part.data, part.starts[row], length, rows.data, at)
            ends[place] = at + length
