"""A header among a table's rows, as where two exports were joined by `cat`."""

import csv
from collections import Counter
from contextlib import suppress
from functools import lru_cache

import numpy as np

from unflip_connectors.files.delimited import DELIMITERS, Dialect
from unflip_connectors.files.spans import Spans, Syntax, split_lines
from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import LINE_FEED, LOWER_CASE_BIT, byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.values import decimal_marks

_MARK = "\ufeff"
_ENDS_CELL = np.isin(np.arange(256), list(DELIMITERS.encode()))
_PASSED = np.isin(np.arange(256), list(f" \"'{_MARK}".encode()))
_TOP_LINES = 50  # among which a header is looked for
_KEY_BYTES, _KEYS, _LONGEST = 6, 1 << 16, 128


def until_header(
    data: bytes, spans: Spans, dialect: Dialect, label: str
) -> tuple[Spans, Dialect | None]:
    """The spans without repeated headers, as far as a new one. Then also the dialect after it.

    The bytes that the spans have used include that header, so the position after the last of
    these rows lies under the new dialect.
    """
    is_likely = np.empty(len(spans.begins), np.bool_)
    keys = _keys_of(tuple(dialect.columns), ord(dialect.delimiter))
    text = np.frombuffer(data, np.uint8)
    _flag_rows(text, spans.begins, spans.ends, ord(dialect.delimiter), *keys, is_likely)
    if not is_likely.any():
        return spans, None
    is_row = np.ones(len(is_likely), np.bool_)
    for at in np.flatnonzero(is_likely).tolist():
        row = data[spans.begins[at] : spans.ends[at]].decode(errors="replace").lstrip(_MARK)
        found = _dialect_under(row, dialect, label)
        is_row[at] = found is None
        found = found or _dialect_after(row, dialect, label)
        if found is not None and found != dialect:
            is_row[at + 1 :] = False
            if at + 1 < len(is_row):
                spans = spans._replace(
                    used=int(spans.begins[at + 1]), lines_used=int(spans.lines[at + 1])
                )
            return spans.only(is_row), found
    return spans.only(is_row), None


def first_table(sample: str, given: Dialect, delimiters: str, label: str) -> str:
    """`sample` without the rows under a second header, which say nothing about the first."""
    data = sample.encode()
    spans = split_lines(data, LINE_FEED, Syntax(), True)
    lines = zip(spans.begins[:_TOP_LINES], spans.ends, strict=False)
    top = [data[begin:end].decode() for begin, end in lines]
    if len(top) < 2:
        return sample
    at = next((at for at, line in enumerate(top) if label.casefold() in line.casefold()), 0)
    dialects = (given._replace(delimiter=it) for it in delimiters)
    dialect = max(dialects, key=lambda it: len(_cells(top[at], it)))
    if len(columns := _cells(top[at], dialect)) < 2:
        return sample
    dialect = dialect._replace(columns=columns, marks="." * len(columns))
    below = spans.only(np.arange(len(spans.begins)) > at)
    rows, after = until_header(data, below, dialect, label)
    return data[: rows.ends[-1] + 1].decode() if after and len(rows.ends) else sample


def _dialect_under(row: str, before: Dialect, label: str) -> Dialect | None:
    """If `row` is a header: it names most of the same columns, and the label or nothing new."""
    known = _words(before.columns)
    for delimiter in dict.fromkeys(before.delimiter + DELIMITERS):
        dialect = before._replace(delimiter=delimiter)
        cells = _cells(row, dialect)
        columns = [cell or f"Unnamed: {at}" for at, cell in enumerate(cells)]
        names = _words(columns)
        shared = len(names & known)
        is_alike = 2 * shared > min(len(names), len(known)) and shared >= min(len(known), 2)
        is_plain = names <= known or known <= names or label.casefold() in names & known
        if is_alike and is_plain and len(set(columns)) == len(columns):
            spelled = {name.casefold(): name for name in before.columns}
            columns = [
                it if it in before.columns else spelled.get(it.casefold(), it) for it in columns
            ]
            marks = dict(zip(before.columns, before.marks, strict=True))
            usual = Counter(before.marks).most_common(1)[0][0]
            return dialect._replace(
                columns=columns,
                marks="".join(marks.get(name, usual) for name in columns),
                omitted=min(before.omitted, len(columns) - 1),
            )
    return None


def _dialect_after(row: str, before: Dialect, label: str) -> Dialect | None:
    """If a header follows the row's last cell, as when a file lacked its last line break."""
    tail = row.split(before.delimiter)[-len(before.columns) :]
    if len(_cells(row, before)) < max(2 * len(before.columns) - 1, 2):
        return None
    first = tail[0].strip("\"' ").casefold()
    ending = [name for name in before.columns if first.endswith(name.casefold())]
    header = before.delimiter.join([max(ending, key=len, default=""), *tail[1:]])
    return _dialect_under(header, before, label) if ending else None


def _cells(row: str, dialect: Dialect) -> list[str]:
    with suppress(csv.Error, StopIteration):
        return [cell.strip() for cell in next(dialect.rows(row))[0]]
    return []


def _words(columns: list[str]) -> set[str]:
    """The names that could not be values of a column of numbers, or an empty cell."""
    named = (name for name in columns if not name.startswith("Unnamed: "))
    return {name.casefold() for name in named if not decimal_marks(name)}


@lru_cache(maxsize=4)
def _keys_of(columns: tuple[str, ...], delimiter: int) -> tuple[Flags, Flags]:
    """The bytes that may start one of the columns' names, and the `_key` of each name."""
    starts, keys, words = _PASSED.copy(), np.zeros(_KEYS, np.bool_), _words(list(columns))
    for name in (it.encode() for it in columns if it and it.casefold() in words):
        starts[[name.lower()[0], name.upper()[0]]] = True
        keys[_key(np.frombuffer(name, np.uint8), 0, len(name), delimiter)] = True
    keys[0] = False  # of an empty cell
    return starts, keys


@inlined
def _key(text: Bytes, at: int, stop: int, delimiter: int) -> int:
    """A hash of the first letters of the cell at `at`, whatever their case and quotes."""
    key = count = 0
    while at < stop and count < _KEY_BYTES:
        byte = byte_at(text, at)
        if _ENDS_CELL[byte] or byte == delimiter:
            break
        if not _PASSED[byte]:
            key, count = 131 * key + (byte | LOWER_CASE_BIT), count + 1
        at += 1
    return key & _KEYS - 1


@compiled
def _flag_rows(
    text: Bytes,
    begins: Ints,
    ends: Ints,
    delimiter: int,
    starts: Flags,
    keys: Flags,
    is_likely: Flags,
) -> None:
    """Flag the rows whose first or last cell may be a column's name."""
    for row in range(len(begins)):
        begin, end = begins[row], ends[row]
        last, farthest = end, max(begin, end - _LONGEST)
        while last > farthest and not (
            _ENDS_CELL[byte_at(text, last - 1)] or byte_at(text, last - 1) == delimiter
        ):
            last -= 1
        is_likely[row] = False
        for at in begin, last:
            if at < end and starts[byte_at(text, at)]:
                is_likely[row] |= keys[_key(text, at, end, delimiter)]
