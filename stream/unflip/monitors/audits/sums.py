"""Sums over all events, from the audits of some of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.monitors.audits.base import DESIGNS, DRAWS, effective_size, padded, weights_of
from unflip.state import Alignment, State
from unflip_records.arrays import Floats

_STEP = 2.0**-10  # differences are rounded to this, so that their sums are exact in any order
_UNSEEN = 0.5  # audits' worth of variance: finding no difference does not prove there is none


class _Moments(NamedTuple):
    """By design, of each audit's differences with a 1 put first."""

    weighted: Floats  # the sum of w x
    squared: Floats  # the sum of w² x xᵀ


class AuditedSums:
    """What audits change in sums that are known by the seen labels (the difference estimator)."""

    def __init__(self) -> None:
        self._moments = _Moments(np.zeros((DESIGNS, 1)), np.zeros((DESIGNS, 1, 1)))
        self.count = 0

    def add(self, differences: Floats, chance: Floats) -> None:
        """Per audit and sum: the event's part by its verified label, less that by its seen one."""
        self._moments = _widened(self._moments, differences.shape[1] + 1)
        rows = np.column_stack([np.ones(len(chance)), np.round(differences / _STEP) * _STEP])
        designs, weights = weights_of(chance)
        rows = padded(rows, self._moments.weighted.shape[1:]) * weights[:, None]
        for design in np.unique(designs).tolist():
            own = rows[designs == design]
            self._moments.weighted[design] += own.sum(axis=0)
            self._moments.squared[design] += own.T @ own
        self.count += len(chance)

    def totals(self, events: int) -> Floats:
        """The differences, summed over all events."""
        return events * self._mean_and_covariance()[0]

    def draws(self, events: int) -> Floats:
        """The same with their likely errors, one draw to a row."""
        mean, covariance = self._mean_and_covariance()
        covariance *= max(1 - self.count / max(events, 1), 0.0)
        random = np.random.default_rng(0)
        return events * random.multivariate_normal(
            mean, covariance, DRAWS, check_valid="ignore", method="eigh"
        )

    def _mean_and_covariance(self) -> tuple[Floats, Floats]:
        weighted, squared = self._moments
        sizes = effective_size(weighted[:, 0], squared[:, 0, 0])
        width, audits = weighted.shape[1] - 1, max(sizes.sum(), 1.0)
        mean, covariance = np.zeros(width), np.eye(width) * _UNSEEN / audits**2
        for design in np.flatnonzero(sizes).tolist():
            share, own = sizes[design] / audits, weighted[design, 1:] / weighted[design, 0]
            centring = np.column_stack([-own, np.eye(width)]) / weighted[design, 0]
            mean += share * own
            covariance += share**2 * centring @ squared[design] @ centring.T
        return mean, covariance * audits / max(audits - 2, 1.0)  # as wide as Student's t

    def state(self) -> State:
        return {**self._moments._asdict(), "count": self.count}

    def restore(self, state: State) -> None:
        self._moments = _Moments._make(np.array(state[name]) for name in _Moments._fields)
        self.count = state["count"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The parts must number their sums alike."""
        width = max(part._moments.weighted.shape[1] for part in (self, *parts))
        moments = (_widened(part._moments, width) for part in (self, *parts))
        self._moments = _Moments._make(
            start + sum(end - start for end in ends) for start, *ends in zip(*moments, strict=True)
        )
        self.count += sum(part.count - self.count for part in parts)


def _widened(moments: _Moments, width: int) -> _Moments:
    return _Moments(padded(moments.weighted, (width,)), padded(moments.squared, (width, width)))
