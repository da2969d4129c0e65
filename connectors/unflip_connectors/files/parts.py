"""The files that a folder or an archive stands for, and the columns in their folders' names."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from urllib.parse import unquote

from unflip_connectors.files.compression import Part, decompressed, first_bytes, open_part, reading
from unflip_connectors.files.sheets import is_workbook
from unflip_records.errors import InputError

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


def parts_of(path: str, member: str | None) -> list[Part] | None:
    """In reading order, or None if `path` is neither a folder nor an archive."""
    if Path(path).is_dir():
        found = {name: Part(str(Path(path, name))) for name in _files_in(path)}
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


def _members(path: str) -> list[Part] | None:
    head = first_bytes(Part(path), 262)
    is_zip = head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not (is_zip or head[257:] == b"ustar") or is_workbook(Part(path), head):
        return None
    import tarfile
    import zipfile

    with ExitStack() as stack, reading(path):
        file = open_part(Part(path), stack)
        if is_zip:
            entries = zipfile.ZipFile(file).infolist()
            return [Part(path, it.filename, it.file_size) for it in entries if not it.is_dir()]
        archive = stack.enter_context(tarfile.open(fileobj=decompressed(file), mode="r|"))
        return [Part(path, it.name, it.size) for it in archive if it.isfile()]


def _plain(name: str) -> str:
    """A path without its partitions, whose values are data."""
    return "/".join(piece for piece in name.lower().split("/") if "=" not in piece)


def _natural(name: str) -> list[str | int]:
    """So that `month=9` comes before `month=10`."""
    return [int(it) if at % 2 else it for at, it in enumerate(re.split(r"([0-9]+)", name))]
