"""The files of a folder or an archive, read as one."""

import os
from collections import deque
from typing import Any

from unflip_connectors.files.compression import Part
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.readers import Piece, open_file
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Records


class Folder:
    """A position names the parts that are done, so a resume finds new ones wherever they sort."""

    def __init__(self, address: str, parts: list[Part], options: FileOptions) -> None:
        self._address, self._options = address, options
        self._parts = {os.path.relpath(part.name, address): part for part in parts}
        self._part, *others = self._parts
        self._waiting = deque(others)
        self._done: list[str] = []  # replaced and never changed, as positions share it
        self._stop: Position | None = None
        self._file = open_file(parts[0], options)

    @property
    def name(self) -> str:
        return self._file.name

    def position(self) -> Position:
        return {"part": self._part, "done": self._done, **self._file.position()}

    def seek(self, position: Position, stop: Position | None) -> bool:
        if "part" not in position:
            return False
        part, self._done, self._stop = position["part"], position["done"], stop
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


def changed(name: str) -> InputError:
    return InputError(
        f"{name} is not the file that was read before: it is shorter, or starts otherwise. "
        "Put that file back, or use a new --state folder."
    )
