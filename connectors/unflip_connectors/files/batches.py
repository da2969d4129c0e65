"""Arrow, Feather, ORC and Avro files, which are read from the top in batches of rows."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from unflip_connectors.files.compression import (
    FilePart,
    content_checksum,
    decompressed,
    first_bytes,
    open_part,
    seekable,
)
from unflip_records import limits
from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.editing import owners
from unflip_records.errors import InputError
from unflip_records.objects import from_objects
from unflip_records.records import Records
from unflip_records.tables import from_table

BATCH_BYTES = 32 << 20  # that a batch may take as records: a million values, or 8 MiB of text
_AVRO_BYTES = 1 << 20  # as encoded. Each value takes a byte or more, and becomes a Python object
_AVRO_ROWS = 2048
DecodedRows = Any  # Arrow's record batch, or a list of dicts
BatchReader = Callable[[FilePart, ExitStack], Iterator[DecodedRows]]


@dataclass
class TableRows:
    """Consecutive rows of a binary table, which may not be decoded yet."""

    first: int
    count: int
    table: DecodedRows = None
    undecodable: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.count

    def raw(self, row: int) -> str:
        if self._is_giant:
            return ""
        one = self.table[row : row + 1]
        values = one if isinstance(one, list) else one.to_pylist()
        return json.dumps(values[0], default=str, ensure_ascii=False)[: limits.MAX_RECORD_BYTES]

    def places(self) -> dict[str, Ints]:
        return {"row": np.arange(self.first + 1, self.first + self.count + 1)}

    @property
    def _is_giant(self) -> bool:
        """Whether this is one row, so far past the limits that it is rejected unconverted."""
        is_one = self.count == 1 and not isinstance(self.table, list)
        return is_one and bytes_as_records(self.table) > 2 * BATCH_BYTES

    def records(self) -> Records:
        """The rows as records, within the limits that hold for text."""
        if self._is_giant:
            records = from_objects([{}])
            records.problems[0] = limits.TOO_LONG
            return records
        table = self.table
        records = from_objects(table) if isinstance(table, list) else from_table(table)
        cells = records.cells
        if len(cells.text) > limits.MAX_RECORD_BYTES:
            sizes = np.bincount(owners(records), cells.end - cells.begin)
            long = np.flatnonzero(sizes > limits.MAX_RECORD_BYTES).tolist()
            records.problems.update(dict.fromkeys(long, limits.TOO_LONG))
        wide = np.flatnonzero(np.diff(cells.starts) > limits.MAX_VALUES).tolist()
        records.problems.update(dict.fromkeys(wide, limits.TOO_WIDE))
        return records


def parsed_size(values: int, text_bytes: int) -> int:
    """About how many bytes this much takes on its way to records, with the copies made of it."""
    return 32 * values + 4 * text_bytes


def bytes_as_records(batch: pa.RecordBatch) -> int:
    """The `parsed_size` of an Arrow batch."""
    kinds = batch.schema.types
    others = [at for at, kind in enumerate(kinds) if not pa.types.is_primitive(kind)]
    plain = parsed_size(len(batch) * (len(kinds) - len(others)), 0)
    return plain + sum(_array_size(batch.column(at)) for at in others)


def _array_size(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _array_size(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return len(array) * _array_size(array.dictionary) // max(len(array.dictionary), 1)
    if isinstance(array, pa.StructArray):
        return sum(map(_array_size, array.flatten()))
    is_list = isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
    if is_list and not isinstance(array, pa.MapArray):
        return _array_size(array.flatten())
    if array.type in (pa.string_view(), pa.binary_view()):  # `nbytes` would count shared buffers
        lengths = np.frombuffer(array.buffers()[1] or b"", np.int32)[4 * array.offset :: 4]
        return parsed_size(len(array), int(lengths[: len(array)].sum()))
    return parsed_size(len(array), 0 if pa.types.is_primitive(array.type) else array.nbytes)


def fitting(batch: pa.RecordBatch) -> pa.RecordBatch:
    """As many of the first rows as fit in `BATCH_BYTES`, and at least one."""
    while len(batch) > 1 and (size := bytes_as_records(batch)) > BATCH_BYTES:
        batch = batch[: max(len(batch) * min(BATCH_BYTES, size * 7 // 8) // size, 1)]
    return batch


def _arrow_source(part: FilePart) -> Any:
    file = seekable(part)
    return pa.OSFile(file) if isinstance(file, str) else pa.BufferReader(file.getbuffer())


def is_position_in(position: Position, identity: dict[str, int]) -> bool:
    """Whether `position` is of the table with this identity. Formats 1 and 2 have no checksum."""
    return "row" in position and all(position.get(key, it) == it for key, it in identity.items())


def check_names(name: str, columns: list[str]) -> None:
    """Refuse a table with two columns of one name."""
    if len(set(columns)) < len(columns):
        raise InputError(f"{name}: two columns have the same name. Rename one.")


@contextmanager
def decoding(name: str, row: int) -> Iterator[None]:
    """The libraries raise errors of many types on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{name} row {row + 1}: the part of the file that holds it does not fit in memory. "
            "Write the file in smaller batches, pages or stripes."
        ) from error
    except Exception as error:
        raise InputError(f"{name} row {row + 1}: the file is damaged: {error}") from error


def _arrow_file(part: FilePart, stack: ExitStack) -> Iterator[DecodedRows]:
    reader = pa.ipc.open_file(stack.enter_context(_arrow_source(part)))
    return map(reader.get_batch, range(reader.num_record_batches))


def _arrow_stream(part: FilePart, stack: ExitStack) -> Iterator[DecodedRows]:
    yield from pa.ipc.open_stream(decompressed(open_part(part, stack)))


def _old_feather(part: FilePart, stack: ExitStack) -> Iterator[DecodedRows]:
    from pyarrow import feather

    yield from feather.read_table(stack.enter_context(_arrow_source(part))).to_batches()


def _orc(part: FilePart, stack: ExitStack) -> Iterator[DecodedRows]:
    from pyarrow.orc import ORCFile

    reader = ORCFile(stack.enter_context(_arrow_source(part)))
    return map(reader.read_stripe, range(reader.nstripes))


def _avro(part: FilePart, stack: ExitStack) -> Iterator[DecodedRows]:
    try:
        import fastavro
    except ImportError as error:
        raise InputError(f"{part.name} is an Avro file: pip install 'unflip[avro]'.") from error
    rows, size = [], 0
    blocks: Iterator[Any] = fastavro.block_reader(decompressed(open_part(part, stack)))
    for block in blocks:
        begin = 0
        for row in block:
            rows.append(row)
            size, begin = size + block.bytes_.tell() - begin, block.bytes_.tell()
            if size >= _AVRO_BYTES or len(rows) == _AVRO_ROWS:
                yield rows
                rows, size = [], 0
    yield rows


BATCH_READERS: dict[str, BatchReader] = {
    "arrow_file": _arrow_file,
    "arrow_stream": _arrow_stream,
    "old_feather": _old_feather,
    "orc": _orc,
    "avro": _avro,
}


class BatchFile:
    """A binary table that can only be read from the top, by one of `BATCH_READERS`."""

    _batch: DecodedRows
    _batches: Iterator[DecodedRows]

    def __init__(self, part: FilePart, batches: BatchReader) -> None:
        self.name, self._part, self._open = part.name, part, batches
        size = part.size or Path(part.path).stat().st_size
        self._identity = {
            "fingerprint": zlib.crc32(b"%d %s" % (size, first_bytes(part, 1 << 16))),
            "checksum": content_checksum(part),
        }
        self._stack = ExitStack()
        self._stop: int | None = None
        self._rewind()

    def position(self) -> Position:
        return {"row": self._row, **self._identity}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if not is_position_in(position, self._identity):
            return False
        if position["row"] < self._batch_start:
            self._rewind()
        self._row, self._stop = position["row"], stop["row"] if stop else None
        return True

    def take(self, limit: int) -> TableRows | None:
        """At most `limit` rows, all of one batch."""
        if self._stop is not None and not (limit := min(limit, self._stop - self._row)):
            return None
        with decoding(self.name, self._row):
            while self._row >= self._batch_start + len(self._batch):
                self._batch_start += len(self._batch)
                self._batch = []
                if (batch := next(self._batches, None)) is None:
                    return None
                self._batch = batch
            at = self._row - self._batch_start
            table = self._batch[at : at + limit]
            if not isinstance(table, list):
                check_names(self.name, table.schema.names)
                table = fitting(table)
        self._row += len(table)
        return TableRows(self._row - len(table), len(table), table)

    def parse(self, rows: TableRows) -> Records:
        with decoding(self.name, rows.first):
            return rows.records()

    def share_read(self) -> float:
        return 0.0  # the number of rows is not known before the end

    def close(self) -> None:
        self._stack.close()

    def _rewind(self) -> None:
        self._row = self._batch_start = 0
        self._batch = []
        self._stack.close()
        with decoding(self.name, 0):
            self._batches = self._open(self._part, self._stack)
