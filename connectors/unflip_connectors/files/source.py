"""Files in a row as one source. The last can be followed through rotation and truncation."""

import glob
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from unflip_connectors.base import Range, SourceStatus
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.streams import STDIN, WAIT_SECONDS, display_name, is_pipe
from unflip_connectors.files.text import TextFile
from unflip_records.arrays import Ints
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError
from unflip_records.objects import from_objects
from unflip_records.records import Records

log = logging.getLogger("unflip")


class Piece(Protocol):
    """Records that are counted, but not parsed."""

    def __len__(self) -> int: ...
    def raw(self, row: int) -> str: ...
    def places(self) -> dict[str, Ints]: ...


class File(Protocol):
    name: str
    follow: bool

    def position(self) -> Position: ...
    def seek(self, position: Position, stop: Position | None) -> bool: ...
    def take(self, limit: int) -> Piece | None: ...
    def parse(self, piece: Any, /) -> Records: ...
    def share_read(self) -> float: ...
    def close(self) -> None: ...


class FileSource:
    def __init__(self, paths: Sequence[str], options: FileOptions) -> None:
        for path in paths:
            if path != STDIN and (Path(path).is_dir() or not Path(path).exists()):
                cause = (
                    "is a folder. Name the files in it" if Path(path).is_dir() else "no such file"
                )
                raise InputError(f"{path}: {cause}.")
        self._paths, self._options = list(paths), options
        self._index, self._last = 0, len(paths) - 1
        self._file = self._open(paths[0])
        self._is_rotated = False  # the open file has lost its name, and its successor comes next
        self._progress = 0.0

    def position(self) -> Position:
        return {"file": self._index, **self._file.position()}

    def seek(self, start: Position, stop: Position | None = None) -> None:
        """A range lies within one file. A pipe cannot go back, and goes on with what comes now."""
        path, self._last = (
            self._paths[start["file"]],
            start["file"] if stop else len(self._paths) - 1,
        )
        if start["file"] == self._index and (is_pipe(path) or self._file.seek(start, stop)):
            return
        self._switch(start["file"], path)
        if is_pipe(path) or self._file.seek(start, stop):
            return
        if not self._follows() or stop:
            raise InputError(
                f"{path} is not the file that was read before: it is shorter, or starts otherwise. "
                "Put that file back, or use a new --state folder."
            )
        if not self._find_rotated(path, start):
            log.warning("%s was replaced, and the old file is gone. Reading from the top.", path)
            self._switch(self._index, path)

    def read(self, limit: int) -> Block | None:
        piece = self._take(limit)
        if piece is None:
            return None
        records = self._file.parse(piece) if len(piece) else from_objects([])
        return Block(records, self._file.name, piece.places(), piece.raw, self.position())

    def split(self, shards: int, size: int) -> list[Range] | None:
        ranges: list[Range] = []
        while len(ranges) < shards:
            start, count = self.position(), 0
            while count < size and (piece := self._file.take(size - count)):
                count += len(piece)
            if count:
                ranges.append(Range(start, self.position(), count))
            elif not self._next_file():
                break
        self._note_progress()
        return ranges or None

    def commit(self, position: Position) -> None:
        """Nobody watches a file's position."""

    def status(self) -> SourceStatus:
        is_endless = self._options.follow or any(map(is_pipe, self._paths))
        return SourceStatus(progress=None if is_endless else self._progress)

    def close(self) -> None:
        self._file.close()

    def _follows(self) -> bool:
        return self._options.follow and self._index == len(self._paths) - 1

    def _open(self, path: str) -> File:
        if self._options.format == "parquet" or _is_parquet(path):
            if is_pipe(path) or self._follows():
                raise InputError(f"{display_name(path)}: Parquet cannot be piped or followed.")
            from unflip_connectors.files.parquet import ParquetFile

            return ParquetFile(path)
        return TextFile(path, self._options, follow=self._follows())

    def _switch(self, index: int, path: str) -> None:
        self._file.close()
        self._index, self._is_rotated = index, False
        self._file = self._open(path)

    def _next_file(self) -> bool:
        if self._index == self._last and not self._is_rotated:
            return False
        index = self._index + (not self._is_rotated)
        self._switch(index, self._paths[index])
        return True

    def _take(self, limit: int) -> Piece | None:
        while True:
            file = self._file
            tailed = file.stream if isinstance(file, TextFile) and file.follow else None
            if tailed and tailed.was_truncated():
                position, path = file.position(), self._paths[self._index]
                if not self._find_rotated(path, position):
                    log.warning("%s was truncated. Reading from the top.", path)
                    self._switch(self._index, path)
                continue
            piece = file.take(limit)
            if piece is None:
                if self._next_file():
                    continue
            elif tailed and not len(piece):
                if tailed.was_rotated():
                    log.info("%s was rotated. Finishing the old file first.", file.name)
                    file.follow, self._is_rotated = False, True
                    continue
                time.sleep(WAIT_SECONDS)
            self._note_progress()
            return piece

    def _find_rotated(self, path: str, position: Position) -> bool:
        """Look beside `path` for the file that `position` was taken in, and finish it first."""
        for sibling in sorted(Path(path).parent.glob(glob.escape(Path(path).stem) + "?*")):
            if sibling.is_file() and sibling != Path(path) and position["offset"]:
                try:
                    old = TextFile(str(sibling), self._options, follow=False)
                    is_same = old.seek(position, None)
                except InputError:
                    continue
                if is_same:
                    log.info("%s was rotated. Finishing %s first.", path, sibling)
                    self._file.close()
                    self._file, self._is_rotated = old, True
                    return True
                old.close()
        return False

    def _note_progress(self) -> None:
        self._progress = (self._index + self._file.share_read()) / len(self._paths)


def _is_parquet(path: str) -> bool:
    if is_pipe(path):
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(4) == b"PAR1" or path.lower().endswith(".parquet")
    except OSError:
        return False  # opening it as text gives the cause
