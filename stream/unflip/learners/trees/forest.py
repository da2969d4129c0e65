"""Fitted trees: the leaf that each row reaches, and each column's part in the score."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Bytes, Flags, Floats, Indices, Ints, aligned_zeros
from unflip_records.jit import compiled, inlined
from unflip_records.jit.vectors import WORD, bits_above, bits_missing, push_bits

Singles = NDArray[np.float32]

DEPTH = 6
LEAVES = 1 << DEPTH
ROOT = 1
_FEW_ROWS = 12  # which are quicker to walk than to sweep


class _Tile(NamedTuple):
    """The workspace for `WORD` rows. A set of them is the bits of one integer."""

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


class Forest(NamedTuple):
    """Fitted trees, as arrays with a row for each tree and a column for each node.

    The children of node n are 2n and 2n + 1, and leaf i is node `LEAVES` + i. Every path is `DEPTH`
    long, so that walking one needs no branch. A node that was not split sends all rows left.
    """

    column: Indices  # (trees, LEAVES), as are the next three
    threshold: Singles  # a larger value goes right
    missing_right: Flags
    gain: Floats  # what the split took off the loss
    value: Floats  # (trees, 2 * LEAVES): what the node adds to the score, or would as a leaf
    support: Floats  # the same shape: the sum of its rows' Hessians

    @classmethod
    def blank(cls, trees: int) -> Self:
        splits = trees, LEAVES
        return cls(
            np.zeros(splits, np.int32),
            np.full(splits, np.inf, np.float32),
            np.zeros(splits, np.bool_),
            np.zeros(splits),
            *np.zeros((2, trees, 2 * LEAVES)),
        )

    @property
    def trees(self) -> int:
        return len(self.column)

    def leaves(self, matrix: Singles) -> Bytes:
        """The leaf of each row (first axis) in each tree."""
        leaves = np.empty((len(matrix), self.trees), np.uint8)
        self.call(matrix, leaves)()
        return leaves

    def call(self, matrix: Singles, leaves: Bytes) -> partial[None]:
        return routing(*self[:3], matrix, leaves)

    def scores(self, leaves: Bytes) -> Floats:
        """What each tree adds to each row's score."""
        return self.value[np.arange(self.trees), LEAVES + leaves]

    def importance(self, columns: int) -> Floats:
        """The gain of all the splits on each column."""
        return np.bincount(self.column.ravel(), self.gain.ravel(), columns).astype(np.float64)

    def contributions(self, leaves: Bytes, values: Floats, columns: int) -> Floats:
        """Share out each row's sum of `values[row, tree, leaf]` among the columns, but a constant.

        A split is given the change that it makes to the mean value of the leaves below.
        """
        right = self.support[:, 1::2] / np.maximum(self.support[:, :LEAVES], 1e-300)
        parts = np.zeros((len(leaves), columns))
        _attribute_splits(self.column, right, values, leaves, np.empty(2 * LEAVES), parts)
        return parts


@compiled
def _attribute_splits(
    column: Indices, right: Floats, values: Floats, leaves: Bytes, means: Floats, parts: Floats
) -> None:
    """`right` is the share of each node's support that goes right."""
    for row in range(len(leaves)):
        for tree in range(len(column)):
            for leaf in range(LEAVES):
                means[LEAVES + leaf] = values[row, tree, leaf]
            for node in range(LEAVES - 1, 0, -1):
                means[node] = means[2 * node]
                means[node] += right[tree, node] * (means[2 * node + 1] - means[2 * node])
            node = LEAVES + leaves[row, tree]
            while node > ROOT:
                parts[row, column[tree, node // 2]] += means[node] - means[node // 2]
                node //= 2
