"""A binary learner: prepared inputs, and an update rule that runs on them."""

from collections.abc import Sequence
from functools import partial
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from unflip.features.batch import Batch
from unflip.features.kernel import COMPONENTS
from unflip.learners.base import BinaryLabels, RegretTerms, Scored
from unflip.learners.linear.inputs import Inputs
from unflip.learners.linear.outputs import OUTPUTS
from unflip.learners.linear.single import SingleRow
from unflip.noise.flips.model import FlipModel
from unflip.noise.rates import RateEstimate, Rates
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Indices, Ints, Signs

# The dense, starts, slots and values of a `Batch`, the three `BinaryLabels`, and the output matrix.
Arguments = tuple[Floats, Ints, Indices, Floats, Signs, Signs, Floats, Floats]


class Rule(Protocol):
    """A compiled loop with its memory. In its tables the intercept comes first, then the slots."""

    tracker: FlipModel
    terms: RegretTerms

    def calls(self, slots: int, arguments: Arguments) -> list[partial[None]]:
        """The compiled calls that score each row and learn from it, with room for `slots`."""

    def retune(self, rates: Rates | None, threshold: float | None) -> None: ...

    def weights(self, slots: int) -> Floats: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        """`places` says where each row of a part's tables lies in the merged ones."""


AnyRule = TypeVar("AnyRule", bound=Rule)


def labelled_rows(labels: BinaryLabels) -> Flags:
    """The rows that are learned from."""
    labelled: Flags = ((labels.seen | labels.audited) != 0) & (labels.weight > 0)
    return labelled


class RuleLearner(Generic[AnyRule]):
    """The `BinaryLearner` behind every binary classifier."""

    def __init__(self, inputs: Inputs, rule: AnyRule) -> None:
        self.inputs = inputs
        self.rule = rule
        self._slots = 0
        self._row = SingleRow()
        self.takes_single_rows = inputs.only_scales

    def process(self, batch: Batch, labels: BinaryLabels) -> Scored:
        self._row.source = None
        return self._run(self.inputs.prepare(batch, labelled_rows(labels)), labels)

    def _run(self, inputs: Batch, labels: BinaryLabels) -> Scored:
        out = np.empty((OUTPUTS, inputs.rows))
        self._slots = max(self._slots, len(inputs.keys))
        rows = inputs.dense, inputs.starts, inputs.slots, inputs.values
        for call in self.rule.calls(len(inputs.keys), (*rows, *labels, out)):
            call()
        return Scored(inputs, *out)

    def process_row(self, dense: Floats, seen: int, audited: int, weight: float) -> Floats:
        """`process` for one dense row, if `takes_single_rows`. Gives the output matrix."""
        row = self._row if self._row.source is dense else self._bind_row(dense)
        row.write(weight, seen, audited, weight > 0)
        for call in row.calls:
            call()
        return row.out

    def _bind_row(self, dense: Floats) -> SingleRow:
        width = dense.shape[1]
        if self._row.scaled.shape[1] != width:
            self._row = SingleRow(width)
        row, self._slots = self._row, max(self._slots, width)
        scale = self.inputs.scaler.dense_call(dense, row.learn, row.scaled)
        row.bind(dense, [scale, *self.rule.calls(width, row.arguments)])
        return row

    def retune(self, rates: Rates | None, threshold: float | None) -> None:
        """Keep the weights, and go on with what `given_rates` and `threshold_of` return."""
        self._row.source = None
        self.rule.retune(rates, threshold)

    @property
    def noise(self) -> FlipModel:
        """The same object for the learner's whole life."""
        return self.rule.tracker

    def rates(self) -> RateEstimate:
        return self.rule.tracker.now()

    def stream_rates(self) -> RateEstimate:
        return self.rule.tracker.over_stream()

    def regret_terms(self) -> RegretTerms:
        return self.rule.terms

    def regret_bound(self) -> float | None:
        return None

    def weights(self) -> Floats | None:
        return None if self.inputs.kernel else self.rule.weights(self._slots)[1:]

    def state(self) -> State:
        return {"inputs": self.inputs.state(), "rule": self.rule.state(), "slots": self._slots}

    def restore(self, state: State) -> None:
        self._row.source = None
        self.inputs.restore(state["inputs"])
        self.rule.restore(state["rule"])
        self._slots = int(state["slots"])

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
