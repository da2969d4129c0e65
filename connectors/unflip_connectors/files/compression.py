"""The bytes of a file or of an archive's member, decompressed."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from unflip_records.errors import InputError

STDIN = "-"
MAX_UNPACKED_BYTES = 256 << 20  # of a file that has to be decompressed in memory
_SAMPLES = 64  # pieces of a large file that its checksum covers


class FilePart(NamedTuple):
    """One file to read."""

    path: str
    member: str = ""  # within the archive at `path`
    size: int = 0  # of that member

    @property
    def name(self) -> str:
        return f"{self.path}/{self.member}" if self.member else display_name(self.path)


def display_name(path: str) -> str:
    """A path as messages show it."""
    return "stdin" if path == STDIN else path


def is_pipe(path: str) -> bool:
    """Whether `path` is standard input, a named pipe or a device, which can be read only once."""
    file = Path(path)
    return path == STDIN or (file.exists() and not (file.is_file() or file.is_dir()))


def _through_arrow(codec: str, file: IO[bytes]) -> Any:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, codec))


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(_through_arrow, "zstd"),
    b"\x50\x2a\x4d\x18": partial(_through_arrow, "zstd"),  # as pzstd begins
    b"\x04\x22\x4d\x18": partial(_through_arrow, "lz4"),
}


def decompressed(file: Any) -> Any:
    """A reader with `peek`, which is `file` itself unless that is compressed."""
    magic = file.peek(8)
    opener = next((it for start, it in _DECOMPRESSORS.items() if magic.startswith(start)), None)
    return opener(file) if opener else file


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn damage that a read runs into, into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        is_damage = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError)
        if is_damage or type(error).__module__ in ("zipfile", "tarfile"):
            raise InputError(f"{name}: cannot be read to its end: {error}.") from error
        raise


def open_part(part: FilePart, stack: ExitStack) -> Any:
    """A reader with `peek`, which `stack` closes."""
    try:
        raw = stack.enter_context(io.FileIO(os.dup(0) if part.path == STDIN else part.path))
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{part.name}: {cause}.") from error
    file = io.BufferedReader(raw)  # not closed itself, as a blocked read may hold its lock
    if not part.member:
        return file
    import tarfile
    import zipfile

    with reading(part.name):
        try:
            if file.peek(2).startswith(b"PK"):
                return zipfile.ZipFile(file).open(part.member)
            archive = tarfile.open(fileobj=decompressed(file), mode="r|")  # noqa: SIM115
            return archive.extractfile(next(it for it in archive if it.name == part.member))
        except (KeyError, StopIteration) as error:
            raise InputError(f"{part.name}: no such file.") from error
        except RuntimeError as error:  # a password, or a method such as Deflate64
            obstacle = "it has a password" if "password" in str(error) else error
            raise InputError(f"{part.name}: {obstacle}. Unpack the archive first.") from error


def first_bytes(part: FilePart, size: int) -> bytes:
    """Empty for a pipe or a damaged file, whose reader will give the cause."""
    if is_pipe(part.path):
        return b""
    try:
        with ExitStack() as stack, reading(part.name):
            return bytes(decompressed(open_part(part, stack)).read(size))
    except InputError:
        return b""


def content_checksum(part: FilePart, most_bytes: int = 16 << 20) -> int:
    """A checksum of a file's length and bytes: all of them, or `most_bytes` spread over it.

    A member of an archive can only be read from its start, so its first bytes stand for it.
    """
    if part.member:
        return zlib.crc32(first_bytes(part, most_bytes), part.size)
    with reading(part.name), Path(part.path).open("rb", buffering=0) as file:
        size, piece = file.seek(0, os.SEEK_END), most_bytes // _SAMPLES
        starts = range(0, size, max(piece, size // _SAMPLES))
        checksum = size
        for start in *starts, max(size - piece, 0):
            checksum = zlib.crc32(os.pread(file.fileno(), piece, start), checksum)
        return checksum


def part_named(name: str) -> FilePart:
    """The inverse of `FilePart.name`."""
    archive = next((parent for parent in Path(name).parents if parent.is_file()), None)
    return (
        FilePart(str(archive), name.split(f"{archive.name}/", 1)[1]) if archive else FilePart(name)
    )


def seekable(part: FilePart) -> str | io.BytesIO:
    """The file's path or, if it is compressed or in an archive, its content."""
    with ExitStack() as stack, reading(part.name):
        file = open_part(part, stack)
        reader = decompressed(file)
        if reader is file and not part.member:
            return part.path
        content = io.BytesIO()
        while data := reader.read(1 << 20):
            if content.write(data) and content.tell() > MAX_UNPACKED_BYTES:
                limit = f"the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
                raise InputError(f"{part.name}: it unpacks to more than {limit}. Unpack it first.")
    content.seek(0)
    return content
