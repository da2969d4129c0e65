"""Columns as JSON lines. Each is spelled whole, so that no Python runs for each row."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from unflip.batches import Column
from unflip.columns import ByName, Words
from unflip.engine.scoring import as_rows
from unflip.origins import Origins
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip_records.arrays import Bytes, Flags, Floats, Ints
from unflip_records.jit import compiled
from unflip_records.jit.bits import copy_bytes
from unflip_records.numerals import LONGEST_NUMERAL, put_float, put_integer
from unflip_records.records import starts_of

_SPELLED = np.ndarray, Words, ByName  # other columns go through Python
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Piece(NamedTuple):
    """A stretch of every line."""

    texts: Packed
    which: Ints  # of them, for each line

    @classmethod
    def of(cls, texts: Sequence[str], which: Any) -> "Piece":
        packed = Packed.of([text.encode(errors="replace") for text in texts])
        return cls(packed, np.ascontiguousarray(which, np.int64))

    def only(self, is_wanted: Flags) -> "Piece":
        """Empty in the other lines."""
        data, starts = self.texts
        texts = Packed(data, np.append(starts, starts[-1]))
        return Piece(texts, np.where(is_wanted, self.which, self.texts.rows))


def json_lines(origins: Origins, columns: Mapping[str, Column], *, with_places: bool) -> bytes:
    rows = np.arange(len(origins.events))
    places = _place_columns(origins) if with_places else {}
    if places is None or not all(isinstance(it, _SPELLED) for it in columns.values()):
        objects = as_rows(origins, columns, with_places=with_places)
        return "".join(to_json(row) + "\n" for row in objects).encode()
    opening = _opening(origins.ids(rows), rows) if origins.ids else [Piece.of(["{"], 0 * rows)]
    pieces = [*opening, *_members("", {**places, **columns}, rows), Piece.of(["}\n"], 0 * rows)]
    lengths = np.zeros(len(rows), np.int64)
    for texts, which in pieces:
        lengths += texts.lengths[which]
    ends = starts_of(lengths)
    lines = np.empty(ends[-1], np.uint8)
    for texts, which in pieces:
        _append(texts.data, texts.starts[:-1], texts.lengths, which, lines, ends)
    return lines.tobytes()


def _place_columns(origins: Origins) -> dict[str, Column] | None:
    """None if the rows come from several sources."""
    places = origins.places(np.arange(len(origins.events)))
    form = places.forms[places.form[0]]
    if not form or (places.form != places.form[0]).any():
        return None
    numbers = dict(zip(form[1:], places.numbers.T, strict=False))
    return {"source": Words(form[:1], 0 * places.form), **numbers}


def _opening(ids: Ids, rows: Ints) -> list[Piece]:
    """The brace, and the id if there is one."""
    form = np.where(ids.present, 2 - ids.is_number.view(np.int8), 0)
    before, after = Piece.of(["{", '{"id":', '{"id":"'], form), Piece.of(["", ",", '",'], form)
    return [before, Piece(_escaped(ids.text), rows), after]


def _members(lead: str, columns: Mapping[str, Any], rows: Ints) -> Iterator[Piece]:
    """The keys and values of an object, with `lead` before them."""
    for key, column in columns.items():
        lead += to_json(key) + ":"
        if isinstance(column, ByName):
            yield Piece.of([lead + "{"], 0 * rows)
            named = zip(column.names[: column.known.max(initial=0)], column.values.T, strict=False)
            for place, piece in enumerate(_members("", dict(named), rows)):
                yield piece.only(place < column.known)
            yield Piece.of(["}"], 0 * rows)
        else:
            yield _values(lead, column, rows)
        lead = ","


def _values(lead: str, column: Any, rows: Ints) -> Piece:
    words: Sequence[Any]
    if isinstance(column, Words):
        words, which = column
    elif column.dtype == np.bool_:
        words, which = (False, True), column
    elif column.dtype.kind in "fi":
        return Piece(_numerals(lead, column), rows)
    else:
        words, which = column.tolist(), rows
    return Piece.of([lead + to_json(word) for word in words], which)


def _numerals(lead: str, numbers: Floats | Ints) -> Packed:
    before = np.frombuffer(lead.encode(errors="replace"), np.uint8)
    data = np.empty(len(numbers) * (len(before) + LONGEST_NUMERAL), np.uint8)
    starts = np.zeros(len(numbers) + 1, np.int64)
    if numbers.dtype.kind == "f":
        _spell_floats(before, np.ascontiguousarray(numbers, np.float64), data, starts)
    else:
        _spell_integers(before, np.ascontiguousarray(numbers, np.int64), data, starts)
    return Packed(data[: starts[-1]], starts)


def _escaped(text: Packed) -> Packed:
    data = text.data
    if not ((data < 32) | (data == ord('"')) | (data == ord("\\"))).any():
        return text
    return Packed.of([to_json(it.decode(errors="replace"))[1:-1].encode() for it in text.tolist()])


@compiled
def _spell_floats(lead: Bytes, numbers: Floats, data: Bytes, starts: Ints) -> None:
    for row in range(len(numbers)):
        copy_bytes(lead, 0, len(lead), data, starts[row])
        starts[row + 1] = put_float(data, starts[row] + len(lead), numbers[row])


@compiled
def _spell_integers(lead: Bytes, numbers: Ints, data: Bytes, starts: Ints) -> None:
    for row in range(len(numbers)):
        copy_bytes(lead, 0, len(lead), data, starts[row])
        starts[row + 1] = put_integer(data, starts[row] + len(lead), numbers[row])


@compiled
def _append(
    texts: Bytes, begins: Ints, lengths: Ints, which: Ints, lines: Bytes, ends: Ints
) -> None:
    for row, text in enumerate(which):
        copy_bytes(texts, begins[text], lengths[text], lines, ends[row])
        ends[row] += lengths[text]
