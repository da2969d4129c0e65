"""Packed rows in the order they came, with an index by key.

Rows are only appended. One that leaves is marked FREE and stays readable until the next `append`,
which slides the others down in place once enough space is wasted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.state import State
from unflip.store.index import (
    AHEAD,
    candidate,
    empty_index,
    fetch_slot,
    fill,
    first_slot,
    insert,
    is_taken,
    next_slot,
)
from unflip.store.packed import Packed
from unflip.store.parts import NONE
from unflip.tables import Table
from unflip_records.arrays import Bytes, Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import copy_bytes

ENTRY = np.dtype(
    [
        ("key", "<u8"),  # 0 for a row that is never looked up
        ("start", "<i8"),  # of its bytes in `data`
        ("note", "<i8"),  # where its note, which is written later, starts in `notes`
        ("arrived", "<i8"),  # the owner's count of events, and its clock, when the row came
        ("clock", "<f8"),
        ("size", "<i4"),
        ("note_size", "<i4"),
        ("head", "<i4"),  # a queued entry holds a chain of them, which begins here
        ("link", "<i4"),  # the next in its chain
        ("queue", "u1"),
        ("marks", "u1"),
    ]
)
FREE, CHAINED, FIRST_QUEUE = range(3)  # the owner numbers its queues from FIRST_QUEUE
ENTRY_BYTES = ENTRY.itemsize + 16  # with its share of the index at its emptiest
SLACK = 16  # wasted space is at most this fraction of a large journal
_PIECE = 64 << 20  # bytes
_BYTE = np.dtype(np.uint8)
_SMALL = 1 << 20  # bytes that may always be wasted


class JournalArrays(NamedTuple):
    """A journal's arrays, for compiled code. Keep none of them past the next `append`."""

    entries: Table
    data: Bytes
    notes: Bytes
    slots: Indices  # a slot may point to an entry that has left


class Journal:
    """An append-only list of packed rows, each with an `ENTRY`, that can be found by key."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._entries = _GrowingArray(ENTRY)
        self._data, self._notes = _GrowingArray(_BYTE), _GrowingArray(_BYTE)
        self._index = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def entries(self) -> Table:
        return self._entries.values

    @property
    def data(self) -> Bytes:
        return self._data.values

    @property
    def bytes(self) -> int:
        """Those in use, whether their rows have left or not."""
        return len(self) * ENTRY_BYTES + len(self._data) + len(self._notes)

    def arrays(self) -> JournalArrays:
        if len(self._index) <= 2 * len(self):
            del self._index  # before its successor takes space
            self._index = empty_index(len(self))
            _fill_index(self.entries, self._index)
        return JournalArrays(self.entries, self.data, self._notes.values, self._index)

    def append(self, keys: Hashes, rows: Packed) -> Table:
        """Add rows, and return their entries, which are FREE until the owner queues them."""
        first, entries = len(self), np.empty(len(keys), ENTRY)
        _describe(entries, first, len(self._data), np.ascontiguousarray(keys), rows.starts)
        self._data.extend(rows.data)
        self._entries.extend(entries)
        return self.entries[first:]

    def write_notes(self, entries: Ints, notes: Packed) -> None:
        """Attach further bytes to entries, which must get them in the order that they came."""
        _place_notes(self.entries, entries, len(self._notes), notes.starts)
        self._notes.extend(notes.data)

    def rows(self, entries: Ints) -> Packed:
        lengths = self.entries["size"][entries].astype(np.int64)
        return Packed.of_spans(self.data, self.entries["start"][entries], lengths)

    def notes(self, entries: Ints) -> tuple[Bytes, Ints, Ints]:
        """A view of all notes, and the begins and lengths of those of `entries`."""
        begins, lengths = np.empty((2, len(entries)), np.int64)
        _find_notes(self.entries, entries, begins, lengths)
        return self._notes.values, begins, lengths

    def is_wasteful(self, held_bytes: int) -> bool:
        """Whether enough bytes belong to rows that have left to be worth a `compact`."""
        allowed = max(_SMALL, held_bytes // SLACK, min(held_bytes // 2, 64 * _SMALL))
        return self.bytes - held_bytes > allowed

    def compact(self) -> Indices:
        """Drop the FREE entries. Return, for each old place and the end, the entries before it."""
        places = np.zeros(len(self) + 1, np.int32)
        places[1:] = self.entries["queue"] != FREE
        np.cumsum(places, out=places)
        if len(self):
            data, notes = _slide(self.entries, self.data, self._notes.values, places)
            self._entries.cut(int(places[-1]))
            self._data.cut(data)
            self._notes.cut(notes)
            if places[-1] < len(places) - 1:
                self._index = np.empty(0, np.int32)
        return places

    def state(self) -> State:
        """A large journal is stored in pieces."""
        count = self.bytes // _PIECE + 1
        columns = (
            np.array_split(it, count) for it in (self.entries, self.data, self._notes.values)
        )
        first, *rest = (
            {"entries": {it: entries[it] for it in ENTRY.names or ()}, "data": data, "notes": notes}
            for entries, data, notes in zip(*columns, strict=True)
        )
        more = {"pieces": count, "rest": {str(n): piece for n, piece in enumerate(rest, 1)}}
        return {**first, **more} if rest else first

    def restore(self, state: State) -> None:
        """The further pieces are taken out of `state`, so that memory never holds all twice."""
        self._clear()
        for number in range(state.get("pieces", 1)):
            piece = state["rest"].pop(str(number)) if number else state
            entries = np.empty(len(piece["entries"]["key"]), ENTRY)
            for name, values in piece["entries"].items():
                entries[name] = values
            self._entries.extend(entries)
            self._data.extend(piece["data"])
            self._notes.extend(piece["notes"])


@inlined
def enter(entries: Table, index: Indices, entry: int) -> None:
    """Let a queued entry be found by its key, in place of one with that key that has left."""
    key = entries[entry].key
    slot = first_slot(index, key)
    while is_taken(index, slot):
        other = candidate(index, slot, key)
        if other != NONE and entries[other].queue < FIRST_QUEUE:
            break
        slot = next_slot(index, slot)
    fill(index, slot, key, entry)


@inlined
def find(journal: JournalArrays, key: np.uint64, queue: int) -> int:
    """The entry of `queue` that has this key, or NONE."""
    entries, index = journal.entries, journal.slots
    slot = first_slot(index, key)
    while is_taken(index, slot):
        entry = candidate(index, slot, key)
        if entry != NONE and entries[entry].key == key and entries[entry].queue == queue:
            return entry
        slot = next_slot(index, slot)
    return NONE


@inlined
def look_ahead(entries: Table, index: Indices, entry: int) -> None:
    """Start fetching the slot of an entry that comes soon after this one."""
    if entry + AHEAD < len(entries):
        fetch_slot(index, entries[entry + AHEAD].key)


@compiled
def _describe(entries: Table, first: int, start: int, keys: Hashes, starts: Ints) -> None:
    for row in range(len(entries)):
        entry = entries[row]
        entry.key, entry.start, entry.size = (
            keys[row],
            start + starts[row],
            starts[row + 1] - starts[row],
        )
        entry.head, entry.link, entry.queue, entry.marks = first + row, NONE, FREE, 0
        entry.note, entry.note_size, entry.arrived, entry.clock = 0, 0, 0, 0.0


@compiled
def _place_notes(entries: Table, noted: Ints, start: int, starts: Ints) -> None:
    for row in range(len(noted)):
        entry = entries[noted[row]]
        entry.note, entry.note_size = start + starts[row], starts[row + 1] - starts[row]


@compiled
def _find_notes(entries: Table, noted: Ints, begins: Ints, lengths: Ints) -> None:
    for row in range(len(noted)):
        begins[row], lengths[row] = entries[noted[row]].note, entries[noted[row]].note_size


@compiled
def find_all(journal: JournalArrays, keys: Hashes, queue: int, found: Ints) -> None:
    """Set `found` to the entry of `queue` that has each key, or NONE."""
    for row in range(len(keys)):
        found[row] = find(journal, keys[row], queue)


@compiled
def _fill_index(entries: Table, index: Indices) -> None:
    for entry in range(len(entries)):
        look_ahead(entries, index, entry)
        if entries[entry].queue >= FIRST_QUEUE and entries[entry].key:
            insert(index, entries[entry].key, entry)


@compiled
def _slide(entries: Table, data: Bytes, notes: Bytes, places: Indices) -> tuple[int, int]:
    """Return the bytes of data and of notes that remain."""
    start = note = 0
    for old in range(len(entries)):
        entry = entries[old]
        if entry.queue == FREE:
            continue
        if entry.start != start:
            copy_bytes(data, entry.start, entry.size, data, start)
        if entry.note != note:
            copy_bytes(notes, entry.note, entry.note_size, notes, note)
        entry.start, entry.note = start, note
        start, note = start + entry.size, note + entry.note_size
        entry.head = places[entry.head]
        if entry.link != NONE:
            entry.link = places[entry.link]
        if places[old] != old:
            entries[places[old]] = entry
    return start, note


class _GrowingArray:
    """An array that grows in place, since a copy would double the memory for a moment.

    It is a bytearray, which the system remaps. NumPy's large arrays would be copied.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._memory = dtype, bytearray()

    def __len__(self) -> int:
        return len(self._memory) // self._dtype.itemsize

    @property
    def values(self) -> NDArray[Any]:
        return np.frombuffer(self._memory, self._dtype)

    def extend(self, values: NDArray[Any]) -> None:
        data = np.ascontiguousarray(values).view(np.uint8).data
        try:
            self._memory += data
        except BufferError:  # somebody still holds a view, as of a state
            self._memory = self._memory + data

    def cut(self, length: int) -> None:
        try:
            del self._memory[length * self._dtype.itemsize :]
        except BufferError:
            self._memory = self._memory[: length * self._dtype.itemsize]
