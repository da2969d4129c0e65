"""The short cut for one dense event, where calling a loop costs more than running it."""

from collections.abc import Callable
from functools import partial
from struct import Struct
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels
from unflip.learners.linear.outputs import Rows
from unflip_records.arrays import Floats
from unflip_records.jit import bound


class SingleRow:
    """Arrays for one row, and compiled calls that are bound to them and to a learner's tables."""

    def __init__(self, width: int = 0) -> None:
        scaled = Batch.from_dense(np.zeros((1, width)), np.zeros(0, np.uint64))
        # The labels share one buffer, so that one call writes them all.
        buffer = np.zeros(12, np.int8)
        self.write = partial(Struct("dbb??").pack_into, buffer.data, 0)
        self.learn, self.positive = buffer[10:11].view(np.bool_), buffer[11:].view(np.bool_)
        labels = BinaryLabels(buffer[8:9], buffer[9:10], buffer[:8].view(np.float64))
        self.rows = Rows.of(scaled, labels)
        self.out = self.rows.out
        self.source: Floats | None = None  # the row that `calls` read; None when they are stale
        self.takes_audits = False  # whether the tables that they are bound to have room for one
        self.calls: list[Callable[[], None]] = []

    def bind(self, source: Floats, calls: list[partial[None]]) -> None:
        self.source, self.takes_audits = source, bool(self.rows.audited[0])
        self.calls = list(map(bound, calls))

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()
