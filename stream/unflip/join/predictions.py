"""An event's first prediction as bytes: its exact scores, and a bit for each decision."""

import numpy as np

from unflip.join.packed import Packed, copy_spans
from unflip.steps import Predictions


def prediction_bytes(columns: int) -> int:
    return 8 * columns + (columns + 7) // 8


def pack_predictions(predictions: Predictions) -> Packed:
    scores, predicted, known = predictions
    is_known = np.arange(scores.shape[1]) < known[:, None]
    numbers = np.where(is_known, scores, 0.0).view(np.uint8)
    return Packed.of_array(np.hstack([numbers, np.packbits(predicted & is_known, axis=1)]))


def unpack_predictions(packed: Packed, columns: int | None = None) -> Predictions:
    """With `columns`, if given. A class or tag that was met since has a score of 0."""
    lengths, begins = packed.lengths, packed.starts[:-1]
    known = 8 * lengths // 65  # the inverse of `prediction_bytes`
    columns = int(known.max(initial=0)) if columns is None else columns
    scores = np.zeros((packed.rows, 8 * columns), np.uint8)
    bits = np.zeros((packed.rows, (columns + 7) // 8), np.uint8)
    for table, at, size in (
        (scores, begins, 8 * known),
        (bits, begins + 8 * known, (known + 7) // 8),
    ):
        places = np.arange(packed.rows) * table.shape[1]
        copy_spans(packed.data, at, np.minimum(size, table.shape[1]), table.reshape(-1), places)
    predicted = np.unpackbits(bits, axis=1, count=columns).view(np.bool_)
    return Predictions(scores.view(np.float64), predicted, known)
