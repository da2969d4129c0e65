"""The leaf that each row reaches in each tree."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from unflip.learners.trees.binning import Singles
from unflip_records.arrays import Bytes, Flags, Indices, Ints, aligned_zeros
from unflip_records.jit import compiled, inlined
from unflip_records.jit.vectors import WORD, bits_above, bits_missing, push_bits

DEPTH = 6
LEAVES = 1 << DEPTH
ROOT = 1
_FEW_ROWS = 12  # which are quicker to walk than to sweep


class _Tile(NamedTuple):
    """Room for `WORD` rows. A set of them is the bits of one integer."""

    values: Singles  # column by column
    missing: Ints  # two per column: no rows, and those that lack it. A look-up saves a branch
    reaching: Ints  # per node
    leaves: Bytes  # per row, in one tree


def routing(
    column: Indices, threshold: Singles, missing_right: Flags, matrix: Singles, leaves: Bytes
) -> partial[None]:
    """The compiled call that fills `leaves[row, tree]`."""
    arguments = column, threshold, missing_right, matrix, leaves
    if len(matrix) <= _FEW_ROWS:
        return partial(_walk, *arguments)
    tile = _Tile(
        aligned_zeros((matrix.shape[1] * WORD,), np.float32),
        np.zeros(2 * matrix.shape[1], np.int64),
        np.empty(2 * LEAVES, np.int64),
        np.empty(WORD, np.uint8),
    )
    return partial(_sweep, *arguments, tile)


@compiled
def _walk(
    column: Indices, threshold: Singles, missing_right: Flags, matrix: Singles, leaves: Bytes
) -> None:
    """All trees take a step in turn, so that the processor need not wait for any one of them."""
    for row in range(len(matrix)):
        for tree in range(len(column)):
            leaves[row, tree] = ROOT
        for _ in range(DEPTH):
            for tree in range(len(column)):
                node = leaves[row, tree]
                value = matrix[row, np.uint32(column[tree, node])]
                is_missing_right = math.isnan(value) & missing_right[tree, node]
                leaves[row, tree] = 2 * node + ((value > threshold[tree, node]) | is_missing_right)
        for tree in range(len(column)):
            leaves[row, tree] -= LEAVES


@inlined
def _sweep_tree(
    column: Indices, threshold: Singles, missing_right: Flags, tile: _Tile, leaves: Bytes
) -> None:
    """Each level gives one more bit of the rows' leaves."""
    reaching = tile.reaching
    reaching[ROOT] = -1
    for row in range(WORD):
        leaves[row] = 0
    for level in range(DEPTH):
        turning = 0
        for node in range(1 << level, 2 << level):
            at = np.uint32(column[node])
            right = bits_above(tile.values, at * WORD, threshold[node])
            right = reaching[node] & (right | tile.missing[2 * at + missing_right[node]])
            reaching[2 * node], reaching[2 * node + 1] = reaching[node] ^ right, right
            turning |= right
        push_bits(leaves, 0, turning)


@compiled
def _sweep(
    column: Indices,
    threshold: Singles,
    missing_right: Flags,
    matrix: Singles,
    leaves: Bytes,
    tile: _Tile,
) -> None:
    """Every node tests a whole tile of rows at once."""
    for first in range(0, len(matrix), WORD):
        rows, found = matrix[first : first + WORD], leaves[first : first + WORD]
        for row in range(len(rows)):
            for at in range(matrix.shape[1]):
                tile.values[at * WORD + row] = rows[row, at]
        for at in range(matrix.shape[1]):
            tile.missing[2 * at + 1] = bits_missing(tile.values, at * WORD)
        for tree in range(len(column)):
            _sweep_tree(column[tree], threshold[tree], missing_right[tree], tile, tile.leaves)
            for row in range(len(found)):
                found[row, tree] = tile.leaves[row]
