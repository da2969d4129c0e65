"""Files, folders and archives in a row as one source. The last file can be followed."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from unflip_connectors.base import Range, SourceStatus
from unflip_connectors.files.compression import STDIN, FilePart, is_pipe
from unflip_connectors.files.folders import Folder, changed, partition_of, parts_of, quick_checksum
from unflip_connectors.files.following import FollowedFile
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.readers import File, Piece, open_file
from unflip_connectors.files.text import TextFile
from unflip_records.blocks import Block, Position
from unflip_records.editing import with_constants
from unflip_records.errors import InputError
from unflip_records.objects import from_objects


class FileSource:
    """The `Source` for paths and standard input."""

    def __init__(self, paths: Sequence[str], options: FileOptions) -> None:
        for path in paths[: -1 if options.follow else None]:  # a followed one may be in rotation
            if path != STDIN and not Path(path).exists():
                raise InputError(f"{path}: no such file.")
        self._paths, self._options = list(paths), options
        self._index, self._last = 0, len(paths) - 1
        self._checksums: list[int | None] = []  # of the files that are done. Positions share it
        self._file = self._open()
        self._progress = 0.0

    def position(self) -> Position:
        return {"file": self._index, "file_checksums": self._checksums, **self._file.position()}

    def seek(self, start: Position, stop: Position | None = None) -> None:
        """A range lies within one address. A pipe cannot go back, and goes on with what comes."""
        path = self._paths[start["file"]]
        self._last = start["file"] if stop else len(self._paths) - 1
        self._checksums = start.get("file_checksums", [None] * start["file"])
        for done, checksum in zip(self._paths, self._checksums, strict=False) if not stop else ():
            if checksum not in (None, quick_checksum(FilePart(done))):
                raise changed(done)
        if start["file"] == self._index and (is_pipe(path) or self._file.seek(start, stop)):
            return
        self._switch(start["file"])
        if not (is_pipe(path) or self._file.seek(start, stop)):
            raise changed(path)

    def read(self, limit: int) -> Block | None:
        piece = self._take(limit)
        if piece is None:
            return None
        name, path = self._file.name, self._paths[self._index]
        records = self._file.parse(piece) if len(piece) else from_objects([])
        if len(piece) and not is_pipe(path):
            records = with_constants(records, partition_of(name, path))
        return Block(
            records, name, piece.places(), piece.raw, self.position(), undecodable=piece.undecodable
        )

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
        gaps = self._file.gaps if isinstance(self._file, FollowedFile) else 0
        return SourceStatus(progress=None if self._is_endless else self._progress, gaps=gaps)

    @cached_property
    def _is_endless(self) -> bool:
        return self._options.follow or any(map(is_pipe, self._paths))

    def close(self) -> None:
        self._file.close()

    def _open(self) -> File:
        path, options = self._paths[self._index], self._options
        if options.follow and self._index == len(self._paths) - 1 and not is_pipe(path):
            if Path(path).exists():
                self._check_can_follow(path)
            return FollowedFile(path, options, is_alone=not self._index)
        return self._open_whole(path)

    def _open_whole(self, path: str) -> File:
        options = self._options
        parts = parts_of(path, options.member)
        return Folder(path, parts, options) if parts else open_file(FilePart(path), options)

    def _check_can_follow(self, path: str) -> None:
        file = self._open_whole(path)
        file.close()
        if not isinstance(file, TextFile) or file.stream.is_converted:
            raise InputError(
                f"{path}: only a text file can be followed, not a folder, an archive or a binary "
                "table. Leave out --follow: each run then reads the parts that are new."
            )

    def _switch(self, index: int) -> None:
        self._file.close()
        self._index = index
        self._file = self._open()

    def _next_file(self) -> bool:
        if self._index == self._last:
            return False
        # Before a followed file come its rotated ones, whose names move on.
        done = None if self._options.follow else quick_checksum(FilePart(self._paths[self._index]))
        self._checksums = [*self._checksums, done]
        self._switch(self._index + 1)
        return True

    def _take(self, limit: int) -> Piece | None:
        while (piece := self._file.take(limit)) is None and self._next_file():
            pass
        self._note_progress()
        return piece

    def _note_progress(self) -> None:
        self._progress = (self._index + self._file.share_read()) / len(self._paths)
