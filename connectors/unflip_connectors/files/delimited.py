"""The rows of a CSV or TSV file as records."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unflip_connectors.files.spans import Syntax, is_escape
from unflip_records.arrays import Bytes, Flags, Hashes, Ints
from unflip_records.characters import LINE_FEED, RETURN, SPACE, byte_at
from unflip_records.decimals import short_decimal
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import SPAN_BYTES, lowest_bit, lowest_bits, places_of, word_at
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.objects import Event, from_objects
from unflip_records.records import Cells, Problem, Records, writable
from unflip_records.values import read_values

DELIMITERS = ",;\t|"  # that are found without being named
_UNUSUAL = -1
_NO_MARK = ord("0")
_WORDS_AT_ONCE = 512


class Dialect(NamedTuple):
    """How a table is written. Positions store it, so a new field needs a default."""

    delimiter: str
    columns: list[str]
    marks: str  # the decimal mark of each column
    quote: str = '"'  # empty if cells are never quoted
    escape: str | None = None  # empty if there is none, and None if none has been seen
    is_quoted: bool = False  # known to quote its cells, so a quote is never part of the text
    omitted: int = 0  # how many empty cells a row may leave off its end

    @property
    def syntax(self) -> Syntax:
        """For compiled code, in which a line feed stands in for a mark that the table lacks."""
        marks = (ord(it or "\n") for it in (self.delimiter, self.quote, self.escape))
        delimiter, quote, escape = marks
        width = len(self.columns)
        return Syntax(delimiter, quote, escape, width - self.omitted, width, self.is_quoted)

    def rows(self, text: str, *, strict: bool = False) -> Iterator[tuple[list[str], int]]:
        """The standard library's reading of some text: each row, and its last line."""
        if escape := self.escape:  # before an ordinary character, as in C:\temp, it is text
            special = self.delimiter + self.quote + escape
            escaped = re.compile(re.escape(escape) + "(.?)", re.S)
            text = escaped.sub(lambda it: escape * (it[1] not in special) + it[0], text)
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=escape or None,
            skipinitialspace=True,
            strict=strict,
        )
        return map(lambda cells: (cells, reader.line_num), reader)  # noqa: C417  # outlives an error

    def cells_of(self, text: str, *, strict: bool = False) -> list[str] | Problem:
        """The cells of one row, or why it is no row of this table."""
        try:
            # An open quote runs on into the empty line after the row.
            (cells, _), *others = self.rows(text + "\n\n", strict=strict)
        except csv.Error as error:
            return Problem("malformed", str(error))
        if len(others) != 1:
            cause = "a line break is not quoted" if others else "a quote is never closed"
            return Problem("malformed", cause)
        width = len(self.columns)
        if not width - self.omitted <= len(cells) <= width:
            return Problem("cell_count", f"it has {len(cells)} cells, and the header has {width}")
        return cells + [""] * (width - len(cells))

    def fits(self, text: str) -> bool:
        """Whether `text` is a row of this table with no quote out of place."""
        return not isinstance(self.cells_of(text, strict=True), Problem)


def parse_rows(data: bytes, begins: Ints, ends: Ints, dialect: Dialect) -> Records:
    """A compiled loop takes the plain rows, and the standard library's reader all others."""
    rows, (_, columns, marks, *_) = len(begins), dialect
    room = min(rows * len(columns), len(data) + rows * (1 + dialect.omitted) + len(columns))
    cells, unusual = Cells.room_for(rows, room, writable(data)), np.empty(rows, np.bool_)
    mark = ord(marks[0]) if len(set(marks)) == 1 else _NO_MARK
    words = np.empty(_WORDS_AT_ONCE, np.uint64)
    unread = _scan_rows(begins, ends, dialect.syntax, mark, cells, words, unusual)
    records = Records(columns, cells.filled(), tabular=True, all_finite=not unread)
    if unread:
        records = read_values(records, marks.encode())
    if not unusual.any():
        records.is_grid = True
        return records
    at = np.flatnonzero(unusual)
    events = (load_row(data[begins[row] : ends[row]], dialect) for row in at)
    patch = from_objects(events, dict(zip(columns, marks, strict=True)))
    patch.cells.quoted[:] = False
    return records.replaced(at, patch)


def load_row(raw: bytes, dialect: Dialect) -> Event | Problem:
    """One row. It may show a way of quoting that the file's first rows did not."""
    if len(raw) > MAX_RECORD_BYTES:
        return TOO_LONG
    text = raw.decode(errors="replace")
    cells = dialect.cells_of(text)
    if dialect.quote and dialect.quote in text and not dialect.fits(text):
        escaped, bare = dialect._replace(escape="\\"), dialect._replace(quote="")
        if dialect.escape is None and escaped.fits(text):
            cells = escaped.cells_of(text)
        elif isinstance(cells, Problem) and not dialect.is_quoted and bare.fits(text):
            cells = bare.cells_of(text)
    if not isinstance(cells, Problem):
        return dict(zip(dialect.columns, cells, strict=True))
    if "\\" in text and not dialect.escape:
        return cells._replace(detail=f"{cells.detail}. If \\ escapes, name it with --escape")
    if '"' in text or f"{dialect.delimiter}'" in dialect.delimiter + text:
        advice = "If cells are quoted otherwise, give --quote CHAR or --quote none"
        return cells._replace(detail=f"{cells.detail}. {advice}")
    return cells


@inlined
def _quoted_cell(text: Bytes, at: int, stop: int, syntax: Syntax) -> tuple[int, int]:
    """Undo escapes and doubled quotes in place. Return the text's new end, and the cell's."""
    out = at
    while at < stop:
        if byte_at(text, at) == syntax.quote:
            at += 1
            if at == stop or byte_at(text, at) != syntax.quote:
                return out, at
        else:
            at += is_escape(text, at, stop, syntax)
        text[out] = text[at]
        out, at = out + 1, at + 1
    return out, _UNUSUAL


@inlined
def _put(cells: Cells, first: int, column: int, begin: int, end: int) -> None:
    cell = np.uint64(first + column)
    cells.field[cell], cells.begin[cell], cells.end[cell] = column, begin, end


@inlined
def _split_row(cells: Cells, first: int, at: int, stop: int, syntax: Syntax) -> bool:
    """A whole row with no quote, escape or line break, whose cells need no look of their own."""
    text, column, begin = cells.text, 0, at
    while at < stop:
        inside = lowest_bits(stop - at)
        breaks = places_of(text, at, LINE_FEED) | places_of(text, at, RETURN)
        marks = places_of(text, at, syntax.quote) | places_of(text, at, syntax.escape)
        if (breaks | marks) & inside:
            return False
        found = places_of(text, at, syntax.delimiter) & inside
        while found:
            if column == syntax.width - 1:
                return False
            end = at + lowest_bit(found)
            _put(cells, first, column, begin, end)
            column, begin, found = column + 1, end + 1, found & found - np.uint64(1)
        at += SPAN_BYTES
    _put(cells, first, column, begin, stop)
    return column == syntax.width - 1


@inlined
def _scan_row(cells: Cells, first: int, at: int, stop: int, syntax: Syntax) -> bool:
    text = cells.text
    for column in range(syntax.width):
        if at > stop:
            if column < syntax.least:
                return False
            _put(cells, first, column, stop, stop)
            continue
        while at < stop and byte_at(text, at) == SPACE:
            at += 1
        begin = at
        if at < stop and byte_at(text, at) == syntax.quote:
            begin = at + 1
            end, at = _quoted_cell(text, begin, stop, syntax)
            if at == _UNUSUAL or (at < stop and byte_at(text, at) != syntax.delimiter):
                return False
        else:
            while at < stop and byte_at(text, at) != syntax.delimiter:
                if byte_at(text, at) in (LINE_FEED, RETURN, syntax.escape):
                    return False
                at += 1
            end = at
        _put(cells, first, column, begin, end)
        at += 1
    return at > stop


@inlined
def _read_short_numbers(cells: Cells, first: int, stop: int, mark: int, words: Hashes) -> int:
    """Give the other cells NaN, and count them. It vectorises only if the words are gathered."""
    numbers, begins, ends = cells.number[first:stop], cells.begin[first:], cells.end[first:]
    unread = 0
    for at in range(len(numbers)):
        words[at] = word_at(cells.text, begins[at])
    for at in range(len(numbers)):
        numbers[at] = short_decimal(words[at], ends[at] - begins[at], mark)
        unread += numbers[at] != numbers[at]
    return unread


@compiled
def _scan_rows(
    begins: Ints, ends: Ints, syntax: Syntax, mark: int, cells: Cells, words: Hashes, unusual: Flags
) -> int:
    """Fill `cells`, flag the rows that are not plain, and count the cells that are no number."""
    done = unread = 0
    for row in range(len(begins)):
        first, fits = cells.starts[row], ends[row] - begins[row] <= MAX_RECORD_BYTES
        span = first, begins[row], ends[row], syntax
        is_plain = fits and (_split_row(cells, *span) or _scan_row(cells, *span))
        unusual[row] = not is_plain
        cells.starts[row + 1] = filled = first + syntax.width * is_plain
        while filled - done >= (len(words) if row + 1 < len(begins) else 1):  # while in the cache
            stop = min(done + len(words), filled)
            unread += _read_short_numbers(cells, done, stop, mark, words)
            done = stop
    return unread
