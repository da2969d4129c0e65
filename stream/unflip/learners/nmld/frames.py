"""Data frames at the edge of the two estimators."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
from numpy.typing import NDArray


def as_frame(table: Any) -> nw.DataFrame[Any] | None:
    """A pandas, Polars or pyarrow frame behind one interface, or None for anything else."""
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def like(table: Any, values: NDArray[Any], labels: list[Hashable]) -> Any:
    """`values` as a frame of the same kind as `table`, or as they are if that is no frame."""
    frame = as_frame(table)
    if frame is None:
        return values
    if frame.implementation.is_pandas_like():
        return type(table)(values, index=table.index, columns=labels)
    columns = {str(label): column.copy() for label, column in zip(labels, values.T, strict=True)}
    return nw.from_dict(columns, backend=frame.implementation).to_native()
