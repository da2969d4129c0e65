"""A file or standard output as a sink."""

import contextlib
import gzip
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from unflip_connectors.files.streams import STDIN
from unflip_records.errors import InputError, RunError

log = logging.getLogger("unflip")


class FileSink:
    """Writes on after the first `keep` bytes, so that what a crash left behind is cut off."""

    def __init__(self, path: str, keep: int = 0) -> None:
        self._name = "stdout" if path == STDIN else path
        self._is_gzipped = path.endswith(".gz")
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            self._descriptor = os.dup(1) if path == STDIN else os.open(path, flags, 0o666)
            self._is_file = path != STDIN and Path(path).is_file() and not path.startswith("/dev/")
            if self._is_file and self._length() < keep:
                log.warning(
                    "%s is shorter than at the last checkpoint. Writing on at its end.", path
                )
            elif self._is_file:
                os.ftruncate(self._descriptor, keep)
        except OSError as error:
            raise InputError(f"{self._name}: cannot be written: {error.strerror}.") from error

    def write(self, lines: bytes) -> None:
        # Each write is a whole gzip member, so a gzipped file can be cut back too.
        left = memoryview(gzip.compress(lines, 1, mtime=0) if self._is_gzipped else lines)
        with self._reporting():
            while left:
                left = left[os.write(self._descriptor, left) :]

    def sync(self) -> int | None:
        if not self._is_file:
            return None
        with self._reporting():
            os.fsync(self._descriptor)
        return self._length()

    def close(self) -> None:
        os.close(self._descriptor)

    def _length(self) -> int:
        return os.fstat(self._descriptor).st_size

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise RunError(f"{self._name}: cannot be written: {error.strerror}.") from error
