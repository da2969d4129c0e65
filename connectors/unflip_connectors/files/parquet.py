"""One Parquet file, read in batches of rows."""

import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from unflip_connectors.files.batches import (
    BATCH_BYTES,
    TableRows,
    bytes_as_records,
    check_names,
    decoding,
    fitting,
    is_position_in,
    parsed_size,
)
from unflip_connectors.files.compression import FilePart, content_checksum, seekable
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Declared, Records, starts_of

_MOST_BATCH_ROWS = 1 << 15
_SAMPLE_ROWS = 16


class ParquetFile:
    """A reader that can count rows without decoding them, and holds one batch at a time."""

    def __init__(self, part: FilePart) -> None:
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
        self._identity = {
            "fingerprint": zlib.crc32(repr((sizes, names, metadata.serialized_size)).encode()),
            "checksum": content_checksum(part),
        }
        self._row, self._stop = 0, sum(sizes)
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: pa.RecordBatch | None = None
        self._batch_start = self._batch_end = 0

    def position(self) -> Position:
        return {"row": self._row, **self._identity}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if not is_position_in(position, self._identity):
            return False
        self._row = position["row"]
        self._stop = stop["row"] if stop else int(self._group_starts[-1])
        return True

    def take(self, limit: int) -> TableRows | None:
        """At most `limit` rows, all of one row group."""
        if self._row >= self._stop:
            return None
        left = min(self._stop, self._group_starts[self._group_of(self._row) + 1]) - self._row
        rows = TableRows(self._row, int(min(limit, left)))
        self._row += rows.count
        return rows

    def parse(self, rows: TableRows) -> Records:
        """Decode the rows just taken. Those past one batch are handed back, for the next `take`."""
        with decoding(self.name, rows.first):
            batch = self._batch_with(rows.first)
            rows.table = fitting(batch.slice(rows.first - self._batch_start, rows.count))
            rows.count = len(rows.table)
            records = rows.records()
        self._row = rows.first + rows.count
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
            rows = self._batch_rows(group)
            self._batches = self._file.iter_batches(rows, [group], use_threads=False)
            self._batch_start = self._batch_end = int(self._group_starts[group])
        while row >= self._batch_end:
            self._batch = next(self._batches)
            self._batch_start, self._batch_end = self._batch_end, self._batch_end + len(self._batch)
        return self._batch

    def _batch_rows(self, group: int) -> int:
        """How many of a row group's rows fill a batch, by its metadata.

        That counts a repeated string once, so the first rows of such columns are measured too.
        """
        stored = self._file.metadata.row_group(group)
        columns = list(map(stored.column, range(stored.num_columns)))
        texts = [it for it in columns if it.physical_type == "BYTE_ARRAY"]
        values = sum(it.num_values for it in columns)
        size = parsed_size(values, sum(it.total_uncompressed_size for it in texts))
        rows = min(BATCH_BYTES * stored.num_rows // max(size, 1), _MOST_BATCH_ROWS)
        repeated = [it.path_in_schema for it in texts if it.has_dictionary_page]
        if repeated and rows > _SAMPLE_ROWS:
            sample = next(self._file.iter_batches(_SAMPLE_ROWS, [group], repeated, False))
            rows = min(rows, BATCH_BYTES * len(sample) // max(bytes_as_records(sample), 1))
        return int(max(rows, 1))


def _pandas_categories(schema: pa.Schema) -> dict[str, Declared]:
    """Parquet keeps a dictionary only for strings. pandas notes the other categories itself."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {it["field_name"]: "category" for it in columns if it["pandas_type"] == "categorical"}
