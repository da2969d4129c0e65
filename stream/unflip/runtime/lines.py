"""Columns as JSON lines. Polars spells the numbers, so that no Python runs for each row."""

import io
import json
import signal
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from unflip.columns import ByName, Words
from unflip.engine.scoring import as_rows
from unflip.join.ids import Ids
from unflip.join.packed import Packed
from unflip.origins import Origins
from unflip.steps import Column

_MARKS = b'{"id":"",'  # around an id. A number leaves out the quotes


def json_lines(origins: Origins, columns: Mapping[str, Column], *, with_places: bool) -> bytes:
    rows = np.arange(len(origins.events))
    places = _place_columns(origins) if with_places else {}
    if places is None or not all(map(_is_flat, columns.values())):
        objects = as_rows(origins, columns, with_places=with_places)
        return "".join(to_json(row) + "\n" for row in objects).encode()
    buffer = io.BytesIO()
    table = {key: _series(column) for key, column in {**places, **columns}.items()}
    _polars().DataFrame(table).write_ndjson(buffer)
    return _with_ids(buffer.getvalue(), origins.ids(rows)) if origins.ids else buffer.getvalue()


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _place_columns(origins: Origins) -> dict[str, Column] | None:
    """None if the rows come from several sources."""
    places = origins.places(np.arange(len(origins.events)))
    form = places.forms[places.form[0]]
    if not form or (places.form != places.form[0]).any():
        return None
    numbers = dict(zip(form[1:], places.numbers.T, strict=False))
    return {"source": Words(form[:1], 0 * places.form), **numbers}


def _is_flat(column: Column) -> bool:
    if isinstance(column, ByName):
        return bool(column.known[0] and (column.known == column.known[0]).all())
    return isinstance(column, np.ndarray | Words)


def _series(column: Any) -> Any:
    polars = _polars()
    if isinstance(column, Words):
        return polars.Series(list(column.words), dtype=polars.String).gather(column.which)
    if isinstance(column, ByName):
        names = column.names[: column.known[0]]
        return polars.DataFrame(dict(zip(names, column.values.T.copy(), strict=False))).to_struct()
    return column.tolist() if column.dtype == object else np.ascontiguousarray(column)


def _with_ids(lines: bytes, ids: Ids) -> bytes:
    """Each line with its id as the first key, if it has one."""
    text = _escaped(ids.text)
    data = np.frombuffer(bytearray().join([_MARKS, text.data.data, lines]), np.uint8)
    body = len(data) - len(lines)
    ends = body + 1 + np.flatnonzero(data[body:] == ord("\n"))
    starts = np.append(body, ends[:-1]) + 1  # past each line's brace
    quote, has_id = ~ids.is_number, ids.present
    begins = 0 * ends, len(_MARKS) + text.starts[:-1], len(_MARKS) - 1 - quote, starts
    lengths = np.where(has_id, 6 + quote, 1), text.lengths, has_id * (1 + quote), ends - starts
    spans = (np.column_stack(parts).ravel() for parts in (begins, lengths))
    return Packed.of_spans(data, *spans).data.tobytes()


def _escaped(text: Packed) -> Packed:
    data = text.data
    if not ((data < 32) | (data == ord('"')) | (data == ord("\\"))).any():
        return text
    return Packed.of([to_json(it.decode(errors="replace"))[1:-1].encode() for it in text.tolist()])


@cache
def _polars() -> Any:
    """Importing Polars hooks SIGINT, which would then interrupt a write and skip the checkpoint."""
    import polars

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return polars
