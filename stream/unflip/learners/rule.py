"""A binary learner: prepared inputs, and an update rule that runs on them."""

from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from unflip.features.batch import Batch
from unflip.features.kernel import COMPONENTS
from unflip.learners.base import Labels, RegretTerms, Scored
from unflip.learners.inputs import Inputs
from unflip.learners.outputs import OUTPUTS
from unflip.noise.estimation.tracker import RateTracker
from unflip.noise.rates import RateEstimate
from unflip.state import Alignment, State
from unflip_records.arrays import Floats, Indices, Ints, Signs

# The dense, starts, slots and values of a `Batch`, the three `Labels`, and the output matrix.
Arguments = tuple[Floats, Ints, Indices, Floats, Signs, Signs, Floats, Floats]


class Rule(Protocol):
    """A compiled loop with its memory. In its tables the intercept comes first, then the slots."""

    tracker: RateTracker
    terms: RegretTerms

    def run(self, slots: int, arguments: Arguments) -> None:
        """Score each row and then learn from it. The rows use slots below `slots`."""

    def weights(self, slots: int) -> Floats: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        """`places` says where each row of a part's tables lies in the merged ones."""


AnyRule = TypeVar("AnyRule", bound=Rule)


class _OneRow:
    """Arrays for a single dense row, which would cost more to allocate than to learn from."""

    def __init__(self, width: int) -> None:
        self.width = width
        batch = Batch.from_dense(np.zeros((1, width)), np.zeros(0, np.uint64))
        self.dense = batch.dense
        self.learn = np.zeros(1, np.bool_)
        self.labels = Labels(np.zeros(1, np.int8), np.zeros(1, np.int8), np.zeros(1))
        self.out = np.zeros((OUTPUTS, 1))
        sparse = batch.starts, batch.slots, batch.values
        self.arguments: Arguments = (self.dense, *sparse, *self.labels, self.out)


class RuleLearner(Generic[AnyRule]):
    """The `BinaryLearner` behind every binary classifier."""

    def __init__(self, inputs: Inputs, rule: AnyRule) -> None:
        self.inputs = inputs
        self.rule = rule
        self._slots = 0
        self._row = _OneRow(0)
        self.takes_single_rows = inputs.only_scales

    def process(self, batch: Batch, labels: Labels) -> Scored:
        learn = ((labels.seen | labels.audited) != 0) & (labels.weight > 0)
        return self._run(self.inputs.prepare(batch, learn), labels)

    def _run(self, inputs: Batch, labels: Labels) -> Scored:
        out = np.empty((OUTPUTS, inputs.rows))
        self._slots = max(self._slots, len(inputs.keys))
        rows = inputs.dense, inputs.starts, inputs.slots, inputs.values
        self.rule.run(len(inputs.keys), (*rows, *labels, out))
        return Scored(inputs, *out)

    def process_row(self, dense: Floats, seen: int, audited: int, weight: float) -> Floats:
        """`process` for one dense row, if `takes_single_rows`. Gives the output matrix."""
        row = self._row
        if row.width != dense.shape[1]:
            row = self._row = _OneRow(dense.shape[1])
            self._slots = max(self._slots, row.width)
        row.labels.seen[0], row.labels.audited[0], row.labels.weight[0] = seen, audited, weight
        row.learn[0] = weight > 0
        self.inputs.scaler.scale_dense(dense, row.learn, row.dense)
        self.rule.run(row.width, row.arguments)
        return row.out

    def rates(self) -> RateEstimate:
        return self.rule.tracker.now()

    def stream_rates(self) -> RateEstimate:
        return self.rule.tracker.over_stream()

    def regret_terms(self) -> RegretTerms:
        return self.rule.terms

    def regret_bound(self) -> float | None:
        return None

    def weights(self) -> Floats | None:
        return None if self.inputs.kernel else self.rule.weights(self._slots)

    def state(self) -> State:
        return {"inputs": self.inputs.state(), "rule": self.rule.state(), "slots": self._slots}

    def restore(self, state: State) -> None:
        self.inputs.restore(state["inputs"])
        self.rule.restore(state["rule"])
        self._slots = int(state["slots"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.inputs.merge([part.inputs for part in parts], alignments)
        slots = [alignment.slots for alignment in alignments]
        if self.inputs.kernel:
            slots = [np.arange(COMPONENTS, dtype=np.int32)] * len(parts)
        places = [np.append(np.int32(0), own + 1) for own in slots]
        self._slots = max(self._slots, *(int(place.max()) for place in places))
        self.rule.merge([part.rule for part in parts], places)
