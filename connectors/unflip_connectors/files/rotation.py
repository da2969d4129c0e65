"""What rotation does to a log: the files that it leaves beside it, and truncation."""

import os
import re
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from unflip_connectors.files.compression import FilePart
from unflip_connectors.files.streams import HEAD_BYTES, WAIT_SECONDS, ByteStream
from unflip_records.errors import InputError

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|lz4)$")
_DAYS = "|".join(("mon", "tue", "wed", "thu", "fri", "sat", "sun"))
_STAMP = rf"\d[\d.:_T-]*Z?|(?:{_DAYS})(?:[a-z]*day)?"
_MAX_COUNTER = 10_000  # larger numbers are dates and times
_MARK_BYTES = 4096
_MAX_LOOKS = 100
_COPY_SECONDS = 5  # since its last change, in which a compressed file may be unfinished


class Tail(ByteStream):
    """A file that may be renamed or truncated as it is read. Once truncated, it gives no more."""

    def __init__(self, path: str, encoding: str | None) -> None:
        super().__init__(FilePart(path), encoding)
        self.is_truncated = False
        self.inode = os.fstat(self._file.fileno()).st_ino
        self._marks: list[tuple[int, bytes]] = []  # the first and the last bytes read

    def read(self, size: int) -> bytes | None:
        """It looks again after reading, so that no byte of new content passes for the old."""
        if self._has_changed():
            return b""
        head, data, end = self.head, super().read(size), self._file.tell()
        spans = (self._hole, end), (max(end - _MARK_BYTES, 0), end)
        marks = [(at, self._on_disk(at, min(stop - at, _MARK_BYTES))) for at, stop in spans]
        if self._has_changed():
            self.head = head
            return b""
        self._marks = marks
        return data

    def _has_changed(self) -> bool:
        self.is_truncated |= self._size() < self._file.tell() or any(
            self._on_disk(at, len(before)) != before for at, before in self._marks
        )
        return self.is_truncated

    def _on_disk(self, at: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), max(size, 0), at)


class Sibling(NamedTuple):
    """A file whose name begins as the log's does."""

    path: str
    inode: int
    modified: int
    identity: int  # the same after a rename, a copy or compression; 0 if the file is empty
    pattern: str | None  # its name without the counter or date, if it is named as rotations are
    number: int  # that counter or date

    @property
    def is_counted(self) -> bool:
        return 0 < self.number < _MAX_COUNTER

    @property
    def age(self) -> tuple[int, int]:
        """Sorts the oldest first, where nothing but the files tells."""
        return self.modified, -self.number if self.is_counted else self.number


def identity_of(head: bytes) -> int:
    return zlib.crc32(head)


class Siblings:
    """Lists the files beside a log."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self._path, self._encoding = Path(path), encoding
        log = Path(_COMPRESSED.sub("", self._path.name))
        self._stem = log.stem
        stem, suffix = re.escape(log.stem), re.escape(log.suffix)
        self._rotated = re.compile(rf"{stem}(?:{suffix})?[._-]({_STAMP})(?:{suffix})?", re.I)
        self._identities: dict[tuple[int, int, int], int] = {}

    def is_copy_of_log(self, sibling: Sibling) -> bool:
        """A copy, perhaps unfinished, that is made before the log is truncated or removed."""
        try:
            head = self._head_of(self._path)
        except InputError:
            return False
        try:
            return head.startswith(self._head_of(Path(sibling.path)))
        except InputError:
            return bool(head) and time.time() - sibling.modified / 1e9 < _COPY_SECONDS

    def listed(self) -> list[Sibling]:
        """Until two looks agree, as a look in the middle of a rotation can miss a file."""
        found = self._look()
        for _ in range(_MAX_LOOKS):
            before, found = found, self._look()
            if places(before) == places(found):
                break
            time.sleep(WAIT_SECONDS)
        return found

    def _head_of(self, file: Path) -> bytes:
        with closing(ByteStream(FilePart(str(file)), self._encoding)) as stream:
            stream.skip_to(HEAD_BYTES)
            return stream.head

    def _look(self) -> list[Sibling]:
        names: set[str] = set()
        with suppress(OSError):
            names = set(os.listdir(self._path.parent)) - {self._path.name}  # noqa: PTH208
        known, self._identities, found = self._identities, {}, []
        for name in sorted(name for name in names if name.startswith(self._stem)):
            file, plain = self._path.parent / name, _COMPRESSED.sub("", name)
            if (plain != name and plain in names) or not file.is_file():
                continue  # it is being compressed
            with suppress(FileNotFoundError):
                status = file.stat()
                key = status.st_ino, status.st_size, status.st_mtime_ns
                identity = known.get(key) or self._identity(file, key)
                if key not in known and file.stat().st_ino != status.st_ino:
                    continue  # another file took the name meanwhile
                self._identities[key] = identity
                stamp = self._rotated.fullmatch(plain)
                pattern = stamp and f"{plain[: stamp.start(1)]}*{plain[stamp.end(1) :]}"
                number = int("0" + re.sub(r"\D", "", stamp[1])) if stamp else 0
                found.append(Sibling(str(file), key[0], key[2], identity, pattern, number))
        return found

    def _identity(self, file: Path, key: tuple[int, int, int]) -> int:
        try:
            return identity_of(self._head_of(file))
        except InputError:  # reading it in earnest will say why
            return identity_of(repr(key).encode())


def places(siblings: list[Sibling]) -> list[tuple[str, int]]:
    return [(it.path, it.inode) for it in siblings]


def has_hole_before(own: Sibling, siblings: list[Sibling]) -> bool:
    """Whether the counter below that of `own` is missing."""
    numbers = {it.number for it in siblings if it.pattern == own.pattern}
    return own.is_counted and own.number - 1 not in {0, *numbers}


def unseen(siblings: list[Sibling], seen: Iterable[int]) -> list[Sibling]:
    """Those that are not empty and not among the `seen` identities, in the order of writing."""
    left, old, new = Counter(seen), [], []
    for sibling in sorted(siblings, key=lambda it: it.age):
        if left[sibling.identity] > 0:
            left[sibling.identity] -= 1
            old.append(sibling)
        elif sibling.identity:
            new.append(sibling)
    # Counters run up or down, and compression may change a file's time. Either way, the next file
    # is the one whose number lies nearest to those that were read.
    last = {it.pattern: it.number for it in old}

    def distance(sibling: Sibling) -> int:
        far = _MAX_COUNTER * (sibling.number < _MAX_COUNTER)
        return abs(sibling.number - last.get(sibling.pattern, far))

    return sorted(new, key=distance)
