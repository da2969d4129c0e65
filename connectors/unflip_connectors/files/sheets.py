"""A spreadsheet's sheet as CSV, so that it is read by the same rules."""

import csv
import io
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from unflip_connectors.files.compression import (
    MAX_UNPACKED_BYTES,
    Part,
    reading,
    seekable,
)
from unflip_connectors.files.options import FileOptions
from unflip_records.arrays import Ints
from unflip_records.errors import InputError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MAX_CELLS = 8_000_000  # from the first to the last one in use, which are all held in memory
_TITLE_ROWS = 50
_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')
_STRING_END = re.compile(rb"</(?:\w+:)?si>")
_SHARED = re.compile(rb't="s"[^<>]*>\s*<(?:\w+:)?v>(\d{1,9})')


def is_workbook(part: Part, head: bytes) -> bool:
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(_OLD_EXCEL)
    import zipfile

    with reading(part.name), zipfile.ZipFile(seekable(part)) as archive:
        return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def sheet_as_csv(part: Part, options: FileOptions) -> bytes:
    """The sheet that --member names, else the only one in use, else the only one with the label."""
    from python_calamine import CalamineError, load_workbook

    file = seekable(part)
    _check_size(part.name, file)
    if not isinstance(file, str):
        file.seek(0)
    try:
        with open(file, "rb") if isinstance(file, str) else file as content:  # noqa: PTH123
            book = load_workbook(content)  # by its content, whatever its name
        names = book.sheet_names
        chosen = [name for name in names if name == options.member]
        if options.member is None or part.member:
            tops = {it: book.get_sheet_by_name(it).to_python(nrows=_TITLE_ROWS) for it in names}
            used = [name for name in names if tops[name]] or names[:1]
            chosen = [name for name in used if _has(tops[name], options.label)] or used
        if len(chosen) != 1:
            sheets = ", ".join(map(repr, names))
            raise InputError(f"{part.name} has the sheets {sheets}. Name one with --member.")
        return _as_csv(part.name, book.get_sheet_by_name(chosen[0]))
    except CalamineError as error:
        raise InputError(f"{part.name}: not a sound spreadsheet: {error}.") from error


def _has(rows: Iterable[list[Any]], label: str) -> bool:
    return any(str(cell).strip().casefold() == label.casefold() for row in rows for cell in row)


def _as_csv(name: str, sheet: Any) -> bytes:
    """Each line is the row of the same number, unless a cell holds a line break."""
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", "replace", newline="", write_through=True)
    writer = csv.writer(text, lineterminator="\n")
    for row in sheet.iter_rows() if sheet.height else ():
        writer.writerow([repr(it).removesuffix(".0") if type(it) is float else it for it in row])
        if content.tell() > MAX_UNPACKED_BYTES:  # many cells may share one long string
            raise _too_large(name)
    return content.getvalue()


def _check_size(name: str, file: str | io.BytesIO) -> None:
    """Before the library allocates, as it would end the process if it could not."""
    import zipfile

    if not zipfile.is_zipfile(file):
        return
    with reading(name), zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _too_large(name)
        shared = [it for it in archive.namelist() if it.lower().endswith("sharedstrings.xml")]
        ends = _STRING_END.finditer(archive.read(shared[0]) if shared else b"")
        lengths = np.diff(np.fromiter((found.end() for found in ends), np.int64), prepend=0)
        for entry in archive.infolist():
            with archive.open(entry) as member:  # which fails if it is longer than it claims
                _check_sheet(name, member, np.append(lengths, 0))


def _check_sheet(name: str, member: IO[bytes], lengths: Ints) -> None:
    """The library holds each cell up to the last, with a copy of its string of these `lengths`."""
    columns, rows, text = {b"A"}, 0, 0
    while data := member.read(1 << 20):
        found = _CELL.findall(data)
        columns.update(column for column, _ in found)
        rows = max([rows, *(int(row) for _, row in found)])
        text += lengths.take(list(map(int, _SHARED.findall(data))), mode="clip").sum()
    last = max(columns, key=lambda column: (len(column), column))
    if rows * sum((letter - 64) * 26**at for at, letter in enumerate(last[::-1])) > _MAX_CELLS:
        raise InputError(
            f"{name}: a sheet reaches to {last.decode()}{rows}, past the limit of "
            f"{_MAX_CELLS:,} cells. Clear the stray cells, or save it as CSV."
        )
    if text > MAX_UNPACKED_BYTES:
        raise _too_large(name)


def _too_large(name: str) -> InputError:
    limit = f"the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
    return InputError(f"{name}: it unpacks to more than {limit}. Save it as CSV.")
