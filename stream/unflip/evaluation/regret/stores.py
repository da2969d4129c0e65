"""Where examples wait for a comparator: the recent ones in memory, a whole log on disk."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

from unflip.evaluation.regret.examples import Examples

MAX_WINDOW_VALUES = 2**21  # feature values, so that wide events shorten the window
_MAX_BLOCKS = 64  # before a window's small blocks are joined
_CHUNK_ROWS = 4096


class RecentExamples:
    """The last `window` examples. Blocks are kept as they come, which costs no copy."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._blocks: list[Examples] = []
        self._rows = self._size = 0

    def add(self, block: Examples) -> None:
        self._blocks.append(block)
        self._rows += block.rows
        self._size += block.size
        while (
            self._rows - self._blocks[0].rows >= self._window
            or self._size - self._blocks[0].size > MAX_WINDOW_VALUES
        ):
            oldest = self._blocks.pop(0)
            self._rows -= oldest.rows
            self._size -= oldest.size
        if len(self._blocks) > _MAX_BLOCKS:
            self.examples()

    def examples(self) -> Examples | None:
        """The window as one block, which later additions leave alone."""
        if not self._blocks:
            return None
        held = Examples.joined(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
        values_before = held.starts + held.dense.shape[1] * np.arange(held.rows + 1)
        first_to_fit = int(np.searchsorted(values_before, held.size - MAX_WINDOW_VALUES))
        kept = held.between(max(first_to_fit, held.rows - self._window), held.rows)
        self._blocks, self._rows, self._size = [kept], kept.rows, kept.size
        return kept


class SpilledExamples:
    """Every example, in a nameless temporary file. Iterating gives chunks of one fixed length."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._waiting: list[Examples] = []
        self._chunks = 0
        self.rows = 0

    def add(self, block: Examples) -> None:
        self._waiting.append(block)
        self.rows += block.rows
        full = self.rows // _CHUNK_ROWS - self._chunks
        if not full:
            return
        waiting = Examples.joined(self._waiting)
        self._file.seek(0, os.SEEK_END)
        for start in range(0, full * _CHUNK_ROWS, _CHUNK_ROWS):
            # Only this process can reach the file, so unpickling it is safe.
            pickle.dump(waiting.between(start, start + _CHUNK_ROWS), self._file, protocol=5)
        self._chunks += full
        self._waiting = [waiting.between(full * _CHUNK_ROWS, waiting.rows)]

    def __iter__(self) -> Iterator[Examples]:
        self._file.seek(0)
        for _ in range(self._chunks):
            yield pickle.load(self._file)
        if self._waiting:
            yield Examples.joined(self._waiting)
