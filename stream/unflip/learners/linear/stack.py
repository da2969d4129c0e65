"""The binary stack, which joins a forest and any further experts to the linear answer.

Between refits the leaves go on learning, as the features of four more experts. A Kalman filter
weighs the parts. Its answer is mixed with the linear one by their records, so that a forest that
is stale or has fitted noise does no harm.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.learners.experts import ExpertSet
from unflip.learners.linear.beliefs import (
    BELIEF,
    Evidence,
    ScoreSums,
    add_feature,
    likelihood_terms,
    merged_beliefs,
    probit_factor,
    update,
    update_trust,
    widen_belief,
)
from unflip.learners.probation import leave_out
from unflip.state import DeclaredState, Kept, Nested, State
from unflip.tables import Record, Table, aligned, record_type, resized
from unflip_records.arrays import Bytes, Floats
from unflip_records.jit import inlined
from unflip_records.jit.lanes import LANES, Lanes, filled, load, total

# The trees come in two parts, since the later ones are the first to fit noise. The scores of
# further experts follow these five.
_PARTS = 5
_LINEAR, _EARLY_TREES, _LATE_TREES, _LEARNED_LEAVES, _CONSTANT = range(_PARTS)
_EARLY_SHARE = 0.25


_FIRST_WEIGHTS, _WITHOUT_TREES = (0.5, 0.2, 0.2, 0.2, 0.0), (1.0, 0.0, 0.0, 0.0, 0.0)
_FIRST_VARIANCE, _REFIT_VARIANCE, _WEIGHT_DRIFT = 0.1, 0.02, 1e-5
_SWITCH = 1e-4  # the chance, per event, that the other answer becomes the better one
_LEAF_VARIANCE = np.array([0.13, 0.8, 2.5, 2.5])  # of the sum over the trees, as is the drift
_LEAF_DRIFT = np.array([1e-6, 5e-5, 1e-3, 3e-2])

Parts = tuple[float, float, float, float, float]
StackScores = tuple[float, Parts, Lanes, Lanes]


# One type serves any set of experts, so that the loop is compiled once.
_MOST_PARTS = 20
_STACK = record_type(
    "share",  # of the stack in the answer
    "earned",  # the log likelihood by which the answer beat the linear one, with this forest
    weights=_MOST_PARTS,
    covariance=(_MOST_PARTS, _MOST_PARTS),
    gain=_MOST_PARTS,  # of the filter's last step
    trust=LANES,  # in each expert on the leaves
    habit=LANES,
)


@inlined
def _part(parts: Parts, others: Floats, at: int) -> float:
    return parts[at] if at < _PARTS else float(others[at - _PARTS])


@inlined
def _add_trees(
    sums: ScoreSums, beliefs: Table, values: Floats, leaves: Bytes, first: int, stop: int
) -> tuple[ScoreSums, float]:
    """Also gives the sum of these trees' fitted values."""
    fitted = 0.0
    for tree in range(np.uint32(first), np.uint32(stop)):
        sums = add_feature(sums, beliefs[np.uint32(tree * values.shape[1] + leaves[tree])], 1.0)
        fitted += values[tree, leaves[tree]]
    return sums, fitted


@inlined
def score_stack(
    stack: Record, beliefs: Table, values: Floats, leaves: Bytes, linear: float, others: Floats
) -> StackScores:
    """The stack's log odds, its parts, and the leaf experts' scores and variances."""
    first_late = math.ceil(len(leaves) * _EARLY_SHARE)
    sums, early = _add_trees(
        (filled(0.0), filled(0.0), 0.0, 0.0), beliefs, values, leaves, 0, first_late
    )
    sums, late = _add_trees(sums, beliefs, values, leaves, first_late, len(leaves))
    score, variance = sums[0], sums[1]
    learned = total(load(stack.trust, 0) * probit_factor(variance) * score)
    parts, stacked = (linear, early, late, learned, 1.0), 0.0
    for part in range(_PARTS):
        stacked += stack.weights[part] * parts[part]
    for other in range(len(others)):
        stacked += stack.weights[_PARTS + other] * others[other]
    return stacked, parts, score, variance


@inlined
def note_weights(stack: Record, factors: Floats) -> None:
    """Fill in what the answer multiplies each further expert's score by."""
    for other in range(len(factors)):
        factors[other] = stack.share * stack.weights[_PARTS + other]


@inlined
def linear_factor(stack: Record) -> float:
    """What the answer multiplies the linear log odds by."""
    return float(1.0 - stack.share + stack.share * stack.weights[_LINEAR])


@inlined
def note_leaves(
    stack: Record, beliefs: Table, values: Floats, scores: StackScores, parts: Floats, row: int
) -> None:
    """Fill in what each leaf, as fitted and as learned since, would add to this row's answer."""
    learned = load(stack.trust, 0) * probit_factor(scores[3]) * stack.weights[_LEARNED_LEAVES]
    for tree in range(len(values)):
        fitted = stack.weights[_EARLY_TREES if tree < len(values) * _EARLY_SHARE else _LATE_TREES]
        for leaf in range(values.shape[1]):
            at = tree * values.shape[1] + leaf
            part = fitted * values[tree, leaf] + total(learned * load(beliefs[at].mean, 0))
            parts[row * values.size + at] = stack.share * part


@inlined
def update_leaves(
    beliefs: Table, values: Floats, leaves: Bytes, scores: StackScores, label: Evidence
) -> Lanes:
    """Gives each expert's likelihood of the label."""
    likelihood, _, slope, curvature = likelihood_terms(scores[2], scores[3], label)
    step = slope, curvature, load(_LEAF_DRIFT, 0) * (1.0 / len(leaves)), filled(0.0)
    for tree in range(len(leaves)):
        update(beliefs[np.uint32(tree * values.shape[1] + leaves[tree])], 1.0, step)
    return likelihood


@inlined
def _filter(
    stack: Record, count: int, scores: StackScores, others: Floats, label: Evidence
) -> float:
    """One step of the Kalman filter on the first `count` parts. Gives the label's likelihood."""
    stacked, parts, variance = scores[0], scores[1], 0.0
    for i in range(count):
        gain = 0.0
        for j in range(count):
            gain += stack.covariance[i, j] * _part(parts, others, j)
        stack.gain[i] = gain
        variance += gain * _part(parts, others, i)
    likelihood, _, slope, curvature = likelihood_terms(stacked, variance, label)
    curvature = max(curvature, 0.0)
    curvature /= 1.0 + curvature * variance
    for i in range(count):
        stack.weights[i] += stack.gain[i] * slope
        for j in range(count):
            stack.covariance[i, j] -= curvature * (stack.gain[i] * stack.gain[j])
        # A part that is all but constant teaches nothing, and its variance would grow for ever.
        stack.covariance[i, i] += _WEIGHT_DRIFT * (stack.covariance[i, i] < _FIRST_VARIANCE)
    return float(likelihood)


@inlined
def update_stack(
    stack: Record,
    scores: StackScores,
    others: Floats,
    label: Evidence,
    by_leaves: Lanes,
    by_linear: float,
    validity: float,
) -> float:
    """Given the likelihoods of the label by the other parts, gives that by the stack."""
    update_trust(stack, by_leaves, validity)
    if len(others):
        by_stack = _filter(stack, _PARTS + len(others), scores, others, label)
    else:  # sleeping experts cost nothing
        by_stack = _filter(stack, _PARTS, scores, others, label)
    mixed = stack.share * by_stack + (1.0 - stack.share) * by_linear
    stack.earned += validity * math.log(mixed / by_linear)
    stack.share += validity * stack.share * (by_stack / mixed - 1.0)
    stack.share += _SWITCH * (0.5 - stack.share)
    return by_stack


@inlined
def widen_stack(stack: Record, beliefs: Table) -> None:
    for leaf in range(len(beliefs)):
        widen_belief(beliefs[leaf])
    for part in range(len(stack.weights)):
        stack.covariance[part, part] += min(stack.weights[part] ** 2, _FIRST_VARIANCE)


class BinaryStack(DeclaredState):
    """The weights of the stack's parts, and the beliefs about the forest's leaves."""

    experts: Nested[ExpertSet]
    memory: Kept[Table]
    values: Kept[Floats]  # [tree, leaf], as fitted
    beliefs: Kept[Table]

    def __init__(self, experts: ExpertSet) -> None:
        self.experts, self.values, self.beliefs = experts, np.zeros((0, 0)), np.zeros(0, BELIEF)
        self._reset(_WITHOUT_TREES + experts.prior_weights)

    def _reset(self, weights: tuple[float, ...]) -> None:
        self.memory = np.zeros(1, _STACK)
        self.memory["share"], self.memory["weights"][0, : len(weights)] = 0.5, weights
        self.memory["trust"] = self.memory["habit"] = 1 / LANES
        self.memory["covariance"] = _FIRST_VARIANCE * np.eye(_MOST_PARTS)

    def set_forest(self, values: Floats) -> None:
        """Go on with a forest whose leaves have these `values[tree, leaf]`, or with none."""
        weights = self.memory["weights"][0]
        if bool(len(values)) != bool(len(self.values)):
            self._reset((*(_FIRST_WEIGHTS if len(values) else _WITHOUT_TREES), *weights[_PARTS:]))
        if len(values):
            self.memory["covariance"][0, :_PARTS, :_PARTS] += _REFIT_VARIANCE * np.eye(_PARTS)
        self.memory["earned"] = 0.0
        self.experts.clear_earnings()
        self.values, self.beliefs = values, aligned(np.zeros(values.size, BELIEF))
        self.beliefs["variance"] = _LEAF_VARIANCE / max(len(values), 1)

    @property
    def is_active(self) -> bool:
        """Without trees or an expert that is awake, the answer is the linear one."""
        return len(self.values) > 0 or self.experts.is_awake

    @property
    def share(self) -> float:
        return float(self.memory["share"][0]) if self.is_active else 0.0

    @property
    def earned(self) -> float:
        """The log likelihood that the present forest has added to the linear answer."""
        return float(self.memory["earned"][0]) - self.experts.earned

    @property
    def linear_factor(self) -> float:
        """What the answer multiplies the linear log odds by."""
        return linear_factor(self.memory.view(np.recarray)[0]) if self.is_active else 1.0

    def leave_out(self, scores: list[int]) -> None:
        """Go on without these scores of further experts."""
        tables = self.memory["weights"][0], self.memory["covariance"][0]
        leave_out(*tables, [_PARTS + it for it in scores], _FIRST_VARIANCE)

    def restore(self, state: State) -> None:
        """Only the parts that the model has need be stored."""
        memory = {name: resized(it, 1, *_STACK[name].shape) for name, it in state["memory"].items()}
        super().restore({**state, "memory": memory})

    def merge(self, parts: Sequence[Self]) -> None:
        """The first part's forest stands, with what all the parts that have it have learned."""
        alike = [part for part in parts if np.array_equal(part.values, parts[0].values)]
        if not np.array_equal(self.values, parts[0].values):
            self.set_forest(parts[0].values)
        places = [np.arange(len(self.beliefs), dtype=np.int32)] * len(alike)
        self.beliefs = merged_beliefs(self.beliefs, [part.beliefs for part in alike], places)
        memories, earned = np.concatenate([part.memory for part in alike]), self.memory["earned"][0]
        for field in self.memory.dtype.names or ():
            self.memory[field] = memories[field].mean(axis=0)
        self.memory["earned"] = earned + (memories["earned"] - earned).sum()
