"""What the two streaming linear models share: the weights, and scoring with them."""

import numpy as np

from unflip.features.batch import Batch
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled, inlined


@inlined
def add_weights(total: Floats, weights: Floats, slot: int, value: float) -> None:
    """Add one feature's share of each label's score."""
    if value != 0.0 and slot < len(weights):
        for label in range(weights.shape[1]):
            total[label] += value * weights[slot, label]


@compiled
def _add_scores(
    weights: Floats, dense: Floats, starts: Ints, slots: Indices, values: Floats, scores: Floats
) -> None:
    # Not BLAS, whose rounding depends on how many rows come together.
    for row in range(len(scores)):
        total = scores[row]
        for slot in range(dense.shape[1]):
            add_weights(total, weights, slot, dense[row, slot])
        for entry in range(starts[row], starts[row + 1]):
            add_weights(total, weights, slots[entry], values[entry])


class LinearModel:
    """Weights by slot and label, and an intercept.

    It is fitted to the labels plus 1. A label that has not yet appeared was then 0 in every row so
    far, like a feature that has not, and every table grows by zeros.
    """

    def __init__(self) -> None:
        self.slots = 0  # in use: the weights may have room for more
        self.rows = 0.0  # learned so far, less what has been forgotten
        self.weights: Floats = np.zeros((0, 0))
        self.intercept: Floats = np.zeros(0)

    @property
    def labels(self) -> int:
        return len(self.intercept)

    def scores(self, batch: Batch, labels: int) -> Floats:
        """On the scale of ±1. `labels` may count some that have not been learned."""
        scores = np.empty((batch.rows, labels))
        scores[:] = padded(self.intercept, labels) - 1
        _add_scores(self.weights, batch.dense, batch.starts, batch.slots, batch.values, scores)
        return scores

    def top_parts(self, batch: Batch) -> tuple[Batch, Floats]:
        """What each feature adds to each row's highest score, and that score without them."""
        labels = max(self.labels, 1)
        top = self.scores(batch, labels).argmax(axis=1)
        first = padded(self.weights[: batch.dense.shape[1]], batch.dense.shape[1], labels)
        values, known = np.zeros(len(batch.values)), batch.slots < len(self.weights)
        weights = self.weights[batch.slots[known], top.repeat(np.diff(batch.starts))[known]]
        values[known] = batch.values[known] * weights
        parts = batch._replace(dense=batch.dense * first.T[top], values=values)
        return parts, padded(self.intercept, labels)[top] - 1


def label_powers(targets: Floats) -> Floats:
    """Per label, the sums of its first two powers."""
    return np.column_stack([targets.sum(axis=0), (targets**2).sum(axis=0)])


def label_spread(powers: Floats, rows: float) -> Floats:
    mean, square = powers.T / rows
    spread: Floats = np.sqrt(np.maximum(square - mean**2, 0.0))
    return spread


def as_sparse(batch: Batch) -> tuple[Ints, Indices, Floats]:
    """The dense and the sparse entries together, as compressed rows."""
    rows, slots = np.nonzero(batch.dense)
    places = batch.starts[rows]
    return (
        batch.starts + np.searchsorted(rows, np.arange(batch.rows + 1)),
        np.insert(batch.slots, places, slots),
        np.insert(batch.values, places, batch.dense[rows, slots]),
    )


def slots_used(batch: Batch) -> int:
    return max(batch.dense.shape[1], int(batch.slots.max(initial=-1)) + 1)


def padded(table: Floats, *shape: int, fill: float = 0.0) -> Floats:
    """`table` extended to at least `shape` in its leading dimensions."""
    shape = (*map(max, table.shape, shape), *table.shape[len(shape) :])
    if shape == table.shape:
        return table
    larger = np.full(shape, fill) if fill else np.zeros(shape)
    larger[tuple(map(slice, table.shape))] = table
    return larger
