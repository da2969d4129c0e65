"""Tables that have an axis for each class, as classes appear and workers' classes are lined up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Flags, Indices

Array = NDArray[Any]


def room_for(classes: int) -> int:
    """Tables grow in steps, so that a new class seldom copies them."""
    return max(classes + classes % 2, 2) if classes <= 16 else 1 << (classes - 1).bit_length()


def resized(table: Array, *shape: int) -> Array:
    """A copy with these first axes: cut short, or filled with zeros."""
    copy = np.zeros((*shape, *table.shape[len(shape) :]), table.dtype)
    shared = tuple(slice(min(pair)) for pair in zip(shape, table.shape, strict=False))
    copy[shared] = table[shared]
    return copy


def chosen(table: Array, rows: Flags) -> Array:
    """`table[rows]`, which is slow for records. It is no copy if they are all chosen."""
    return table if rows.all() else table.compress(rows)


def spread(table: Array, places: Indices, size: int, *axes: int) -> Array:
    """A copy in which index i of each of `axes` has moved to `places[i]`, out of `size`."""
    for axis in axes:
        own = np.moveaxis(table, axis, 0)[: len(places)]
        moved = np.zeros((size, *own.shape[1:]), table.dtype)
        moved[places[: len(own)]] = own
        table = np.moveaxis(moved, 0, axis)
    return np.ascontiguousarray(table)


def summed(start: Array, ends: list[Array]) -> Array:
    """Counts that each worker raised from `start` to its own end."""
    total: Array = start + sum(end - start for end in ends)
    return total
