"""An event's first prediction as bytes: its exact scores, and a bit for each decision."""

from typing import Any

import numpy as np

from unflip.batches import Predictions
from unflip.store.packed import Packed, put_word
from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch, word_at
from unflip_records.records import starts_of

NOTED_COLUMNS = 3  # where silence is negative: a binary prediction, and how its event was treated
_AHEAD = 16  # rows, whose notes are fetched from memory while the earlier ones are read


def prediction_bytes(columns: Any) -> Any:
    """The size of a packed prediction with this many classes or tags."""
    return 8 * columns + (columns + 7 >> 3)


def pack_predictions(predictions: Predictions, rows: Ints | None = None) -> Packed:
    """Pack all predictions, or some `rows`, each with the columns that there were at its time."""
    scores, predicted, known = Predictions._make(
        map(np.ascontiguousarray, predictions, (float, bool, int))
    )
    rows = np.arange(len(known)) if rows is None else rows
    starts = starts_of(prediction_bytes(known[rows]))
    packed = Packed(np.zeros(starts[-1], np.uint8), starts)
    _pack(scores.view(np.int64), predicted, known, rows, packed)
    return packed


def unpack_predictions(packed: Packed) -> Predictions:
    """The inverse of `pack_predictions`."""
    known = _columns_in(packed.lengths)
    shape = packed.rows, int(known.max(initial=0))
    predictions = Predictions(np.empty(shape), np.empty(shape, np.bool_), known)
    unpack_into(
        predictions, np.arange(packed.rows), packed.data, packed.starts[:-1], packed.lengths
    )
    return predictions


def unpack_into(target: Predictions, rows: Ints, data: Bytes, begins: Ints, lengths: Ints) -> None:
    """Set some rows from spans of `data`. A class or tag that was met since has a score of 0."""
    _unpack(data, begins, lengths, rows, target.scores.view(np.int64), target.predicted)


@inlined
def _columns_in(lengths: Any) -> Any:
    """The inverse of `prediction_bytes`."""
    return 8 * lengths // 65


@compiled
def _pack(scores: Ints, predicted: Flags, known: Ints, rows: Ints, packed: Packed) -> None:
    for index, row in enumerate(rows):
        at, bits = packed.starts[index], packed.starts[index] + 8 * known[row]
        for column in range(min(known[row], scores.shape[1])):
            put_word(packed.data, at + 8 * column, scores[row, column])
            packed.data[bits + (column >> 3)] |= (0x80 >> (column & 7)) * predicted[row, column]


@compiled
def _unpack(
    data: Bytes, begins: Ints, lengths: Ints, rows: Ints, scores: Ints, predicted: Flags
) -> None:
    for index, row in enumerate(rows):
        at, known = begins[index], _columns_in(lengths[index])
        prefetch(data, begins[min(index + _AHEAD, len(rows) - 1)])
        for column in range(scores.shape[1]):
            is_known, bits = column < known, at + 8 * known + (column >> 3)
            scores[row, column] = np.int64(word_at(data, at + 8 * column)) if is_known else 0
            predicted[row, column] = is_known and byte_at(data, bits) << (column & 7) & 0x80 != 0
