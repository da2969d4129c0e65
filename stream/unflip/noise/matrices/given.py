"""A noise matrix that the user knows: P(seen | true), by the classes' names."""

import csv
import json
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from unflip.noise.matrices.model import MatrixModel
from unflip.options.declaring import mention
from unflip.targets.class_names import MAX_CLASSES, TOO_MANY_CLASSES, ClassNames
from unflip_records.arrays import Floats
from unflip_records.errors import InputError

_FORM = (
    'give the chance of each seen class for each true one: {"cat": {"cat": 0.8, "dog": 0.2}, ...}'
)
_DELIMITERS = "\t;,"  # by preference, since a comma may be a decimal mark
_SLACK = 0.02  # by which a row may miss 1, through rounding


def read_matrix(path: Path) -> Any:
    """JSON, or a table whose header names the seen classes and whose first column the true ones."""
    text = path.read_text("utf-8-sig")
    if path.suffix.lower() == ".json":
        found = json.loads(text)
        for key in "noise", "matrix":  # a whole summary will do
            if isinstance(found, dict) and _holds_matrix(found.get(key)):
                found = found[key]
        return found
    return _table_in(text)


def _table_in(text: str) -> dict[str, dict[str, float]]:
    """A row of one cell is a title, and an empty cell a chance of 0."""
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    delimiter = sniffer.sniff("\n".join(lines[-2:]), _DELIMITERS).delimiter
    rows = [list(map(str.strip, row)) for row in csv.reader(lines, delimiter=delimiter)]
    header, *rows = [row for row in rows if any(row[1:])] or [[]]
    if any(any(row[len(header) :]) for row in rows):
        raise ValueError("a row has more numbers than the header has classes.")
    return {
        true: {
            seen: _chance(cell, true, seen)
            for seen, cell in zip(header[1:], cells, strict=False)
            if cell
        }
        for true, *cells in rows
    }


def _chance(cell: str, true: str, seen: str) -> float:
    try:
        return float(cell.removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    except ValueError:
        raise ValueError(
            f"row {true!r} has {cell!r} under {seen!r}, and no chance. The true classes go in the "
            "first column, and the seen ones in the header."
        ) from None


def _holds_matrix(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(it, dict) for it in value.values())


def give_file(noise: MatrixModel, path: str, classes: ClassNames) -> None:
    try:
        noise.give(*as_array(read_matrix(Path(path)), classes), path)
    except (OSError, ValueError, csv.Error) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"{mention('noise')} {path}: {cause}") from error


def as_array(rows: Any, classes: ClassNames) -> tuple[Floats, list[int]]:
    """[true, seen], and the classes that have a row, which are added to `classes`.

    A chance that is left out is 0, and a class that is left out is clean.
    """
    if not (isinstance(rows, Mapping) and all(isinstance(it, Mapping) for it in rows.values())):
        raise ValueError(f"{_FORM}.")
    if not 2 <= len(rows) <= MAX_CLASSES:
        raise ValueError(f"a matrix needs 2 to {MAX_CLASSES:,} classes, not {len(rows):,}.")
    places = [classes.admit_value(true) for true in rows]
    if min(places) < 0:
        raise ValueError(f"{TOO_MANY_CLASSES}.")
    if len(set(places)) < len(places):
        raise ValueError("two rows are for the same class.")
    matrix = np.eye(len(classes))
    matrix[places] = 0.0
    for place, (true, row) in zip(places, rows.items(), strict=True):
        for seen, chance in row.items():
            if not (isinstance(chance, Real) and 0 <= float(chance) <= 1):
                raise ValueError(f"the chance that {true!r} is seen as {seen!r} is {chance!r}.")
            if (column := classes.find_value(seen)) not in places:
                raise ValueError(f"{seen!r} is a seen class, and has no row of its own.")
            matrix[place, column] += chance
        if abs(matrix[place].sum() - 1) > _SLACK:
            raise ValueError(
                f"the row of {true!r} adds up to {matrix[place].sum():.3g}, and not to 1. "
                "Rows are true classes, and columns are seen ones."
            )
    if np.linalg.matrix_rank(matrix, 1e-6) < len(matrix):
        raise ValueError("under this matrix the labels cannot tell all classes apart.")
    return matrix / matrix.sum(axis=1, keepdims=True), places
