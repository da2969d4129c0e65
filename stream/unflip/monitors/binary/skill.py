"""Whether predictions tell the seen labels apart better than chance.

The test compares events only with their neighbours (Cochran, Mantel and Haenszel). A model that
merely follows a long run of one label has no skill by it.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.state import State
from unflip.tables import Table, record_type
from unflip_records.arrays import Flags, Signs
from unflip_records.jit import compiled

_PERIOD = 100.0  # events that count as neighbours
_LEAST_EVENTS = 200
_DEVIATIONS = 3.0
_OF_PERIOD = ("events", "flagged", "positives", "hits")
_TOTALS = ("tested", "excess", "variance")  # of the hits, over those that chance would give
_SUMS = record_type(*_OF_PERIOD, *_TOTALS)


@compiled
def _count(table: Table, predicted: Flags, seen: Signs) -> None:
    sums = table[0]
    events, flagged, positives, hits = sums.events, sums.flagged, sums.positives, sums.hits
    for row in range(len(seen)):
        events += seen[row] != 0
        flagged += predicted[row] & (seen[row] != 0)
        positives += seen[row] > 0
        hits += predicted[row] & (seen[row] > 0)
        if events == _PERIOD:
            expected = flagged * positives / events
            sums.tested += events
            sums.excess += hits - expected
            sums.variance += (
                expected * (events - flagged) * (events - positives) / (events * (events - 1.0))
            )
            events = flagged = positives = hits = 0.0
    sums.events, sums.flagged, sums.positives, sums.hits = events, flagged, positives, hits


class SkillTest:
    def __init__(self) -> None:
        self._sums = np.zeros(1, _SUMS)

    def update(self, predicted: Flags, seen: Signs) -> None:
        _count(self._sums, np.ascontiguousarray(predicted), seen)

    @property
    def is_passed(self) -> bool | None:
        tested, excess, variance = (float(self._sums[name][0]) for name in _TOTALS)
        # Half a hit is taken off, since counts of a rare class move in whole steps.
        return None if tested < _LEAST_EVENTS else excess - 0.5 > _DEVIATIONS * math.sqrt(variance)

    def state(self) -> State:
        return {name: float(self._sums[name][0]) for name in (*_OF_PERIOD, *_TOTALS)}

    def restore(self, state: State) -> None:
        for name, value in state.items():
            self._sums[name] = value

    def merge(self, parts: Sequence[Self]) -> None:
        merged = parts[-1]._sums.copy()
        for name in _TOTALS:
            start = self._sums[name]
            merged[name] = start + sum(part._sums[name] - start for part in parts)
        self._sums = merged
