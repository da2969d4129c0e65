"""The distinct values among some cells, so that Python looks at each only once."""

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.records import Records

_WIDEST_COMPARED = 128  # bytes; longer texts are rare, and each counts as its own value


def distinct(records: Records, cells: Ints) -> tuple[list[str], Ints]:
    """The spellings that `cells` have, and for each cell the index of its own."""
    if not len(cells):
        return [], cells
    block = records.cells
    begins = block.begin[cells]
    lengths = block.end[cells] - begins
    width = min(int(lengths.max()), _WIDEST_COMPARED)
    padded = np.zeros((len(cells), -(-width // 8) * 8), np.uint8)
    for offset in range(width):
        padded[:, offset] = block.text.take(begins + offset, mode="clip") * (lengths > offset)
    rest = np.where(
        lengths == 0, block.number[cells], np.where(lengths > width, -1 - cells, lengths)
    )
    columns = np.vstack([padded.view(np.int64).T, rest.view(np.int64)])

    order = np.lexsort(columns)
    is_first = np.concatenate([[True], np.diff(columns[:, order]).any(axis=0)])
    which = np.empty(len(cells), np.int64)
    which[order] = np.cumsum(is_first) - 1
    return [records.spelling(cell) for cell in cells[order[is_first]].tolist()], which
