"""From numbers to bins, so that a split is a choice among a few edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Bytes, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import count_bits
from unflip_records.jit.vectors import WORD, bits_below

Singles = NDArray[np.float32]

BINS = WORD
MISSING = BINS - 1  # the bin of NaN. Numbers have the others
_STRIP = 128  # rows that stay in the cache while their columns are binned
_SAMPLE = 2048  # rows from which the edges are chosen


class Binned(NamedTuple):
    """The columns of a matrix that hold more than one value."""

    bins: Bytes  # (columns, rows)
    edges: Singles  # (columns, BINS): a value's bin is the number of edges below it
    columns: Ints  # where each lies in the matrix


def binned(matrix: Singles, columns: Ints | None = None) -> Binned:
    """Bin these columns, or all, of a C-ordered float32 matrix in which NaN means missing."""
    columns = np.arange(matrix.shape[1]) if columns is None else columns
    sample = np.sort(np.ascontiguousarray(matrix[:: -(-len(matrix) // _SAMPLE), columns].T))
    edges = np.empty((len(columns), BINS), np.float32)
    _fill_edges(sample, edges)
    varies = np.isfinite(edges[:, 0]) | (np.isnan(sample[:, -1]) != np.isnan(sample[:, 0]))
    bins = np.empty((varies.sum(), len(matrix)), np.uint8)
    result = Binned(bins, edges[varies], columns[varies])
    _fill_bins(matrix, *result)
    return result


@inlined
def _choose_edges(ordered: Singles, edges: Singles, spacing: float) -> tuple[int, float]:
    """Put an edge between two values whenever `spacing` rows have passed, and count both.

    No one value counts for more than a bin's rows, so that ties waste no edges.
    """
    found, passed, ties = 0, 0.0, 0.0
    for at in range(len(ordered) - 1):
        low, high, ties = ordered[at], ordered[at + 1], ties + 1.0
        if low < high:  # and so neither is NaN
            passed, ties = passed + min(ties, len(ordered) / MISSING), 0.0
            if passed >= (found + 1) * spacing and found < MISSING - 1:
                middle = np.float32(low / 2 + high / 2)
                edges[found], found = middle if middle < high else low, found + 1
    return found, passed


@compiled
def _fill_edges(sample: Singles, edges: Singles) -> None:
    for column in range(len(sample)):
        found, rows = _choose_edges(sample[column], edges[column], 0.0)
        if found == MISSING - 1:  # too many values for each to have a bin
            found, _ = _choose_edges(sample[column], edges[column], rows / MISSING)
        for unused in range(found, BINS):
            edges[column, unused] = np.inf


@compiled
def _fill_bins(matrix: Singles, bins: Bytes, edges: Singles, columns: Ints) -> None:
    for first in range(0, len(matrix), _STRIP):
        rows = matrix[first : first + _STRIP]
        for column in range(len(columns)):
            own, found = np.uint64(columns[column]), bins[column, first:]
            for row in range(len(rows)):
                below = bits_below(edges, column * BINS, rows[row, own])
                found[row] = min(count_bits(below), MISSING)
