"""Columns as lines of JSON or CSV. Each is printed whole, so that no Python runs for each row.

Polars 2.2 prints the same bytes, and takes three times as long over predictions.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from unflip.batches import Column
from unflip.columns import ByName, ObjectLists, Words
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip_records.arrays import Bytes, Flags, Floats, Ints
from unflip_records.jit import compiled
from unflip_records.jit.bits import copy_bytes
from unflip_records.numerals import LONGEST_NUMERAL, put_float, put_integer
from unflip_records.records import starts_of

_SHORT_NUMBER = 15  # digits, all of which a spreadsheet keeps
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class SparseColumn(NamedTuple):
    """A column that only some rows have. In JSON the others lack its key."""

    column: Column
    present: Flags

    def tolist(self) -> list[Any]:
        pairs = zip(self.column.tolist(), self.present.tolist(), strict=True)
        return [value if is_present else None for value, is_present in pairs]


class ColumnTable(NamedTuple):
    """The rows of one write to an output, as named columns."""

    rows: int
    columns: Mapping[str, Column]


class _Fragment(NamedTuple):
    """A stretch of every line: one of some texts for each."""

    texts: Packed
    which: Ints | None = None  # None if each line has its own text, or if there is only one

    @classmethod
    def of(cls, texts: Sequence[str], which: Any = None) -> "_Fragment":
        packed = Packed.of([text.encode(errors="replace") for text in texts])
        return cls(packed, None if which is None else np.ascontiguousarray(which, np.int64))

    def choices(self, rows: int) -> Ints:
        if self.which is not None:
            return self.which
        return np.zeros(rows, np.int64) if self.texts.rows == 1 else np.arange(rows)

    def only(self, is_wanted: Flags) -> "_Fragment":
        """Empty in the other lines."""
        data, starts = self.texts
        which = np.where(is_wanted, self.choices(len(is_wanted)), self.texts.rows)
        return _Fragment(Packed(data, np.append(starts, starts[-1])), which)


def json_lines(table: ColumnTable) -> bytes:
    """A JSON object for each row. The last column must be one that every row has."""
    fragments, lead = [], "{"
    for name, column in table.columns.items():
        if isinstance(column, SparseColumn):
            member = *_json(to_json(name) + ":", column.column), _Fragment.of([","])
            fragments += [_Fragment.of([lead]), *(it.only(column.present) for it in member)]
            lead = ""
        else:
            fragments += _json(f"{lead}{to_json(name)}:", column)
            lead = ","
    return _joined([*fragments, _Fragment.of(["}\n"])], table.rows)


def csv_lines(table: ColumnTable, delimiter: str, as_text: Callable[[Any], str]) -> bytes:
    """A line of cells for each row. `as_text` gives the text of any value but a plain number."""
    needs_quotes = re.compile(f'["\r\n{delimiter}]').search

    def cell(value: Any) -> str:
        text = as_text(value)
        return '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text

    fragments, lead = [], ""
    for column in table.columns.values():
        if _is_numeric(column) and np.isfinite(column).all():
            fragments.append(_numerals(lead, column))
        elif isinstance(column, Ids) and _are_short_numbers(column):
            fragments += [_Fragment.of([lead]), _Fragment(column.text)]
        elif isinstance(column, ByName | ObjectLists):
            objects = _joined([*_json("", column), _Fragment.of(["\n"])], table.rows)
            cells = Packed.of(objects.replace(b'"', b'""').split(b"\n")[:-1])
            fragments += [_Fragment.of([lead + '"']), _Fragment(cells), _Fragment.of(['"'])]
        else:
            fragments.append(_words(lead, column, cell))
        lead = delimiter
    return _joined([*fragments, _Fragment.of(["\n"])], table.rows)


def _are_short_numbers(ids: Ids) -> bool:
    return bool((ids.is_number | ~ids.present).all() and ids.text.lengths.max() <= _SHORT_NUMBER)


def _is_numeric(column: Column) -> TypeGuard[Floats | Ints]:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fi"


def _json(lead: str, column: Column) -> Iterator[_Fragment]:
    """Each row's value as JSON, with `lead` before it."""
    if isinstance(column, Ids):
        yield _Fragment.of([lead + '"', lead], column.is_number)
        yield _Fragment(_escaped(column.text))
        if not column.is_number.all():
            yield _Fragment.of(['"', ""], column.is_number)
    elif isinstance(column, ByName):
        yield _Fragment.of([lead + "{"])
        for place, name in enumerate(column.names[: column.known.max(initial=0)]):
            member = _numerals("," * bool(place) + to_json(name) + ":", column.values[:, place])
            yield member.only(place < column.known)
        yield _Fragment.of(["}"])
    elif isinstance(column, ObjectLists):
        yield _Fragment.of([lead + "["])
        for place, members in enumerate(column.places):
            for at, (key, values) in enumerate(members.items()):
                opening = "," if at else "," * bool(place) + "{"
                for fragment in _json(f"{opening}{to_json(key)}:", values):
                    yield fragment.only(place < column.counts)
            yield _Fragment.of(["}"]).only(place < column.counts)
        yield _Fragment.of(["]"])
    else:
        yield _numerals(lead, column) if _is_numeric(column) else _words(lead, column, to_json)


def _words(lead: str, column: Column, printed: Callable[[Any], str]) -> _Fragment:
    """Values that Python prints: once for each word where there are few, else for each row."""
    words: Sequence[Any]
    if isinstance(column, Words):
        words, which = column
    elif isinstance(column, np.ndarray) and column.dtype == np.bool_:
        words, which = (False, True), column
    else:
        words, which = column.tolist(), None
    return _Fragment.of([lead + printed(word) for word in words], which)


def _numerals(lead: str, numbers: Floats | Ints) -> _Fragment:
    before = np.frombuffer(lead.encode(errors="replace"), np.uint8)
    data = np.empty(len(numbers) * (len(before) + LONGEST_NUMERAL), np.uint8)
    starts = np.zeros(len(numbers) + 1, np.int64)
    if numbers.dtype.kind == "f":
        _print_floats(before, np.ascontiguousarray(numbers, np.float64), data, starts)
    else:
        _print_integers(before, np.ascontiguousarray(numbers, np.int64), data, starts)
    return _Fragment(Packed(data[: starts[-1]], starts))


def _escaped(text: Packed) -> Packed:
    data = text.data
    if not ((data < 32) | (data == ord('"')) | (data == ord("\\"))).any():
        return text
    return Packed.of([to_json(it.decode(errors="replace"))[1:-1].encode() for it in text.tolist()])


def _joined(fragments: Sequence[_Fragment], rows: int) -> bytes:
    chosen = [(it.texts, it.choices(rows)) for it in fragments]
    lengths = np.zeros(rows, np.int64)
    for texts, which in chosen:
        lengths += texts.lengths[which]
    ends = starts_of(lengths)
    lines = np.empty(ends[-1], np.uint8)
    for texts, which in chosen:
        _append(texts.data, texts.starts[:-1], texts.lengths, which, lines, ends)
    return lines.tobytes()


@compiled
def _print_floats(lead: Bytes, numbers: Floats, data: Bytes, starts: Ints) -> None:
    for row in range(len(numbers)):
        copy_bytes(lead, 0, len(lead), data, starts[row])
        starts[row + 1] = put_float(data, starts[row] + len(lead), numbers[row])


@compiled
def _print_integers(lead: Bytes, numbers: Ints, data: Bytes, starts: Ints) -> None:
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
