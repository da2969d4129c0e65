"""An event's first prediction as bytes: its exact scores, and a bit for each decision."""

from typing import Any

import numpy as np

from unflip.join.packed import Packed, put_word, word_at
from unflip.steps import Predictions
from unflip_records.arrays import Flags, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled
from unflip_records.records import starts_of


def prediction_bytes(columns: Any) -> Any:
    return 8 * columns + (columns + 7 >> 3)


def pack_predictions(predictions: Predictions) -> Packed:
    """Each row has only the columns that there were when it was scored."""
    scores, predicted, known = Predictions._make(
        map(np.ascontiguousarray, predictions, (float, bool, int))
    )
    starts = starts_of(prediction_bytes(known))
    packed = Packed(np.zeros(starts[-1], np.uint8), starts)
    _pack(scores.view(np.int64), predicted, known, packed)
    return packed


def unpack_predictions(packed: Packed, columns: int | None = None) -> Predictions:
    """With `columns`, if given. A class or tag that was met since has a score of 0."""
    known = 8 * packed.lengths // 65  # the inverse of `prediction_bytes`
    shape = packed.rows, int(known.max(initial=0)) if columns is None else columns
    scores, predicted = np.zeros(shape), np.zeros(shape, np.bool_)
    _unpack(packed, known, scores.view(np.int64), predicted)
    return Predictions(scores, predicted, known)


@compiled
def _pack(scores: Ints, predicted: Flags, known: Ints, packed: Packed) -> None:
    for row in range(len(known)):
        at, bits = packed.starts[row], packed.starts[row] + 8 * known[row]
        for column in range(min(known[row], scores.shape[1])):
            put_word(packed.data, at + 8 * column, scores[row, column])
            packed.data[bits + (column >> 3)] |= (0x80 >> (column & 7)) * predicted[row, column]


@compiled
def _unpack(packed: Packed, known: Ints, scores: Ints, predicted: Flags) -> None:
    for row in range(len(known)):
        at, bits = packed.starts[row], packed.starts[row] + 8 * known[row]
        for column in range(min(known[row], scores.shape[1])):
            scores[row, column] = word_at(packed.data, at + 8 * column)
            predicted[row, column] = (
                byte_at(packed.data, bits + (column >> 3)) << (column & 7) & 0x80
            )
