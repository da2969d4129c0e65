"""A log that is still being written, followed through any number of rotations.

Files are known by their first bytes, and a position lists those that need no reading. Any other
file with a rotation's name once had the log's, and is read before the one that has it now.
"""

import logging
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from unflip_connectors.files.formats import Format
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.rotation import (
    Sibling,
    Siblings,
    Tail,
    has_hole_before,
    identity_of,
    places,
    unseen,
)
from unflip_connectors.files.streams import WAIT_SECONDS
from unflip_connectors.files.text import Lines, TextFile, no_lines
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Records

log = logging.getLogger("unflip")

_SPARE_IDENTITIES = 64  # of files that are gone, in case that they were only in motion
_UNWATCHED_SECONDS = 1.0  # in which the log could have been rotated more than once
_TOP: Position = {"offset": 0, "line": 1, "fingerprint": 0, "format": None}
Followed = TextFile[Tail]


class FollowedFile:
    def __init__(self, path: str, options: FileOptions, *, is_alone: bool) -> None:
        """`is_alone`: no other file is named before it, as its rotated ones could be."""
        self.name = self._path = path
        self.gaps = 0  # places where events may be missing
        self._options, self._siblings = options, Siblings(path, options.encoding)
        self._file: Followed | None = None
        self._former: Followed | None = None  # finished, but a slow writer may still add to it
        self._giver: Followed | None = None  # of the last piece
        self._format: Format | None = None  # of the last file, for one that has no header
        self._pattern: str | None = None  # of the rotated files' names, once one is known
        self._watched_at = time.monotonic()
        found = self._siblings.listed()
        self._seen = [it.identity for it in found if it.identity]
        self._is_misnamed = not (found or Path(path).exists())
        self._passed_over = [it.path for it in unseen(found, ()) if it.pattern and is_alone]

    def position(self) -> Position:
        rotation = {
            "seen": self._seen,
            "former": self._former and self._former.position(),
            "format": self._format and self._format._asdict(),
            "pattern": self._pattern,
            "gaps": self.gaps,
        }
        return {**(self._file.position() if self._file else _TOP), "rotation": rotation}

    def seek(self, position: Position, stop: Position | None) -> bool:
        self.close()
        self._file = self._former = None
        self._passed_over = []
        self._is_misnamed, at_start, self._seen = False, self._seen, []
        if rotation := position.get("rotation"):
            self._seen, self._pattern = rotation["seen"], rotation["pattern"]
            self._format = rotation["format"] and Format(**rotation["format"])
            self._former = rotation["former"] and self._find(rotation["former"])
            self.gaps = rotation["gaps"]
        if position["offset"]:
            self._file = self._opened_at(self._path, position)
            self._file = self._file or self._go_on_from(position, "was replaced")
        if not rotation:
            self._seen = at_start
            self._tell_old_from_new(position)
        return True

    def take(self, limit: int) -> Lines:
        if self._is_misnamed:
            raise InputError(f"{self._path}: no such file.")
        if self._passed_over:
            words = "A new run begins with %s. To read %s and older files, name them before it."
            log.warning(words, self._path, self._passed_over[-1])
            self._passed_over = []
        while True:
            if self._former and (lines := self._former.take(limit)):
                return self._given(self._former, lines)
            if not (self._file and self._file.has_begun):
                self._choose()
            if (file := self._file) is None:
                break
            try:
                lines = file.take(limit)
            except InputError as error:
                self._give_up(file, error)
                continue
            if lines:
                return self._given(file, lines)
            if lines is None:
                self._retire(file)
            elif file.stream.is_truncated:
                file.close()
                position, self._file = file.position(), None
                if position["offset"]:
                    self._file = self._go_on_from(position, "was truncated")
            elif self._has_successor(file):
                file.follow = False  # so that a last line without its end is read too
            else:
                break
        time.sleep(WAIT_SECONDS)
        return no_lines()

    def parse(self, lines: Lines) -> Records:
        assert self._giver is not None
        return self._giver.parse(lines)

    def share_read(self) -> float:
        return 0.0

    def close(self) -> None:
        for file in filter(None, (self._file, self._former)):
            file.close()

    def _given(self, file: Followed, lines: Lines) -> Lines:
        self._giver, self.name = file, file.name
        return lines

    def _give_up(self, file: Followed, error: InputError) -> None:
        """A damaged file that was rotated must not hold up the log for ever."""
        if file.name == self._path:
            raise error
        self._note_gap(str(error).rstrip("."))
        damaged = [it.identity for it in self._siblings.listed() if it.inode == file.stream.inode]
        self._file, self._seen = None, self._seen + damaged
        file.close()

    def _open(self, path: str) -> Followed:
        stream = Tail(path, self._options.encoding)
        return TextFile(stream, self._options, follow=True, before=self._format)

    def _opened_at(self, path: str, position: Position) -> Followed | None:
        with suppress(InputError):
            file = self._open(path)
            with suppress(InputError):
                if file.seek(position, None):
                    return file
            file.close()
        return None

    def _find(self, position: Position) -> Followed | None:
        """The file beside the log that `position` was taken in."""
        found, before = self._siblings.listed(), None
        while places(found) != before:  # a rotation during the search may have hidden it
            for sibling in self._unseen(found):
                if file := self._opened_at(sibling.path, position):
                    return file
            before, found = places(found), self._siblings.listed()
        return None

    def _go_on_from(self, position: Position, what: str) -> Followed | None:
        self._format = position["format"] and Format(**position["format"])
        if file := self._find(position):
            log.info("%s %s. Finishing %s first.", self._path, what, file.name)
        else:
            line = position["line"]
            self._note_gap(f"{self._path} {what} at line {line}, and no copy of it lies beside it")
        return file

    def _tell_old_from_new(self, position: Position) -> None:
        """For a position that lists no files: those written after its own are new."""
        found = self._siblings.listed()
        own = [it for it in found if self._file and it.path == self._file.name]
        if own:
            self._seen = [it.identity for it in found if it.age < own[0].age]
        elif not position["offset"] and any(it.pattern for it in found):
            self._note_gap(f"{self._path} was empty at the stop, and may have been rotated since")

    def _unseen(self, found: list[Sibling], *reading: Followed | None) -> list[Sibling]:
        files = [file.stream for file in (self._former, *reading) if file]
        inodes = {stream.inode: identity_of(stream.head) for stream in files}
        found = [it._replace(identity=inodes.get(it.inode, it.identity)) for it in found]
        return unseen(found, [*self._seen, *inodes.values()])

    def _waiting(self, *reading: Followed) -> list[Sibling]:
        """The rotated files that are still to be read, the oldest first."""
        waiting = self._unseen(self._siblings.listed(), *reading)
        return [it for it in waiting if it.pattern and self._pattern in (None, it.pattern)]

    def _choose(self) -> None:
        """Nothing of the open file is used yet, so it may give way to an older one."""
        if self._file is None:  # the log is opened first, or a rotation could slip in between
            try:
                self._file, self._watched_at = self._open(self._path), time.monotonic()
            except InputError as error:
                if not isinstance(error.__cause__, FileNotFoundError):
                    raise
        while waiting := self._waiting():
            sibling = waiting[0]
            if len(waiting) == 1 and self._siblings.is_copy_of_log(sibling):
                if places(self._waiting()) == places(waiting):
                    break
                continue  # its name meant another file by then
            if self._file and self._file.stream.inode == sibling.inode:
                break
            if file := self._open_rotated(sibling):
                if self._file:
                    self._file.close()
                self._file = file
                log.info("%s was rotated. Reading %s first.", self._path, file.name)
                break

    def _open_rotated(self, sibling: Sibling) -> Followed | None:
        """None if it cannot be read, or was rotated again just now."""
        try:
            file = self._open(sibling.path)
        except InputError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                self._note_gap(str(error).rstrip("."))
                self._seen = [*self._seen, sibling.identity]
            return None
        if file.stream.inode == sibling.inode:
            return file
        file.close()
        return None

    def _has_successor(self, file: Followed) -> bool:
        """Until another file has something in it, the writer may still be using this one."""
        with suppress(OSError):
            named = Path(self._path).stat()
            if named.st_ino == file.stream.inode:
                self._watched_at = time.monotonic()
                return False
            if named.st_size:
                return True
        return bool(self._waiting(file))

    def _retire(self, file: Followed) -> None:
        own, found = self._located(file)
        if own and has_hole_before(own, found):  # as in the middle of a rotation
            time.sleep(10 * WAIT_SECONDS)
            own, found = self._located(file)
        self._pattern = (own and own.pattern) or self._pattern
        self._check_none_between(file, own, found)
        self._file, self._format = None, file.format or self._format
        done: Followed | None = file
        if file.has_begun:
            file.follow, done, self._former = True, self._former, file
        if done:
            done.close()
            self._remember(identity_of(done.stream.head), found)

    def _located(self, file: Followed) -> tuple[Sibling | None, list[Sibling]]:
        """Where an open file, or its compressed copy, now lies among the others."""
        found, identity = self._siblings.listed(), identity_of(file.stream.head)
        own = next((it for it in found if it.inode == file.stream.inode), None)
        return own or next((it for it in found if it.identity == identity), None), found

    def _check_none_between(
        self, file: Followed, own: Sibling | None, found: list[Sibling]
    ) -> None:
        was_unwatched = time.monotonic() - self._watched_at > _UNWATCHED_SECONDS
        if own is None and file.name == self._path and (was_unwatched or self._waiting(file)):
            self._note_gap(f"{self._path} was moved away or deleted, and its successor may be too")
        if own and has_hole_before(own, found):
            self._note_gap(f"{own.path} is there, but number {own.number - 1} is not")

    def _remember(self, identity: int, found: list[Sibling]) -> None:
        seen, present = [*self._seen, identity], Counter(it.identity for it in found)
        gone = [known for known in seen if known not in present]
        self._seen = [*gone[-_SPARE_IDENTITIES:], *(Counter(seen) & present).elements()]

    def _note_gap(self, cause: str) -> None:
        self.gaps += 1
        log.warning("%s. Events may be lost, and their number cannot be known.", cause)
