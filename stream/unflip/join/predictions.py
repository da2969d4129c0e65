"""An event's first prediction as bytes: its exact scores, and a bit for each decision."""

from typing import Any

import numpy as np

from unflip.join.packed import Packed, copy_spans
from unflip.steps import Predictions
from unflip_records.records import starts_of


def prediction_bytes(columns: Any) -> Any:
    return 8 * columns + (columns + 7) // 8


def pack_predictions(predictions: Predictions) -> Packed:
    """Each row has only the columns that there were when it was scored."""
    scores, predicted, known = predictions
    scores, known = scores.astype(np.float64, copy=False), known.astype(np.int64, copy=False)
    starts = starts_of(prediction_bytes(known))
    packed = Packed(np.empty(starts[-1], np.uint8), starts)
    bits = np.packbits(predicted & (np.arange(scores.shape[1]) < known[:, None]), axis=1)
    for table, at, size in (scores, 0, 8 * known), (bits, 8 * known, (known + 7) // 8):
        rows = Packed.of_array(table)
        copy_spans(rows.data, rows.starts, size, packed.data, starts[:-1] + at)
    return packed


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
