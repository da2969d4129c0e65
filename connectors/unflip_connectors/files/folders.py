"""The files of a folder or an archive, read as one, with the columns in their folders' names."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from unflip_connectors.files.compression import (
    FilePart,
    content_checksum,
    decompressed,
    first_bytes,
    open_part,
    reading,
)
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.readers import Piece, open_file
from unflip_connectors.files.sheets import is_workbook
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Records

_PARTITION = re.compile(r"[^=]+=.*")
_NULL = "__HIVE_DEFAULT_PARTITION__"
# Markers, checksums, unfinished parts, and what describes a data set.
_NO_DATA = re.compile(
    r"(^|/)((?!\./)[._][^/=]*|\+tmp)(/|$)|(^|/)(readme|licen[cs]e|manifest|thumbs\.db)[^/]*$"
    r"|(\$folder\$|-manifest\.csv|\.(crc|metadata|tmp|inprogress|md5|sha\d+|md|pdf|xml|names))$",
    re.I,
)
_PURPOSE = re.compile(
    r"(?<![a-z])(train|test|val|dev|holdout|submission)(?:ing|id|idation)?(?![a-z])"
)
_TABLE_LOGS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/version-hint.text": "Iceberg",
}


class Folder:
    """A reader of several files, one after another.

    A position names the parts that are done, so a resume finds new ones wherever they sort. It has
    their checksums too, so that a part that was rewritten is not passed over as read.
    """

    def __init__(self, address: str, parts: list[FilePart], options: FileOptions) -> None:
        self._address, self._options = address, options
        self._parts = {os.path.relpath(part.name, address): part for part in parts}
        self._part, *others = self._parts
        self._waiting = deque(others)
        self._done: list[str] = []  # replaced and never changed, as positions share it
        self._checksums: list[int | None] = []  # likewise. None where formats 1 and 2 have none
        self._stop: Position | None = None
        self._file = open_file(parts[0], options)

    @property
    def name(self) -> str:
        return self._file.name

    def position(self) -> Position:
        done = {"done": self._done, "done_checksums": self._checksums}
        return {"part": self._part, **done, **self._file.position()}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if "part" not in position:
            return False
        part, self._done, self._stop = position["part"], position["done"], stop
        self._checksums = position.get("done_checksums", [None] * len(self._done))
        for name, checksum in zip(self._done, self._checksums, strict=True) if not stop else ():
            if name in self._parts and checksum not in (None, quick_checksum(self._parts[name])):
                raise changed(self._parts[name].name)
        order = [*stop["done"], stop["part"]] if stop else self._parts
        passed = {*self._done, part}
        self._waiting = deque(name for name in order if name not in passed)
        if part == self._part and self._file.seek(position, self._stop_in(part)):
            return True
        self._switch(part)
        if not self._file.seek(position, self._stop_in(part)):
            raise changed(self._file.name)
        return True

    def take(self, limit: int) -> Piece | None:
        while (piece := self._file.take(limit)) is None and self._waiting:
            self._done = [*self._done, self._part]
            self._checksums = [*self._checksums, quick_checksum(self._parts[self._part])]
            self._switch(self._waiting.popleft())
            if stop := self._stop_in(self._part):
                self._file.seek(self._file.position(), stop)
        return piece

    def parse(self, piece: Any) -> Records:
        return self._file.parse(piece)

    def share_read(self) -> float:
        return (len(self._done) + self._file.share_read()) / (
            len(self._done) + 1 + len(self._waiting)
        )

    def close(self) -> None:
        self._file.close()

    def _stop_in(self, part: str) -> Position | None:
        return self._stop if self._stop and self._stop["part"] == part else None

    def _switch(self, part: str) -> None:
        if part not in self._parts:
            raise InputError(
                f"{self._address}: {part} was being read, and is gone. "
                "Put that file back, or use a new --state folder."
            )
        self._file.close()
        self._part, self._file = part, open_file(self._parts[part], self._options)


def quick_checksum(part: FilePart) -> int | None:
    """What identifies a file that was read to its end. A resume may check thousands of these."""
    if part.member:  # reaching it may take unpacking all that lies before it
        return part.size
    return content_checksum(part, 256 << 10) if Path(part.path).is_file() else None


def changed(name: str) -> InputError:
    """The error for a resume on a file that is not the one of the checkpoint."""
    return InputError(
        f"{name} is not the file that was read before: its content differs. "
        "Put that file back, or use a new --state folder."
    )


def parts_of(path: str, member: str | None) -> list[FilePart] | None:
    """The data files of a folder or an archive, in reading order. None if `path` is neither."""
    if Path(path).is_dir():
        found = {name: FilePart(str(Path(path, name))) for name in _files_in(path)}
    elif (members := _members(path)) is not None:
        found = {part.member: part for part in members}
    else:
        return None
    names = sorted((name for name in found if not _NO_DATA.search(name)), key=_natural)
    chosen = [it for it in names if fnmatch(it, member or "*") or fnmatch(it, f"*/{member}")]
    listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    if not names:
        raise InputError(f"{path}: there is no data file in it.")
    if not chosen:
        raise InputError(f"{path}: no file matches --member {member!r}. It holds {listed}.")
    if not member and len({tuple(_PURPOSE.findall(_plain(name))) for name in names}) > 1:
        raise InputError(
            f"{path} holds files for different purposes: {listed}. "
            "Name one with --member, or all with --member '*'."
        )
    parts = [found[name] for name in chosen]
    return [
        it for part in parts for it in (not part.member and parts_of(part.path, None)) or [part]
    ]


@lru_cache(maxsize=4)
def partition_of(name: str, address: str) -> dict[str, str | None]:
    """The columns in folder names such as `country=de`: within `address`, and right above it."""
    inside = PurePath(os.path.relpath(name, address)).parent.parts
    above = Path(address).absolute().parts[: None if Path(address).is_dir() else -1]
    folders = [*list(takewhile(_PARTITION.fullmatch, above[::-1]))[::-1], *inside]
    pairs = (folder.split("=", 1) for folder in folders if _PARTITION.fullmatch(folder))
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def _files_in(folder: str) -> Iterator[str]:
    for marker, kind in _TABLE_LOGS.items():
        if Path(folder, marker).exists():
            raise InputError(
                f"{folder} is a {kind} table, whose files include deleted rows. "
                "Export it as Parquet, or name the files."
            )

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.") from error

    for root, _, names in os.walk(folder, onerror=refuse, followlinks=True):
        files = (Path(root, name) for name in names)
        yield from (str(file.relative_to(folder)) for file in files if file.is_file())


def _members(path: str) -> list[FilePart] | None:
    head = first_bytes(FilePart(path), 262)
    is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not (is_zip or head[257:] == b"ustar") or is_workbook(FilePart(path), head):
        return None
    import tarfile
    import zipfile

    with ExitStack() as stack, reading(path):
        file = open_part(FilePart(path), stack)
        if is_zip:
            entries = zipfile.ZipFile(file).infolist()
            return [FilePart(path, it.filename, it.file_size) for it in entries if not it.is_dir()]
        archive = stack.enter_context(tarfile.open(fileobj=decompressed(file), mode="r|"))
        return [FilePart(path, it.name, it.size) for it in archive if it.isfile()]


def _plain(name: str) -> str:
    """A path without its partitions, whose values are data."""
    return "/".join(piece for piece in name.lower().split("/") if "=" not in piece)


def _natural(name: str) -> list[str | int]:
    """So that `month=9` comes before `month=10`."""
    return [int(it) if at % 2 else it for at, it in enumerate(re.split(r"([0-9]+)", name))]
