"""The audits of the newest events."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unflip.monitors.audits.base import padded
from unflip.state import Alignment, State
from unflip_records.arrays import Ints

Columns = dict[str, NDArray[Any]]


class AuditWindow:
    """Columns about as many audits as the window has events. A matrix may grow wider."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._events = np.empty(0, np.int64)
        self._columns: Columns = {}

    def add(self, events: Ints, **columns: NDArray[Any]) -> None:
        events = np.append(self._events, events)
        # By event and not by arrival: an audit that is days late must not push out a newer one.
        self._events, kept = np.unique(events, return_index=True)
        self._events, kept = self._events[-self._window :], kept[-self._window :]
        for name, new in columns.items():
            old = self._columns.get(name, new[:0])
            both = np.concatenate([padded(old, new.shape[1:]), padded(new, old.shape[1:])])
            self._columns[name] = both[kept]

    def among(self, events: Ints) -> Columns | None:
        """The columns for the audits of these events, or None if there never was an audit."""
        inside = np.isin(self._events, events)
        return {name: column[inside] for name, column in self._columns.items()} or None

    def state(self) -> State:
        return {"events": self._events, "columns": dict(self._columns)}

    def restore(self, state: State) -> None:
        self._events = np.array(state["events"])
        self._columns = {name: np.array(column) for name, column in state["columns"].items()}

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        for part in parts:
            self.add(part._events, **part._columns)
