"""Columns as JSON lines."""

import io
import json
import signal
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from unflip.columns import Words
from unflip.engine.scoring import as_rows
from unflip.origins import Origins
from unflip.steps import Column


def json_lines(origins: Origins, columns: Mapping[str, Column], *, with_places: bool) -> bytes:
    if not all(isinstance(column, np.ndarray | Words) for column in columns.values()):
        rows = as_rows(origins, columns, with_places=with_places)
        return "".join(to_json(row) + "\n" for row in rows).encode()
    buffer = io.BytesIO()
    _polars().DataFrame({key: _series(it) for key, it in columns.items()}).write_ndjson(buffer)
    lines = buffer.getvalue()
    if not (origins.ids or with_places):
        return lines
    heads = (_head(id_, place) for _, id_, place in origins.tolist(with_places=with_places))
    return b"".join(
        head + line[1:] for head, line in zip(heads, lines.splitlines(True), strict=True)
    )


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _series(column: Any) -> Any:
    if isinstance(column, Words):
        return _polars().Series(list(column.words), dtype=str).gather(column.index)
    return column.tolist() if column.dtype == object else np.ascontiguousarray(column)


@cache
def _polars() -> Any:
    """Importing Polars hooks SIGINT, which would then interrupt a write and skip the checkpoint."""
    import polars

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return polars


def _head(id_: str | int | None, place: dict[str, Any] | None) -> bytes:
    """The start of a JSON object, up to where its other keys follow."""
    if place is None and isinstance(id_, int):
        return b'{"id":%d,' % id_
    fields = {**({} if id_ is None else {"id": id_}), **(place or {})}
    return to_json(fields)[:-1].encode() + b"," * bool(fields)
