"""From a batch to the table that trees split on."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, SOURCE, UNLISTED, Batch
from unflip.learners.trees.forest import Singles
from unflip.state import DeclaredState, Kept, State, grown
from unflip.summary.forest import ForestReport
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined

MOST_COLUMNS = 256
NO_COLUMN = -1
_COUNT, _SHARE = range(2)
_PRIOR_EVENTS = 10.0  # a new category starts with the whole stream's share, at this strength
_SHARE_MEMORY = 20_000.0  # events of one category
_LARGEST = 3e38  # as a float32


class TreeColumns(DeclaredState):
    """Turns batches into the table that trees split on.

    Each number has a column, and each field of categories two. Words have none.

    A category is the share of positive labels that it had before this event, which ranks many
    values at once, and also an arbitrary code, which tells apart values with the same share.
    Columns are given out in the order of the slots, until there are `MOST_COLUMNS`.
    """

    of_slot: Kept[Indices]  # for a category, the first of its field's two
    is_category: Kept[Flags]  # per column
    left_out: Kept[int] = 0  # numbers, and fields of categories, that came too late for a column
    _keys: Kept[Hashes]  # per column: the key of its first slot
    _shares: Kept[Floats]  # the whole stream's, and then each slot's

    def __init__(self) -> None:
        self.of_slot, self.is_category = np.zeros(0, np.int32), np.zeros(0, np.bool_)
        self._keys, self._shares = np.zeros(0, np.uint64), np.zeros((1, 2))
        self._slots = 0  # of `of_slot` that are in use
        self._of_field: dict[int, int] = {}

    @property
    def width(self) -> int:
        return len(self._keys)

    def in_order(self) -> Ints:
        """The columns, in an order that the order of a file's columns does not change."""
        return np.argsort(self._keys, kind="stable")

    def report(self, mode: str, trees: int, refits: int, share: float) -> ForestReport:
        """The summary's account of a forest on these columns."""
        return ForestReport(
            mode=mode,
            awake=bool(trees),
            trees=trees,
            refits=refits,
            share=share,
            columns=self.width,
            columns_left_out=self.left_out,
        )

    def matrix(self, batch: Batch, learn: Flags, positive: Flags) -> Singles:
        """The rows, with NaN for what they lack. Those in `learn` then count toward the shares."""
        self.reserve(batch)
        matrix = np.empty((batch.rows, self.width), np.float32)
        self.call(batch, learn, positive, matrix)()
        return matrix

    def call(self, batch: Batch, learn: Flags, positive: Flags, matrix: Singles) -> partial[None]:
        """The compiled call behind `matrix`, for a batch that `reserve` has seen."""
        rows = batch.dense, batch.starts, batch.slots, batch.values, batch.keys
        tables = self.of_slot, self.is_category, self._shares
        arguments = *tables, *rows, learn, positive, matrix
        return partial(_fill, *arguments)

    def reserve(self, batch: Batch) -> None:
        """Give columns to the slots that are new in this batch."""
        known, slots = self._slots, len(batch.keys)
        if known >= slots:
            return
        self._slots, self._shares = slots, grown(self._shares, slots + 1)
        self.of_slot = grown(self.of_slot, slots)
        self.of_slot[known:slots] = NO_COLUMN
        sources = batch.sources[known:slots]
        if not len(batch.sources):  # no encoder made these rows, so all count as numbers
            sources = np.zeros(slots - known, SOURCE)
            sources["kind"] = NUMBER_SLOT
        is_category = (sources["kind"] == CATEGORY_SLOT) & (sources["field"] != UNLISTED)
        categories = np.flatnonzero(is_category)
        fields, firsts, which = np.unique(sources["field"][categories], True, True)
        numbers = np.flatnonzero(sources["kind"] == NUMBER_SLOT)
        for new in np.sort(np.append(numbers, categories[firsts])).tolist():
            key, field = batch.keys[known + new], int(sources["field"][new])
            if not is_category[new]:
                self.of_slot[known + new] = self._add(key, is_category=False)
            elif field not in self._of_field:
                self._of_field[field] = self._add(key, is_category=True)
        of_field = np.array([self._of_field[field] for field in fields.tolist()], np.int32)
        self.of_slot[known + categories] = of_field[which]

    def _add(self, key: np.uint64, *, is_category: bool) -> int:
        column, count = self.width, 2 if is_category else 1
        if column + count > MOST_COLUMNS:
            self.left_out += 1
            return NO_COLUMN
        self.is_category = np.append(self.is_category, np.full(count, is_category))
        self._keys = np.append(self._keys, np.full(count, key))
        return column

    def _by_field(self, amounts: Floats) -> Floats:
        """Amounts by column (last axis), with each category's two in the first."""
        firsts = np.array([it for it in self._of_field.values() if it != NO_COLUMN], np.int64)
        amounts = np.append(amounts, np.zeros((*amounts.shape[:-1], 1)), axis=-1)  # for NO_COLUMN
        amounts[..., firsts] += amounts[..., firsts + 1]
        amounts[..., firsts + 1] = 0.0
        return amounts

    def by_slot(self, batch: Batch, amounts: Floats) -> tuple[Floats, Floats]:
        """Each row's amounts by column, given to its dense slots and to its entries."""
        amounts = self._by_field(amounts)
        dense = amounts[:, self.of_slot[: batch.dense.shape[1]]]
        row_of = batch.entry_rows()
        cells, sharers = (row_of, self.of_slot[batch.slots]), np.zeros(amounts.shape)
        np.add.at(sharers, cells, 1.0)
        return dense, amounts[cells] / sharers[cells]

    def spread(self, amounts: Floats) -> Floats:
        """An amount per column, shared among its slots by how often each has come."""
        columns = self.of_slot[: self._slots] % (self.width + 1)
        counts = self._shares[1 : self._slots + 1, _COUNT] + 1e-9
        return self._by_field(amounts)[columns] * counts / np.bincount(columns, counts)[columns]

    def state(self) -> State:
        return super().state() | {
            "of_slot": self.of_slot[: self._slots],
            "of_field": np.array([*self._of_field.items()], np.int64).reshape(-1, 2),
            "shares": self._shares[: self._slots + 1],
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._slots, self._of_field = len(self.of_slot), dict(state["of_field"].tolist())

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> list[Ints]:
        """Pool the shares, and say where each part's columns lie.

        Slots and columns that are new in this round are taken from the first part, whose slots
        keep their places. The others' get `NO_COLUMN`, unless they have the same key.
        """
        at_start = self._shares[: self._slots + 1, _COUNT]
        self.restore(parts[0].state())
        size = max(self._slots, *(int(place.max(initial=-1)) + 1 for place in places)) + 1
        counts, sums = np.zeros((2, size))
        for part, place in zip(parts, places, strict=True):
            rows = np.append(0, place[: part._slots] + 1)
            own = part._shares[: len(rows)]
            np.add.at(counts, rows, own[:, _COUNT])
            np.add.at(sums, rows, own[:, _COUNT] * own[:, _SHARE])
        shares = sums / np.maximum(counts, 1.0)
        counts[: len(at_start)] -= (len(parts) - 1) * at_start
        self._shares = np.column_stack([np.minimum(counts, _SHARE_MEMORY), shares])
        self._shares[self._slots + 1 :] = 0.0
        own_column = {name: column for column, name in enumerate(self._names())}
        return [
            np.array([own_column.get(name, NO_COLUMN) for name in part._names()], np.int64)
            for part in parts
        ]

    def _names(self) -> list[tuple[int, bool]]:
        keys = self._keys.tolist()
        return [(key, column > 0 and keys[column - 1] == key) for column, key in enumerate(keys)]


@inlined
def _single(value: float) -> float:
    return value if math.isnan(value) else min(max(value, -_LARGEST), _LARGEST)


@inlined
def _count(shares: Floats, at: int, positive: bool) -> None:
    if shares[at, _COUNT] == 0.0:
        shares[at, _SHARE] = shares[0, _SHARE] if at else 0.5
    shares[at, _COUNT] = min(shares[at, _COUNT] + 1.0, _SHARE_MEMORY)
    shares[at, _SHARE] += (positive - shares[at, _SHARE]) / (shares[at, _COUNT] + _PRIOR_EVENTS)


@compiled
def _fill(
    of_slot: Indices,
    is_category: Flags,
    shares: Floats,
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    keys: Hashes,
    learn: Flags,
    positive: Flags,
    matrix: Singles,
) -> None:
    for row in range(len(dense)):
        width = min(dense.shape[1], matrix.shape[1])
        for column in range(width):
            matrix[row, column] = _single(dense[row, column])
        for column in range(width, matrix.shape[1]):
            matrix[row, column] = math.nan
        for entry in range(starts[row], starts[row + 1]):
            slot, column = slots[entry], of_slot[slots[entry]]
            if column == NO_COLUMN:
                continue
            if not is_category[column]:
                matrix[row, column] = _single(values[entry])
                continue
            # A value that was never learned is missing. Of several, the highest share stands.
            share = shares[slot + 1, _SHARE]
            if shares[slot + 1, _COUNT] > 0.0 and not matrix[row, column] > share:
                matrix[row, column], matrix[row, column + 1] = share, keys[slot] >> np.uint64(40)
            if learn[row]:
                _count(shares, slot + 1, positive[row])
        if learn[row]:
            _count(shares, 0, positive[row])
