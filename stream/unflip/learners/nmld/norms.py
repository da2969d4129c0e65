"""The three norms of the noise matrix E, the nuclear norm, and their proximal maps."""

import math
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.nmld.settings import Settings
from unflip_records.arrays import Floats


def soft_threshold(values: Floats, threshold: Floats | float) -> Floats:
    """The proximal map of the ℓ₁ norm."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)


def shrink(values: Floats, threshold: float, axis: int | None) -> Floats:
    """The proximal map of the ℓ₂ norms along `axis`, or of the Frobenius norm for None."""
    if threshold == 0:
        return values
    lengths = np.linalg.norm(values, axis=axis, keepdims=True)
    shrunk: Floats = values * (1 - threshold / np.maximum(lengths, threshold))
    return shrunk


def threshold_singular_values(matrix: Floats, threshold: float) -> Floats:
    """The proximal map of the nuclear norm."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    lowered: Floats = (left * np.maximum(singular - threshold, 0.0)) @ right
    return lowered


class NoiseNorms(NamedTuple):
    """η₁‖E‖_F + η₂‖E‖₁ + η₃‖E‖₂,₁, whose groups run along `axis`."""

    frobenius: float
    sparse: float
    grouped: float
    axis: int

    @classmethod
    def scaled(cls, settings: Settings, shape: tuple[int, ...]) -> Self:
        """The norms for an E of this shape. Each setting is then a residual per entry."""
        axis = 0 if settings.groups == "label" else 1
        frobenius = settings.frobenius * math.sqrt(math.prod(shape))
        return cls(frobenius, settings.sparse, settings.grouped * math.sqrt(shape[axis]), axis)

    def value(self, noise: Floats) -> float:
        return float(
            self.frobenius * np.linalg.norm(noise)
            + self.sparse * np.abs(noise).sum()
            + self.grouped * np.linalg.norm(noise, axis=self.axis).sum()
        )

    def prox(self, values: Floats, step: float) -> Floats:
        """Entries, then groups, then the whole: each nests in the next, which makes this exact.

        With no norm at all the noise would be free to explain every label, so it is held at 0.
        """
        if not (self.frobenius or self.sparse or self.grouped):
            return np.zeros_like(values)
        entries = soft_threshold(values, step * self.sparse)
        groups = shrink(entries, step * self.grouped, self.axis)
        return shrink(groups, step * self.frobenius, None)
