"""One Parquet file, read in batches of rows."""

import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from unflip_connectors.files.batches import BATCH_VALUES, Rows, check_names, decoding
from unflip_connectors.files.compression import Part, seekable
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Declared, Records, starts_of


class ParquetFile:
    def __init__(self, part: Part) -> None:
        self.name, file = part.name, seekable(part)
        try:
            # A small buffer reads page by page, so memory does not follow the size of a row group.
            self._file = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            self._declared = _pandas_categories(self._file.schema_arrow)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{self.name}: not a sound Parquet file: {error}") from error
        metadata, names = self._file.metadata, self._file.schema_arrow.names
        check_names(self.name, names)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._group_starts = starts_of(sizes)
        self._batch_rows = max(BATCH_VALUES // max(metadata.num_columns, 32), 1)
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
        with decoding(self.name, rows.first):
            batch = self._batch_with(rows.first)
            rows.table = batch.slice(rows.first - self._batch_start, rows.count)
            records = rows.records()
        records.declared.update(self._declared)
        return records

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


def _pandas_categories(schema: pa.Schema) -> dict[str, Declared]:
    """Parquet keeps a dictionary only for strings. pandas notes the other categories itself."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {it["field_name"]: "category" for it in columns if it["pandas_type"] == "categorical"}
