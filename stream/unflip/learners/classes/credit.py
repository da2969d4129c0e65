"""What each feature adds to the predicted class's score, beside the mean over classes."""

from typing import TYPE_CHECKING

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.classes.bayes import CLASS_PRIOR, LENGTH_POWER, SMOOTHING
from unflip.learners.classes.labels import ClassLabels
from unflip.learners.classes.stack import LINEAR, TREES, WORDS
from unflip.learners.classes.trees import LEAF_VALUE, ClassTrees
from unflip.learners.classes.weights import places_of
from unflip.learners.trees.binning import Singles
from unflip.learners.trees.routing import LEAVES
from unflip_records.arrays import Flags, Floats, Indices, Ints

if TYPE_CHECKING:
    from unflip.learners.classes.learner import ClassLearner


def contributions(learner: "ClassLearner", batch: Batch) -> tuple[Batch, Floats]:
    """The base holds the intercepts, and the trees' splits on fields that the row lacks."""
    rows = learner.prepare(batch, np.zeros(batch.rows, np.bool_), ClassLabels.blank(batch.rows))
    dense, values = np.zeros(batch.dense.shape), np.zeros(len(batch.values))
    bases, width, weights = np.zeros(batch.rows), batch.dense.shape[1], learner.stack.weights
    for row in range(batch.rows if learner.classes > 1 else 0):
        one = rows.between(row, row + 1)
        scaled, matrix, work = one.scaled, one.matrix, learner.work_on(one)
        slots = np.append(np.arange(width), scaled.slots).astype(np.int64)
        scores, places = weights @ work.scores, places_of(slots, learner.classes)
        best = int(scores.argmax())
        linear = learner.linear.mixed(work.shares[LINEAR], places)[:, best]
        parts = weights[LINEAR] * linear * np.append(scaled.dense, scaled.values)
        is_word = np.append(np.zeros(width, np.bool_), ~scaled.measured)
        parts += weights[WORDS] * _by_words(learner, places, is_word)[:, best]
        if learner.trees and learner.trees.forest.trees:
            parts += weights[TREES] * _by_trees(
                learner.trees, matrix, work.shares[TREES], slots, best
            )
        dense[row], values[batch.starts[row] : batch.starts[row + 1]] = np.split(parts, [width])
        bases[row] = scores[best] - scores.mean() - parts.sum()
    return batch._replace(dense=dense, values=values), bases


def importance(learner: "ClassLearner", spreads: Floats) -> Floats | None:
    """The linear weights, a word's by how often it comes, mixed with the gains of the trees."""
    met = np.flatnonzero(learner.linear.beliefs["variance"][1:, 0, 0])
    if learner.classes < 2 or not len(met):
        return None
    slots, share = min(met.max() + 1, len(spreads)), learner.stack.tree_share
    counts = learner.words[1 : slots + 1, -1]
    presence = np.where(counts > 0, counts / max(learner.noise.pool["events"], counts.max()), 1.0)
    found = np.abs(learner.weights()[:slots]).mean(axis=1) * spreads[:slots]
    found *= (1 - share) / max(found.sum(), 1e-300)
    if learner.trees and learner.trees.forest.trees:
        columns = learner.trees.columns
        gains = np.append(learner.trees.forest.importance(columns.width), 0.0)
        at = np.flatnonzero(columns.of_slot[:slots] >= 0)
        column = columns.of_slot[at]
        own = gains[column] + gains[column + 1] * columns.is_category[column]
        own *= presence[at] / np.bincount(column, presence[at])[column]
        found[at] += share * own / max(own.sum(), 1e-300)
    shares: Floats = found
    return shares


def _by_words(learner: "ClassLearner", places: Indices, is_word: Flags) -> Floats:
    counts = learner.words[:, : learner.classes]
    is_known = is_word & (learner.words[places, -1] > 0)
    ratios = np.log1p(counts[places] / SMOOTHING) - np.log(counts[0] + CLASS_PRIOR)
    ratios -= ratios.mean(axis=1, keepdims=True)
    parts: Floats = ratios * is_known[:, None] * (is_known.sum() + 1.0) ** -LENGTH_POWER
    return parts


def _by_trees(trees: ClassTrees, row: Singles, shares: Floats, slots: Ints, best: int) -> Floats:
    forest, columns = trees.forest, trees.columns
    values = trees.weights.mixed(shares, slice(1, 1 + forest.trees * LEAVES))[:, best] * LEAF_VALUE
    by_column = forest.contributions(forest.leaves(row), values.reshape(-1, LEAVES), row.shape[1])
    parts, unclaimed = np.zeros(len(slots)), by_column[0][0]
    for at, column in enumerate(columns.of_slot[slots].tolist()):
        if column >= 0:
            own = slice(column, column + 1 + columns.is_category[column])
            parts[at], unclaimed[own] = unclaimed[own].sum(), 0.0
    return parts
