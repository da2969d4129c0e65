"""A few numbers for each of the newest events."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.monitors.window import window_shares
from unflip.state import State
from unflip_records.arrays import Floats


class RecentRows:
    def __init__(self, window: int, width: int) -> None:
        self._window = window
        self.rows: Floats = np.empty((0, width))
        self._count = 0

    def add(self, rows: Floats) -> None:
        self.rows = self.joined(rows)
        self._count += len(rows)

    def joined(self, rows: Floats) -> Floats:
        """The window as it would be after `rows`."""
        return np.vstack([self.rows, rows])[-self._window :]

    def state(self) -> State:
        return {"rows": self.rows, "count": self._count}

    def restore(self, state: State) -> None:
        self.rows, self._count = np.array(state["rows"])[-self._window :], state["count"]

    def merge(self, parts: Sequence[Self]) -> None:
        added = [part._count - self._count for part in parts]
        for part, share in zip(parts, window_shares(added, self._window), strict=True):
            self.rows = self.joined(part.rows[max(len(part.rows) - share, 0) :])
        self._count += sum(added)
