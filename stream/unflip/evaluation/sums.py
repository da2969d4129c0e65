"""Tables that only ever grow by addition, and so can be stored, merged and added in any order."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np

from unflip.state import Alignment, State, with_gains
from unflip_records.arrays import Floats, Ints

UNIT = 2.0**-20  # what is summed is rounded to this, so that a sum is exact in any order
MOST_PAIRED = 128  # classes, for a table with two axes of them to be kept


def rounded(values: Floats) -> Floats:
    """To whole `UNIT`s."""
    return np.rint(values / UNIT) * UNIT


class Sums:
    """Named arrays of sums over some events. Each is all zeros until it is first asked for.

    A scope with many groups keeps `is_brief` ones, in which a grader may leave out detail.
    """

    def __init__(self, *, is_brief: bool = False) -> None:
        self.is_brief = is_brief
        self._tables: dict[str, Floats] = {}

    def table(self, name: str, *shape: int) -> Floats:
        """The array itself, to read or to add to."""
        if name not in self._tables:
            self._tables[name] = np.zeros(shape)
        return self._tables[name]

    def add(self, name: str, amounts: Floats | Ints) -> None:
        self.table(name, *amounts.shape)[...] += amounts

    def absorb(self, other: "Sums", sign: int = 1) -> None:
        for name, amounts in other._tables.items():
            self.add(name, sign * amounts)

    def relabel(self, label_axes: Mapping[str, Collection[int]], places: Ints, labels: int) -> None:
        """Move each class or tag to its place among `labels`, along these axes of each table."""
        for name in self._tables.keys() & label_axes.keys():
            old, axes = self._tables.pop(name), label_axes[name]
            if len(axes) == 1 or labels <= MOST_PAIRED:
                index = [places if at in axes else np.arange(n) for at, n in enumerate(old.shape)]
                shape = [labels if at in axes else n for at, n in enumerate(old.shape)]
                self.table(name, *shape)[np.ix_(*index)] = old

    def state(self) -> State:
        """Only the cells that are not 0, each by its place in the flattened table."""
        used = {name: np.flatnonzero(table) for name, table in sorted(self._tables.items())}
        return {
            name: {"shape": list(table.shape), "cells": cells, "values": table.ravel()[cells]}
            for name, cells in used.items()
            if len(cells) and (table := self._tables[name]).size
        }

    def restore(self, state: State) -> None:
        self._tables = {}
        for name, stored in state.items():
            self.table(name, *stored["shape"]).put(stored["cells"], stored["values"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment] = ()) -> None:
        """Take in what each of `parts` has added to a copy of this one."""
        self._tables = with_gains(self._tables, [part._tables for part in parts])
