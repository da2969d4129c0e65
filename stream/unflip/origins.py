"""What names an event in the outputs: its number, its id and its place in the source."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from unflip.store.ids import Id as Id
from unflip.store.ids import Ids, read_ids
from unflip.store.packed import Packed
from unflip.store.places import Place, Places
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block

Origin = tuple[int, Id, Place | None]
T = TypeVar("T")


class Origins(NamedTuple):
    """The numbers, ids and places of some events. The last two are looked up only when used."""

    events: Ints  # the record's number in the stream, from 1
    ids: Callable[[Ints], Ids] | None
    places: Callable[[Ints], Places]
    context: Callable[[Ints], Packed] | None = None  # what a reviewer is shown, if an output asks
    segments: Floats | None = None  # two columns for each field of --segment

    @classmethod
    def of(cls, origins: Sequence[Origin]) -> "Origins":
        def ids(rows: Ints) -> Ids:
            return Ids.of([origins[row][1] for row in rows.tolist()])

        def places(rows: Ints) -> Places:
            return Places.of([origins[row][2] for row in rows.tolist()])

        origins, has_ids = list(origins), any(origin[1] is not None for origin in origins)
        events = np.array([origin[0] for origin in origins], np.int64)
        return cls(events, ids if has_ids else None, places)

    @classmethod
    def of_block(cls, block: Block, numbers: int | Ints, id_fields: list[int]) -> "Origins":
        """Return those of a block. `numbers` holds that of each record, or of the first."""
        records, size = block.records, len(block.records)
        all_ids = cache(lambda: read_ids(records, id_fields))

        def ids(rows: Ints) -> Ids:
            if 2 * len(rows) < size:
                return read_ids(records, id_fields, rows)
            is_whole = np.array_equal(rows, np.arange(size))
            return all_ids() if is_whole else all_ids().take(rows)

        events = numbers if isinstance(numbers, np.ndarray) else numbers + np.arange(size)
        return cls(events, ids if id_fields else None, lambda at: Places.of_block(block).take(at))

    def take(self, rows: Ints) -> "Origins":
        def of_rows(look_up: Callable[[Ints], T]) -> Callable[[Ints], T]:
            return lambda at: look_up(rows[at])

        ids, context = self.ids and of_rows(self.ids), self.context and of_rows(self.context)
        segments = None if self.segments is None else self.segments[rows]
        return Origins(self.events[rows], ids, of_rows(self.places), context, segments)

    def describe(self, row: int) -> str:
        """One event in words, such as `clicks.csv line 1042 (record 1,041, id a7)`."""
        [(event, id_, place)] = self.take(np.array([row])).tolist(with_places=True)
        (_, source), *units = (place or {"source": "a record"}).items()
        where = " ".join([source, *(f"{unit} {number}" for unit, number in units)])
        return f"{where} (record {event:,}{'' if id_ is None else f', id {id_}'})"

    def tolist(self, *, with_places: bool) -> list[Origin]:
        rows = np.arange(len(self.events))
        nothing: list[Any] = [None] * len(rows)
        ids = self.ids(rows).tolist() if self.ids else nothing
        places = self.places(rows).tolist() if with_places else nothing
        return list(zip(self.events.tolist(), ids, places, strict=True))
