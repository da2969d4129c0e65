"""A binary learner: prepared inputs, and the compiled update rule that runs on them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from struct import Struct
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from unflip.features.batch import Batch
from unflip.features.kernel import COMPONENTS
from unflip.learners.base import (
    TRACED_ROWS,
    BinaryLabels,
    Contributions,
    RegretTerms,
    Scored,
    row_sums,
)
from unflip.learners.linear.inputs import Preprocessor
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known
from unflip.state import Alignment, DeclaredState, Kept, Nested, State
from unflip_records.arrays import Bytes, Flags, Floats, Indices, Ints, Signs
from unflip_records.jit import bound

# Rows of the output matrix, in the order of the fields of `Scored`.
OUTPUTS = 6
SCORE, PROBABILITY, DOUBT, RHO_POS, RHO_NEG, ALPHA = range(OUTPUTS)
# Then what a later forest needs to know of a learned event. OWN_CHANCE is that of its label on a
# true positive, over the sum with that on a true negative. It is NaN unless audits have set it.
NOTES = 4
TAUGHT, OWN_CHANCE, WEIGHT, LINEAR_ODDS = range(OUTPUTS, OUTPUTS + NOTES)

_NO_PARTS = np.empty(0)


class BinaryRows(NamedTuple):
    """Prepared inputs, their labels, and the matrix for the answers."""

    dense: Floats
    starts: Ints
    slots: Indices
    values: Floats
    leaves: Bytes  # of each row in each tree, while a forest is at work
    expert_scores: Floats  # of each row, in log odds, while the stack has experts at work
    expert_weights: Floats  # filled in: the factor of each of those in the row's answer
    seen: Signs
    audited: Signs
    weights: Floats
    audit_weights: Floats
    is_late: bool
    out: Floats
    # Filled in unless they are empty: what each dense value adds to its row's score, followed by
    # what each sparse one adds, and by row what every leaf of every tree would add.
    parts: Floats
    leaf_parts: Floats

    @classmethod
    def of(cls, inputs: Batch, labels: BinaryLabels) -> Self:
        """With no forest and no further experts."""
        leaves, scores = np.empty((inputs.rows, 0), np.uint8), np.empty((inputs.rows, 0))
        known = labels.seen, labels.audited, labels.weight, labels.audit_weights(), labels.is_late
        out = np.empty((OUTPUTS + NOTES, inputs.rows))
        return cls._make((*inputs[:4], leaves, scores, scores, *known, out, _NO_PARTS, _NO_PARTS))


class SingleRow:
    """Arrays for one row, and compiled calls that are bound to them and to a learner's tables."""

    def __init__(self, width: int = 0) -> None:
        scaled = Batch.from_dense(np.zeros((1, width)), np.zeros(0, np.uint64))
        # The labels share one buffer, so that one call writes them all.
        buffer = np.zeros(12, np.int8)
        self.write = partial(Struct("dbb??").pack_into, buffer.data, 0)
        self.learn, self.positive = buffer[10:11].view(np.bool_), buffer[11:].view(np.bool_)
        labels = BinaryLabels(buffer[8:9], buffer[9:10], buffer[:8].view(np.float64))
        self.rows = BinaryRows.of(scaled, labels)
        self.out = self.rows.out
        self.source: Floats | None = None  # the row that `calls` read; None when they are stale
        self.takes_audits = False  # whether the tables that they are bound to can take one
        self.calls: list[Callable[[], None]] = []

    def bind(self, source: Floats, calls: list[partial[None]]) -> None:
        self.source, self.takes_audits = source, bool(self.rows.audited[0])
        self.calls = list(map(bound, calls))

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class UpdateRule(Protocol):
    """A compiled loop with its memory. In its tables the intercept comes first, then the slots."""

    tracker: FlipModel
    terms: RegretTerms

    def calls(self, slots: int, rows: BinaryRows) -> list[partial[None]]:
        """The compiled calls that score each row and learn from it, for tables of `slots`."""

    def retune(self, rates: Known, threshold: float | None) -> None: ...

    def weights(self, slots: int) -> Floats: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        """`places` says where each row of a part's tables lies in the merged ones."""


AnyRule = TypeVar("AnyRule", bound=UpdateRule)


def learned_rows(labels: BinaryLabels) -> Flags:
    """The rows that are learned from."""
    labelled: Flags = ((labels.seen | labels.audited) != 0) & (labels.weight > 0)
    return labelled


class RuleLearner(DeclaredState, Generic[AnyRule]):
    """The `BinaryLearner` behind every binary classifier."""

    inputs: Nested[Preprocessor]
    rule: Nested[AnyRule]
    _slots: Kept[int] = 0

    def __init__(self, inputs: Preprocessor, rule: AnyRule) -> None:
        self.inputs, self.rule = inputs, rule
        self._row = SingleRow()
        self._trace: list[Contributions] | None = None
        self.takes_single_rows = inputs.only_scales

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        self._row.source = None
        learn = learned_rows(labels) & (not labels.is_late)
        return self._run(self.inputs.prepare(batch, learn), labels)

    def _run(self, inputs: Batch, labels: BinaryLabels) -> Scored:
        return Scored(inputs, *self._call(inputs, BinaryRows.of(inputs, labels))[:OUTPUTS])

    def _call(self, inputs: Batch, rows: BinaryRows) -> Floats:
        self._slots = max(self._slots, len(inputs.keys))
        if self._trace is not None:
            rows = rows._replace(parts=np.zeros(inputs.dense.size + len(inputs.values)))
        for call in self.rule.calls(len(inputs.keys), rows):
            call()
        if self._trace is not None:
            dense, values = np.split(rows.parts, [inputs.dense.size])
            parts = inputs._replace(dense=dense.reshape(inputs.dense.shape), values=values)
            self._trace.append(Contributions(parts, rows.out[SCORE] - row_sums(parts)))
        return rows.out

    def process_row(self, dense: Floats, seen: int, audited: int, weight: float) -> Floats:
        """`process` for one dense row, if `takes_single_rows`. Gives the output matrix."""
        row = self._row
        if row.source is not dense or (audited and not row.takes_audits):
            row = self._bind_row(dense, audited)
        row.write(weight, seen, audited, weight > 0, (audited or seen) > 0)
        for call in row.calls:
            call()
        return row.out

    def _bind_row(self, dense: Floats, audited: int) -> SingleRow:
        width = dense.shape[1]
        if self._row.rows.dense.shape[1] != width:
            self._row = SingleRow(width)
        row, self._slots = self._row, max(self._slots, width)
        row.rows.audited[0] = audited
        scale = self.inputs.dense_call(dense, row.learn, row.rows.dense)
        row.bind(dense, [scale, *self._row_calls(dense, row)])
        return row

    def _row_calls(self, dense: Floats, row: SingleRow) -> list[partial[None]]:
        return self.rule.calls(dense.shape[1], row.rows)

    def rows_before_refit(self) -> int:
        """The rows that can be learned with no long pause. At 0, call `prepare_refit`."""
        return sys.maxsize

    def prepare_refit(self) -> None:
        """Do now the slow work that the next learned row needs. Others may predict meanwhile."""

    def start_afresh(self) -> None:
        """Begin a new stream with all that was learned."""
        self.noise.start_afresh()

    def retune(self, rates: Known, threshold: float | None) -> None:
        """Keep the weights, and go on with what `given_rates` and `threshold_of` return."""
        self._row.source = None
        self.rule.retune(rates, threshold)

    @property
    def noise(self) -> FlipModel:
        """The same object for the learner's whole life."""
        return self.rule.tracker

    def regret_terms(self) -> RegretTerms:
        return self.rule.terms

    def regret_bound(self) -> float | None:
        return None

    def weights(self) -> Floats | None:
        return None if self.inputs.kernel else self.rule.weights(self._slots)[1:]

    @contextmanager
    def trace(self) -> Iterator[list[Contributions]]:
        """Collect, for the rows that are processed meanwhile, each value's part of the score."""
        if self.inputs.kernel:
            raise ValueError("the rbf kernel mixes all fields, so none has a part of its own.")
        self._trace = []
        try:
            yield self._trace
        finally:
            self._trace = None

    def contributions(self, batch: Batch) -> Contributions:
        none = np.zeros(batch.rows, np.int8)
        unlabelled = BinaryLabels(none, none, np.zeros(batch.rows))
        with self.trace() as pieces:
            for start in range(0, batch.rows or 1, TRACED_ROWS):
                stop = min(start + TRACED_ROWS, batch.rows)
                self.process(batch.between(start, stop), unlabelled.take(slice(start, stop)))
        return Contributions.joined(pieces)

    def importance(self, spreads: Floats) -> Floats | None:
        """Each slot's share of the model, by its weight times its spread. None under a kernel."""
        if (weights := self.weights()) is None:
            return None
        sizes: Floats = np.abs(weights[: len(spreads)]) * spreads[: len(weights)]
        return sizes / max(float(sizes.sum()), 1e-300)

    def restore(self, state: State) -> None:
        self._row.source = None
        super().restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._row.source = None
        self.inputs.merge([part.inputs for part in parts], alignments)
        slots = [alignment.slots for alignment in alignments]
        if self.inputs.kernel:
            slots = [np.arange(COMPONENTS, dtype=np.int32)] * len(parts)
        places = [np.append(np.int32(0), own + 1) for own in slots]
        self._slots = max(self._slots, *(int(place.max()) for place in places))
        alike = [i for i, part in enumerate(parts) if part.inputs.agrees_with(self.inputs)]
        self.rule.merge([parts[i].rule for i in alike], [places[i] for i in alike])
