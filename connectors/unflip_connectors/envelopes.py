"""The row inside a Kafka Connect or Debezium envelope. Each record is judged by itself."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.records import (
    TOMBSTONE,
    Problem,
    Records,
    concatenate,
    gather_ranges,
    starts_of,
    writable,
)

_WITH_ROW = list(b"cru")  # create, read in a snapshot, update
_WITHOUT_ROW = list(b"dtm")  # delete, truncate, message
_ROW_AS_TEXT = Problem(
    "malformed",
    "the change's `after` is not an object. For MongoDB, add Debezium's ExtractNewDocumentState",
)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"  # base64, with the scale in the schema
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"  # a struct of `scale` and `value`
_IN_SCHEMA = re.compile(
    r"schema((?:\.(?:fields\[\]|items|values))*)\.(type|field|name|parameters\.scale)"
)
_LONGEST_DECIMAL = 1024  # characters of base64; the largest scale too

Schema = dict[str, Any]


def unwrap(records: Records, label: str = "") -> Records:
    """Only the row of each envelope. A change that leaves no row becomes a tombstone.

    The row's fields lose `payload.` and `after.`, unless the `label` is named with them.
    """
    keeps_names = label.casefold().startswith(("payload.", "after."))
    if any(name.startswith("payload") for name in records.fields):
        records = _out_of_connect(records, keeps_names)
    for outer in ("", "payload.") if keeps_names else ("",):
        if f"{outer}op" in records.fields:
            records = _out_of_debezium(records, outer, keeps_names)
    return records


def key_payload(schema: Any, payload: Any) -> Any:
    """The payload of a message's key, with its decimals as numbers, as the row has them."""
    if not isinstance(schema, dict):
        return payload
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if schema.get("name") == _DECIMAL:
            return _decimal(payload, schema["parameters"]["scale"])
        if schema.get("name") == _VARIABLE_DECIMAL:
            return _decimal(payload["value"], payload["scale"])
        parts = {part["field"]: part for part in schema["fields"]}
        return {name: key_payload(parts.get(name), value) for name, value in payload.items()}
    return payload


def _out_of_connect(records: Records, keeps_names: bool) -> Records:
    """Connect writes a `schema`, a `payload`, and nothing else."""
    wrapped = (
        _has(records, r"schema(\.|\[|$)", unless_plain="schema")
        & _has(records, r"payload(\.|$)", unless_plain="payload")
        & ~_has(records, r"(?!(schema|payload)(\.|\[|$))")
    )
    if wrapped.any() and any(name.endswith(".scale") for name in records.fields):
        records = _with_decimals(records, np.flatnonzero(wrapped))
    return _within(records, wrapped, "payload.", keeps_names, ~_has(records, r"payload\."))


def _out_of_debezium(records: Records, outer: str, keeps_names: bool) -> Records:
    operation, within = _letters(records, f"{outer}op"), re.escape(outer)
    wrapped = np.isin(operation, _WITH_ROW + _WITHOUT_ROW) & _has(
        records, rf"{within}(after\.|before\.|source\.(connector|table)$)"
    )
    deleted = np.isin(operation, _WITHOUT_ROW)
    for row in np.flatnonzero(wrapped & ~deleted & ~_has(records, rf"{within}after\.")).tolist():
        records.problems.setdefault(row, _ROW_AS_TEXT)
    return _within(records, wrapped, f"{outer}after.", keeps_names, deleted)


def _within(
    records: Records, wrapped: Flags, prefix: str, keeps_names: bool, deleted: Flags
) -> Records:
    """Of the `wrapped` records, keep the fields that begin with `prefix`."""
    if not wrapped.any():
        return records
    cells, names = records.cells, records.fields
    in_envelope = np.repeat(wrapped, np.diff(cells.starts))
    in_row = np.array([name.startswith(prefix) for name in names])[cells.field]
    kept = ~in_envelope | in_row
    if not keeps_names:
        cells = cells._replace(field=cells.field + np.int32(len(names)) * in_envelope)
        names = names + [name.removeprefix(prefix) for name in names]
    cells = cells.select(starts_of(kept)[cells.starts], np.flatnonzero(kept))
    problems = dict.fromkeys(np.flatnonzero(wrapped & deleted).tolist(), TOMBSTONE)
    return _without_unused_fields(Records(names, cells, problems | records.problems))


def _without_unused_fields(records: Records) -> Records:
    """Each name once, and only if some cell has it."""
    used = np.bincount(records.cells.field, minlength=len(records.fields)) > 0
    cells = records.cells._replace(field=starts_of(used).astype(np.int32)[records.cells.field])
    names = [records.fields[index] for index in np.flatnonzero(used)]
    return concatenate([Records(names, cells, records.problems)])


def _has(records: Records, pattern: str, unless_plain: str | None = None) -> Flags:
    """Per record: whether a name begins with `pattern`. `unless_plain` counts only if null."""
    cells = records.cells
    matches = np.array([bool(re.match(pattern, name)) for name in records.fields], np.bool_)
    found = matches[cells.field]
    if unless_plain in records.fields:
        is_value = (cells.end > cells.begin) | ~np.isnan(cells.number)
        found &= ~(is_value & (cells.field == records.fields.index(unless_plain)))
    return np.diff(starts_of(found.astype(np.int64))[cells.starts]) > 0


def _letters(records: Records, name: str) -> Bytes:
    """Per record: the value of a field where that is one letter, or else 0."""
    cells, letters = records.cells, np.zeros(len(records), np.uint8)
    at = records.cells_of([records.fields.index(name)])
    at = at[cells.end[at] - cells.begin[at] == 1]
    letters[records.rows_of(at)] = cells.text[cells.begin[at]]
    return letters


def _with_decimals(records: Records, rows: Ints) -> Records:
    """Make a number of each value that its record's schema calls a decimal."""
    cells, names = records.cells, list(records.fields)
    field, number, quoted = cells.field.copy(), cells.number.copy(), cells.quoted.copy()
    begin, end, text = cells.begin.copy(), cells.end.copy(), bytearray(cells.text.data)
    kept = np.ones(len(field), np.bool_)
    for schema, alike in _schemas(records, rows):
        own = gather_ranges(cells.starts, alike)[1]
        for pattern, scale in _decimal_fields(schema, "payload"):
            has_own_scale = scale is None
            pattern += r"\.value" * has_own_scale
            found = [at for at, name in enumerate(records.fields) if re.fullmatch(pattern, name)]
            chosen = own[np.isin(cells.field[own], found) & cells.quoted[own]]
            for cell in chosen.tolist():
                name = records.fields[cells.field[cell]]
                try:
                    if has_own_scale:
                        name = name.removesuffix(".value")
                        beside = _beside(records, cell, f"{name}.scale")
                        scale, kept[beside] = records.spelling(beside), False
                        if name not in names:
                            names.append(name)
                        field[cell] = names.index(name)
                    digits = _decimal(records.spelling(cell), scale)
                except (TypeError, ValueError):
                    problem = Problem("malformed", f"{records.quote(cell)}, which is no decimal")
                    records.problems.setdefault(int(records.rows_of(np.array([cell]))[0]), problem)
                    continue
                number[cell], quoted[cell], begin[cell] = float(digits), False, len(text)
                text += digits.encode()  # for ids, which a float may not hold
                end[cell] = len(text)
    cells = cells._replace(field=field, number=number, begin=begin, end=end, quoted=quoted)
    cells = cells._replace(text=writable(bytes(text)))
    cells = cells.select(starts_of(kept)[cells.starts], np.flatnonzero(kept))
    return Records(names, cells, records.problems)


def _decimal(encoded: str, scale: Any) -> str:
    """The digits of Java's BigDecimal, from its unscaled value in base64."""
    if not 0 < len(encoded) <= _LONGEST_DECIMAL or abs(int(scale)) > _LONGEST_DECIMAL:
        raise ValueError(encoded)
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), signed=True)
    return f"{Decimal(f'{unscaled}e{-int(scale)}'):f}"


def _beside(records: Records, cell: int, name: str) -> int:
    """The other cell of a struct of two fields."""
    for other in cell - 1, cell + 1:
        if other < len(records.cells.field) and records.fields[records.cells.field[other]] == name:
            return other
    raise ValueError(name)


def _decimal_fields(schema: Schema, path: str) -> Iterator[tuple[str, str | None]]:
    """A pattern for the name of each decimal, with its scale, or None if each value has its own."""
    if schema.get("name") == _DECIMAL and "parameters.scale" in schema:
        yield path, schema["parameters.scale"]
    elif schema.get("name") == _VARIABLE_DECIMAL:
        yield path, None
    for part in schema.get("fields[]", ()):
        yield from _decimal_fields(part, rf"{path}\.{re.escape(part.get('field', ''))}")
    for key, step in ("items", r"\[\]"), ("values", r"\..+"):
        for part in schema.get(key, ()):
            yield from _decimal_fields(part, path + step)


def _schemas(records: Records, rows: Ints) -> list[tuple[Schema, Ints]]:
    """Each schema that these records have, with the records that have it."""
    cells = records.cells
    matches = [_IN_SCHEMA.fullmatch(name) for name in records.fields]
    starts, at = gather_ranges(cells.starts, rows)
    is_wanted = np.array([match is not None for match in matches])[cells.field[at]]
    starts, at = starts_of(is_wanted)[starts], at[is_wanted]
    lengths = (cells.end[at] - cells.begin[at]).astype(np.int64)
    spans = starts_of(lengths)
    text = cells.text[np.repeat(cells.begin[at] - spans[:-1], lengths) + np.arange(spans[-1])]
    shapes = np.column_stack([cells.field[at], lengths, cells.number[at]])
    found: dict[tuple[bytes, bytes], tuple[Schema, list[int]]] = {}
    for row, (first, last) in zip(rows.tolist(), pairwise(starts.tolist()), strict=True):
        key = shapes[first:last].tobytes(), text[spans[first] : spans[last]].tobytes()
        if key not in found:
            found[key] = {}, []
            for cell in at[first:last].tolist():
                if match := matches[cells.field[cell]]:
                    _insert(
                        found[key][0], match[1].split(".")[1:], match[2], records.spelling(cell)
                    )
        found[key][1].append(row)
    return [(schema, np.array(alike)) for schema, alike in found.values()]


def _insert(schema: Schema, path: list[str], key: str, value: str) -> None:
    """Put a flattened value back. In a list, a key that comes again begins the next object."""
    for depth, step in enumerate(path, 1):
        parts = schema.setdefault(step, [{}])
        if depth == len(path) and key in parts[-1]:
            parts.append({})
        schema = parts[-1]
    schema[key] = value
