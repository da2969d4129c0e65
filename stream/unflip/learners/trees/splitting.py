"""Histograms of a node's rows, and the best split that they allow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.learners.trees.binning import BINS, MISSING
from unflip_records.arrays import Bytes, Floats
from unflip_records.jit import inlined

Unsigned = NDArray[np.uint32]  # as indices they need no test for a negative value
GRADIENT, HESSIAN = 0, 1
_MARGIN = 1e-9  # keeps rounding from choosing among splits that are the same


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
    """Fill `sums[column tried, bin, GRADIENT or HESSIAN]`."""
    for place in range(len(tried)):
        for bin_ in range(BINS):
            sums[place, bin_, GRADIENT] = sums[place, bin_, HESSIAN] = 0.0
    for row in rows:
        slope, curvature = gradient[row], hessian[row]
        for place in range(len(tried)):
            bin_ = bins[row, tried[place]]
            sums[place, bin_, GRADIENT] += slope
            sums[place, bin_, HESSIAN] += curvature


@inlined
def subtract(rest: Floats, whole: Floats, part: Floats) -> None:
    for place in range(len(rest)):
        for bin_ in range(BINS):
            for kind in range(2):
                rest[place, bin_, kind] = whole[place, bin_, kind] - part[place, bin_, kind]


@inlined
def best_split(sums: Floats, gradient: float, hessian: float, ridge: float, least: float) -> Split:
    """The split that lowers the loss most, with a Hessian of at least `least` on each side."""
    best = Split(0.0, 0, 0, False, 0.0, 0.0)
    unsplit = gradient * gradient / (hessian + ridge)
    to_beat = unsplit + _MARGIN
    for place in range(len(sums)):
        has_missing = sums[place, MISSING, HESSIAN] > 1e-9
        for side in range(1 + has_missing):
            left_gradient = 0.0 if side else sums[place, MISSING, GRADIENT]
            left_hessian = 0.0 if side else sums[place, MISSING, HESSIAN]
            for bin_ in range(MISSING):
                left_gradient += sums[place, bin_, GRADIENT]
                left_hessian += sums[place, bin_, HESSIAN]
                right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
                if right_hessian < least:
                    break
                left, right = left_hessian + ridge, right_hessian + ridge
                fit = left_gradient * left_gradient * right + right_gradient * right_gradient * left
                if fit > to_beat * (left * right) and left_hessian >= least:
                    fit /= left * right
                    to_beat = fit + _MARGIN
                    # Where none was missing, a missing value follows the larger side.
                    to_right = side == 1 if has_missing else right_hessian > left_hessian
                    best = Split(fit - unsplit, place, bin_, to_right, left_gradient, left_hessian)
    return best
