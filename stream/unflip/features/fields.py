"""The table of fields met so far."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import UNLISTED
from unflip.features.hashing import field_key
from unflip.features.kinds import (
    FIELD,
    NOT_DENSE,
    PROBATION,
    RECENT_VALUES,
    Kind,
    declared_kind,
    first_kind,
)
from unflip.schema import Roles, folded
from unflip.state import State, grown
from unflip_records.arrays import Flags, Ints
from unflip_records.distinct import distinct
from unflip_records.records import LIST_SUFFIX, Cells, Records
from unflip_records.values import MISSING_SPELLINGS

MAX_FIELDS = 8192  # later ones are still features, but nothing is guessed about them
MAX_LISTED = 200  # in a summary
_BEYOND_DOUBT = 1 << 40
_SCARCELY_REPEATED = 0.03
_LEFT_OUT = "left out; --numeric, --categorical or --text makes it a feature"
_NOTES = {
    Kind.UNIQUE: ("id", f"looks like an id, so it is {_LEFT_OUT}"),
    Kind.COUNTER: ("id", f"counts the rows, so it is {_LEFT_OUT}"),
    Kind.TIMESTAMP: ("timestamp", f"looks like a timestamp, so it is {_LEFT_OUT}"),
}


class BlockFields(NamedTuple):
    """A copy of the table's rows for the fields of one block."""

    rows: NDArray[np.void]
    places: Ints  # of each in the table, or UNLISTED
    cells: Cells  # the block's, in which names that mean the same field have the same index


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
        places = self.places_of(records.fields)
        rows = np.zeros(len(places), FIELD)
        rows["column"] = NOT_DENSE
        for field, cell in self._first_values(records, places == UNLISTED):
            name = records.fields[field]
            twin = self._by_folded.get(folded(name))
            if twin is not None and not _stands_beside(records, cell, self.names[twin]):
                places[field] = twin
                if learn and len(self._index) < 2 * MAX_FIELDS:
                    self._index[name] = twin
                continue
            rows[field] = self._new_row(records, cell, has_twin=twin is not None)
            if learn and len(self.names) < MAX_FIELDS:
                places[field] = self._append(name, rows[field])
        listed = np.flatnonzero(places != UNLISTED)
        rows[listed] = self.rows[places[listed]]
        return _without_twins(BlockFields(rows, places, records.cells), listed)

    def _new_row(self, records: Records, cell: int, *, has_twin: bool) -> tuple[Any, ...]:
        name, number = records.fields[records.cells.field[cell]], float(records.cells.number[cell])
        kind, numbers = declared_kind(self.roles.of(name)), 0
        if len(self.names) == MAX_FIELDS:  # no evidence is kept, so none may be able to tip it
            kind, numbers = kind or Kind.OPEN, _BEYOND_DOUBT
        kind = kind or first_kind(name, records.spelling(cell), number, guess=self.roles.guess)
        key = field_key(f"={name}" if has_twin else folded(name))
        return key, kind, NOT_DENSE, numbers, 0, bool(numbers), 0, 0, 0, 0.0, LIST_SUFFIX in name

    def store(self, fields: BlockFields) -> None:
        listed = fields.places != UNLISTED
        self.rows[fields.places[listed]] = fields.rows[listed]

    def leave_out_as(self, other: Self) -> None:
        """Start with the row numbers and timestamps that `other` found in the log's own order."""
        for name, row in zip(other.names, other.rows, strict=False):
            if row["kind"] in (Kind.COUNTER, Kind.TIMESTAMP) and name not in self._index:
                self._append(name, row)

    def forget_values(self) -> None:
        """Before another pass, in which even an id comes again."""
        self.recent[:] = 0

    def feature_names(self) -> list[str]:
        kinds = self.rows["kind"].tolist()
        return [
            name
            for name, kind in zip(self.names, kinds, strict=False)
            if kind not in (*_NOTES, Kind.RESERVED)
        ]

    def places_of(self, names: Sequence[str]) -> Ints:
        return np.array([self._index.get(name, UNLISTED) for name in names], np.int64)

    def has_numbers(self, name: str) -> bool:
        return name in self._index and bool(self.rows["numbers"][self._index[name]])

    def is_settled(self, name: str, is_number: bool) -> bool:
        """Whether one more such value in this field would be a feature, and evidence of nothing."""
        if name not in self._index:
            return False
        row = self.rows[self._index[name]]
        if is_number:
            return row["kind"] in (Kind.OPEN, Kind.NUMBER)
        repeats = row["kind"] == Kind.OPEN and row["repeats"] and not row["numbers"]
        return bool(repeats or row["kind"] in (Kind.CATEGORY, Kind.REPEATED_ID))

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
        if not wanted.any():
            return []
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
        if kind == Kind.TEXT or (kind == Kind.PROSE and strings > numbers):
            return {"read_as": "text"}
        if kind == Kind.NUMBER or (kind in (Kind.OPEN, Kind.PROSE) and numbers >= strings):
            fate = (
                "missing"
                if kind == Kind.NUMBER
                else "categories; --numeric or --categorical settles it"
            )
            note = f"has {strings:,} values that are not numbers, read as {fate}"
            return {"read_as": "number", "note": note} if strings else {"read_as": "number"}
        if (
            kind == Kind.OPEN
            and strings > 200
            and row["repeats"] < _SCARCELY_REPEATED * min(strings, PROBATION)
        ):
            note = "has values that hardly ever repeat, so as a category it teaches little"
            return {
                "read_as": "category",
                "note": f"{note}; strip any units from numbers, or use --text",
            }
        return {"read_as": "category"}

    def state(self) -> State:
        rows, marked = self.rows[: len(self.names)], np.flatnonzero(self.recent)
        columns = {column: rows[column] for column in FIELD.names or ()}
        twins = [[name, at] for name, at in self._index.items() if self.names[at] != name]
        return {
            "names": self.names,
            "twins": twins,
            **columns,
            "recent_at": marked,
            "recent": self.recent[marked],
        }

    def restore(self, state: State) -> None:
        rows = np.zeros(len(state["names"]), FIELD)
        for column in FIELD.names or ():
            rows[column] = state[column]
        for name, row in zip(state["names"], rows, strict=True):
            self._append(name, row)
        self._index.update(state["twins"])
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


def _stands_beside(records: Records, cell: int, other: str) -> bool:
    """Names that differ only in case are one field, unless one record has both."""
    row, cells = int(records.rows_of(np.array([cell]))[0]), records.cells
    fields = cells.field[cells.starts[row] : cells.starts[row + 1]].tolist()
    return any(records.fields[field] == other for field in fields)


def _without_twins(fields: BlockFields, listed: Ints) -> BlockFields:
    _, first, which = np.unique(fields.places[listed], return_index=True, return_inverse=True)
    if len(first) == len(listed):
        return fields
    index = np.arange(len(fields.places), dtype=np.int32)
    index[listed] = listed[first[which]]
    fields.places[index != np.arange(len(index))] = UNLISTED
    return fields._replace(cells=fields.cells._replace(field=index[fields.cells.field]))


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
