"""Arrays of records whose fields are all floats: the memory of the compiled loops.

A record per feature slot gives the loops named fields and one cache line per feature.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflip.state import grown
from unflip_records.arrays import Floats

Table = NDArray[np.void]
Record = Any  # one element of a Table; compiled code reads its fields as attributes
_CACHE_LINE = 64


def record_type(*scalars: str, **arrays: int | tuple[int, ...]) -> np.dtype[np.void]:
    """A record of these float fields. Array fields come first, each with its shape."""
    shaped = [(name, np.float64, shape) for name, shape in arrays.items()]
    return np.dtype([*shaped, *((name, np.float64) for name in scalars)])


def aligned(table: Table) -> Table:
    """A copy of `table` that starts on a cache line, so that no 64-byte record straddles two."""
    memory = np.empty(table.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    copy = memory[start : start + table.nbytes]
    copy[:] = table.view(np.uint8)  # several times quicker than field by field
    return copy.view(table.dtype)


def sized(table: Table, slots: int) -> Table:
    """The first `slots` records of `table`, with zeros for any that it lacks."""
    return grown(table, slots)[:slots]


def as_numbers(table: Table) -> Floats:
    """`table` as a matrix for a checkpoint, without the untouched records at its end."""
    numbers = table.view(np.float64).reshape(len(table), table.itemsize // 8)
    touched = np.flatnonzero(numbers.any(axis=1))
    return numbers[: touched[-1] + 1 if len(touched) else 0]


def from_numbers(numbers: Floats, record: np.dtype[np.void]) -> Table:
    """The inverse of `as_numbers`."""
    return aligned(np.ascontiguousarray(numbers, np.float64).reshape(-1).view(record))
