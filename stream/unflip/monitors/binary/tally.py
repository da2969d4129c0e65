"""Raw sums of predictions by label, from which every binary metric can be read at any rates."""

import math
from typing import NamedTuple

import numpy as np

from unflip.state import State
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.jit import compiled, inlined

# Probabilities are held this far from 0 and 1, as in scikit-learn's log loss.
EPSILON = float(np.finfo(np.float64).eps)
# Bins are even in the root of the log-odds: finest near ½, where a young model's scores crowd, and
# still only 1% wide in probability at one in a thousand.
BINS_PER_ROOT = 400
HALF_BINS = math.ceil(BINS_PER_ROOT * math.sqrt(-math.log(EPSILON)))
BINS = 2 * HALF_BINS + 1


class Tally(NamedTuple):
    """Sums over events. Index 0 of each array is for the label -1, and index 1 for +1."""

    histogram: Ints  # by label, by whether it was predicted positive, and by rising probability
    loss_if_negative: Floats  # the log loss, had the true label been -1
    log_odds: Floats  # a true label of +1 lowers an event's log loss by this much
    squared_log_odds: Floats

    @classmethod
    def empty(cls) -> "Tally":
        return cls(np.zeros((2, 2, BINS), np.int64), np.zeros(2), np.zeros(2), np.zeros(2))

    @classmethod
    def from_state(cls, state: State) -> "Tally":
        tally = cls.empty()
        tally.histogram[:, :, state["bins"]] = state["histogram"]
        for name in cls._fields[1:]:
            getattr(tally, name)[:] = state[name]
        return tally

    def state(self) -> State:
        """The sums, with only the bins in use."""
        bins = np.flatnonzero(self.histogram.any(axis=(0, 1)))
        return {**self._asdict(), "bins": bins, "histogram": self.histogram[:, :, bins]}

    def merged(self, parts: list["Tally"]) -> "Tally":
        """This tally, plus what each of `parts` has added to a copy of it."""
        return Tally._make(
            start + sum(end - start for end in ends)
            for start, *ends in zip(self, *parts, strict=True)
        )


class Graded(NamedTuple):
    """Predictions with the logarithms of their probabilities, which NumPy takes several at once."""

    predicted: Flags
    log_positive: Floats
    log_negative: Floats

    @classmethod
    def of(cls, predicted: Flags, probability: Floats) -> "Graded":
        chances = np.empty((2, len(probability)))
        _hold_chances(np.ascontiguousarray(probability, np.float64), chances)
        return cls(np.ascontiguousarray(predicted), *np.log(chances, out=chances))

    @property
    def bins(self) -> Ints:
        return bins_of(self.log_positive - self.log_negative)


def bins_of(log_odds: Floats) -> Ints:
    return _place(log_odds).astype(np.int64)


def log_odds_of(bins: Ints) -> Floats:
    """In the middle of each bin."""
    roots = (bins + 0.5 - HALF_BINS) / BINS_PER_ROOT
    return roots * np.abs(roots)


@inlined
def _place(log_odds: Floats) -> Floats:
    """For an array in Python, and for one number in compiled code."""
    place: Floats = HALF_BINS + BINS_PER_ROOT * np.copysign(np.sqrt(np.abs(log_odds)), log_odds)
    return place


@compiled
def _hold_chances(probability: Floats, chances: Floats) -> None:
    for row in range(len(probability)):
        # Written so that a NaN fails the test, and never becomes a bin number.
        chance = min(probability[row], 1.0 - EPSILON) if probability[row] > EPSILON else EPSILON
        chances[0, row], chances[1, row] = chance, 1.0 - chance


@compiled
def add_to_tally(tally: Tally, events: Graded, labels: Signs) -> None:
    """Count each event that has a label, strictly in order."""
    for row in range(len(labels)):
        if labels[row] != 0:
            side = int(labels[row] > 0)
            log_odds = events.log_positive[row] - events.log_negative[row]
            tally.histogram[side, int(events.predicted[row]), int(_place(log_odds))] += 1
            tally.loss_if_negative[side] -= events.log_negative[row]
            tally.log_odds[side] += log_odds
            tally.squared_log_odds[side] += log_odds * log_odds
