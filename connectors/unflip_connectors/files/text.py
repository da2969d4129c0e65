"""One text file or pipe, read in whole records."""

import logging
import time
import zlib
from typing import NamedTuple

import numpy as np

from unflip_connectors.files.arff import DATA_LINE
from unflip_connectors.files.formats import Format, decoded, find_format, format_name
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.splitting import Spans
from unflip_connectors.files.streams import WAIT_SECONDS, ByteStream
from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.json_lines import is_utf8
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.records import Records, starts_of

log = logging.getLogger("unflip")

_READ_BYTES = 2 << 20
_SAMPLE_BYTES = 256 << 10  # from which the format is found
_SAMPLE_SECONDS = 0.3  # that a pipe may take to fill the sample
_MAX_SKIPPED_BYTES = 256 << 20  # of one overlong line, before the file is given up
_SHOWN_BYTES = 1 << 16  # of an overlong line, in the rejects file
_TAIL_BYTES = 1024  # before a position, which with the first bytes identify its file
_NONE = np.empty(0, np.int64)
_NO_SPANS = Spans(_NONE, _NONE, _NONE, 0, 0)


class Lines(NamedTuple):
    """Whole records that are not parsed yet."""

    data: bytes
    begins: Ints
    ends: Ints
    numbers: Ints
    is_overlong: bool = False  # then `data` is only the start of one record

    def __len__(self) -> int:
        return len(self.begins)

    def raw(self, row: int) -> str:
        begin, end = self.begins[row], self.ends[row]
        return decoded(
            self.data[begin : end if end - begin <= MAX_RECORD_BYTES else begin + _SHOWN_BYTES]
        )

    def places(self) -> dict[str, Ints]:
        return {"line": self.numbers}


class TextFile:
    def __init__(self, path: str, options: FileOptions, *, follow: bool) -> None:
        self.stream = ByteStream(path, options.encoding)
        self.name = self.stream.name
        self.follow = follow and not self.stream.is_pipe  # the end of the file is not the end
        self._options = options
        self._format: Format | None = None
        self._tail = self._buffer = b""  # the bytes just used, and those still to use
        self._offset, self._line = 0, 1  # of the buffer's first byte
        self._spans, self._next = _NO_SPANS, 0
        self._stop: int | None = None
        self._at_end = self._has_more = self._warned = False
        self._first_read = 0.0

    def position(self) -> Position:
        used, lines = self._boundary()
        offset = self._offset + used
        return {
            "offset": offset,
            "line": self._line + lines,
            "fingerprint": zlib.crc32(self._tail_at(used), self.stream.fingerprint(offset)),
            "format": self._format and self._format._asdict(),
        }

    def seek(self, position: Position, stop: Position | None) -> bool:
        """Go forward to `position`, and say whether this is the file that it was taken in."""
        offset = position["offset"]
        start, held_from = max(offset - _TAIL_BYTES, 0), self._offset - len(self._tail)
        if start < held_from or self.stream.is_pipe:
            return False
        held = (self._tail + self._buffer)[start - held_from :] + self.stream.skip_to(start)
        while self.stream.offset < offset and (data := self.stream.read(_READ_BYTES)):
            held += data
        self._tail, self._buffer = held[: offset - start], held[offset - start :]
        self._offset, self._line = offset, position["line"]
        self._spans, self._next, self._at_end = _NO_SPANS, 0, False
        self._format = position["format"] and Format(**position["format"])
        self._stop = stop["offset"] if stop else None
        if self.stream.offset < offset or self.position()["fingerprint"] != position["fingerprint"]:
            return False
        self._split()
        return True

    def take(self, limit: int) -> Lines | None:
        """At most `limit` records: none while there is nothing new, and None at the end."""
        left = len(self._spans.begins) - self._next
        if self._has_more and left < min(limit, self._next):  # even blocks keep both threads busy
            self._drop(*self._boundary())
            if not self._fill():
                self._split()
        while self._next == len(self._spans.begins):
            self._drop(*self._boundary())
            if self._at_end:
                return None
            if self._format and len(self._buffer) > MAX_RECORD_BYTES + (1 << 20):
                return self._skip_overlong(self._format)
            if not self._fill():
                return Lines(b"", _NONE, _NONE, _NONE)
        rows = slice(self._next, min(self._next + limit, len(self._spans.begins)))
        begins, ends, self._next = self._spans.begins[rows], self._spans.ends[rows], rows.stop
        data, numbers = self._buffer[begins[0] : ends[-1]], self._line + self._spans.lines[rows]
        return Lines(data, begins - begins[0], ends - begins[0], numbers)

    def parse(self, lines: Lines) -> Records:
        assert self._format is not None
        data, begins, ends = lines.data, lines.begins, lines.ends
        if not is_utf8(data):
            rows = [data[begin:end] for begin, end in zip(begins, ends, strict=True)]
            self._warn_of_encoding(
                next((n for n, row in zip(lines.numbers, rows, strict=True) if not is_utf8(row)), 0)
            )
            rows = [decoded(row).encode() for row in rows]
            starts = starts_of([len(row) + 1 for row in rows])
            data, begins, ends = b"\n".join(rows), starts[:-1], starts[1:] - 1
        records = self._format.parse(data, begins, ends)
        if lines.is_overlong:
            records.problems[0] = TOO_LONG
        return records

    def share_read(self) -> float:
        return self.stream.share_read()

    def close(self) -> None:
        self.stream.close()

    def _warn_of_encoding(self, line: int) -> None:
        if line and not self._warned:
            self._warned = True
            advice = "Such lines are read as Windows-1252; if that is wrong, name the --encoding."
            log.warning("%s line %d is not UTF-8. %s", self.name, line, advice)

    def _boundary(self) -> tuple[int, int]:
        """The bytes and lines of the buffer that lie before the next record."""
        spans = self._spans
        if self._next < len(spans.begins):
            return int(spans.begins[self._next]), int(spans.lines[self._next])
        return spans.used, spans.lines_used

    def _tail_at(self, used: int) -> bytes:
        return (self._tail + self._buffer[max(used - _TAIL_BYTES, 0) : used])[-_TAIL_BYTES:]

    def _drop(self, used: int, lines: int) -> None:
        self._tail, self._buffer = self._tail_at(used), self._buffer[used:]
        self._offset, self._line = self._offset + used, self._line + lines
        self._spans, self._next = _NO_SPANS, 0

    def _split(self) -> None:
        if self._format is not None:
            wanted = (
                self._buffer if self._stop is None else self._buffer[: self._stop - self._offset]
            )
            self._spans = self._format.split(wanted, final=self._at_end)

    def _fill(self) -> bool:
        """Read more and find the records in it. False if nothing new has come."""
        if self._stop is not None and self.stream.offset >= self._stop:
            data: bytes | None = b""
        else:
            data = self.stream.read(_READ_BYTES)
        self._buffer += data or b""
        self._has_more = len(data or b"") >= _READ_BYTES > len(self._buffer) // 3
        self._at_end = data == b"" and (not self.follow or self._stop is not None)
        is_new = self._format is None and self._find_format(is_quiet=not data)
        if not (data or self._at_end or is_new):
            return False
        self._split()
        return True

    def _find_format(self, *, is_quiet: bool) -> bool:
        """Wait for a full sample, or for what a live source has to give, and pass the header."""
        head = self._buffer
        if not head.strip(b"\xef\xbb\xbf \t\r\n") and len(head) <= MAX_RECORD_BYTES:
            return False
        self._first_read = self._first_read or time.monotonic()
        name = format_name(self.name, head, self._options)
        sample = _SAMPLE_BYTES
        if name == "arff":
            data_line = DATA_LINE.search(head)
            sample = data_line.end() if data_line else MAX_RECORD_BYTES
        if name not in ("json", "jsonl") and not self._at_end:
            breaks = max(head.count(b"\n"), head.count(b"\r"))
            waited = time.monotonic() - self._first_read > _SAMPLE_SECONDS
            is_all = name != "arff" and (waited if self.stream.is_pipe else is_quiet)
            if len(head) <= MAX_RECORD_BYTES and not (
                breaks > 1 and (len(head) >= sample or is_all)
            ):
                return False
            if not breaks:
                raise InputError(f"{self.name} line 1: {TOO_LONG.detail}.")
        if len(head) > sample or not self._at_end:
            end = head.rfind(b"\n", 0, sample)
            end = (
                end
                if head.count(b"\n", 0, sample) > 1
                else max(head.rfind(b"\n"), head.rfind(b"\r"))
            )
            head = head[: end + 1] or head
        self._format, header = find_format(self.name, name, head, self._options)
        self._drop(header, head.count(self._format.newline.encode(), 0, header))
        return True

    def _skip_overlong(self, format: Format) -> Lines:
        """Pass over a line without holding it, and stand in for it with its first bytes."""
        where, newline = f"{self.name} line {self._line}", format.newline.encode()
        shown, line, start = self._buffer[:_SHOWN_BYTES], self._line, self._offset
        while newline not in self._buffer or format.name == "json":
            if self.stream.offset - start > _MAX_SKIPPED_BYTES or format.name == "json":
                raise InputError(f"{where}: {TOO_LONG.detail}, and its end cannot be found.")
            self._drop(len(self._buffer), 0)
            if (data := self.stream.read(_READ_BYTES)) == b"" and not self.follow:
                break
            if not data:
                time.sleep(WAIT_SECONDS)
            self._buffer = data or b""
        self._drop(self._buffer.find(newline) + 1, 1)
        self._split()
        return Lines(shown, np.array([0]), np.array([len(shown)]), np.array([line]), True)
