"""The linear model for wide sparse input: adaptive proximal steps on the non-zeros."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import (
    LinearModel,
    add_weights,
    as_sparse,
    label_powers,
    label_spread,
    padded,
    slots_used,
)
from unflip.learners.nmld.merging import Past, add_aligned, merged_shape
from unflip.learners.nmld.narrow import NarrowModel
from unflip.learners.nmld.settings import Settings
from unflip.state import Alignment, State, grown
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled

_PRIOR = 2.0  # the evidence that a new feature starts with, in ridge penalties
MOST_WEIGHTS = 1 << 26  # 512 MiB


def most_slots(labels: int) -> int:
    """The features that get weights. They are the first to appear, and so mostly the commonest."""
    return MOST_WEIGHTS // max(labels, 1)


def within(batch: Batch, slots: int) -> Batch:
    """Without the sparse entries from this slot on."""
    kept = batch.slots < slots
    if kept.all():
        return batch
    starts = np.append(0, np.cumsum(kept))[batch.starts]
    sparse = batch.slots[kept], batch.values[kept], batch.measured[kept]
    return Batch(batch.dense, starts, *sparse, batch.keys)


@compiled
def _learn_rows(
    weights: Floats,
    intercept: Floats,
    evidence: Floats,
    prior: float,
    rows_before: float,
    lasso: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    errors: Floats,
) -> None:
    """A Kalman step per row, with a diagonal covariance. `errors` comes in as minus the targets."""
    for row in range(len(errors)):
        error = errors[row]
        intercept_step = 1.0 / (1.0 + rows_before + row)
        leverage = intercept_step
        for entry in range(starts[row], starts[row + 1]):
            add_weights(error, weights, slots[entry], values[entry])
            leverage += values[entry] ** 2 / (prior + evidence[slots[entry]])
        for label in range(len(error)):
            # Dividing by the leverage keeps a step from overshooting, however long the row.
            error[label] = (error[label] + intercept[label]) / (1.0 + leverage)
            intercept[label] -= intercept_step * error[label]
        for entry in range(starts[row], starts[row + 1]):
            slot, value = slots[entry], values[entry]
            before = evidence[slot]
            evidence[slot] += value * value
            step = 1.0 / (prior + before)
            # The batch penalty grows as the root of the evidence: this row pays its increase.
            shrinkage = step * (math.sqrt(evidence[slot]) - math.sqrt(before)) / (1.0 + leverage)
            for label in range(len(error)):
                moved = weights[slot, label] - step * value * error[label]
                threshold = shrinkage * lasso[label]
                weights[slot, label] = moved - min(max(moved, -threshold), threshold)


class WideModel(LinearModel):
    """Time per row follows its non-zeros, and memory is features × labels, up to a cap."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self._evidence = np.zeros(0)  # per slot, the sum of squared values
        self._totals = np.zeros(0)  # per slot, the sum of values
        self._targets = np.zeros((0, 2))  # per label, the sums of its first two powers

    @classmethod
    def continuing(cls, model: "NarrowModel | WideModel") -> "WideModel":
        """A wide model that knows what `model` knows."""
        if isinstance(model, WideModel):
            return model
        wide = cls(model.settings)
        totals, evidence = model.sums.features[:, :2].T
        sums = {"totals": totals, "evidence": evidence, "targets": model.sums.targets}
        wide.restore(model.state() | sums)
        return wide

    def learn(self, batch: Batch, targets: Floats, kept: float) -> None:
        """Fade the past to the share `kept`, and take in one mini-batch."""
        self._make_room(slots_used(batch), targets.shape[1])
        starts, slots, values = as_sparse(within(batch, self.slots))
        self._evidence *= kept
        self._totals *= kept
        np.add.at(self._totals, slots, values)
        self._targets = kept * self._targets + label_powers(targets)
        rows_before = kept * self.rows
        self.rows = rows_before + batch.rows
        squared_row_length = (self._evidence[: self.slots].sum() + values @ values) / self.rows
        prior = max(_PRIOR * self.settings.ridge * squared_row_length, 1.0)
        lasso = self.settings.lasso * label_spread(self._targets, self.rows)
        tables = self.weights, self.intercept, self._evidence
        _learn_rows(*tables, prior, rows_before, lasso, starts, slots, values, -targets)

    def state(self) -> State:
        return {
            "weights": self.weights[: self.slots],
            "intercept": self.intercept,
            "evidence": self._evidence[: self.slots],
            "totals": self._totals[: self.slots],
            "targets": self._targets,
            "rows": self.rows,
        }

    def restore(self, state: State) -> None:
        self.weights, self.intercept = np.array(state["weights"]), np.array(state["intercept"])
        self._evidence, self._targets = np.array(state["evidence"]), np.array(state["targets"])
        self._totals = np.array(state["totals"])
        self.slots, self.rows = len(self.weights), state["rows"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Past) -> None:
        """Add up what the parts gained. Each slot's weights count by the evidence gained for it."""
        self._make_room(*merged_shape(parts, alignments))
        changes, gained = np.zeros_like(self.weights), np.zeros_like(self._evidence)
        self._totals *= past.own_share
        self._targets *= past.own_share
        self.rows = past.own_share * self.rows + sum(part.rows for part in parts)
        for part, (slots, labels), kept in zip(parts, alignments, past.in_parts, strict=True):
            own = np.flatnonzero(slots[: part.slots] < self.slots)
            slots, labels = slots[own], labels[: part.labels]
            gain = np.maximum(part._evidence[own] - kept * self._evidence[slots], 0.0)
            change = part.weights[own] - self.weights[np.ix_(slots, labels)]
            add_aligned(changes, change * gain[:, None], slots, labels)
            add_aligned(gained, gain, slots)
            add_aligned(self._totals, part._totals[own], slots)
            add_aligned(self._targets, part._targets, labels)
        self.weights += changes / np.maximum(gained, 1e-300)[:, None]
        self._evidence = past.in_whole * self._evidence + gained
        # No worker's intercept suits the mixed weights. This one makes the mean score right.
        explained = self._totals[: self.slots] @ self.weights[: self.slots]
        self.intercept = (self._targets[:, 0] - explained) / self.rows

    def _make_room(self, slots: int, labels: int) -> None:
        # A stored model may be past the cap. It keeps what it has until a label is added.
        most = max(most_slots(labels), self.slots if labels <= self.labels else 0)
        self.slots = min(max(self.slots, slots), most)
        self._evidence = grown(self._evidence, self.slots)[:most]
        self._totals = grown(self._totals, self.slots)[:most]
        self.weights = padded(self.weights[:most], len(self._evidence), labels)
        self.intercept = padded(self.intercept, labels)
        self._targets = padded(self._targets, labels)
