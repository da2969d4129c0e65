"""The default binary learner: linear experts, a forest and any further experts, stacked."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.arguments import tree_mode
from unflip.learners.base import BinaryLabels, Contributions, Scored, row_sums
from unflip.learners.binary_experts import HeldRows, log_odds, teach_experts
from unflip.learners.experts import ExpertScores, ExpertSet, end_of_first, marks_of
from unflip.learners.linear.inputs import Preprocessor
from unflip.learners.linear.kalman import KalmanRule
from unflip.learners.linear.rule import (
    OUTPUTS,
    BinaryRows,
    RuleLearner,
    SingleRow,
    learned_rows,
)
from unflip.learners.trees.forest import LEAVES
from unflip.learners.trees.refit import BinaryTrees, ForestFit, RefitSchedule
from unflip.learners.trees.rotation import AXES
from unflip.rates import Known
from unflip.registry import EXPERTS
from unflip.state import Alignment, Nested, State
from unflip.summary.forest import ForestReport
from unflip.tables import padded
from unflip_records.arrays import Flags, Floats


class StackedLearner(RuleLearner[KalmanRule]):
    """The learner of `AutoClassifier`.

    It cuts each batch at the counts of events where the forest is refitted or an expert learns, so
    that the boundaries of blocks change nothing.
    """

    forest: Nested[BinaryTrees | None] = None  # None while the trees are off

    def __init__(
        self, inputs: Preprocessor, rates: Known, threshold: float | None, trees: str, seed: int
    ) -> None:
        self._mode, self._seed = "off", seed % 2**64
        super().__init__(inputs, KalmanRule(rates, threshold, ExpertSet(EXPERTS, self._seed)))
        self._held = HeldRows(self.rule.stack)
        self.set_trees(trees)

    def set_trees(self, mode: str) -> None:
        """Go on in this mode: "auto", "on" or "off", which forgets the forest and neighbours."""
        self._held.hand_over()
        stack = self.rule.stack
        stack.leave_out(stack.experts.set_linear(is_linear=tree_mode(mode) == "off"))
        if mode == "off":
            self.forest = None
            self.rule.stack.set_forest(ForestFit.none().values)
        elif self.forest is None:
            self.forest = BinaryTrees(self._seed)
        elif (self._mode, mode) == ("auto", "on") and not self.forest.schedule.is_awake:
            self.forest.schedule.fit_at = self.forest.schedule.learned + RefitSchedule.fit_at
        self._mode = mode
        self._forget_short_cuts()

    def _forget_short_cuts(self) -> None:
        self._row.source = None
        self._prepared: ForestFit | None = None
        self._allow_single_rows(has_columns=False)

    def _allow_single_rows(self, *, has_columns: bool) -> None:
        """A single row has no keys, so a batch must first have shown the forest its columns."""
        self.takes_single_rows = self.inputs.only_scales and (has_columns or not self.forest)

    def retune(self, rates: Known, threshold: float | None) -> None:
        super().retune(rates, threshold)
        self._forget_short_cuts()

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        self._held.hand_over()
        self._row.source, forest, learn = None, self.forest, learned_rows(labels)
        taught = _taught_rows(labels)
        if forest:
            forest.columns.reserve(batch)
            self._allow_single_rows(has_columns=batch.dense.shape[1] > 0)
        counted = learn & (not labels.is_late)
        inputs = self.inputs.prepare(batch, counted)
        outs: list[Floats] = []
        start = 0
        while not outs or start < batch.rows:
            stop, count, wanted = self.rule.stack.experts.stop(inputs, taught, start), 0, 0
            if forest:
                wanted = forest.schedule.next_stop() - forest.schedule.learned
                stop = min(stop, end_of_first(wanted, counted, start))
                if count := int(np.count_nonzero(counted[start:stop])):
                    self.prepare_refit()
            if stop - start == batch.rows:
                outs.append(self._run_stretch(batch, inputs, labels))
            else:
                stretch = batch.between(start, stop), inputs.between(start, stop)
                outs.append(self._run_stretch(*stretch, labels.take(slice(start, stop))))
            start = stop
            if forest:
                forest.schedule.learned += count
                if count == wanted:
                    self._at_stop(forest)
        if labels.is_late and learn.any():
            self._prepared = None
        return Scored(inputs, *(np.hstack(outs) if len(outs) > 1 else outs[0])[:OUTPUTS])

    def _run_stretch(self, batch: Batch, inputs: Batch, labels: BinaryLabels) -> Floats:
        """Rows that the same forest and the same experts score."""
        rows, forest, stack = BinaryRows.of(inputs, labels), self.forest, self.rule.stack
        if not (are_resting := stack.experts.are_resting(has_vectors=inputs.vector_width > 0)):
            said = stack.experts.score(inputs, marks := marks_of(batch), 2)
            rows = rows._replace(expert_scores=log_odds(said), expert_weights=said.weights)
        if forest and forest.schedule.is_recording:
            learn, positive = learned_rows(labels), labels.seen + 2 * labels.audited > 0
            matrix = forest.columns.matrix(batch, learn & (not labels.is_late), positive)
            if forest.trees.trees:
                rows = rows._replace(leaves=forest.trees.leaves(forest.rotation.widened(matrix)))
            if self._trace is not None:
                rows = rows._replace(leaf_parts=np.empty(batch.rows * stack.values.size))
            self._call(inputs, rows)
            if self._trace and forest.trees.trees:
                self._trace[-1] = _with_trees(self._trace[-1], forest, batch, rows)
            if learn.any():
                forest.window.call(matrix, rows.out[OUTPUTS:], learn)()
        else:
            self._call(inputs, rows)
        if self._trace and batch.vector_width:
            if are_resting:
                said = ExpertScores(np.empty((batch.rows, 0, 2)), np.empty((batch.rows, 0)))
            as_odds = np.tile([-1.0, 1.0], (batch.rows, 1))
            by_vectors = stack.experts.vector_parts(inputs, said, as_odds)
            self._trace[-1] = self._trace[-1].with_vectors(by_vectors)
        if are_resting:
            stack.experts.pass_over(inputs, _taught_rows(labels))
        else:
            teach_experts(stack, inputs, marks, said, labels, rows.out, _taught_rows(labels))
        return rows.out

    def process_row(self, dense: Floats, seen: int, audited: int, weight: float) -> Floats:
        if not weight:
            return RuleLearner.process_row(self, dense, seen, audited, weight)
        forest = self.forest
        if forest and forest.schedule.learned >= forest.schedule.fit_at:
            self.prepare_refit()
        out = RuleLearner.process_row(self, dense, seen, audited, weight)
        if self._held.add(seen, audited):
            self._row.source = None
        if forest:
            forest.schedule.learned += 1
            if forest.schedule.learned == self._next_stop:
                self._at_stop(forest)
        return out

    def _bind_row(self, dense: Floats, audited: int) -> SingleRow:
        row = super()._bind_row(dense, audited)
        if self.rule.stack.experts.is_awake:
            row.calls.insert(1, self._held.score)  # between the scaling and the stack
        return row

    def _row_calls(self, dense: Floats, row: SingleRow) -> list[partial[None]]:
        forest = self.forest
        self._next_stop = forest.schedule.next_stop() if forest else 0
        rows = self._held.bind(dense, row.rows)
        if not (forest and forest.schedule.is_recording):
            return self.rule.calls(dense.shape[1], rows)
        batch, width = Batch.from_dense(dense, np.zeros(0, np.uint64)), forest.columns.width
        matrix, wide = np.empty((1, width), np.float32), np.empty((1, AXES + width), np.float32)
        leaves = np.empty((1, forest.trees.trees), np.uint8)
        calls = [forest.columns.call(batch, row.learn, row.positive, matrix)]
        if forest.trees.trees:
            calls += [forest.rotation.call(matrix, wide), forest.trees.call(wide, leaves)]
        calls += self.rule.calls(dense.shape[1], rows._replace(leaves=leaves))
        return [*calls, forest.window.call(matrix, row.out[OUTPUTS:], row.learn)]

    def _at_stop(self, forest: BinaryTrees) -> None:
        """Install the fit that is ready, or look for a change of concept."""
        self._row.source = None
        if self._prepared:
            forest.install(self._prepared)
            self.rule.stack.set_forest(self._prepared.values)
            self._prepared = None
        elif forest.schedule.learned >= forest.schedule.look_at:
            forest.schedule.look(self.rule.age)

    def rows_before_refit(self) -> int:
        if not self.forest:
            return sys.maxsize
        if not self._prepared:
            return self.forest.schedule.rows_before_fit()
        after = replace(self.forest.schedule, learned=self.forest.schedule.learned + 1)
        after.plan(is_awake=bool(self._prepared.forest.trees))
        return 1 + after.rows_before_fit()

    def prepare_refit(self) -> None:
        if self.forest and self.forest.schedule.is_due and not self._prepared:
            self._prepared = self._fitted(self.forest)

    def _fitted(self, forest: BinaryTrees) -> ForestFit:
        rates = self.noise.working()
        is_wanted = self._mode == "on" or forest.is_worthwhile(rates, self.rule.stack.earned)
        return forest.fit(rates) if is_wanted else ForestFit.none()

    def vector_share(self) -> float:
        return self.rule.stack.experts.vector_share()

    def importance(self, spreads: Floats) -> Floats | None:
        """The trees' gains and the linear weights, as the answer relies on each."""
        linear = super().importance(spreads)
        trees = self.forest.importance() if self.forest else None
        if trees is None or linear is None:
            return linear if trees is None else trees
        share = 1 - min(max(self.rule.stack.linear_factor, 0.0), 1.0)
        mixed: Floats = (1 - share) * padded(linear, len(trees)) + share * padded(
            trees, len(linear)
        )
        return mixed

    def forest_report(self) -> ForestReport:
        """The forest, as the summary shows it."""
        forest = self.forest or BinaryTrees(self._seed)
        share = self.rule.stack.share if forest.trees.trees else 0.0
        return forest.columns.report(self._mode, forest.trees.trees, forest.refits, share)

    def state(self) -> State:
        self._held.hand_over()
        return super().state()

    def restore(self, state: State) -> None:
        self._held = HeldRows(self.rule.stack)
        self.forest = BinaryTrees(self._seed) if self.forest else None
        super().restore(state)
        if not self.forest:
            self.set_trees("off")
        self._forget_short_cuts()

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        for learner in self, *parts:
            learner._held.hand_over()
        super().merge(parts, alignments)
        self.rule.stack.experts.merge([part.rule.stack.experts for part in parts], alignments)
        if self.forest:
            self.forest.merge([part.forest for part in parts if part.forest], alignments)
        self._forget_short_cuts()


def _with_trees(
    linear: Contributions, forest: BinaryTrees, batch: Batch, rows: BinaryRows
) -> Contributions:
    """Add what the trees' splits on each feature gave. Those on absent fields stay in the base."""
    values = rows.leaf_parts.reshape(batch.rows, forest.trees.trees, LEAVES)
    by_column = forest.trees.contributions(rows.leaves, values, AXES + forest.columns.width)
    dense, entries = forest.columns.by_slot(batch, forest.rotation.narrowed(by_column))
    own, added = linear.parts, batch._replace(dense=dense, values=entries)
    parts = own._replace(dense=own.dense + dense, values=own.values + entries)
    return Contributions(parts, linear.base - row_sums(added))


def _taught_rows(labels: BinaryLabels) -> Flags:
    """The learned rows, and those whose lesson is taken back."""
    taught: Flags = ((labels.seen | labels.audited) != 0) & (labels.weight != 0)
    return taught
