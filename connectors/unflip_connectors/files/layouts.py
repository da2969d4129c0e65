"""A whole table in one JSON value, as pandas' `to_json` and web services write it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from unflip_connectors.files.options import FileOptions
from unflip_records.errors import InputError

MAX_TABLE_BYTES = 32 << 20  # parsing takes up to 25 times as much
_START = re.compile(rb"(\xef\xbb\xbf)?\s*((//|```).*\s*)*(\{|\[\s*\[)")
_REMARK = re.compile(r"^(//|```).*", re.M)
_SECOND_VALUE = re.compile(rb"[\]}][ \t]*[\r\n]\s*[\[{]")
_PANDAS = re.compile(rb'\W*(columns"\s*:\s*\[|schema"\s*:\s*\{\s*"fields|[^"]*"\s*:\s*\{\s*"\d+")')
_INDEX = re.compile(r"-?\d[\d:.TZ +-]*")
_MANY = 10  # labels, past which a lone object is a table and not an event with tags
Rows = Iterable[dict[str, Any]]


def may_be_table(head: bytes) -> bool:
    """Whether the file may hold one value only, other than a list of objects."""
    return bool(_START.match(head)) and not (b"\n" in head and _SECOND_VALUE.search(head))


def refuse_if_table(name: str, head: bytes) -> None:
    """For a value that is too long to parse."""
    if _PANDAS.match(head, 0, 4096):
        raise InputError(
            f"{name} holds a table as one JSON value, longer than the limit of "
            f"{MAX_TABLE_BYTES >> 20} MiB. Save it with to_json(orient='records', lines=True)."
        )


def refuse_if_tables(name: str, head: bytes, label: str) -> None:
    """For a file of many values, whose first may be a table."""
    with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        value = json.loads(head.partition(b"\n")[0]) if _PANDAS.match(head, 0, 4096) else None
        is_table = isinstance(value, dict) and (
            _is_split(value) or len(_index_of(value, label)) >= _MANY
        )
        if is_table:
            raise InputError(
                f"{name} holds a whole table on each line, as from calling to_json() on each "
                "part. Save them with to_json(orient='records', lines=True)."
            )


def as_lines(name: str, text: str, options: FileOptions) -> bytes | None:
    """The table's rows as JSON Lines, without pandas' index. None if this is no table."""
    try:
        value = json.loads(_REMARK.sub("", text.removeprefix("\ufeff")))
    except (ValueError, RecursionError):
        return None
    rows = (
        _of_lists(name, value, options) if isinstance(value, list) else _rows(value, options.label)
    )
    if rows is None:
        return None
    lines = bytearray()
    for row in rows:
        lines += json.dumps(row, separators=(",", ":")).encode() + b"\n"
        if len(lines) > 8 * MAX_TABLE_BYTES:  # each row repeats the columns' names
            raise InputError(f"{name}: its rows are too large to hold. Save it as JSON Lines.")
    return bytes(lines)


def _has(label: str, names: Iterable[str]) -> bool:
    return any(label.casefold().split(".")[0] == name.casefold() for name in names)


def _is_split(value: dict[str, Any]) -> bool:
    return isinstance(value.get("columns"), list) and _all_are(list, value.get("data"))


def _index_of(value: dict[str, Any], label: str) -> list[str]:
    """The rows' keys, if `value` maps each column to its cells by row."""
    columns = {name: it for name, it in value.items() if isinstance(it, dict)}
    keys = list(dict.fromkeys(key for column in columns.values() for key in column))
    is_even = len(columns) > 1 and all(2 * len(it) > len(keys) for it in columns.values())
    if not is_even or _has(label, keys):
        return []
    is_labelled = _has(label, columns) and len(keys) >= _MANY
    return keys if is_labelled or (len(columns) == len(value) and _is_index(keys)) else []


def _rows(value: dict[str, Any], label: str) -> Rows | None:
    has_label = partial(_has, label)
    items, data = list(value.values()), value.get("data")
    if _is_split(value):
        return _named(value["columns"], value["data"])
    if isinstance(value.get("schema"), dict) and _all_are(dict, data):  # orient="table"
        is_index = value["schema"].get("primaryKey") == ["index"]
        return (
            {k: v for k, v in row.items() if k != "index" or not is_index} for row in value["data"]
        )
    if index := _index_of(value, label):  # orient="columns", the default
        columns = {name: it for name, it in value.items() if isinstance(it, dict)}
        return ({name: it[key] for name, it in columns.items() if key in it} for key in index)
    if _all_are(dict, items):  # orient="index"
        is_labelled = len(items) > 2 and all(map(has_label, items))
        if is_labelled or _is_index(list(value)):
            return items
    lengths = {len(item) for item in items} if _all_are(list, items) else set()
    if len(items) > 1 and len(lengths) == 1 and has_label(value) and min(lengths) >= _MANY:
        return _named(list(value), zip(*items, strict=True))  # to_dict("list")
    listed = [item for item in items if _all_are(dict, item)]  # {"count": 2, "results": [...]}
    if len(listed) == 1 and not has_label(value) and (has_label(listed[0][0]) or len(items) == 1):
        return list(listed[0])
    return None


def _of_lists(name: str, rows: list[Any], options: FileOptions) -> Rows | None:
    """orient="values", or a header row and the rows below it."""
    if not _all_are(list, rows):
        return None
    if not options.has_header:
        return _named(options.column_names(len(rows[0])), rows)
    if not _all_are(str, rows[0]):
        raise InputError(
            f"{name} is a list of rows without names, as from to_json(orient='values'). "
            "Give --no-header if the label comes last, or --columns."
        )
    return _named(rows[0], rows[1:])


def _named(columns: list[Any], rows: Iterable[Any]) -> Rows:
    """A row of another length stays a list, and so is rejected."""
    names = list(map(str, columns))
    return (dict(zip(names, row, strict=True)) if len(row) == len(names) else row for row in rows)


def _all_are(kind: type, items: object) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(it, kind) for it in items)


def _is_index(keys: list[str]) -> bool:
    return bool(keys) and all(map(_INDEX.fullmatch, keys))
