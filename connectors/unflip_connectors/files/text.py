"""One text file or pipe, read in whole records."""

import logging
import time
import zlib
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from unflip_connectors.envelopes import unwrap
from unflip_connectors.files import layouts
from unflip_connectors.files.compression import FilePart
from unflip_connectors.files.formats import Format, find_format, format_name, sample_of
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.spans import Spans
from unflip_connectors.files.streams import WAIT_SECONDS, ByteStream
from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.json_lines import is_utf8
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.records import Records, starts_of

log = logging.getLogger("unflip")

_READ_BYTES = 4 << 20
_SAMPLE_SECONDS = 0.3  # that a pipe may take to fill the sample from which the format is found
_MAX_SKIPPED_BYTES = 256 << 20  # of one overlong line, before the file is given up
_TAIL_BYTES = 1024  # before a position, which with the first bytes identify its file
_SHOWN_BYTES = 1 << 16  # of an overlong line, in the rejects file
_REPLACEMENT = "\ufffd".encode()
_NONE = np.empty(0, np.int64)
_NO_SPANS = Spans(_NONE, _NONE, _NONE, 0, 0)
Stream = TypeVar("Stream", bound=ByteStream)


@dataclass
class Lines:
    """Whole records of a text file that are not parsed yet, each with its line number."""

    data: bytes
    begins: Ints
    ends: Ints
    numbers: Ints
    is_overlong: bool = False  # then `data` is only the start of one record
    undecodable: tuple[int, ...] = ()
    offset: int | None = None  # of `data` in the file, where records may share a line

    def __len__(self) -> int:
        return len(self.begins)

    def raw(self, row: int) -> str:
        begin, end = self.begins[row], self.ends[row]
        end = end if end - begin <= MAX_RECORD_BYTES else begin + _SHOWN_BYTES
        return self.data[begin:end].decode(errors="replace")

    def places(self) -> dict[str, Ints]:
        if self.offset is None:
            return {"line": self.numbers}
        return {"line": self.numbers, "offset": self.offset + self.begins}

    def mended(self, *, is_recoded: bool) -> tuple[bytes, Ints, Ints]:
        """The data and its spans. Stray bytes are replaced, and their records noted."""
        data = self.data
        if is_utf8(data) and not (is_recoded and _REPLACEMENT in data):
            return data, self.begins, self.ends
        given = [data[begin:end] for begin, end in zip(self.begins, self.ends, strict=True)]
        rows = [row.decode(errors="replace").encode() for row in given]
        self.undecodable = tuple(
            at
            for at, row in enumerate(rows)
            if _REPLACEMENT in row and (is_recoded or row != given[at])
        )
        starts = starts_of([len(row) + 1 for row in rows])
        return b"\n".join(rows), starts[:-1], starts[1:] - 1


def no_lines() -> Lines:
    """What a followed file or a pipe gives while it has nothing new."""
    return Lines(b"", _NONE, _NONE, _NONE)


class TextFile(Generic[Stream]):
    """Finds the format of a stream of bytes, and cuts it into records from any position on."""

    def __init__(
        self,
        stream: Stream,
        options: FileOptions,
        *,
        follow: bool = False,
        before: Format | None = None,
    ) -> None:
        """`before` is the format of the file that this one replaces, which it may go on in."""
        self.stream, self.name = stream, stream.name
        self.follow = follow  # the end of the file is not the end
        self.format: Format | None = None
        self._options, self._before = options, before
        self._source: ByteStream = stream  # or the rows of a table that is one JSON value
        self._tail = self._buffer = b""  # the bytes just used, and those still to use
        self._offset, self._line = 0, 1  # of the buffer's first byte
        self._spans, self._next = _NO_SPANS, 0
        self._format_after: Format | None = None  # the spans, if a new header ends them
        self._stop: int | None = None
        self._at_end = self._has_more = False
        self._first_read = 0.0

    @property
    def has_begun(self) -> bool:
        return bool(self._offset or self._boundary()[0])

    def position(self) -> Position:
        used, lines = self._boundary()
        offset, is_spent = self._offset + used, self._next == len(self._spans.begins)
        format = (is_spent and self._format_after) or self.format
        return {
            "offset": offset,
            "line": self._line + lines,
            "fingerprint": zlib.crc32(self._tail_at(used), self._source.fingerprint(offset)),
            "format": format and format._asdict(),
            "recoded_from": self._source.recoded_from if self._source.is_recoded else offset,
            **({} if self._source is self.stream else {"converted": True}),
        }

    def seek(self, position: Position, stop: Position | None) -> bool:
        """Go forward to `position`, and say whether this is the file that it was taken in."""
        if "offset" not in position or (self._source is not self.stream and not position["offset"]):
            return False
        if "converted" in position or (stop and "converted" in stop and not position["offset"]):
            while not (self.format or self._at_end) and self._fill():
                pass
            position = position if position["offset"] else self.position()
        offset: int = position["offset"]
        self._source.recode_from(position.get("recoded_from", offset))
        start, held_from = max(offset - _TAIL_BYTES, 0), self._offset - len(self._tail)
        if start < held_from or self._source.is_pipe:
            return False
        held = (self._tail + self._buffer)[start - held_from :] + self._source.skip_to(start)
        while self._source.offset < offset and (data := self._source.read(_READ_BYTES)):
            held += data
        self._tail, self._buffer = held[: offset - start], held[offset - start :]
        self._offset, self._line = offset, position["line"]
        self._spans, self._next, self._at_end = _NO_SPANS, 0, False
        self.format, self._format_after = position["format"] and Format(**position["format"]), None
        self._stop = stop["offset"] if stop else None
        if (
            self._source.offset < offset
            or self.position()["fingerprint"] != position["fingerprint"]
        ):
            return False
        self._split()
        return True

    def take(self, limit: int) -> Lines | None:
        """At most `limit` records: none while there is nothing new, and None at the end."""
        left = len(self._spans.begins) - self._next
        is_last = left < min(limit, self._next) and not self._format_after
        if self._has_more and is_last:  # even blocks keep both threads busy
            self._drop(*self._boundary())
            if not self._fill():
                self._split()
        while self._next == len(self._spans.begins):
            self._drop(*self._boundary())
            if self._format_after:
                self.format = self._format_after
                self._split()
                continue
            if self._at_end and not self.follow:
                return None
            if self.format and len(self._buffer) > MAX_RECORD_BYTES + (1 << 20):
                return self._skip_overlong(self.format)
            if not self._fill():
                return no_lines()
        rows = slice(self._next, min(self._next + limit, len(self._spans.begins)))
        begins, ends, self._next = self._spans.begins[rows], self._spans.ends[rows], rows.stop
        data, numbers = self._buffer[begins[0] : ends[-1]], self._line + self._spans.lines[rows]
        shares_lines = self.format and self.format.name == "json" and self._source is self.stream
        offset = self._offset + int(begins[0]) if shares_lines else None
        return Lines(data, begins - begins[0], ends - begins[0], numbers, offset=offset)

    def parse(self, lines: Lines) -> Records:
        assert self.format is not None
        records = self.format.parse(*lines.mended(is_recoded=self._source.is_recoded))
        if self.format.is_json and not self._options.keeps_envelopes:
            records = unwrap(records, self._options.label)
        if lines.is_overlong:
            records.problems[0] = TOO_LONG
        return records

    def share_read(self) -> float:
        return self._source.share_read()

    def close(self) -> None:
        self.stream.close()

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
        if self.format is not None:
            wanted = (
                self._buffer if self._stop is None else self._buffer[: self._stop - self._offset]
            )
            self._spans, after = self.format.split(wanted, self._options.label, final=self._at_end)
            self._format_after = None if after is self.format else after

    def _fill(self) -> bool:
        """Read more and find the records in it. False if nothing new has come."""
        if self._stop is not None and self._source.offset >= self._stop:
            data: bytes | None = b""
        else:
            data = self._source.read(_READ_BYTES)
        self._buffer = b"".join([self._buffer, data or b""])  # unlike +, this lets go of the GIL
        self._has_more = len(data or b"") >= _READ_BYTES > len(self._buffer) // 3
        self._at_end = data == b"" and (not self.follow or self._stop is not None)
        is_new = self.format is None and self._find_format(is_quiet=not data)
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
        has_waited = time.monotonic() - self._first_read > _SAMPLE_SECONDS
        is_all = has_waited if self._source.is_pipe else is_quiet and self.follow
        name = format_name(self.name, head, self._options, self._before)
        if name in ("json", "jsonl") and self._source is self.stream and layouts.may_be_table(head):
            if len(head) > layouts.MAX_TABLE_BYTES:
                layouts.refuse_if_table(self.name, head)
            elif not (self._at_end or (is_quiet and head.rstrip()[-1] in b"]}")):
                return False
            elif rows := layouts.as_lines(self.name, head.decode(errors="replace"), self._options):
                return self._convert(rows)
        elif name == "jsonl":
            layouts.refuse_if_tables(self.name, head, self._options.label)
        sample = sample_of(
            self.name, name, head, self._before, is_whole=self._at_end, is_all=is_all
        )
        if sample is None:
            return False
        if self._source.is_windows:
            advice = "If that is wrong, name the --encoding."
            log.warning("%s is not UTF-8, and is read as Windows-1252. %s", self.name, advice)
        self.format, header = find_format(self.name, name, sample, self._options, self._before)
        self._drop(header, sample.count(self.format.newline.encode(), 0, header))
        return True

    def _convert(self, rows: bytes) -> bool:
        """Read `rows` in the place of the file, once it is known to hold no more."""
        if self.follow:
            raise InputError(
                f"{self.name} holds a table as one JSON value, which cannot grow. Leave out "
                "--follow, or write it with to_json(orient='records', lines=True)."
            )
        if not self._at_end:
            return False
        self._source = ByteStream(FilePart(self.name), "utf-8", rows)
        self.format, self._buffer, self._at_end = Format("jsonl", "\n", {}), b"", False
        return True

    def _skip_overlong(self, format: Format) -> Lines:
        """Pass over a line without holding it, and stand in for it with its first bytes."""
        where, newline = f"{self.name} line {self._line}", format.newline.encode()
        shown, line, start = self._buffer[:_SHOWN_BYTES], self._line, self._offset
        while newline not in self._buffer or format.name == "json":
            if self._source.offset - start > _MAX_SKIPPED_BYTES or format.name == "json":
                raise InputError(f"{where}: {TOO_LONG.detail}, and its end cannot be found.")
            self._drop(len(self._buffer), 0)
            if (data := self._source.read(_READ_BYTES)) == b"" and not self.follow:
                break
            if not data:
                time.sleep(WAIT_SECONDS)
            self._buffer = data or b""
        self._drop(self._buffer.find(newline) + 1, 1)
        self._split()
        return Lines(
            shown, np.array([0]), np.array([len(shown)]), np.array([line]), is_overlong=True
        )
