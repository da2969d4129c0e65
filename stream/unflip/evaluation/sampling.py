"""What the searches through a stream's fields share: a sample, bands, and a test of two shares."""

import math
from typing import NamedTuple

import numpy as np

from unflip.batches import Predictions
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import inlined
from unflip_records.jit.bits import count_bits, prefetch
from unflip_records.jit.vectors import sixteen_at_most

COUNTED_IN_FULL = 1 << 15  # events. For speed, only a sample of the later ones is looked at
ONE_IN = 8
BANDS = 16
FIRST_VALUES = 192  # of a number, whose quantiles become the edges of its bands

_AHEAD, _LINE_FLOATS = 4, 8  # sampled rows, and floats in a cache line
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def sampled(events: Ints, in_full: Flags) -> Ints:
    """The rows `in_full`, and a choice of the others that follows no likely period of a log."""
    turns = events.astype(np.uint64) * _GOLDEN
    return np.flatnonzero(in_full | (turns < np.uint64(2**64 // ONE_IN)))


@inlined
def fetch_ahead(dense: Floats, rows: Ints, index: int) -> None:
    """Start fetching a later row of the sample, as the processor cannot foresee which it is."""
    first = rows[min(index + _AHEAD, len(rows) - 1)] * dense.shape[1]
    for at in range(first, first + dense.shape[1], _LINE_FLOATS):
        prefetch(dense, at)


def confidence(predictions: Predictions) -> Floats:
    """Per row, log odds: of the positive class, or else that the decision is right."""
    scores, predicted = np.nan_to_num(predictions.scores), predictions.predicted
    if scores.shape[1] == 1:
        chance = scores[:, 0]
    else:  # the expected overlap of the decision and the truth, over their expected union
        scores = scores * (np.arange(scores.shape[1]) < predictions.known[:, None])
        chance = (scores * predicted).sum(axis=1) / (
            np.maximum(scores, predicted).sum(axis=1) + 1e-9
        )
    chance = np.clip(chance, 1e-6, 1 - 1e-6)
    odds: Floats = np.log(chance / (1 - chance))
    return odds


class Bands(NamedTuple):
    """The edges of the bands of several numbers, each found from its first values."""

    taken: Ints  # values so far, up to FIRST_VALUES
    values: Floats  # those values, and once there are enough the edges, in the first BANDS - 1

    @classmethod
    def of(cls, numbers: int) -> "Bands":
        return cls(np.zeros(numbers, np.int64), np.zeros((numbers, FIRST_VALUES)))


@inlined
def band_of(taken: Ints, values: Floats, number: int, value: float) -> int:
    """The band of a value, or -1 while values are still gathered. The tables are of `Bands`."""
    if taken[np.uint64(number)] == FIRST_VALUES:
        passed = sixteen_at_most(values, number * FIRST_VALUES, value)
        return int(count_bits(passed & (1 << BANDS - 1) - 1))
    at = taken[number]
    while at and values[number, at - 1] > value:
        values[number, at] = values[number, at - 1]
        at -= 1
    values[number, at] = value
    taken[number] += 1
    if taken[number] == FIRST_VALUES:
        step = FIRST_VALUES // BANDS
        for edge in range(BANDS - 1):  # each is rounded, by less than the width of its bands
            middle = values[number, (edge + 1) * step]
            width = (
                values[number, (edge + 1) * step + step // 2]
                - values[number, edge * step + step // 2]
            )
            if 1e-15 < width < 1e15:
                unit = 10.0 ** math.floor(math.log10(width))
                middle = (
                    np.rint(middle * np.rint(1 / unit)) / np.rint(1 / unit)
                    if unit < 1
                    else np.rint(middle / unit) * unit
                )
            values[number, edge] = max(middle, values[number, edge - 1]) if edge else middle
        for at in range(BANDS - 1, FIRST_VALUES):
            values[number, at] = 0.0
    return -1


def evidence_of_excess(size: Floats, rate: Floats, others: Floats, elsewhere: Floats) -> Floats:
    """The log likelihood ratio of two shares against one, where the first is the higher."""
    rate, elsewhere = (np.clip(it, 1e-9, 1 - 1e-9) for it in (rate, elsewhere))
    both = np.clip(
        (size * rate + others * elsewhere) / np.maximum(size + others, 1), 1e-9, 1 - 1e-9
    )
    here, there = (
        n * (share * np.log(share / both) + (1 - share) * np.log((1 - share) / (1 - both)))
        for n, share in ((size, rate), (others, elsewhere))
    )
    ratio: Floats = (here + there) * (rate > elsewhere)
    return ratio
