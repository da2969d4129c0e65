"""The linear model for a moderate number of features: FISTA on sums over the stream."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import (
    LinearModel,
    label_spread,
    padded,
    slots_used,
)
from unflip.learners.nmld.merging import Past, add_aligned, merged_shape
from unflip.learners.nmld.regression import Penalty, fista
from unflip.learners.nmld.settings import Settings
from unflip.learners.nmld.sums import Sums
from unflip.state import Alignment, State
from unflip_records.arrays import Floats

# A mini-batch moves the solution by about its share of the rows, and gets FISTA steps to match.
_FEWEST_STEPS, _MOST_STEPS, _STEPS_PER_SHARE = 2, 5, 45
_STEPS_PER_MERGE = 30


class NarrowModel(LinearModel):
    """Stays close to the batch solution, at the price of a features × features matrix."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.sums = Sums.empty()
        self._lipschitz = 1.0

    def learn(self, batch: Batch, targets: Floats, kept: float) -> None:
        """Fade the past to the share `kept`, and take in one mini-batch."""
        self.slots = max(self.slots, slots_used(batch))
        self.sums = self.sums.faded(kept, self.slots, targets.shape[1])
        self.sums.add(batch, targets)
        self.rows = kept * self.rows + batch.rows
        self.weights = padded(self.weights, *self.sums.cross.shape)
        steps = int(_STEPS_PER_SHARE * batch.rows / self.rows)
        self._solve(min(max(steps, _FEWEST_STEPS), _MOST_STEPS))

    def loss(self) -> float:
        """Half the squared error of the present weights over all the rows in the sums."""
        gram, cross, features, targets = self.sums
        linear = np.vdot(self.weights, gram @ self.weights - 2 * cross)
        offset = self.rows * self.intercept + 2 * (features[:, 0] @ self.weights - targets[:, 0])
        return float(targets[:, 1].sum() + linear + self.intercept @ offset) / 2

    def state(self) -> State:
        return {
            "weights": self.weights,
            "intercept": self.intercept,
            "sums": self.sums._asdict(),
            "rows": self.rows,
            "lipschitz": self._lipschitz,
        }

    def restore(self, state: State) -> None:
        self.weights, self.intercept = np.array(state["weights"]), np.array(state["intercept"])
        self.sums = Sums(*(np.array(state["sums"][name]) for name in Sums._fields))
        self.slots, self.rows = len(self.weights), state["rows"]
        self._lipschitz = state["lipschitz"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Past) -> None:
        """Add up the sums, and solve from the parts' mean weights."""
        shape = merged_shape(parts, alignments)
        sums = self.sums.faded(past.own_share, *shape)
        self.slots, self.weights = shape[0], np.zeros(shape)
        rows = sum(part.rows for part in parts)
        for part, (slots, labels) in zip(parts, alignments, strict=True):
            add_aligned(sums.gram, part.sums.gram, slots, slots)
            add_aligned(sums.cross, part.sums.cross, slots, labels)
            add_aligned(sums.features, part.sums.features, slots)
            add_aligned(sums.targets, part.sums.targets, labels)
            add_aligned(self.weights, part.weights * (part.rows / rows), slots, labels)
        self.sums, self.rows = sums, past.own_share * self.rows + rows
        self._lipschitz = max(part._lipschitz for part in parts)
        self._solve(_STEPS_PER_MERGE)

    def _solve(self, steps: int) -> None:
        gram, cross, features, targets = self.sums
        totals = features[:, :1]
        mean, target_mean = totals[:, 0] / self.rows, targets[:, 0] / self.rows
        penalty = Penalty.sized(
            self.settings, self.rows, features.T, label_spread(targets, self.rows)
        )
        self.weights, self._lipschitz = fista(
            # The Gram matrix is symmetric, and BLAS is faster with the thin factor first.
            lambda weights: (weights.T @ gram).T - totals * (mean @ weights),
            cross - totals * target_mean,
            penalty,
            self.weights,
            max(0.8 * self._lipschitz, 1.0),  # it falls as chance correlations fade
            steps,
        )
        self.intercept = target_mean - mean @ self.weights
