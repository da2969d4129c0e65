"""Rows for people, as the summary lists them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unflip.batches import Column
from unflip.columns import Words
from unflip.origins import Origins
from unflip.review.context import contexts_of, events_in, shortened
from unflip_records.arrays import Ints

Row = dict[str, Any]


def listed(origins: Origins, columns: Mapping[str, Column], rows: Ints) -> list[Row]:
    """Each with its record still packed, as most are pushed off the list before anyone looks."""
    origins = origins.take(rows)
    values = {key: _values(column, rows) for key, column in columns.items()}
    found = zip(origins.tolist(with_places=True), contexts_of(origins), strict=True)
    return [
        {
            "event": event,
            "id": id_,
            **(place or {}),
            **{key: column[row] for key, column in values.items()},
            "record": record,
        }
        for row, ((event, id_, place), record) in enumerate(found)
    ]


def opened(rows: list[Row]) -> list[Row]:
    """Unpack the records of `rows`, in place."""
    packed = [row for row in rows if isinstance(row.get("record"), bytes)]
    for row, event in zip(packed, events_in([row["record"] for row in packed]), strict=True):
        row["record"] = shortened(event)
    return rows


def without_records(rows: list[Row]) -> list[Row]:
    return [{**row, "record": None} for row in rows]


def _values(column: Column, rows: Ints) -> list[Any]:
    if isinstance(column, Words):
        return column._replace(which=column.which[rows]).tolist()
    if isinstance(column, np.ndarray):
        return list(column[rows].tolist())
    values = column.tolist()
    return [values[row] for row in rows.tolist()]
