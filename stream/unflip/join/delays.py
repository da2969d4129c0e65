"""How long reports take, where only positives are reported, and the wait that this calls for."""

from math import expm1, inf

import numpy as np

from unflip.state import DeclaredState, Kept
from unflip.summary.waiting import DelayFigures
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import inlined

# The upper ends of the bins of ages, in seconds or events: 0, and then eight to a doubling.
EDGES = np.append(0.0, 2 ** (np.arange(8 * 32 + 1) / 8))
_MEMORY = 10_000  # reports on finished events. At this many the older ones count half
_FEW = 20  # reports, which are too few to set a wait or to be taken at their word
_COVERED, _MARGIN = 0.99, 1.5  # a wait is this many times the age that covers this share
_LEAST_WAIT = {"seconds": 86400.0, "events": 200.0}
_CHARTED = np.r_[0.01, np.arange(1, 20) / 20, 0.99]


def _bins(ages: Floats) -> Ints:
    return np.minimum(np.searchsorted(EDGES, ages), len(EDGES) - 1)


@inlined
def share_at(shares: Floats, age: float, edge: int) -> tuple[float, int]:
    """`Delays.share_by` for one age, and its bin. The search for that starts at `edge`."""
    while edge > 1 and age < EDGES[edge - 1]:
        edge -= 1
    while edge < len(EDGES) - 1 and age > EDGES[edge]:
        edge += 1
    within = min((age - EDGES[edge - 1]) / (EDGES[edge] - EDGES[edge - 1]), 1.0)
    return shares[edge - 1] + within * (shares[edge] - shares[edge - 1]), edge


class Delays(DeclaredState):
    """The distribution of the delays, with allowance for the reports that are still to come.

    The delays seen so far are too short, since a young event can only have a quick report. The
    product-limit estimate in reverse time (Lynden-Bell) compares each delay only with those of
    events that are old enough to have shown it.
    """

    _finished: Kept[Floats]  # by bin: the reports on events whose wait has ended
    _shares: Kept[Floats]
    reports: Kept[int] = 0  # behind the shares
    wait: Kept[float | None] = None  # in `unit`; None until there are enough reports

    def __init__(self, *, by_time: bool) -> None:
        self.unit = "seconds" if by_time else "events"
        self._finished, self._shares = np.zeros((2, len(EDGES)))

    def add_finished(self, delays: Floats) -> None:
        """Count the reports on events that wait no longer."""
        np.add.at(self._finished, _bins(delays), 1)

    def refit(self, ages: Floats, delays: Floats) -> None:
        """Estimate anew, from the ages and delays of the reported events that still wait."""
        if self._finished.sum() >= _MEMORY:
            self._finished = np.ceil(self._finished / 2)
        self.reports = len(delays) + int(self._finished.sum())
        if not self.reports:
            return
        own, unreached = _bins(delays), np.searchsorted(EDGES, ages, side="right")
        is_shown = own < unreached
        came = self._finished + np.bincount(own[is_shown], minlength=len(EDGES))
        left = np.bincount(unreached[is_shown], minlength=len(EDGES) + 1)[:-1]
        # The 1 keeps the first few reports from ruling out every shorter delay.
        earlier = 1 - came / (np.cumsum(came - left) + 1)
        self._shares = np.append(np.cumprod(earlier[:0:-1])[::-1], 1.0)
        if self.reports >= _FEW:
            self.wait = max(_MARGIN * self._quantile(_COVERED), _LEAST_WAIT[self.unit])

    @property
    def cautious_shares(self) -> Floats:
        """At each of `EDGES`: the share of reports that has come, lowered while they are few.

        The first reports are the quickest, and say nothing of delays longer than the stream so far.
        """
        return self._shares * -expm1(-self.reports / _FEW)

    def share_by(self, ages: Floats) -> Floats:
        """The share of reports that has come at each age. 0 until one has."""
        return np.interp(ages, EDGES, self._shares)

    def _quantile(self, share: float) -> float:
        last = int(np.searchsorted(self._shares, share))
        around = slice(max(last - 1, 0), last + 1)
        return float(np.interp(share, self._shares[around], EDGES[around]))

    def report(self, given_wait: float | None) -> DelayFigures:
        """`given_wait` is the user's, in `unit`: infinite if it counts in another."""
        curve = [[self._quantile(it), it] for it in _CHARTED.tolist()] if self.reports else []
        median, p90, p99 = (self._quantile(it) if curve else None for it in (0.5, 0.9, 0.99))
        wait = self.wait if given_wait is None else given_wait
        return DelayFigures(
            unit=self.unit,
            reports=self.reports,
            median=median,
            p90=p90,
            p99=p99,
            curve=curve,
            wait=None if wait == inf else wait,
            wait_source="observed" if given_wait is None else "given",
        )
