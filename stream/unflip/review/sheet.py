"""The audit queue and the inferred labels as tables for a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any

from unflip.review.context import PLAIN_NUMBER
from unflip.summary import Row

_RECORD, _REST = "record.", "more"  # the last column holds what has none of its own, as JSON
_MOST_FIELDS = 200
_PLACE = ("source", "line", "row", "partition", "offset")
# A spreadsheet would run these as a formula, or turn them into a number or a date.
_NOT_KEPT = re.compile(r"\s*[=+\-@'＝＋－＠]|[\t\r\n]|[\d.(][\d\s.,:/()eE%+-]*$")
AS_TEXT = "'"


class Sheet:
    """Rows as CSV. The first row ever written decides the columns."""

    def __init__(self, header_in_force: Callable[[bytes], bytes]) -> None:
        self._header_in_force = header_in_force
        self._columns: list[str] = []

    def lines(self, rows: list[Row]) -> bytes:
        flat = list(map(_flattened, rows))
        if not self._columns:
            names = list(flat[0])[:_MOST_FIELDS] + [_REST] * ("record" in rows[0])
            header = self._header_in_force(_as_csv([names]))
            text = header.decode("utf-8-sig", "replace").strip("\r\n")
            self._columns = [name.removeprefix(AS_TEXT) for name in next(csv.reader([text]))]
        for row in flat:
            rest = {name: it for name, it in row.items() if name not in self._columns}
            row[_REST] = rest or None
        return _as_csv([[row.get(name) for name in self._columns] for row in flat])


def _flattened(row: Row) -> Row:
    """The answer, and what it is about, come first; the place comes after the event."""
    place = {name: row[name] for name in _PLACE if name in row}
    own = {name: value for name, value in row.items() if name not in (*_PLACE, "record")}
    event = (row.get("record") or {}).items()
    return {
        "id": None,  # the first row may lack one
        **own,
        **{_RECORD + " ".join(name.splitlines()): value for name, value in event},
        **place,
    }


def _as_csv(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([map(safe_cell, row) for row in rows])
    return text.getvalue().encode(errors="replace")


def safe_cell(value: Any) -> str:
    """With an apostrophe before what a spreadsheet would run or change, such as a long id."""
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return AS_TEXT + text if _NOT_KEPT.match(text) and not PLAIN_NUMBER.fullmatch(text) else text
