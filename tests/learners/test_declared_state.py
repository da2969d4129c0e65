from typing import NamedTuple

import numpy as np

from unflip.state import DeclaredState, Growing, Kept
from unflip.tables import Table, record_type

RECORD = record_type("count", sums=2)


class Pair(NamedTuple):
    table: Table
    flags: np.ndarray


class Part(DeclaredState):
    _pair: Kept[Pair]
    by_slot: Growing[Table]

    def __init__(self):
        self._pair = Pair(np.zeros((2, 3), RECORD), np.zeros(2, bool))
        self.by_slot = np.zeros(8, RECORD)


def test_tables_and_named_tuples_come_back_as_copies_of_their_own_type():
    part, other = Part(), Part()
    part._pair.table["sums"][0, 1] = 4, 5
    part._pair.flags[0] = part.by_slot["count"][2] = 1
    state = part.state()
    assert state["pair"]["table"].keys() == {"count", "sums"}
    other.restore(state)
    assert np.array_equal(other._pair.table, part._pair.table)
    assert other._pair.flags.tolist() == [True, False]
    assert not np.shares_memory(other._pair.flags, part._pair.flags)
    assert other.by_slot["count"].tolist() == [0, 0, 1]
