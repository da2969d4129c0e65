"""Further columns along the principal axes, for trees cannot cut across correlated columns."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.trees.forest import Singles
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled
from unflip_records.jit.vectors import multiple_adder

AXES = 16
_MOST_COLUMNS = 64
_SAMPLE = 2048  # rows
_TAIL = 0.01  # of a column's values at each end, which are moved in to the others
_ROUND = 1.5  # an axis whose variance is within this factor of a column's shows nothing new
_FLAT = 1e-6  # nor does one with less variance than this
_add_to_axes = multiple_adder(AXES)


class Rotation(NamedTuple):
    """Puts `AXES` principal components in front of a table's columns. Unused ones are 0."""

    columns: Ints
    limits: Singles  # per column: its low end, its mean, and its high end
    loadings: Singles  # (columns, AXES)
    attribution: Floats  # (AXES, columns): the part of each axis that lies along each column

    @classmethod
    def fitted(cls, matrix: Singles, columns: Ints) -> Self:
        if len(columns) > _MOST_COLUMNS:  # An empty column may be one of later rows in the block.
            columns = columns[~np.isnan(np.fmax.reduce(matrix)[columns])][:_MOST_COLUMNS]
        sample = matrix[:: -(-len(matrix) // _SAMPLE), columns]
        present = (~np.isnan(sample)).sum(axis=0)
        ranks = np.outer([_TAIL, 1 - _TAIL], np.maximum(present - 1, 0)).round().astype(int)
        low, high = np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0).astype(np.float64)
        usable = (high > low) & (high - low > 1e-30) & (high - low < 1e30)
        if usable.sum() < 2:
            return cls.blank()
        sample, low, high = sample[:, usable].astype(np.float64), low[usable], high[usable]
        mean = np.nanmean(sample := np.clip(sample, low, high), axis=0)
        sample -= mean
        sample[np.isnan(sample)] = 0.0
        spread = sample.std(axis=0)
        sample /= spread
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        oddness = np.abs(np.log(np.maximum(variances, _FLAT))) * (variances > _FLAT)
        chosen = np.argsort(-oddness, kind="stable")[:AXES]
        axes = axes[:, chosen[oddness[chosen] > math.log(_ROUND)]]
        if not axes.size:
            return cls.blank()
        axes = np.pad(axes, ((0, 0), (0, AXES - axes.shape[1])))
        limits, loadings = np.column_stack([low, mean, high]), axes / spread[:, None]
        return cls._typed(columns[usable], limits, loadings, axes.T**2)

    @classmethod
    def blank(cls) -> Self:
        return cls._typed([], np.zeros((0, 3)), np.zeros((0, AXES)), np.zeros((AXES, 0)))

    @classmethod
    def _typed(cls, *arrays: object) -> Self:
        kinds = np.int64, np.float32, np.float32, np.float64
        return cls._make(
            np.array(array, kind, order="C") for array, kind in zip(arrays, kinds, strict=True)
        )

    def widened(self, matrix: Singles) -> Singles:
        wide = np.empty((len(matrix), AXES + matrix.shape[1]), np.float32)
        self.call(matrix, wide)()
        return wide

    def call(self, matrix: Singles, wide: Singles) -> partial[None]:
        return partial(_widen, self.columns, self.limits, self.loadings, matrix, wide)

    def narrowed(self, amounts: Floats) -> Floats:
        """Amounts by column of the wide table (last axis), with the axes' given to the columns."""
        own = amounts[..., AXES:].copy()
        own[..., self.columns] += amounts[..., :AXES] @ self.attribution
        return own


@compiled
def _widen(
    columns: Ints, limits: Singles, loadings: Singles, matrix: Singles, wide: Singles
) -> None:
    for row in range(len(matrix)):
        for axis in range(AXES):
            wide[row, axis] = 0.0
        for at in range(len(columns)):
            value = matrix[row, columns[at]]
            if not math.isnan(value):
                value = min(max(value, limits[at, 0]), limits[at, 2]) - limits[at, 1]
                _add_to_axes(wide[row], loadings[at], value)
        for column in range(matrix.shape[1]):
            wide[row, AXES + column] = matrix[row, column]
