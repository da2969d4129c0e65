"""Values that hold fields of their own: a collection printed into a string, and Spark's vectors."""

import ast
import json
from collections.abc import Callable

import numpy as np

from unflip_records import limits
from unflip_records.arrays import Floats, Ints
from unflip_records.characters import LOWER_CASE_BIT, OPEN_OBJECT, find_byte
from unflip_records.editing import extended, owners, with_numbers, without
from unflip_records.json_lines import parse_messages
from unflip_records.objects import Event, from_objects
from unflip_records.printed import AbbreviatedError, Bare, Value, may_be_collection, read_collection
from unflip_records.records import Problem, Records, starts_of

_MAX_STRINGS_DEEP = 4
_MAX_LITERAL_BYTES = 1 << 16  # Python's parser takes some hundred times as much memory
_AFTER_BRACKET = np.isin(np.arange(256), list(b"\"'{}[]-0123456789 \t\r\n"))
_CLOSES = np.isin(np.arange(256), list(b")]}"))
_NO_COLLECTION = Problem("malformed", "it stays a string")
_EXACT_DIGITS = 15  # of a float. A longer whole number may be an id
SPARK_VALUES = ".values[]"
_VECTOR_PARTS = ".type", ".size", ".indices", ".indices[]", SPARK_VALUES


def unpacked(records: Records, is_kept: Callable[[str], bool], *, as_format_2: bool) -> Records:
    """`records` with each packed value replaced by its fields, but in the fields that are kept.

    Models of format 2 open only JSON, and Python's forms whose first item is in quotes.
    """
    records = _opened(records, is_kept, _MAX_STRINGS_DEEP, as_format_2)
    for name in sorted({name for name in records.fields if name.endswith(SPARK_VALUES)}):
        if not is_kept(name):
            records = _with_vectors(records, name.removesuffix(SPARK_VALUES))
    return records


def _opened(
    records: Records, is_kept: Callable[[str], bool], depth: int, as_format_2: bool
) -> Records:
    """A string that only looks like an object or a list stays a string."""
    found, parts = _bracketed(records) if depth else np.empty(0, np.int64), []
    cells, text = records.cells, records.cells.text.data
    if as_format_2:
        begins = cells.begin[found]
        is_bracket = cells.text[begins] | LOWER_CASE_BIT == OPEN_OBJECT
        found = found[is_bracket & _AFTER_BRACKET[cells.text[begins + 1]]]
    for field in np.unique(cells.field[found]).tolist():
        if is_kept(name := records.fields[field]):
            continue
        at = found[cells.field[found] == field]
        spans = zip(cells.begin[at].tolist(), cells.end[at].tolist(), strict=True)
        inner = _parsed(name, [text[begin:end] for begin, end in spans], as_format_2)
        broken = [row for row, it in inner.problems.items() if it.reason == "malformed"]
        sound = np.delete(np.arange(len(at)), broken)
        if len(sound):
            parts.append((at[sound], _opened(inner.take(sound), is_kept, depth - 1, as_format_2)))
    if not parts:
        return records
    result = without(records, np.concatenate([at for at, _ in parts]))
    for at, inner in parts:
        result = extended(result, inner, records.rows_of(at))
    for row in np.flatnonzero(np.diff(result.cells.starts) > limits.MAX_VALUES).tolist():
        result.problems.setdefault(row, limits.TOO_WIDE)
    return result


def _bracketed(records: Records) -> Ints:
    """The cells whose text may be a collection, by its first and last bytes."""
    if records.all_finite:
        return np.empty(0, np.int64)
    cells = records.cells
    is_short = len(cells.text) < 16 * len(cells.number)  # so a look at each byte is quicker
    if is_short and not any(len(find_byte(cells.text, it)) for it in b"{[("):
        return np.empty(0, np.int64)
    at = np.flatnonzero(np.isnan(cells.number))
    at = at[_CLOSES[cells.text[cells.end[at] - 1]]]
    at = at[cells.end[at] - cells.begin[at] > 1]
    is_bracket = cells.text[cells.begin[at]] | LOWER_CASE_BIT == OPEN_OBJECT  # either one
    is_bracket[~is_bracket] = [may_be_collection(records.spelling(it)) for it in at[~is_bracket]]
    return np.compress(is_bracket, at)


def _parsed(name: str, texts: list[memoryview], as_format_2: bool) -> Records:
    """A record for each text, with the field `name`. JSON, the usual form, has a faster way."""
    key = json.dumps(name).encode()
    given = map(_python_as_json, texts) if as_format_2 else texts
    records = parse_messages([b"{%s:%s}" % (key, text) for text in given])
    others = [row for row, it in records.problems.items() if it.reason != "too_large"]
    if as_format_2 or not others:
        records.problems.update(dict.fromkeys(others, _NO_COLLECTION))
        return records
    events = (_printed(name, str(texts[row], "utf-8", "replace")) for row in others)
    return records.replaced(np.array(others), from_objects(events))


def _printed(name: str, text: str) -> Event | Problem:
    try:
        match value := _typed(read_collection(text)):
            case [float(), list(), list()] if text.startswith("("):  # Spark's sparse vector
                value = dict(zip(("size", "indices", "values"), value, strict=True))
            case [] | [_] if text.startswith("(") and not text.endswith(",)"):  # a remark
                return _NO_COLLECTION
    except AbbreviatedError:
        advice = "Save it with tolist(), or leave the field out with --ignore"
        return Problem("cell_count", f"{name} was printed with '...' for some items. {advice}")
    except ValueError:
        return _NO_COLLECTION
    return {name: value}


def _typed(value: Value) -> object:
    """Raises ValueError for a word without quotes, since [deleted] is no list among features."""
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if not isinstance(value, Bare):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    return int(value) if len(value) > _EXACT_DIGITS and value.isdigit() else float(value)


def _python_as_json(text: memoryview) -> bytes | memoryview:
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
    return with_numbers(
        without(records, packed[is_vector[owner[packed]]]),
        [f"{name}.{entry}" for entry in entries.tolist()],
        np.concatenate([rows, zero_rows]),
        field,
        np.concatenate([numbers, np.zeros(len(zero_rows))]),
    )
