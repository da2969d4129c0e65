"""Reading the settings that the binary classifiers share. A bad one is a ValueError."""

import math
from numbers import Integral, Real
from typing import Any

from unflip.rates import Known, known_rates

Noise = str | tuple[float | str, float | str]
_EXTREME = 1e50  # beyond this, or its inverse, products of settings and values could overflow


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
