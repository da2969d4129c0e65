"""A threshold of the user's, in place of the one that the learner's utility implies."""

from collections.abc import Sequence
from math import ceil
from typing import Self

import numpy as np

from unflip.batches import Predictions
from unflip.options.deciding import DecidingOptions
from unflip.options.declaring import mention
from unflip.state import Alignment, DeclaredState, Kept, State
from unflip.summary import DecisionFigures
from unflip_records.arrays import Flags, Floats
from unflip_records.errors import InputError

_FLAGS_REMEMBERED, _LEAST_MEMORY, _MOST_MEMORY = 100, 2000, 1_000_000
_RENEWALS = 16  # of the threshold, while the memory is replaced once
_REPAYMENTS = 4  # of what was overspent, in that time


class Decision(DeclaredState):
    """Turns scores into decisions, by a fixed threshold or a budget of flags, if either is set.

    For a budget, the threshold is a quantile of the recent events' probabilities. That lags behind
    a model that is still changing, so flags too many or too few are made up for.
    """

    _share: Kept[float | None]
    _threshold: Kept[float | None]
    _recent: Kept[Floats]
    _period: Kept[int] = 1  # events between renewals of the threshold
    _left: Kept[int] = 1  # until the next
    _flags: Kept[int] = 0  # since the last
    _overspent: Kept[float] = 0.0

    def __init__(self, options: DecidingOptions, utility: str) -> None:
        if options.threshold is not None and options.flag_share:
            raise InputError(f"give {mention('threshold')} or {mention('flag_share')}, not both.")
        self._utility, self._share = utility, options.flag_share
        self._threshold = 1.0 if self._share else options.threshold
        wanted = ceil(_FLAGS_REMEMBERED / (self._share or 1))
        self._memory, self._recent = min(max(wanted, _LEAST_MEMORY), _MOST_MEMORY), np.empty(0)

    def decide(self, predictions: Predictions, is_new: Flags | None = None) -> Predictions:
        """Only the rows that `is_new` marks move the threshold, and only for later rows."""
        if self._threshold is None:
            return predictions
        thresholds = np.full(len(predictions.known), self._threshold)
        rows = np.flatnonzero(is_new if self._share and is_new is not None else [])
        while len(rows):
            taken, rows = rows[: self._left], rows[self._left :]
            self._recent = np.append(self._recent, predictions.scores[taken, 0])[-self._memory :]
            self._left -= len(taken)
            self._flags += int(np.count_nonzero(predictions.scores[taken, 0] > thresholds[taken]))
            if not self._left:
                self._renew()
                thresholds[taken[-1] + 1 :] = self._threshold
        return predictions._replace(predicted=predictions.scores > thresholds[:, None])

    def _renew(self) -> None:
        assert self._share is not None
        budget = self._share * len(self._recent)
        overspent = self._overspent + self._flags - self._share * (self._period - self._left)
        self._overspent = min(max(overspent, -budget / _REPAYMENTS), budget / _REPAYMENTS)
        flags = min(int(budget - self._overspent * _REPAYMENTS), len(self._recent))
        if not flags:
            self._threshold = float(self._recent.max(initial=0.0)) if budget >= 1 else 1.0
        elif flags == len(self._recent):
            self._threshold = 0.0
        else:
            self._threshold = float(np.partition(self._recent, -flags - 1)[-flags - 1])
        self._left = self._period = max(len(self._recent) // _RENEWALS, 1)
        self._flags = 0

    def as_utility(self) -> str | None:
        """The costs under which a classifier decides as the job last did, if it was told how."""
        if self._threshold is None:
            return None
        threshold = min(max(self._threshold, 1e-9), 1 - 1e-9)
        return f"cost:{threshold},{1 - threshold}"

    def report(self, learners_own: float | None) -> DecisionFigures:
        return DecisionFigures(
            threshold=self._threshold,
            flag_share=self._share,
            utility=self._utility,
            in_use=learners_own if self._threshold is None else self._threshold,
        )

    def restore(self, state: State) -> None:
        """Under another budget, only the recent scores still hold."""
        if self._share and state["share"] == self._share:
            super().restore(state)
        elif self._share:
            self._recent = np.array(state["recent"])[-self._memory :]
            self._renew()

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        if self._share:
            each = ceil(self._memory / len(parts))
            self._recent = np.concatenate([part._recent[-each:] for part in parts])
            self._renew()
