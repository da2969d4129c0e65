"""How each field is read, in the words of the summary."""

import numpy as np
from numpy.typing import NDArray

from unflip.features.kinds import PROBATION, Kind
from unflip.features.times import DAYS
from unflip.schema import Roles

MAX_LISTED = 200
_SCARCELY_REPEATED = 0.03
_LEFT_OUT = "left out; --numeric, --categorical or --text makes it a feature"
_NOTES = {
    Kind.UNIQUE: ("id", f"looks like an id, so it is {_LEFT_OUT}"),
    Kind.COUNTER: ("id", f"counts the rows, so it is {_LEFT_OUT}"),
    Kind.TIMESTAMP: ("timestamp", f"looks like a timestamp, so it is {_LEFT_OUT}"),
}


def described(names: list[str], rows: NDArray[np.void], roles: Roles) -> dict[str, dict[str, str]]:
    """Those with a note come first if not all can be listed."""
    mixed = (rows["numbers"] > 0) & (rows["strings"] > 0)
    notable = mixed | (rows["kind"] != Kind.OPEN)
    listed = np.sort(np.argsort(~notable, kind="stable")[:MAX_LISTED]).tolist()
    return {names[at]: _described(rows[at], roles.of(names[at])) for at in listed}


def _described(row: np.void, role: str | None) -> dict[str, str]:
    kind, numbers, strings = Kind(row["kind"]), int(row["numbers"]), int(row["strings"])
    early_repeats = row["repeats"] / max(min(numbers + strings, PROBATION), 1)
    if kind == Kind.RESERVED or role == "time":
        return {"read_as": "ignored" if role in ("ignore", None) else str(role)}
    if kind == Kind.TIMESTAMP and row["clock"]:
        return (
            _both("category", "timestamp")
            if 2 * row["strays"] > numbers + strings
            else {"read_as": "timestamp"}
        )
    if kind in _NOTES:
        return dict(zip(("read_as", "note"), _NOTES[kind], strict=True))
    if row["clock"]:
        return (
            _both("number", "timestamp") if row["clock"] == DAYS else _both("timestamp", "number")
        )
    if row["coded"] and not strings:
        is_code = kind == Kind.REPEATED_ID or early_repeats > 0.5
        return _both("category", "number") if is_code else _both("number", "category")
    if kind == Kind.TEXT or (kind == Kind.PROSE and strings > numbers):
        is_short_list = kind == Kind.PROSE and early_repeats > 0.5 and not row["plain"]
        return _both("text", "category") if is_short_list else {"read_as": "text"}
    if kind == Kind.NUMBER or (kind in (Kind.OPEN, Kind.PROSE) and numbers >= strings):
        fate = (
            "missing"
            if kind == Kind.NUMBER
            else "categories; --numeric or --categorical settles it"
        )
        note = f"has {strings:,} values that are not numbers, read as {fate}"
        return {"read_as": "number", "note": note} if strings else {"read_as": "number"}
    if kind == Kind.OPEN and strings > 200 and early_repeats < _SCARCELY_REPEATED:
        note = "has values that hardly ever repeat, so as a category it teaches little"
        return {
            "read_as": "category",
            "note": f"{note}; strip any units from numbers, or use --text",
        }
    return {"read_as": "category"}


def _both(first: str, second: str) -> dict[str, str]:
    return {"read_as": first, "also": second}
