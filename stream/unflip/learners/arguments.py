"""Labels and sample weights as the library's callers give them. A bad one is a ValueError."""

import math
from typing import Any

import numpy as np

from unflip.schema import Schema
from unflip.targets.signs import BinaryLabels, SignReader
from unflip.targets.weights import HEAVIEST
from unflip_records.arrays import Floats, Signs
from unflip_records.objects import from_objects

NO_LABEL = "there is no label to learn from"
_REMEMBERED = 1000


class CallerLabels:
    """Reads a label as a log's would be read, and remembers the answer."""

    def __init__(
        self, classes: tuple[Any, Any] | None = None, schema: Schema | None = None
    ) -> None:
        schema = schema or Schema()
        self._reader = SignReader(schema.positive, schema.abstain, also_plain=True)
        self._classes, self._is_plain = classes, not (classes or schema.positive or schema.abstain)
        self._signs: dict[Any, int] = {None: 0, **dict(zip(classes or (), (-1, 1), strict=False))}

    def sign_of(self, label: Any) -> int:
        """+1 or -1, or 0 for a missing label."""
        if label is True or label is False:  # whatever the job's words, as these are predicted
            return self._signs.get(label, 2 * label - 1) if self._classes else 2 * label - 1
        try:
            return self._signs[label]
        except KeyError:
            sign = self._read(label)
        except TypeError:
            raise self._unknown(label) from None
        if sign and len(self._signs) < _REMEMBERED:
            self._signs[label] = sign
        return sign

    def _read(self, label: Any) -> int:
        if (isinstance(label, float | np.floating) and math.isnan(label)) or str(label) == "<NA>":
            return 0
        if isinstance(label, np.bool_):
            return self.sign_of(bool(label))
        records = from_objects([{"": label}])
        if self._classes or records.problems or records.fields != [""]:
            raise self._unknown(label)
        sign = int(self._reader.signs(records, np.zeros(1, np.int64))[0])
        if sign not in (-1, 1) and not (sign == 0 and not self._is_plain):
            raise self._unknown(label)
        return sign

    def _unknown(self, label: Any) -> ValueError:
        usual = "True and False, 1 and 0, 1 and -1, or yes and no, or name your own in `classes`"
        known = " and ".join(map(repr, self._classes)) if self._classes else usual
        return ValueError(f"unknown label {label!r}: use {known}.")

    def signs(self, name: str, labels: Any, rows: int) -> Signs:
        if labels is None:
            return np.zeros(rows, np.int8)
        column = _column(name, labels, rows)
        if self._is_plain and column.dtype.kind in "biuf":
            positive, negative = column == 1, (column == 0) | (column == -1)
            if (positive | negative | (column != column)).all():
                signs: Signs = positive.view(np.int8) - negative.view(np.int8)
                return signs
        return np.array([self.sign_of(label) for label in column.tolist()], np.int8)


def weight_of(weight: Any) -> float:
    try:
        if 0 <= weight <= HEAVIEST:
            return float(weight)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"a sample weight must be a number from 0 to {HEAVIEST:g}, not {weight!r}.")


def labels_of(
    rows: int, seen: Any, audited: Any = None, weights: Any = 1.0, words: CallerLabels | None = None
) -> BinaryLabels:
    """The labels of a frame with this many rows. `seen` and `audited` may be None."""
    signs = (words or CallerLabels()).signs
    return BinaryLabels(
        signs("y", seen, rows), signs("audit", audited, rows), weights_of(weights, rows)
    )


def _column(name: str, values: Any, rows: int) -> np.ndarray:
    # NumPy would turn every item of a mixed list into text.
    column = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if column.shape != (rows,):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {column.shape}.")
    return column


def weights_of(weights: Any, rows: int) -> Floats:
    if weights is None or np.ndim(weights) == 0:
        return np.full(rows, 1.0 if weights is None else weight_of(weights))
    column = _column("w", weights, rows)
    if column.dtype.kind in "biuf" and ((column >= 0) & (column <= HEAVIEST)).all():
        return column.astype(np.float64)
    return np.array([weight_of(weight) for weight in column.tolist()], np.float64)
