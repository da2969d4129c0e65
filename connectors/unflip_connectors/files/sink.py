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
    """Writes on after the first `keep` bytes, so that what a crash left behind is cut off.

    A file that is to be replaced is emptied only when there is something to put in its place.
    """

    def __init__(self, path: str, keep: int = 0) -> None:
        self._name = "stdout" if path == STDIN else path
        self._is_gzipped = path.endswith(".gz")
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            self._descriptor = os.dup(1) if path == STDIN else os.open(path, flags, 0o666)
        except OSError as error:
            raise InputError(f"{self._name}: cannot be written: {error.strerror}.") from error
        self._is_file = path not in (STDIN, "/dev/stdout", "/dev/stderr") and Path(path).is_file()
        self._keep = keep if self._is_file else None
        if keep:
            self._cut_back()

    def write(self, lines: bytes) -> None:
        self._cut_back()
        # Each write is a whole gzip member, so a gzipped file can be cut back too.
        left = memoryview(gzip.compress(lines, 1, mtime=0) if self._is_gzipped else lines)
        with self._reporting():
            while left:
                left = left[os.write(self._descriptor, left) :]

    def sync(self) -> int | None:
        if not self._is_file:
            return None
        self._cut_back()
        with self._reporting():
            os.fsync(self._descriptor)
        return self._length()

    def close(self) -> None:
        os.close(self._descriptor)

    def _cut_back(self) -> None:
        keep, self._keep = self._keep, None
        if keep is not None and self._length() < keep:
            log.warning(
                "%s is shorter than at the last checkpoint. Writing at its end.", self._name
            )
        elif keep is not None:
            with self._reporting():
                os.ftruncate(self._descriptor, keep)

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
