"""One Parquet file, read in batches of rows."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Records, starts_of
from unflip_records.tables import from_table

_BATCH_VALUES = 1 << 20


@dataclass
class Rows:
    """Rows that are not decoded yet."""

    first: int
    count: int
    table: pa.RecordBatch | None = None

    def __len__(self) -> int:
        return self.count

    def raw(self, row: int) -> str:
        assert self.table is not None
        return json.dumps(self.table.slice(row, 1).to_pylist()[0], default=str, ensure_ascii=False)

    def places(self) -> dict[str, Ints]:
        return {"row": np.arange(self.first + 1, self.first + self.count + 1)}


class ParquetFile:
    follow = False

    def __init__(self, path: str) -> None:
        self.name = path
        try:
            # A small buffer reads page by page, so memory does not follow the size of a row group.
            self._file = parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path}: not a sound Parquet file: {error}") from error
        metadata, names = self._file.metadata, self._file.schema_arrow.names
        if len(set(names)) < len(names):
            raise InputError(f"{path}: two columns have the same name. Rename one.")
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._group_starts = starts_of(sizes)
        self._batch_rows = max(_BATCH_VALUES // max(metadata.num_columns, 32), 1)
        self._fingerprint = zlib.crc32(repr((sizes, names, metadata.serialized_size)).encode())
        self._row, self._stop = 0, sum(sizes)
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: pa.RecordBatch | None = None
        self._batch_start = self._batch_end = 0

    def position(self) -> Position:
        return {"row": self._row, "fingerprint": self._fingerprint}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if position["fingerprint"] != self._fingerprint or "row" not in position:
            return False
        self._row, self._stop = (
            position["row"],
            stop["row"] if stop else int(self._group_starts[-1]),
        )
        return True

    def take(self, limit: int) -> Rows | None:
        """At most `limit` rows, all of one batch."""
        if self._row >= self._stop:
            return None
        group = self._group_of(self._row)
        left_in_batch = (
            self._batch_rows - (self._row - self._group_starts[group]) % self._batch_rows
        )
        left = min(self._stop, self._group_starts[group + 1]) - self._row
        rows = Rows(self._row, int(min(limit, left, left_in_batch)))
        self._row += rows.count
        return rows

    def parse(self, rows: Rows) -> Records:
        try:
            rows.table = self._batch_with(rows.first).slice(
                rows.first - self._batch_start, rows.count
            )
            return from_table(rows.table)
        except (pa.ArrowException, OSError, StopIteration, UnicodeDecodeError) as error:
            raise InputError(
                f"{self.name} row {rows.first + 1}: the file is damaged: {error}"
            ) from error

    def share_read(self) -> float:
        return self._row / max(int(self._group_starts[-1]), 1)

    def close(self) -> None:
        self._file.close()

    def _group_of(self, row: int) -> int:
        return int(np.searchsorted(self._group_starts, row, side="right")) - 1

    def _batch_with(self, row: int) -> pa.RecordBatch:
        group = self._group_of(row)
        if (
            self._batch is None
            or row < self._batch_start
            or group != self._group_of(self._batch_start)
        ):
            self._batches = self._file.iter_batches(self._batch_rows, [group], use_threads=False)
            self._batch_start = self._batch_end = int(self._group_starts[group])
        while row >= self._batch_end:
            self._batch = next(self._batches)
            self._batch_start, self._batch_end = self._batch_end, self._batch_end + len(self._batch)
        return self._batch
