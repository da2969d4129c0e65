"""The table of fields met so far."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from unflip.features.hashing import field_key
from unflip.features.kinds import (
    FIELD,
    FIRST_UNUSED,
    NOT_DENSE,
    RECENT_VALUES,
    Kind,
    declared_kind,
    first_kind,
)
from unflip.features.roles import Roles, folded
from unflip.state import State, grown
from unflip_records.arrays import Flags, Ints
from unflip_records.distinct import distinct
from unflip_records.records import LIST_SUFFIX, Records
from unflip_records.values import MISSING_SPELLINGS

MAX_FIELDS = 8192  # later ones are still features, but nothing is guessed about them
MAX_LISTED = 200  # in a summary
_UNLISTED = -1
_LEFT_OUT = "left out; name it in --numeric or --categorical to use it"
_NOTES = {
    Kind.UNIQUE: ("id", f"looks like an id, so it is {_LEFT_OUT}"),
    Kind.COUNTER: ("id", f"counts the rows, so it is {_LEFT_OUT}"),
    Kind.TIMESTAMP: ("timestamp", f"looks like a timestamp, so it is {_LEFT_OUT}"),
}


class BlockFields(NamedTuple):
    """A copy of the table's rows for the fields of one block."""

    rows: NDArray[np.void]
    places: Ints  # of each in the table, or _UNLISTED


class FieldTable:
    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.names: list[str] = []
        self.rows = np.zeros(0, FIELD)
        self.recent = np.zeros(RECENT_VALUES, np.int32)
        self._index: dict[str, int] = {}
        self._by_folded: dict[str, int] = {}

    def look_up(self, records: Records, *, learn: bool) -> BlockFields:
        """The fields of a block. When learning, one that has its first value here is listed."""
        index = np.array([self._find(name, records) for name in records.fields], np.int64)
        rows = np.zeros(len(index), FIELD)
        listed = index != _UNLISTED
        rows[listed] = self.rows[index[listed]]
        if listed.all():
            return BlockFields(rows, index)
        rows["column"][~listed] = NOT_DENSE
        for field, cell in self._first_values(records, ~listed):
            name, number = records.fields[field], float(records.cells.number[cell])
            kind = declared_kind(self.roles.of(name))
            if len(self.names) == MAX_FIELDS and kind == Kind.UNSEEN:
                kind = Kind.OPEN
            kind = kind or first_kind(name, records.spelling(cell), number, guess=self.roles.guess)
            # Two names that differ only in case keep apart, and one alone is the same in any case.
            key = field_key(f"={name}" if folded(name) in self._by_folded else folded(name))
            rows[field] = (key, kind, NOT_DENSE, 0, 0, 0, 0, 0, 0.0, LIST_SUFFIX in name)
            if learn and len(self.names) < MAX_FIELDS:
                index[field] = self._append(name, rows[field])
        return BlockFields(rows, index)

    def store(self, fields: BlockFields) -> None:
        listed = fields.places != _UNLISTED
        self.rows[fields.places[listed]] = fields.rows[listed]

    def knows_any(self, records: Records) -> bool:
        """Whether any field of `records` is one of the features met so far."""
        found = (self._find(name, records) for name in records.fields)
        return any(at != _UNLISTED and self.rows["kind"][at] < FIRST_UNUSED for at in found)

    def is_settled(self, name: str, is_number: bool) -> bool:
        """Whether one more such value in this field would be a feature, and evidence of nothing."""
        if name not in self._index:
            return False
        row = self.rows[self._index[name]]
        if is_number:
            return row["kind"] in (Kind.OPEN, Kind.NUMBER)
        repeats = row["kind"] == Kind.OPEN and row["repeats"] and not row["numbers"]
        return bool(repeats or row["kind"] in (Kind.CATEGORY, Kind.REPEATED_ID))

    def _find(self, name: str, records: Records) -> int:
        index = self._index.get(name, _UNLISTED)
        if index == _UNLISTED and records.tabular:  # another file may write its header otherwise
            index = self._by_folded.get(folded(name), _UNLISTED)
            if index != _UNLISTED and self.names[index] in records.fields:
                return _UNLISTED
        return index

    def _append(self, name: str, row: np.void) -> int:
        index = len(self.names)
        self.rows = grown(self.rows, index + 1)
        self.rows[index] = row
        self.names.append(name)
        self._index[name] = index
        self._by_folded.setdefault(folded(name), index)
        return index

    @staticmethod
    def _first_values(records: Records, wanted: Flags) -> list[tuple[int, int]]:
        """For each wanted field, the first cell that holds a value, in the order of the cells."""
        cells = records.cells
        at = np.flatnonzero(wanted[cells.field])
        at = at[_holds_value(records, at) & records.usable()[records.rows_of(at)]]
        first = np.full(len(wanted), len(cells.field))
        np.minimum.at(first, cells.field[at], at)
        first = np.sort(first[first < len(cells.field)])
        return list(zip(cells.field[first].tolist(), first.tolist(), strict=True))

    def describe(self) -> dict[str, dict[str, str]]:
        """How each field is read. Those with a note come first if not all can be listed."""
        rows = self.rows[: len(self.names)]
        mixed = (rows["numbers"] > 0) & (rows["strings"] > 0)
        notable = np.flatnonzero(mixed | (rows["kind"] != Kind.OPEN))[:MAX_LISTED]
        plain = np.setdiff1d(np.arange(len(rows)), notable)[: MAX_LISTED - len(notable)]
        listed = np.union1d(notable, plain).tolist()
        return {self.names[index]: self._describe(index) for index in listed}

    def _describe(self, index: int) -> dict[str, str]:
        row = self.rows[index]
        kind, numbers, strings = Kind(row["kind"]), int(row["numbers"]), int(row["strings"])
        if kind in _NOTES:
            return dict(zip(("read_as", "note"), _NOTES[kind], strict=True))
        if kind == Kind.RESERVED:
            role = self.roles.of(self.names[index])
            return {"read_as": "ignored" if role == "ignore" else str(role)}
        if kind == Kind.TEXT:
            return {"read_as": "text"}
        if kind == Kind.NUMBER or (kind == Kind.OPEN and numbers >= strings):
            fate = (
                "missing"
                if kind == Kind.NUMBER
                else "categories; --numeric or --categorical settles it"
            )
            note = f"has {strings:,} values that are not numbers, read as {fate}"
            return {"read_as": "number", "note": note} if strings else {"read_as": "number"}
        return {"read_as": "category"}

    def state(self) -> State:
        rows, marked = self.rows[: len(self.names)], np.flatnonzero(self.recent)
        columns = {column: rows[column] for column in FIELD.names or ()}
        return {"names": self.names, **columns, "recent_at": marked, "recent": self.recent[marked]}

    def restore(self, state: State) -> None:
        rows = np.zeros(len(state["names"]), FIELD)
        for column in FIELD.names or ():
            rows[column] = state[column]
        for name, row in zip(state["names"], rows, strict=True):
            self._append(name, row)
        self.recent[state["recent_at"]] = state["recent"]

    def merge(self, parts: Sequence[Self]) -> None:
        """Add up the workers' counts. Where they came to different kinds, the last one holds."""
        before = self.rows[: len(self.names)].copy()
        for part in parts:
            rows = part.rows[: len(before)]
            for column in ("numbers", "strings", "repeats"):
                self.rows[column][: len(before)] += rows[column] - before[column]
            changed = np.flatnonzero(rows["kind"] != before["kind"])
            self.rows["kind"][changed] = rows["kind"][changed]
            for index, name in enumerate(part.names[len(before) :], len(before)):
                if name not in self._index and len(self.names) < MAX_FIELDS:
                    self._append(name, part.rows[index])
            self.recent = part.recent


def _holds_value(records: Records, cells: Ints) -> Flags:
    """Per cell: whether it is neither empty nor a spelling of "missing"."""
    lengths = records.cells.end[cells] - records.cells.begin[cells]
    is_text = np.isnan(records.cells.number[cells])
    held = ~is_text | (lengths > 0)
    short = np.flatnonzero(is_text & (lengths > 0) & (lengths <= 4))
    spellings, which = distinct(records, cells[short])
    held[short] = np.array([text.lower() not in MISSING_SPELLINGS for text in spellings], bool)[
        which
    ]
    return held
