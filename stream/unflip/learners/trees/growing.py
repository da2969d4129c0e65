"""Growing one tree after another, each by a Newton step on the loss that the caller holds."""

from typing import NamedTuple

import numpy as np

from unflip.learners.trees.binning import BINS, MISSING, Binned
from unflip.learners.trees.forest import DEPTH, LEAVES, ROOT, Forest
from unflip.learners.trees.splitting import Unsigned, best_split, count_rows, subtract
from unflip_records.arrays import Bytes, Floats, Ints
from unflip_records.jit import compiled, inlined


class Growth(NamedTuple):
    rate: float = 0.2  # the share of the Newton step that a tree takes
    ridge: float = 5.0  # added to a node's Hessian
    least_hessian: float = 1.0  # of a leaf
    depth: int = DEPTH  # or less
    row_share: float = 0.8  # that each tree sees
    column_share: float = 0.3
    fewest_columns: int = 4
    most_columns: int = 32


class _Work(NamedTuple):
    rows: Unsigned  # those that the tree sees, grouped by node, and then the others
    spare: Unsigned
    tried: Unsigned  # the columns that it sees
    spans: Ints  # per node: where its rows begin and end
    gradients: Floats  # per node
    sums: Floats  # per node: its histograms
    cuts: Unsigned  # per node: the binned column, and the highest bin that goes left


class Grower:
    """Fills `forest` with trees on one table, which must have a column."""

    def __init__(
        self, table: Binned, trees: int, random: np.random.Generator, growth: Growth | None = None
    ) -> None:
        self.forest = Forest.blank(trees)
        self._table, self._random, self._grown = table, random, 0
        self._growth = growth = growth or Growth()
        rows, columns = table.bins.shape
        tried = max(round(growth.column_share * columns), growth.fewest_columns)
        tried = min(tried, growth.most_columns, columns)
        self._work = _Work(
            np.empty(rows, np.uint32),
            np.empty(rows, np.uint32),
            np.empty(tried, np.uint32),
            np.empty((2 * LEAVES, 2), np.int64),
            np.empty(2 * LEAVES),
            np.empty((1 << growth.depth, tried, BINS, 2)),
            np.empty((LEAVES, 2), np.uint32),
        )

    def grow(self, gradient: Floats, hessian: Floats) -> Floats:
        """Add a tree for these derivatives of the loss, and give its part of each score."""
        work, tree, steps = self._work, self._grown, np.empty(len(gradient))
        work.tried[:] = self._random.permutation(len(self._table.columns))[: len(work.tried)]
        draw = self._growth, int(self._random.integers(1 << 62))
        _grow(self._table, gradient, hessian, *draw, work, self.forest, tree, steps)
        self._grown += 1
        return steps


@inlined
def _draw_rows(work: _Work, share: float, seed: int) -> None:
    """Put the rows that this tree sees first, by a linear congruential generator."""
    rows, state, limit = work.rows, np.uint64(seed), np.uint64(share * 2.0**32)
    seen = unseen = 0
    for row in range(len(rows)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        is_seen = int(state >> np.uint64(32) < limit)
        rows[np.uint32(seen)] = rows[np.uint32(len(rows) - 1 - unseen)] = row
        seen, unseen = seen + is_seen, unseen + 1 - is_seen
    work.spans[ROOT, 0], work.spans[ROOT, 1] = 0, seen


@inlined
def _goes_right(bin_: int, last_left: int, missing_right: bool) -> bool:
    return (bin_ > last_left) & ((bin_ != MISSING) | missing_right)


@inlined
def _partition(work: _Work, bins: Bytes, node: int, missing_right: bool) -> None:
    """Group a node's rows by child, keeping their order."""
    rows, spare = work.rows[work.spans[node, 0] : work.spans[node, 1]], work.spare
    column, last_left = work.cuts[node, 0], work.cuts[node, 1]
    left = right = 0
    for row in rows:
        rows[np.uint32(left)] = spare[np.uint32(right)] = row
        is_right = _goes_right(bins[row, column], last_left, missing_right)
        left, right = left + 1 - is_right, right + is_right
    for at in range(right):
        rows[np.uint32(left + at)] = spare[at]
    work.spans[2 * node, 1] = work.spans[2 * node + 1, 0] = work.spans[node, 0] + left


@inlined
def _count(work: _Work, bins: Bytes, node: int, gradient: Floats, hessian: Floats) -> None:
    rows = work.rows[work.spans[node, 0] : work.spans[node, 1]]
    count_rows(work.sums[node], bins, work.tried, rows, gradient, hessian)


@inlined
def _route_unseen(work: _Work, bins: Bytes, forest: Forest, tree: int, steps: Floats) -> None:
    rows, nodes, cuts = work.rows[work.spans[ROOT, 1] :], work.spare, work.cuts
    missing_right = forest.missing_right[tree]
    for at in range(len(rows)):
        nodes[at] = ROOT
    for _ in range(DEPTH):
        for at in range(len(rows)):
            node = nodes[at]
            right = _goes_right(bins[rows[at], cuts[node, 0]], cuts[node, 1], missing_right[node])
            nodes[at] = 2 * node + right
    for at in range(len(rows)):
        steps[rows[at]] = forest.value[tree, nodes[at]]


@compiled
def _grow(
    table: Binned,
    gradient: Floats,
    hessian: Floats,
    growth: Growth,
    seed: int,
    work: _Work,
    forest: Forest,
    tree: int,
    steps: Floats,
) -> None:
    _draw_rows(work, growth.row_share, seed)
    gradients, hessians, spans = work.gradients, forest.support[tree], work.spans
    gradients[ROOT] = 0.0
    for row in work.rows[: spans[ROOT, 1]]:
        gradients[ROOT] += gradient[row]
        hessians[ROOT] += hessian[row]
    _count(work, table.bins, ROOT, gradient, hessian)

    for node in range(ROOT, LEAVES):
        left, right = 2 * node, 2 * node + 1
        gradients[left], hessians[left], gradients[right] = gradients[node], hessians[node], 0.0
        work.cuts[node, 0], work.cuts[node, 1] = 0, BINS
        spans[left, 0] = spans[node, 0]
        spans[left, 1] = spans[right, 0] = spans[right, 1] = spans[node, 1]
        if node >= len(work.sums) or (node > ROOT and forest.gain[tree, node // 2] == 0.0):
            continue
        totals = gradients[node], hessians[node]
        split = best_split(work.sums[node], *totals, growth.ridge, growth.least_hessian)
        if split.gain == 0.0:
            continue
        column = work.tried[split.place]
        work.cuts[node, 0], work.cuts[node, 1] = column, split.last_left
        forest.column[tree, node] = table.columns[column]
        forest.threshold[tree, node] = table.edges[column, split.last_left]
        forest.missing_right[tree, node], forest.gain[tree, node] = split.missing_right, split.gain
        gradients[left], gradients[right] = split.left_gradient, totals[0] - split.left_gradient
        hessians[left], hessians[right] = split.left_hessian, totals[1] - split.left_hessian
        _partition(work, table.bins, node, split.missing_right)
        if left < len(work.sums):
            # Only the smaller child is counted. The other has the rest of its parent's sums.
            smaller = left + (2 * spans[left, 1] > spans[node, 0] + spans[node, 1])
            _count(work, table.bins, smaller, gradient, hessian)
            subtract(work.sums[smaller ^ 1], work.sums[node], work.sums[smaller])

    for node in range(ROOT, 2 * LEAVES):
        forest.value[tree, node] = -growth.rate * gradients[node] / (hessians[node] + growth.ridge)
    for leaf in range(LEAVES, 2 * LEAVES):
        for row in work.rows[spans[leaf, 0] : spans[leaf, 1]]:
            steps[row] = forest.value[tree, leaf]
    _route_unseen(work, table.bins, forest, tree, steps)
