"""The segments that are searched, as cells of a table: categories, bands and classes."""

from collections import Counter
from typing import NamedTuple
from zlib import crc32

import numpy as np

from unflip.evaluation.sampling import BANDS, FIRST_VALUES, Bands, band_of, fetch_ahead
from unflip.evaluation.segments import MISSING, band_name
from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, Batch
from unflip.features.encoder import Encoder
from unflip.features.vocabulary import CAPACITY
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled, inlined

MOST_NUMBERS = 128
MOST_CATEGORIES, MOST_IN_FIELD = 4096, 100

# The cells: all events, then the predicted classes by a hash, the numbers, and the categories.
ALL, _CLASSES, _CLASS_CELLS = 0, 1, 256
_NUMBERS, _PER_NUMBER = _CLASSES + _CLASS_CELLS, BANDS + 1  # the last is for a missing value
_CATEGORIES = _NUMBERS + MOST_NUMBERS * _PER_NUMBER
CELLS = _CATEGORIES + MOST_CATEGORIES
_NONE = -1


class Memberships(NamedTuple):
    """The cells of some events."""

    starts: Ints  # event i is in cells[starts[i]:starts[i + 1]]
    cells: Indices


class Candidates:
    """Gives cells to the first numbers and categories of the vocabulary, in its order.

    A candidate is a span of cells: one category or class, or neighbouring bands of one number.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.bands = encoder, Bands.of(MOST_NUMBERS)
        self._first_cell = np.full(CAPACITY, _NONE, np.int16)  # by slot
        self._numbers: list[int] = []  # their slots, as is the next
        self._categories: list[int] = []
        self._in_field = Counter[int]()
        self._slots_seen = 0

    def catch_up(self) -> None:
        """Take in the slots that the vocabulary has gained."""
        first, sources = self._slots_seen, self.encoder.sources
        if len(sources) == first:
            return
        new, self._slots_seen = sources[first:], len(sources)
        numbers = np.flatnonzero(new["kind"] == NUMBER_SLOT)[: MOST_NUMBERS - len(self._numbers)]
        for slot in (first + numbers).tolist():
            self._first_cell[slot] = _NUMBERS + _PER_NUMBER * len(self._numbers)
            self._numbers.append(slot)
        full = [field for field, count in self._in_field.items() if count == MOST_IN_FIELD]
        is_open = (new["kind"] == CATEGORY_SLOT) & (len(self._categories) < MOST_CATEGORIES)
        found = np.flatnonzero(is_open & ~np.isin(new["field"], full))
        for slot, field in zip((first + found).tolist(), new["field"][found].tolist(), strict=True):
            if self._in_field[field] < MOST_IN_FIELD and len(self._categories) < MOST_CATEGORIES:
                self._in_field[field] += 1
                self._first_cell[slot] = _CATEGORIES + len(self._categories)
                self._categories.append(slot)

    @property
    def cells_in_use(self) -> int:
        """No event has a cell from here on."""
        if self._categories:
            return _CATEGORIES + len(self._categories)
        return _NUMBERS + _PER_NUMBER * len(self._numbers)

    def of_events(self, batch: Batch, rows: Ints, classes: Ints, *, learn: bool) -> Memberships:
        """`classes` has a cell or -1 for each of `rows`. With `learn`, bands may be found."""
        self.catch_up()
        width = min(self.encoder.width, batch.dense.shape[1], MOST_NUMBERS)
        most = len(rows) * (2 + width) + len(batch.slots)
        found = Memberships(np.zeros(len(rows) + 1, np.int64), np.empty(most, np.int32))
        rows_of = batch.dense, batch.starts, batch.slots, batch.values
        _find_cells(*rows_of, width, rows, classes, self._first_cell, *self.bands, learn, *found)
        return found

    def spans(self, *, with_classes: bool) -> tuple[Ints, Ints]:
        """The first cell of each candidate, and the cell after its last."""
        self.catch_up()
        lows, highs = np.triu_indices(BANDS + 1, 1)
        firsts = _NUMBERS + _PER_NUMBER * np.arange(len(self._numbers))[:, None]
        singles = np.r_[
            _CLASSES + np.arange(_CLASS_CELLS * with_classes),
            firsts[:, 0] + BANDS,
            _CATEGORIES + np.arange(len(self._categories)),
        ]
        return np.r_[singles, (firsts + lows).ravel()], np.r_[singles + 1, (firsts + highs).ravel()]

    def are_times(self, starts: Ints) -> Flags:
        """Whether each candidate is a timestamp's hour, weekday or the like."""
        table = self.encoder.fields
        kinds = {name: it["read_as"] for name, it in table.describe().items()}
        times = [at for at, name in enumerate(table.names) if kinds.get(name) == "timestamp"]
        is_time = np.isin(self.encoder.sources["field"][self._categories], times)
        return np.isin(starts, _CATEGORIES + np.flatnonzero(is_time))

    def describe(self, start: int, stop: int) -> tuple[str, str]:
        """The field and the value of a candidate that is no class."""
        if start >= _CATEGORIES:
            slot = self._categories[start - _CATEGORIES]
            name, field = self.encoder.name(slot), self.encoder.field_name(slot)
            cut = name.find("=", len(field))
            return (name[:cut], name[cut + 1 :]) if cut >= 0 else (field, name[len(field) + 1 :])
        number, band = divmod(start - _NUMBERS, _PER_NUMBER)
        name = self.encoder.name(self._numbers[number])
        if band == BANDS:
            return name, MISSING
        edges = [-np.inf, *self.bands.values[number, : BANDS - 1].tolist(), np.inf]
        return name, band_name(edges[band], edges[band + stop - start])

    def cells_for(self, worker: "Candidates", slots: Indices) -> Ints:
        """For each of a worker's cells, the own one that means the same, or -1.

        `slots` are the places of its slots here. Bands that are not found yet become the worker's.
        """
        self.catch_up()
        worker.catch_up()
        cells: Ints = np.r_[np.arange(_NUMBERS), np.full(CELLS - _NUMBERS, _NONE)]
        own = self._first_cell[slots[worker._categories]]
        cells[_CATEGORIES + np.arange(len(own))] = np.where(own >= _CATEGORIES, own, _NONE)
        for theirs, first in enumerate(self._first_cell[slots[worker._numbers]].tolist()):
            if not _NUMBERS <= first < _CATEGORIES:
                continue
            number = (first - _NUMBERS) // _PER_NUMBER
            if self.bands.taken[number] < FIRST_VALUES:
                for table, other in zip(self.bands, worker.bands, strict=True):
                    table[number] = other[theirs]
            is_alike = np.array_equal(self.bands.values[number], worker.bands.values[theirs])
            each = np.arange(0 if is_alike else BANDS, _PER_NUMBER)
            cells[_NUMBERS + _PER_NUMBER * theirs + each] = first + each
        return cells


def class_cell(name: str) -> int:
    """The cell of the events for which this class was predicted."""
    return _CLASSES + crc32(name.encode(errors="replace")) % _CLASS_CELLS


def is_class(cell: int) -> bool:
    """Whether a cell is that of a predicted class."""
    return _CLASSES <= cell < _NUMBERS


def are_bands(starts: Ints) -> np.ndarray:
    """Whether each candidate that starts at these cells is a span of a number's values."""
    is_number = (starts >= _NUMBERS) & (starts < _CATEGORIES)
    return np.asarray(is_number & ((starts - _NUMBERS) % _PER_NUMBER < BANDS))


def span_sums(table: Floats, starts: Ints, stops: Ints) -> Floats:
    """The sums of a table's rows, for each candidate."""
    below = np.cumsum(table[: stops.max(initial=1)], axis=0)
    sums: Floats = below[stops - 1] - below[starts - 1]
    return sums


@inlined
def _cell_of(cell: int, value: float, taken: Ints, edges: Floats, learn: bool) -> int:
    """The cell of a value, from the first cell of its slot."""
    if not _NUMBERS <= cell < _CATEGORIES:
        return cell
    if value != value:
        return cell + BANDS
    number = np.uint32(cell - _NUMBERS) // np.uint32(_PER_NUMBER)
    if not (learn or taken[number] == FIRST_VALUES):
        return _NONE
    band = band_of(taken, edges, int(np.int64(number)), value)
    return _NONE if band == _NONE else cell + band


@compiled
def _find_cells(
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    width: int,
    rows: Ints,
    classes: Ints,
    first_cell: np.ndarray,
    taken: Ints,
    edges: Floats,
    learn: bool,
    ends: Ints,
    cells: Indices,
) -> None:
    count = 0
    for index in range(len(rows)):
        row = rows[index]
        cells[count], cells[count + 1] = ALL, classes[index]
        count += 1 + (classes[index] != _NONE)
        fetch_ahead(dense, rows, index)
        for column in range(np.uint32(width)):
            cell = _cell_of(first_cell[column] + 0, dense[row, column], taken, edges, learn)
            cells[np.uint64(count)], count = cell, count + (cell != _NONE)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            if slots[at] < CAPACITY:  # or else it is an outside model's score
                cell = _cell_of(first_cell[slots[at]] + 0, values[at], taken, edges, learn)
                cells[np.uint64(count)], count = cell, count + (cell != _NONE)
        ends[index + 1] = count
