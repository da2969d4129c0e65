"""One spelling for each word: é is the same whether it is one character or e and an accent."""

import unicodedata

import numpy as np

from unflip_records.arrays import Bytes, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled
from unflip_records.records import Cells, writable

FIRST_UNSTABLE = 0xCC  # in UTF-8. No text of lower bytes changes in Unicode's form C
_SEPARATOR = 0xFF  # never part of UTF-8


@compiled
def _gather(cells: Cells, found: Ints, joined: Bytes) -> tuple[int, int]:
    """List the cells that may change, and join their texts. Count the cells and the bytes."""
    count = size = 0
    for cell in range(len(cells.begin)):
        highest, begin, end = 0, cells.begin[cell], cells.end[cell]
        for at in range(begin, end):
            joined[np.uint64(size + at - begin)] = byte_at(cells.text, at)
            highest = max(highest, byte_at(cells.text, at))
        if FIRST_UNSTABLE <= highest < _SEPARATOR:
            found[count], joined[size + end - begin] = cell, _SEPARATOR
            count, size = count + 1, size + end - begin + 1
    return count, size


def composed(cells: Cells) -> Cells:
    """`cells` with every text in form C, by one call for the whole block."""
    found = np.empty(len(cells.begin), np.int64)
    joined = np.empty(int((cells.end - cells.begin).sum()) + len(found), np.uint8)
    count, size = _gather(cells, found, joined)
    given = str(joined[:size].data, "utf-8", "surrogateescape")
    if (normal := unicodedata.normalize("NFC", given)) == given:
        return cells
    text = writable(normal.encode(errors="surrogateescape"))
    ends = len(cells.text) + np.flatnonzero(text == _SEPARATOR)
    begin, end = cells.begin.copy(), cells.end.copy()
    begin[found[:count]], end[found[:count]] = np.append(len(cells.text), ends[:-1] + 1), ends
    return cells._replace(begin=begin, end=end, text=np.concatenate([cells.text, text]))
