"""State as one file of plain data. docs/checkpoints.md describes the format."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from unflip.state import State
from unflip_records.errors import InputError, RunError

FORMAT = 3
_MAGIC = b"unflip-checkpoint"
_DOCUMENT, _SUFFIX = "state", ".npy"
_LONGEST_HEADER = 200


class Damaged(InputError):
    """A checkpoint that is cut short, altered, or no checkpoint at all."""


def read(path: Path) -> State:
    """Read a checkpoint, upgraded to today's format. Its arrays are the caller's own."""
    try:
        with path.open("rb") as file:
            version = _checked_version(file, path)
            return _unpacked(file, version, path)
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}.") from error


def write(path: Path, state: State, *, keep_as: Path | None = None) -> None:
    """Replace `path` atomically and durably. What was there is renamed to `keep_as`."""
    unfinished = path.with_name(path.name + ".unfinished")
    try:
        with unfinished.open("w+b") as file:
            _pack(state, file)
            file.flush()
            os.fsync(file.fileno())
        if keep_as and path.exists():
            path.replace(keep_as)
        unfinished.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        unfinished.unlink(missing_ok=True)
        raise RunError(
            f"{path}: cannot be written: {error.strerror}. What was saved before is whole."
        ) from error


def _pack(state: State, file: IO[bytes]) -> None:
    """Array by array, so that a large state is never held twice."""
    arrays: dict[str, Any] = {}
    document = json.dumps(_without_arrays(state, "", arrays), default=np.generic.item).encode()
    arrays[_DOCUMENT], version = np.frombuffer(document, np.uint8), b"%d" % FORMAT
    start = file.write(_header(version, b"0" * 64))
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
    file.seek(start)
    header = _header(version, _checksum(version, file))
    file.seek(0)
    file.write(header)


def _checked_version(file: IO[bytes], path: Path) -> int:
    header = file.readline(_LONGEST_HEADER).rstrip(b"\n")
    magic, version, checksum = [*header.split(b" ", 2), b"", b""][:3]
    if magic != _MAGIC:
        raise Damaged(f"{path} is not an unflip model or checkpoint, or its start is damaged.")
    if checksum != _checksum(version, file) or not version.isdigit():
        raise Damaged(f"{path} is damaged: its checksum does not match.")
    if int(version) > FORMAT:
        raise InputError(
            f"{path} has checkpoint format {int(version)}, and this unflip reads up to format "
            f"{FORMAT}. Upgrade unflip."
        )
    return int(version)


def _unpacked(file: IO[bytes], version: int, path: Path) -> State:
    try:
        with zipfile.ZipFile(file) as archive:
            arrays = {
                name.removesuffix(_SUFFIX): npy.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        state: State = json.loads(arrays.pop(_DOCUMENT).tobytes())
        for place, array in arrays.items():
            _put(state, place.split("/")[1:], array)
        for old in range(version, FORMAT):
            state = resolve_name(f"unflip.checkpoint.format_{old}:upgraded")(state)
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise Damaged(f"{path} is damaged: {error}.") from error
    return state


def _header(version: bytes, checksum: bytes) -> bytes:
    return b"%s %s %s\n" % (_MAGIC, version, checksum)


def _checksum(version: bytes, rest: Any) -> bytes:
    return hashlib.file_digest(rest, lambda: hashlib.sha256(version)).hexdigest().encode()


def _without_arrays(state: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Each array moves to `arrays`, under the keys that lead to it."""
    if isinstance(state, np.ndarray):
        arrays[path] = state
        return None
    if isinstance(state, dict):
        return {
            key: _without_arrays(value, f"{path}/{key}", arrays) for key, value in state.items()
        }
    return state


def _put(state: State, keys: list[str], array: Any) -> None:
    for key in keys[:-1]:
        state = state[key]
    state[keys[-1]] = array
