"""State as one file of plain data. docs/checkpoints.md describes the format."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from unflip.state import State
from unflip_records.errors import InputError, RunError

FORMAT = 2
_UPGRADES = {1: "unflip.checkpoint.format_1:upgraded"}  # each to the next format
_MAGIC = b"unflip-checkpoint"
_DOCUMENT = "state"


class Damaged(InputError):
    """A checkpoint that is cut short, altered, or no checkpoint at all."""


def dumps(state: State) -> bytes:
    arrays: dict[str, Any] = {}
    document = json.dumps(_without_arrays(state, "", arrays), default=np.generic.item).encode()
    archive = io.BytesIO()
    np.savez(
        archive, allow_pickle=False, **arrays, **{_DOCUMENT: np.frombuffer(document, np.uint8)}
    )
    version, payload = b"%d" % FORMAT, archive.getvalue()
    return b"%s %s %s\n" % (_MAGIC, version, _checksum(version, payload)) + payload


def loads(data: bytes, name: str) -> State:
    header, _, payload = data.partition(b"\n")
    magic, version, checksum = [*header.split(b" ", 2), b"", b""][:3]
    if magic != _MAGIC:
        raise Damaged(f"{name} is not an unflip model or checkpoint, or its start is damaged.")
    if checksum != _checksum(version, payload) or not version.isdigit():
        raise Damaged(f"{name} is damaged: its checksum does not match.")
    if int(version) > FORMAT:
        raise InputError(
            f"{name} has checkpoint format {int(version)}, and this unflip reads up to format "
            f"{FORMAT}. Upgrade unflip."
        )
    try:
        with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
            state: State = json.loads(archive[_DOCUMENT].tobytes())
            for path in set(archive.files) - {_DOCUMENT}:
                _put(state, path.split("/")[1:], archive[path])
        for old in range(int(version), FORMAT):
            state = resolve_name(_UPGRADES[old])(state)
    except (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise Damaged(f"{name} is damaged: {error}.") from error
    return state


def read(path: Path) -> State:
    try:
        return loads(path.read_bytes(), str(path))
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}.") from error


def write(path: Path, state: State, *, keep_as: Path | None = None) -> None:
    """Replace `path` atomically and durably. What was there is renamed to `keep_as`."""
    unfinished = path.with_name(path.name + ".unfinished")
    try:
        with unfinished.open("wb") as file:
            file.write(dumps(state))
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


def _checksum(version: bytes, payload: bytes) -> bytes:
    digest = hashlib.sha256(version)
    digest.update(payload)
    return digest.hexdigest().encode()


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
