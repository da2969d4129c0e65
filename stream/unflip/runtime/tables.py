"""Outputs as tables, CSV or Parquet, whose columns the first row decides."""

import csv
import json
import math
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np

from unflip.batches import Column
from unflip.columns import Values
from unflip.review.context import PLAIN_NUMBER
from unflip.review.returns import AS_TEXT
from unflip.runtime.lines import ColumnTable, SparseColumn, csv_lines
from unflip_connectors.files.sink import FileSink
from unflip_records.errors import InputError, RunError

if TYPE_CHECKING:
    import pyarrow as pa

_RECORD, _REST = "record", "more"  # the last column holds what has none of its own, as JSON
_PLACE = ("source", "line", "row", "partition", "offset")
_MOST_FIELDS = 200  # of a record, that get a column
_ROW_GROUP_BYTES = 16 << 20
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-][\d.]+(e[+-]?\d+)?")
# A spreadsheet would run these as a formula, or turn them into a number or a date.
_NOT_KEPT = re.compile(r"\s*[=+\-@'＝＋－＠]|[\t\r\n]|[\d.(][\d\s.,:/()eE%+-]*$")


def safe_cell(value: Any) -> str:
    """With an apostrophe before what a spreadsheet would run or change, such as a long id."""
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    text = _text(value)
    return AS_TEXT + text if _NOT_KEPT.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def sheet_text(rows: list[dict[str, Any]]) -> str:
    """Rows of the audit queue or of suspects, as their output writes them to a .csv file."""
    names = dict.fromkeys(name for row in rows for name in row)
    table = ColumnTable(len(rows), {it: Values([row.get(it) for row in rows]) for it in names})
    header = _header_for(table)
    lines = csv_lines(_arranged(table, header, ""), ",", safe_cell) if rows else b""
    return (_header_line(header, ",", safe_cell) + lines).decode()


def _header_line(header: list[str], delimiter: str, as_text: Callable[[Any], str]) -> bytes:
    return csv_lines(ColumnTable(1, {it: Values([it]) for it in header}), delimiter, as_text)


def plain_cell(value: Any) -> str:
    """A value as a program should read it from CSV. Only a formula gets an apostrophe before it."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    text = _text(value)
    return AS_TEXT + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class CsvWriter:
    """Writes tables to a file as CSV, under one header, which a resumed file already has."""

    def __init__(self, sink: FileSink, delimiter: str, as_text: Callable[[Any], str]) -> None:
        self._sink, self._delimiter, self._as_text = sink, delimiter, as_text
        self._header: list[str] = []

    def write(self, table: ColumnTable, *, is_laid_out: bool = False) -> None:
        """A table that `is_laid_out` keeps its columns, which are the same in every write."""
        if not self._header:
            names = list(table.columns) if is_laid_out else _header_for(table)
            line = self._sink.header(_header_line(names, self._delimiter, self._as_text))
            text = line.decode("utf-8-sig", "replace").strip("\r\n")
            cells = next(csv.reader([text], delimiter=self._delimiter))
            self._header = [name.removeprefix(AS_TEXT) for name in cells]
        table = table if is_laid_out else _arranged(table, self._header, self._sink.name)
        self._sink.write(csv_lines(table, self._delimiter, self._as_text))

    def finish(self) -> None:
        """The file is whole after every write."""


class ParquetWriter:
    """Writes tables to a file as Parquet, when it is finished.

    A Parquet file has one type for each column, but a later row may bring a new class, or text
    among numbers. So the rows wait in a temporary file until all their types are known.
    """

    def __init__(self, sink: FileSink) -> None:
        self._sink, self._types = sink, dict[str, "pa.DataType"]()
        self._spool = TemporaryFile(dir=Path(sink.name).parent)  # noqa: SIM115

    def write(self, table: ColumnTable, *, is_laid_out: bool = False) -> None:
        if not is_laid_out:
            table = _arranged(table, list(self._types) or _header_for(table), self._sink.name)
        arrays = {name: _as_arrow(column) for name, column in table.columns.items()}
        self._types = {
            name: _widened(self._types.get(name), it.type) for name, it in arrays.items()
        }
        try:
            pickle.dump(arrays, self._spool)
            self._spool.flush()
        except OSError as error:
            raise RunError(f"{self._sink.name}: cannot be written: {error.strerror}.") from error

    def finish(self) -> None:
        """Write the file. Nothing can be added to it after that."""
        import pyarrow as pa
        from pyarrow import parquet

        if self._spool.closed:
            return
        # Parquet has no type for an object without keys.
        types = {n: pa.string() if it == pa.struct([]) else it for n, it in self._types.items()}
        schema, encoded = pa.schema(types or {"id": pa.null()}), BytesIO()

        def pass_on() -> None:
            self._sink.write(encoded.getvalue())
            encoded.seek(0)
            encoded.truncate()

        with self._spool, parquet.ParquetWriter(encoded, schema) as writer:
            for group in self._row_groups(schema):
                writer.write_table(group)
                pass_on()
        pass_on()

    def _row_groups(self, schema: "pa.Schema") -> Iterator["pa.Table"]:
        import pyarrow as pa

        end, batches, size = self._spool.tell(), [], 0
        self._spool.seek(0)
        while self._spool.tell() < end:
            arrays = pickle.load(self._spool)
            batches.append(
                pa.record_batch([_cast(arrays[it.name], it.type) for it in schema], schema)
            )
            size += batches[-1].nbytes
            if size >= _ROW_GROUP_BYTES or self._spool.tell() == end:
                yield pa.Table.from_batches(batches)
                batches, size = [], 0


def _events(table: ColumnTable) -> list[dict[str, Any]] | None:
    """Each row's event, with its fields under the names of their columns. None if it has none."""
    records = table.columns[_RECORD].tolist() if _RECORD in table.columns else []
    if not records or isinstance(records[0], str):  # a rejected record is text
        return None
    return [
        {f"{_RECORD}.{' '.join(name.splitlines())}": it for name, it in (record or {}).items()}
        for record in records
    ]


def _header_for(table: ColumnTable) -> list[str]:
    """The id, which the first row may lack, then the output's own columns, the event, the place."""
    events = _events(table)
    names = [
        name
        for name, column in table.columns.items()
        if name != "id" and (not isinstance(column, SparseColumn) or column.present[0])
    ]
    own = [name for name in names if name not in _PLACE and not (events and name == _RECORD)]
    fields = list(events[0])[:_MOST_FIELDS] if events else []
    place = [name for name in names if name in _PLACE]
    return ["id", *own, *fields, *place, *[_REST] * (_RECORD in table.columns)]


def _arranged(table: ColumnTable, header: list[str], file: str) -> ColumnTable:
    """`table` with just the columns of `header`, in that order."""
    columns, events, known = dict(table.columns), _events(table), set(header)
    if events:
        del columns[_RECORD]
    others = {name: column.tolist() for name, column in columns.items() if name not in known}
    if others and _REST not in known:
        raise InputError(
            f"{file} was begun without the columns {', '.join(others)}. Move it away, or name "
            "another file."
        )
    if _REST in known:
        rests = (
            {
                **{name: it[row] for name, it in others.items() if it[row] is not None},
                **{name: it for name, it in event.items() if name not in known},
            }
            for row, event in enumerate(events or [{}] * table.rows)
        )
        columns[_REST] = Values([_text(rest) if rest else None for rest in rests])
    for name in known - columns.keys():
        columns[name] = Values([it.get(name) for it in events] if events else [None] * table.rows)
    return ColumnTable(table.rows, {name: columns[name] for name in header})


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _texts(values: list[Any]) -> "pa.Array":
    import pyarrow as pa

    texts = [None if it is None else _text(it).encode(errors="replace") for it in values]
    return pa.array(texts, pa.string())


def _as_arrow(column: Column) -> "pa.Array":
    """With the type that the values have in common, or else as text."""
    import pyarrow as pa

    is_typed = isinstance(column, np.ndarray) and column.dtype != object
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        return pa.array(column if is_typed else column.tolist())
    return _texts(column.tolist())


def _widened(before: "pa.DataType | None", now: "pa.DataType") -> "pa.DataType":
    import pyarrow as pa

    if before is None or before == now:
        return now
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": kind}) for kind in (before, now)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()


def _cast(array: "pa.Array", kind: "pa.DataType") -> "pa.Array":
    import pyarrow as pa

    if array.type == kind:
        return array
    return _texts(array.to_pylist()) if kind == pa.string() else array.cast(kind, safe=False)
