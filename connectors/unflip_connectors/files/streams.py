"""A file or pipe as UTF-8 bytes: decompressed, decoded, and recognisable after a restart."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import select
import stat
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from unflip_records.errors import InputError

STDIN = "-"
WAIT_SECONDS = 0.02  # for more bytes, before the caller gets to look up
_FINGERPRINT_BYTES = 4096
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstdcat FILE | unflip replay -",
    b"Obj\x01": "an Avro file. Convert it to Parquet or JSON Lines",
    b"PAR1": "Parquet, which can only be read from an uncompressed file on disk",
}


def display_name(path: str) -> str:
    return "stdin" if path == STDIN else path


def is_pipe(path: str) -> bool:
    return path == STDIN or (Path(path).exists() and not Path(path).is_file())


class ByteStream:
    """Offsets count the bytes that `read` returns."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self.name = display_name(path)
        self.offset = 0
        self._path, self._encoding = path, encoding
        self._head = self._head_on_disk = b""
        try:
            raw = io.FileIO(os.dup(0) if path == STDIN else path)
        except OSError as error:
            cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
            raise InputError(f"{self.name}: {cause}.") from error
        self._file: io.BufferedReader[io.FileIO] = io.BufferedReader(raw)
        self._reader: Any = None
        self._is_compressed = False
        self._decoder: codecs.IncrementalDecoder | None = None
        self.is_pipe = path == STDIN or not stat.S_ISREG(os.fstat(raw.fileno()).st_mode)

    @property
    def is_plain(self) -> bool:
        """Whether offsets are those of the file on disk."""
        is_changed = self._is_compressed or self._decoder is not None
        return self._reader is not None and not (is_changed or self.is_pipe)

    def read(self, size: int) -> bytes | None:
        """Up to about `size` bytes: none at the end, and None while a pipe is quiet."""
        try:
            data = self._read_decoded(size)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.name}: cannot be read to its end: {error}.") from error
        if data:
            self._head += data[: _FINGERPRINT_BYTES - len(self._head)]
            if not (self.offset or self.is_pipe):
                self._head_on_disk = os.pread(self._file.fileno(), _FINGERPRINT_BYTES, 0)
            self.offset += len(data)
        return data

    def skip_to(self, offset: int) -> bytes:
        """Go forward to `offset`, or to the end before it. Return what was read past `offset`."""
        data = b""
        while self.offset < offset:
            if self.is_plain and len(self._head) == _FINGERPRINT_BYTES:
                self.offset = self._file.seek(min(offset, self._size()))
                return b""
            if not (data := self.read(min(offset - self.offset, 1 << 20)) or b""):
                break
        return data[len(data) - max(self.offset - offset, 0) :]

    def fingerprint(self, offset: int) -> int:
        """A checksum of the first bytes, as far as they lie before `offset`."""
        return zlib.crc32(self._head[:offset])

    def was_truncated(self) -> bool:
        now = os.pread(self._file.fileno(), _FINGERPRINT_BYTES, 0)
        before, self._head_on_disk = self._head_on_disk, now
        return self._size() < self._file.tell() or not now.startswith(before)

    def was_rotated(self) -> bool:
        """Whether another file, with something in it, has taken this one's name."""
        try:
            named = os.stat(self._path)  # noqa: PTH116
        except OSError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))

    def share_read(self) -> float:
        return 0.0 if self.is_pipe else min(self._file.tell() / max(self._size(), 1), 1.0)

    def close(self) -> None:
        self._file.raw.close()  # the buffered reader's lock may be held by a blocked read

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _ready(self, seconds: float) -> bool:
        return not self.is_pipe or bool(select.select([self._file], [], [], seconds)[0])

    def _read_decoded(self, size: int) -> bytes | None:
        is_first = self._reader is None
        if is_first:
            if not self._ready(WAIT_SECONDS):
                return None
            if not self._open_reader():
                return b""
        while True:
            data = self._read_bytes(size, may_wait=not is_first)
            if not data or self._decoder is None:
                return data
            text: str = self._decoder.decode(data)
            if text:
                return text.encode(errors="replace")

    def _read_bytes(self, size: int, *, may_wait: bool) -> bytes | None:
        if self._is_compressed:
            return self._decompress(size)
        if not self.is_pipe:
            return self._file.read(size)
        if may_wait and not self._ready(WAIT_SECONDS):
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

    def _open_reader(self) -> bool:
        magic = self._file.peek(8)
        if not magic:
            return False
        opener = next((f for start, f in _DECOMPRESSORS.items() if magic.startswith(start)), None)
        self._reader = opener(self._file) if opener else self._file
        self._is_compressed = opener is not None
        head = self._reader.peek(8)[:8]
        for start, what in _UNREADABLE.items():
            if head.startswith(start):
                raise InputError(f"{self.name} is {what}.")
        encoding = self._encoding or _wide_encoding(head)
        if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        return True


def _wide_encoding(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in head[:4]]
    if zeros in ([False, True] * 2, [True, False] * 2):
        return "utf-16-be" if zeros[0] else "utf-16-le"
    return None
