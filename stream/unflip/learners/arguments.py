"""Checks of the parameters, labels and weights that callers give. A bad one is a ValueError."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from unflip.features.encoder import Encoder
from unflip.rates import Known, known_rates
from unflip.schema import Schema
from unflip.targets.signs import BinaryLabels, SignReader
from unflip.targets.weights import HEAVIEST
from unflip_records.arrays import Floats, Signs
from unflip_records.objects import from_objects

Noise = str | tuple[float | str, float | str]
_EXTREME = 1e50  # beyond this, or its inverse, products of settings and values could overflow


NO_LABEL = "there is no label to learn from"
_REMEMBERED = 1000


def given_rates(noise: Any) -> Known:
    """The rates that are not to be estimated."""
    if _is_auto(noise):
        return None
    try:
        pair = rho_pos, rho_neg = tuple(noise)
    except (TypeError, ValueError):
        pair = rho_pos, rho_neg = None, None
    if not all(isinstance(rate, Real) or _is_auto(rate) for rate in pair):
        raise ValueError(
            f'noise must be "auto" or a pair (rho_pos, rho_neg), not {noise!r}. '
            'One of the pair may be "auto".'
        )
    return known_rates(*(None if _is_auto(rate) else float(rate) for rate in (rho_pos, rho_neg)))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def threshold_of(utility: Any) -> float | None:
    """The chance above which to predict a positive. None for AM, where it is their share."""
    if utility == "am":
        return None
    if utility == "accuracy":
        return 0.5
    kind, _, costs = str(utility).partition(":")
    try:
        false_positive, false_negative = (float(cost) for cost in costs.split(","))
    except ValueError:
        false_positive = false_negative = math.nan
    if kind == "cost" and false_positive > 0 and false_negative > 0:
        threshold = false_positive / (false_positive + false_negative)
        if 1e-12 < threshold < 1 - 1e-12:
            return threshold
    raise ValueError(
        f"unknown utility {utility!r}: choose accuracy, am, or cost:FP,FN with the costs of a "
        "false positive and a false negative, both above 0."
    )


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 1 / _EXTREME <= number <= _EXTREME:
            return number
    raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, Integral):
        return int(value)
    raise ValueError(f"{name} must be a whole number, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a parameter that is not a whole number from `least` up."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} is {value!r}: give a whole number, {least} or more.")


def tree_mode(mode: object) -> str:
    """The checked value of `trees`."""
    if not (isinstance(mode, str) and mode in ("auto", "on", "off")):
        raise ValueError(f"unknown trees {mode!r}: choose auto, on or off.")
    return mode


def encoder_for(
    schema: Schema | None, categorical: Sequence[str] | None, *, reads_vectors: bool = False
) -> Encoder:
    """A new encoder for a model with these two parameters."""
    schema, named = schema or Schema(), categorical or ()
    names = map(str, [named] if isinstance(named, str) else named)
    roles = replace(schema.roles, categorical=(*schema.roles.categorical, *names))
    return Encoder(roles, schema.embed, reads_vectors=reads_vectors)


class CopiedOnLoad:
    """A model that copies its arrays when it is unpickled.

    `joblib.load(mmap_mode="r")` hands them over read-only, which compiled loops cannot take.
    """

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(deepcopy(state))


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
