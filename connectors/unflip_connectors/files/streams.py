"""A file or pipe as bytes: decompressed, and recognisable after a restart."""

import codecs
import io
import json
import os
import re
import select
import zlib
from contextlib import ExitStack
from typing import Any

from unflip_connectors.files.compression import Part, decompressed, is_pipe, open_part, reading
from unflip_records.errors import InputError

WAIT_SECONDS = 0.02  # for more bytes, before the caller gets to look up
HEAD_BYTES = 256 << 10
_FINGERPRINT_BYTES = 4096
_NOT_TEXT = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|PAR1\x15|ARROW1\0|\xff{4}|Obj\x01")


def encoding_of(head: bytes) -> str:
    """One of Unicode's, or Windows-1252 where most bytes past ASCII are not UTF-8."""
    text, length = codecs.utf_8_decode(head, "ignore")
    found, sound = json.detect_encoding(head), len(text.encode())
    return "cp1252" if found == "utf-8" and length - sound > sound - len(text) else found


class ByteStream:
    """Offsets count the bytes that `read` returns, which are text in `encoding`.

    A wide or named encoding is turned into UTF-8 here, as its line breaks may be other bytes.
    """

    def __init__(self, part: Part, encoding: str | None, content: bytes | None = None) -> None:
        self.name, self.offset, self.head = part.name, 0, b""
        self.encoding = "utf-8"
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

    def read(self, size: int) -> bytes | None:
        """Up to about `size` bytes: none at the end, and None while a pipe is quiet."""
        with reading(self.name):
            data = self._read_first(size) if self._reader is None else self._read_bytes(size)
            while data and self._decoder:
                if text := self._decoder.decode(data):
                    data = text.encode(errors="replace")
                    break
                data = self._read_bytes(size)
        if data:
            self.head += data[: HEAD_BYTES - len(self.head)]
            self.offset += len(data)
        return data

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
        return zlib.crc32(self.head[: min(offset, _FINGERPRINT_BYTES)])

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
        if not self._named and encoding == "cp1252":
            self.encoding = encoding
        elif codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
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
