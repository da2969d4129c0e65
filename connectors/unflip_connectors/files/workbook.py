"""A program that prints one sheet of the workbook on its standard input as CSV.

The spreadsheet library holds a sheet whole, and aborts its process when memory runs out. A file of
a few hundred bytes can ask for gigabytes, so `sheets` runs this apart, under a memory cap. It
imports nothing of unflip, so that it starts at once.
"""

import csv
import json
import resource
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

MAX_MEMORY_BYTES = 768 << 20
MAX_CELLS = 8_000_000  # from the first to the last one in use
REFUSED, TOO_LARGE = 2, 3  # exit statuses. A refusal gives its cause on standard error
_TITLE_ROWS = 50


def main(sheet_name: str | None, label: str, max_bytes: int) -> None:
    """Print the sheet of that name, else the only one in use, else the only one with the label."""
    from python_calamine import CalamineError, load_workbook

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower cap is in force
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        book = load_workbook(sys.stdin.buffer)  # by its content, whatever its name
        names = book.sheet_names
        chosen = [name for name in names if name == sheet_name]
        if sheet_name is None:
            tops = {it: _sheet(book, it).to_python(nrows=_TITLE_ROWS) for it in names}
            used = [name for name in names if tops[name]] or names[:1]
            chosen = [name for name in used if _has(tops[name], label)] or used
        if len(chosen) != 1:
            _refuse(f"it has the sheets {', '.join(map(repr, names))}. Name one with --member.")
        _print(_sheet(book, chosen[0]), max_bytes)
    except CalamineError as error:  # the library gives no type to a sheet that is too large
        _refuse(
            f"the spreadsheet is damaged, or past the limit of {MAX_CELLS:,} cells ({error}). "
            "Clear any stray cells, or save it as CSV."
        )
    except MemoryError:
        sys.exit(TOO_LARGE)


def _sheet(book: Any, name: str) -> Any:
    sheet = book.get_sheet_by_name(name)
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    if rows * columns > MAX_CELLS:
        _refuse(
            f"the sheet {name!r} reaches to row {rows:,} and column {columns:,}, past the limit of "
            f"{MAX_CELLS:,} cells. Clear the stray cells, or save it as CSV."
        )
    return sheet


def _has(rows: Iterable[list[Any]], label: str) -> bool:
    return any(str(cell).strip().casefold() == label.casefold() for row in rows for cell in row)


def _print(sheet: Any, max_bytes: int) -> None:
    """Each line is the row of the same number, unless a cell holds a line break."""
    with open(1, "w", encoding="utf-8", errors="replace", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        for row in sheet.iter_rows() if sheet.height else ():
            cells = [repr(it).removesuffix(".0") if type(it) is float else it for it in row]
            if (max_bytes := max_bytes - writer.writerow(cells)) < 0:
                sys.exit(TOO_LARGE)


def _refuse(cause: str) -> NoReturn:
    print(cause, file=sys.stderr)
    sys.exit(REFUSED)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
