"""Values that hold fields of their own: JSON inside a string, and Spark's vectors."""

import ast
import json
from collections.abc import Callable

import numpy as np

from unflip_records import limits
from unflip_records.arrays import Floats, Ints
from unflip_records.characters import CLOSE_OBJECT, LOWER_CASE_BIT, OPEN_OBJECT, find_byte
from unflip_records.editing import extended, owners, with_numbers, without
from unflip_records.json_lines import parse_messages
from unflip_records.records import Records, starts_of

_MAX_STRINGS_DEEP = 4
_MAX_LITERAL_BYTES = 1 << 16  # Python's parser takes some hundred times as much memory
_AFTER_BRACKET = np.isin(np.arange(256), list(b"\"'{}[]-0123456789 \t\r\n"))
_VALUES = ".values[]"
_VECTOR_PARTS = ".type", ".size", ".indices", ".indices[]", _VALUES


def unpacked(records: Records, is_kept: Callable[[str], bool]) -> Records:
    """`records` with each packed value replaced by its fields, but in the fields that are kept."""
    records = _with_json(records, is_kept, _MAX_STRINGS_DEEP)
    for name in sorted({name for name in records.fields if name.endswith(_VALUES)}):
        if not is_kept(name):
            records = _with_vectors(records, name.removesuffix(_VALUES))
    return records


def _with_json(records: Records, is_kept: Callable[[str], bool], depth: int) -> Records:
    """A string that only looks like an object or a list stays a string."""
    found, parts = _bracketed(records) if depth else np.empty(0, np.int64), []
    if not len(found):
        return records
    cells, text = records.cells, records.cells.text.data
    for field in np.unique(cells.field[found]).tolist():
        if is_kept(name := records.fields[field]):
            continue
        at = found[cells.field[found] == field]
        key = json.dumps(name).encode()
        spans = zip(cells.begin[at].tolist(), cells.end[at].tolist(), strict=True)
        inner = parse_messages([b"{%s:%s}" % (key, _as_json(text[a:b])) for a, b in spans])
        broken = [row for row, it in inner.problems.items() if it.reason != "too_large"]
        sound = np.delete(np.arange(len(at)), broken)
        if len(sound):
            parts.append((at[sound], _with_json(inner.take(sound), is_kept, depth - 1)))
    if not parts:
        return records
    result = without(records, np.concatenate([at for at, _ in parts]))
    for at, inner in parts:
        result = extended(result, inner, records.rows_of(at))
    result.tabular = False  # the fields now depend on what the rows hold
    for row in np.flatnonzero(np.diff(result.cells.starts) > limits.MAX_VALUES).tolist():
        result.problems.setdefault(row, limits.TOO_WIDE)
    return result


def _bracketed(records: Records) -> Ints:
    """The cells whose text begins and ends as JSON's objects and lists do."""
    if records.all_finite:
        return np.empty(0, np.int64)
    cells = records.cells
    is_short = len(cells.text) < 16 * len(cells.number)  # so a look at each byte is quicker
    if is_short and not any(len(find_byte(cells.text, it)) for it in b"{["):
        return np.empty(0, np.int64)
    at = np.flatnonzero(np.isnan(cells.number))
    at = at[cells.text[cells.begin[at]] | LOWER_CASE_BIT == OPEN_OBJECT]  # either bracket
    at = at[cells.end[at] - cells.begin[at] > 1]
    is_closed = cells.text[cells.end[at] - 1] | LOWER_CASE_BIT == CLOSE_OBJECT
    return np.compress(is_closed & _AFTER_BRACKET[cells.text[cells.begin[at] + 1]], at)


def _as_json(text: memoryview) -> bytes | memoryview:
    """pandas saves dicts and lists in a CSV file as Python prints them."""
    if text[1] != ord("'") or len(text) > _MAX_LITERAL_BYTES:
        return text
    try:
        return json.dumps(ast.literal_eval(str(text, "utf-8"))).encode()
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _with_vectors(records: Records, name: str) -> Records:
    """Entry 7 of a vector, dense or sparse, is the field `name.7`."""
    number, owner, count = records.cells.number, owners(records), len(records)
    parts = [
        records.cells_of([at for at, field in enumerate(records.fields) if field == name + part])
        for part in _VECTOR_PARTS
    ]
    kinds, sizes, _, indices, values = parts
    indices = indices[~np.isnan(number[indices])]
    values = values[~np.isnan(number[values])]

    def per_record(cells: Ints) -> Floats:
        found = np.full(count, np.nan)
        found[owner[cells]] = number[cells]
        return found

    def counted(cells: Ints) -> Ints:
        return np.bincount(owner[cells], minlength=count)

    given, lengths, size = counted(indices), counted(values), per_record(sizes)
    named = number[indices]
    odd = counted(indices[(named < 0) | (named >= 2**31) | (named != np.floor(named))])
    is_sparse = (given == lengths) & (odd == 0) & ((given > 0) | (size >= 0))
    is_dense = (per_record(kinds) == 1) & (given == 0) & (lengths == counted(parts[-1]))
    is_vector = is_sparse | is_dense
    if not is_vector.any():
        return records

    index = np.arange(len(values)) - starts_of(lengths)[owner[values]]
    index[is_sparse[owner[values]]] = number[indices[is_sparse[owner[indices]]]]
    is_used = is_vector[owner[values]] & (number[values] != 0)
    rows, index, numbers = owner[values][is_used], index[is_used], number[values][is_used]
    size = np.where(is_dense, lengths, np.where(is_sparse, size, 0))
    is_zero = np.arange(limits.MAX_FILLED) < np.where(size <= limits.MAX_FILLED, size, 0)[:, None]
    is_zero[rows[index < limits.MAX_FILLED], index[index < limits.MAX_FILLED]] = False
    zero_rows, zero_index = np.nonzero(is_zero)
    entries, field = np.unique(np.concatenate([index, zero_index]), return_inverse=True)
    packed = np.concatenate(parts)
    result = with_numbers(
        without(records, packed[is_vector[owner[packed]]]),
        [f"{name}.{entry}" for entry in entries.tolist()],
        np.concatenate([rows, zero_rows]),
        field,
        np.concatenate([numbers, np.zeros(len(zero_rows))]),
    )
    result.tabular = False
    return result
