"""How the binary learner asks its further experts and teaches them, in runs or row by row."""

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels
from unflip.learners.experts import ExpertRows, ExpertScores, marks_of
from unflip.learners.linear.rule import DOUBT, PROBABILITY, WEIGHT, BinaryRows
from unflip.learners.linear.stack import BinaryStack
from unflip_records.arrays import Flags, Floats, Hashes

_NO_KEYS = np.zeros(0, np.uint64)


def log_odds(said: ExpertScores) -> Floats:
    """[row, score]"""
    return said.scores[..., 1] - said.scores[..., 0]


def teach_experts(
    stack: BinaryStack,
    inputs: Batch,
    marks: Hashes,
    said: ExpertScores,
    labels: BinaryLabels,
    out: Floats,
    taught: Flags,
) -> None:
    """Hand on the `taught` rows, of which the learner's loop made `out`."""
    if not taught.any():
        return
    by_label = np.where(labels.seen > 0, 1 - out[DOUBT], out[DOUBT])
    truth = np.where(labels.audited != 0, labels.audited > 0, by_label)
    predicted, truth = (np.column_stack([1 - it, it]) for it in (out[PROBABILITY], truth))
    is_repeat = np.full(inputs.rows, labels.is_late)
    is_corrected = labels.seen * labels.audited < 0
    rows = ExpertRows(inputs, marks, predicted, truth, out[WEIGHT], is_repeat, is_corrected)
    stack.leave_out(stack.experts.learn(rows, said, taught))


class HeldRows:
    """Rows that were learned one by one, and that the experts get together when one is due."""

    def __init__(self, stack: BinaryStack) -> None:
        self._stack, self._count, self._due = stack, 0, 0
        self._rows: list[list[Floats]] = []  # none while the experts rest

    def bind(self, raw: Floats, rows: BinaryRows) -> BinaryRows:
        """Watch the arrays of a single row. Gives them with room for the experts' scores."""
        self.hand_over()
        experts = self._stack.experts
        self._due, self._are_resting = (
            experts.rows_to_stop(),
            experts.are_resting(has_vectors=False),
        )
        scores = len(experts.prior_weights) * experts.is_awake
        self._said = ExpertScores(np.zeros((1, scores, 2)), np.zeros((1, scores)))
        self._raw, self._scaled = (Batch.from_dense(it, _NO_KEYS) for it in (raw, rows.dense))
        self._out, self._odds, self._scored = rows.out, np.zeros((1, scores)), b""
        return rows._replace(expert_scores=self._odds, expert_weights=self._said.weights)

    def score(self) -> None:
        """A row that is predicted and then learned is scored once."""
        if (row := self._raw.dense.tobytes()) != self._scored or not row:
            said = self._stack.experts.score(self._scaled, marks_of(self._raw), 2)
            self._said.scores[:], self._odds[:], self._scored = said.scores, log_odds(said), row

    def add(self, seen: int, audited: int) -> bool:
        """Hold the row that was just learned. Gives whether the arrays must be bound again."""
        self._count += 1
        if not self._are_resting:
            arrays = self._raw.dense, self._scaled.dense, self._out.T, *self._said
            self._rows.append([np.array([[seen, audited]], np.int8), *(it.copy() for it in arrays)])
            self._scored = b""
        if is_due := self._count == self._due:
            self.hand_over()
        return is_due

    def hand_over(self) -> None:
        if not self._count:
            return
        taught = np.ones(self._count, np.bool_)
        if self._rows:
            signs, raw, scaled, out, *said = map(np.concatenate, zip(*self._rows, strict=True))
            inputs, marks = (
                Batch.from_dense(scaled, _NO_KEYS),
                marks_of(Batch.from_dense(raw, _NO_KEYS)),
            )
            labels = BinaryLabels(signs[:, 0], signs[:, 1], out[:, WEIGHT])
            teach_experts(self._stack, inputs, marks, ExpertScores(*said), labels, out.T, taught)
        else:
            self._stack.experts.pass_over(self._raw, taught)
        self._due, self._count, self._rows = self._due - self._count, 0, []
