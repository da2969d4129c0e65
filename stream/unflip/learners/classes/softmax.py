"""Four Bayesian softmax models side by side in `Lanes`, each with a diagonal Kalman step.

As in the binary learner, they differ in how large they expect weights to be and how fast they
expect them to drift, and the answer follows those that have predicted the votes best.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.lanes import LANES, Lanes, filled, load, store, total

BELIEF = record_type(mean=LANES, variance=LANES)  # a variance of 0 marks a feature never learned
SUMS = record_type(score=LANES, variance=LANES, chance=LANES, slope=LANES, curvature=LANES)

PRIOR_VARIANCE = np.array([0.03, 0.3, 2.0, 1.0])
INTERCEPT_VARIANCE = 0.5
SUREST = 30.0  # the widest gap between two classes' scores that counts
_DRIFT = np.array([5e-7, 2.5e-5, 5e-4, 5e-2])  # variance that an event adds, over all its features
_LARGEST_VARIANCE = 10.0
_FLATTENING = 0.3  # of the softmax, by the scores' variance
_REPEAT_DAMPING = 0.15
_SWITCH = 1e-4  # the chance, per event, that another expert becomes the best


class Panel(NamedTuple):
    """The experts, and the rows that they see. A feature's place is 1 + its slot."""

    beliefs: Table  # [place, class]. Place 0 is the intercept
    trust: Floats  # each expert's part in the answer
    sums: Table  # per class: room to work on one row
    dense: Floats
    starts: Ints
    places: Indices
    values: Floats


class Lesson(NamedTuple):
    before: Floats  # per class: the likelihood of the labels that were taught before
    after: Floats  # and of all
    face_value: Floats  # the chance of each class if the labels were taken at their word
    weight: float
    humility: float


@inlined
def _larger(a: Lanes, b: Lanes) -> Lanes:
    return 0.0 - min(0.0 - a, 0.0 - b)


@inlined
def _add_feature(panel: Panel, place: int, value: float) -> None:
    beliefs = panel.beliefs[place]
    for which in range(len(panel.sums)):
        sums, belief = panel.sums[which], beliefs[which]
        store(sums.score, 0, load(sums.score, 0) + load(belief.mean, 0) * value)
        store(sums.variance, 0, load(sums.variance, 0) + load(belief.variance, 0) * (value * value))


@inlined
def _sureness(panel: Panel, more_variance: Lanes) -> Lanes:
    """The factor by which doubt about the scores flattens their softmax."""
    variance = filled(0.0)
    for sums in panel.sums:
        variance = variance + load(sums.variance, 0)
    mean = variance * (1.0 / len(panel.sums)) + more_variance
    return 1.0 / math.sqrt(1.0 + _FLATTENING * mean)


@compiled
def score_row(panel: Panel, row: int, scores: Floats, shares: Floats) -> None:
    """Fill in each class's score, and each expert's factor in them."""
    for sums in panel.sums:
        store(sums.score, 0, filled(0.0))
        store(sums.variance, 0, filled(0.0))
    _add_feature(panel, 0, 1.0)
    for slot in range(panel.dense.shape[1]):
        _add_feature(panel, slot + 1, panel.dense[row, slot])
    for entry in range(panel.starts[row], panel.starts[row + 1]):
        _add_feature(panel, panel.places[entry], panel.values[entry])
    store(shares, 0, load(panel.trust, 0) * _sureness(panel, filled(0.0)))
    for which in range(len(scores)):
        scores[which] = total(load(shares, 0) * load(panel.sums[which].score, 0))


@inlined
def _meet(panel: Panel, place: int, value: float) -> float:
    """Give a new feature its prior, and say what that adds to the row's squared length."""
    beliefs = panel.beliefs[place]
    if value == 0.0 or beliefs[0].variance[0] != 0.0:
        return 0.0
    for which in range(len(panel.sums)):
        store(beliefs[which].variance, 0, load(PRIOR_VARIANCE, 0))
    return value * value


@inlined
def _meet_row(panel: Panel, row: int) -> tuple[float, float]:
    """The row's squared length, and the part of it that is new."""
    length, new = 1.0, 0.0
    for slot in range(panel.dense.shape[1]):
        length += panel.dense[row, slot] ** 2
        new += _meet(panel, slot + 1, panel.dense[row, slot])
    for entry in range(panel.starts[row], panel.starts[row + 1]):
        length += panel.values[entry] ** 2
        new += _meet(panel, panel.places[entry], panel.values[entry])
    return length, new


@inlined
def _fill_chances(panel: Panel, sureness: Lanes) -> None:
    """Each expert's chance of each class, up to a factor."""
    highest = load(panel.sums[0].score, 0)
    for sums in panel.sums:
        highest = _larger(highest, load(sums.score, 0))
    for sums in panel.sums:
        gap = min(sureness * (highest - load(sums.score, 0)), SUREST)
        store(sums.chance, 0, math.exp(0.0 - gap))


@inlined
def _fill_lesson(panel: Panel, sureness: Lanes, lesson: Lesson) -> Lanes:
    """Fill in the slope and curvature of log P(new votes | old votes), and return that chance."""
    before, after, face_value, weight, humility = lesson
    old, new, variance = filled(0.0), filled(0.0), filled(0.0)
    for which in range(len(panel.sums)):
        chance = load(panel.sums[which].chance, 0)
        old, new = old + chance * before[which], new + chance * after[which]
        variance = variance + chance * before[which] * load(panel.sums[which].variance, 0)
    pull = sureness * weight
    if weight > 1.0:  # as for that many repeats, each of which would teach less than the last
        pull = pull / (
            1.0 + (weight - 1.0) * _REPEAT_DAMPING * sureness * sureness * variance / old
        )
    per_old, per_new = 1.0 / old, 1.0 / new
    for which in range(len(panel.sums)):
        sums = panel.sums[which]
        prior = load(sums.chance, 0) * before[which] * per_old
        posterior = load(sums.chance, 0) * after[which] * per_new
        information = _larger(prior * (1.0 - prior) - posterior * (1.0 - posterior), filled(0.0))
        target = posterior + humility * (face_value[which] - posterior)
        store(sums.slope, 0, pull * (target - prior))
        store(sums.curvature, 0, pull * sureness * information)
    return new * per_old


@inlined
def _update_belief(belief: Record, sums: Record, value: float, drift: Lanes) -> None:
    variance = load(belief.variance, 0)
    store(belief.mean, 0, load(belief.mean, 0) + variance * load(sums.slope, 0) * value)
    loss = min(variance * load(sums.curvature, 0) * (value * value), 0.9)
    store(belief.variance, 0, min(variance * (1.0 - loss) + drift, _LARGEST_VARIANCE))


@inlined
def _update_feature(panel: Panel, place: int, value: float, drift: Lanes) -> None:
    beliefs, drift = panel.beliefs[place], drift * (value * value)
    for which in range(len(panel.sums)):
        _update_belief(beliefs[which], panel.sums[which], value, drift)


@compiled
def learn_row(panel: Panel, row: int, lesson: Lesson) -> None:
    """Learn the row that was just scored."""
    length, new = _meet_row(panel, row)
    sureness = _sureness(panel, load(PRIOR_VARIANCE, 0) * new)
    _fill_chances(panel, sureness)
    earned = load(panel.trust, 0) * _fill_lesson(panel, sureness, lesson)
    store(panel.trust, 0, earned * ((1.0 - _SWITCH) / total(earned)) + _SWITCH / LANES)
    _update_feature(panel, 0, 1.0, load(_DRIFT, 0))
    drift = load(_DRIFT, 0) * (1.0 / length)
    for slot in range(panel.dense.shape[1]):
        _update_feature(panel, slot + 1, panel.dense[row, slot], drift)
    for entry in range(panel.starts[row], panel.starts[row + 1]):
        _update_feature(panel, panel.places[entry], panel.values[entry], drift)
