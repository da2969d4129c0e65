"""The default binary learner: linear experts, and a forest that works while it earns its cost."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels, Scored
from unflip.learners.linear.experts import Experts
from unflip.learners.linear.inputs import Inputs
from unflip.learners.linear.outputs import NO_LEAVES, NOTES, OUTPUTS, Rows
from unflip.learners.linear.rule import RuleLearner, labelled_rows
from unflip.learners.linear.single import SingleRow
from unflip.learners.trees.columns import Columns
from unflip.learners.trees.forest import Forest
from unflip.learners.trees.refitting import Fit, Refit
from unflip.learners.trees.rotation import AXES, Rotation
from unflip.learners.trees.schedule import TRIAL_ROWS, Schedule
from unflip.learners.trees.window import Window
from unflip.rates import Known
from unflip.state import Alignment, State
from unflip.summary.forest import ForestReport
from unflip_records.arrays import Floats

MODES = ("auto", "on", "off")


class ForestLearner(RuleLearner[Experts]):
    def __init__(self, inputs: Inputs, rule: Experts, mode: str, seed: int) -> None:
        super().__init__(inputs, rule)
        self._mode, self._seed = "off", seed % 2**64
        self._clear()
        self.set_trees(mode)

    def set_trees(self, mode: str) -> None:
        """Go on in this mode. "off" forgets the forest."""
        if not (isinstance(mode, str) and mode in MODES):
            raise ValueError(f"unknown trees {mode!r}: choose auto, on or off.")
        if mode == "off":
            self._clear()
        if mode == "on" and self._mode == "auto" and not self._schedule.is_awake:
            self._schedule.fit_at = self._schedule.learned + Schedule.fit_at
        self._mode = mode
        self._forget_short_cuts()

    def _clear(self) -> None:
        self._columns, self._window, self._schedule = Columns(), Window(NOTES), Schedule()
        self._refits = 0
        self._take_up(Fit.none())

    def _take_up(self, fit: Fit) -> None:
        self._rotation, self._forest = fit.rotation, fit.forest
        self.rule.stack.take_up(fit.values)

    def _forget_short_cuts(self) -> None:
        """A single row has no keys, so a batch must first show its columns."""
        self._row.source = None
        self._prepared: Fit | None = None
        self.takes_single_rows = self.inputs.only_scales and self._mode == "off"

    def retune(self, rates: Known, threshold: float | None) -> None:
        super().retune(rates, threshold)
        self._forget_short_cuts()

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        if self._mode == "off":
            return super().process(batch, labels)
        self._row.source, learn = None, labelled_rows(labels)
        self._columns.make_room(batch)
        self.takes_single_rows = self.inputs.only_scales and batch.dense.shape[1] > 0
        counted = learn & (not labels.is_late)
        inputs = self.inputs.prepare(batch, counted)
        outs: list[Floats] = []
        start, schedule = 0, self._schedule
        while not outs or start < batch.rows:
            room = schedule.next_stop() - schedule.learned
            count, stop = int(np.count_nonzero(counted[start:])), batch.rows
            if count >= room:
                count, stop = room, start + int(np.flatnonzero(counted[start:])[room - 1]) + 1
            if count and schedule.is_due:
                self.prepare_refit()
            if stop - start == batch.rows:
                outs.append(self._run_stretch(batch, inputs, labels))
            else:
                stretch = batch.between(start, stop), inputs.between(start, stop)
                outs.append(self._run_stretch(*stretch, labels.take(slice(start, stop))))
            schedule.learned, start = schedule.learned + count, stop
            if count == room:
                self._arrive()
        if labels.is_late and learn.any():
            self._prepared = None
        return Scored(inputs, *(np.hstack(outs) if len(outs) > 1 else outs[0])[:OUTPUTS])

    def _run_stretch(self, batch: Batch, inputs: Batch, labels: BinaryLabels) -> Floats:
        """Rows between two stops of the schedule."""
        if not self._schedule.is_recording:
            return self._call(inputs, Rows.of(inputs, labels))
        learn, positive = labelled_rows(labels), labels.seen + 2 * labels.audited > 0
        matrix = self._columns.matrix(batch, learn & (not labels.is_late), positive)
        leaves = NO_LEAVES
        if self._forest.trees:
            leaves = self._forest.leaves(self._rotation.widened(matrix))
        out = self._call(inputs, Rows.of(inputs, labels, leaves))
        if learn.any():
            self._window.call(matrix, out[OUTPUTS:], learn)()
        return out

    def process_row(self, dense: Floats, seen: int, audited: int, weight: float) -> Floats:
        if not weight or self._mode == "off":
            return RuleLearner.process_row(self, dense, seen, audited, weight)
        schedule = self._schedule
        if schedule.learned >= schedule.fit_at:
            self.prepare_refit()
        out = RuleLearner.process_row(self, dense, seen, audited, weight)
        schedule.learned += 1
        if schedule.learned == self._next_stop:
            self._arrive()
        return out

    def _row_calls(self, dense: Floats, row: SingleRow) -> list[partial[None]]:
        self._next_stop = self._schedule.next_stop()
        if self._mode == "off" or not self._schedule.is_recording:
            return super()._row_calls(dense, row)
        batch, width = Batch.from_dense(dense, np.zeros(0, np.uint64)), self._columns.width
        matrix, wide = np.empty((1, width), np.float32), np.empty((1, AXES + width), np.float32)
        leaves = np.empty((1, self._forest.trees), np.uint8)
        calls = [self._columns.call(batch, row.learn, row.positive, matrix)]
        if self._forest.trees:
            calls += [self._rotation.call(matrix, wide), self._forest.call(wide, leaves)]
        calls += self.rule.calls(dense.shape[1], row.rows._replace(leaves=leaves))
        return [*calls, self._window.call(matrix, row.out[OUTPUTS:], row.learn)]

    def _arrive(self) -> None:
        """At a stop of the schedule."""
        schedule, self._row.source = self._schedule, None
        if self._prepared:
            self._take_up(self._prepared)
            self._refits += bool(self._forest.trees)
            schedule.plan(is_awake=bool(self._forest.trees))
            self._prepared = None
            if not schedule.is_recording:
                self._window.keep_latest(0)
        elif schedule.learned >= schedule.look_at:
            schedule.look(self.rule.age)

    def rows_before_refit(self) -> int:
        if self._mode == "off":
            return sys.maxsize
        if not self._prepared:
            return self._schedule.rows_before_fit()
        after = replace(self._schedule, learned=self._schedule.learned + 1)
        after.plan(is_awake=bool(self._prepared.forest.trees))
        return 1 + after.rows_before_fit()

    def prepare_refit(self) -> None:
        if self._mode != "off" and self._schedule.is_due and not self._prepared:
            self._prepared = self._fitted()

    def _fitted(self) -> Fit:
        refit = Refit(self._columns, self._window, self._schedule, self.noise.working(), self._seed)
        is_wanted = self._mode == "on" or refit.is_worthwhile(self.rule.stack.earned)
        return refit.fit() if is_wanted else Fit.none()

    def contributions(self, batch: Batch) -> tuple[Batch, Floats]:
        parts, base = super().contributions(batch)
        if not self._forest.trees:
            return parts, base
        never = np.zeros(batch.rows, np.bool_)
        wide = self._rotation.widened(self._columns.matrix(batch, never, never))
        leaves, credit = self._forest.leaves(wide), np.zeros(wide.shape)
        for factors, values in self.rule.stack.leaf_terms(leaves):
            own, constant = self._forest.contributions(leaves, values, wide.shape[1])
            credit += factors[:, None] * own
            base += factors * constant
        dense, values, absent = self._columns.by_slot(batch, self._rotation.narrowed(credit))
        parts = parts._replace(dense=parts.dense + dense, values=parts.values + values)
        return parts, base + absent

    def importance(self, spreads: Floats) -> Floats | None:
        """The trees' gains and the linear weights, as the answer relies on each."""
        linear = super().importance(spreads)
        gains = self._rotation.narrowed(self._forest.importance(AXES + self._columns.width))
        if not gains.any():
            return linear
        trees = self._columns.spread(gains / gains.sum())
        if linear is None:
            return trees
        share = 1 - min(max(self.rule.stack.linear_terms()[0], 0.0), 1.0)
        size = max(len(linear), len(trees))
        linear, trees = (np.pad(part, (0, size - len(part))) for part in (linear, trees))
        return (1 - share) * linear + share * trees

    def forest_report(self) -> ForestReport:
        return ForestReport(
            mode=self._mode,
            awake=bool(self._forest.trees),
            trees=self._forest.trees,
            refits=self._refits,
            share=self.rule.stack.share,
            columns=self._columns.width,
            columns_left_out=self._columns.left_out,
        )

    def _forest_state(self) -> State:
        return {
            "schedule": asdict(self._schedule),
            "refits": self._refits,
            "columns": self._columns.state(),
            "window": self._window.state(),
            "rotation": self._rotation.state(),
            "trees": self._forest.state(),
        }

    def state(self) -> State:
        return {**super().state(), "forest": None if self._mode == "off" else self._forest_state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._forget_short_cuts()
        if self._mode == "off" or not (forest := state["forest"]):
            self._clear()
            return
        self._schedule, self._refits = Schedule(**forest["schedule"]), int(forest["refits"])
        self._columns.restore(forest["columns"])
        self._window.restore(forest["window"])
        self._rotation = Rotation.restored(forest["rotation"])
        self._forest = Forest.restored(forest["trees"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The first part's forest stands until the next refit, which sees the rows of all."""
        super().merge(parts, alignments)
        self._forget_short_cuts()
        if self._mode == "off":
            return
        first, places = parts[0], [alignment.slots for alignment in alignments]
        gains = [part._schedule.learned - self._schedule.learned for part in parts]
        columns = self._columns.merge([part._columns for part in parts], places)
        self._window.merge([part._window for part in parts], gains, columns)
        self._rotation, self._forest, self._refits = first._rotation, first._forest, first._refits
        schedule = replace(first._schedule, learned=self._schedule.learned + sum(gains))
        if not len(self._window) and schedule.is_due:  # no part got far enough to record for it
            schedule.fit_at = schedule.learned + TRIAL_ROWS
        schedule.look_at = max(schedule.look_at, schedule.learned + 1)
        self._schedule = schedule
