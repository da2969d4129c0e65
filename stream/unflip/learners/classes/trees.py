"""Boosted trees for several classes, whose leaves are the features of a second panel of experts."""

import math
from typing import NamedTuple

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.classes.softmax import PRIOR_VARIANCE, SoftmaxWeights
from unflip.learners.classes.stack import VERIFIED_WEIGHT
from unflip.learners.trees.columns import TreeColumns
from unflip.learners.trees.forest import LEAVES, Forest, Singles
from unflip.learners.trees.grower import Grower, GrowthLimits, binned
from unflip.learners.trees.window import RowWindow
from unflip.noise.matrices.likelihood import FACE_POWER
from unflip.noise.matrices.memory import NO_CLASS, Votes
from unflip.noise.matrices.model import MatrixModel
from unflip.state import DeclaredState, Kept, Nested
from unflip_records.arrays import Flags, Floats
from unflip_records.jit import compiled

MOST_CLASSES = 32
LEAF_VALUE = 0.25  # of a leaf as a feature
_FIRST_FIT, _GROWTH, _LONGEST_GAP = 100, 1.4, 65_536  # learned events
_TREES, _FEWEST_ROUNDS, _MOST_ROUNDS = 160, 5, 32  # a round adds a tree for each class
_REACH = 6.0  # the sum of the rounds' learning rates
_FASTEST_RATE = 0.7
_RIDGE, _LEAST_HESSIAN = 2.0, 0.3
_FIRST_SLEEP, _LONGEST_BACK_OFF, _TRIAL = 2000, 1 << 20, 8192  # learned events
LEAST_SHARE = 0.15  # of the stack, below which a forest that may sleep does
_LEAST_LIKELIHOOD = 1e-4
# A row's notes: the likelihood of its labels under each class, and then these.
_LABEL, _WEIGHT = MOST_CLASSES, MOST_CLASSES + 1


class ClassForestFit(NamedTuple):
    """Newly fitted trees for several classes. With none, the forest sleeps."""

    forest: Forest
    intercepts: Floats  # tree t is for class t % len(intercepts)


class ClassTrees(DeclaredState):
    """The multi-class learner's forest, with the recent rows for its next fit."""

    forest: Kept[Forest]
    columns: Nested[TreeColumns]
    weights: Nested[SoftmaxWeights]  # on the leaves
    _window: Nested[RowWindow]
    learned: Kept[int] = 0
    due: Kept[int] = _FIRST_FIT  # the count of learned events at the next fit
    refits: Kept[int] = 0

    def __init__(self, seed: int) -> None:
        self.columns, self.forest, self.weights = TreeColumns(), Forest.blank(0), SoftmaxWeights()

        self._seed, self._window = seed, RowWindow(_WEIGHT + 1)

    def leaves(self, matrix: Singles) -> Batch:
        """A feature for the leaf that each row reaches in each tree."""
        rows, trees = len(matrix), self.forest.trees
        slots = self.forest.leaves(matrix) + np.arange(trees, dtype=np.int32) * LEAVES
        sparse = slots.ravel(), np.full(slots.size, LEAF_VALUE), np.zeros(0, np.bool_)
        return Batch(
            np.empty((rows, 0)), np.arange(rows + 1) * trees, *sparse, np.zeros(0, np.uint64)
        )

    def remember(self, matrix: Singles, votes: Votes, likelihoods: Floats, keep: Flags) -> None:
        self.learned += int(np.count_nonzero(keep))
        if matrix.shape[1]:
            notes = np.zeros((len(matrix), _WEIGHT + 1), np.float32)
            _fill_notes(votes, likelihoods, notes)
            self._window.call(matrix, notes.T, keep)()

    def fit(self, noise: MatrixModel, *, is_useful: bool) -> ClassForestFit:
        """Boost on the likelihood of the labels. Nothing changes."""
        if self.forest.trees and not is_useful and self.learned >= _FIRST_SLEEP:
            return ClassForestFit(Forest.blank(0), np.zeros(0))
        (matrix, notes), classes = self._window.latest(), noise.classes
        order = self.columns.in_order()
        table = binned(matrix, order[order < matrix.shape[1]]) if len(matrix) else None
        if table is None or not len(table.columns) or classes < 2:
            return ClassForestFit(Forest.blank(0), np.zeros(0))
        label, weight = notes[_LABEL].astype(np.int64), notes[_WEIGHT] / notes[_WEIGHT].mean()
        likelihood = np.where(label < 0, notes[:classes], noise.now()[:, label]) + _LEAST_LIKELIHOOD
        rounds = min(max(_TREES // classes, _FEWEST_ROUNDS), _MOST_ROUNDS)
        growth = GrowthLimits(
            rate=min(_REACH / rounds, _FASTEST_RATE), ridge=_RIDGE, least_hessian=_LEAST_HESSIAN
        )
        random = np.random.default_rng([self._seed, self.learned])
        grower = Grower(table, rounds * classes, random, growth)
        face_value = _normalised(likelihood**FACE_POWER)
        intercepts = np.log(face_value @ weight + 1.0)
        intercepts -= intercepts.mean()
        scores = np.repeat(intercepts[:, None], len(matrix), axis=1)
        for _ in range(rounds):
            chances = _normalised(np.exp(scores - scores.max(axis=0)))
            posterior = _normalised(chances * likelihood)
            gradient = weight * (
                chances - posterior - noise.face_value_share * (face_value - posterior)
            )
            hessian = weight * chances * (1 - chances)
            for which in range(classes):
                scores[which] += grower.grow(gradient[which], hessian[which])
        return ClassForestFit(grower.forest, intercepts)

    def install(self, fit: ClassForestFit, classes: int) -> None:
        """The experts start from the fitted values. Then every leaf learns about every class."""
        gap = min(
            math.ceil(self.due * (_GROWTH - 1)), _LONGEST_GAP if self.forest.trees else _TRIAL
        )
        self.due += gap if fit.forest.trees else min(2 * self.due, _LONGEST_BACK_OFF)
        self.forest, self.weights = fit.forest, SoftmaxWeights()
        self.refits += bool(fit.forest.trees)
        if trees := fit.forest.trees:
            self.weights.reserve(trees * LEAVES, classes)
            beliefs, values = self.weights.beliefs, fit.forest.value[:, LEAVES:].reshape(-1, 1)
            slots = np.arange(trees * LEAVES)
            beliefs["variance"][1 : 1 + len(slots), :classes] = PRIOR_VARIANCE
            beliefs["mean"][1 + slots, slots // LEAVES % len(fit.intercepts)] = values / LEAF_VALUE
            beliefs["mean"][0, : len(fit.intercepts)] = fit.intercepts[:, None]


@compiled
def _fill_notes(votes: Votes, likelihoods: Floats, notes: Singles) -> None:
    """A plain label is weighed afresh at each fit, by the matrix as it is then."""
    for row in range(len(notes)):
        first, verified = votes.starts[row], votes.verified[row]
        notes[row, _LABEL], notes[row, _WEIGHT] = NO_CLASS, votes.weight[row]
        if verified != NO_CLASS:
            for which in range(likelihoods.shape[1]):
                notes[row, which] = which == verified
            notes[row, _WEIGHT] = votes.weight[row] * VERIFIED_WEIGHT
            continue
        for which in range(likelihoods.shape[1]):
            notes[row, which] = likelihoods[row, which]
        if votes.starts[row + 1] == first + 1 and votes.key[first] == 0:
            notes[row, _LABEL] = votes.choice[first]


def _normalised(table: Floats) -> Floats:
    shares: Floats = table / table.sum(axis=0)
    return shares
