"""The row inside a Kafka Connect or Debezium envelope. Each record is judged by itself."""

import re

import numpy as np

from unflip_records.arrays import Bytes, Flags
from unflip_records.records import TOMBSTONE, Problem, Records, concatenate, starts_of

_WITH_ROW = list(b"cru")  # create, read in a snapshot, update
_WITHOUT_ROW = list(b"dtm")  # delete, truncate, message
_ROW_AS_TEXT = Problem(
    "malformed",
    "the change's `after` is not an object. For MongoDB, add Debezium's ExtractNewDocumentState",
)


def unwrap(records: Records, label: str = "") -> Records:
    """Only the row of each envelope. A change that leaves no row becomes a tombstone.

    The row's fields lose `payload.` and `after.`, unless the `label` is named with them.
    """
    keeps_names = label.casefold().startswith(("payload.", "after."))
    if any(name.startswith("payload") for name in records.fields):
        records = _out_of_connect(records, keeps_names)
    for outer in ("", "payload.") if keeps_names else ("",):
        if f"{outer}op" in records.fields:
            records = _out_of_debezium(records, outer, keeps_names)
    return records


def _out_of_connect(records: Records, keeps_names: bool) -> Records:
    """Connect writes a `schema`, a `payload`, and nothing else."""
    wrapped = (
        _has(records, r"schema(\.|\[|$)", unless_plain="schema")
        & _has(records, r"payload(\.|$)", unless_plain="payload")
        & ~_has(records, r"(?!(schema|payload)(\.|\[|$))")
    )
    return _within(records, wrapped, "payload.", keeps_names, ~_has(records, r"payload\."))


def _out_of_debezium(records: Records, outer: str, keeps_names: bool) -> Records:
    operation, within = _letters(records, f"{outer}op"), re.escape(outer)
    wrapped = np.isin(operation, _WITH_ROW + _WITHOUT_ROW) & _has(
        records, rf"{within}(after\.|before\.|source\.(connector|table)$)"
    )
    deleted = np.isin(operation, _WITHOUT_ROW)
    for row in np.flatnonzero(wrapped & ~deleted & ~_has(records, rf"{within}after\.")).tolist():
        records.problems.setdefault(row, _ROW_AS_TEXT)
    return _within(records, wrapped, f"{outer}after.", keeps_names, deleted)


def _within(
    records: Records, wrapped: Flags, prefix: str, keeps_names: bool, deleted: Flags
) -> Records:
    """Of the `wrapped` records, keep the fields that begin with `prefix`."""
    if not wrapped.any():
        return records
    cells, names = records.cells, records.fields
    in_envelope = np.repeat(wrapped, np.diff(cells.starts))
    in_row = np.array([name.startswith(prefix) for name in names])[cells.field]
    kept = ~in_envelope | in_row
    if not keeps_names:
        cells = cells._replace(field=cells.field + np.int32(len(names)) * in_envelope)
        names = names + [name.removeprefix(prefix) for name in names]
    cells = cells.select(starts_of(kept)[cells.starts], np.flatnonzero(kept))
    problems = dict.fromkeys(np.flatnonzero(wrapped & deleted).tolist(), TOMBSTONE)
    return without_unused_fields(Records(names, cells, problems | records.problems))


def without_unused_fields(records: Records) -> Records:
    """Each name once, and only if some cell has it."""
    used = np.bincount(records.cells.field, minlength=len(records.fields)) > 0
    cells = records.cells._replace(field=starts_of(used).astype(np.int32)[records.cells.field])
    names = [records.fields[index] for index in np.flatnonzero(used)]
    return concatenate([Records(names, cells, records.problems)])


def _has(records: Records, pattern: str, unless_plain: str | None = None) -> Flags:
    """Per record: whether a name begins with `pattern`. `unless_plain` counts only if null."""
    cells = records.cells
    matches = np.array([bool(re.match(pattern, name)) for name in records.fields], np.bool_)
    found = matches[cells.field]
    if unless_plain in records.fields:
        is_value = (cells.end > cells.begin) | ~np.isnan(cells.number)
        found &= ~(is_value & (cells.field == records.fields.index(unless_plain)))
    return np.diff(starts_of(found.astype(np.int64))[cells.starts]) > 0


def _letters(records: Records, name: str) -> Bytes:
    """Per record: the value of a field where that is one letter, or else 0."""
    cells, letters = records.cells, np.zeros(len(records), np.uint8)
    at = records.cells_of([records.fields.index(name)])
    at = at[cells.end[at] - cells.begin[at] == 1]
    letters[records.rows_of(at)] = cells.text[cells.begin[at]]
    return letters
