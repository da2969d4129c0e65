"""Whole records of a text file that are not parsed yet."""

from dataclasses import dataclass

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.json_lines import is_utf8
from unflip_records.limits import MAX_RECORD_BYTES
from unflip_records.records import starts_of

SHOWN_BYTES = 1 << 16  # of an overlong line, in the rejects file
_REPLACEMENT = "\ufffd".encode()


@dataclass
class Lines:
    """Spans of some UTF-8 bytes, each with its line number."""

    data: bytes
    begins: Ints
    ends: Ints
    numbers: Ints
    is_overlong: bool = False  # then `data` is only the start of one record
    undecodable: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.begins)

    def raw(self, row: int) -> str:
        begin, end = self.begins[row], self.ends[row]
        end = end if end - begin <= MAX_RECORD_BYTES else begin + SHOWN_BYTES
        return self.data[begin:end].decode(errors="replace")

    def places(self) -> dict[str, Ints]:
        return {"line": self.numbers}

    def mended(self, *, is_recoded: bool) -> tuple[bytes, Ints, Ints]:
        """The data and its spans. Stray bytes are replaced, and their records noted."""
        data = self.data
        if is_utf8(data) and not (is_recoded and _REPLACEMENT in data):
            return data, self.begins, self.ends
        given = [data[begin:end] for begin, end in zip(self.begins, self.ends, strict=True)]
        rows = [row.decode(errors="replace").encode() for row in given]
        self.undecodable = tuple(
            at
            for at, row in enumerate(rows)
            if _REPLACEMENT in row and (is_recoded or row != given[at])
        )
        starts = starts_of([len(row) + 1 for row in rows])
        return b"\n".join(rows), starts[:-1], starts[1:] - 1


def no_lines() -> Lines:
    none = np.empty(0, np.int64)
    return Lines(b"", none, none, none)
