"""The last compiled loop: from readings to a batch's sparse rows, with a slot for each feature."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import Batch
from unflip.features.cell_loop import AS_NUMBER, AS_WORDS, IF_KNOWN, IF_ROOM, Readings
from unflip.features.hashing import Key
from unflip.features.vocabulary import CAPACITY, UNKNOWN, Slots, find_slot, look_ahead, new_slot
from unflip.features.words import Words, split_words
from unflip_records.arrays import Indices
from unflip_records.jit import compiled, inlined
from unflip_records.records import Cells

ORIGIN = np.dtype([("item", np.int64), ("begin", np.int32), ("end", np.int32)])  # a word's text
_SHORT_ROW, _SHORT_MASK = 256, 4095
_AHEAD = 16  # readings


class Lookup(NamedTuple):
    slots: Slots
    letters: Indices  # see words.alphabet
    entry_of: Indices  # per slot: its latest entry. Whatever it holds at first does no harm
    origins: NDArray[np.void]  # of ORIGIN: where each new slot came from, to name it
    words: Words  # room for those of any one text
    first_new: int
    learn: bool


@inlined
def _slot(work: Lookup, key: Key, width: int, form: int, origin: tuple[int, int, int]) -> int:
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
    cells: Cells, work: Lookup, batch: Batch, item: np.void, index: int, first: int, entry: int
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
def find_slots(cells: Cells, readings: Readings, work: Lookup, batch: Batch) -> None:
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
