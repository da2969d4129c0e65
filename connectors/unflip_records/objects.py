"""Python mappings as records. This is the reference that the compiled scanners must agree with."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from numbers import Complex, Number, Real
from typing import Any
from uuid import UUID

import numpy as np

from unflip_records import limits
from unflip_records.records import LIST_SUFFIX, Cells, Problem, Records, starts_of, writable
from unflip_records.values import read_values

Event = Mapping[Any, Any]
_Cell = tuple[str, float, bytes, bool]  # field, number, text, quoted
EXACT_INTEGERS = 2**53


class _Unusable(Exception):
    """Ends the flattening of an event that has a problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def from_objects(events: Iterable[Event | Problem], marks: Mapping[str, str] = {}) -> Records:
    """One record for each mapping or problem. `marks` names the fields with a decimal comma."""
    cells: list[_Cell] = []
    lengths: list[int] = []
    problems: dict[int, Problem] = {}
    for row, event in enumerate(events):
        found = event if isinstance(event, Problem) else _cells_of(event)
        if isinstance(found, Problem):
            problems[row], found = found, []
        cells += found
        lengths.append(len(found))
    names, numbers, texts, quoted = zip(*cells, strict=True) if cells else ((), (), (), ())
    index = {name: number for number, name in enumerate(dict.fromkeys(names))}
    spans = starts_of([len(text) for text in texts]).astype(np.int32)
    arrays = Cells(
        starts_of(lengths),
        np.array([index[name] for name in names], np.int32),
        np.array(numbers, np.float64),
        spans[:-1].copy(),
        spans[1:].copy(),
        np.array(quoted, np.bool_),
        writable(b"".join(texts)),
    )
    field_marks = "".join(marks.get(name, ".") for name in index).encode()
    return read_values(Records(list(index), arrays, problems), field_marks)


def _cells_of(event: Event) -> list[_Cell] | Problem:
    if not isinstance(event, Mapping):
        return Problem("malformed", f"an event must be an object, not {_type_name(event)}")
    cells: list[_Cell] = []
    try:
        for key, value in event.items():
            _flatten(str(key), value, 1, cells)
    except _Unusable as error:
        return error.problem
    return cells


def _flatten(name: str, value: object, depth: int, cells: list[_Cell]) -> None:
    name_bytes = name.encode(errors="replace")
    if len(name_bytes) > limits.MAX_NAME_BYTES:
        raise _Unusable(limits.LONG_NAME)
    if len(cells) >= limits.MAX_VALUES:
        raise _Unusable(limits.TOO_WIDE)
    name = name_bytes.decode()
    if isinstance(value, np.ndarray | np.generic):
        value = str(value) if value.dtype.kind == "M" else value.tolist()
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        cells.append((name, *_scalar(name, value)))
    elif depth >= limits.MAX_DEPTH:
        raise _Unusable(limits.TOO_DEEP)
    elif not value:
        cells.append((name + LIST_SUFFIX, math.nan, b"", False))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            _flatten(f"{name}.{key}", item, depth + 1, cells)
    else:
        for item in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
            _flatten(name + LIST_SUFFIX, item, depth + 1, cells)


def _scalar(name: str, value: object) -> tuple[float, bytes, bool]:
    if isinstance(value, str | bytes | date | time | UUID):
        text = value if isinstance(value, bytes) else str(value).encode(errors="replace")
        return math.nan, text, True
    if isinstance(value, bool):
        return float(value), b"true" if value else b"false", False
    if isinstance(value, int) and abs(value) >= EXACT_INTEGERS:  # an id keeps all its digits
        return (
            (math.nan, b"%d" % value, False)
            if value.bit_length() < 2000
            else (math.inf, b"", False)
        )
    if isinstance(value, Real) or (isinstance(value, Number) and not isinstance(value, Complex)):
        return float(value), b"", False  # type: ignore[arg-type]
    if isinstance(value, timedelta):
        return value.total_seconds(), b"", False
    if value is None or type(value).__name__ == "NAType":  # pandas' missing value
        return math.nan, b"null" if name.endswith(LIST_SUFFIX) else b"", False
    raise _Unusable(Problem("malformed", f"{name} is {_type_name(value)}, which is no feature"))


def _type_name(value: object) -> str:
    return "null" if value is None else f"of type {type(value).__name__}"
