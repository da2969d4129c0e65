"""Packed rows by key, bounded in bytes. The oldest make space for new ones."""

import numpy as np

from unflip.state import State
from unflip.store.journal import (
    ENTRY_BYTES,
    FIRST_QUEUE,
    FREE,
    Journal,
    JournalArrays,
    enter,
    find,
    find_all,
    look_ahead,
)
from unflip.store.packed import Packed
from unflip.store.parts import NONE
from unflip.tables import Record, Table
from unflip_records.arrays import Flags, Hashes, Ints
from unflip_records.jit import compiled, inlined

_HELD = FIRST_QUEUE
_SAVED = ("rows", "bytes", "evicted")
_TALLY = np.dtype([(name, np.int64) for name in (*_SAVED, "oldest", "most_rows", "most_bytes")])


class RowStore:
    """Packed rows by key, within a limit in bytes. A row whose key is 0 is never held."""

    def __init__(self, byte_limit: int, count_limit: int | None = None) -> None:
        self._journal, self._tally = Journal(), np.zeros(1, _TALLY)
        self._tally["most_bytes"] = byte_limit
        self._tally["most_rows"] = byte_limit if count_limit is None else count_limit

    def __len__(self) -> int:
        return int(self._tally["rows"][0])

    @property
    def bytes(self) -> int:
        return int(self._tally["bytes"][0])

    @property
    def evicted(self) -> int:
        return int(self._tally["evicted"][0])

    def put(self, keys: Hashes, rows: Packed) -> None:
        """Add rows. Each takes the place of one with the same key."""
        self.exchange(keys, rows, np.ones(len(keys), np.bool_))

    def take(self, keys: Hashes) -> tuple[Flags, Packed]:
        """Remove rows. Return whether each key was found, and the rows of those that were."""
        nothing = Packed.of_array(np.empty((len(keys), 0)))
        return self.exchange(keys, nothing, np.zeros(len(keys), np.bool_))

    def exchange(self, keys: Hashes, rows: Packed, is_put: Flags) -> tuple[Flags, Packed]:
        """`put` some rows and `take` the keys of the others, one after another."""
        found = np.full(len(keys), NONE)
        if len(self) or is_put.any():
            if self._journal.is_wasteful(self.bytes):
                self._compact()
            self._journal.append(keys, rows)
            _exchange(self._journal.arrays(), self._tally, is_put, found)
        return self._rows_at(found)

    def get(self, keys: Hashes) -> tuple[Flags, Packed]:
        """Like `take`, but the rows stay."""
        return self._rows_at(self._find(keys))

    def has(self, keys: Hashes) -> Flags:
        return np.not_equal(self._find(keys), NONE)

    def keys(self) -> Hashes:
        """Of all rows, oldest first."""
        entries = self._journal.entries
        keys: Hashes = entries["key"][entries["queue"] == _HELD]
        return keys

    def _find(self, keys: Hashes) -> Ints:
        found = np.full(len(keys), NONE)
        if len(self):
            find_all(self._journal.arrays(), keys, _HELD, found)
        return found

    def _rows_at(self, entries: Ints) -> tuple[Flags, Packed]:
        found = entries != NONE
        return found, self._journal.rows(entries[found]) if found.any() else Packed.of([])

    def _compact(self) -> None:
        self._journal.compact()
        self._tally["oldest"] = 0

    def state(self) -> State:
        self._compact()
        return {**{name: int(self._tally[name][0]) for name in _SAVED}, **self._journal.state()}

    def restore(self, state: State) -> None:
        self._journal.restore(state)
        for name in _SAVED:
            self._tally[name] = state[name]
        self._tally["oldest"] = 0


@inlined
def _remove(entry: Record, tally: Record) -> None:
    entry.queue = FREE
    tally.rows -= 1
    tally.bytes -= ENTRY_BYTES + entry.size


@compiled
def _exchange(journal: JournalArrays, tallies: Table, is_put: Flags, found: Ints) -> None:
    """For the newest entries, one for each of `is_put`."""
    entries, tally = journal.entries, tallies[0]
    for row in range(len(is_put)):
        new = len(entries) - len(is_put) + row
        look_ahead(entries, journal.slots, new)
        old = find(journal, entries[new].key, _HELD)
        if old != NONE:
            _remove(entries[old], tally)
        if not is_put[row]:
            found[row] = old
        elif entries[new].key:
            entries[new].queue = _HELD
            enter(entries, journal.slots, new)
            tally.rows += 1
            tally.bytes += ENTRY_BYTES + entries[new].size
        while tally.bytes > tally.most_bytes or tally.rows > tally.most_rows:
            if entries[tally.oldest].queue == _HELD:
                _remove(entries[tally.oldest], tally)
                tally.evicted += 1
            tally.oldest += 1
