"""The tables that compiled loops keep their memory in, and how they are resized and lined up.

Most hold records of floats. A record per feature slot gives the loops named fields and one
cache line per feature.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Flags, Floats, Indices, aligned_zeros

Array = NDArray[Any]
Table = NDArray[np.void]
Record = Any  # one element of a Table; compiled code reads its fields as attributes


def record_type(*scalars: str, **arrays: int | tuple[int, ...]) -> np.dtype[np.void]:
    """A record of these float fields. Array fields come first, each with its shape."""
    shaped = [(name, np.float64, shape) for name, shape in arrays.items()]
    return np.dtype([*shaped, *((name, np.float64) for name in scalars)])


def aligned(table: Table) -> Table:
    """A copy of `table` that starts on a cache line."""
    copy = aligned_zeros(table.shape, table.dtype)
    copy.view(np.uint8)[:] = table.view(np.uint8)  # several times quicker than field by field
    return copy


def as_numbers(table: Table) -> dict[str, Any]:
    """An array for each field, for a checkpoint, without the untouched records at the end."""
    touched = np.flatnonzero(table.view(np.uint8).reshape(len(table), table.itemsize).any(axis=1))
    used = table[: touched[-1] + 1 if len(touched) else 0]
    return {name: used[name] for name in table.dtype.names or ()}


def from_numbers(fields: dict[str, Any], record: np.dtype[np.void]) -> Table:
    """The inverse of `as_numbers`."""
    names = record.names or ()
    if fields.keys() != set(names):
        raise KeyError(f"stored and expected fields differ: {sorted(fields.keys() ^ set(names))}")
    first = np.shape(fields[names[0]])
    table = np.empty(first[: len(first) - record[0].ndim], record)
    for name in names:
        table[name] = fields[name]
    return aligned(table)


def resized(table: Array, *shape: int) -> Array:
    """A copy of `table` with these first axes: cut short, or filled with zeros."""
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


def padded(table: Array, *shape: int, fill: float = 0.0) -> Floats:
    """`table` extended to at least `shape` in its leading dimensions."""
    shape = (*map(max, table.shape, shape), *table.shape[len(shape) :])
    if shape == table.shape:
        return table
    larger = np.full(shape, fill) if fill else np.zeros(shape)
    larger[tuple(map(slice, table.shape))] = table
    return larger


def add_aligned(total: Floats, table: Floats, *places: Indices) -> None:
    """Add a worker's `table` to `total`, where `places` says for each leading axis where to."""
    index = (place[:length] for place, length in zip(places, table.shape, strict=False))
    np.add.at(total, np.ix_(*index), table)
