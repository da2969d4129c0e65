"""Arrow, Feather, ORC and Avro files, which are read from the top in batches of rows."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from unflip_connectors.files.compression import Part, decompressed, first_bytes, open_part, seekable
from unflip_records import limits
from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.editing import owners
from unflip_records.errors import InputError
from unflip_records.objects import from_objects
from unflip_records.records import Records
from unflip_records.tables import from_table

BATCH_VALUES = 1 << 20
_AVRO_ROWS = 2048
Batch = Any  # Arrow's, or a list of dicts
Batches = Callable[[Part, ExitStack], Iterator[Batch]]


@dataclass
class Rows:
    """Rows of a table, which may not be decoded yet."""

    first: int
    count: int
    table: Batch = None
    undecodable: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.count

    def raw(self, row: int) -> str:
        one = self.table[row : row + 1]
        values = one if isinstance(one, list) else one.to_pylist()
        return json.dumps(values[0], default=str, ensure_ascii=False)[: limits.MAX_RECORD_BYTES]

    def places(self) -> dict[str, Ints]:
        return {"row": np.arange(self.first + 1, self.first + self.count + 1)}

    def records(self) -> Records:
        """Within the limits that hold for text."""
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


def arrow_source(part: Part) -> Any:
    file = seekable(part)
    return pa.OSFile(file) if isinstance(file, str) else pa.BufferReader(file.getbuffer())


def check_names(name: str, columns: list[str]) -> None:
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
            f"{name} row {row + 1}: its batch does not fit in memory. Write it in smaller batches."
        ) from error
    except Exception as error:
        raise InputError(f"{name} row {row + 1}: the file is damaged: {error}") from error


def arrow_file(part: Part, stack: ExitStack) -> Iterator[Batch]:
    reader = pa.ipc.open_file(stack.enter_context(arrow_source(part)))
    return map(reader.get_batch, range(reader.num_record_batches))


def arrow_stream(part: Part, stack: ExitStack) -> Iterator[Batch]:
    yield from pa.ipc.open_stream(decompressed(open_part(part, stack)))


def old_feather(part: Part, stack: ExitStack) -> Iterator[Batch]:
    from pyarrow import feather

    yield from feather.read_table(stack.enter_context(arrow_source(part))).to_batches()


def orc(part: Part, stack: ExitStack) -> Iterator[Batch]:
    from pyarrow.orc import ORCFile

    reader = ORCFile(stack.enter_context(arrow_source(part)))
    return map(reader.read_stripe, range(reader.nstripes))


def avro(part: Part, stack: ExitStack) -> Iterator[Batch]:
    try:
        import fastavro
    except ImportError as error:
        raise InputError(f"{part.name} is an Avro file: pip install 'unflip[avro]'.") from error
    rows = fastavro.reader(decompressed(open_part(part, stack)))
    return iter(lambda: list(islice(rows, _AVRO_ROWS)), [])


class BatchFile:
    _batch: Batch
    _batches: Iterator[Batch]

    def __init__(self, part: Part, batches: Batches) -> None:
        self.name, self._part, self._open = part.name, part, batches
        size = part.size or Path(part.path).stat().st_size
        self._fingerprint = zlib.crc32(b"%d %s" % (size, first_bytes(part, 1 << 16)))
        self._stack = ExitStack()
        self._stop: int | None = None
        self._rewind()

    def position(self) -> Position:
        return {"row": self._row, "fingerprint": self._fingerprint}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if position["fingerprint"] != self._fingerprint or "row" not in position:
            return False
        if position["row"] < self._batch_start:
            self._rewind()
        self._row, self._stop = position["row"], stop["row"] if stop else None
        return True

    def take(self, limit: int) -> Rows | None:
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
        columns = [] if isinstance(self._batch, list) else self._batch.schema.names
        check_names(self.name, columns)
        at = self._row - self._batch_start
        table = self._batch[at : at + min(limit, max(BATCH_VALUES // (len(columns) + 1), 1))]
        self._row += len(table)
        return Rows(self._row - len(table), len(table), table)

    def parse(self, rows: Rows) -> Records:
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
