"""Scored events with all that is needed to work out any linear model's loss on them."""

from typing import NamedTuple

import numpy as np

from unflip.features.batch import Batch, concatenate
from unflip.learners.linear.losses import unbiased_loss, unbiased_slope
from unflip.state import State
from unflip_records.arrays import Floats, Indices, Ints, Signs
from unflip_records.jit import compiled, vectorised
from unflip_records.jit.bits import prefetch, prefetch_row

_AHEAD = 48  # entries: far enough for a fetch from memory to arrive


class Targets(NamedTuple):
    """What defines each row's loss, and the score that the learner gave it."""

    label: Signs
    weight: Floats
    alpha: Floats
    rho_pos: Floats
    rho_neg: Floats
    score: Floats


class Examples(NamedTuple):
    """Inputs and their targets. Weights over them have one entry per slot."""

    dense: Floats
    starts: Ints
    slots: Indices
    values: Floats
    targets: Targets

    @classmethod
    def of(cls, inputs: Batch, targets: Targets) -> "Examples":
        return cls(inputs.dense, inputs.starts, inputs.slots, inputs.values, targets)

    @classmethod
    def joined(cls, blocks: list["Examples"]) -> "Examples":
        columns = zip(*(block.targets for block in blocks), strict=True)
        inputs = concatenate([block._as_batch() for block in blocks])
        return cls.of(inputs, Targets._make(map(np.concatenate, columns)))

    @classmethod
    def from_state(cls, state: State) -> "Examples":
        inputs = {name: np.array(state[name]) for name in ("dense", "starts", "slots", "values")}
        targets = Targets._make(np.array(state[name]) for name in Targets._fields)
        return cls(**inputs, targets=targets)

    def state(self) -> State:
        inputs = self._asdict()
        targets: Targets = inputs.pop("targets")
        return {**inputs, **targets._asdict()}

    @property
    def rows(self) -> int:
        return len(self.dense)

    @property
    def size(self) -> int:
        """The number of feature values held."""
        return self.dense.size + len(self.values)

    @property
    def slot_count(self) -> int:
        return max(int(self.dense.shape[1]), int(self.slots.max(initial=-1)) + 1)

    def take(self, rows: Ints) -> "Examples":
        targets = Targets._make(column[rows] for column in self.targets)
        return self.of(self._as_batch().take(rows), targets)

    def between(self, start: int, stop: int) -> "Examples":
        """A view of consecutive rows."""
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        targets = Targets._make(column[start:stop] for column in self.targets)
        sparse = starts - starts[0], self.slots[entries], self.values[entries]
        return Examples(self.dense[start:stop], *sparse, targets)

    def compacted(self) -> "Examples":
        """The same rows with their slots renumbered so that none is unused."""
        _, ranks = np.unique(self.slots, return_inverse=True)
        return self._replace(slots=(self.dense.shape[1] + ranks).astype(np.int32))

    def scores(self, weights: Floats, intercept: float) -> Floats:
        scores = np.full(self.rows, intercept)
        _add_products(self.dense, self.starts, self.slots, self.values, weights, scores)
        return scores

    def losses(self, loss: int, scores: Floats) -> Floats:
        """Each row's unbiased loss at these scores, times its weight."""
        losses = np.empty(self.rows)
        _fill_losses(loss, self.targets, scores, losses)
        return losses

    def slopes(self, loss: int, scores: Floats) -> Floats:
        """The derivatives of `losses`."""
        slopes = np.empty(self.rows)
        _fill_slopes(loss, self.targets, scores, slopes)
        return slopes

    def add_rows(self, factors: Floats, total: Floats) -> None:
        """Add each row times its factor to `total`, strictly in order."""
        _add_rows(self.dense, self.starts, self.slots, self.values, factors, total)

    def _as_batch(self) -> Batch:
        unused = np.zeros(len(self.values), np.bool_), np.empty(0, np.uint64)
        return Batch(self.dense, self.starts, self.slots, self.values, *unused)


@compiled
def _fill_losses(loss: int, targets: Targets, scores: Floats, losses: Floats) -> None:
    label, weight, alpha, rho_pos, rho_neg, _ = targets
    for row in range(len(scores)):
        losses[row] = weight[row] * unbiased_loss(
            loss, scores[row], float(label[row]), alpha[row], rho_pos[row], rho_neg[row]
        )


@compiled
def _fill_slopes(loss: int, targets: Targets, scores: Floats, slopes: Floats) -> None:
    label, weight, alpha, rho_pos, rho_neg, _ = targets
    for row in range(len(scores)):
        slopes[row] = weight[row] * unbiased_slope(
            loss, scores[row], float(label[row]), alpha[row], rho_pos[row], rho_neg[row]
        )


@vectorised
def _add_products(
    dense: Floats, starts: Ints, slots: Indices, values: Floats, weights: Floats, scores: Floats
) -> None:
    for row in range(len(dense)):
        product = 0.0
        for slot in range(dense.shape[1]):
            product += weights[slot] * dense[row, slot]
        for entry in range(starts[row], starts[row + 1]):
            product += weights[slots[entry]] * values[entry]
        scores[row] += product


@compiled
def _add_rows(
    dense: Floats, starts: Ints, slots: Indices, values: Floats, factors: Floats, total: Floats
) -> None:
    for row in range(len(dense)):
        factor = factors[row]
        prefetch_row(dense, row)
        for slot in range(dense.shape[1]):
            total[slot] += factor * dense[row, slot]
        for entry in range(starts[row], starts[row + 1]):
            prefetch(total, slots[np.uint64(min(entry + _AHEAD, len(slots) - 1))])
            total[np.uint64(slots[np.uint64(entry)])] += factor * values[np.uint64(entry)]
