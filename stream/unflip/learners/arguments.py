"""Labels and sample weights as the library's callers give them. A bad one is a ValueError."""

import math
from typing import Any

import numpy as np

from unflip.learners.base import BinaryLabels
from unflip_records.arrays import Floats, Signs

HEAVIEST = 1e15
_SIGNS: dict[Any, int] = {
    **dict.fromkeys((True, "1", "+1", "1.0", "true", "yes"), 1),
    **dict.fromkeys((False, -1, "0", "-1", "0.0", "-1.0", "false", "no"), -1),
    None: 0,
}
NO_LABEL = "there is no label to learn from"


def sign_of(label: Any) -> int:
    """+1 or -1, or 0 for a missing label."""
    try:
        return _SIGNS[label]
    except (KeyError, TypeError):
        if isinstance(label, str) and label.strip().lower() in _SIGNS:
            return _SIGNS[label.strip().lower()]
        if (isinstance(label, float | np.floating) and math.isnan(label)) or str(label) == "<NA>":
            return 0
        raise ValueError(
            f"unknown label {label!r}: use True and False, 1 and 0, 1 and -1, or yes and no."
        ) from None


def weight_of(weight: Any) -> float:
    try:
        if 0 <= weight <= HEAVIEST:
            return float(weight)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"a sample weight must be a number from 0 to {HEAVIEST:g}, not {weight!r}.")


def labels_of(rows: int, seen: Any, audited: Any = None, weights: Any = 1.0) -> BinaryLabels:
    """The labels of a frame with this many rows. `seen` and `audited` may be None."""
    return BinaryLabels(
        _signs("y", seen, rows), _signs("audit", audited, rows), _weights(weights, rows)
    )


def _column(name: str, values: Any, rows: int) -> np.ndarray:
    # NumPy would turn every item of a mixed list into text.
    column = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if column.shape != (rows,):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {column.shape}.")
    return column


def _signs(name: str, labels: Any, rows: int) -> Signs:
    if labels is None:
        return np.zeros(rows, np.int8)
    column = _column(name, labels, rows)
    if column.dtype.kind in "biuf":
        positive, negative = column == 1, (column == 0) | (column == -1)
        if (positive | negative | (column != column)).all():
            signs: Signs = positive.view(np.int8) - negative.view(np.int8)
            return signs
    return np.array([sign_of(label) for label in column.tolist()], np.int8)


def _weights(weights: Any, rows: int) -> Floats:
    if weights is None or np.ndim(weights) == 0:
        return np.full(rows, 1.0 if weights is None else weight_of(weights))
    column = _column("w", weights, rows)
    if column.dtype.kind in "biuf" and ((column >= 0) & (column <= HEAVIEST)).all():
        return column.astype(np.float64)
    return np.array([weight_of(weight) for weight in column.tolist()], np.float64)
