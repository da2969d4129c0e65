"""A job's outputs: rows sent to files and topics, each in the format that its name asks for."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy

import numpy as np

from unflip.batches import Column
from unflip.columns import ByName, Chosen, ObjectLists, Values, Words
from unflip.origins import Origins
from unflip.overwrite import ExistingFile, OverwriteGuard, table_format
from unflip.runtime.lines import ColumnTable, SparseColumn, json_lines
from unflip.runtime.tables import CsvWriter, ParquetWriter, plain_cell, safe_cell
from unflip.store.places import Places
from unflip_connectors.base import Mark, Sink
from unflip_connectors.files.sink import EMPTY, FileSink, intact_bytes
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.opening import identity, is_topic, open_sink

_WITH_PLACES = ("rejects", "suspects", "audit_queue")  # as are all lines for a topic
_FOR_SPREADSHEETS = ("suspects", "audit_queue", "inferred")
Chunk = bytes | ColumnTable  # JSON lines, or rows that wait for their table's header


class SinkOutputs:
    """The `Outputs` of a job that has sinks, each under the name of its option."""

    def __init__(self, sinks: Mapping[str, Sink], addresses: Mapping[str, str]) -> None:
        self._sinks, self._addresses = sinks, addresses
        self._tables: dict[str, CsvWriter | ParquetWriter] = {}
        for name, sink in sinks.items():
            if isinstance(sink, FileSink) and (kind := table_format(addresses[name])):
                as_text = safe_cell if name in _FOR_SPREADSHEETS else plain_cell
                self._tables[name] = (
                    ParquetWriter(sink)
                    if kind == "parquet"
                    else CsvWriter(sink, "\t" if kind == "tsv" else ",", as_text)
                )

    def wants(self, name: str) -> bool:
        return name in self._sinks

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if name in self._sinks and len(origins.events):
            self.append(name, _chunk(name, self._addresses[name], origins, columns))

    def append(self, name: str, chunk: Chunk) -> None:
        """Send rows that were prepared elsewhere, such as on a worker."""
        if isinstance(chunk, ColumnTable) and name in self._tables:
            self._tables[name].write(chunk, is_laid_out=name == "cleaned")
        else:
            self._sinks[name].write(chunk if isinstance(chunk, bytes) else json_lines(chunk))

    def disconnected(self) -> tuple[str, ...]:
        """The outputs that are waiting out an outage. Any thread may ask."""
        return tuple(name for name, sink in self._sinks.items() if not sink.connected)

    def sync(self) -> dict[str, Mark | None]:
        """Make every output durable. Return each file's mark, as a checkpoint stores it."""
        return {_key(name, self._addresses[name]): it.sync() for name, it in self._sinks.items()}

    def finish(self) -> None:
        """Complete every output, after its last row."""
        for table in self._tables.values():
            table.finish()
        self.sync()


class CollectedOutputs:
    """`Outputs` in memory, for a worker. Only the driver writes them, so a task can run twice."""

    def __init__(self, addresses: Mapping[str, str]) -> None:
        self._addresses = addresses
        self.chunks: list[tuple[str, Chunk]] = []  # for `SinkOutputs.append`

    def wants(self, name: str) -> bool:
        return name in self._addresses

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if name in self._addresses and len(origins.events):
            chunk = _chunk(name, self._addresses[name], origins, columns)
            self.chunks.append((name, deepcopy(chunk)))  # its arrays may be used again


@contextmanager
def open_outputs(
    addresses: Mapping[str, str],
    guard: OverwriteGuard,
    kafka: KafkaSettings,
    marks: Mapping[str, Mark | None] | None = None,
    stopping: threading.Event | None = None,
) -> Iterator[SinkOutputs]:
    """Open the outputs, if `guard` admits all of them.

    A new job has no `marks`, and replaces its files. A resumed one goes on from them.
    """
    starts: dict[str, Mark | None] = {}
    for name, address in addresses.items():
        if is_topic(address):
            continue
        if marks is None:
            guard.admit(name, address)
            starts[name] = EMPTY
        else:
            mark = marks.get(_key(name, address))
            action = guard.admit_resumed(name, address, intact_bytes(address, mark))
            starts[name] = {ExistingFile.REPLACE: EMPTY, ExistingFile.CUT_BACK: mark}.get(action)
    with ExitStack() as stack:
        sinks = {}
        for name, address in addresses.items():
            sink = open_sink(address, kafka, mark=starts.get(name), stopping=stopping)
            sinks[name] = stack.enter_context(closing(sink))
        for name in starts:
            guard.record_owner(addresses[name])
        yield SinkOutputs(sinks, addresses)


def table_of(origins: Origins, columns: Mapping[str, Column], *, with_places: bool) -> ColumnTable:
    """`columns`, after those of each row's id and place. The result is plain data."""
    rows = np.arange(len(origins.events))
    named: dict[str, Column] = {}
    if origins.ids:
        ids = origins.ids(rows)
        named["id"] = ids if ids.present.all() else SparseColumn(ids, ids.present)
    if with_places:
        named |= _place_columns(origins.places(rows))
    for name, column in columns.items():
        is_data = isinstance(column, np.ndarray | Words | ByName | Chosen | ObjectLists | Values)
        named[name] = column if is_data else Values(column.tolist())
    return ColumnTable(len(rows), named)


def _place_columns(places: Places) -> dict[str, Column]:
    """The source, and a column for each unit, such as `line`. Sources may differ in their units."""
    forms, form, numbers = places
    sources = Words([it[0] if it else None for it in forms], form)
    found: dict[str, SparseColumn] = {
        "source": SparseColumn(sources, np.array(list(map(bool, forms)))[form])
    }
    for unit in dict.fromkeys(unit for it in forms for unit in it[1:]):
        at = np.array([it[1:].index(unit) if unit in it[1:] else -1 for it in forms])[form]
        found[unit] = SparseColumn(numbers[np.arange(len(form)), at], at >= 0)
    return {name: it.column if it.present.all() else it for name, it in found.items()}


def _chunk(name: str, address: str, origins: Origins, columns: Mapping[str, Column]) -> Chunk:
    table = table_of(origins, columns, with_places=name in _WITH_PLACES or is_topic(address))
    return table if table_format(address) else json_lines(table)


def _key(name: str, address: str) -> str:
    return f"{name} {identity(address)}"
