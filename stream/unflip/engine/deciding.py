"""A threshold of the user's, in place of the one that the learner's utility implies."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Self

import numpy as np

from unflip.batches import Predictions
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats
from unflip_records.errors import InputError

_FLAGS_REMEMBERED, _LEAST_MEMORY, _MOST_MEMORY = 100, 2000, 1_000_000
_RENEWALS = 16  # of the threshold, while the memory is replaced once
_REPAYMENTS = 4  # of what was overspent, in that time
_COURSE = ("threshold", "left", "period", "flags", "overspent")


class Decision:
    """For a share of flags, the threshold is a quantile of the recent events' probabilities.

    That lags behind a model that is still changing, so flags too many or too few are made up for.
    """

    def __init__(self, settings: Settings) -> None:
        if settings.threshold is not None and settings.flag_share:
            raise InputError(f"give {mention('threshold')} or {mention('flag_share')}, not both.")
        self._settings, self._share = settings, settings.flag_share
        self._threshold = 1.0 if self._share else settings.threshold
        wanted = ceil(_FLAGS_REMEMBERED / (self._share or 1))
        self._memory = min(max(wanted, _LEAST_MEMORY), _MOST_MEMORY)
        self._recent: Floats = np.empty(0)
        self._left = 1  # events until the threshold is renewed
        self._period, self._flags = (
            1,
            0,
        )  # the events between renewals, and the flags since the last
        self._overspent = 0.0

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

    def applied_to(self, model: Any) -> Any:
        """The estimator, made to decide as the job last did."""
        if self._threshold is not None:
            threshold = min(max(self._threshold, 1e-9), 1 - 1e-9)
            model.utility = f"cost:{threshold},{1 - threshold}"
        return model

    def report(self) -> dict[str, Any]:
        utility = self._settings.utility
        return {"threshold": self._threshold, "flag_share": self._share, "utility": utility}

    def state(self) -> State:
        own = {name: getattr(self, f"_{name}") for name in _COURSE}
        return {"share": self._share, "recent": self._recent, **own}

    def restore(self, state: State) -> None:
        if self._share:
            self._recent = np.array(state["recent"])[-self._memory :]
            if state["share"] == self._share:
                for name in _COURSE:
                    setattr(self, f"_{name}", state[name])
            else:
                self._renew()

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        if self._share:
            each = ceil(self._memory / len(parts))
            self._recent = np.concatenate([part._recent[-each:] for part in parts])
            self._renew()
