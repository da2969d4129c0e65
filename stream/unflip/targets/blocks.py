"""Whether an action hid an event's outcome."""

import numpy as np

from unflip.targets.signs import SignReader
from unflip_records.arrays import Flags
from unflip_records.records import Problem, Records

_ACTIONS = {"block": 1, "blocked": 1, "allow": -1, "allowed": -1}


def read_blocked(records: Records, fields: list[int], name: str) -> Flags:
    """Whether each record is marked as blocked. One with an unreadable mark is rejected."""
    cells = records.cells_of(fields)
    signs = SignReader(None).signs(records, cells)
    for at in np.flatnonzero(signs > 1).tolist():
        signs[at] = _ACTIONS.get(records.spelling(int(cells[at])).strip().lower(), signs[at])
    why = f"and {name!r} must be true, false, block or allow"
    records.reject(cells[signs > 1], lambda at: Problem("malformed", f"{records.quote(at)}, {why}"))
    is_blocked = np.zeros(len(records), np.bool_)
    is_blocked[records.rows_of(cells[signs == 1])] = True
    return is_blocked
