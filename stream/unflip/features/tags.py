"""Multi-label targets as a matrix."""

from typing import NamedTuple

from unflip_records.arrays import Floats, Ints

MAX_LABELS = 2048


class Tags(NamedTuple):
    """The labels of some events. Columns are numbered in order of first appearance.

    Nothing done for row i may depend on the columns from `known[i]` on: they exist only because a
    later row of the same block names them.
    """

    names: list[str]
    values: Floats  # (rows, labels): +1 present, -1 absent, or a real number for a garbled label
    known: Ints  # per row: how many labels had appeared, this row's included
