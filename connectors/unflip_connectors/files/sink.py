"""A file or standard output as a sink."""

import contextlib
import fcntl
import gzip
import logging
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from unflip_connectors.base import Mark
from unflip_connectors.files.compression import STDIN, is_pipe
from unflip_records.errors import InputError, RunError
from unflip_records.limits import MAX_RECORD_BYTES

log = logging.getLogger("unflip")

_MARKED_BYTES = 1024
_LONG_WRITE = 1 << 16  # bytes that are worth handing to another thread
EMPTY: Mark = [0, 0]


class FileSink:
    """The `Sink` for a file, which it locks, or for standard output.

    It cuts the file back to `mark`, which drops what a crash left behind. With none it appends.
    A file that is to be emptied stays as it is until there is something to put in its place.
    A long write to a file is left to another thread. If it fails, the next call says so.
    """

    connected = True  # a file has no outages to wait out

    def __init__(self, path: str, mark: Mark | None = EMPTY) -> None:
        self.name = "stdout" if path == STDIN else path
        self._is_gzipped = path.lower().endswith(".gz")
        self._is_file = path not in (STDIN, "/dev/stdout", "/dev/stderr") and not is_pipe(path)
        try:
            flags = (os.O_RDWR if self._is_file else os.O_WRONLY) | os.O_CREAT | os.O_APPEND
            self._descriptor = os.dup(1) if path == STDIN else os.open(path, flags, 0o666)
        except OSError as error:
            raise InputError(f"{self.name}: cannot be written: {error.strerror}.") from error
        try:
            if self._is_file:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise InputError(f"{path}: another unflip job is writing that file.") from None
        self._mark = mark if self._is_file else None
        self._header: bytes | None = None
        self._writer = ThreadPoolExecutor(1, "unflip-writer")
        self._writing: Future[None] | None = None
        if mark != EMPTY and self._is_file:
            self._cut_back()
            self._end_last_line()

    def header(self, line: bytes) -> bytes:
        """Begin a table with `line`, unless the file has begun. Return the header in force."""
        self._catch_up()
        if self._header is None and self._is_file and os.fstat(self._descriptor).st_size:
            with (
                self._reporting(),
                (gzip.open if self._is_gzipped else open)(self.name, "rb") as f,
            ):
                self._header = f.readline(MAX_RECORD_BYTES)
        if self._header is None:
            self._header = line
            self.write(line)
        return self._header

    def write(self, lines: bytes) -> None:
        self._catch_up()
        if self._is_file and len(lines) >= _LONG_WRITE:
            self._writing = self._writer.submit(self._append, lines)
        else:
            self._append(lines)

    def _append(self, lines: bytes) -> None:
        # Each write is a whole gzip member, so a gzipped file can be cut back too.
        left = memoryview(gzip.compress(lines, 1, mtime=0) if self._is_gzipped else lines)
        with self._reporting():
            while left:
                left = left[os.write(self._descriptor, left) :]

    def sync(self) -> Mark | None:
        if not self._is_file:
            return None
        self._catch_up()
        with self._reporting():
            os.fsync(self._descriptor)
            return _mark_at(self._descriptor, os.fstat(self._descriptor).st_size)

    def close(self) -> None:
        self._writer.shutdown()
        os.close(self._descriptor)
        self._finish_writing()

    def _catch_up(self) -> None:
        self._finish_writing()
        self._cut_back()

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _cut_back(self) -> None:
        mark, self._mark = self._mark, None
        with self._reporting():
            if mark and _mark_at(self._descriptor, mark[0]) == mark:
                os.ftruncate(self._descriptor, mark[0])
            elif mark:
                log.warning("%s has changed since the last checkpoint. Appending.", self.name)

    def _end_last_line(self) -> None:
        """An editor may save a file without its last line end."""
        size = os.fstat(self._descriptor).st_size
        if size and not self._is_gzipped and os.pread(self._descriptor, 1, size - 1) != b"\n":
            self._append(b"\n")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise  # the reader has gone, which is no failure
        except OSError as error:
            raise RunError(f"{self.name}: cannot be written: {error.strerror}.") from error


def intact_bytes(path: str, mark: Mark | None) -> int | None:
    """The length at `mark`, if the file still holds what it held then."""
    if mark is None or not Path(path).is_file():
        return None
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        return mark[0] if _mark_at(file.fileno(), mark[0]) == mark else None
    return None


def _mark_at(descriptor: int, length: int) -> Mark:
    size = min(length, _MARKED_BYTES)
    return [length, zlib.crc32(os.pread(descriptor, size, length - size))]
