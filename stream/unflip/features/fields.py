"""The table of fields met so far, and how the summary describes each."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import UNLISTED
from unflip.features.hashes import field_key
from unflip.features.kinds import (
    FIELD,
    NOT_DENSE,
    PROBATION,
    RECENT_VALUES,
    RUN_OF_NUMBERS,
    Kind,
    declared_kind,
    first_reading,
)
from unflip.features.times import DAYS, NO_CLOCK, UNIX, is_time, shows_day_first
from unflip.schema import Roles, folded, is_named
from unflip.state import State, grown
from unflip_records.arrays import Flags, Ints
from unflip_records.distinct import distinct
from unflip_records.records import LIST_SUFFIX, Cells, Records
from unflip_records.values import MISSING_SPELLINGS

MAX_FIELDS = 8192  # later ones are still features, but nothing is guessed about them
_BEYOND_DOUBT = 1 << 40
_COUNTS = "numbers", "strings", "repeats", "rises", "falls", "strays"
_VERDICTS = "kind", "coded", "clock", "doubted", "day_first", "has_hours"


MAX_LISTED = 200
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
    """Every field met so far, with the evidence that decides how it is read."""

    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.names: list[str] = []
        self.rows = np.zeros(0, FIELD)
        self.recent = np.zeros(RECENT_VALUES, np.int32)
        self.time_forms: dict[str, dict[str, int]] = {}  # entries of FIELD, known in advance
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

    def _new_row(self, records: Records, cell: int, *, has_twin: bool) -> np.void:
        name, number = records.fields[records.cells.field[cell]], float(records.cells.number[cell])
        kind, declared = declared_kind(self.roles.of(name)), records.declared.get(name)
        is_open = kind == Kind.UNSEEN or kind == Kind.RESERVED  # its role may change later
        entries = {
            "kind": int(Kind.OPEN if is_open else kind),
            "clock": UNIX * (kind == Kind.TIMESTAMP),
        }
        if len(self.names) == MAX_FIELDS:  # no evidence is kept, so none may be able to tip it
            entries |= {"numbers": _BEYOND_DOUBT, "repeats": 1, "plain": True}
        elif is_open and (self.roles.guess or declared == "category" or number != number):
            entries |= first_reading(name, records.spelling(cell), number, declared)
        if kind == Kind.TIMESTAMP and any(is_named(name, it) for it in self.roles.ignore):
            entries |= {"clock": NO_CLOCK, "plain": True}  # it still tells the job's time
        if entries.get("clock"):
            entries |= self.time_forms.get(name, {})
        if kind == Kind.RESERVED:
            entries |= {"kind": kind, "former": entries["kind"]}
        key = field_key(f"={name}" if has_twin else folded(name))
        entries |= {"key": key, "column": NOT_DENSE, "listed": LIST_SUFFIX in name}
        row: np.void = np.array([tuple(entries.get(it, 0) for it in FIELD.names or ())], FIELD)[0]
        return row

    def store(self, fields: BlockFields) -> None:
        listed = fields.places != UNLISTED
        self.rows[fields.places[listed]] = fields.rows[listed]

    def look_ahead(self, records: Records) -> None:
        """Note the fields whose dates have the day first, as only later values may show."""
        is_new = self.places_of(records.fields) == UNLISTED
        for field, cell in () if records.all_finite else self._first_values(records, is_new):
            is_date = np.isnan(records.cells.number[cell]) and is_time(records.spelling(cell))
            if is_date and shows_day_first(records, records.cells_of([field])):
                self.time_forms.setdefault(records.fields[field], {"day_first": True})

    def leave_out_as(self, other: Self) -> None:
        """Start with the row numbers and timestamps that `other` found in the log's own order."""
        for name, row in zip(other.names, other.rows, strict=False):
            is_in_order = row["kind"] == Kind.TIMESTAMP or row["steps"] == RUN_OF_NUMBERS
            if is_in_order and name not in self._index:
                at = self._append(name, row)
                self.rows["column"][at], self.rows["doubted"][at] = NOT_DENSE, False

    def forget_values(self) -> None:
        """Before another pass, in which even an id comes again."""
        self.recent[:] = 0

    def feature_names(self) -> list[str]:
        rows = self.rows[: len(self.names)]
        is_used = (rows["kind"] < Kind.COUNTER) & (rows["kind"] != Kind.UNIQUE)
        is_used |= (rows["kind"] == Kind.TIMESTAMP) & (rows["clock"] != 0)
        return [self.names[index] for index in np.flatnonzero(is_used).tolist()]

    def text_names(self) -> list[str]:
        is_text = np.isin(self.rows["kind"][: len(self.names)], (Kind.TEXT, Kind.PROSE))
        return [self.names[index] for index in np.flatnonzero(is_text).tolist()]

    def verdicts(self) -> bytes:
        """Something that changes, or grows, whenever the way of reading the fields does."""
        rows = self.rows[: len(self.names)]
        return bytes((rows["kind"] + 16 * (rows["coded"] | (rows["clock"] != 0))).astype(np.int8))

    def places_of(self, names: Sequence[str]) -> Ints:
        return np.array([self._index.get(name, UNLISTED) for name in names], np.int64)

    def has_numbers(self, name: str) -> bool:
        return name in self._index and bool(self.rows["numbers"][self._index[name]])

    def settled_as(self, name: str, is_number: bool) -> Kind | None:
        """NUMBER or CATEGORY, if one more such value would be that, and evidence of nothing."""
        row = self.rows[self._index[name]] if name in self._index else None
        if row is None or row["coded"] or row["clock"]:
            return None
        if row["kind"] in (Kind.CATEGORY, Kind.REPEATED_ID):
            return Kind.CATEGORY
        if is_number:
            return Kind.NUMBER if row["kind"] in (Kind.OPEN, Kind.NUMBER) else None
        repeats = row["kind"] == Kind.OPEN and row["repeats"] and not row["numbers"]
        return Kind.CATEGORY if repeats else None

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
        return _descriptions(self.names, self.rows[: len(self.names)], self.roles)

    def state(self) -> State:
        rows, marked = self.rows[: len(self.names)], np.flatnonzero(self.recent)
        columns = {column: rows[column] for column in FIELD.names or ()}
        twins = [[name, at] for name, at in self._index.items() if self.names[at] != name]
        return {
            "names": self.names,
            "twins": twins,
            "time_forms": self.time_forms,
            **columns,
            "recent_at": marked,
            "recent": self.recent[marked],
        }

    def restore(self, state: State) -> None:
        rows = np.zeros(len(state["names"]), FIELD)
        for column in FIELD.names or ():
            rows[column] = state[column]
        for name, row in zip(state["names"], rows, strict=True):
            _obey(row, declared_kind(self.roles.of(name)))
            self._append(name, row)
        self._index.update(state["twins"])
        self.time_forms = dict(state["time_forms"])
        self.recent[state["recent_at"]] = state["recent"]

    def merge(self, parts: Sequence[Self]) -> None:
        """Add up the workers' counts. Where they came to different kinds, the last one holds."""
        before = self.rows[: len(self.names)].copy()
        for part in parts:
            rows = part.rows[: len(before)]
            for column in _COUNTS:
                self.rows[column][: len(before)] += rows[column] - before[column]
            for column in _VERDICTS:
                changed = np.flatnonzero(rows[column] != before[column])
                self.rows[column][changed] = rows[column][changed]
            for index, name in enumerate(part.names[len(before) :], len(before)):
                if name not in self._index and len(self.names) < MAX_FIELDS:
                    self._append(name, part.rows[index])
            self.recent = part.recent


def _obey(row: np.void, declared: Kind) -> None:
    """A stored field may have gained or lost a role that leaves it out. Its slots stay its own."""
    was_out = row["kind"] == Kind.RESERVED
    if declared == Kind.RESERVED:
        row["former"] = row["former"] if was_out else row["kind"]
        row["kind"] = declared
    elif declared == Kind.TIMESTAMP or (was_out and declared):
        row["kind"], row["coded"], row["doubted"] = declared, False, False
        row["clock"] = (row["clock"] or UNIX) * (declared == Kind.TIMESTAMP and not row["plain"])
    elif was_out:
        row["kind"] = row["former"]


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


def _descriptions(
    names: list[str], rows: NDArray[np.void], roles: Roles
) -> dict[str, dict[str, str]]:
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
