"""All that least squares needs to know of the rows X and their targets Y."""

from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import as_sparse, label_powers, padded
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled

_SPARSE_SHARE = 0.2  # with fewer non-zeros than this, visiting them beats BLAS


class Sums(NamedTuple):
    gram: Floats  # XᵀX
    cross: Floats  # XᵀY
    features: Floats  # per feature, the sums of its first four powers
    targets: Floats  # per label, the sums of its first two powers

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 4)), np.zeros((0, 2)))

    def faded(self, share: float, slots: int, labels: int) -> "Sums":
        """This share of the sums, with room for so many slots and labels. It may reuse them."""
        shapes = (slots, slots), (slots, labels), (slots,), (labels,)
        return Sums._make(
            padded(table if share == 1 else share * table, *shape)
            for table, shape in zip(self, shapes, strict=True)
        )

    def add(self, batch: Batch, targets: Floats) -> None:
        self.targets[:] += label_powers(targets)
        non_zeros = np.count_nonzero(batch.dense) + len(batch.values)
        if non_zeros < _SPARSE_SHARE * batch.rows * len(self.gram):
            _add_rows(self.gram, self.cross, self.features, *as_sparse(batch), targets)
            return
        rows = _as_matrix(batch, len(self.gram))
        squares = rows * rows
        pairs = (rows, rows), (squares, rows), (squares, squares)
        powers = [rows.sum(axis=0), *(np.einsum("ij,ij->j", *pair) for pair in pairs)]
        self.gram[:] += rows.T @ rows
        self.cross[:] += rows.T @ targets
        self.features[:] += np.column_stack(powers)


@compiled
def _add_rows(
    gram: Floats,
    cross: Floats,
    powers: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    targets: Floats,
) -> None:
    for row in range(len(targets)):
        row_slots = slots[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        for entry in range(len(row_slots)):
            slot, value = row_slots[entry], row_values[entry]
            for other in range(len(row_slots)):
                gram[slot, row_slots[other]] += value * row_values[other]
            for label in range(targets.shape[1]):
                cross[slot, label] += value * targets[row, label]
            power = 1.0
            for degree in range(powers.shape[1]):
                power *= value
                powers[slot, degree] += power


def _as_matrix(batch: Batch, slots: int) -> Floats:
    matrix = np.zeros((batch.rows, slots))
    matrix[:, : batch.dense.shape[1]] = batch.dense
    matrix[np.repeat(np.arange(batch.rows), np.diff(batch.starts)), batch.slots] = batch.values
    return matrix
