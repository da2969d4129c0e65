"""The one rule for what an output may replace.

Nothing that the job reads, and nothing that belongs to a state folder, is ever an output. Another
existing file is replaced only if its content shows it to be an untouched output of the same kind,
or with --overwrite.
"""

import fcntl
import gzip
import json
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import Enum, auto
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from unflip.checkpoint.folder import NEWEST, PREVIOUS
from unflip.options.declaring import mention
from unflip_records.errors import InputError

STANDARD_STREAM = "-"
_STATE_FILE = re.compile(r"checkpoint(\.(previous|damaged|unfinished))?|lock|kept|undone")
_REVIEW_FILES = "answers.jsonl", "review.secret"
_STATE_REJECTS = "rejects.jsonl"
_OWNER = "user.unflip.state"  # an extended attribute: the state folder whose run writes the file
_SAMPLED_ROWS = 100
_HEAD_BYTES = 4096
_LONGEST_LINE = 64 << 20
_QUOTED = re.compile(r'"([^"]*)"')
_FIRST_KEYS = '{"id":', '{"source":', '{"prediction":', '{"label":'
_EVERY_OUTPUT = r"id|source|line|row|partition|offset|more|record(\..*)?"
_PREDICTED = "prediction|probability|class|probabilities|scores"


class _Signature(NamedTuple):
    """The columns by which an output of rows is known."""

    required: list[set[str]]  # it has all of one of these
    others: str  # a pattern. No further column holds a value
    is_reviewed: bool = False  # people write in it, so every row is looked at


_SIGNATURES = {
    "predictions": _Signature(
        [
            {"prediction", "probability", "class"},
            {"prediction", "probabilities"},
            {"prediction", "scores"},
        ],
        "score|base|reasons|rest|action|chance",
    ),
    "rejects": _Signature([{"reason", "detail", "record"}], ""),
    "inferred": _Signature([{"label", "confidence", "calibrated", "event"}], ""),
    "suspects": _Signature(
        [{"event", "label", "correction", "doubt"}],
        f"correction_class|seen|noise|similar|{_PREDICTED}",
        is_reviewed=True,
    ),
    "cleaned": _Signature([{"cleaned_label", "confidence", "origin"}], "(?s:.*)"),
    "audit_queue": _Signature([{"event", "label", "chance"}], _PREDICTED, is_reviewed=True),
    "simulate": _Signature([{"id", "x1", "x2"}], r"x\d+|(label|votes)(\..+)?|labeller|true_label"),
}
_BEGINNINGS = {
    "save": re.compile(rb"unflip-checkpoint "),
    "report": re.compile(rb"<!doctype html>.*<title>unflip\b", re.S),
}


class _Content(Enum):
    """What an existing file holds."""

    OUTPUT = auto()  # or nothing at all
    EDITED = auto()  # an output, in which someone has written
    FOREIGN = auto()


class ExistingFile(Enum):
    """What a job does with the file that it finds in an output's place."""

    REPLACE = auto()
    CUT_BACK = auto()  # to its length at the checkpoint
    APPEND = auto()


class OverwriteGuard:
    """Admits a job's outputs one by one, before any is opened, or raises InputError.

    An output's `kind` is the name of its option, or "simulate".
    """

    def __init__(
        self, inputs: Iterable[str | Path] = (), state: Path | None = None, overwrite: bool = False
    ) -> None:
        """`inputs` are the files and folders that the job reads, with "-" for standard input."""
        self._state, self._overwrite = state and state.resolve(), overwrite
        self._folders: list[Path] = []
        self._taken: dict[object, str] = {}
        for address in map(str, inputs):
            if address != STANDARD_STREAM and Path(address).is_dir():
                self._folders.append(Path(address).resolve())
            elif identity := _identity(address, descriptor=0):
                self._taken[identity] = "an input"
        if state:
            self._check_not_read(f"{mention('state')} {state}", state)

    def admit(self, kind: str, address: str) -> None:
        """Check an output that a new job will replace."""
        if self._needs_a_look(kind, address):
            self._permit(kind, address, self._objection(kind, Path(address)))

    def admit_resumed(self, kind: str, address: str, intact: int | None) -> ExistingFile:
        """Check an output of a resumed run. `intact` bytes of it are as the checkpoint has them."""
        if not self._needs_a_look(kind, address):
            return ExistingFile.CUT_BACK
        path = Path(address)
        content = _content(kind, path, intact or 0)
        if _head(path).startswith(b"{") and table_format(address):
            objection = "it holds JSON lines, and that name now gets a table"
        elif not intact and (content is _Content.FOREIGN or self._other_run(path)):
            objection = self._objection(kind, path) or ""
        else:
            return ExistingFile.CUT_BACK if content is _Content.OUTPUT else ExistingFile.APPEND
        self._permit(kind, address, objection)
        return ExistingFile.REPLACE

    def record_owner(self, address: str) -> None:
        """Note on an opened output which state folder, if any, counts on its content."""
        with suppress(OSError, AttributeError):  # not every system has extended attributes
            if address != STANDARD_STREAM:
                os.setxattr(address, _OWNER, os.fsencode(self._state or ""))

    def _needs_a_look(self, kind: str, address: str) -> bool:
        """Refuse what no flag allows. Say whether a file with content is in the way."""
        where, path = _named(kind, address), Path(address)
        is_stream = address in (STANDARD_STREAM, "/dev/stdout", "/dev/stderr")
        is_stream |= path.exists() and not (path.is_file() or path.is_dir())
        if (is_stream and kind == "save") or (address == STANDARD_STREAM and kind == "report"):
            raise InputError(f"{where}: give the name of a file.")
        if kind in _BEGINNINGS and table_format(address):
            raise InputError(f"{where}: that is the name of a table, and this output is none.")
        if not is_stream:
            self._check_not_of_state(kind, where, path.resolve())
        identity = _identity(address, descriptor=1) or address
        if identity in self._taken and address != os.devnull:
            raise InputError(f"{where}: that is also {self._taken[identity]}.")
        self._taken[identity] = mention(kind)
        if is_stream:
            return False
        self._check_not_read(where, path)
        _check_writable(where, path, self._state, is_renamed=kind == "save")
        return path.exists() and path.stat().st_size > 0

    def _check_not_read(self, where: str, path: Path) -> None:
        for folder in self._folders:
            is_model = _is_state_folder(folder)  # only its own files are read
            linked = _state_files(folder) if is_model else folder.rglob("*")
            is_inside = not is_model and path.resolve().is_relative_to(folder)
            if is_inside or (path.is_file() and _is_among(path, linked)):
                raise InputError(f"{where}: that is inside a folder that is read, {folder}.")

    def _check_not_of_state(self, kind: str, where: str, path: Path) -> None:
        for inner, folder in zip([path, *path.parents], path.parents, strict=False):
            is_own = folder == self._state
            is_rejects = inner.name == _STATE_REJECTS and not (is_own and kind == "rejects")
            is_reserved = (
                is_rejects or inner.name in _REVIEW_FILES or _STATE_FILE.fullmatch(inner.name)
            )
            if is_reserved and (is_own or _is_state_folder(folder)):
                raise InputError(f"{where}: that belongs to the state folder {folder}.")
        if self._state and path.is_file() and _is_among(path, _state_files(self._state)):
            raise InputError(f"{where}: that belongs to the state folder {self._state}.")

    def _objection(self, kind: str, path: Path) -> str | None:
        content = _content(kind, path)
        if content is _Content.FOREIGN:
            return "that file exists, and is not an earlier output of this kind"
        if content is _Content.EDITED:
            return "someone has filled in or added to that file"
        if owner := self._other_run(path):
            return f"the run in {owner} wrote that file, and goes on with it when it resumes"
        return None

    def _permit(self, kind: str, address: str, objection: str | None) -> None:
        if objection and not self._overwrite:
            raise InputError(
                f"{_named(kind, address)}: {objection}. "
                f"Choose another name, or replace it with {mention('overwrite')}."
            )

    def _other_run(self, path: Path) -> Path | None:
        """The state folder of another run that wrote this file, if it can still resume."""
        with suppress(OSError, AttributeError):
            owner = Path(os.fsdecode(os.getxattr(path, _OWNER)))
            is_own = self._state in (owner, path.resolve().parent)
            if owner.is_absolute() and not is_own and _is_state_folder(owner):
                return owner
        return None


def check_model_path(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Apply the rule to a model that a Python caller saves."""
    try:
        OverwriteGuard(overwrite=overwrite).admit("save", os.fspath(path))
    except InputError as error:
        message = str(error).removeprefix(f"{mention('save')} ")
        raise InputError(message.replace(mention("overwrite"), "overwrite=True")) from None


def table_format(address: str) -> str | None:
    """The kind of table that an output's name asks for: csv, tsv or parquet. Else None."""
    suffix = Path(address.lower().removesuffix(".gz")).suffix[1:]
    return suffix if suffix in ("csv", "tsv", "parquet") and "://" not in address else None


def _named(kind: str, address: str) -> str:
    return address if kind == "simulate" else f"{mention(kind)} {address}"


def _identity(address: str, descriptor: int) -> object:
    """What is equal for all the names of one file. None for a pipe or a device."""
    try:
        found = os.fstat(descriptor) if address == STANDARD_STREAM else Path(address).stat()
    except OSError:
        return Path(address).resolve()
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return any(other.is_file() and other.samefile(path) for other in others)


def _is_state_folder(folder: Path) -> bool:
    checkpoints = folder / NEWEST, folder / PREVIOUS
    return (folder / "lock").is_file() and any(map(Path.is_file, checkpoints))


def _state_files(folder: Path) -> Iterator[Path]:
    for entry in folder.glob("*"):
        if _STATE_FILE.fullmatch(entry.name):
            yield from (entry, *entry.glob("*"))


def _check_writable(where: str, path: Path, state: Path | None, *, is_renamed: bool) -> None:
    """A file that is written only at the end should not fail only then."""
    if path.is_dir():
        raise InputError(f"{where}: that is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        if path.parent.resolve() != state:
            raise InputError(f"{where}: there is no folder {path.parent}.")
    elif not os.access(path if path.exists() and not is_renamed else path.parent, os.W_OK):
        raise InputError(f"{where}: cannot be written: Permission denied.")
    with suppress(OSError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{where}: another unflip job is writing that file.") from None


def _content(kind: str, path: Path, intact: int = 0) -> _Content:
    """What a file holds past its first `intact` bytes, which are known to be this output."""
    if kind in _BEGINNINGS:
        return _Content.OUTPUT if _BEGINNINGS[kind].match(_head(path)) else _Content.FOREIGN
    required, others, is_reviewed = _SIGNATURES[kind]
    if intact and not is_reviewed:
        return _Content.OUTPUT
    is_own = re.compile("|".join([_EVERY_OUTPUT, others, *chain(*required)])).fullmatch
    try:
        with ExitStack() as stack:
            rows = islice(_rows(path, intact, stack), None if is_reviewed else _SAMPLED_ROWS)
            for number, row in enumerate(rows):
                if not any(names <= row.keys() for names in required):
                    return _Content.EDITED if number else _Content.FOREIGN
                if kind == "simulate" and not _is_simulated(row, is_first=not number):
                    return _Content.FOREIGN
                if any(value not in (None, "") and not is_own(key) for key, value in row.items()):
                    return _Content.EDITED if is_reviewed else _Content.FOREIGN
    except EOFError:
        pass  # a compressed file whose last write was cut short
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, zlib.error):
        return _Content.FOREIGN
    return _Content.OUTPUT


def _is_simulated(row: dict[str, Any], *, is_first: bool) -> bool:
    """Columns named x1, x2 are common, so the values must look simulated too."""
    values = [float(value) for key, value in row.items() if key.startswith("x")]
    is_rounded = all(round(value, 4) == value for value in values)
    return is_rounded and "true_label" in row and (not is_first or str(row["id"]) == "1")


def _opened(path: Path, start: int, stack: ExitStack) -> BufferedIOBase:
    file = stack.enter_context(path.open("rb"))
    file.seek(start)  # each write to a compressed output is a gzip member of its own
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _head(path: Path) -> bytes:
    with suppress(OSError, EOFError, zlib.error), ExitStack() as stack:
        return _opened(path, 0, stack).read1(_HEAD_BYTES)
    return b""


def _rows(path: Path, start: int, stack: ExitStack) -> Iterator[dict[str, Any]]:
    """The rows of JSON lines, CSV or Parquet from byte `start` on, whatever the file's name."""
    head = _head(path)
    lines = _lines(_opened(path, start, stack))
    if head.startswith(b"PAR1"):
        from pyarrow import parquet

        for batch in parquet.ParquetFile(_opened(path, 0, stack)).iter_batches(_SAMPLED_ROWS):
            yield from batch.to_pylist()
    elif head.startswith(b"{"):
        yield from (json.loads(line) for line in lines if not _is_torn(line))
    else:
        delimiter = "\t" if head.startswith(b"id\t") else ","
        names = next(_cells(_lines(_opened(path, 0, stack)), delimiter), [])
        rows = islice(_cells(lines, delimiter), 0 if start else 1, None)
        first = next(rows, [""] * len(names))
        for cells in chain([first], rows):
            past = "".join(cells[len(names) :])  # typed beside the table
            yield {**dict.fromkeys(names), **dict(zip(names, cells, strict=False)), "?": past}


def _lines(file: BufferedIOBase) -> Iterator[str]:
    return (
        line.decode("utf-8-sig", "replace")
        for line in iter(lambda: file.readline(_LONGEST_LINE), b"")
    )


def _is_torn(line: str) -> bool:
    """Whether a crash or a full disk ended this line of an output early."""
    is_begun = any(start[: len(line)] == line[: len(start)] for start in _FIRST_KEYS)
    return is_begun and not line.endswith("\n") and line.count("{") > line.count("}")


def _cells(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Each row's cells, less any delimiters within them. `csv` would refuse a long cell."""
    for line in lines:
        row, quotes = [line], line.count('"')
        while quotes % 2 and len(row) < _LONGEST_LINE >> 10 and (more := next(lines, "")):
            row.append(more)
            quotes += more.count('"')
        text = _QUOTED.sub(lambda cell: cell[1].replace(delimiter, " "), "".join(row))
        yield text.rstrip("\r\n").split(delimiter)
