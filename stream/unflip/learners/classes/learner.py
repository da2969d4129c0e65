"""Softmax experts, naive Bayes and trees, stacked, and taught through the labellers' matrices."""

import sys
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.scaler import Scaler
from unflip.learners.arguments import tree_mode
from unflip.learners.base import Contributions
from unflip.learners.classes.bayes import CLASS_PRIOR, LENGTH_POWER, SMOOTHING, WordCounts
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.learners.classes.softmax import SoftmaxWeights, places_of
from unflip.learners.classes.stack import (
    LINEAR,
    PARTS,
    TREES,
    WORDS,
    ClassModels,
    ClassStack,
    RowWorkspace,
    run_classes,
)
from unflip.learners.classes.trees import (
    LEAF_VALUE,
    LEAST_SHARE,
    MOST_CLASSES,
    ClassForestFit,
    ClassTrees,
)
from unflip.learners.experts import ExpertRows, ExpertScores, ExpertSet, end_of_first, marks_of
from unflip.learners.trees.forest import LEAVES, Singles
from unflip.noise.matrices.memory import NO_CLASS, Votes
from unflip.noise.matrices.model import MatrixModel
from unflip.noise.matrices.votes import VoteWorkspace
from unflip.registry import EXPERTS
from unflip.state import Alignment, DeclaredState, Kept, Nested, State, with_gains
from unflip.summary.forest import ForestReport
from unflip.tables import resized, spread
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints


class ClassInputs(NamedTuple):
    """A batch scaled for the linear models, and as a table for the trees."""

    scaled: Batch
    matrix: Singles  # for the trees
    raw: Batch

    def between(self, start: int, stop: int) -> "ClassInputs":
        scaled, raw = self.scaled.between(start, stop), self.raw.between(start, stop)
        return ClassInputs(scaled, self.matrix[start:stop], raw)


class ClassLearner(DeclaredState):
    """The learner of `MultiClassClassifier`."""

    noise: Nested[MatrixModel]
    linear: Nested[SoftmaxWeights]
    words: Kept[Floats]  # the counts of naive Bayes
    trees: Nested[ClassTrees | None] = None  # None if they are off, or the classes too many
    experts: Nested[ExpertSet]
    stack: Kept[ClassStack]
    _scaler: Nested[Scaler]

    def __init__(self, noise: MatrixModel, *, trees: str, seed: int) -> None:
        self.noise, self.linear, self.words = noise, SoftmaxWeights(), np.zeros((1, 1))
        self.experts, self._scaler, self._seed = ExpertSet(EXPERTS, seed), Scaler(), seed
        self.stack = ClassStack.blank(self.experts.prior_weights)
        self._prepared: tuple[int, ClassForestFit] | None = None
        self.set_trees(trees)

    @property
    def classes(self) -> int:
        return self.noise.classes

    def set_trees(self, mode: str) -> None:
        self._mode = tree_mode(mode)
        self.stack.leave_out(self.experts.set_linear(is_linear=mode == "off"))
        if mode != "off" and self.classes <= MOST_CLASSES:
            self.trees = self.trees or ClassTrees(self._seed)
        elif self.trees:
            self.trees = self._prepared = None
            self.stack.set_trees(are_there=False)

    def process(self, batch: Batch, labels: ClassLabels) -> ScoredClasses:
        """Score each row and then learn from it. Rows without labels change nothing."""
        votes, learns = labels.votes, labels.has_news & (labels.votes.weight > 0)
        is_new = learns & (votes.taught == 0)
        known = np.maximum.accumulate(np.append(self.classes, (labels.highest() + 1) * learns))
        rows, vote_work = (
            self._inputs(batch, is_new, labels),
            VoteWorkspace.allocate(votes, known[-1]),
        )
        self.noise.reserve(len(labels.seen.labellers) if votes.key.any() else 0)
        chances, likelihoods = np.zeros((2, batch.rows, known[-1]))
        start = 0
        while start < batch.rows:  # in runs with the same classes, forest and experts
            classes, is_due = int(known[start + 1]), self.rows_before_refit() == 0
            fit = self._fit() if is_due else None
            stop = int(np.searchsorted(known, classes, side="right")) - 1
            refit_at = end_of_first(max(self.rows_before_refit(), 1), learns, start)
            stop = min(stop, refit_at, self.experts.stop(rows.scaled, learns, start))
            first = self._score(rows.between(start, start + 1)) if classes > self.classes else None
            self._grow(len(batch.keys), classes)
            part, own = rows.between(start, stop), votes.between(start, stop)
            marks, said = self._ask_experts(part)
            found = self._run(part, said, own, vote_work, self._workspace())
            chances[start:stop, :classes], likelihoods[start:stop, :classes] = found
            if first is not None:  # the row's own label must not show in its prediction
                chances[start] = resized(first[0], known[-1])
            self._grow_trees(part, own, found[1], learns[start:stop], fit)
            if len(marks):
                taught = _expert_rows(part.scaled, marks, own, *found)
                self.stack.leave_out(self.experts.learn(taught, said, learns[start:stop]))
            else:
                self.experts.pass_over(part.scaled, learns[start:stop])
            start = stop
        self.noise.name_newcomers(vote_work, labels.seen.labellers, labels.seen.labeller)
        return ScoredClasses(chances, known[:-1], likelihoods, vote_work.is_alarm)

    def _inputs(self, batch: Batch, learn: Flags, labels: ClassLabels) -> ClassInputs:
        matrix = np.empty((batch.rows, 0), np.float32)
        if self.trees:  # a category's column is its share of the first class, beside its code
            matrix = self.trees.columns.matrix(batch, learn, labels.highest() == 0)
        return ClassInputs(self._scaler.scale(batch, learn), matrix, batch)

    def _ask_experts(self, rows: ClassInputs) -> tuple[Hashes, ExpertScores]:
        """While they rest, the rows get no marks."""
        are_resting = self.experts.are_resting(has_vectors=rows.raw.vector_width > 0)
        marks = np.empty(0, np.uint64) if are_resting else marks_of(rows.raw)
        return marks, self.experts.score(rows.scaled, marks, self.classes)

    def _score(self, rows: ClassInputs, work: RowWorkspace | None = None) -> Floats:
        votes = ClassLabels.blank(rows.scaled.rows).votes
        self._grow(len(rows.scaled.keys), self.classes)
        vote_work = VoteWorkspace.allocate(votes, self.classes)
        said = self._ask_experts(rows)[1]
        return self._run(rows, said, votes, vote_work, work or self._workspace())[0]

    def _workspace(self) -> RowWorkspace:
        return RowWorkspace.allocate(len(self.stack.weights), self.classes)

    def _run(
        self,
        rows: ClassInputs,
        said: ExpertScores,
        votes: Votes,
        vote_work: VoteWorkspace,
        work: RowWorkspace,
    ) -> tuple[Floats, Floats]:
        chances, likelihoods = np.ones((2, rows.scaled.rows, self.classes))
        linear = leaves = self.linear.panel(rows.scaled)
        if self.trees and self.trees.forest.trees:
            leaves = self.trees.weights.panel(self.trees.leaves(rows.matrix))
        words = WordCounts(self.words, linear.starts, linear.places, rows.scaled.measured)
        models = ClassModels((linear, leaves), leaves is not linear, words, said, self.stack)
        if self.classes:
            run_classes(models, self.noise.memory, votes, vote_work, work, chances, likelihoods)
        return chances, likelihoods

    def _grow(self, slots: int, classes: int) -> None:
        self.noise.add_classes(classes)
        self.linear.reserve(slots, classes)
        places, capacity = self.linear.beliefs.shape
        if self.words.shape != (places, capacity + 1):
            counts, sums = resized(self.words[:, :-1], places, capacity), self.words[:, -1:]
            self.words = np.hstack([counts, resized(sums, places)])
        if classes > MOST_CLASSES:
            self.set_trees(self._mode)
        if self.trees and self.trees.forest.trees:
            self.trees.weights.reserve(0, classes)

    def rows_before_refit(self) -> int:
        """At 0 the next forest can be fitted. It takes over after one more learned row."""
        return self.trees.due - self.trees.learned if self.trees else sys.maxsize

    def prepare_refit(self) -> None:
        """Do the slow part now, while other threads can still predict."""
        self._fit()

    def _fit(self) -> ClassForestFit:
        assert self.trees is not None
        if self._prepared is None or self._prepared[0] != self.trees.due:
            is_useful = self._mode == "on" or self.stack.tree_share >= LEAST_SHARE
            self._prepared = self.trees.due, self.trees.fit(self.noise, is_useful=is_useful)
        return self._prepared[1]

    def _grow_trees(
        self,
        rows: ClassInputs,
        votes: Votes,
        likelihoods: Floats,
        learns: Flags,
        fit: ClassForestFit | None,
    ) -> None:
        if not (self.trees and learns.any()):
            return
        self.trees.remember(rows.matrix, votes, likelihoods, learns)
        if fit:
            if bool(fit.forest.trees) != bool(self.trees.forest.trees):
                self.stack.set_trees(are_there=bool(fit.forest.trees))
            self.trees.install(fit, self.classes)

    def weights(self) -> Floats:
        """[slot, class]: the linear part's, on scaled features."""
        return self.linear.mixed(self.linear.trust)[1:]

    def contributions(self, batch: Batch) -> tuple[Batch, Floats]:
        """What each feature adds to the predicted class's score, beside the mean, and the rest.

        The rest holds the intercepts, splits on absent fields, and the further experts.
        """
        rows = self._inputs(batch, np.zeros(batch.rows, np.bool_), ClassLabels.blank(batch.rows))
        dense, values = np.zeros(batch.dense.shape), np.zeros(len(batch.values))
        bases, width, weights = np.zeros(batch.rows), batch.dense.shape[1], self.stack.weights
        against_mean = np.zeros((batch.rows, self.classes))
        for row in range(batch.rows if self.classes > 1 else 0):
            one = rows.between(row, row + 1)
            scaled, matrix, work = one.scaled, one.matrix, self._workspace()
            self._score(one, work)
            slots = np.append(np.arange(width), scaled.slots).astype(np.int64)
            scores, places = weights @ work.scores, places_of(slots, self.classes)
            best = int(scores.argmax())
            linear = self.linear.mixed(work.shares[LINEAR], places)[:, best]
            parts = weights[LINEAR] * linear * np.append(scaled.dense, scaled.values)
            is_word = np.append(np.zeros(width, np.bool_), ~scaled.measured)
            parts += weights[WORDS] * self._by_words(places, is_word)[:, best]
            if self.trees and self.trees.forest.trees:
                parts += weights[TREES] * _by_trees(
                    self.trees, matrix, work.shares[TREES], slots, best
                )
            dense[row], values[batch.starts[row] : batch.starts[row + 1]] = np.split(parts, [width])
            bases[row] = scores[best] - scores.mean() - parts.sum()
            against_mean[row] = (np.arange(self.classes) == best) - 1 / self.classes
        found = Contributions(batch._replace(dense=dense, values=values), bases)
        if not batch.vector_width:
            return found
        said = self._ask_experts(rows)[1]
        said.weights[:] = weights[PARTS : PARTS + said.weights.shape[1]]
        return found.with_vectors(self.experts.vector_parts(rows.scaled, said, against_mean))

    def vector_share(self) -> float:
        return self.experts.vector_share()

    def importance(self, spreads: Floats) -> Floats | None:
        """The linear weights, a word's by how often it comes, mixed with the gains of the trees."""
        met = np.flatnonzero(self.linear.beliefs["variance"][1:, 0, 0])
        if self.classes < 2 or not len(met):
            return None
        slots, share = min(met.max() + 1, len(spreads)), self.stack.tree_share
        counts = self.words[1 : slots + 1, -1]
        presence = np.where(counts > 0, counts / max(self.noise.pool["events"], counts.max()), 1.0)
        found = np.abs(self.weights()[:slots]).mean(axis=1) * spreads[:slots]
        found *= (1 - share) / max(found.sum(), 1e-300)
        if self.trees and self.trees.forest.trees:
            columns = self.trees.columns
            gains = np.append(self.trees.forest.importance(columns.width), 0.0)
            at = np.flatnonzero(columns.of_slot[:slots] >= 0)
            column = columns.of_slot[at]
            own = gains[column] + gains[column + 1] * columns.is_category[column]
            own *= presence[at] / np.bincount(column, presence[at])[column]
            found[at] += share * own / max(own.sum(), 1e-300)
        shares: Floats = found
        return shares

    def _by_words(self, places: Indices, is_word: Flags) -> Floats:
        counts = self.words[:, : self.classes]
        is_known = is_word & (self.words[places, -1] > 0)
        ratios = np.log1p(counts[places] / SMOOTHING) - np.log(counts[0] + CLASS_PRIOR)
        ratios -= ratios.mean(axis=1, keepdims=True)
        parts: Floats = ratios * is_known[:, None] * (is_known.sum() + 1.0) ** -LENGTH_POWER
        return parts

    def forest_report(self) -> ForestReport | None:
        """The forest, as the summary shows it."""
        if not (trees := self.trees):
            return None
        return trees.columns.report(
            self._mode, trees.forest.trees, trees.refits, self.stack.tree_share
        )

    def state(self) -> State:
        state = super().state()
        return {**state, "words": self.words[: len(state["linear"]["mean"])]}

    def restore(self, state: State) -> None:
        self.trees, self._prepared = ClassTrees(self._seed) if state["trees"] else None, None
        super().restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The trees go on from the first part, whose slots and classes keep their places."""
        columns = [it.labels[: part.classes] for part, it in zip(parts, alignments, strict=True)]
        classes = max(self.classes, *(int(it.max(initial=-1)) + 1 for it in columns))
        if self.trees and parts[0].trees:
            self.trees.restore(parts[0].trees.state())
        self._grow(max(int(it.slots.max(initial=-1)) + 1 for it in alignments), classes)
        places = [np.append(0, places_of(it.slots, classes)) for it in alignments]
        self.linear.merge([part.linear for part in parts], places, columns)
        ends = [np.zeros_like(self.words) for _ in parts]
        for part, place, column, end in zip(parts, places, columns, ends, strict=True):
            own = part.words[: len(place)]
            counts = spread(own[:, :-1], column, end.shape[1] - 1, 1)
            np.add.at(end, place[: len(own)], np.hstack([counts, own[:, -1:]]))
        self.words = np.maximum(with_gains(self.words, ends), 0.0)
        self.stack = ClassStack._make(
            np.mean(it, axis=0) for it in zip(*(it.stack for it in parts), strict=True)
        )
        self.noise.merge([part.noise for part in parts], columns, classes)
        self.experts.merge([part.experts for part in parts], alignments)
        self._scaler.merge([part._scaler for part in parts], alignments)
        self._prepared = None


def _by_trees(trees: ClassTrees, row: Singles, shares: Floats, slots: Ints, best: int) -> Floats:
    forest, columns = trees.forest, trees.columns
    values = trees.weights.mixed(shares, slice(1, 1 + forest.trees * LEAVES))[:, best] * LEAF_VALUE
    by_column = forest.contributions(
        forest.leaves(row), values.reshape(1, -1, LEAVES), row.shape[1]
    )
    parts, unclaimed = np.zeros(len(slots)), by_column[0]
    for at, column in enumerate(columns.of_slot[slots].tolist()):
        if column >= 0:
            own = slice(column, column + 1 + columns.is_category[column])
            parts[at], unclaimed[own] = unclaimed[own].sum(), 0.0
    return parts


def _expert_rows(
    inputs: Batch, marks: Hashes, votes: Votes, chances: Floats, likelihoods: Floats
) -> ExpertRows:
    truth, verified = chances * likelihoods, votes.verified[:, None]
    truth /= truth.sum(axis=1, keepdims=True)
    truth = np.where(verified == NO_CLASS, truth, verified == np.arange(truth.shape[1]))
    is_given = likelihoods == likelihoods.max(axis=1, keepdims=True, initial=0.0)
    is_corrected = (votes.verified != NO_CLASS) & ~(is_given & (truth > 0)).any(axis=1)
    return ExpertRows(inputs, marks, chances, truth, votes.weight, votes.taught > 0, is_corrected)
