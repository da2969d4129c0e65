"""The review page's answers on disk."""

import json
import os
import threading
from pathlib import Path

from unflip.summary import Row
from unflip_records.errors import InputError

LOG = "answers.jsonl"


class AnswerLog:
    """A state folder's answers as JSON lines. It only grows, and no rollback touches it.

    A checkpoint notes how many lines it has taken in, so each counts once.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._lock = folder / LOG, threading.Lock()
        text = self.path.read_bytes() if self.path.exists() else b""
        # A last line without its end was cut short by a crash, and was never acknowledged.
        self._bytes = text.rfind(b"\n") + 1
        lines = enumerate(text[: self._bytes].split(b"\n"), 1)
        self.lines: list[Row] = [self._read(line, number) for number, line in lines if line.strip()]

    def _read(self, line: bytes, number: int) -> Row:
        try:
            row: Row = json.loads(line)
            if {"id", "chance", "reviewer"} <= row.keys():
                return row
        except (ValueError, AttributeError):
            pass
        raise InputError(f"{self.path} line {number} is no answer. Mend or remove that line.")

    def append(self, row: Row) -> None:
        """Return only once the line is on disk. After an OSError it counts as never written."""
        line = json.dumps(row, allow_nan=False).encode() + b"\n"
        with self._lock:
            with self.path.open("ab") as file:
                file.truncate(self._bytes)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            if not self._bytes:  # the file's name must last too
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
            self._bytes += len(line)
            self.lines.append(row)
