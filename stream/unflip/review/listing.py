"""Rows for people, as the summary lists them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unflip.columns import Words
from unflip.origins import Origins
from unflip.review.context import events_of, shortened
from unflip.steps import Column
from unflip_records.arrays import Ints

Row = dict[str, Any]


def listed(origins: Origins, columns: Mapping[str, Column], rows: Ints) -> list[Row]:
    origins = origins.take(rows)
    values = {key: _values(column, rows) for key, column in columns.items()}
    found = zip(origins.tolist(with_places=True), events_of(origins), strict=True)
    return [
        {
            "event": event,
            "id": id_,
            **(place or {}),
            **{key: column[row] for key, column in values.items()},
            "record": shortened(record),
        }
        for row, ((event, id_, place), record) in enumerate(found)
    ]


def without_records(rows: list[Row]) -> list[Row]:
    return [{**row, "record": None} for row in rows]


def _values(column: Column, rows: Ints) -> list[Any]:
    if isinstance(column, Words):
        return column._replace(index=column.index[rows]).tolist()
    if isinstance(column, np.ndarray):
        return list(column[rows].tolist())
    values = column.tolist()
    return [values[row] for row in rows.tolist()]
