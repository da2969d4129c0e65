"""Records with cells added or taken away."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from unflip_records.arrays import Floats, Ints
from unflip_records.objects import from_objects
from unflip_records.records import Cells, Records, concatenate, starts_of, writable


def owners(records: Records) -> Ints:
    """The record of each cell."""
    return np.repeat(np.arange(len(records)), np.diff(records.cells.starts))


def extended(records: Records, extra: Records, rows: Ints) -> Records:
    """`records`, where record `rows[i]` also has the cells, and the problem, of `extra`'s i-th."""
    joined = concatenate([replace(records, matrices={}), extra])
    joined.matrices = records.matrices
    owner = np.concatenate([owners(records), rows[owners(extra)]])
    starts = starts_of(np.bincount(owner, minlength=len(records)))
    cells = joined.cells.select(starts, np.argsort(owner, kind="stable"))
    problems = {int(rows[row]): problem for row, problem in extra.problems.items()}
    return replace(
        joined, cells=cells, problems=problems | records.problems, weights=records.weights
    )


def without(records: Records, dropped: Ints) -> Records:
    """`records` without some cells, and without the fields that only those had."""
    cells = records.cells
    is_kept = np.ones(len(cells.field), np.bool_)
    is_kept[dropped] = False
    kept = np.flatnonzero(is_kept)
    is_listed = np.ones(len(records.fields), np.bool_)
    is_listed[cells.field[dropped]] = False
    is_listed[cells.field[kept]] = True
    cells = cells.select(np.searchsorted(kept, cells.starts), kept)
    renumbered = (np.cumsum(is_listed) - 1).astype(np.int32)
    fields = [name for name, stays in zip(records.fields, is_listed, strict=True) if stays]
    return replace(
        records, fields=fields, cells=cells._replace(field=renumbered[cells.field]), is_grid=False
    )


def with_numbers(
    records: Records, names: list[str], rows: Ints, field: Ints, numbers: Floats
) -> Records:
    """`records`, where record `rows[i]` also has `numbers[i]` in `names[field[i]]`."""
    begin, end = np.zeros((2, len(rows)), np.int32)
    quoted, starts = np.zeros(len(rows), np.bool_), np.arange(len(rows) + 1)
    cells = Cells(starts, field.astype(np.int32), numbers, begin, end, quoted, writable(b""))
    extra = Records(names, cells, declared=dict.fromkeys(names, "number"))
    return extended(records, extra, rows)


def with_constants(records: Records, values: Mapping[str, str | None]) -> Records:
    """`records` with more columns, each the same in all of them. A field of their own prevails."""
    own = {name.casefold() for name in records.fields}
    values = {name: value for name, value in values.items() if name.casefold() not in own}
    if not values:
        return records
    extra = from_objects([values]).take(np.zeros(len(records), np.int64))
    extra.cells.quoted[:] = False
    return extended(records, extra, np.arange(len(records)))
