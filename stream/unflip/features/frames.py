"""Data frames, arrays and sparse matrices, as the library's callers pass them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from unflip.tables import Array
from unflip_records.arrays import Floats
from unflip_records.jit import compiled
from unflip_records.objects import from_objects
from unflip_records.records import Cells, Records, writable

CHUNK_ROWS = 2056  # a power of two would make all columns compete for the same cache lines


if TYPE_CHECKING:
    import narwhals.stable.v2 as nw


@runtime_checkable
class SparseMatrix(Protocol):
    """Any of SciPy's sparse matrices and arrays, known without importing SciPy."""

    def tocsr(self) -> Any: ...


def as_frame(table: object) -> "nw.DataFrame[Any] | None":
    """A pandas, Polars or pyarrow frame behind one interface, or None for anything else."""
    import narwhals.stable.v2 as nw  # which a job on files does without

    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _require_frame(X: object) -> "nw.DataFrame[Any]":
    if (frame := as_frame(X)) is None:
        kinds = "a pandas, Polars or pyarrow frame, an array or a sparse matrix"
        raise ValueError(f"X must be {kinds}, not {type(X).__name__}")
    return frame


def row_count(X: Any) -> int:
    """The rows of a frame or a matrix. Anything else is a ValueError."""
    if not isinstance(X, np.ndarray | SparseMatrix):
        _require_frame(X)
    if len(shape := np.shape(X)) != 2:
        raise ValueError(f"X must be a data frame or a matrix, not {type(X).__name__}{shape}.")
    return int(shape[0])


def frame_like(X: Any, values: Array, names: Sequence[Hashable]) -> Any:
    """The matrix `values` as a frame of X's kind, or as it is if X is no frame."""
    from river.utils.dataframe import to_native_frame

    if (frame := as_frame(X)) is None:
        return values
    if frame.implementation.is_pandas_like():
        return to_native_frame(values, like=frame, columns=names)
    return to_native_frame(dict(zip(names, values.T.copy(), strict=True)), like=frame)


def series_like(X: Any, values: Array, name: str) -> Any:
    """`values` as a series of X's kind, or as they are if X is no frame."""
    from river.utils.dataframe import to_native_series

    frame = as_frame(X)
    return values if frame is None else to_native_series(values, name=name, like=frame)


def frame_records(X: Any) -> Records:
    """A record for each row. The columns of an array or matrix are named 0, 1, 2 and so on."""
    if isinstance(X, SparseMatrix):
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
    return _table_records(_require_frame(X))


def numeric_columns(X: Any) -> dict[str, np.ndarray]:
    """The columns of `X` by name, or none unless all of them are plain numbers."""
    if isinstance(X, SparseMatrix) or (isinstance(X, np.ndarray) and X.ndim != 2):
        return {}
    if isinstance(X, np.ndarray):
        columns = {str(index): column for index, column in enumerate(X.T)}
    else:
        frame = _require_frame(X)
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
