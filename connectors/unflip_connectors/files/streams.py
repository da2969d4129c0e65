"""A file or pipe as bytes: decompressed, and recognisable after a restart."""

import codecs
import io
import os
import re
import select
import zlib
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import chardet

from unflip_connectors.files.compression import FilePart, decompressed, is_pipe, open_part, reading
from unflip_records.errors import InputError

WAIT_SECONDS = 0.02  # for more bytes, before the caller gets to look up
HEAD_BYTES = 256 << 10
_FINGERPRINT_BYTES = 4096
_NOT_TEXT = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|PAR1\x15|ARROW1\0|\xff{4}|Obj\x01")
_ENCODINGS = "ascii utf-8 utf-8-sig cp1252 utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be"
# The start of a file that tells its encoding: plain letters in UTF-16, or the first bytes past
# ASCII. A stray byte further on must not turn UTF-8 into Windows-1252.
_TELLING = re.compile(rb"(\0[^\0]){8}|([^\0]\0){8}|([\0-\x7f]*+[\x80-\xff]){,32}[\0-\x7f]*+")


@lru_cache(maxsize=2)  # a job looks into its events and its labels before it reads them
def encoding_of(head: bytes) -> str:
    """One of Unicode's encodings, or Windows-1252."""
    size = next(_TELLING.finditer(head)).end() + 4 & -4  # in whole characters of UTF-32
    found = chardet.detect(
        head, max_bytes=size, include_encodings=_ENCODINGS.split(), compat_names=False
    )["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)


class ByteStream:
    """A file's text in UTF-8. Offsets count the bytes that `read` returns."""

    def __init__(self, part: FilePart, encoding: str | None, content: bytes | None = None) -> None:
        self.name, self.offset = part.name, 0
        self.head = b""  # the first bytes, by which a file is known under another name
        self.is_windows = False  # found to be Windows-1252, which a file may show only as it grows
        self.recoded_from = 0  # the bytes before this offset were once read as they are
        self._start = b""
        self.is_pipe = content is None and is_pipe(part.path)
        self.is_converted = content is not None  # and `content` stands in for the file
        self._named, self._stack = encoding, ExitStack()
        self._known_size = part.size if content is None else len(content)
        self._is_on_disk = not (self.is_pipe or self.is_converted or part.member)
        self._file: Any = (
            open_part(part, self._stack)
            if content is None
            else io.BufferedReader(io.BytesIO(content))
        )
        self._reader: Any = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._hole = 0  # NUL bytes that a writer left at the start, when its file was truncated

    @property
    def is_recoded(self) -> bool:
        return self._decoder is not None

    def recode_from(self, offset: int) -> None:
        """Go on from a position that counted the bytes before `offset` as they are in the file."""
        self.recoded_from = self.recoded_from if self.offset else offset

    def read(self, size: int) -> bytes | None:
        """Up to about `size` bytes: none at the end, and None while a pipe is quiet."""
        with reading(self.name):
            given = self._read_first(size) if self._reader is None else self._read_bytes(size)
            while given and not (data := self._in_utf8(given)):
                given = self._read_bytes(size)
        if not given:
            return given
        self.head += (given if self.is_windows else data)[: HEAD_BYTES - len(self.head)]
        self._start += data[: _FINGERPRINT_BYTES - len(self._start)]
        self.offset += len(data)
        return data

    def _in_utf8(self, data: bytes) -> bytes:
        if self._decoder is None:
            return data
        kept = max(self.recoded_from - self.offset, 0) * self.is_windows
        return data[:kept] + self._decoder.decode(data[kept:]).encode(errors="replace")

    def skip_to(self, offset: int) -> bytes:
        """Go forward to `offset`, or to the end before it. Return what was read past `offset`."""
        data = b""
        while self.offset < offset:
            is_plain = self._is_on_disk and self._reader is self._file and not self._decoder
            if is_plain and len(self.head) == HEAD_BYTES:
                self.offset = self._file.seek(min(offset + self._hole, self._size())) - self._hole
                return b""
            if not (data := self.read(min(offset - self.offset, 1 << 20)) or b""):
                break
        return data[len(data) - max(self.offset - offset, 0) :]

    def fingerprint(self, offset: int) -> int:
        """A checksum of the first bytes, as far as they lie before `offset`."""
        return zlib.crc32(self._start[:offset])

    def share_read(self) -> float:
        return 0.0 if self.is_pipe else float(min(self._file.tell() / max(self._size(), 1), 1.0))

    def close(self) -> None:
        self._stack.close()

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._is_on_disk else self._known_size

    def _ready(self, seconds: float) -> bool:
        return not self.is_pipe or bool(select.select([self._file], [], [], seconds)[0])

    def _read_first(self, size: int) -> bytes | None:
        if not self._ready(WAIT_SECONDS):
            return None
        if not self._file.peek(1):
            return b""
        self._reader = decompressed(self._file)
        if not self.is_pipe and self._reader.peek(8).startswith(bytes(8)):
            while zeros := len(ahead := self._reader.peek(1)) - len(ahead.lstrip(b"\0")):
                self._hole += len(self._reader.read(zeros))
        data = self._read_bytes(max(size, HEAD_BYTES), is_ready=True) or b""
        if _NOT_TEXT.match(data):
            raise InputError(
                f"{self.name} is an archive, a spreadsheet or a binary table, and those cannot be "
                "piped, followed or nested. Give the file itself."
            )
        encoding = self._named or encoding_of(data[:HEAD_BYTES])
        self.is_windows = not self._named and encoding == "cp1252"
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        return data

    def _read_bytes(self, size: int, *, is_ready: bool = False) -> bytes | None:
        if self._reader is not self._file:
            return self._decompress(size)
        if not self.is_pipe:
            return bytes(self._file.read(size))
        if not (is_ready or self._ready(WAIT_SECONDS)):
            return None
        size = max(size, 1 << 17)  # empties the reader's buffer, which `select` cannot see
        parts = [self._file.read1(size)]
        while parts[-1] and sum(map(len, parts)) < size and self._ready(0.001):
            parts.append(self._file.read1(size))
        return b"".join(parts)

    def _decompress(self, size: int) -> bytes:
        """Hand over all that is sound before reporting damage, which the next call meets again."""
        data = bytearray()
        try:
            while len(data) < size and (part := self._reader.read1(size - len(data))):
                data += part
        except EOFError:
            if not data:
                raise
        return bytes(data)
