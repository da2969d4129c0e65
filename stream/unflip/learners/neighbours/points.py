"""Events as points, between which a distance means something."""

import math

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.trees.forest import Singles
from unflip.state import DeclaredState, Kept, grown
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.splitmix import finished

_OWN_COLUMNS = 512  # dense features with a column each
_SHARED_COLUMNS = 256  # for all other features. The first so many do not meet
_WORDS_LENGTH = 2.0  # of an event's words and categories together, in standard deviations


@inlined
def _add_shared(point: Singles, own: int, slot: int, value: float) -> None:
    column = slot - own
    if column >= _SHARED_COLUMNS:
        mixed = finished(np.uint64(slot))
        column = int(np.int64(mixed % np.uint64(_SHARED_COLUMNS)))
        value = -value if mixed >> np.uint64(63) else value
    point[own + column] += value


@inlined
def _rarity(counts: Floats, events: float, slot: int) -> float:
    """0 for a feature that no event has had, which therefore moves no score."""
    count = counts[slot] if slot < len(counts) else 0.0
    return math.log((events + 2.0) / (count + 1.0)) if count else 0.0


@compiled
def _place(
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    measured: Flags,
    counts: Floats,
    events: float,
    points: Singles,
) -> None:
    own = min(dense.shape[1], _OWN_COLUMNS)
    for row in range(len(points)):
        for slot in range(own):
            points[row, slot] = dense[row, slot]
        for slot in range(own, dense.shape[1]):
            _add_shared(points[row], own, slot, dense[row, slot])
        squares = 1e-300
        for entry in range(starts[row], starts[row + 1]):
            if not measured[entry]:
                squares += (values[entry] * _rarity(counts, events, slots[entry] + 0)) ** 2
        for entry in range(starts[row], starts[row + 1]):
            rarity = _rarity(counts, events, slots[entry] + 0)
            factor = rarity * _WORDS_LENGTH / math.sqrt(squares)
            if measured[entry] and rarity:
                factor = 1.0
            _add_shared(points[row], own, slots[entry] + 0, values[entry] * factor)


class FieldSpace(DeclaredState):
    """Places scaled rows by their numbers, and by their words and categories as in TF-IDF."""

    _counts: Kept[Floats]  # by slot: the events that had it
    _events: Kept[float] = 0.0

    def __init__(self) -> None:
        self._counts = np.zeros(0)

    def points(self, rows: Batch) -> Singles:
        own = min(rows.dense.shape[1], _OWN_COLUMNS)
        shares = len(rows.slots) > 0 or rows.dense.shape[1] > own
        points = np.zeros((rows.rows, own + _SHARED_COLUMNS * shares), np.float32)
        sparse = rows.starts, rows.slots, rows.values, rows.measured
        _place(rows.dense, *sparse, self._counts, self._events, points)
        return points

    def count(self, rows: Batch) -> None:
        """Learn how common each word and category is."""
        self._events += rows.rows
        if len(rows.slots):
            self._counts = grown(self._counts, int(rows.slots.max()) + 1)
            np.add.at(self._counts, rows.slots, 1.0)


@compiled
def _normalise(vectors: Singles, points: Singles) -> None:
    for row in range(len(vectors)):
        squares = 1e-300
        for column in range(vectors.shape[1]):
            squares += float(vectors[row, column]) ** 2
        factor = 1.0 / math.sqrt(squares)
        for column in range(vectors.shape[1]):
            points[row, column] = vectors[row, column] * factor


def directions(rows: Batch) -> Singles:
    """The rows' vectors at a length of 1, so that the nearest has the greatest cosine."""
    points = np.empty((rows.rows, rows.vector_width), np.float32)
    _normalise(rows.vectors, points)
    return points
