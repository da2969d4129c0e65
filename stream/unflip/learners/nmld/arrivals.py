"""Noticing a label that has come into use, and is not merely rare."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.learners.nmld.linear import padded
from unflip.state import Alignment, State
from unflip.tables import Record, Table, record_type, sized
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined

_LABEL = record_type(
    "start",  # the row of the positive that may have opened a surge
    "hits",  # positives from there on
    "before",  # positives before it
    "status",
)
WATCHED, ARRIVED, SETTLED = range(3)
_SURGE = 4.0  # times the earlier rate
_SURPRISE = 12.0  # minus the logarithm of the chance that a steady label does this
_EARLIEST = 32  # fewer earlier rows than this are soon outweighed


@inlined
def _has_arrived(label: Record, row: float) -> bool:
    """Count a positive. The surge must hold most of the label's positives, so little is lost."""
    if label.hits * label.start < _SURGE * (label.before + 1.0) * (row - label.start):
        label.before, label.hits = label.before + label.hits, 0.0
    if label.hits == 0.0:
        label.start, label.hits = row, 1.0
        return False
    hits, before = label.hits, label.before
    label.hits += 1.0
    if hits < before or label.start < _EARLIEST:
        return False
    orders = math.lgamma(hits + before + 1.0) - math.lgamma(hits + 1.0) - math.lgamma(before + 1.0)
    surprise: float = hits * math.log(row / (row - label.start)) - orders
    return surprise > _SURPRISE


@compiled
def _watch(table: Table, seen: Floats, first_row: int) -> int:
    for row in range(len(seen)):
        found = False
        for column in range(seen.shape[1]):
            label = table[column]
            is_counted = seen[row, column] > 0.0 and label.status == WATCHED
            if is_counted and _has_arrived(label, float(first_row + row)):
                label.status, found = ARRIVED, True
        if found:
            return row + 1
    return 0


class Arrivals:
    def __init__(self) -> None:
        self._table = np.zeros(0, _LABEL)
        self.is_due = False  # some label has arrived, and has not been taken

    def watch(self, seen: Floats, first_row: int) -> int:
        """Count rows up to the first at which a label arrives. Say how many those were."""
        if seen.shape[1] > len(self._table):
            self._table = sized(self._table, seen.shape[1])
        rows = _watch(self._table, seen, first_row)
        self.is_due = rows > 0
        return rows or len(seen)

    def take(self) -> tuple[Ints, Ints]:
        """The columns that have arrived, and the row at which each began."""
        columns = np.flatnonzero(self._table["status"] == ARRIVED)
        self._table["status"][columns], self.is_due = SETTLED, False
        return columns, self._table["start"][columns].astype(np.int64)

    def state(self) -> State:
        return {name: self._table[name].copy() for name in _LABEL.names or ()}

    def restore(self, state: State) -> None:
        self._table = np.zeros(len(state["start"]), _LABEL)
        for name, values in state.items():
            self._table[name] = values
        self.is_due = bool((self._table["status"] == ARRIVED).any())

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """A surge goes on from the latest start, with all positives that no worker ruled out."""
        labels = max(int(places.labels.max(initial=-1)) + 1 for places in alignments)
        merged = sized(self._table, labels).copy()
        total = (1 - len(parts)) * padded(self._positives(), labels)
        for part, places in zip(parts, alignments, strict=True):
            columns = places.labels[: len(part._table)]
            total[columns] += part._positives()
            for name in "start", "before", "status":
                merged[name][columns] = np.maximum(merged[name][columns], part._table[name])
        merged["hits"] = total - merged["before"]
        self._table = merged

    def _positives(self) -> Floats:
        positives: Floats = self._table["before"] + self._table["hits"]
        return positives
