"""Bins a table, and grows trees on its histograms, each by a Newton step on the caller's loss."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.learners.trees.forest import DEPTH, LEAVES, ROOT, Forest, Singles
from unflip_records.arrays import Bytes, Floats, Ints, aligned_zeros
from unflip_records.jit import bound, compiled, inlined
from unflip_records.jit.bits import count_bits, lowest_bit
from unflip_records.jit.vectors import WORD, add_pair, bits_below

BINS = WORD
MISSING = BINS - 1  # the bin of NaN. Numbers have the others
_STRIP = 128  # rows that stay in the cache while their columns are binned
_SAMPLE = 2048  # rows from which the edges are chosen


Unsigned = NDArray[np.uint32]  # as indices they need no test for a negative value
HISTOGRAM = 2 * BINS  # floats: the gradient and the Hessian of each bin in turn
ABREAST = 3  # columns that are counted together
_MARGIN = 1e-9  # keeps rounding from choosing among splits that are the same


# Each node and its level. In this order, one set of histograms for each level is enough.
_DEPTH_FIRST = np.array(
    [(node, node.bit_length() - 1) for node in sorted(range(ROOT, LEAVES), key=bin)]
)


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


class Node(NamedTuple):
    """The sums over a node's rows, and the limits on its split."""

    gradient: float
    hessian: float
    ridge: float
    least: float  # the Hessian that each side of a split must have


class Split(NamedTuple):
    """The best cut of a node, and the sums that go left."""

    gain: float  # 0 if there is no split
    place: int  # of the column among those tried
    last_left: int  # the highest bin that goes left
    missing_right: bool
    left_gradient: float
    left_hessian: float


@inlined
def count_rows(
    sums: Floats, bins: Bytes, tried: Unsigned, rows: Unsigned, gradient: Floats, hessian: Floats
) -> None:
    """Fill `sums` with a histogram for each column tried, `ABREAST` of them in each pass."""
    for at in range(len(sums)):
        sums[at] = 0.0
    for place in range(0, len(tried), ABREAST):
        first, second, third = bins[tried[place]], bins[tried[place + 1]], bins[tried[place + 2]]
        own = sums[place * HISTOGRAM :]
        for row in rows:
            slope, curvature = gradient[row], hessian[row]
            add_pair(own, 2 * first[row], slope, curvature)
            add_pair(own, 2 * second[row] + HISTOGRAM, slope, curvature)
            add_pair(own, 2 * third[row] + 2 * HISTOGRAM, slope, curvature)


@inlined
def subtract(whole: Floats, part: Floats) -> None:
    for at in range(len(whole)):
        whole[at] -= part[at]


@inlined
def _accumulate(histogram: Floats, missing_right: bool, lefts: Floats) -> None:
    """The gradient and the Hessian that go left if the split is after each bin."""
    gradient = 0.0 if missing_right else histogram[2 * MISSING]
    hessian = 0.0 if missing_right else histogram[2 * MISSING + 1]
    for bin_ in range(MISSING):
        gradient, hessian = gradient + histogram[2 * bin_], hessian + histogram[2 * bin_ + 1]
        lefts[bin_], lefts[BINS + bin_] = gradient, hessian


@inlined
def _fit(node: Node, left_gradient: float, left_hessian: float) -> tuple[float, float]:
    """The sum over both sides of gradient² / Hessian, as a fraction."""
    right_gradient = node.gradient - left_gradient
    left, right = left_hessian + node.ridge, node.hessian - left_hessian + node.ridge
    fit = left_gradient * left_gradient * right + right_gradient * right_gradient * left
    return fit, left * right


@inlined
def _contenders(node: Node, lefts: Floats, to_beat: float) -> int:
    """A bit for each bin after which a split is allowed, and fits better than `to_beat`."""
    better, too_far = 0, 0
    for bin_ in range(BINS):  # no branch and no odd length, so that it vectorises
        left_hessian = lefts[BINS + bin_]
        fit, scale = _fit(node, lefts[bin_], left_hessian)
        better |= ((fit > to_beat * scale) & (left_hessian >= node.least)) << bin_
        too_far |= (node.hessian - left_hessian < node.least) << bin_
    too_far |= 1 << MISSING
    return better & ~too_far & (too_far - 1)  # those before the first that is too far


@inlined
def best_split(node: Node, sums: Floats, columns: int, lefts: Floats) -> Split:
    """The split that lowers the loss most. `lefts` has space for one histogram."""
    best = Split(0.0, 0, 0, False, 0.0, 0.0)
    unsplit = node.gradient * node.gradient / (node.hessian + node.ridge)
    to_beat = unsplit + _MARGIN
    for place in range(columns):
        histogram = sums[place * HISTOGRAM :]
        has_missing = histogram[2 * MISSING + 1] > 1e-9
        for side in range(1 + has_missing):
            _accumulate(histogram, side == 1, lefts)
            contenders = _contenders(node, lefts, to_beat)
            while contenders:
                bin_ = lowest_bit(np.uint64(contenders))
                contenders &= contenders - 1
                gradient, hessian = lefts[bin_], lefts[BINS + bin_]
                fit, scale = _fit(node, gradient, hessian)
                if fit > to_beat * scale:
                    fit /= scale
                    to_beat = fit + _MARGIN
                    # Where none was missing, a missing value follows the larger side.
                    to_right = side == 1 if has_missing else node.hessian - hessian > hessian
                    best = Split(fit - unsplit, place, bin_, to_right, gradient, hessian)
    return best


class GrowthLimits(NamedTuple):
    """The step size, shape and sampling of each tree."""

    rate: float = 0.2  # the share of the Newton step that a tree takes
    ridge: float = 5.0  # added to a node's Hessian
    least_hessian: float = 1.0  # of a leaf
    depth: int = DEPTH  # or less
    row_share: float = 0.8  # that each tree sees
    column_share: float = 0.3
    fewest_columns: int = 4
    most_columns: int = 32


class _TreeWorkspace(NamedTuple):
    """Scratch arrays for growing one tree."""

    rows: Unsigned  # those that the tree sees, grouped by node, and then the others
    spare: Unsigned
    tried: Unsigned  # the columns that it sees, and any more to make a multiple of `ABREAST`
    columns: int  # how many it sees
    spans: Ints  # per node: where its rows begin and end
    gradients: Floats  # per node
    sums: Floats  # a node's histograms, in as many rows as there are levels
    sums_of: Unsigned  # per node: its row in `sums`
    lefts: Floats  # scratch space for `best_split`
    cut_column: Unsigned  # per node: the binned column
    right_bins: Ints  # per node: a bit for each bin that goes right


class Grower:
    """Fills `forest` with trees on one table, which must have a column."""

    def __init__(
        self,
        table: Binned,
        trees: int,
        random: np.random.Generator,
        growth: GrowthLimits | None = None,
    ) -> None:
        self.forest = Forest.blank(trees)
        self._table, self._random, self._grown = table, random, 0
        self._growth = growth = growth or GrowthLimits()
        columns, rows = table.bins.shape
        tried = max(round(growth.column_share * columns), growth.fewest_columns)
        tried = min(tried, growth.most_columns, columns)
        counted = tried + -tried % ABREAST
        self._work = _TreeWorkspace(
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
def _draw_rows(work: _TreeWorkspace, share: float, seed: int) -> None:
    """Put the rows that this tree sees first, by a linear congruential generator."""
    rows, state, limit = work.rows, np.uint64(seed), np.uint64(share * 2.0**32)
    seen = 0
    for row in range(len(rows)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        rows[np.uint64(seen)] = rows[np.uint64(len(rows) - 1 - row + seen)] = row
        seen += int(state >> np.uint64(32) < limit)
    work.spans[ROOT, 0], work.spans[ROOT, 1] = 0, seen


@inlined
def _span(work: _TreeWorkspace, node: int) -> slice:
    return slice(work.spans[node, 0], work.spans[node, 1])


@inlined
def _partition(work: _TreeWorkspace, bins: Bytes, node: int) -> None:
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
def _route_unseen(work: _TreeWorkspace, bins: Bytes, values: Floats, steps: Floats) -> None:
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
    growth: GrowthLimits,
    seed: int,
    work: _TreeWorkspace,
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
