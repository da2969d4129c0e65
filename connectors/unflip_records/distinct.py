"""The distinct values among some cells, so that Python looks at each only once."""

import numpy as np

from unflip_records.arrays import Bytes, Indices, Ints
from unflip_records.jit.bits import WORD_BYTES
from unflip_records.records import Records

_WIDEST_COMPARED = 128  # bytes; longer texts are rare, and each counts as its own value
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(WORD_BYTES + 1)], np.uint64).view(np.int64)
# A text this short fits, with its length, in the bits of a NaN, where no number can equal it.
_SHORT, _NAN_BITS = 6, np.float64(np.nan).view(np.int64)


def distinct(records: Records, cells: Ints) -> tuple[list[str], Ints]:
    """The spellings that `cells` have, and for each cell the index of its own."""
    if not len(cells):
        return [], cells
    block = records.cells
    begins = block.begin[cells]
    lengths = (block.end[cells] - begins).astype(np.int64)
    width = min(int(lengths.max()), _WIDEST_COMPARED)
    words = [_words(block.text, begins + at, lengths - at) for at in range(0, width, WORD_BYTES)]
    if width <= _SHORT:
        rest = sum(words, _NAN_BITS | lengths << 8 * _SHORT)
        words = []
    else:
        rest = np.where(lengths > width, -1.0 - cells, lengths).view(np.int64)
    if not lengths.all():
        rest = np.where(lengths == 0, block.number[cells].view(np.int64), rest)

    columns = np.array([*words, rest])
    order = np.lexsort(columns) if words else np.argsort(rest)
    is_first = np.concatenate([[True], np.diff(columns.take(order, axis=1)).any(axis=0)])
    which = np.empty(len(cells), np.int64)
    which[order] = np.cumsum(is_first) - 1
    return [records.spelling(cell) for cell in cells[order[is_first]].tolist()], which


def _words(text: Bytes, begins: Indices, lengths: Ints) -> Ints:
    """The first bytes of each span as one integer."""
    at_each_byte = np.ndarray((len(text) - WORD_BYTES + 1,), np.int64, text, strides=(1,))
    words: Ints = at_each_byte[np.minimum(begins, len(at_each_byte) - 1)]
    words &= _MASKS[lengths.clip(0, WORD_BYTES)]
    return words
