"""The blind estimate: a curve through the share of seen positives at each score.

    P(seen positive | score) = rho_neg + (1 - rho_pos - rho_neg) sigmoid(slope × score + shift)

Its floor is rho_neg and its ceiling 1 - rho_pos. Slope and shift take up the model's
miscalibration, which would otherwise pass for noise.
"""

import math

import numpy as np

from unflip_records.arrays import Floats
from unflip_records.jit import inlined

POS, NEG = 0, 1  # the index of a class, and of its flip rate in a curve
SLOPE, SHIFT = 2, 3
PARAMETERS = 4
BINS = 40
_BIN_WIDTH = 0.5

# A Dirichlet prior on (rho_pos, rho_neg, the rest), in events. It also keeps them inside (0, 1).
_PRIOR_FLIPS = 1.4
_PRIOR_REST = 4.0
# The rates' difference moves the decision boundary, so it takes more evidence than their sum.
_DIFFERENCE_PRECISION = 15.0
_BLIND_PRECISION = 200.0  # and far more while the model has shown no skill
_SLOPE_PRECISION = 3.0
_SHIFT_PRECISION = 4.0
_START = _PRIOR_FLIPS / (2 * _PRIOR_FLIPS + _PRIOR_REST)
FIRST_CURVE = np.array([_START, _START, 1.0, 0.0])

_SUREST_SHARE = 0.3  # of a class: the events that say most about its rate
_LOOKS_CLEAN = 0.05
_LEVELLING = 0.75


@inlined
def bin_of(score: float) -> int:
    return int(min(max(score / _BIN_WIDTH + BINS / 2, 0.0), BINS - 1.0))


@inlined
def _score_of(bin_: int) -> float:
    return (bin_ + 0.5 - BINS / 2) * _BIN_WIDTH


@inlined
def chances(curve: Floats, bin_: int) -> tuple[float, float]:
    """The chance of a true positive in this bin, and of a seen positive."""
    true = 1.0 / (1.0 + math.exp(-curve[SLOPE] * _score_of(bin_) - curve[SHIFT]))
    return true, curve[NEG] + (1.0 - curve[POS] - curve[NEG]) * true


@inlined
def _start_from_prior(system: Floats, curve: Floats, alike: float) -> None:
    """`alike` is the precision of the belief that the two rates are equal."""
    for i in range(PARAMETERS):
        for j in range(PARAMETERS + 1):
            system[i, j] = 0.0
    rest = 1.0 - curve[POS] - curve[NEG]
    for rate in range(2):
        system[rate, POS] = system[rate, NEG] = _PRIOR_REST / (rest * rest)
        system[rate, rate] += _PRIOR_FLIPS / (curve[rate] * curve[rate])
        system[rate, PARAMETERS] = _PRIOR_FLIPS / curve[rate] - _PRIOR_REST / rest
        system[rate, rate] += alike
        system[rate, 1 - rate] -= alike
        system[rate, PARAMETERS] += alike * (curve[1 - rate] - curve[rate])
    system[SLOPE, SLOPE] = _SLOPE_PRECISION
    system[SLOPE, PARAMETERS] = _SLOPE_PRECISION * (1.0 - curve[SLOPE])
    system[SHIFT, SHIFT] = _SHIFT_PRECISION
    system[SHIFT, PARAMETERS] = -_SHIFT_PRECISION * curve[SHIFT]


@inlined
def _add_evidence(system: Floats, curve: Floats, counts: Floats) -> None:
    """Add the Fisher information of the counts and, as the last column, their gradient."""
    for bin_ in range(BINS):
        events = counts[POS, bin_] + counts[NEG, bin_]
        true, seen = chances(curve, bin_)
        steepness = (1.0 - curve[POS] - curve[NEG]) * true * (1.0 - true)
        effect = (-true, 1.0 - true, steepness * _score_of(bin_), steepness)
        precision = 1.0 / (seen * (1.0 - seen))
        for i in range(PARAMETERS):
            for j in range(PARAMETERS):
                system[i, j] += precision * events * effect[i] * effect[j]
            system[i, PARAMETERS] += precision * (counts[POS, bin_] - events * seen) * effect[i]


@inlined
def _solve(system: Floats) -> None:
    """Gauss-Jordan in place: the matrix becomes its inverse, and the last column the solution."""
    for pivot in range(PARAMETERS):
        inverse = 1.0 / system[pivot, pivot]
        system[pivot, pivot] = 1.0
        for j in range(PARAMETERS + 1):
            system[pivot, j] *= inverse
        for i in range(PARAMETERS):
            if i != pivot:
                factor = system[i, pivot]
                system[i, pivot] = 0.0
                for j in range(PARAMETERS + 1):
                    system[i, j] -= factor * system[pivot, j]


@inlined
def refit(curve: Floats, counts: Floats, system: Floats, known: Floats, doubt: float) -> None:
    """One step of Fisher scoring on `counts[seen class, bin]`. `system` gets the covariance.

    A rate that is `known` stays. `doubt` is from 0 to 1, where the scores have shown no skill.
    """
    alike = 0.0 if known[POS] or known[NEG] else _DIFFERENCE_PRECISION
    _start_from_prior(system, curve, alike + doubt * _BLIND_PRECISION)
    _add_evidence(system, curve, counts)
    for rate in range(2):
        if known[rate]:
            for other in range(PARAMETERS):
                system[rate, other] = system[other, rate] = 0.0
            system[rate, rate], system[rate, PARAMETERS] = 1.0, 0.0
    _solve(system)
    # Go at most half way to where a rate, the rest or the slope would be 0.
    to_pos, to_neg = system[POS, PARAMETERS], system[NEG, PARAMETERS]
    loss = max(-to_pos / curve[POS], -to_neg / curve[NEG])
    loss = max(loss, (to_pos + to_neg) / (1.0 - curve[POS] - curve[NEG]))
    loss = max(loss, -system[SLOPE, PARAMETERS] / curve[SLOPE])
    length = 0.5 / max(loss, 0.5)
    for i in range(PARAMETERS):
        curve[i] += length * system[i, PARAMETERS]


@inlined
def association(counts: Floats) -> float:
    """How far the positives' scores lie above the negatives', in standard errors, or else NaN."""
    events = positives = total = squares = of_positives = 0.0
    for bin_ in range(BINS):
        count, score = counts[POS, bin_] + counts[NEG, bin_], _score_of(bin_)
        events, total, squares = events + count, total + count * score, squares + count * score**2
        positives, of_positives = (
            positives + counts[POS, bin_],
            of_positives + counts[POS, bin_] * score,
        )
    share = positives / events
    if not 0.0 < share < 1.0:
        return math.nan
    variance = share * (1.0 - share) * (squares - total * total / events) * events / (events - 1.0)
    return float((of_positives - share * total) / math.sqrt(max(variance, 1e-6)))


@inlined
def shape_error(curve: Floats, counts: Floats, side: int) -> float:
    """How far a rate may be off, however many events there are, if the curve's shape is wrong.

    That is the distance still left to the curve's limit over the class's surest events. And a
    class that overlaps the other often levels off by itself, which looks the same as flips. It may
    do so by about the square of the overlap, or by all of it where the other class looks clean.
    """
    members = mixed = 0.0
    for bin_ in range(BINS):
        events, true = counts[POS, bin_] + counts[NEG, bin_], chances(curve, bin_)[0]
        members += events * (true if side == POS else 1.0 - true)
        mixed += events * true * (1.0 - true)
    overlap = mixed / members
    levelling = overlap if curve[1 - side] < _LOOKS_CLEAN else _LEVELLING * overlap * overlap
    levelling = min(levelling, curve[side])
    wanted = left = _SUREST_SHARE * members + 1.0
    strangers = 0.0
    for rank in range(BINS):
        bin_ = BINS - 1 - rank if side == POS else rank
        taken = min(counts[POS, bin_] + counts[NEG, bin_], left)
        true = chances(curve, bin_)[0]
        strangers += taken * (1.0 - true if side == POS else true)
        left -= taken
    return float(max((1.0 - curve[POS] - curve[NEG]) * (strangers + left) / wanted, levelling))
