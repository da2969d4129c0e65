"""A tag's flip rates, from how often it is seen among the events that rank highest and lowest.

Where the features set a tag apart, that share has two plateaus. What the upper one lacks of 1 went
missing, and the lower one is spurious. Only ranks count, since missing tags shrink the scores.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Flags, Floats

BINS = 96
_LOWEST_SCORE, _BIN_WIDTH = -1.6, 0.03
_LEAST_POSITIVES = 20
_ROUNDS = 3
_DEVIATIONS = 5.0
_LEAST_SEPARATION = 0.62  # from 0 for a random ranking to 1 for a step between the plateaus


class Flips(NamedTuple):
    """Expected counts of events."""

    lost: float = 0.0
    true: float = 0.0
    added: float = 0.0
    seen: float = 0.0


def tally(scores: Floats, is_seen: Flags, counted: Flags) -> Floats:
    """Per tag and bin of scores: the events, and those that had the tag."""
    tags = scores.shape[1]
    bins = np.clip((scores - _LOWEST_SCORE) / _BIN_WIDTH, 0, BINS - 1).astype(np.int64)
    cells = 2 * (bins + BINS * np.arange(tags)) + is_seen
    counts = np.bincount(cells[counted], minlength=2 * BINS * tags).reshape(tags, BINS, 2)
    return np.stack([counts.sum(axis=2), counts[..., 1]], axis=2, dtype=np.float64)


def flips_in(tallied: Floats) -> Flips:
    """Of one tag. All 0 unless it has plateaus: else weak features and noise look alike."""
    if tallied[:, 1].sum() < _LEAST_POSITIVES:
        return Flips()
    ranks, hits = np.vstack([np.zeros(2), np.cumsum(tallied[::-1], axis=0)]).T
    events, seen = float(ranks[-1]), float(hits[-1])

    def level(end: float, reach: float) -> float:
        """The share at one end of the ranking: of the nearest third, and on as it still slopes."""
        near, far = np.diff(np.interp(end + reach * np.arange(3) / 3, ranks, hits)) * 3 / reach
        slopes_on = (near > far) == (reach > 0)
        return min(max(float(2 * near - far if slopes_on else (near + far) / 2), 0.0), 1.0)

    true = min(seen, events - 1)
    for _ in range(_ROUNDS):
        top, floor = level(0.0, true), level(events, true - events)
        true = (seen - floor * events) / (top - floor) if top > floor else 0.0
        if not 1 < true < events - 1:
            return Flips()
    above_chance = np.interp(true, ranks, hits) - seen * true / events
    added = floor * (events - true)
    spread, share = true * (1 - true / events), seen / events
    by_chance = _DEVIATIONS * math.sqrt(spread * share * (1 - share))
    is_apart = above_chance > max(_LEAST_SEPARATION * (top - floor) * spread, by_chance)
    # If the two shares of errors add up to 1, a ripple in a flat ranking has passed for a step.
    return (
        Flips((1 - top) * true, true, added, seen) if is_apart and added / seen < top else Flips()
    )
