"""Growing one tree after another, each by a Newton step on the loss that the caller holds."""

from functools import partial
from typing import NamedTuple

import numpy as np

from unflip.learners.trees.binning import MISSING, Binned
from unflip.learners.trees.forest import Forest
from unflip.learners.trees.routing import DEPTH, LEAVES, ROOT
from unflip.learners.trees.splitting import (
    ABREAST,
    HISTOGRAM,
    Node,
    Unsigned,
    best_split,
    count_rows,
    subtract,
)
from unflip_records.arrays import Bytes, Floats, Ints, aligned_zeros
from unflip_records.jit import bound, compiled, inlined

# Each node and its level. In this order, one set of histograms for each level is enough.
_DEPTH_FIRST = np.array(
    [(node, node.bit_length() - 1) for node in sorted(range(ROOT, LEAVES), key=bin)]
)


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
    tried: Unsigned  # the columns that it sees, and any more to make a multiple of `ABREAST`
    columns: int  # how many it sees
    spans: Ints  # per node: where its rows begin and end
    gradients: Floats  # per node
    sums: Floats  # a node's histograms, in as many rows as there are levels
    sums_of: Unsigned  # per node: its row in `sums`
    lefts: Floats  # room for `best_split`
    cut_column: Unsigned  # per node: the binned column
    right_bins: Ints  # per node: a bit for each bin that goes right


class Grower:
    """Fills `forest` with trees on one table, which must have a column."""

    def __init__(
        self, table: Binned, trees: int, random: np.random.Generator, growth: Growth | None = None
    ) -> None:
        self.forest = Forest.blank(trees)
        self._table, self._random, self._grown = table, random, 0
        self._growth = growth = growth or Growth()
        columns, rows = table.bins.shape
        tried = max(round(growth.column_share * columns), growth.fewest_columns)
        tried = min(tried, growth.most_columns, columns)
        counted = tried + -tried % ABREAST
        self._work = _Work(
            np.empty(rows, np.uint32),
            np.empty(rows, np.uint32),
            np.zeros(counted, np.uint32),
            tried,
            np.empty((2 * LEAVES, 2), np.int64),
            np.empty(2 * LEAVES),
            aligned_zeros((DEPTH, counted * HISTOGRAM), np.float64),
            np.zeros(2 * LEAVES, np.uint32),
            aligned_zeros((HISTOGRAM,), np.float64),
            np.empty(LEAVES, np.uint32),
            np.empty(LEAVES, np.int64),
        )

    def grow(self, gradient: Floats, hessian: Floats) -> Floats:
        """Add a tree for these derivatives of the loss, and give its part of each score."""
        work, tree, steps = self._work, self._grown, np.empty(len(gradient))
        order = self._random.permutation(len(self._table.columns))
        work.tried[: work.columns] = order[: work.columns]
        draw = self._growth, int(self._random.integers(1 << 62))
        gradient, hessian = (np.ascontiguousarray(it, np.float64) for it in (gradient, hessian))
        call = partial(_grow, self._table, gradient, hessian, *draw, work, self.forest, tree, steps)
        bound(call)()
        self._grown += 1
        return steps


@inlined
def _draw_rows(work: _Work, share: float, seed: int) -> None:
    """Put the rows that this tree sees first, by a linear congruential generator."""
    rows, state, limit = work.rows, np.uint64(seed), np.uint64(share * 2.0**32)
    seen = 0
    for row in range(len(rows)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        rows[np.uint64(seen)] = rows[np.uint64(len(rows) - 1 - row + seen)] = row
        seen += int(state >> np.uint64(32) < limit)
    work.spans[ROOT, 0], work.spans[ROOT, 1] = 0, seen


@inlined
def _span(work: _Work, node: int) -> slice:
    return slice(work.spans[node, 0], work.spans[node, 1])


@inlined
def _partition(work: _Work, bins: Bytes, node: int) -> None:
    """Group a node's rows by child, keeping their order."""
    rows, spare = work.rows[_span(work, node)], work.spare
    column, right_bins, right = bins[work.cut_column[node]], work.right_bins[node], 0
    for at in range(len(rows)):
        row = rows[at]
        rows[np.uint64(at - right)] = spare[np.uint64(right)] = row
        right += right_bins >> column[row] & 1
    rights = rows[len(rows) - right :]
    for at in range(right):
        rights[at] = spare[at]
    work.spans[2 * node, 1] = work.spans[2 * node + 1, 0] = work.spans[node, 1] - right


@inlined
def _route_unseen(work: _Work, bins: Bytes, values: Floats, steps: Floats) -> None:
    rows, nodes = work.rows[work.spans[ROOT, 1] :], work.spare
    for at in range(len(rows)):
        nodes[at] = ROOT
    for _ in range(DEPTH):
        for at in range(len(rows)):
            node = nodes[at]
            bin_ = bins[work.cut_column[node], rows[at]]
            nodes[at] = 2 * node + (work.right_bins[node] >> bin_ & 1)
    for at in range(len(rows)):
        steps[rows[at]] = values[nodes[at]]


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
    least, values, totals = growth.least_hessian, forest.value[tree], (0.0, 0.0)
    for row in work.rows[_span(work, ROOT)]:
        totals = totals[0] + gradient[row], totals[1] + hessian[row]
    gradients[ROOT], hessians[ROOT] = totals
    count_rows(
        work.sums[0], table.bins, work.tried, work.rows[_span(work, ROOT)], gradient, hessian
    )

    for node, level in _DEPTH_FIRST:
        left, right = 2 * node, 2 * node + 1
        gradients[left], hessians[left], gradients[right] = gradients[node], hessians[node], 0.0
        work.cut_column[node] = work.right_bins[node] = 0
        spans[left, 0] = spans[node, 0]
        spans[left, 1] = spans[right, 0] = spans[right, 1] = spans[node, 1]
        is_cut_off = node > ROOT and forest.gain[tree, node // 2] == 0.0
        if is_cut_off or level >= growth.depth or hessians[node] - least < least:
            continue
        whole = Node(gradients[node], hessians[node], growth.ridge, least)
        sums = work.sums[work.sums_of[node]]
        split = best_split(whole, sums, work.columns, work.lefts)
        if split.gain == 0.0:
            continue
        column = work.cut_column[node] = work.tried[split.place]
        later_bins = -2 << split.last_left  # of which `MISSING` is the last
        work.right_bins[node] = later_bins ^ ((not split.missing_right) << MISSING)
        forest.column[tree, node] = table.columns[column]
        forest.threshold[tree, node] = table.edges[column, split.last_left]
        forest.missing_right[tree, node], forest.gain[tree, node] = split.missing_right, split.gain
        gradients[left], hessians[left] = split.left_gradient, split.left_hessian
        gradients[right] = whole.gradient - split.left_gradient
        hessians[right] = whole.hessian - split.left_hessian
        _partition(work, table.bins, node)
        if level + 1 < growth.depth and max(hessians[left], hessians[right]) - least >= least:
            # Only the smaller child is counted. The other keeps the rest of its parent's sums.
            smaller = left + (2 * spans[left, 1] > spans[node, 0] + spans[node, 1])
            work.sums_of[smaller], work.sums_of[smaller ^ 1] = level + 1, work.sums_of[node]
            part, rows = work.sums[level + 1], work.rows[_span(work, smaller)]
            count_rows(part, table.bins, work.tried, rows, gradient, hessian)
            subtract(sums, part)

    for node in range(ROOT, 2 * LEAVES):
        values[node] = -growth.rate * gradients[node] / (hessians[node] + growth.ridge)
    for leaf in range(LEAVES, 2 * LEAVES):
        value = values[leaf]
        for row in work.rows[_span(work, leaf)]:
            steps[row] = value
    _route_unseen(work, table.bins, values, steps)
