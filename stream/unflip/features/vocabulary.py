"""A slot for each feature, in order of first appearance, and the loop that looks slots up.

Each slot has a readable name: `price`, `vector[3]`, `city=Paris`, `note:refund`, `when@hour=9`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, SOURCE, WORD_SLOT, Batch, sources_of
from unflip.features.calendar import part_names
from unflip.features.cell_loop import (
    AS_LEVEL,
    AS_NUMBER,
    AS_WORDS,
    IF_KNOWN,
    IF_ROOM,
    Readings,
)
from unflip.features.fields import BlockFields
from unflip.features.hashes import Key
from unflip.features.words import WordSpans, split_words
from unflip.state import State
from unflip_records.arrays import Bytes, Flags, Hashes, Indices, Ints
from unflip_records.characters import LOWER_CASE_BIT, SPACE
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch
from unflip_records.records import LIST_SUFFIX, Cells, Records

CAPACITY = 1 << 18  # past this, new features share the slots of old ones
UNKNOWN = -1
NAME_BYTES = 80
_TABLE_MASK = 2 * CAPACITY - 1


ORIGIN = np.dtype([("item", np.int64), ("begin", np.int32), ("end", np.int32)])  # a word's text
_SHORT_ROW, _SHORT_MASK = 256, 4095
_AHEAD = 16  # readings


class SlotTable(NamedTuple):
    """The vocabulary as compiled code sees it."""

    table: Ints  # open addressing by a key's low bits; holds its high bits, and slot + 1
    keys: Hashes
    size: Ints  # one element
    shared: Ints  # one element: values that found no slot of their own


@inlined
def _place_of(slots: SlotTable, key: Key) -> Key:
    """Where `key` is in the table, or else where it would go."""
    place, tag = key & np.uint64(_TABLE_MASK), np.int64(key) & ~_TABLE_MASK
    while slots.table[place] & ~_TABLE_MASK != tag and slots.table[place]:
        place = (place + np.uint64(1)) & np.uint64(_TABLE_MASK)
    return place


@inlined
def find_slot(slots: SlotTable, key: Key) -> int:
    """The slot of `key`, or UNKNOWN."""
    return (slots.table[_place_of(slots, key)] & _TABLE_MASK) - 1  # type: ignore[no-any-return]


@inlined
def new_slot(slots: SlotTable, key: Key, width: int, learn: bool) -> int:
    """A slot for a key that has none. The first `width` are dense columns, and are never shared."""
    new = slots.size[0]
    if new == CAPACITY:
        slots.shared[0] += learn
        return int(width + np.int64(key >> np.uint64(32)) % (CAPACITY - width))
    if not learn:
        return UNKNOWN
    slots.keys[new] = key
    slots.table[_place_of(slots, key)] = np.int64(key) & ~_TABLE_MASK | new + 1
    slots.size[0] = new + 1
    return int(new)


@inlined
def look_ahead(slots: SlotTable, key: Key) -> None:
    prefetch(slots.table, np.int64(key & np.uint64(_TABLE_MASK)))


@compiled
def _add_keys(slots: SlotTable, keys: Hashes, width: int, found: Indices) -> None:
    for index in range(len(keys)):
        found[index] = find_slot(slots, keys[index])
        if found[index] == UNKNOWN:
            found[index] = new_slot(slots, keys[index], width, True)


def stored_name(name: str) -> bytes:
    return name.encode(errors="replace")[:NAME_BYTES].replace(b"\0", b" ")


class Vocabulary:
    """The key, the readable name and the source of each slot."""

    def __init__(self) -> None:
        size, shared = np.zeros((2, 1), np.int64)
        table, keys = np.zeros(2 * CAPACITY, np.int64), np.zeros(CAPACITY, np.uint64)
        self.slots = SlotTable(table, keys, size, shared)
        self.names: list[bytes] = []
        self._sources = np.zeros(CAPACITY, SOURCE)

    def __len__(self) -> int:
        return int(self.slots.size[0])

    @property
    def keys(self) -> Hashes:
        """Only slots that have their name and source, while another thread may be adding more."""
        return self.slots.keys[: len(self.names)]

    @property
    def sources(self) -> NDArray[np.void]:
        return self._sources[: len(self.names)]

    @property
    def shared(self) -> int:
        return int(self.slots.shared[0])

    def name(self, slot: int) -> str:
        return self.names[slot].decode(errors="ignore")

    def name_new_slots(self, names: Sequence[bytes], sources: NDArray[np.void]) -> None:
        self._sources[len(self.names) : len(self)] = sources
        self.names += names

    def add(
        self, keys: Hashes, names: Sequence[bytes], sources: NDArray[np.void], width: int
    ) -> Indices:
        """The slot of each of the distinct `keys`, new ones included."""
        known, shared, found = len(self), self.shared, np.empty(len(keys), np.int32)
        _add_keys(self.slots, keys, width, found)
        self.slots.shared[0] = shared
        new = np.flatnonzero((found >= known) & (self.slots.keys[found] == keys))
        self.name_new_slots([names[index] for index in new.tolist()], sources[new])
        return found

    def state(self) -> State:
        names = np.frombuffer(b"\0".join(self.names), np.uint8)
        sources = {"fields": self.sources["field"].copy(), "kinds": self.sources["kind"].copy()}
        return {"keys": self.keys, "names": names, "shared": self.shared, **sources}

    @classmethod
    def restored(cls, state: State) -> "Vocabulary":
        vocabulary = cls()
        names = state["names"].tobytes().split(b"\0")
        vocabulary.add(
            np.array(state["keys"]), names, sources_of(state["fields"], state["kinds"]), 0
        )
        vocabulary.slots.shared[0] = state["shared"]
        return vocabulary

    def __reduce__(self) -> tuple[object, tuple[State]]:
        return Vocabulary.restored, (self.state(),)  # the empty tables would add 6 MiB


class SlotWorkspace(NamedTuple):
    """What `find_slots` needs besides the readings: the vocabulary, and scratch arrays."""

    slots: SlotTable
    letters: Indices  # see words.alphabet
    entry_of: Indices  # per slot: its latest entry. Whatever it holds at first does no harm
    origins: NDArray[np.void]  # of ORIGIN: where each new slot came from, to name it
    words: WordSpans  # space for those of any one text
    first_new: int
    learn: bool


@inlined
def _slot(
    work: SlotWorkspace, key: Key, width: int, form: int, origin: tuple[int, int, int]
) -> int:
    slot, size = find_slot(work.slots, key), work.slots.size[0]
    if slot != UNKNOWN or form == IF_KNOWN or (form == IF_ROOM and size == CAPACITY):
        return slot
    slot = new_slot(work.slots, key, width, work.learn)
    if slot == size:
        new = work.origins[slot - work.first_new]
        new["item"], new["begin"], new["end"] = origin
    return slot


@inlined
def _enter(batch: Batch, entry_of: Indices, first: int, entry: int, slot: int) -> int:
    """Add `slot` to the row that runs from `first` to `entry`, if it is new. Give the row's end.

    Short rows share a corner of the table, which stays in the processor's cache, and are searched
    when two of their slots meet there. Repeats are common in text, so they cost no branch.
    """
    if slot == UNKNOWN:
        return entry
    if entry - first == _SHORT_ROW:
        for earlier in range(first, entry):
            entry_of[batch.slots[earlier]] = earlier
    place = np.uint64(slot & _SHORT_MASK if entry - first < _SHORT_ROW else slot)
    batch.slots[np.uint64(entry)] = slot
    latest = entry_of[place] + 0
    latest = latest if np.uint64(latest - first) < np.uint64(entry - first) else entry
    if batch.slots[np.uint64(latest)] != slot:
        for earlier in range(first if entry - first < _SHORT_ROW else latest, latest):
            if batch.slots[earlier] == slot:
                return entry
        latest = entry
    entry_of[place] = latest
    return entry + int(latest == entry)


@inlined
def _enter_words(
    cells: Cells,
    work: SlotWorkspace,
    batch: Batch,
    item: np.void,
    index: int,
    first: int,
    entry: int,
) -> int:
    """All the words' places in the table are fetched at once, before any is needed."""
    span = cells.begin[item["cell"]] + 0, cells.end[item["cell"]] + 0
    count = split_words(item["key"], cells.text, *span, work.letters, work.words)
    keys, edges = work.words
    for word in range(count):
        look_ahead(work.slots, keys[word])
    for word in range(count):
        origin = index, edges[2 * word] + 0, edges[2 * word + 1] + 0
        slot = _slot(work, keys[word], batch.dense.shape[1], AS_WORDS + 0, origin)
        entry = _enter(batch, work.entry_of, first, entry, slot)
    return entry


@compiled
def find_slots(cells: Cells, readings: Readings, work: SlotWorkspace, batch: Batch) -> None:
    """Fill the sparse part of `batch`."""
    items, entry = readings.items, 0
    for row in range(len(readings.starts) - 1):
        first = entry
        for index in range(readings.starts[row], readings.starts[row + 1]):
            look_ahead(work.slots, items[np.uint64(min(index + _AHEAD, len(items) - 1))]["key"])
            item, start = items[np.uint64(index)], entry
            if item["form"] == AS_WORDS:
                entry = _enter_words(cells, work, batch, item, index, first, entry)
                for word in range(start, entry):
                    batch.values[np.uint64(word)], batch.measured[np.uint64(word)] = 1.0, False
            else:
                slot = _slot(
                    work, item["key"], batch.dense.shape[1], item["form"] + 0, (index, 0, 0)
                )
                entry = _enter(batch, work.entry_of, first, entry, slot)
                batch.values[np.uint64(start)] = item["value"]
                batch.measured[np.uint64(start)] = item["form"] >= AS_NUMBER
        batch.starts[row + 1] = entry


def describe_slots(
    records: Records, fields: BlockFields, readings: Readings, origins: NDArray[np.void]
) -> tuple[list[bytes], NDArray[np.void]]:
    """The name and the source of each new slot. `origins` are of ORIGIN."""
    cells, items = records.cells, readings.items.take(origins["item"])
    at, is_word, is_number = items["cell"], items["form"] == AS_WORDS, items["form"] >= AS_NUMBER
    begins = np.where(is_word, origins["begin"], cells.begin[at])
    ends = np.where(is_word, origins["end"], cells.end[at])
    values = _spans(cells.text, begins, ends, is_word)
    used, which = np.unique(2 * cells.field[at] + is_word, return_inverse=True)
    prefixes = [stored_name(records.fields[it // 2] + "=:"[it % 2]) for it in used.tolist()]
    joined = np.char.add(np.array(prefixes)[which], values.view(f"S{values.shape[1]}").ravel())
    names: list[bytes] = joined.astype(f"S{min(joined.itemsize, NAME_BYTES)}").tolist()

    table = fields.cells.field[at]
    is_time = ((fields.rows["clock"] != 0) | (fields.rows["strays"] > 0))[table]
    parts: dict[int, str] = {}
    for key in np.unique(fields.rows["key"][table[is_time]]):
        parts |= part_names(key)
    is_special = is_number | is_time | (begins == ends) | (is_word & (values >= 0x80).any(axis=1))
    for index in np.flatnonzero(is_special).tolist():
        key, _, cell, form = items[index].item()
        name = records.fields[cells.field[cell]]
        if key in parts:
            name += f"@{parts[key]}"
        elif form == AS_WORDS:
            name += (
                f":{str(cells.text[begins[index] : ends[index]].data, 'utf-8', 'replace').lower()}"
            )
        elif form < AS_NUMBER:
            name += f"={records.spelling(cell)}"
        elif form > AS_NUMBER:
            name = f"{name.removesuffix(LIST_SUFFIX)}[{form}]"
        names[index] = stored_name(name)
    is_number |= items["form"] == AS_LEVEL
    kinds = np.where(is_number, NUMBER_SLOT, np.where(is_word, WORD_SLOT, CATEGORY_SLOT))
    return names, sources_of(fields.places[table], kinds)


def _spans(text: Bytes, begins: Indices, ends: Indices, lower: Flags) -> Bytes:
    """A row of bytes for each span, filled up with zeros."""
    offsets = np.arange(np.clip((ends - begins).max(), 1, NAME_BYTES), dtype=np.int32)
    rows: Bytes = text.take(begins[:, None] + offsets, mode="clip")
    rows[rows == 0] = SPACE
    rows[lower[:, None] & (rows >= ord("A")) & (rows <= ord("Z"))] += LOWER_CASE_BIT
    rows *= offsets < (ends - begins)[:, None]
    return rows


def with_slots(
    vocabulary: Vocabulary,
    records: Records,
    fields: BlockFields,
    readings: Readings,
    letters: Indices,
    words: int,
    *,
    learn: bool,
) -> Batch:
    cells, known, capacity = fields.cells, len(vocabulary), len(readings.items) + words + 1
    sparse = np.empty(capacity, np.int32), np.empty(capacity), np.empty(capacity, np.bool_)
    batch = Batch(readings.dense, np.zeros_like(readings.starts), *sparse, vocabulary.keys)
    entry_of, origins = np.empty(CAPACITY, np.int32), np.empty(min(capacity, CAPACITY), ORIGIN)
    spans = WordSpans(np.empty(capacity, np.uint64), np.empty(2 * capacity, np.int32))
    work = SlotWorkspace(vocabulary.slots, letters, entry_of, origins, spans, known, learn)
    find_slots(cells, readings, work, batch)
    if new := len(vocabulary) - known:
        vocabulary.name_new_slots(*describe_slots(records, fields, readings, origins[:new]))
    used = slice(batch.starts[-1])
    sparse = batch.slots[used], batch.values[used], batch.measured[used]
    return Batch(batch.dense, batch.starts, *sparse, vocabulary.keys, vocabulary.sources)
