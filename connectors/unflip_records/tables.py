"""Arrow tables as records: the way in for Parquet files and data frames."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.objects import EXACT_INTEGERS, from_objects
from unflip_records.records import LIST_SUFFIX, Cells, Records, starts_of, writable
from unflip_records.values import read_values

_TILE_ROWS = 2056  # columns that lay a power of two apart would evict each other from the cache
_MATRIX_WIDTHS = range(16, 1 << 14)


class _Column(NamedTuple):
    """The values of one field, from one of Arrow's arrays."""

    name: str
    rows: Ints | None  # the record of each value, for the items of lists
    numbers: Floats | None = None
    spans: Indices | None = None  # value i is text[spans[i]:spans[i + 1]]
    text: bytes = b""
    quoted: bool = False
    is_category: bool = False
    matrix: NDArray[np.floating] | None = None  # the whole lists, of which `numbers` are the firsts


class _Irregular(Exception):
    """A type with no columnar form here, such as a map."""


def from_table(table: pa.RecordBatch) -> Records:
    """One record for each row. Structs are flattened with dots, as in JSON."""
    try:
        pairs = zip(table.schema.names, table.columns, strict=True)
        columns = [column for name, array in pairs for column in _columns(name, array, None)]
    except _Irregular:
        return from_objects(table.to_pylist(maps_as_pydicts="lossy"))
    flat = [column for column in columns if column.rows is None]
    listed = [column for column in columns if column.rows is not None]
    cells = _cells(flat, listed, table.num_rows)
    records = Records([column.name for column in flat + listed], cells, tabular=True)
    records.is_grid = not listed
    records.declared = {column.name: "category" for column in columns if column.is_category}
    records.matrices = {it.name: it.matrix for it in listed if it.matrix is not None}
    records.class_names = _class_names((table.schema.metadata or {}).get(b"huggingface"))
    return read_values(records)


@lru_cache(maxsize=4)
def _class_names(metadata: bytes | None) -> dict[str, list[str]]:
    """The names of each field that Hugging Face's `datasets` declares as a `ClassLabel`."""
    try:
        features = json.loads(metadata or b"")["info"]["features"]
        return dict(found for name in features for found in _class_labels(name, features[name]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}


def _class_labels(name: str, feature: object) -> Iterator[tuple[str, list[str]]]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            yield name, list(map(str, names))
        case {"_type": str(), "feature": item} | [item]:
            yield from _class_labels(name + LIST_SUFFIX, item)
        case dict():
            for key, member in feature.items():
                yield from _class_labels(f"{name}.{key}", member)


def _columns(name: str, array: pa.Array, rows: Ints | None) -> Iterator[_Column]:
    kind, types = array.type, pa.types
    if kind == pa.float64() and not array.null_count:
        yield _Column(name, rows, _view(array, np.float64, len(array)))
    elif types.is_dictionary(kind):
        values = array.dictionary.cast(_plain(kind.value_type)).take(array.indices)
        yield from (column._replace(is_category=True) for column in _columns(name, values, rows))
    elif kind in (pa.uuid(), pa.binary(16)):
        yield _uuids(name, array, rows)
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _columns(name, array.storage, rows)
    elif types.is_struct(kind):
        for member, child in zip(kind, array.flatten(), strict=True):
            yield from _columns(f"{name}.{member.name}", child, rows)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lists = array.cast(pa.large_list(kind.value_type))
        lengths = _numbers(lists.value_lengths())
        owners = np.arange(len(array)) if rows is None else rows
        if rows is None and (column := _matrix(name + LIST_SUFFIX, lists.flatten(), lengths)):
            yield column
            return
        yield from _columns(
            name + LIST_SUFFIX, lists.flatten(), owners.repeat(np.nan_to_num(lengths).astype(int))
        )
        yield _Column(name + LIST_SUFFIX, owners[lengths == 0])
    elif types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        yield _Column(name, rows, _numbers(array.cast(pa.int64())) / per_second)
    elif types.is_floating(kind) or types.is_null(kind):
        yield _Column(name, rows, _numbers(array))
    elif types.is_integer(kind):
        numbers = _numbers(array)
        exact = not (np.abs(numbers) >= EXACT_INTEGERS).any()
        yield _Column(name, rows, numbers) if exact else _texts(name, array, rows, quoted=False)
    elif types.is_nested(kind):
        raise _Irregular
    else:
        quoted = not (types.is_boolean(kind) or types.is_decimal(kind))
        yield _texts(name, array, rows, quoted=quoted)


def _matrix(name: str, items: pa.Array, lengths: Floats) -> _Column | None:
    """Long lists of floats, if they all have one length, without a cell for each number."""
    given = np.flatnonzero(~np.isnan(lengths))
    width = len(items) // max(len(given), 1)
    is_plain = items.type in (pa.float32(), pa.float64()) and not items.null_count
    if not (is_plain and width in _MATRIX_WIDTHS and (lengths[given] == width).all()):
        return None
    dtype = np.float32 if items.type == pa.float32() else np.float64
    matrix = numbers = _view(items, dtype, len(items)).reshape(-1, width)
    if np.isnan(numbers[:, 0]).any():  # its one cell would seem to be missing
        return None
    if len(given) < len(lengths):
        matrix = np.zeros((len(lengths), width), dtype)
        matrix[given] = numbers
    return _Column(name, given, numbers[:, 0].astype(float), matrix=matrix)


def _plain(kind: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_string_view(kind) else kind


def _view(array: pa.Array, dtype: type[np.generic], length: int) -> np.ndarray:
    """An array's values with no copy. Arrow's own conversion would import pandas."""
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset : array.offset + length]


def _numbers(array: pa.Array) -> Floats:
    if pa.types.is_signed_integer(array.type) and not array.null_count:
        return _view(array, np.dtype(f"i{array.type.byte_width}").type, len(array)).astype(float)
    numbers = _view(array.cast(pa.float64(), safe=False), np.float64, len(array))
    return np.where(_valid(array), numbers, np.nan) if array.null_count else numbers


def _valid(array: pa.Array) -> np.ndarray:
    return _view(array.is_valid().cast(pa.uint8()), np.bool_, len(array))


def _texts(name: str, array: pa.Array, rows: Ints | None, *, quoted: bool) -> _Column:
    if pa.types.is_timestamp(array.type):
        is_utc = array.type.tz is not None
        array = array.cast(pa.timestamp(array.type.unit))  # needs no time zone database
        if is_utc:
            from pyarrow import compute

            array = compute.utf8_replace_slice(array.cast(pa.string()), 99, 99, "Z")
    try:
        is_binary = "binary" in str(array.type)
        strings = array.cast(pa.binary() if is_binary else pa.string())
    except pa.ArrowException as error:
        raise _Irregular from error
    spans = _view(strings, np.int32, len(strings) + 1)
    if not len(spans):
        return _Column(name, rows)
    text = bytes(memoryview(strings.buffers()[2] or b"")[spans[0] : spans[-1]])
    if strings.null_count:  # a null may still have its bytes, as after pandas' `mask`
        lengths, is_valid = np.diff(spans), _valid(strings)
        text = np.frombuffer(text, np.uint8)[is_valid.repeat(lengths)].tobytes()
        spans = starts_of(lengths * is_valid).astype(np.int32)
    return _Column(name, rows, None, spans - spans[0], text, quoted)


def _uuids(name: str, array: pa.Array, rows: Ints | None) -> _Column:
    """As people write them: 8-4-4-4-12 hexadecimal digits."""
    packed = _texts(name, getattr(array, "storage", array).drop_null(), rows, quoted=True).text
    digits = np.frombuffer(packed.hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    spans = starts_of(_valid(array) * text.shape[1]).astype(np.int32)
    return _Column(name, rows, None, spans, text.tobytes(), quoted=True)


def _fill_grid(columns: list[_Column], grid: Floats) -> None:
    """A tile at a time, which stays in the processor's cache while it is turned."""
    tile = np.empty((len(columns), min(len(grid), _TILE_ROWS)))
    for first in range(0, len(grid), _TILE_ROWS):
        rows = slice(first, first + _TILE_ROWS)
        turned = tile[:, : len(grid[rows])]
        for numbers, column in zip(turned, columns, strict=True):
            numbers[:] = np.nan if column.numbers is None else column.numbers[rows]
        grid[rows] = turned.T


def _cells(flat: list[_Column], listed: list[_Column], rows: int) -> Cells:
    """Lay the columns out record by record: first the flat values, then the lists' items."""
    owners = [column.rows for column in listed if column.rows is not None]
    counts = [np.bincount(owner, minlength=rows) for owner in owners]
    starts = starts_of(sum(counts, np.full(rows, len(flat))))
    columns = flat + listed
    text = writable(b"".join(column.text for column in columns))
    spans = np.zeros((2, starts[-1]), np.int32)
    field, quoted = np.empty(starts[-1], np.int32), np.zeros(starts[-1], np.bool_)
    cells = Cells(starts, field, np.empty(starts[-1]), spans[0], spans[1], quoted, text)
    places: list[Ints | slice] = []
    if listed:
        places += [starts[:-1] + index for index in range(len(flat))]
    else:
        places += [slice(index, None, len(flat)) for index in range(len(flat))]
        field.reshape(rows, len(flat))[:] = np.arange(len(flat), dtype=np.int32)
        _fill_grid(flat, cells.number.reshape(rows, len(flat)))
    free = starts[:-1] + len(flat)
    for owner, count in zip(owners, counts, strict=True):
        places.append((free - starts_of(count)[:-1])[owner] + np.arange(len(owner)))
        free = free + count

    offset = 0
    for index, (column, place) in enumerate(zip(columns, places, strict=True)):
        if listed:
            field[place] = index
            cells.number[place] = np.nan if column.numbers is None else column.numbers
        if column.spans is not None:
            cells.begin[place] = column.spans[:-1] + offset
            cells.end[place], quoted[place] = column.spans[1:] + offset, column.quoted
            offset += len(column.text)
    return cells
