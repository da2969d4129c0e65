"""JSON objects as records, one to a line or one to a message."""

import json
from collections.abc import Sequence

import numpy as np

from unflip_records import limits
from unflip_records.arrays import Flags, Ints
from unflip_records.json_scanner import ITEM, TOP, Paths, count_commas, scan_objects
from unflip_records.objects import Event, from_objects
from unflip_records.records import (
    LIST_SUFFIX,
    Cells,
    Problem,
    Records,
    concatenate,
    starts_of,
    writable,
)
from unflip_records.values import read_values

_USUAL_PATHS = 1 << 16  # A table for more is slow to clear, so it is made only if this fills.


def parse_messages(values: Sequence[bytes]) -> Records:
    """One record for each message."""
    data = b"\n".join(values)
    starts = starts_of(np.fromiter(map(len, values), np.int64, len(values)) + 1)
    begins, ends = starts[:-1], starts[1:] - 1
    records = parse_spans(data, begins, ends)
    if not is_utf8(data):
        broken = (row for row, value in enumerate(values) if not is_utf8(value))
        records.problems.update(dict.fromkeys(broken, Problem("encoding", "it is not UTF-8 text")))
    return records


def parse_spans(data: bytes, begins: Ints, ends: Ints) -> Records:
    """One record for each span of `data`."""
    cells, paths, unusual = _scan(data, begins, ends, _USUAL_PATHS)
    if paths.size[0] == _USUAL_PATHS:
        cells, paths, unusual = _scan(data, begins, ends, len(data))
    records = read_values(Records(_names(paths, cells.text.data), cells.filled()))
    if unusual.any():
        rows = np.flatnonzero(unusual)
        return records.replaced(rows, from_objects(load(data[begins[r] : ends[r]]) for r in rows))
    if len(set(records.fields)) < len(records.fields):  # both "a.b" and "a": {"b": ...}
        return concatenate([records])
    records.is_grid = _is_grid(records)
    return records


def _scan(data: bytes, begins: Ints, ends: Ints, most_paths: int) -> tuple[Cells, Paths, Flags]:
    """With a flag for each span that the scanner did not accept."""
    text, rows = writable(data), len(begins)
    ends = np.where(ends - begins > limits.MAX_RECORD_BYTES, begins, ends)
    room = min(count_commas(text) + rows, limits.MAX_VALUES * rows)
    cells, paths = Cells.room_for(rows, room, text), Paths.room_for(min(room + 64, most_paths))
    unusual = np.empty(rows, np.bool_)
    scan_objects(begins, ends, cells, paths, np.empty(limits.MAX_DEPTH, np.int64), unusual)
    return cells, paths, unusual


def _is_grid(records: Records) -> bool:
    cells, width = records.cells, len(records.fields)
    if not width or (np.diff(cells.starts) != width).any():
        return False
    return bool((cells.field.reshape(-1, width) == np.arange(width, dtype=np.int32)).all())


def load(raw: bytes) -> Event | Problem:
    """One JSON value through the standard library, or what is wrong with it."""
    if len(raw) > limits.MAX_RECORD_BYTES:
        return limits.TOO_LONG
    try:
        event: Event = json.loads(raw.decode("utf-8-sig", "replace"))
        while isinstance(event, str) and event.lstrip().startswith(("{", '"{')):
            event = json.loads(event)  # a producer serialised it twice
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        return Problem("malformed", f"broken JSON: {cause} at character {error.pos + 1}")
    except RecursionError:
        return limits.TOO_DEEP
    except ValueError:
        return Problem("too_large", "a number has thousands of digits")
    return event


def is_utf8(data: bytes) -> bool:
    """Whether all of `data` is valid UTF-8."""
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _names(paths: Paths, text: memoryview) -> list[str]:
    size = paths.size[0]
    parents, begins, ends = (
        part[:size].tolist() for part in (paths.parent, paths.begin, paths.end)
    )
    names: list[str] = []
    for parent, begin, end in zip(parents, begins, ends, strict=True):
        if begin == ITEM:
            names.append(names[parent] + LIST_SUFFIX)
        else:
            key = str(text[begin:end], "utf-8", "replace")
            names.append(key if parent == TOP else f"{names[parent]}.{key}")
    return names
