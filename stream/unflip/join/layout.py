"""How an event lies in a row of bytes. Checkpoints hold these numbers and this packing."""

from typing import NamedTuple

import numpy as np

from unflip.store.packed import Packed, put_varint, put_word, varint_at
from unflip_records.arrays import Bytes, Floats, Ints
from unflip_records.jit import compiled
from unflip_records.jit.bits import word_at

# The parts of a row, by their place in it. The first are the columns of `Labels`, in its order.
SEEN, AUDITED, TRUE, CORRECTED = LABEL_PARTS = range(4)
# Of the seen label, where equal labels can be packed differently. For votes, the low half covers
# the labellers alone.
DIGEST = 4
NUMBER, ID, TIME, WEIGHT, PLACE = range(5, 10)
CONTEXT, DENSE, SPARSE = range(10, 13)  # last, so that a record that is only a label can drop them
VECTORS = 14
SEGMENTS = 15  # of the event, and so dropped with its features


_PLUS, _MINUS, _OTHER = range(3)  # in the low two bits of a packed number
_LONGEST = 5 + 8  # bytes of one entry


class SparseRows(NamedTuple):
    """Rows of numbered values. Packed, a value of 1 or -1 takes no space beside its number."""

    starts: Ints  # row i has the entries starts[i] to starts[i + 1]
    numbers: Ints  # below 2 ** 32
    values: Floats

    @classmethod
    def unpacked(cls, data: Bytes, begins: Ints, starts: Ints) -> "SparseRows":
        """From rows that begin anywhere in `data`, and are as long as `starts` makes them."""
        most = starts[-1]
        rows = cls(np.zeros_like(starts), np.empty(most, np.int64), np.empty(most))
        if most:
            _unpack(data, begins, starts, rows)
        return cls(rows.starts, rows.numbers[: rows.starts[-1]], rows.values[: rows.starts[-1]])

    def packed(self) -> Packed:
        workspace = Packed(
            np.empty(_LONGEST * len(self.numbers), np.uint8), np.zeros_like(self.starts)
        )
        _pack(SparseRows._make(map(np.ascontiguousarray, self)), workspace)
        return Packed(workspace.data[: workspace.starts[-1]], workspace.starts)


@compiled
def _pack(rows: SparseRows, packed: Packed) -> None:
    at = 0
    for row in range(len(rows.starts) - 1):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            value = rows.values[entry]
            kind = _PLUS if value == 1 else _MINUS if value == -1 else _OTHER
            at = put_varint(packed.data, at, rows.numbers[entry] << 2 | kind)
            if kind == _OTHER:
                put_word(packed.data, at, np.float64(value).view(np.int64))  # type: ignore[arg-type]
                at += 8
        packed.starts[row + 1] = at


@compiled
def _unpack(data: Bytes, begins: Ints, starts: Ints, rows: SparseRows) -> None:
    entry = np.uint64(0)
    for row, at in enumerate(begins):
        end = at + starts[row + 1] - starts[row]
        while at < end:
            number, at = varint_at(data, at)
            rows.numbers[entry], rows.values[entry] = number >> 2, 1 - 2 * (number & _MINUS)
            if number & _OTHER:
                rows.values[entry] = np.int64(word_at(data, at)).view(np.float64)
                at += 8
            entry += np.uint64(1)
        rows.starts[row + 1] = entry
