"""Joining a forest's answer to the linear one.

Between refits the leaves go on learning, as the features of four more experts. A Kalman filter
weighs the parts. Its answer is mixed with the linear one by their records, so that a forest that
is stale or has fitted noise does no harm.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.learners.linear.beliefs import (
    BELIEF,
    Label,
    Sums,
    add_feature,
    lane_factors,
    lesson,
    merged,
    renew_trust,
    reopen,
    sureness,
    update,
)
from unflip.state import State
from unflip.tables import Record, Table, aligned, as_numbers, from_numbers, record_type
from unflip_records.arrays import Bytes, Floats
from unflip_records.jit import inlined
from unflip_records.jit.lanes import LANES, Lanes, filled, load, total

# The trees come in two parts, since the later ones are the first to fit noise.
_PARTS = 5
_LINEAR, _EARLY_TREES, _LATE_TREES, _LEARNED_LEAVES, _CONSTANT = range(_PARTS)
_EARLY_SHARE = 0.25

STACK = record_type(
    "share",  # of the stack in the answer
    "earned",  # the log likelihood by which the answer has beaten the linear one, with this forest
    weights=_PARTS,
    covariance=(_PARTS, _PARTS),
    gain=_PARTS,  # of the filter's last step
    trust=LANES,  # in each expert on the leaves
    habit=LANES,
)

_FIRST_WEIGHTS = (0.5, 0.2, 0.2, 0.2, 0.0)
_FIRST_VARIANCE, _REFIT_VARIANCE, _WEIGHT_DRIFT = 0.1, 0.02, 1e-5
_SWITCH = 1e-4  # the chance, per event, that the other answer becomes the better one
_LEAF_VARIANCE = np.array([0.13, 0.8, 2.5, 2.5])  # of the sum over the trees, as is the drift
_LEAF_DRIFT = np.array([1e-6, 5e-5, 1e-3, 3e-2])

Parts = tuple[float, float, float, float, float]
Reading = tuple[float, Parts, Lanes, Lanes]


@inlined
def _add_trees(
    sums: Sums, beliefs: Table, values: Floats, leaves: Bytes, first: int, stop: int
) -> tuple[Sums, float]:
    """Also gives the sum of these trees' fitted values."""
    fitted = 0.0
    for tree in range(np.uint32(first), np.uint32(stop)):
        sums = add_feature(sums, beliefs[np.uint32(tree * values.shape[1] + leaves[tree])], 1.0)
        fitted += values[tree, leaves[tree]]
    return sums, fitted


@inlined
def read_forest(
    stack: Record, beliefs: Table, values: Floats, leaves: Bytes, linear: float
) -> Reading:
    """The stack's log odds, its parts, and the leaf experts' scores and variances."""
    first_late = math.ceil(len(leaves) * _EARLY_SHARE)
    sums, early = _add_trees(
        (filled(0.0), filled(0.0), 0.0, 0.0), beliefs, values, leaves, 0, first_late
    )
    sums, late = _add_trees(sums, beliefs, values, leaves, first_late, len(leaves))
    score, variance = sums[0], sums[1]
    learned = total(load(stack.trust, 0) * sureness(variance) * score)
    parts, stacked = (linear, early, late, learned, 1.0), 0.0
    for part in range(_PARTS):
        stacked += stack.weights[part] * parts[part]
    return stacked, parts, score, variance


@inlined
def teach_leaves(
    beliefs: Table, values: Floats, leaves: Bytes, reading: Reading, label: Label
) -> Lanes:
    """Gives each expert's likelihood of the label."""
    likelihood, _, slope, curvature = lesson(reading[2], reading[3], label)
    step = slope, curvature, load(_LEAF_DRIFT, 0) * (1.0 / len(leaves)), filled(0.0)
    for tree in range(len(leaves)):
        update(beliefs[np.uint32(tree * values.shape[1] + leaves[tree])], 1.0, step)
    return likelihood


@inlined
def _filter(stack: Record, stacked: float, parts: Parts, label: Label) -> float:
    """One step of the Kalman filter. Gives the label's likelihood."""
    variance = 0.0
    for i in range(_PARTS):
        stack.gain[i] = 0.0
        for j in range(_PARTS):
            stack.gain[i] += stack.covariance[i, j] * parts[j]
        variance += stack.gain[i] * parts[i]
    likelihood, _, slope, curvature = lesson(stacked, variance, label)
    curvature = max(curvature, 0.0)
    curvature /= 1.0 + curvature * variance
    for i in range(_PARTS):
        stack.weights[i] += stack.gain[i] * slope
        for j in range(_PARTS):
            stack.covariance[i, j] -= curvature * (stack.gain[i] * stack.gain[j])
        # A part that is all but constant teaches nothing, and its variance would grow for ever.
        stack.covariance[i, i] += _WEIGHT_DRIFT * (stack.covariance[i, i] < _FIRST_VARIANCE)
    return float(likelihood)


@inlined
def teach_stack(
    stack: Record, reading: Reading, label: Label, by_leaves: Lanes, by_linear: float, heeded: float
) -> float:
    """Given the likelihoods of the label by the other parts, gives that by the stack."""
    renew_trust(stack, by_leaves, heeded)
    by_stack = _filter(stack, reading[0], reading[1], label)
    mixed = stack.share * by_stack + (1.0 - stack.share) * by_linear
    stack.earned += heeded * math.log(mixed / by_linear)
    stack.share += heeded * stack.share * (by_stack / mixed - 1.0)
    stack.share += _SWITCH * (0.5 - stack.share)
    return by_stack


@inlined
def reopen_stack(stack: Record, beliefs: Table) -> None:
    for leaf in range(len(beliefs)):
        reopen(beliefs[leaf])
    for part in range(_PARTS):
        stack.covariance[part, part] += min(stack.weights[part] ** 2, _FIRST_VARIANCE)


class Stack:
    """The memory of these steps. It is idle while it has no trees."""

    values: Floats
    beliefs: Table

    def __init__(self) -> None:
        self.take_up(np.zeros((0, 0)))

    def take_up(self, values: Floats) -> None:
        """Go on with a forest whose leaves have these `values[tree, leaf]`."""
        if not (len(values) and len(self.values)):
            self.memory = np.zeros(1, STACK)
            self.memory["share"], self.memory["weights"] = 0.5, _FIRST_WEIGHTS
            self.memory["trust"] = self.memory["habit"] = 1 / LANES
            self.memory["covariance"] = _FIRST_VARIANCE * np.eye(_PARTS)
        self.memory["covariance"] += _REFIT_VARIANCE * np.eye(_PARTS)
        self.memory["earned"] = 0.0
        self.values, self.beliefs = values, aligned(np.zeros(values.size, BELIEF))
        self.beliefs["variance"] = _LEAF_VARIANCE / max(len(values), 1)

    @property
    def share(self) -> float:
        return float(self.memory["share"][0]) if len(self.values) else 0.0

    @property
    def earned(self) -> float:
        return float(self.memory["earned"][0])

    def linear_terms(self) -> tuple[float, float]:
        """What the answer makes of the linear log odds: a factor, and a constant to add."""
        weights = self.share * self.memory["weights"][0]
        return 1.0 - self.share + weights[_LINEAR], weights[_CONSTANT]

    def leaf_terms(self, leaves: Bytes) -> list[tuple[Floats, Floats]]:
        """The rest of the answer, as a sum of terms: a factor per row, and a value per leaf."""
        weights, trees = self.share * self.memory["weights"][0], np.arange(len(self.values))
        is_early = trees[:, None] < len(trees) * _EARLY_SHARE
        fitted = self.values * np.where(is_early, weights[_EARLY_TREES], weights[_LATE_TREES])
        beliefs = self.beliefs.reshape(self.values.shape)
        variances = beliefs["variance"][trees, leaves].sum(axis=1)
        factors = weights[_LEARNED_LEAVES] * lane_factors(self.memory["trust"], variances)
        learned = [(factors[:, lane], beliefs["mean"][..., lane]) for lane in range(LANES)]
        return [(np.ones(len(leaves)), fitted), *learned]

    def state(self) -> State:
        memory, beliefs = as_numbers(self.memory), as_numbers(self.beliefs)
        return {"memory": memory, "beliefs": beliefs, "values": self.values}

    def restore(self, state: State) -> None:
        self.memory = from_numbers(state["memory"], STACK)
        self.beliefs = from_numbers(state["beliefs"], BELIEF)
        self.values = np.array(state["values"], np.float64, order="C")

    def merge(self, parts: Sequence[Self]) -> None:
        """The first part's forest stands, with what all the parts that have it have learned."""
        alike = [part for part in parts if np.array_equal(part.values, parts[0].values)]
        if not np.array_equal(self.values, parts[0].values):
            self.take_up(parts[0].values)
        places = [np.arange(len(self.beliefs), dtype=np.int32)] * len(alike)
        self.beliefs = merged(self.beliefs, [part.beliefs for part in alike], places)
        memories, earned = np.concatenate([part.memory for part in alike]), self.earned
        for field in STACK.names or ():
            self.memory[field] = memories[field].mean(axis=0)
        self.memory["earned"] = earned + (memories["earned"] - earned).sum()
