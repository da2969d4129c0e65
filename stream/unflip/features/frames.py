"""Data frames, arrays and sparse matrices, as the library's callers pass them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from unflip_records.arrays import Floats
from unflip_records.jit import compiled
from unflip_records.objects import from_objects
from unflip_records.records import Cells, Records, writable

CHUNK_ROWS = 2056  # a power of two would make all columns compete for the same cache lines


def frame_records(X: Any) -> Records:
    """A record for each row. The columns of an array or matrix are named 0, 1, 2 and so on."""
    if hasattr(X, "tocsr"):
        matrix = X.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        columns, field = np.unique(matrix.indices, return_inverse=True)
        return _numeric_records(list(map(str, columns)), matrix.indptr, field, matrix.data)
    if isinstance(X, np.ndarray):
        if X.ndim != 2:
            raise ValueError(f"X must have two dimensions, not {X.ndim}")
        if X.dtype.kind not in "biuf":
            return from_objects(dict(enumerate(row)) for row in X.tolist())
        rows, width = X.shape
        field = np.tile(np.arange(width), rows)
        return _numeric_records(list(map(str, range(width))), np.arange(rows + 1) * width, field, X)
    return _table_records(_as_frame(X))


def numeric_columns(X: Any) -> dict[str, np.ndarray]:
    """The columns of `X` by name, or none unless all of them are plain numbers."""
    if hasattr(X, "tocsr") or (isinstance(X, np.ndarray) and X.ndim != 2):
        return {}
    if isinstance(X, np.ndarray):
        columns = {str(index): column for index, column in enumerate(X.T)}
    else:
        frame = _as_frame(X)
        if not all(kind.is_numeric() or kind.is_boolean() for kind in frame.schema.values()):
            return {}
        columns = {str(column.name): column.to_numpy() for column in frame.iter_columns()}
    return columns if all(column.dtype.kind in "biuf" for column in columns.values()) else {}


def has_infinity(columns: list[np.ndarray]) -> bool:
    """A finite sum settles it in one quick pass."""
    with np.errstate(all="ignore"):
        doubtful = (c for c in columns if c.dtype.kind == "f" and not np.isfinite(c.sum()))
        return any(np.isinf(column).any() for column in doubtful)


def row_chunks(columns: list[np.ndarray]) -> Iterator[Floats]:
    """The columns side by side, a few rows at a time so that they stay in the cache."""
    turned, total = np.empty((len(columns), CHUNK_ROWS)), len(columns[0])
    for first in range(0, total, CHUNK_ROWS):
        rows = np.empty((min(CHUNK_ROWS, total - first), len(columns)))
        for index, column in enumerate(columns):
            turned[index, : len(rows)] = column[first : first + len(rows)]
        _transpose(turned, rows)
        yield rows


@compiled
def _transpose(columns: Floats, rows: Floats) -> None:
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            rows[row, column] = columns[column, row]


def _as_frame(X: Any) -> Any:
    import narwhals.stable.v2 as nw  # which a job on files does without

    try:
        frame = nw.from_native(X, eager_only=True)
    except TypeError as error:
        kinds = "a pandas, Polars or pyarrow frame, an array or a sparse matrix"
        raise ValueError(f"X must be {kinds}, not {type(X).__name__}") from error
    return frame


def _table_records(frame: Any) -> Records:
    import pyarrow as pa

    from unflip_records.tables import from_table

    native = frame.to_native()
    try:
        is_pandas = frame.implementation.is_pandas()
        table = (
            pa.Table.from_pandas(native, preserve_index=False) if is_pandas else frame.to_arrow()
        )
    except (pa.ArrowException, TypeError, OverflowError):  # a pandas column of mixed types
        return from_objects(frame.iter_rows(named=True))
    if not (table.num_rows and table.num_columns):
        return from_objects([{}] * len(frame))
    return from_table(pa.concat_batches(table.to_batches()))


def _numeric_records(fields: list[str], starts: Any, field: Any, values: Any) -> Records:
    begin, end = np.zeros((2, len(field)), np.int32)
    numbers, quoted = (
        np.array(values, np.float64, order="C").ravel(),
        np.zeros(len(field), np.bool_),
    )
    starts, field = np.array(starts, np.int64), field.astype(np.int32)
    return Records(fields, Cells(starts, field, numbers, begin, end, quoted, writable(b"")))
