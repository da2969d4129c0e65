"""From what a user passes to batch NMLD to checked matrices."""

from typing import Any

import numpy as np
from scipy import sparse

from unflip.learners.nmld.frames import as_frame
from unflip.learners.nmld.pending import LARGEST_LABEL
from unflip_records.arrays import Floats

Matrix = Floats | sparse.csr_array

_SPARSE_SHARE = 0.15  # with fewer non-zeros than this, sparse products are the faster


def read_features(features: Any) -> Matrix:
    """A matrix of its own, in which NaN means missing."""
    matrix = _read(features, "X")
    if np.isinf(matrix.data if isinstance(matrix, sparse.csr_array) else matrix).any():
        raise ValueError("X has an infinite value. Use NaN for a value that is missing.")
    if isinstance(matrix, np.ndarray) and np.count_nonzero(matrix) < _SPARSE_SHARE * matrix.size:
        return sparse.csr_array(matrix)
    return matrix


def read_labels(labels: Any) -> Floats:
    """On the scale of ±1. In a matrix of nothing but 0 and 1, 0 means absent."""
    matrix = _read(labels, "Y")
    seen = matrix.toarray() if isinstance(matrix, sparse.csr_array) else matrix
    if not np.isfinite(seen).all():
        row, column = np.argwhere(~np.isfinite(seen))[0]
        raise ValueError(f"Y has {seen[row, column]} in row {row}, column {column}.")
    if ((seen == 0) | (seen == 1)).all():
        return 2 * seen - 1
    return np.clip(seen, -LARGEST_LABEL, LARGEST_LABEL)


def _read(table: Any, name: str) -> Matrix:
    matrix: Matrix
    try:
        if hasattr(table, "tocsr"):
            matrix = sparse.csr_array(table, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
        else:
            frame = as_frame(table)
            matrix = np.array(
                table if frame is None else frame.to_numpy(), dtype=np.float64, order="C"
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a matrix or a frame of numbers: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{name} has the shape {matrix.shape}: give one row per instance.")
    return matrix


class Normaliser:
    """Fills gaps with the mean and brings columns near 1, so that their powers stay accurate.

    This is for the arithmetic alone: the penalties do not depend on a feature's origin or units.
    """

    def __init__(self, features: Matrix) -> None:
        rows, width = features.shape
        values, columns = _entries(features)
        missing = np.isnan(values)
        values = np.where(missing, 0.0, values)
        largest = np.zeros(width)
        np.maximum.at(largest, columns, np.abs(values))
        self._unit = np.where(largest > 0, largest, 1.0)
        present = rows - np.bincount(columns, missing, width)
        totals = np.bincount(columns, values / self._unit[columns], width)
        self._mean = totals / np.maximum(present, 1)
        # Only a column without zeros can lie far from 0, and centring it loses no sparsity.
        is_full = np.bincount(columns, values != 0, width) == present
        self._centred = np.flatnonzero(is_full & (present > 0))

    @property
    def width(self) -> int:
        return len(self._unit)

    def apply(self, features: Matrix) -> Matrix:
        """The normalised matrix. `features` is used up."""
        values, columns = _entries(features)
        values /= self._unit[columns]
        np.copyto(values, self._mean[columns], where=np.isnan(values))
        origin = np.zeros((1, self.width))
        origin[0, self._centred] = self._mean[self._centred]
        if isinstance(features, np.ndarray):
            return features - origin
        ones = sparse.csr_array(np.ones((features.shape[0], 1)))
        return features - ones @ sparse.csr_array(origin)


def _entries(matrix: Matrix) -> tuple[Floats, Any]:
    """A view of the stored values, and the column of each."""
    if isinstance(matrix, np.ndarray):
        return matrix.reshape(-1), np.tile(np.arange(matrix.shape[1]), len(matrix))
    return matrix.data, matrix.indices
