"""Names for the array types in use, and arrays that start on a cache line."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Signs = NDArray[np.int8]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]

_CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector or 64-byte record straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(kind).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, kind, memory, -memory.ctypes.data % _CACHE_LINE)
