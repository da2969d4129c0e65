"""Raw sums of predictions by label, from which every binary metric can be read at any rates."""

import math
from typing import NamedTuple

import numpy as np

from unflip.state import State
from unflip_records.arrays import Flags, Floats, Indices, Ints, Signs
from unflip_records.jit import compiled

# Probabilities are held this far from 0 and 1, as in scikit-learn's log loss.
EPSILON = float(np.finfo(np.float64).eps)
# Bins are even in the root of the log-odds: finest near ½, where a young model's scores crowd, and
# still only 1% wide in probability at one in a thousand.
BINS_PER_ROOT = 400
HALF_BINS = math.ceil(BINS_PER_ROOT * math.sqrt(-math.log(EPSILON)))


class Tally(NamedTuple):
    """Sums over events. Index 0 of each array is for the label -1, and index 1 for +1."""

    histogram: Ints  # (2, bins), by rising probability
    predicted: Ints  # events predicted positive
    loss_if_negative: Floats  # the log loss, had the true label been -1
    log_odds: Floats  # a true label of +1 lowers an event's log loss by this much
    squared_log_odds: Floats

    @classmethod
    def empty(cls) -> "Tally":
        histogram = np.zeros((2, 2 * HALF_BINS + 1), np.int64)
        return cls(histogram, np.zeros(2, np.int64), np.zeros(2), np.zeros(2), np.zeros(2))

    @classmethod
    def from_state(cls, state: State) -> "Tally":
        tally = cls.empty()
        tally.histogram[:, state["bins"]] = state["histogram"]
        for name in cls._fields[1:]:
            getattr(tally, name)[:] = state[name]
        return tally

    def state(self) -> State:
        """The sums, with only the bins in use."""
        bins = np.flatnonzero(self.histogram.any(axis=0))
        return {**self._asdict(), "bins": bins, "histogram": self.histogram[:, bins]}

    def merged(self, parts: list["Tally"]) -> "Tally":
        """This tally, plus what each of `parts` has added to a copy of it."""
        return Tally._make(
            start + sum(end - start for end in ends)
            for start, *ends in zip(self, *parts, strict=True)
        )


class Graded(NamedTuple):
    """Predictions with what a tally needs of their probabilities, whatever their labels."""

    predicted: Flags
    bins: Indices
    loss_if_negative: Floats
    log_odds: Floats

    @classmethod
    def of(cls, predicted: Flags, probability: Floats) -> "Graded":
        # Unlike clip, these let no NaN through to become a bin number.
        chance = np.fmin(np.fmax(probability, EPSILON), 1 - EPSILON)
        loss_if_negative = -np.log(1 - chance)
        log_odds = np.log(chance) + loss_if_negative
        bins = HALF_BINS + BINS_PER_ROOT * np.copysign(np.sqrt(np.abs(log_odds)), log_odds)
        return cls(predicted, bins.astype(np.int32), loss_if_negative, log_odds)


@compiled
def add_to_tally(tally: Tally, events: Graded, labels: Signs) -> None:
    """Count each event that has a label, strictly in order."""
    for row in range(len(labels)):
        if labels[row] != 0:
            side = int(labels[row] > 0)
            log_odds = events.log_odds[row]
            tally.histogram[side, events.bins[row]] += 1
            tally.predicted[side] += events.predicted[row]
            tally.loss_if_negative[side] += events.loss_if_negative[row]
            tally.log_odds[side] += log_odds
            tally.squared_log_odds[side] += log_odds * log_odds
