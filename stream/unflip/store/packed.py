"""Rows of bytes, each of its own length."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unflip_records.arrays import Bytes, Hashes, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import copy_bytes
from unflip_records.records import starts_of
from unflip_records.splitmix import finished

_MORE = 0x80  # in a varint: another byte follows


class Packed(NamedTuple):
    """Rows of bytes in one array, each of its own length."""

    data: Bytes
    starts: Ints  # row i is data[starts[i]:starts[i + 1]]

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> "Packed":
        data = np.frombuffer(bytearray().join(rows), np.uint8)
        return cls(data, starts_of(list(map(len, rows))))

    @classmethod
    def of_array(cls, rows: NDArray[Any]) -> "Packed":
        """The bytes of each element of a vector, or of each row of a matrix."""
        data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
        size = len(data) // max(len(rows), 1)
        starts = np.arange(0, len(data) + 1, size) if size else np.zeros(len(rows) + 1, np.int64)
        return cls(data if data.flags.writeable else data.copy(), starts)

    @classmethod
    def of_spans(cls, data: Bytes, begins: Ints, lengths: Ints) -> "Packed":
        starts = starts_of(lengths)
        packed = cls(np.empty(starts[-1], np.uint8), starts)
        copy_spans(data, begins, lengths, packed.data, starts)
        return packed

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def take(self, rows: Ints) -> "Packed":
        return Packed.of_spans(
            self.data, self.starts[rows], self.starts[rows + 1] - self.starts[rows]
        )

    def as_array(self, dtype: DTypeLike) -> NDArray[Any]:
        """The inverse of `of_array`, as a vector."""
        return self.data.view(dtype)

    def tolist(self) -> list[bytes]:
        data, starts = self.data.tobytes(), self.starts.tolist()
        return list(map(data.__getitem__, map(slice, starts[:-1], starts[1:])))

    def hashes(self) -> Hashes:
        """64 bits for each row, which are 0 only for an empty one."""
        hashes = np.empty(self.rows, np.uint64)
        _hash_rows(self.data, self.starts, hashes)
        return hashes


@compiled
def copy_spans(source: Bytes, begins: Ints, lengths: Ints, target: Bytes, places: Ints) -> None:
    for row in range(len(lengths)):
        copy_bytes(source, begins[row], lengths[row], target, places[row])


@inlined
def put_word(data: Bytes, at: int, word: int) -> None:
    """The inverse of `word_at`."""
    for offset in range(8):
        data[np.uint64(at + offset)] = word >> 8 * offset


@inlined
def put_varint(data: Bytes, at: int, number: int) -> int:
    """Write seven bits to a byte, and return the place after them."""
    while number >= _MORE:
        data[np.uint64(at)] = number & 0x7F | _MORE
        at, number = at + 1, number >> 7
    data[np.uint64(at)] = number
    return at + 1


@inlined
def varint_at(data: Bytes, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    number = shift = 0
    while byte_at(data, at) & _MORE:
        number |= (byte_at(data, at) & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return number | byte_at(data, at) << shift, at + 1


@compiled
def _hash_rows(data: Bytes, starts: Ints, hashes: Hashes) -> None:
    """Checkpoints hold these hashes, so they may never change."""
    for row in range(len(hashes)):
        at, end = starts[row], starts[row + 1]
        key = finished(np.uint64(end - at))
        while at < end:
            word = 0
            for offset in range(min(8, end - at)):
                word |= byte_at(data, at + offset) << 8 * offset
            key, at = max(finished(key ^ np.uint64(word)), np.uint64(1)), at + 8
        hashes[row] = key
