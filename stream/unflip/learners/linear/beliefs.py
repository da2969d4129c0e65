"""Gaussian beliefs about weights, for four experts side by side in `Lanes`."""

import math
from collections.abc import Sequence

import numpy as np

from unflip.tables import Record, Table, aligned, record_type, resized
from unflip_records.arrays import Indices
from unflip_records.jit import inlined
from unflip_records.jit.lanes import LANES, Lanes, load, store, total

BELIEF = record_type(mean=LANES, variance=LANES)  # a variance of 0 marks a feature never learned

_LARGEST_VARIANCE = 10.0
_SUREST = 30.0  # log odds
_SWITCH = 1e-4  # the chance, per event, that another expert becomes the best
_UNTRIED = 1e-4  # the part of that chance that goes to an expert with no record
_HABIT_MEMORY = 3000.0

ScoreSums = tuple[Lanes, Lanes, float, float]
Evidence = tuple[
    float, float, float
]  # its chance on a true positive, on a true negative; its weight


@inlined
def add_feature(sums: ScoreSums, belief: Record, value: float) -> ScoreSums:
    """Sums: each score, its variance, the row's squared length, and the part of it that is new."""
    score, variance, length, new = sums
    square = value * value
    return (
        score + load(belief.mean, 0) * value,
        variance + load(belief.variance, 0) * square,
        length + square,
        new + square * (belief.variance[0] == 0.0),
    )


@inlined
def update(belief: Record, value: float, step: tuple[Lanes, Lanes, Lanes, Lanes]) -> None:
    """`step` is the slope, the curvature, the variance that drift adds, and a new weight's."""
    slope, curvature, drift, prior = step
    variance = load(belief.variance, 0)
    if belief.variance[0] == 0.0 and value != 0.0:
        variance = prior
    store(belief.mean, 0, load(belief.mean, 0) + variance * (slope * value))
    change = (drift - variance * variance * curvature) * (value * value)
    store(belief.variance, 0, min(variance + change, _LARGEST_VARIANCE))


@inlined
def widen_belief(belief: Record) -> None:
    """Allow that the weight may be wrong by as much as its own size."""
    mean = load(belief.mean, 0)
    store(belief.variance, 0, min(load(belief.variance, 0) + mean * mean, _LARGEST_VARIANCE))


@inlined
def probit_factor(variance: Lanes) -> Lanes:
    """The factor by which doubt about a score flattens its sigmoid (the probit approximation)."""
    return 1.0 / math.sqrt(1.0 + (math.pi / 8.0) * variance)


@inlined
def likelihood_terms(
    score: Lanes, variance: Lanes, label: Evidence
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The label's likelihood, the chance that the event is positive after all, and the slope and
    curvature of the log likelihood in the score. Takes floats or lanes.
    """
    on_positive, on_negative, weight = label
    sure = probit_factor(variance)
    odds_against = math.exp(min(0.0 - min(sure * score, _SUREST), _SUREST))
    before = 1.0 / (1.0 + odds_against)
    likelihood = (on_positive + on_negative * odds_against) * before
    after = on_positive / (on_positive + on_negative * odds_against)
    pull = sure * weight
    if weight > 1.0:  # as for that many repeats, each of which would teach less than the last
        pull = pull / (1.0 + (weight - 1.0) / 4.0 * sure * sure * variance)
    curvature = pull * sure * (before * (1.0 - before) - after * (1.0 - after))
    return likelihood, after, pull * (after - before), curvature


@inlined
def update_trust(panel: Record, likelihood: Lanes, validity: float) -> Lanes:
    """Bayes' rule over the experts. One that is behind can come back, and does so quickly only if
    it has been trusted for long before (Bousquet and Warmuth's mixing of past posteriors).
    """
    trust, habit = load(panel.trust, 0), load(panel.habit, 0)
    earned = trust * likelihood
    trust = trust * (1.0 - validity) + earned * (validity / total(earned))
    trust = trust + (habit + _UNTRIED - trust * (1.0 + LANES * _UNTRIED)) * _SWITCH
    store(panel.trust, 0, trust)
    store(panel.habit, 0, habit + (trust - habit) * (1.0 / _HABIT_MEMORY))
    return trust


def merged_beliefs(start: Table, parts: Sequence[Table], places: Sequence[Indices]) -> Table:
    """Average each belief, by precision, over the parts that changed it.

    Multiplying the beliefs would be exact for independent features. With correlated ones every
    part corrects the same error, and the product overshoots.
    """
    size = max(len(start), *(int(place.max(initial=-1)) + 1 for place in places))
    beliefs = resized(start, size)
    voters, precision, pull = np.zeros((3, size, LANES))
    for part, place in zip(parts, places, strict=True):
        own = resized(part, len(place))
        changed = own != resized(start, len(place))
        own, place = own[changed], place[changed]
        np.add.at(voters, place, 1.0)
        np.add.at(precision, place, 1.0 / own["variance"])
        np.add.at(pull, place, own["mean"] / own["variance"])
    np.divide(pull, precision, out=beliefs["mean"], where=voters > 0)
    np.divide(voters, precision, out=beliefs["variance"], where=voters > 0)
    return aligned(beliefs)
