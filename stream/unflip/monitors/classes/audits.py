"""The audits of a multi-class job, for the whole stream and for its latest events."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.monitors.audits.base import LEAST_AUDITS
from unflip.monitors.audits.sums import AuditedSums
from unflip.monitors.audits.window import AuditWindow
from unflip.monitors.classes.counts import ROW, Counts, renumbered
from unflip.monitors.classes.estimates import AUDITED_CLASSES, UNKNOWN, Audited, Estimate
from unflip.noise.matrices.layout import spread
from unflip.state import State
from unflip_records.arrays import Floats, Indices

_FIELDS = ROW.names or ()


class ClassAudits:
    def __init__(self, window: int) -> None:
        self._size, self._all, self._window = window, Audited(), AuditWindow(window)

    @property
    def count(self) -> int:
        return self._all.cells.count

    def add(self, rows: np.ndarray, chance: Floats) -> None:
        self._all.add(rows, chance)
        self._window.add(rows["event"], chance=chance, **{name: rows[name] for name in _FIELDS})

    def whole(self, counts: Counts) -> Estimate:
        return self._all.estimate(counts.tally("seen"), counts.cells)

    def recent(self, counts: Counts) -> Estimate:
        columns = self._window.among(counts.recent["event"])
        if columns is None or len(columns["chance"]) < LEAST_AUDITS:
            return UNKNOWN
        classes = len(counts.classes)
        return Audited.estimate_for(counts.recent, _rows(columns), columns["chance"], classes)

    def state(self) -> State:
        cells, sums = self._all.cells.state(), self._all.sums.state()
        return {"cells": cells, "sums": sums, "window": self._window.state()}

    def restore(self, state: State) -> None:
        self._all.cells.restore(state["cells"])
        self._all.sums.restore(state["sums"])
        self._window.restore(state["window"])

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        pairs = list(zip(parts, places, strict=True))
        self._all.cells.merge([part._all.cells for part in parts], ())
        if max(int(place.max(initial=0)) for place in places) < AUDITED_CLASSES:
            self._all.sums.merge([_renumbered(part._all.sums, place) for part, place in pairs], ())
        else:  # only the loss is read
            self._all.sums.merge([part._all.sums for part in parts], ())
        for part, place in pairs:
            if columns := part._window.state()["columns"]:
                rows = renumbered(_rows(columns), place)
                named = {name: rows[name] for name in _FIELDS}
                self._window.add(rows["event"], chance=columns["chance"], **named)


def _rows(columns: State) -> np.ndarray:
    return np.rec.fromarrays([columns[name] for name in _FIELDS], ROW).view(ROW, np.ndarray)


def _renumbered(sums: AuditedSums, places: Indices) -> AuditedSums:
    """Its moments are of a 1, the loss, and two sums for each class."""
    moves = np.append([0, 1], 2 + 2 * places[:, None] + np.arange(2))
    state, size, moved = sums.state(), int(moves.max()) + 1, AuditedSums()
    weighted, squared = (
        spread(state["weighted"], moves, size, 1),
        spread(state["squared"], moves, size, 1, 2),
    )
    moved.restore({**state, "weighted": weighted, "squared": squared})
    return moved
