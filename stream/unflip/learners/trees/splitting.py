"""Histograms of a node's rows, and the best split that they allow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.learners.trees.binning import BINS, MISSING
from unflip_records.arrays import Bytes, Floats
from unflip_records.jit import inlined
from unflip_records.jit.bits import lowest_bit
from unflip_records.jit.vectors import add_pair

Unsigned = NDArray[np.uint32]  # as indices they need no test for a negative value
HISTOGRAM = 2 * BINS  # floats: the gradient and the Hessian of each bin in turn
ABREAST = 3  # columns that are counted together
_MARGIN = 1e-9  # keeps rounding from choosing among splits that are the same


class Node(NamedTuple):
    gradient: float
    hessian: float
    ridge: float
    least: float  # the Hessian that each side of a split must have


class Split(NamedTuple):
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
    """The split that lowers the loss most. `lefts` is room for one histogram."""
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
