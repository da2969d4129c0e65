"""A slot for each feature, in order of first appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import SOURCE, sources_of
from unflip.features.hashing import Key
from unflip.state import State
from unflip_records.arrays import Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch

CAPACITY = 1 << 18  # past this, new features share the slots of old ones
UNKNOWN = -1
NAME_BYTES = 80
_TABLE_MASK = 2 * CAPACITY - 1


class Slots(NamedTuple):
    """The vocabulary as compiled code sees it."""

    table: Ints  # open addressing by a key's low bits; holds its high bits, and slot + 1
    keys: Hashes
    size: Ints  # one element
    shared: Ints  # one element: values that found no slot of their own


@inlined
def _place_of(slots: Slots, key: Key) -> Key:
    """Where `key` is in the table, or else where it would go."""
    place, tag = key & np.uint64(_TABLE_MASK), np.int64(key) & ~_TABLE_MASK
    while slots.table[place] & ~_TABLE_MASK != tag and slots.table[place]:
        place = (place + np.uint64(1)) & np.uint64(_TABLE_MASK)
    return place


@inlined
def find_slot(slots: Slots, key: Key) -> int:
    """The slot of `key`, or UNKNOWN."""
    return (slots.table[_place_of(slots, key)] & _TABLE_MASK) - 1  # type: ignore[no-any-return]


@inlined
def new_slot(slots: Slots, key: Key, width: int, learn: bool) -> int:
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
def look_ahead(slots: Slots, key: Key) -> None:
    prefetch(slots.table, np.int64(key & np.uint64(_TABLE_MASK)))


@compiled
def _add_keys(slots: Slots, keys: Hashes, width: int, found: Indices) -> None:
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
        self.slots = Slots(table, keys, size, shared)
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
