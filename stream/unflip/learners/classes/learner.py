"""Softmax experts, naive Bayes and trees, stacked, and taught through the labellers' matrices."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.scaler import Scaler
from unflip.learners.arguments import tree_mode
from unflip.learners.base import TRACED_ROWS, Contributions, row_sums
from unflip.learners.classes.bayes import WordCounts
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.learners.classes.softmax import SoftmaxWeights, places_of
from unflip.learners.classes.stack import (
    ClassModels,
    ClassReasons,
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
from unflip_records.arrays import Flags, Floats, Hashes

_NO_REASONS = ClassReasons.allocate(0, 0, 0, 0)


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
        self._trace: list[Contributions] | None = None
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
            found = self._run(part, said, own, vote_work)
            chances[start:stop, :classes], likelihoods[start:stop, :classes] = found
            if first is not None:  # the row's own label must not show in its prediction
                chances[start] = resized(first[0], known[-1])
                if self._trace:
                    self._trace[-1] = self._trace[-1].take(np.arange(1, stop - start))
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

    def _score(self, rows: ClassInputs) -> Floats:
        votes = ClassLabels.blank(rows.scaled.rows).votes
        self._grow(len(rows.scaled.keys), self.classes)
        vote_work = VoteWorkspace.allocate(votes, self.classes)
        said = self._ask_experts(rows)[1]
        return self._run(rows, said, votes, vote_work)[0]

    def _run(
        self, rows: ClassInputs, said: ExpertScores, votes: Votes, vote_work: VoteWorkspace
    ) -> tuple[Floats, Floats]:
        chances, likelihoods = np.ones((2, rows.scaled.rows, self.classes))
        linear = leaves = self.linear.panel(rows.scaled)
        trees = self.trees.forest.trees if self.trees else 0
        if self.trees and trees:
            leaves = self.trees.weights.panel(self.trees.leaves(rows.matrix))
        words = WordCounts(self.words, linear.starts, linear.places, rows.scaled.measured)
        shape = *rows.scaled.dense.shape, len(rows.scaled.values), trees * LEAVES
        reasons = _NO_REASONS if self._trace is None else ClassReasons.allocate(*shape)
        models = ClassModels((linear, leaves), trees > 0, words, said, self.stack, reasons)
        if self.classes:
            work = RowWorkspace.allocate(len(self.stack.weights), self.classes)
            run_classes(models, self.noise.memory, votes, vote_work, work, chances, likelihoods)
        if self._trace is not None:
            self._trace.append(self._contributions(rows, said, reasons))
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

    @contextmanager
    def trace(self) -> Iterator[list[Contributions]]:
        """Collect what each feature adds to the predicted class's score, beside the mean.

        The base holds the intercepts, splits on absent fields, and the neighbours among fields.
        """
        self._trace = []
        try:
            yield self._trace
        finally:
            self._trace = None

    def contributions(self, batch: Batch) -> Contributions:
        rows = self._inputs(batch, np.zeros(batch.rows, np.bool_), ClassLabels.blank(batch.rows))
        with self.trace() as pieces:
            for start in range(0, batch.rows or 1, TRACED_ROWS):
                self._score(rows.between(start, min(start + TRACED_ROWS, batch.rows)))
        return Contributions.joined(pieces)

    def _contributions(
        self, rows: ClassInputs, said: ExpertScores, reasons: ClassReasons
    ) -> Contributions:
        dense, values = reasons.dense, reasons.entries
        if self.trees and (forest := self.trees.forest).trees:
            by_leaf = LEAF_VALUE * reasons.leaves.reshape(rows.raw.rows, forest.trees, LEAVES)
            amounts = forest.contributions(
                forest.leaves(rows.matrix), by_leaf, rows.matrix.shape[1]
            )
            by_dense, by_entry = self.trees.columns.by_slot(rows.raw, amounts)
            dense, values = dense + by_dense, values + by_entry
        parts = rows.raw._replace(dense=dense, values=values)
        found = Contributions(parts, reasons.margins - row_sums(parts))
        if not rows.raw.vector_width:
            return found
        against_mean = (np.arange(self.classes) == reasons.best[:, None]) - 1 / max(self.classes, 1)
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


def _expert_rows(
    inputs: Batch, marks: Hashes, votes: Votes, chances: Floats, likelihoods: Floats
) -> ExpertRows:
    truth, verified = chances * likelihoods, votes.verified[:, None]
    truth /= truth.sum(axis=1, keepdims=True)
    truth = np.where(verified == NO_CLASS, truth, verified == np.arange(truth.shape[1]))
    is_given = likelihoods == likelihoods.max(axis=1, keepdims=True, initial=0.0)
    is_corrected = (votes.verified != NO_CLASS) & ~(is_given & (truth > 0)).any(axis=1)
    return ExpertRows(inputs, marks, chances, truth, votes.weight, votes.taught > 0, is_corrected)
