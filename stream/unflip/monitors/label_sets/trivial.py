"""Whether the model beats a guess that ignores the features: the commonest tags first."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation
from unflip.learners.nmld.linear import padded
from unflip.learners.nmld.merging import add_aligned
from unflip.monitors.base import Monitor
from unflip.monitors.label_sets.ranking import rank_rows
from unflip.monitors.label_sets.recent import RecentRows
from unflip.state import Alignment, State
from unflip.summary.label_sets import TrivialRanking
from unflip_records.arrays import Floats

_LEAST_EVENTS, _DEVIATIONS = 200, 3.0
_LEAST_GAIN = 0.02  # of the way from the guess to a perfect ranking
_NO_ROOM = 0.95  # a guess this good, as with a single tag, leaves ranking nothing to show
# Per event: a 1, the guess's average precision, the model's gain over it, the hits of its
# predicted set beyond those of chance, and the squares of the last two.
_WIDTH = 6


class TrivialGuess(Monitor):
    def __init__(self, window: int) -> None:
        self._positives, self._sums = np.zeros(0), np.zeros(_WIDTH)
        self._recent = RecentRows(window, _WIDTH)

    def update(self, observation: Observation) -> None:
        labels, rows = observation.labels, np.flatnonzero(observation.labels.labelled)
        if observation.is_repeat or not len(rows):
            return
        scores, predicted, _ = observation.predictions.take(rows)
        present, known = labels.tags.values[rows] > 0, labels.tags.known[rows]
        tags = present.shape[1]
        counts = np.cumsum(np.vstack([padded(self._positives, tags), present]), axis=0)
        so_far, self._positives = counts[:-1], counts[-1].copy()
        # Equal counts go by first appearance: a tie would count against the guess.
        guess = rank_rows(so_far - np.arange(tags) / 2**20, present, known)[:, 0]
        gain = rank_rows(scores, present, known)[:, 0] - guess
        events = np.maximum(self._sums[0] + np.arange(len(rows)), 1)
        excess = (predicted & present).sum(axis=1) - (predicted * so_far).sum(axis=1) / events
        figures = np.column_stack([np.ones(len(rows)), guess, gain, excess, gain**2, excess**2])
        # A running sum rounds alike however the rows were cut into blocks.
        self._sums = np.cumsum(np.vstack([self._sums, figures]), axis=0)[-1]
        self._recent.add(figures)

    def report(self, *, solve: bool) -> dict[str, Any]:
        recent = _judged(self._recent.rows.sum(axis=0))
        return {"trivial": _judged(self._sums), "window": {"trivial": recent}}

    def state(self) -> State:
        return {"positives": self._positives, "sums": self._sums, "recent": self._recent.state()}

    def restore(self, state: State) -> None:
        self._positives, self._sums = np.array(state["positives"]), np.array(state["sums"])
        self._recent.restore(state["recent"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        tags = max(int(places.labels.max(initial=-1)) + 1 for places in alignments)
        self._positives = (1 - len(parts)) * padded(self._positives, tags)
        for part, places in zip(parts, alignments, strict=True):
            add_aligned(self._positives, part._positives, places.labels)
        self._sums = self._sums + sum(part._sums - self._sums for part in parts)
        self._recent.merge([part._recent for part in parts])


def _judged(sums: Floats) -> TrivialRanking | None:
    if not (events := float(sums[0])):
        return None
    _, guess, gain, excess, gain_square, excess_square = (sums / events).tolist()

    def is_clear(mean: float, square: float) -> bool:
        return mean > _DEVIATIONS * math.sqrt(max(square - mean**2, 0.0) / events)

    ranks_better = is_clear(gain, gain_square) and gain > _LEAST_GAIN * (1 - guess)
    beaten = ranks_better or (guess > _NO_ROOM and is_clear(excess, excess_square))
    return {"average_precision": guess, "beaten": beaten if events >= _LEAST_EVENTS else None}
