"""What a file's reader does, and which one a file gets."""

import re
from dataclasses import replace
from typing import Any, Protocol

from unflip_connectors.files.compression import FilePart, first_bytes, is_pipe
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.sheets import is_workbook, sheet_as_csv
from unflip_connectors.files.streams import ByteStream
from unflip_connectors.files.text import TextFile
from unflip_records.arrays import Ints
from unflip_records.blocks import Position
from unflip_records.errors import InputError
from unflip_records.records import Records

# By their first bytes: the kinds in `batches`, and Parquet, which has a reader of its own.
_BINARY = {
    "parquet": rb"PAR1(?![,;\t|])",
    "arrow_file": rb"ARROW1\0",
    "arrow_stream": rb"\xff{4}",
    "old_feather": rb"FEA1\0",
    "orc": rb"ORC.{0,250}[\0-\x08]",
    "avro": rb"Obj\x01",
}
_NOT_UNPACKED = ".snappy", ".deflate", ".lzo", ".br", ".7z", ".rar"


class Piece(Protocol):
    """Records that are counted, but not parsed."""

    undecodable: tuple[int, ...]  # known once they are

    def __len__(self) -> int: ...
    def raw(self, row: int) -> str: ...
    def places(self) -> dict[str, Ints]: ...


class File(Protocol):
    """The reader of one file or folder."""

    @property
    def name(self) -> str:
        """Of the file that the last piece came from."""

    def position(self) -> Position: ...

    def seek(self, position: Position, stop: Position | None) -> bool:
        """Go to `position`, and say whether this is the file that it was taken in."""

    def take(self, limit: int) -> Piece | None:
        """At most `limit` records: none while there is nothing new, and None at the end."""

    def parse(self, piece: Any, /) -> Records:
        """The records of the piece just taken. It may shorten the piece, to bound its memory."""

    def share_read(self) -> float: ...
    def close(self) -> None: ...


def open_file(part: FilePart, options: FileOptions) -> File:
    """The reader for a file, chosen by its first bytes and else by its name."""
    head = first_bytes(part, 256)
    kind = next((kind for kind, start in _BINARY.items() if re.match(start, head, re.S)), None)
    if options.format == "parquet" or (head and part.name.lower().endswith(".parquet")):
        kind = "parquet"
    if kind:
        options.warn_if_unused(part.name)
    if kind == "parquet":
        if is_pipe(part.path):
            raise InputError(f"{part.name}: Parquet cannot be piped or followed.")
        from unflip_connectors.files.parquet import ParquetFile

        return ParquetFile(part)
    if kind:
        from unflip_connectors.files import batches

        return batches.BatchFile(part, batches.BATCH_READERS[kind])
    if part.name.lower().endswith(_NOT_UNPACKED):
        raise InputError(
            f"{part.name}: this compression is not read. Unpack it, or use gzip or zstd."
        )
    if is_workbook(part, head):
        stream = ByteStream(part, "utf-8", sheet_as_csv(part, options))
        return TextFile(stream, replace(options, format="csv", delimiter=","))
    return TextFile(ByteStream(part, options.encoding), options)
