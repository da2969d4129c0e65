"""An array that grows in place, since a copy would double the memory for a moment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """A bytearray, which the system remaps as it grows. NumPy's large arrays would be copied."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._memory = dtype, bytearray()

    def __len__(self) -> int:
        return len(self._memory) // self._dtype.itemsize

    @property
    def values(self) -> NDArray[Any]:
        return np.frombuffer(self._memory, self._dtype)

    def extend(self, values: NDArray[Any]) -> None:
        data = np.ascontiguousarray(values).view(np.uint8).data
        try:
            self._memory += data
        except BufferError:  # somebody still holds a view, as of a state
            self._memory = self._memory + data

    def cut(self, length: int) -> None:
        try:
            del self._memory[length * self._dtype.itemsize :]
        except BufferError:
            self._memory = self._memory[: length * self._dtype.itemsize]
