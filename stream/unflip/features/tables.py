"""Tables with one column per feature slot. Each row is contiguous, so that loops vectorise."""

import numpy as np

from unflip_records.arrays import Floats

# Rows a power of two apart would compete for the same cache lines.
_PADDING = 8


def widened(table: Floats, slots: int) -> Floats:
    """`table` with room for at least `slots` columns. New columns are zero."""
    if slots <= table.shape[1]:
        return table
    wider = np.zeros((len(table), (1 << (slots - 1).bit_length()) + _PADDING))
    wider[:, : table.shape[1]] = table
    return wider


def trimmed(table: Floats) -> Floats:
    """A copy of `table` without the untouched columns at its end."""
    touched = np.flatnonzero(table.any(axis=0))
    return table[:, : touched[-1] + 1 if len(touched) else 0].copy()
