"""From records to batches: the one way in, for the engine and for the library."""

import struct
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.encoding import (
    FEATURE,
    NO_CELL,
    WHOLE_CELL,
    Workspace,
    encode_cells,
    find_values,
)
from unflip.features.fields import BlockFields, FieldTable
from unflip.features.frames import frame_records, numeric_columns
from unflip.features.kinds import FIRST_UNUSED, Kind
from unflip.features.roles import Roles, folded
from unflip.features.vocabulary import CAPACITY, Vocabulary
from unflip.features.words import alphabet
from unflip.state import State
from unflip_records.arrays import Flags, Hashes, Indices
from unflip_records.objects import from_objects
from unflip_records.records import LIST_SUFFIX, Problem, Records

MAX_WIDTH = 1024


class Encoder:
    """Gives every feature a slot, and remembers how each field is read."""

    def __init__(self, roles: Roles | None = None) -> None:
        self.roles = roles or Roles()
        self.fields = FieldTable(self.roles)
        self.vocabulary = Vocabulary()
        self.columns: list[str] | None = None  # the dense fields, once the first event has come
        self._prepare_row()

    @property
    def width(self) -> int:
        return len(self.columns or ())

    @property
    def keys(self) -> Hashes:
        return self.vocabulary.keys

    def name(self, slot: int) -> str:
        return self.vocabulary.name(slot)

    def encode(self, records: Records, *, learn: bool, wanted: Flags | None = None) -> Batch:
        """A row for each record. One with an infinite value gets a problem and an empty row.

        Without `learn` nothing changes, and features that have no slot are left out.
        """
        usable = records.usable() if wanted is None else records.usable() & wanted
        fields = self.fields.look_up(records, learn=learn)
        if learn and self.columns is None and usable.any():
            self._choose_columns(records, fields, int(usable.argmax()))
        batch, work = self._room_for(records, fields)
        known = len(self.vocabulary)
        encode_cells(
            records.cells, usable, self.vocabulary.slots, work, batch, learn, self.roles.guess
        )
        for row in np.flatnonzero(work.infinite != NO_CELL).tolist():
            records.problems[row] = Problem("not_finite", records.quote(work.infinite[row]))
        if learn:
            self.fields.store(fields)
            new = work.origins[: len(self.vocabulary) - known].tolist()
            self.vocabulary.name_new_slots([_slot_name(records, *origin[2:]) for origin in new])
        used = slice(batch.starts[-1])
        sparse = batch.slots[used], batch.values[used], batch.measured[used]
        return Batch(batch.dense, batch.starts, *sparse, self.keys)

    def has_features(self, records: Records) -> Flags:
        """Per record: whether it holds any value other than labels, ids and timestamps."""
        kinds = self.fields.look_up(records, learn=True).rows["kind"]
        found = np.zeros(len(records), np.bool_)
        find_values(records.cells, kinds < FIRST_UNUSED, found)
        return found

    def encode_one(self, x: Mapping[Any, Any], *, learn: bool) -> Batch:
        """One event of the library's. A bad one raises ValueError and changes nothing."""
        if self.fill_row(x):
            return self.row._replace(dense=self.row.dense.copy())
        return self._encode_whole(from_objects([x]), learn=learn)

    def encode_frame(self, X: Any, *, learn: bool) -> Batch:
        """A data frame, array or sparse matrix. A bad one raises ValueError and changes nothing."""
        if not learn or self.columns is not None:
            dense = numeric_columns(X, self._plain_columns) if self._plain_columns else None
            if dense is not None:
                return Batch.from_dense(dense, self.keys)
        return self._encode_whole(frame_records(X), learn=learn)

    def fill_row(self, x: Mapping[Any, Any]) -> bool:
        """Write `x` into `row` if it is just the dense fields, all finite. Say if it was."""
        try:
            if len(x) != len(self._plain_columns) or not isinstance(x, dict):
                return False
            values = self._pick(x)
            total = sum(values, 0.0)
            self._pack(self._row_bytes, 0, *values)
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return False
        return bool(total - total == 0)

    def _encode_whole(self, records: Records, *, learn: bool) -> Batch:
        cells = records.cells
        for cell in np.flatnonzero(np.isinf(cells.number)).tolist():
            if cells.quoted[cell] and "inf" not in records.spelling(cell).lower():
                cells.number[cell] = np.nan  # a code such as "12e45678"
            elif self.roles.of(records.fields[cells.field[cell]]) in (None, "numeric"):
                records.reject(
                    np.array([cell]), lambda at: Problem("not_finite", records.quote(at))
                )
        if records.problems:
            row = min(records.problems)
            raise ValueError(
                (f"row {row}: " if len(records) > 1 else "") + records.problems[row].detail
            )
        batch = self.encode(records, learn=learn)
        if learn and len(batch.keys) != len(self.row.keys):
            self._prepare_row()
        return batch

    def _choose_columns(self, records: Records, fields: BlockFields, row: int) -> None:
        cells = records.cells
        at = slice(cells.starts[row], cells.starts[row + 1])
        numeric = np.isin(fields.rows["kind"], (Kind.OPEN, Kind.NUMBER))
        numeric &= ~fields.rows["listed"] & (fields.places >= 0)
        found = set(cells.field[at][~np.isnan(cells.number[at])].tolist())
        names = records.fields
        # Sorted, so that the order of columns or keys changes nothing.
        chosen = sorted(filter(numeric.item, found), key=lambda f: (folded(names[f]), names[f]))[
            :MAX_WIDTH
        ]
        self.columns = [self.fields.names[index] for index in fields.places[chosen]]
        fields.rows["column"][chosen] = np.arange(len(chosen))
        self.vocabulary.add(fields.rows["key"][chosen], [name.encode() for name in self.columns], 0)

    def _room_for(self, records: Records, fields: BlockFields) -> tuple[Batch, Workspace]:
        cells, rows = records.cells, len(records)
        is_plain = bool(np.isfinite(cells.number).all())
        text_bytes = 0 if is_plain else int((cells.end - cells.begin).sum())
        room = len(cells.number) + text_bytes + 2  # a text has fewer words than bytes
        sparse = np.empty(room, np.int32), np.empty(room), np.empty(room, np.bool_)
        dense, starts = np.full((rows, self.width), np.nan), np.zeros(rows + 1, np.int64)
        work = Workspace(
            fields=fields.rows,
            recent=self.fields.recent,
            letters=alphabet(not text_bytes or cells.text.max() < 0x80),
            list_places=np.full((len(fields.rows), 2), -1),
            entry_of=np.empty(CAPACITY, np.int32),
            features=np.empty(min(room, CAPACITY), FEATURE),
            origins=np.empty(min(room, CAPACITY), FEATURE),
            infinite=np.full(rows, NO_CELL),
            all_finite=is_plain,
        )
        return Batch(dense, starts, *sparse, self.keys), work

    def _prepare_row(self) -> None:
        """Set up the short cut for events that are just the dense fields."""
        kinds = self.fields.rows["kind"][: len(self.fields.names)]
        is_dense = self.fields.rows["column"][: len(kinds)] >= 0
        is_plain = np.isin(kinds[is_dense], (Kind.OPEN, Kind.NUMBER)).all()
        self._plain_columns = names = (self.columns or []) if is_plain else []
        self.row = Batch.from_dense(np.zeros((1, self.width)), self.keys)
        self._row_bytes = self.row.dense.data
        self._pack = struct.Struct(f"{self.width}d").pack_into
        self._pick: Callable[[Mapping[Any, Any]], Any] = (
            itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0] if names else ()],)
        )

    def state(self) -> State:
        fields, vocabulary = self.fields.state(), self.vocabulary.state()
        return {"columns": self.columns, "fields": fields, "vocabulary": vocabulary}

    def restore(self, state: State) -> None:
        self.columns = state["columns"]
        self.fields = FieldTable(self.roles)
        self.fields.restore(state["fields"])
        self.vocabulary = Vocabulary.restored(state["vocabulary"])
        self._prepare_row()

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Take in the workers' features, and say where each worker's slots now lie."""
        self.fields.merge([part.fields for part in parts])
        vocabulary, shared = self.vocabulary, self.vocabulary.shared
        places = [vocabulary.add(part.keys, part.vocabulary.names, self.width) for part in parts]
        vocabulary.slots.shared[0] += sum(part.vocabulary.shared - shared for part in parts)
        self._prepare_row()
        return places

    def __getstate__(self) -> tuple[Roles, State]:
        return self.roles, self.state()

    def __setstate__(self, pickled: tuple[Roles, State]) -> None:
        self.roles = pickled[0]
        self.restore(pickled[1])


def _slot_name(
    records: Records, cell: int, begin: int, end: int, place: int, measured: bool
) -> bytes:
    field = records.fields[records.cells.field[cell]]
    if measured:
        return (
            field if place == WHOLE_CELL else f"{field.removesuffix(LIST_SUFFIX)}[{place}]"
        ).encode()
    if begin == WHOLE_CELL:
        return f"{field}={records.spelling(cell)}".encode()
    word = str(records.cells.text[begin:end].data, "utf-8", "replace")
    return f"{field}:{word.lower()}".encode()
