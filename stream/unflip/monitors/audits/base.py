"""What the estimators from audits have in common."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.batches import Predictions
from unflip_records.arrays import Floats, Ints

LEAST_AUDITS = 20  # from this many on, the estimates rest on audits
DRAWS = 2000
# Of the draws, outside each end of a 95% interval. With few audits in a cell the draws spread a
# little too narrowly: at 0.025 the intervals held the truth in 91 to 97% of runs.
TAIL = 0.015
# Random audits and chosen ones are two samples: how their chances compare is not known.
DESIGNS = 2
_WEIGHT_STEP = 1 / 16


class Audits(NamedTuple):
    """Verified labels of events that were drawn by chance."""

    events: Ints
    predictions: Predictions  # made when each event first came
    seen: Any  # a column of the target's type, as is `true`
    true: Any
    chance: Floats  # with which each was drawn. NaN if all events had the same


def weights_of(chance: Floats) -> tuple[Ints, Floats]:
    """Each audit's design, and the events that it stands for beside others of that design.

    Weights are rounded to a power of two, so that their sums are exact in any order.
    """
    is_chosen = ~np.isnan(chance)
    weights = np.round(1 / np.where(is_chosen, chance, 1.0) / _WEIGHT_STEP) * _WEIGHT_STEP
    return is_chosen.astype(np.int64), weights


def effective_size(weights: Floats, squares: Floats) -> Floats:
    """The random audits that weighted ones are worth (Kish), from the sums of w and of w²."""
    return weights * weights / np.maximum(squares, 1.0)


def interval(draws: Floats, estimate: float | None) -> list[float] | None:
    """From the draws in which a figure is defined. It is widened to hold the estimate."""
    defined = draws[~np.isnan(draws)]
    if estimate is None or math.isnan(estimate) or not len(defined):
        return None
    low, high = np.quantile(defined, [TAIL, 1 - TAIL]).tolist()
    return [min(low, float(estimate)), max(high, float(estimate))]


def audits_to_halve(audits: int, events: int) -> int:
    """Further audits of these events that halve an interval, whose square goes as 1/n - 1/N."""
    return math.ceil(4 * audits * events / max(events + 3 * audits, 1)) - audits


def padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`array`, with zeros added so that its last axes are at least as long as `shape`."""
    wanted = (0,) * (array.ndim - len(shape)) + shape
    more = [(0, max(length - own, 0)) for own, length in zip(array.shape, wanted, strict=True)]
    return np.pad(array, more) if any(after for _, after in more) else array
