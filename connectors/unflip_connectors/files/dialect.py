"""The delimiter, quoting, header and decimal marks of a table, found from its first lines."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from unflip_connectors.files.delimited import DELIMITERS, Dialect
from unflip_connectors.files.headers import first_table
from unflip_connectors.files.options import FileOptions, log
from unflip_connectors.files.spans import split_lines
from unflip_records.characters import LINE_FEED
from unflip_records.errors import InputError
from unflip_records.limits import MAX_VALUES
from unflip_records.values import MISSING_SPELLINGS, decimal_marks

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5000  # that are searched for decimal marks
_MAX_TITLE_ROWS = 50
_BARE_QUOTES = 3  # rows that fit only without quoting, and so show that the table has none


class _Row(NamedTuple):
    """A row of the sample, without the spaces around its cells."""

    cells: list[str]
    last_line: int


class _Guess(NamedTuple):
    """The sample as one delimiter would read it, and how well that fits."""

    fit: tuple[bool, bool, float, int]
    dialect: Dialect  # whose columns have no names yet
    header: _Row
    body: list[_Row]  # the rows that fit, with any omitted cells

    @property
    def width(self) -> int:
        return len(self.dialect.columns)


def find_dialect(
    name: str, sample: str, options: FileOptions, delimiter: str | None
) -> tuple[Dialect, int]:
    """The dialect of the table that starts with `sample`, and the last line of its header."""
    quote, escape = '"' if options.quote is None else options.quote, options.escape
    if (quote and quote in (escape, delimiter)) or (escape and escape == delimiter):
        raise InputError("--delimiter, --quote and --escape must differ.")
    given = Dialect("", [], "", quote, escape, is_quoted=options.quote is not None)
    delimiters = delimiter or DELIMITERS
    sample = first_table(sample, given, delimiters, options.label)
    guesses = [_guess(sample, given._replace(delimiter=it), options) for it in delimiters]
    if not any(guesses):
        raise InputError(f"{name}: no header row. The file is empty, or is not a table.")
    best = max(filter(None, guesses), key=lambda guess: guess.fit)
    if (dialect := _with_quoting(name, sample, best)) != best.dialect:
        best = _guess(sample, dialect, options) or best
    columns = (_column_names if options.has_header else _given_names)(name, best, options)
    marks = (
        options.decimal * len(columns) if options.decimal else _marks(name, best, columns, options)
    )
    rows = _rows(sample, best.dialect, None) if _has_short_row(sample, best) else []
    body = [it for it in rows if it.last_line > best.header.last_line]
    omitted = max(best.dialect.omitted, _omitted(body, best.width))
    dialect = best.dialect._replace(columns=columns, marks=marks, omitted=omitted)
    return dialect, best.header.last_line


def continues(sample: str, dialect: Dialect) -> bool:
    """Whether `sample` is more rows of a table of this dialect, and has no header."""
    rows, columns = _rows(sample, dialect)[:_MAX_TITLE_ROWS], dialect.columns
    names = {name.casefold() for name in columns if not decimal_marks(name)}
    if any(2 * len(names & set(map(str.casefold, row.cells))) > len(names) for row in rows):
        return False
    # The first row may be the end of one that the rotation cut in two.
    fitting = [row for row in rows[:2] if 0 <= len(columns) - len(row.cells) <= dialect.omitted]
    return bool(fitting) and not _heads(fitting[0], rows[rows.index(fitting[0]) + 1 :])


def _rows(sample: str, dialect: Dialect, most: int | None = _SAMPLE_ROWS) -> list[_Row]:
    rows: list[_Row] = []
    filled = filter(lambda row: "".join(row[0]).strip(), dialect.rows(sample))
    for _ in range(2):  # past a cell that is too long, only if no row came before it
        with suppress(csv.Error):
            for cells, last_line in () if rows else islice(filled, most):
                rows.append(_Row([cell.strip() for cell in cells], last_line))
    return rows


def _has_short_row(sample: str, guess: _Guess) -> bool:
    """A quick look at the whole sample, which in a narrow table has tens of thousands of rows."""
    width, header = guess.width, guess.header.last_line
    with suppress(csv.Error):
        rows = guess.dialect.rows(sample)
        return any(0 < len(cells) < width and line > header for cells, line in rows)
    return False


def _guess(sample: str, dialect: Dialect, options: FileOptions) -> _Guess | None:
    rows = _rows(sample, dialect)
    if not rows:
        return None
    widths = Counter(len(row.cells) for row in reversed(rows))
    usual = max(widths, key=lambda width: widths[width] * min(width, 2))
    if options.has_header:
        at, is_named = _header_at(rows, usual, options.label.casefold())
        header, body = rows[at], rows[at + 1 :]
        width = _width_under(header, body, usual)
    else:
        header, body = _Row([], 0), rows
        width = len(options.columns) if len(options.columns) in widths else usual
    omitted = _omitted(body, width)
    fitting = [
        row._replace(cells=row.cells + [""] * (width - len(row.cells)))
        for row in body
        if 0 <= width - len(row.cells) <= omitted
    ]
    share = round(len(fitting) / len(body), 1) if body else 1.0
    if options.has_header:
        fit = is_named, width > 1 and _is_wordy(header), share if width > 1 else 0, width
    else:
        fit = width == len(options.columns), width > 1, share, width
    return _Guess(fit, dialect._replace(columns=[""] * width, omitted=omitted), header, fitting)


def _header_at(rows: list[_Row], usual: int, label: str) -> tuple[int, bool]:
    """The row that names the label or, failing that, the first well-filled one. Say which."""
    top = rows[:_MAX_TITLE_ROWS]
    filled = [sum(map(bool, row.cells)) for row in top]
    most = max(
        (n for n, row in zip(filled, top, strict=True) if len(row.cells) <= usual + 1), default=0
    )
    full = [index for index, count in enumerate(filled) if count > 0.6 * most]
    wide = [index for index in full if abs(len(top[index].cells) - usual) <= 1] or full
    named = [i for i, row in enumerate(top) if label in map(str.casefold, row.cells)]
    named = [index for index in named if index <= wide[0] or not _signs_of_data(top[index], rows)]
    at = next((index for index in named if index in wide), (named or wide)[0])
    wider = [index for index in range(at) if filled[index] > usual]
    if wider and not named and _signs_of_data(top[at], rows):  # the rows omit their last cells
        at = wider[0]
    return at, bool(named)


def _width_under(header: _Row, body: list[_Row], usual: int) -> int:
    width = len(header.cells)
    if width == usual + 1 and not header.cells[-1]:
        return usual  # only the header ends in a delimiter
    overhangs = (any(row.cells[width:]) for row in body if len(row.cells) == usual)
    return usual if width < usual and not any(overhangs) else width  # only the rows do


def _omitted(body: list[_Row], width: int) -> int:
    """The most cells that rows leave off their end, if the table has that habit.

    Two rows show it, or one if the last column is mostly empty. But a row that lost a cell further
    up has words under numbers, and one that a line break cut in two has its rest on the next line.
    """
    short = [row for row in body if len(row.cells) < width]
    whole = [row for row in body if len(row.cells) == width]
    is_optional = 2 * sum(bool(row.cells[-1]) for row in whole) <= len(whole)
    if not short or (len(short) == 1 and not (is_optional and short[0].cells[-1])):
        return 0
    is_cut = [len(a.cells) + len(b.cells) == width + 1 for a, b in pairwise(body)]
    if width > 2 and 2 * sum(is_cut) == len(short):
        return 0
    short = [*short[:: len(short) // _SAMPLE_ROWS + 1], min(short, key=lambda it: len(it.cells))]
    kinds: dict[int, Counter[bool]] = {}
    for row in (whole or short)[:20]:
        for at, is_number in _kinds(row):
            kinds.setdefault(at, Counter())[is_number] += 1
    sound = [row for row in short if all(kinds.get(at, {it: 1})[it] for at, it in _kinds(row))]
    return width - min(len(row.cells) for row in sound) if 4 * len(sound) > 3 * len(short) else 0


def _kinds(row: _Row) -> list[tuple[int, bool]]:
    """The columns in which the row has a value, and whether that is a number."""
    cells = enumerate(row.cells[:100])
    return [(at, _is_number(it)) for at, it in cells if it.casefold() not in MISSING_SPELLINGS]


def _with_quoting(name: str, sample: str, guess: _Guess) -> Dialect:
    """The guess's dialect, with the escape and the quoting under which its rows fit best."""
    dialect = guess.dialect
    if not (dialect.quote and dialect.quote in sample) and "\\" not in sample:
        return dialect
    body = "".join(io.StringIO(sample, newline=None).readlines()[guess.header.last_line :])
    escaped = dialect._replace(escape="\\")
    may_escape = any(f"\\{mark}" in body for mark in dialect.quote + dialect.delimiter)
    if dialect.escape is None and may_escape and _misfits(body, escaped) < _misfits(body, dialect):
        dialect = escaped
    if dialect.is_quoted:
        return dialect
    bare, quoted, unquoted, doubtful = dialect._replace(quote=""), 0, 0, []
    for line, row in _marked_rows(body, dialect):
        fits_bare = all(map(bare.fits, row.split("\n")))
        if not dialect.fits(row):
            unquoted += fits_bare
        elif not fits_bare or 3 * dialect.quote in row:
            quoted += 1
        elif "\n" in row:
            doubtful.append(guess.header.last_line + line + 1)
    if not quoted and unquoted >= _BARE_QUOTES:
        return bare
    if not quoted and doubtful:
        log.warning(
            "%s line %d is read as one row with the next, since a quote spans them. If each line "
            "is a row of its own, give --quote none.",
            *(name, doubtful[0]),
        )
    return dialect._replace(is_quoted=quoted >= max(unquoted, 1))


def _marked_rows(body: str, dialect: Dialect) -> list[tuple[int, str]]:
    """The first rows that hold a quote or a backslash, each with the lines before it."""
    data = body.encode()
    spans = split_lines(data, LINE_FEED, dialect.syntax, True)
    rows = (data[begin:end].decode() for begin, end in zip(spans.begins, spans.ends, strict=True))
    marks = dialect.quote + "\\"
    numbered = zip(spans.lines.tolist(), rows, strict=True)
    return list(islice((it for it in numbered if any(m in it[1] for m in marks)), _SAMPLE_ROWS))


def _misfits(body: str, dialect: Dialect) -> int:
    return sum(not dialect.fits(row) for _, row in _marked_rows(body, dialect))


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
        elif marks == "." or (marks == "," and guess.dialect.delimiter != ","):
            votes[index][marks] += 0.5  # type: ignore[assignment]  # 1,234,567 has no decimal comma
        elif len(marks) == 2 and ("," in cell or guess.dialect.delimiter == ";"):
            doubtful.setdefault(index, (line, cell))
    overall = {max(column, key=column.__getitem__) for column in votes if column}
    for index, (line, cell) in doubtful.items():
        if not votes[index] and len(overall) != 1:
            raise InputError(
                f"{name} line {line}: {columns[index]} is {cell!r}, in which the mark may set off "
                "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
            )
    usual = overall.pop() if len(overall) == 1 else "."
    if (
        guess.dialect.delimiter == ","
    ):  # there one quoted 1,5 says nothing of the other columns' points
        votes = [column or Counter("." * (at not in doubtful)) for at, column in enumerate(votes)]
    return "".join(max(column, key=column.__getitem__) if column else usual for column in votes)
