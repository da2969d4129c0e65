"""Where the records in some bytes begin and end. Blank ones are passed over."""

from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Bytes, Flags, Ints
from unflip_records.characters import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    END_OF_FILE,
    LINE_FEED,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    byte_at,
    find_byte,
)
from unflip_records.jit import compiled, inlined

# A quote that is still open after this many lines or bytes is taken for a stray one.
_MAX_QUOTED_LINES, _MAX_QUOTED_BYTES = 1000, 1 << 20
_INCOMPLETE = -1


class Syntax(NamedTuple):
    """The bytes that shape a table's rows. A line feed stands in for one that it lacks."""

    delimiter: int = LINE_FEED
    quote: int = LINE_FEED
    escape: int = LINE_FEED
    least: int = 0  # cells in a row
    width: int = 0
    is_quoted: bool = False  # known to quote its cells


class Spans(NamedTuple):
    """The records that were found in some bytes."""

    begins: Ints
    ends: Ints
    lines: Ints  # line breaks before each record
    used: int  # bytes that need no second look
    lines_used: int

    def only(self, kept: Flags) -> "Spans":
        return self._replace(begins=self.begins[kept], ends=self.ends[kept], lines=self.lines[kept])


def split_lines(data: bytes, newline: int, syntax: Syntax, final: bool) -> Spans:
    """Lines, or the rows of a table, whose quoted cells may hold line breaks."""
    text = np.frombuffer(data, np.uint8)
    breaks = find_byte(text, newline)
    if final:
        breaks = np.append(breaks, len(text))
    spans = np.empty((3, len(breaks)), np.int64)
    has_quotes = syntax.quote != LINE_FEED and syntax.quote in data
    count, lines = _split_lines(text, breaks, syntax, has_quotes, final, spans)
    used = min(int(breaks[lines - 1]) + 1, len(data)) if lines else 0
    lines -= final and lines == len(breaks)
    return Spans(spans[0, :count], spans[1, :count], spans[2, :count], used, lines)


def split_json_values(data: bytes, final: bool) -> Spans:
    """The items of a JSON array, or objects that are written over several lines."""
    text = np.frombuffer(data, np.uint8)
    spans = np.empty((2, data.count(b"{") + data.count(b",") + data.count(b"\n") + 1), np.int64)
    count, used = _split_json_values(text, final, spans)
    breaks = find_byte(text[:used], LINE_FEED)
    begins, ends = spans[:, :count]
    return Spans(begins, ends, np.searchsorted(breaks, begins), used, len(breaks))


@inlined
def is_escape(text: Bytes, at: int, stop: int, syntax: Syntax) -> bool:
    """Whether the byte at `at` takes the meaning from the next one."""
    if byte_at(text, at) != syntax.escape or syntax.escape == LINE_FEED or at + 1 == stop:
        return False
    return byte_at(text, at + 1) in (syntax.quote, syntax.escape, syntax.delimiter)


@inlined
def _are_rows(text: Bytes, breaks: Ints, first: int, last: int, at: int, syntax: Syntax) -> bool:
    """Whether the lines between two quotes are rows of their own, whose text has bare quotes.

    Two lines of one text often have a comma each, so commas need more lines than other delimiters.
    """
    whole = 0
    for line in range(first, last + 1):
        cells = 1
        while at < breaks[line]:
            cells, at = cells + (byte_at(text, at) == syntax.delimiter), at + 1
        if max(syntax.least, 2) <= cells <= syntax.width:
            whole += 1
        elif line in (first, last):
            return False
    return syntax.delimiter != COMMA or (whole > 2 and 2 * whole > last - first)


@inlined
def _last_line_of_row(
    text: Bytes, breaks: Ints, first: int, begin: int, syntax: Syntax, final: bool
) -> int:
    """A stray quote must not swallow the rows after it, so lines join only into a sound row."""
    line, at, limit, cells, width = first, begin, begin + _MAX_QUOTED_BYTES, 1, syntax.width
    is_quoted, was_quoted, is_empty, is_sound = False, False, True, True
    while True:
        while at < breaks[line]:
            byte = byte_at(text, at)
            if is_escape(text, at, breaks[line], syntax):
                at, is_empty = at + 1, False
            elif byte == syntax.quote and (is_empty or was_quoted):
                is_quoted, was_quoted, is_empty = not is_quoted, True, False
            elif is_quoted:
                pass
            elif byte == syntax.delimiter:
                cells, was_quoted, is_empty = cells + 1, False, True
            elif byte > SPACE:
                is_sound, was_quoted, is_empty = is_sound and not was_quoted, False, False
            at += 1
        if not is_quoted:
            if line == first or not (is_sound and syntax.least <= cells <= width):
                return first
            is_bare = not syntax.is_quoted and _are_rows(text, breaks, first, line, begin, syntax)
            return first if is_bare else line
        is_stray = not is_sound or cells > width or at > limit or line - first == _MAX_QUOTED_LINES
        if is_stray or (final and line + 1 == len(breaks)):
            return first
        if line + 1 == len(breaks):
            return _INCOMPLETE
        line += 1


@compiled
def _split_lines(
    text: Bytes, breaks: Ints, syntax: Syntax, has_quotes: bool, final: bool, spans: Ints
) -> tuple[int, int]:
    count = line = 0
    while line < len(breaks):
        begin = breaks[line - 1] + 1 if line else 0
        last = _last_line_of_row(text, breaks, line, begin, syntax, final) if has_quotes else line
        if last == _INCOMPLETE:
            break
        end, at = breaks[last], begin
        while end > begin and byte_at(text, end - 1) == RETURN:
            end -= 1
        blanks = syntax.delimiter, syntax.quote, SPACE, TAB, END_OF_FILE
        while at < end and byte_at(text, at) in blanks:
            at += 1
        if at < end:
            spans[0, count], spans[1, count], spans[2, count] = begin, end, line
            count += 1
        line = last + 1
    return count, line


@compiled
def _split_json_values(text: Bytes, final: bool, spans: Ints) -> tuple[int, int]:
    count = used = depth = 0
    begin, in_string, is_escaped = _INCOMPLETE, False, False
    for at in range(len(text)):
        byte, end = byte_at(text, at), _INCOMPLETE
        if begin == _INCOMPLETE:
            if byte <= SPACE or byte in (COMMA, OPEN_LIST, CLOSE_LIST):
                used = at + 1
                continue
            begin = at
        if in_string:
            in_string = byte != LINE_FEED and (is_escaped or byte != QUOTE)
            is_escaped = byte == BACKSLASH and not is_escaped
        elif byte == QUOTE:
            in_string = True
        elif byte == OPEN_OBJECT:
            depth += 1
        elif byte == CLOSE_OBJECT and depth > 0:
            depth -= 1
            end = at + 1 if depth == 0 else end
        elif depth == 0 and byte in (COMMA, LINE_FEED):  # an item that is no object
            end = at
        if end != _INCOMPLETE:
            spans[0, count], spans[1, count] = begin, end
            count, used, begin = count + 1, end, _INCOMPLETE
    if final and begin != _INCOMPLETE:
        spans[0, count], spans[1, count] = begin, len(text)
        count, used = count + 1, len(text)
    return count, used
