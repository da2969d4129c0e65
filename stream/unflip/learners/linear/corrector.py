"""Learning the pattern of the label errors from audits, so that each audit mends many labels.

For each seen label, four logistic models of P(true positive | event) run side by side in `Lanes`.
They learn from audits alone, and are trusted as they have foretold them:

0. Bayes' rule with the flip rates. It learns nothing, and is right for class-conditional noise.
1. The same, with an intercept and a weight on the learner's log odds.
2. The same, with a weight for each feature too.
3. Intercept, log odds and features, with no use of the rates.

The learner sees their answer as this event's own flip rates.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.learners.linear.beliefs import probit_factor
from unflip.learners.linear.losses import sigmoid
from unflip.state import DeclaredState, Growing, Kept, grown
from unflip.tables import Record, Table, record_type, resized
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import inlined
from unflip_records.jit.lanes import LANES, Lanes, load, store, total

# Both fields are distances from the prior, so that a new weight is all zeros.
WEIGHT = record_type(mean=LANES, certainty=LANES)  # certainty: the share of its variance now gone
SIDE = record_type("audits", trust=LANES)  # of each seen label: negative, then positive
_INTERCEPT, _LOG_ODDS, _FIRST_SLOT = range(3)  # each has two weights, one for each seen label

_FIRST_TRUST = np.array([0.55, 0.03, 0.21, 0.21])
_USES_RATES = np.array([1.0, 1.0, 1.0, 0.0])
_LABEL_MEAN = np.array([0.0, 0.0, 0.0, 1.0])
_LOG_ODDS_MEAN = np.array([0.0, 0.0, 0.0, 0.5])
_INTERCEPT_VARIANCE = np.array([0.0, 1.0, 1.0, 1.0])
_LOG_ODDS_VARIANCE = np.array([0.0, 0.1, 0.1, 0.1])
_FEATURE_VARIANCE = np.array([0.0, 0.0, 1.2, 1.2])
_SHARED = 0.6  # of a feature's step, that its weight under the other seen label takes too
_FORGETTING = 2e-4  # the share of a weight's certainty that fades with each audit
_SWITCH = 1e-4  # the chance, per audit, that another model becomes the best
_SUREST = 2.5  # log odds. A learner that has copied a rule is sure, and wrong
_LEAST_RATE = 1e-5

Row = tuple[Floats, Ints, Indices, Floats, int]  # a batch's dense, starts, slots, values; a row
_Moments = tuple[Lanes, Lanes]  # each model's score, and its variance


@inlined
def _add(sums: _Moments, weight: Record, prior: Lanes, value: float) -> _Moments:
    variance = prior * (1.0 - load(weight.certainty, 0))
    return sums[0] + load(weight.mean, 0) * value, sums[1] + variance * (value * value)


@inlined
def _update(weight: Record, prior: Lanes, value: float, slope: Lanes, curvature: Lanes) -> None:
    left = 1.0 - load(weight.certainty, 0)
    store(weight.mean, 0, load(weight.mean, 0) + prior * left * (slope * value))
    left = left / (1.0 + prior * left * curvature * (value * value))
    store(weight.certainty, 0, (1.0 - left) * (1.0 - _FORGETTING * (value != 0.0)))


@inlined
def _update_feature(weights: Table, at: int, value: float, slope: Lanes, curvature: Lanes) -> None:
    prior = load(_FEATURE_VARIANCE, 0)
    _update(weights[at], prior, value, slope, curvature)
    _update(weights[at ^ 1], prior, value, slope * _SHARED, curvature * 0.0)


@inlined
def _scores(weights: Table, side: int, event: Row, start: Lanes, log_odds: float) -> _Moments:
    dense, starts, slots, values, row = event
    sums = _add((start, start * 0.0), weights[side], load(_INTERCEPT_VARIANCE, 0), 1.0)
    sums = _add(sums, weights[2 * _LOG_ODDS + side], load(_LOG_ODDS_VARIANCE, 0), log_odds)
    prior, first = load(_FEATURE_VARIANCE, 0), 2 * _FIRST_SLOT + side
    for slot in range(dense.shape[1]):
        sums = _add(sums, weights[first + 2 * slot], prior, dense[row, slot])
    for entry in range(starts[row], starts[row + 1]):
        sums = _add(sums, weights[first + 2 * slots[entry]], prior, values[entry])
    return sums


@inlined
def _learn(
    weights: Table, side: int, event: Row, log_odds: float, slope: Lanes, curvature: Lanes
) -> None:
    dense, starts, slots, values, row = event
    _update(weights[side], load(_INTERCEPT_VARIANCE, 0), 1.0, slope, curvature)
    _update(weights[2 * _LOG_ODDS + side], load(_LOG_ODDS_VARIANCE, 0), log_odds, slope, curvature)
    first = 2 * _FIRST_SLOT + side
    for slot in range(dense.shape[1]):
        _update_feature(weights, first + 2 * slot, dense[row, slot], slope, curvature)
    for entry in range(starts[row], starts[row + 1]):
        _update_feature(weights, first + 2 * slots[entry], values[entry], slope, curvature)


@inlined
def corrected_chances(
    weights: Table,
    sides: Table,
    event: Row,
    log_odds: float,
    seen: int,
    audited: int,
    chances: tuple[float, float],
) -> tuple[float, float]:
    """`chances`, of this label on a true positive and on a true negative, as audits have it.

    Only their ratio means anything. Then learn from `audited`, unless it is 0.
    """
    side = int(seen > 0)
    own = sides[side]
    if seen == 0 or (own.audits == 0.0 and audited == 0):
        return chances
    log_odds = min(max(log_odds, -_SUREST), _SUREST)
    by_rates = log_odds + math.log((chances[0] + _LEAST_RATE) / (chances[1] + _LEAST_RATE))
    start = load(_LABEL_MEAN, 0) * float(seen) + load(_LOG_ODDS_MEAN, 0) * log_odds
    start = start + load(_USES_RATES, 0) * by_rates
    score, variance = _scores(weights, side, event, start, log_odds)
    sureness = probit_factor(variance)
    each = 1.0 / (1.0 + math.exp(0.0 - sureness * score))
    trust = load(own.trust, 0)
    if audited != 0:
        error = (1.0 if audited > 0 else 0.0) - each
        curvature = sureness * sureness * each * (1.0 - each)
        _learn(weights, side, event, log_odds, sureness * error, curvature)
        earned = trust * (1.0 - error * float(audited))
        store(own.trust, 0, earned * ((1.0 - _SWITCH) / total(earned)) + _SWITCH / LANES)
        own.audits += 1.0
    before, after = sigmoid(log_odds), total(trust * each)
    on_positive, on_negative = after * (1.0 - before), (1.0 - after) * before
    return on_positive / (on_positive + on_negative), on_negative / (on_positive + on_negative)


class Corrector(DeclaredState):
    """The memory of `corrected_chances`. It stays empty until the first audit."""

    _weights: Growing[Table]
    _sides: Kept[Table]

    def __init__(self) -> None:
        self._weights = np.zeros(2 * _FIRST_SLOT, WEIGHT)
        self._sides = np.zeros(2, SIDE)
        self._sides["trust"] = _FIRST_TRUST

    def memory(self, slots: int, *, has_audits: bool) -> tuple[Table, Table]:
        """The weights and sides, for rows with this many slots."""
        if has_audits or self._sides["audits"].any():
            self._weights = grown(self._weights, 2 * (_FIRST_SLOT + slots))
        return self._weights, self._sides

    def merge(self, parts: Sequence[Self], slots: Sequence[Indices]) -> None:
        """Average each weight over the parts that changed it. `slots` are theirs in the whole."""
        taught = [i for i, part in enumerate(parts) if (part._sides != self._sides).any()]
        if not taught:
            return
        places = {i: _places(slots[i]) for i in taught}
        size = max(len(self._weights), *(int(place.max()) + 1 for place in places.values()))
        weights = resized(self._weights, size)
        voters, sums = np.zeros((size, 1)), np.zeros(size, WEIGHT)
        for i, place in places.items():
            own = resized(parts[i]._weights, len(place))
            changed = own != resized(self._weights, len(place))
            np.add.at(voters, place[changed], 1.0)
            for field in "mean", "certainty":
                np.add.at(sums[field], place[changed], own[field][changed])
        for field in "mean", "certainty":
            np.divide(sums[field], voters, out=weights[field], where=voters > 0)
        self._weights = weights
        sides = np.array([parts[i]._sides for i in taught])
        self._sides["audits"] += (sides["audits"] - self._sides["audits"]).sum(axis=0)
        self._sides["trust"] = sides["trust"].mean(axis=0)


def _places(slots: Indices) -> Ints:
    """Where each of a part's weights lies among the merged ones."""
    pairs: Ints = np.r_[:_FIRST_SLOT, slots + _FIRST_SLOT]
    return np.column_stack([2 * pairs, 2 * pairs + 1]).ravel()
