"""When an expert sleeps: while what it adds to the stack is not worth its time."""

import numpy as np

from unflip.state import DeclaredState, Kept
from unflip_records.arrays import Floats

# The stack without an expert could be made surer or less sure at no cost, so that is no gain.
SHARPNESS = np.array([0.8, 1.0, 1.25, 1.6, 2.2])
_PERIOD = 1024  # rows between judgements
_RENT = 2e-3  # the log likelihood that an expert must earn per row
_FIRST_CREDIT, _TRIAL_CREDIT, _MOST_CREDIT = 4.0, 0.0, 20.0
_BACK_OFF, _LONGEST_REST = 7, 1 << 21  # a rest is so many times the rows so far


class Probation(DeclaredState):
    """An expert's account of its gains, and the course of its sleep.

    One that runs out of credit rests, then learns some rows to warm up, and is then tried again.
    """

    rest: Kept[int] = 0  # rows that it is still to pass over
    is_warming: Kept[bool] = False
    earned: Kept[Floats]  # by sharpness, since the stack last cleared it
    _rows: Kept[int] = 0
    _judged_at: Kept[int] = 0
    _gains: Kept[Floats]  # by sharpness, since the last judgement
    _credit: Kept[float] = _FIRST_CREDIT

    def __init__(self) -> None:
        self.earned, self._gains = np.zeros(len(SHARPNESS)), np.zeros(len(SHARPNESS))

    @property
    def is_at_work(self) -> bool:
        return not (self.rest or self.is_warming)

    def pass_over(self, rows: int) -> None:
        self.rest, self._rows = self.rest - rows, self._rows + rows

    def warmed_up(self, rows: int) -> None:
        self.is_warming, self._credit = False, _TRIAL_CREDIT
        self._rows = self._judged_at = self._rows + rows

    def judge(self, rows: int, gains: Floats, *, may_sleep: bool) -> None:
        """Count a mini-batch in which the expert was at work."""
        self._rows += rows
        self.earned, self._gains = self.earned + gains, self._gains + gains
        if (run := self._rows - self._judged_at) >= _PERIOD:
            self._credit = min(self._credit + float(self._gains.min()) - _RENT * run, _MOST_CREDIT)
            self._judged_at, self._gains = self._rows, np.zeros(len(SHARPNESS))
            if may_sleep and self._credit < 0:
                self.rest, self.is_warming = min(_BACK_OFF * self._rows, _LONGEST_REST), True


def gains_of(part: Floats, predicted: Floats, truth: Floats, weight: Floats) -> Floats:
    """By sharpness: the log likelihood that the labels lose without this `part` of the scores."""
    # By class first, since NumPy is slow to sum along a short last axis.
    part, predicted, truth = (np.ascontiguousarray(it.T) for it in (part, predicted, truth))
    predicted = np.maximum(predicted, 1e-12)
    without = np.log(predicted) - part
    odds = np.exp(SHARPNESS[:, None, None] * (without - without.max(axis=0)))
    ratios = (odds * (truth / predicted)).sum(axis=1) / odds.sum(axis=1)
    gains: Floats = -(np.log(np.maximum(ratios, 1e-12)) * weight).sum(axis=1)
    return gains


def leave_out(weights: Floats, covariance: Floats, parts: list[int], variance: float) -> None:
    """Give a stack the weights that it would have had without these parts, which start anew."""
    for part in parts:
        column = covariance[:, part].copy()
        weights -= column * (weights[part] / column[part])
        covariance -= np.outer(column, column) / column[part]
        weights[part] = covariance[part] = covariance[:, part] = 0.0
        covariance[part, part] = variance
