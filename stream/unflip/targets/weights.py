"""How much each event teaches."""

import numpy as np

from unflip_records.arrays import Floats
from unflip_records.records import Problem, Records
from unflip_records.values import MISSING_SPELLINGS

HEAVIEST = 1e15


def read_weights(records: Records, fields: list[int]) -> Floats:
    """From `fields`, or else as the format gives them. A missing one is 1."""
    if not fields:
        return np.ones(len(records)) if records.weights is None else records.weights
    cells = records.cells_of(fields)
    numbers, weights = records.cells.number[cells], np.ones(len(records))
    is_sound = (numbers >= 0) & (numbers <= HEAVIEST)
    weights[records.rows_of(cells[is_sound])] = numbers[is_sound]
    bad = [at for at in cells[~is_sound] if records.spelling(at).lower() not in MISSING_SPELLINGS]
    records.reject(
        np.array(bad, np.int64),
        lambda at: Problem("malformed", f"{records.quote(at)}, and no weight from 0 to 1e15"),
    )
    return weights
