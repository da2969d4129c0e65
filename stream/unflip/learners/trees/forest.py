"""Fitted trees: where they send a row, and which of its columns they owe their score to."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.trees.binning import Singles
from unflip.learners.trees.routing import DEPTH, LEAVES, ROOT, routing
from unflip.state import State
from unflip_records.arrays import Bytes, Flags, Floats, Indices
from unflip_records.jit import compiled


class Forest(NamedTuple):
    """A row for each tree, and in it the nodes: the children of n are 2n and 2n + 1.

    Every path is `DEPTH` long, so that walking one needs no branch. A node that was not split
    sends all rows left. Leaf i is node `LEAVES` + i.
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

    @classmethod
    def restored(cls, state: State) -> Self:
        kinds = cls.blank(0)._asdict()
        return cls._make(np.array(state[name], like.dtype) for name, like in kinds.items())

    def state(self) -> State:
        return self._asdict()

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

    def contributions(self, leaves: Bytes, values: Floats, columns: int) -> tuple[Floats, float]:
        """Share out each row's sum of `values[tree, leaf]` among the columns, and a constant.

        A split is credited with the change that it makes to the mean value of the leaves below.
        """
        means = np.hstack([np.zeros_like(values), values])
        for level in reversed(range(DEPTH)):
            nodes = np.arange(1 << level, 2 << level)
            right = self.support[:, 2 * nodes + 1] / np.maximum(self.support[:, nodes], 1e-300)
            means[:, nodes] = (1 - right) * means[:, 2 * nodes] + right * means[:, 2 * nodes + 1]
        parts = np.zeros((len(leaves), columns))
        _credit_splits(self.column, means, leaves, parts)
        return parts, float(means[:, ROOT].sum())


@compiled
def _credit_splits(column: Indices, means: Floats, leaves: Bytes, parts: Floats) -> None:
    for row in range(len(leaves)):
        for tree in range(len(column)):
            node = LEAVES + leaves[row, tree]
            while node > ROOT:
                parts[row, column[tree, node // 2]] += means[tree, node] - means[tree, node // 2]
                node //= 2
