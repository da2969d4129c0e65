"""From records to batches: the one way in, for the engine and for the library."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import NUMBER_SLOT, UNLISTED, Batch, Vectors, sources_of
from unflip.features.calendar import with_calendar
from unflip.features.cell_loop import (
    NO_CELL,
    READING,
    READINGS_PER_CELL,
    CellWorkspace,
    Content,
    Readings,
    find_content,
    read_cells,
    read_grid,
)
from unflip.features.fields import BlockFields, FieldTable
from unflip.features.frames import (
    CHUNK_ROWS,
    frame_records,
    has_infinity,
    numeric_columns,
    row_chunks,
)
from unflip.features.kinds import Kind, declared_kind
from unflip.features.meaning import Meaning, texts_of, with_entries
from unflip.features.shortcuts import DenseRow, KnownFeatures
from unflip.features.times import DAYS
from unflip.features.vectors import VectorField, VectorFields
from unflip.features.vocabulary import (
    CAPACITY,
    Vocabulary,
    stored_name,
    with_slots,
)
from unflip.features.words import FIRST_UNSTABLE, alphabet, composed
from unflip.schema import Roles, folded
from unflip.state import State
from unflip_records.arrays import Flags, Hashes, Indices, Signs
from unflip_records.lists import with_chosen_items
from unflip_records.objects import Event, from_objects
from unflip_records.packed import unpacked
from unflip_records.records import Problem, Records

MAX_WIDTH = 1024


_NO_LOCK = nullcontext()
_MANY_ROWS = 2048  # from which it pays to look for a plain grid
_SHARED_TEXT = 16 << 20  # a longer text may be mostly that of other blocks


class Encoder:
    """Gives every feature a slot, and remembers how each field is read."""

    # Is told the fields that have a value, in what the library only scores.
    on_scoring: Callable[[Collection[object]], None] | None = None

    def __init__(
        self, roles: Roles | None = None, embed: str | None = None, *, reads_vectors: bool = False
    ) -> None:
        """`embed` names a sentence encoder. A model that `reads_vectors` gets `Batch.vectors`."""
        self.roles = roles or Roles()
        self.vectors = VectorFields(self.roles, is_on=reads_vectors)
        self.meaning = Meaning(embed) if embed else None
        self.fields = FieldTable(self.roles)
        self.vocabulary = Vocabulary()
        self.columns: list[str] | None = None  # the dense fields, once the first event has come
        self.verbatim = False  # of format 1, whose strings are neither composed nor unpacked
        self.as_format_2 = False  # reads as text some of the ways to print a collection
        self._prepare_shortcuts()

    @property
    def width(self) -> int:
        return len(self.columns or ())

    @property
    def keys(self) -> Hashes:
        return self.vocabulary.keys

    @property
    def sources(self) -> NDArray[np.void]:
        return self.vocabulary.sources

    def field_name(self, slot: int) -> str:
        """The field that a slot's feature comes from, as the user's data spells it."""
        place = self.sources["field"][slot]
        return self.name(slot).partition("=")[0] if place == UNLISTED else self.fields.names[place]

    def name(self, slot: int) -> str:
        field = self.field_name(slot) if self.sources["field"][slot] != UNLISTED else ""
        return field if self.vectors.length_of(field) else self.vocabulary.name(slot)

    def describe(self) -> dict[str, dict[str, str]]:
        """How each field is read, as the summary says it."""
        described = self.fields.describe()
        for name, reading in described.items():
            if self.vectors.length_of(name):
                described[name] = {"read_as": "vector"}
            elif self.meaning and reading["read_as"] == "text":
                reading.setdefault("also", "meaning")
        return described

    def vector_fields(self) -> list[VectorField]:
        """Those of `Batch.vectors`, in its order."""
        found, stop = [], 0
        if self.meaning and self.vectors.is_on:
            texts, stop = self.fields.text_names(), self.meaning.width
            found.append(VectorField(texts, f"meaning of {' + '.join(texts)}", stop))
        for key, length in self.vectors.lengths().items():
            name = next((it for it in self.fields.names if folded(it) == key), key)
            found.append(VectorField([name], name, stop := stop + length))
        return found

    def encode(
        self,
        records: Records,
        *,
        learn: bool,
        wanted: Flags | None = None,
        lock: AbstractContextManager[object] = _NO_LOCK,
    ) -> Batch:
        """A row for each record. One with an infinite value or an unfit vector gets a problem.

        Without `learn` nothing changes, and features that have no slot are left out. `lock` is held
        but for the slow part, in which texts are embedded.
        """
        wanted = np.ones(len(records), np.bool_) if wanted is None else wanted
        if self.meaning:
            self.meaning.load()
        with lock:
            records, vectors = self.vectors.read(records, wanted, learn=learn)
            batch, texts = self._encode_cells(records, wanted & records.usable(), learn=learn)
        return self._completed(batch, vectors, texts)

    def _encode_cells(
        self, records: Records, usable: Flags, *, learn: bool
    ) -> tuple[Batch, list[str]]:
        """Also gives each row's text, if that is to be embedded."""
        highest = highest_byte(records)
        if highest >= FIRST_UNSTABLE and not self.verbatim:
            records = replace(records, cells=composed(records.cells))  # with the same `problems`
        fields, letters = self.fields.look_up(records, learn=learn), alphabet(highest < 0x80)
        if learn and self.columns is None and usable.any():
            self._choose_columns(records, fields, int(usable.argmax()))
        readings, words = read_block(
            self.fields, self.width, records, fields, usable, letters, learn=learn
        )
        if learn:
            self.fields.store(fields)
        texts = texts_of(records, readings) if self.meaning else []
        if not len(readings.items):
            return Batch.from_dense(readings.dense, self.keys, self.sources), texts
        batch = with_slots(self.vocabulary, records, fields, readings, letters, words, learn=learn)
        return batch, texts

    def _completed(self, batch: Batch, vectors: Vectors, texts: list[str]) -> Batch:
        if self.meaning and any(texts):
            meanings = self.meaning.of(texts)
            if not self.vectors.is_on:
                return with_entries(batch, meanings, self.width)
            vectors = np.hstack([meanings, vectors]) if vectors.size else meanings
        elif self.meaning and vectors.size:
            vectors = np.pad(vectors, ((0, 0), (self.meaning.width, 0)))
        return batch._replace(vectors=vectors) if vectors.size else batch

    def unpack(self, records: Records) -> Records:
        """`records` with printed collections as their fields, and the items that options choose."""

        def is_kept(name: str) -> bool:
            return self.roles.of(name) not in (None, "numeric", "score")

        records = self.vectors.unfolded(records)
        if not self.verbatim:
            records = unpacked(records, is_kept, as_format_2=self.as_format_2)
        return with_chosen_items(records, self.roles.indexed)

    def content(self, records: Records) -> Signs:
        """The `Content` of each record."""
        rows = self.fields.look_up(records, learn=True).rows
        is_id = np.isin(rows["kind"], (Kind.UNIQUE, Kind.REPEATED_ID))
        at_most = np.where(is_id, Content.BLANK, Content.FEATURES).astype(np.int8)
        at_most[(rows["kind"] >= Kind.COUNTER) | (rows["clock"] != 0)] = Content.NONE
        at_most[(rows["clock"] == DAYS) & (rows["kind"] < Kind.RESERVED)] = (
            Content.BLANK
        )  # or an amount
        for role, fields in self.roles.fields_of(records.fields).items():
            at_most[fields] *= declared_kind(role) < Kind.TIMESTAMP
        found = np.zeros(len(records), np.int8)
        find_content(records.cells, at_most, found)
        return found

    def encode_one(self, x: Event, *, learn: bool) -> Batch:
        """One event of the library's. A bad one raises ValueError and changes nothing."""
        if self.on_scoring and not learn and isinstance(x, Mapping):
            self.on_scoring([name for name, value in x.items() if value is not None])
        is_plain = self.columns is not None and type(x) is dict
        batch = self._known.encode(x, self.vocabulary) if is_plain else None
        if batch is None:
            if not isinstance(x, Mapping):
                raise ValueError(
                    f"x must map feature names to values, not be a {type(x).__name__}."
                )
            is_first = self.columns is None
            records = from_objects([x])
            whole = self.unpack(records)
            batch = self._encode_whole(whole, learn=learn)
            if learn and is_first:
                self._prepare_shortcuts({str(name): name for name in x})
            if learn and len(self.vocabulary) < CAPACITY and whole is records:
                self._known.remember(x, batch, self.fields)
        return batch

    def encode_frame(self, X: Any, *, learn: bool) -> Batch:
        """A data frame, array or sparse matrix. A bad one raises ValueError and changes nothing."""
        columns = self._dense_columns(X, learn=learn)
        if columns is None:
            return self._encode_whole(self.unpack(frame_records(X)), learn=learn)
        return Batch.from_dense(np.concatenate(list(row_chunks(columns))), self.keys, self.sources)

    def encode_chunks(self, X: Any, *, learn: bool) -> Iterator[Batch]:
        """`encode_frame` in pieces that fit the processor's cache. A bad frame gives none."""
        columns = self._dense_columns(X, learn=learn)
        if columns is None:
            batch = self._encode_whole(self.unpack(frame_records(X)), learn=learn)
            return (batch.between(at, at + CHUNK_ROWS) for at in range(0, batch.rows, CHUNK_ROWS))
        return (Batch.from_dense(rows, self.keys, self.sources) for rows in row_chunks(columns))

    def _dense_columns(self, X: Any, *, learn: bool) -> list[np.ndarray] | None:
        """The columns of `X`, if it has rows and they are just the dense fields, never infinite."""
        found = numeric_columns(X)
        is_first = learn and self.columns is None
        names = sorted(found, key=_in_order) if is_first else list(map(str, self.row.names))
        if not names or found.keys() != set(names) or (is_first and any(map(self.roles.of, names))):
            return None
        columns = [found[name] for name in names]
        if not len(columns[0]) or has_infinity(columns):
            return None
        if is_first:
            self.encode_one({name: float(found[name][0]) for name in names}, learn=True)
        return columns if names == self.columns else None

    def _encode_whole(self, records: Records, *, learn: bool) -> Batch:
        if self.meaning:
            self.meaning.load()
        lists = self.vectors.copy()  # since a bad row must change nothing
        records, vectors = lists.read(records, records.usable(), learn=learn)
        cells = records.cells
        if self.on_scoring and not learn:
            self.on_scoring(records.fields)
        for cell in np.flatnonzero(np.isinf(cells.number)).tolist():
            name = records.fields[cells.field[cell]]
            if cells.quoted[cell] and not (
                self.fields.has_numbers(name) and "inf" in records.spelling(cell).lower()
            ):
                cells.number[cell] = np.nan  # a code such as "INF" or "12e45678"
            elif self.roles.of(name) in (None, "numeric"):
                records.reject(np.array([cell]), partial(not_finite, records))
        if records.problems:
            row = min(records.problems)
            raise ValueError(
                (f"row {row}: " if len(records) > 1 else "") + records.problems[row].detail
            )
        before = self.fields.verdicts() if learn and self.columns is not None else None
        self.vectors = lists
        batch, texts = self._encode_cells(records, records.usable(), learn=learn)
        if learn and (before is None or not self.fields.verdicts().startswith(before)):
            self._prepare_shortcuts()
        return self._completed(batch, vectors, texts)

    def _choose_columns(self, records: Records, fields: BlockFields, row: int) -> None:
        cells = fields.cells
        at = slice(cells.starts[row], cells.starts[row + 1])
        numeric = np.isin(fields.rows["kind"], (Kind.OPEN, Kind.NUMBER))
        numeric &= ~fields.rows["listed"] & (fields.places >= 0)
        found = set(cells.field[at][~np.isnan(cells.number[at])].tolist())
        names = records.fields
        # Sorted, so that the order of columns or keys changes nothing.
        chosen = sorted(filter(numeric.item, found), key=lambda f: _in_order(names[f]))[:MAX_WIDTH]
        self.columns = [self.fields.names[index] for index in fields.places[chosen]]
        fields.rows["column"][chosen] = np.arange(len(chosen))
        encoded, sources = (
            map(stored_name, self.columns),
            sources_of(fields.places[chosen], NUMBER_SLOT),
        )
        self.vocabulary.add(fields.rows["key"][chosen], list(encoded), sources, 0)
        if self.meaning and not self.vectors.is_on:
            self.vocabulary.add(*self.meaning.features(), self.width)

    def _prepare_shortcuts(self, given_as: Mapping[str, Any] = {}) -> None:
        """`given_as` holds the caller's own key for each field, which need not be a string."""
        columns = self.columns or []
        is_plain = all(self.fields.settled_as(name, True) == Kind.NUMBER for name in columns)
        names = [given_as.get(name, name) for name in columns] if is_plain else []
        self.row = DenseRow(names, self.width, self.vocabulary)
        self._known = KnownFeatures(names, self.width)

    def state(self) -> State:
        fields, vocabulary = self.fields.state(), self.vocabulary.state()
        return {
            "columns": self.columns,
            "fields": fields,
            "vocabulary": vocabulary,
            "verbatim": self.verbatim,
            "as_format_2": self.as_format_2,
            "vectors": self.vectors.state(),
            "meaning": self.meaning and self.meaning.state(),
        }

    def restore(self, state: State) -> None:
        self.columns, self.verbatim = state["columns"], state["verbatim"]
        self.as_format_2 = state["as_format_2"]
        self.vectors = VectorFields(self.roles, is_on=False)
        self.vectors.restore(state["vectors"])
        if self.meaning and state["meaning"]:
            self.meaning.restore(state["meaning"])
        self.fields = FieldTable(self.roles)
        self.fields.restore(state["fields"])
        self.vocabulary = Vocabulary.restored(state["vocabulary"])
        self._prepare_shortcuts()

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Take in the workers' features, and say where each worker's slots now lie."""
        self.vectors.merge([part.vectors for part in parts])
        self.fields.merge([part.fields for part in parts])
        vocabulary, shared = self.vocabulary, self.vocabulary.shared
        places = []
        for part in parts:
            renumbered = np.append(self.fields.places_of(part.fields.names), UNLISTED)
            sources = sources_of(renumbered[part.sources["field"]], part.sources["kind"])
            places.append(vocabulary.add(part.keys, part.vocabulary.names, sources, self.width))
        vocabulary.slots.shared[0] += sum(part.vocabulary.shared - shared for part in parts)
        self._prepare_shortcuts()
        return places

    def __getstate__(self) -> tuple[Roles, Meaning | None, State]:
        return self.roles, self.meaning, self.state()

    def __setstate__(self, pickled: tuple[Roles, Meaning | None, State]) -> None:
        self.roles, self.meaning, state = pickled
        self.restore(state)


def _in_order(name: str) -> tuple[str, str]:
    return folded(name), name


def read_block(
    table: FieldTable,
    width: int,
    records: Records,
    fields: BlockFields,
    usable: Flags,
    letters: Indices,
    *,
    learn: bool,
) -> tuple[Readings, int]:
    """The readings, and the most features that their words can add."""
    cells, rows = fields.cells, len(records)
    starts = np.zeros(rows + 1, np.int64)
    is_grid = records.is_grid and cells is records.cells  # unless two names mean one field
    is_plain = is_grid and records.all_finite and rows >= _MANY_ROWS and usable.all()
    if is_plain and (dense := read_grid(cells, fields.rows, width, learn=learn)) is not None:
        return Readings(dense, starts, np.empty(0, READING)), 0
    work = CellWorkspace(
        fields=fields.rows,
        short_cuts=np.zeros(len(fields.rows), np.int8),
        recent=table.recent,
        letters=letters,
        list_places=np.full((len(fields.rows), 2), -1),
        infinite=np.full(rows, NO_CELL),
        tally=np.zeros(2, np.int64),
        has_infinity=not records.all_finite and bool(np.isinf(cells.number).any()),
        learn=learn,
        guess=table.roles.guess,
    )
    dense = np.full((rows, width), np.nan)
    items = np.empty(READINGS_PER_CELL * len(cells.number), READING)
    read_cells(cells, usable, work, Readings(dense, starts, items))
    for row in np.flatnonzero(work.infinite != NO_CELL).tolist():
        records.problems[row] = not_finite(records, work.infinite[row])
    readings = Readings(dense, starts, items[: starts[-1]])
    times, text_bytes = work.tally.tolist()
    if times:
        readings = with_calendar(cells, fields.rows, readings, times, learn=learn)
    # Outside ASCII, a stray byte can be a word and end a pair too.
    return readings, text_bytes // 2 if len(letters) == 0x80 else 2 * text_bytes


def highest_byte(records: Records) -> int:
    """At most, in any cell's text."""
    text = records.cells.text
    return (
        0 if records.all_finite else 0xFF if len(text) > _SHARED_TEXT else int(text.max(initial=0))
    )


def not_finite(records: Records, cell: int) -> Problem:
    return Problem("not_finite", f"{records.quote(cell)}, which is not a finite number")
