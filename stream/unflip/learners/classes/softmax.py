"""Four Bayesian softmax models side by side in `Lanes`, each with a diagonal Kalman step.

As in the binary learner, they differ in how large they expect weights to be and how fast they
expect them to drift, and the answer follows those that have predicted the votes best.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.linear.beliefs import BELIEF
from unflip.noise.matrices.memory import class_capacity
from unflip.state import State
from unflip.tables import Record, Table, record_type, spread
from unflip_records.arrays import Floats, Indices, Ints, aligned_zeros
from unflip_records.jit import inlined
from unflip_records.jit.lanes import LANES, Lanes, filled, load, store, total

SUMS = record_type(score=LANES, variance=LANES, chance=LANES, slope=LANES, curvature=LANES)

PRIOR_VARIANCE = np.array([0.03, 0.3, 2.0, 1.0])
INTERCEPT_VARIANCE = 0.5
SUREST = 30.0  # the widest gap between two classes' scores that counts
_DRIFT = np.array([5e-7, 2.5e-5, 5e-4, 5e-2])  # variance that an event adds, over all its features
_LARGEST_VARIANCE = 10.0
_FLATTENING = 0.3  # of the softmax, by the scores' variance
_REPEAT_DAMPING = 0.15
_SWITCH = 1e-4  # the chance, per event, that another expert becomes the best


MOST_BELIEFS = 1 << 22  # pairs of a feature and a class: 256 MB


class Panel(NamedTuple):
    """Four softmax experts, and the rows that they see. A feature's place is 1 + its slot."""

    beliefs: Table  # [place, class]. Place 0 is the intercept
    trust: Floats  # each expert's part in the answer
    sums: Table  # per class: the workspace for one row
    dense: Floats
    starts: Ints
    places: Indices
    values: Floats


class SoftmaxTarget(NamedTuple):
    """What one row's labels teach a softmax model."""

    before: Floats  # per class: the likelihood of the labels that were taught before
    after: Floats  # and of all
    face_value: Floats  # the chance of each class if the labels were taken at their word
    weight: float
    face_value_share: float


@inlined
def _larger(a: Lanes, b: Lanes) -> Lanes:
    return 0.0 - min(0.0 - a, 0.0 - b)


@inlined
def _count_features(panel: Panel, row: int) -> int:
    return int(1 + panel.dense.shape[1] + panel.starts[row + 1] - panel.starts[row])


@inlined
def _feature(panel: Panel, row: int, at: int) -> tuple[np.uint32, float]:
    """A place and its value: the intercept's, the dense slots', the entries', and then zeros."""
    if at <= panel.dense.shape[1]:
        return np.uint32(at), panel.dense[row, at - 1] if at else 1.0
    entry = panel.starts[row] + at - 1 - panel.dense.shape[1]
    if entry < panel.starts[row + 1]:
        return np.uint32(panel.places[entry]), panel.values[entry]
    return np.uint32(0), 0.0


@inlined
def _added(sums: tuple[Lanes, Lanes], belief: Record, value: float) -> tuple[Lanes, Lanes]:
    score, variance = sums
    return score + load(belief.mean, 0) * value, variance + load(belief.variance, 0) * value**2


@inlined
def _add_four_features(panel: Panel, row: int, first: int) -> None:
    """One at a time, most of the work would be to fetch the sums and put them back."""
    a, b = _feature(panel, row, first), _feature(panel, row, first + 1)
    c, d = _feature(panel, row, first + 2), _feature(panel, row, first + 3)
    for which in range(len(panel.sums)):
        own = panel.sums[which]
        sums = load(own.score, 0), load(own.variance, 0)
        for place, value in a, b, c, d:
            sums = _added(sums, panel.beliefs[place, which], value)
        store(own.score, 0, sums[0])
        store(own.variance, 0, sums[1])


@inlined
def _flattening(panel: Panel, more_variance: Lanes) -> Lanes:
    """The factor by which doubt about the scores flattens their softmax."""
    variance = filled(0.0)
    for sums in panel.sums:
        variance = variance + load(sums.variance, 0)
    mean = variance * (1.0 / len(panel.sums)) + more_variance
    return 1.0 / math.sqrt(1.0 + _FLATTENING * mean)


@inlined
def score_row(panel: Panel, row: int, scores: Floats, shares: Floats) -> None:
    """Fill in each class's score, and each expert's factor in them."""
    for sums in panel.sums:
        store(sums.score, 0, filled(0.0))
        store(sums.variance, 0, filled(0.0))
    for first in range(0, _count_features(panel, row), 4):
        _add_four_features(panel, row, first)
    store(shares, 0, load(panel.trust, 0) * _flattening(panel, filled(0.0)))
    for which in range(len(scores)):
        scores[which] = total(load(shares, 0) * load(panel.sums[which].score, 0))


@inlined
def advantage(panel: Panel, place: int, shares: Floats, best: int) -> float:
    """By how much a feature's weight for the class `best` exceeds its mean over the classes."""
    beliefs, mean = panel.beliefs[place], filled(0.0)
    for which in range(len(panel.sums)):
        mean = mean + load(beliefs[which].mean, 0)
    gap = load(beliefs[best].mean, 0) - mean * (1.0 / len(panel.sums))
    return float(total(load(shares, 0) * gap))


@inlined
def _meet(panel: Panel, place: np.uint32, value: float) -> float:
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
    for at in range(1, _count_features(panel, row)):
        place, value = _feature(panel, row, at)
        length += value**2
        new += _meet(panel, place, value)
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
def _fill_derivatives(panel: Panel, sureness: Lanes, target: SoftmaxTarget) -> Lanes:
    """Fill in the slope and curvature of log P(new votes | old votes), and return that chance."""
    before, after, face_value, weight, face_value_share = target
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
        wanted = posterior + face_value_share * (face_value[which] - posterior)
        store(sums.slope, 0, pull * (wanted - prior))
        store(sums.curvature, 0, pull * sureness * information)
    return new * per_old


@inlined
def _update_belief(belief: Record, sums: Record, value: float, drift: Lanes) -> None:
    variance = load(belief.variance, 0)
    store(belief.mean, 0, load(belief.mean, 0) + variance * load(sums.slope, 0) * value)
    loss = min(variance * load(sums.curvature, 0) * (value * value), 0.9)
    store(belief.variance, 0, min(variance * (1.0 - loss) + drift, _LARGEST_VARIANCE))


@inlined
def _update_feature(panel: Panel, place: np.uint32, value: float, drift: Lanes) -> None:
    beliefs, drift = panel.beliefs[place], drift * (value * value)
    for which in range(len(panel.sums)):
        _update_belief(beliefs[which], panel.sums[which], value, drift)


@inlined
def learn_row(panel: Panel, row: int, target: SoftmaxTarget) -> None:
    """Learn the row that was just scored."""
    length, new = _meet_row(panel, row)
    sureness = _flattening(panel, load(PRIOR_VARIANCE, 0) * new)
    _fill_chances(panel, sureness)
    earned = load(panel.trust, 0) * _fill_derivatives(panel, sureness, target)
    store(panel.trust, 0, earned * ((1.0 - _SWITCH) / total(earned)) + _SWITCH / LANES)
    for at in range(_count_features(panel, row)):
        place, value = _feature(panel, row, at)
        _update_feature(panel, place, value, load(_DRIFT, 0) * (1.0 / length if at else 1.0))


def places_of(slots: Indices | Ints, classes: int) -> Indices:
    """Past the capacity that so many classes leave, features share places."""
    if slots.max(initial=0) >= most_slots(classes):
        slots = slots % most_slots(classes)
    return (1 + slots).astype(np.int32, copy=False)


def most_slots(classes: int) -> int:
    return MOST_BELIEFS // class_capacity(classes)


class SoftmaxWeights:
    """The weights of four softmax experts, within a fixed number of bytes."""

    def __init__(self) -> None:
        self.classes = 0
        self.beliefs: Table = aligned_zeros((1, class_capacity(0)), BELIEF)
        self.trust = np.full(LANES, 1 / LANES)

    def reserve(self, slots: int, classes: int) -> None:
        places, capacity = self.beliefs.shape
        if slots >= places or class_capacity(classes) > capacity:
            wanted = max(places - 1, 1 << max(slots - 1, 0).bit_length())
            places = 1 + min(wanted, most_slots(classes))
            if (places, class_capacity(classes)) != self.beliefs.shape:
                kept = self.beliefs[:places, : class_capacity(classes)]
                self.beliefs = aligned_zeros((places, class_capacity(classes)), BELIEF)
                self.beliefs[: len(kept), :capacity] = kept
        if classes > self.classes:
            variance = self.beliefs["variance"]
            variance[variance[:, 0, 0] > 0, self.classes : classes] = PRIOR_VARIANCE
            variance[0, self.classes : classes] = INTERCEPT_VARIANCE
            self.classes = classes

    def panel(self, rows: Batch) -> Panel:
        sums, places = aligned_zeros((self.classes,), SUMS), places_of(rows.slots, self.classes)
        return Panel(self.beliefs, self.trust, sums, rows.dense, rows.starts, places, rows.values)

    def mixed(self, shares: Floats, places: Indices | slice = slice(None)) -> Floats:
        """[place, class]: the experts' weights times their shares, less the classes' mean."""
        weights = self.beliefs["mean"][places, : self.classes] @ shares
        centred: Floats = weights - weights.sum(axis=1, keepdims=True) / max(self.classes, 1)
        return centred

    def state(self) -> State:
        met = np.flatnonzero(self.beliefs["variance"][:, 0, 0])
        used = self.beliefs[: met.max(initial=0) + 1, : self.classes]
        return {"mean": used["mean"], "variance": used["variance"], "trust": self.trust}

    def restore(self, state: State) -> None:
        places, self.classes, _ = state["mean"].shape
        self.beliefs = aligned_zeros((places, class_capacity(self.classes)), BELIEF)
        for field in "mean", "variance":
            self.beliefs[field][:, : self.classes] = state[field]
        self.trust = np.array(state["trust"])

    def merge(
        self, parts: Sequence[Self], places: Sequence[Indices], columns: Sequence[Indices]
    ) -> None:
        """Average each belief, by precision, over the parts that changed it, as for two classes.

        `reserve` must cover all. `places` says where each part's places now lie.
        """
        start, capacity = self.beliefs, self.beliefs.shape[1]
        voters, precision, pull = np.zeros((3, *start.shape, LANES))
        for part, place, column in zip(parts, places, columns, strict=True):
            own = spread(part.beliefs[: len(place)], column, capacity, 1)
            rows = np.flatnonzero(
                (own["mean"] != start["mean"][place[: len(own)]]).any(axis=(1, 2))
            )
            mean, variance = own["mean"][rows], own["variance"][rows]
            sure = np.divide(1.0, variance, out=np.zeros_like(variance), where=variance > 0)
            np.add.at(voters, place[rows], sure > 0)
            np.add.at(precision, place[rows], sure)
            np.add.at(pull, place[rows], sure * mean)
        np.divide(pull, precision, out=start["mean"], where=voters > 0)
        np.divide(voters, precision, out=start["variance"], where=voters > 0)
        variance = start["variance"][:, : self.classes]
        variance += ((variance == 0) & variance.any(axis=1, keepdims=True)) * PRIOR_VARIANCE
        self.trust = np.mean([part.trust for part in parts], axis=0)
