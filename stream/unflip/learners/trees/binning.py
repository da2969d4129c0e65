"""From numbers to bins, so that a split is a choice among a few edges."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Bytes, Ints
from unflip_records.jit import compiled

Singles = NDArray[np.float32]

BINS = 64
MISSING = BINS - 1  # the bin of NaN. Numbers have the others
_SAMPLE = 2048  # rows from which the edges are chosen


class Binned(NamedTuple):
    """The columns of a matrix that hold more than one value."""

    bins: Bytes  # (rows, columns)
    edges: Singles  # (columns, BINS): a value's bin is the number of edges below it
    columns: Ints  # where each lies in the matrix


def binned(matrix: Singles, columns: Ints | None = None) -> Binned:
    """Bin these columns, or all, of a C-ordered float32 matrix in which NaN means missing."""
    columns = np.arange(matrix.shape[1]) if columns is None else columns
    sample = np.sort(matrix[:: -(-len(matrix) // _SAMPLE), columns].T)
    edges = np.full((len(columns), BINS), np.inf, np.float32)
    for column, values in enumerate(sample):
        found = _edges(values[~np.isnan(values)])
        edges[column, : len(found)] = found
    varies = np.isfinite(edges[:, 0]) | (np.isnan(sample[:, -1]) != np.isnan(sample[:, 0]))
    bins = np.empty((len(matrix), varies.sum()), np.uint8)
    result = Binned(bins, edges[varies], columns[varies])
    _fill_bins(matrix, *result)
    return result


def _edges(ordered: Singles) -> Singles:
    """Quantiles in which no one value counts for more than a bin, so that ties waste no edges."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(ends) >= MISSING:
        mass = np.minimum(np.diff(ends, prepend=-1), len(ordered) / MISSING).cumsum()
        at = np.searchsorted(mass, mass[-1] * np.arange(1, MISSING) / MISSING)
        ends = ends[at[np.diff(at, prepend=-1) > 0]]
    low, high = ordered[ends], ordered[ends + 1]
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


@compiled
def _fill_bins(matrix: Singles, bins: Bytes, edges: Singles, columns: Ints) -> None:
    for row in range(len(matrix)):
        for column in range(len(columns)):
            value, below = matrix[row, columns[column]], 0
            for step in (32, 16, 8, 4, 2, 1):  # a binary search with no branch
                below += step * (edges[column, np.uint8(below + step - 1)] < value)
            bins[row, column] = MISSING if math.isnan(value) else below
