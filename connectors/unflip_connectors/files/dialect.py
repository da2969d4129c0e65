"""The delimiter, header and decimal marks of a table, found from its first lines."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from unflip_connectors.files.options import FileOptions
from unflip_records.errors import InputError
from unflip_records.limits import MAX_RECORD_BYTES, MAX_VALUES
from unflip_records.values import MISSING_SPELLINGS, decimal_marks

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5000  # that are searched for decimal marks
_MAX_TITLE_ROWS = 50


class Dialect(NamedTuple):
    delimiter: str
    columns: list[str]
    marks: str  # the decimal mark of each column
    header_lines: int


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


class _Guess(NamedTuple):
    fit: tuple[bool, bool, float, int]
    delimiter: str
    header: _Row
    width: int
    body: list[_Row]


def read_row(text: str, delimiter: str) -> Iterator[list[str]]:
    """The standard library's reading of some CSV text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def find_dialect(name: str, sample: str, options: FileOptions, delimiter: str | None) -> Dialect:
    guesses = [_guess(sample, mark, options) for mark in delimiter or _DELIMITERS]
    if not any(guesses):
        raise InputError(f"{name}: no header row. The file is empty, or is not a table.")
    best = max(filter(None, guesses), key=lambda guess: guess.fit)
    columns = (_column_names if options.has_header else _given_names)(name, best, options)
    marks = (
        options.decimal * len(columns) if options.decimal else _marks(name, best, columns, options)
    )
    return Dialect(best.delimiter, columns, marks, best.header.last_line)


def continues(sample: str, delimiter: str, columns: list[str]) -> bool:
    """Whether `sample` is more rows of a table with these columns, and has no header."""
    rows = _rows(sample, delimiter)[:_MAX_TITLE_ROWS]
    names = {name.casefold() for name in columns if not decimal_marks(name)}
    if any(2 * len(names & set(map(str.casefold, row.cells))) > len(names) for row in rows):
        return False
    # The first row may be the end of one that the rotation cut in two.
    fitting = [row for row in rows[:2] if len(row.cells) == len(columns)]
    return bool(fitting) and not _heads(fitting[0], rows[rows.index(fitting[0]) + 1 :])


def _rows(sample: str, delimiter: str) -> list[_Row]:
    reader, rows = read_row(sample, delimiter), []
    try:
        for cells in islice(filter(lambda cells: "".join(cells).strip(), reader), _SAMPLE_ROWS):
            rows.append(_Row([cell.strip() for cell in cells], reader.line_num))  # type: ignore[attr-defined]
    except csv.Error:
        pass  # the rows before it are enough to go by
    return rows


def _guess(sample: str, delimiter: str, options: FileOptions) -> _Guess | None:
    """The header is the row that names the label or, failing that, the first well-filled one."""
    rows = _rows(sample, delimiter)
    if not rows:
        return None
    widths = Counter(len(row.cells) for row in reversed(rows))
    usual = max(widths, key=lambda width: widths[width] * min(width, 2))
    if not options.has_header:
        body = [row for row in rows if len(row.cells) == usual]
        fit = usual == len(options.columns), usual > 1, round(len(body) / len(rows), 1), usual
        return _Guess(fit, delimiter, _Row([], 0), usual, body)
    label, top = options.label.casefold(), rows[:_MAX_TITLE_ROWS]
    filled = [sum(map(bool, row.cells)) for row in top]
    most = max(
        (n for n, row in zip(filled, top, strict=True) if len(row.cells) <= usual + 1), default=0
    )
    full = [index for index, count in enumerate(filled) if count > 0.6 * most]
    wide = [index for index in full if abs(len(top[index].cells) - usual) <= 1] or full
    named = [i for i, row in enumerate(top) if label in map(str.casefold, row.cells)]
    named = [index for index in named if index <= wide[0] or not _signs_of_data(top[index], rows)]
    at = next((index for index in named if index in wide), (named or wide)[0])
    header, body = rows[at], rows[at + 1 :]
    width = len(header.cells)
    if width == usual + 1 and not header.cells[-1]:
        width = usual  # only the header ends in a delimiter
    elif width < usual and not any(
        any(row.cells[width:]) for row in body if len(row.cells) == usual
    ):
        width = usual  # only the rows do
    fitting = sum(len(row.cells) == width for row in body) / len(body) if body else 1.0
    fit = (
        bool(named),
        width > 1 and _is_wordy(header),
        round(fitting, 1) if width > 1 else 0,
        width,
    )
    return _Guess(fit, delimiter, header, width, [row for row in body if len(row.cells) == width])


def _is_number(cell: str) -> bool:
    return bool(decimal_marks(cell))


def _is_value(cell: str) -> bool:
    return _is_number(cell) or cell.casefold() in MISSING_SPELLINGS


def _heads(row: _Row, body: list[_Row]) -> bool:
    """Whether `row` has a word above a column of numbers."""
    columns = zip(row.cells[:100], *(it.cells for it in body[:20]), strict=False)
    return any(
        not _is_value(top) and all(map(_is_value, below)) and any(map(_is_number, below))
        for top, *below in columns
    )


def _signs_of_data(row: _Row, rows: list[_Row]) -> int:
    """One for holding a number, and one for a word that its column has again. A header has few."""
    others = [it for it in rows if it.cells != row.cells and len(it.cells) == len(row.cells)]
    if _heads(row, [it for it in others if it.last_line > row.last_line]):
        return 0
    words = [(at, cell) for at, cell in enumerate(row.cells) if not _is_value(cell)][-100:]
    repeats = any(it.cells[at] == word for it in others for at, word in words)
    return repeats + any(map(_is_number, row.cells[:100]))


def _is_wordy(row: _Row) -> bool:
    cells = [cell for cell in row.cells[:100] if cell]
    counts_up = cells[:-1] == [str(index) for index in range(len(cells) - 1)]  # pandas' own names
    return (counts_up and len(cells) > 3) or not all(map(decimal_marks, cells))


def _given_names(name: str, guess: _Guess, options: FileOptions) -> list[str]:
    body, width = guess.body, guess.width
    is_trailing = width > 1 and not any(row.cells[-1] for row in body)  # a delimiter ends each row
    columns = options.column_names(width - is_trailing)
    if len(columns) not in (width, width - is_trailing) or width > MAX_VALUES:
        raise InputError(
            f"{name}: its rows have {width} cells, and --columns names {len(columns)}."
        )
    if _heads(body[0], body[1:]) and len(body) > 10:
        raise InputError(
            f"{name} line {body[0].last_line}: this row is a header. "
            "Leave out --no-header and --columns, which are for files without one."
        )
    return columns + [f"Unnamed: {width - 1}"] * (width - len(columns))


def _column_names(name: str, guess: _Guess, options: FileOptions) -> list[str]:
    where = f"{name} line {guess.header.last_line}"
    if guess.width > MAX_VALUES:
        raise InputError(f"{where}: the header has more columns than the limit of {MAX_VALUES:,}.")
    advice = "If the file has no header, give --no-header (the label comes last) or --columns."
    if not _is_wordy(guess.header):
        raise InputError(f"{where}: this row holds only numbers. {advice}")
    if _signs_of_data(guess.header, guess.body) == 2:
        raise InputError(f"{where}: this row holds values, like the rows below it. {advice}")
    cells = (guess.header.cells + [""] * guess.width)[: guess.width]
    columns = [cell or f"Unnamed: {index}" for index, cell in enumerate(cells)]
    column, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: {count} columns are named {column[:80]!r}. Rename all but one.")
    return columns


def _marks(name: str, guess: _Guess, columns: list[str], options: FileOptions) -> str:
    """A column goes by its own numbers, or else by the file's. 1,234 alone settles nothing."""
    skipped = {column.casefold() for column in options.not_numbers}
    votes = [Counter[str]() for _ in columns]
    doubtful: dict[int, tuple[int, str]] = {}
    marked = (
        (row.last_line, index, cell)
        for row in guess.body
        for index, cell in enumerate(row.cells)
        if ("," in cell or "." in cell) and columns[index].casefold() not in skipped
    )
    for line, index, cell in islice(marked, _SAMPLE_CELLS):
        marks = decimal_marks(cell)
        if len(marks) == 1 and marks in cell:
            votes[index][marks] += 1
        elif marks == "." or (marks == "," and guess.delimiter != ","):
            votes[index][marks] += 0.5  # type: ignore[assignment]  # 1,234,567 has no decimal comma
        elif len(marks) == 2 and ("," in cell or guess.delimiter == ";"):
            doubtful.setdefault(index, (line, cell))
    overall = {max(column, key=column.__getitem__) for column in votes if column}
    for index, (line, cell) in doubtful.items():
        if not votes[index] and len(overall) != 1:
            raise InputError(
                f"{name} line {line}: {columns[index]} is {cell!r}, in which the mark may set off "
                "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
            )
    usual = overall.pop() if len(overall) == 1 else "."
    if guess.delimiter == ",":  # there one quoted 1,5 says nothing of the other columns' points
        votes = [column or Counter("." * (at not in doubtful)) for at, column in enumerate(votes)]
    return "".join(max(column, key=column.__getitem__) if column else usual for column in votes)
