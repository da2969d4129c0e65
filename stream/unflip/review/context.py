"""The event itself, as a reviewer needs to see it: packed while it waits, and then as a row."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from unflip.batches import Column, TrainingBatch
from unflip.columns import Words
from unflip.features.vectors import VectorFields
from unflip.origins import Origins
from unflip.schema import FieldsByRole
from unflip.store.packed import Packed
from unflip.store.parts import joined, part
from unflip.store.places import Places
from unflip.summary import Row
from unflip_records.arrays import Flags, Ints
from unflip_records.records import LIST_SUFFIX, Records, gather_ranges, starts_of, unfolded

Event = dict[str, Any]

# A true label would give the answer away, and the others have columns of their own.
_HIDDEN = (
    "label",
    "true_label",
    "audit_label",
    "correction_label",
    "reviewer",
    "id",
    "score",
    "prediction",
)
_CELL = np.dtype([("name", "<i4"), ("text", "<i4"), ("number", "<f8"), ("quoted", "?")])
_TABLE, _NAMES, _TEXTS = range(3)
# A number that JSON and spreadsheets both keep as it is written.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+(e[-+]?[0-9]{1,2})?)?")
VECTOR_NOTE = re.compile(r"\[[0-9]+ numbers\]")  # what stands for a vector
_BEFORE_LENGTH = b"\xff"  # after a vector's name. It is in no UTF-8 text
_LISTED_FIELDS, _LISTED_LETTERS = 60, 600
_QUOTED_BYTES = 160


def context_of(
    block: Records, fields: FieldsByRole, vectors: VectorFields
) -> Callable[[Ints], Packed]:
    """Packs the cells of some rows, when it is asked to."""

    def spelled_name(name: str) -> bytes:
        length = vectors.length_of(name)
        return name.encode(errors="replace") + (_BEFORE_LENGTH + b"%d" % length) * bool(length)

    def context(rows: Ints) -> Packed:
        records, rows = vectors.shortened(block, rows)
        cells, is_shown = records.cells, np.ones(len(records.fields), np.bool_)
        is_shown[[field for role, own in fields.items() if role in _HIDDEN for field in own]] = 0
        starts, at = gather_ranges(cells.starts, rows)
        kept = is_shown[cells.field[at]]
        starts, at = starts_of(kept.astype(np.int64))[starts], at[kept]
        used, which = np.unique(cells.field[at], return_inverse=True)
        spelled = [spelled_name(records.fields[field]) for field in used.tolist()]
        names, begins = Packed.of(spelled).take(which), cells.begin[at].astype(np.int64)
        texts = Packed.of_spans(cells.text, begins, cells.end[at] - begins)
        table = np.empty(len(at), _CELL)
        table["name"], table["text"] = names.lengths, texts.lengths
        table["number"], table["quoted"] = cells.number[at], cells.quoted[at]
        columns = Packed.of_array(table), names, texts
        return joined([Packed(column.data, column.starts[starts]) for column in columns])

    return context


def with_context(taught: TrainingBatch, arrived: Origins) -> TrainingBatch:
    """Give back their place and contents to the rows that the join did not keep waiting."""
    origins, block_context = taught.events.origins, arrived.context
    if origins.context or not (block_context and len(arrived.events)):
        return taught

    def found(rows: Ints) -> tuple[Flags, Ints]:
        events = origins.events[rows]
        at = np.minimum(np.searchsorted(arrived.events, events), len(arrived.events) - 1)
        return taught.is_first[rows] & (arrived.events[at] == events), at

    def places(rows: Ints) -> Places:
        is_found, at = found(rows)
        forms, form, numbers = arrived.places(at)
        return Places([*forms, ()], np.where(is_found, form, len(forms)), numbers)

    def context(rows: Ints) -> Packed:
        is_found, at = found(rows)
        packed = block_context(at)
        return Packed.of_spans(packed.data, packed.starts[:-1], packed.lengths * is_found)

    # Under a new name: the closures hold `origins`, and a cycle would keep every block alive.
    restored = origins._replace(places=places, context=context)
    return taught._replace(events=taught.events._replace(origins=restored))


def contexts_of(origins: Origins) -> list[bytes]:
    """Each event's packed fields. Empty where it was not kept while it waited for its label."""
    rows = np.arange(len(origins.events))
    return origins.context(rows).tolist() if origins.context else [b""] * len(rows)


def events_in(contexts: list[bytes]) -> list[Event | None]:
    packed = Packed.of(list(filter(None, contexts)))
    columns = (part(packed, index).tolist() for index in (_TABLE, _NAMES, _TEXTS))
    events = map(_event, *columns) if packed.rows else iter(())
    return [next(events) if context else None for context in contexts]


def longest_texts(origins: Origins, is_wanted: Flags) -> list[str | None]:
    """The start of each wanted event's longest text, if it was kept and has several words."""
    found: list[str | None] = [None] * len(is_wanted)
    if not (origins.context and len(rows := np.flatnonzero(is_wanted))):
        return found
    packed = origins.context(rows)
    if not len(kept := np.flatnonzero(packed.lengths)):
        return found
    table, texts = (part(packed.take(kept), index) for index in (_TABLE, _TEXTS))
    cells, starts = table.as_array(_CELL), table.starts // _CELL.itemsize
    lengths, has_cells = cells["text"].astype(np.int64), np.diff(starts) > 0
    ranks = np.where(np.isnan(cells["number"]), lengths, 0) << 32 | np.arange(len(cells))
    longest = np.maximum.reduceat(ranks, starts[:-1][has_cells]) & 0xFFFFFFFF
    shown = np.minimum(lengths[longest], _QUOTED_BYTES + 1)
    quoted = Packed.of_spans(texts.data, starts_of(lengths)[longest], shown).tolist()
    for row, text in zip(rows[kept[has_cells]].tolist(), quoted, strict=True):
        if b" " in text or len(text) > _QUOTED_BYTES // 4:  # some scripts have no spaces
            ending = "…" * (len(text) > _QUOTED_BYTES)
            found[row] = text[:_QUOTED_BYTES].decode(errors="ignore") + ending
    return found


class Contents(NamedTuple):
    """A column of events, unpacked only if it is written."""

    origins: Origins

    def tolist(self) -> list[Event | None]:
        return events_in(contexts_of(self.origins))


def shortened(event: Event | None) -> Event | None:
    """Small enough for the summary."""

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(short, value[:_LISTED_FIELDS]))
        is_long = isinstance(value, str) and len(value) > _LISTED_LETTERS
        return value[:_LISTED_LETTERS] + "…" if is_long else value

    return event and {short(name): short(event[name]) for name in list(event)[:_LISTED_FIELDS]}


def _event(table: bytes, names: bytes, texts: bytes) -> Event:
    event: Event = {}
    name_at = text_at = 0
    for name_length, text_length, number, quoted in np.frombuffer(table, _CELL).tolist():
        spelled, _, length = names[name_at : name_at + name_length].partition(_BEFORE_LENGTH)
        name = spelled.decode(errors="replace")
        text = texts[text_at : text_at + text_length].decode(errors="replace")
        name_at, text_at = name_at + name_length, text_at + text_length
        value = _value(text, number, quoted)
        if length:
            event[name.removesuffix(LIST_SUFFIX)] = f"[{length.decode()} numbers]"
        elif LIST_SUFFIX in name:
            items = event.setdefault(name, [])
            items += [value] * (value is not None)
        else:
            event[name] = value
    return event


def _value(text: str, number: float, quoted: bool) -> Any:
    if quoted or (text and not PLAIN_NUMBER.fullmatch(text)):
        return text
    if not np.isfinite(number):
        return text or None
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def listed(origins: Origins, columns: Mapping[str, Column], rows: Ints) -> list[Row]:
    """Some rows for the summary. Their records stay packed, as most leave the list unseen."""
    origins = origins.take(rows)
    values = {key: _values(column, rows) for key, column in columns.items()}
    found = zip(origins.tolist(with_places=True), contexts_of(origins), strict=True)
    return [
        {
            "event": event,
            "id": id_,
            **(place or {}),
            **{key: column[row] for key, column in values.items()},
            "record": record,
        }
        for row, ((event, id_, place), record) in enumerate(found)
    ]


def opened(rows: list[Row], *, is_short: bool = False) -> list[Row]:
    """The rows with their records unpacked."""
    packed = [row["record"] for row in rows if isinstance(row["record"], bytes)]
    events = iter(events_in(packed))
    records = (next(events) if isinstance(it["record"], bytes) else it["record"] for it in rows)
    shown = map(shortened, records) if is_short else records
    return [{**row, "record": record} for row, record in zip(rows, shown, strict=True)]


def rows_as_read(records: Records, *, keeps_spelling: bool) -> list[Event]:
    """Each record with all its fields. With `keeps_spelling`, 3.50 stays that text."""
    records = unfolded(records, records.matrices)
    cells, text = records.cells, records.cells.text.data
    columns = cells.field, cells.begin, cells.end, cells.number, cells.quoted
    rows = np.repeat(np.arange(len(records)), np.diff(cells.starts)).tolist()
    events: list[Event] = [{} for _ in range(len(records))]
    for row, field, begin, end, number, quoted in zip(
        rows, *(it.tolist() for it in columns), strict=False
    ):
        name, spelled = records.fields[field], str(text[begin:end], "utf-8", "replace")
        value = spelled if keeps_spelling and spelled else _value(spelled, number, quoted)
        if value in ("true", "false") and not (quoted or keeps_spelling):
            value = value == "true"
        if LIST_SUFFIX in name:
            items = events[row].setdefault(name.removesuffix(LIST_SUFFIX), [])
            items += [value] * (value is not None)
        else:
            events[row][name] = value
    return events


def without_records(rows: list[Row]) -> list[Row]:
    """The rows without the contents of their events, or of those that are like them."""
    rows = [{**row, "record": None} if "record" in row else row for row in rows]
    for row in rows:
        if row.get("similar"):
            row["similar"] = [{**it, "text": None} for it in row["similar"]]
    return rows


def _values(column: Column, rows: Ints) -> list[Any]:
    if isinstance(column, Words):
        return column._replace(which=column.which[rows]).tolist()
    if isinstance(column, np.ndarray):
        return list(column[rows].tolist())
    values = column.tolist()
    return [values[row] for row in rows.tolist()]
