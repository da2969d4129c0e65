"""A spreadsheet's sheet as CSV, so that it is read by the same rules."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from unflip_connectors.files import workbook
from unflip_connectors.files.compression import MAX_UNPACKED_BYTES, FilePart, reading, seekable
from unflip_connectors.files.options import FileOptions
from unflip_records.errors import InputError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_workbook(part: FilePart, head: bytes) -> bool:
    """Whether the file that starts with `head` is a spreadsheet."""
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(_OLD_EXCEL)
    with reading(part.name), zipfile.ZipFile(seekable(part)) as archive:
        return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def sheet_as_csv(part: FilePart, options: FileOptions) -> bytes:
    """The sheet that --member names, else the only one in use, else the only one with the label."""
    file = seekable(part)
    too_large = InputError(
        f"{part.name}: it is past the limit of {MAX_UNPACKED_BYTES >> 20} MiB unpacked, or of "
        f"{workbook.MAX_MEMORY_BYTES >> 20} MiB of memory to open it. Clear any stray cells, or "
        "save it as CSV."
    )
    with reading(part.name):
        entries = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        size = Path(file).stat().st_size if isinstance(file, str) else 0
        if max(size, sum(entry.file_size for entry in entries)) > MAX_UNPACKED_BYTES:
            raise too_large
        content = Path(file).read_bytes() if isinstance(file, str) else file.getvalue()
    arguments = None if part.member else options.member, options.label, MAX_UNPACKED_BYTES
    command = sys.executable, "-P", workbook.__file__, json.dumps(arguments)
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    if done.returncode < 0 or done.returncode == workbook.TOO_LARGE:
        raise too_large
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        unsound = "not a sound spreadsheet: " * (done.returncode != workbook.REFUSED)
        raise InputError(f"{part.name}: {unsound}{cause}")
    return done.stdout
