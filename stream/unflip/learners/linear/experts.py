"""The memory of the default learner's experts. Their update is in `experts_loop`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.learners.base import RegretTerms
from unflip.learners.linear.kalman import BELIEF, INTERCEPT_VARIANCE, PANEL, run_experts
from unflip.learners.linear.losses import LOGISTIC
from unflip.learners.linear.rule import Arguments
from unflip.noise.flips.model import FlipModel
from unflip.noise.rates import Rates
from unflip.state import State, grown
from unflip.tables import aligned, as_numbers, from_numbers, sized
from unflip_records.arrays import Floats, Indices
from unflip_records.jit.lanes import LANES

_COMPARATOR_RADIUS = 10.0  # the experts need no ball; the regret figures do


class Experts:
    """An update rule that follows drift and, unless they are given, estimates the rates."""

    def __init__(self, rates: Rates | None, threshold: float | None) -> None:
        self.tracker = FlipModel(rates)
        self.terms = RegretTerms(LOGISTIC, _COMPARATOR_RADIUS, intercept=True)
        self._beliefs = np.zeros(1, BELIEF)
        self._beliefs["variance"] = INTERCEPT_VARIANCE
        self._panel = np.zeros(1, PANEL)
        self._panel["trust"] = 1 / LANES
        self.retune(rates, threshold)

    def retune(self, rates: Rates | None, threshold: float | None) -> None:
        self.tracker.retune(rates)
        if threshold is None and self._panel["follows_share"][0]:
            return
        self._panel["follows_share"], self._panel["share_events"] = threshold is None, 0.0
        self._panel["threshold"] = threshold = threshold or 0.5
        self._panel["threshold_odds"] = math.log(threshold / (1 - threshold))

    def calls(self, slots: int, arguments: Arguments) -> list[partial[None]]:
        if slots >= len(self._beliefs):
            self._beliefs = aligned(grown(self._beliefs, slots + 1))
        return [partial(run_experts, self._beliefs, self._panel, self.tracker.memory, *arguments)]

    def weights(self, slots: int) -> Floats:
        weights: Floats = sized(self._beliefs, slots + 1)["mean"] @ self._panel["trust"][0]
        return weights

    def state(self) -> State:
        return {
            "beliefs": as_numbers(self._beliefs),
            "panel": as_numbers(self._panel),
            "tracker": self.tracker.state(),
        }

    def restore(self, state: State) -> None:
        self._beliefs = from_numbers(state["beliefs"], BELIEF)
        self._panel = from_numbers(state["panel"], PANEL)
        self.tracker.restore(state["tracker"])

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        """Average each belief, by precision, over the parts that changed it.

        Multiplying the beliefs would be exact for independent features. With correlated ones every
        part corrects the same error, and the product overshoots.
        """
        size = max(len(self._beliefs), *(int(place.max()) + 1 for place in places))
        beliefs = sized(self._beliefs, size).copy()
        voters, precision, pull = np.zeros((3, size, LANES))
        for part, place in zip(parts, places, strict=True):
            own = sized(part._beliefs, len(place))
            changed = own != sized(self._beliefs, len(place))
            own, place = own[changed], place[changed]
            np.add.at(voters, place, 1.0)
            np.add.at(precision, place, 1.0 / own["variance"])
            np.add.at(pull, place, own["mean"] / own["variance"])
        np.divide(pull, precision, out=beliefs["mean"], where=voters > 0)
        np.divide(voters, precision, out=beliefs["variance"], where=voters > 0)
        self._beliefs = aligned(beliefs)

        panels = np.concatenate([part._panel for part in parts])
        self._panel["trust"] = panels["trust"].mean(axis=0)
        if self._panel["follows_share"][0]:
            for field in "threshold", "threshold_odds", "share_events":
                self._panel[field] = np.average(panels[field], weights=panels["share_events"] + 1)
        self.tracker.merge([part.tracker for part in parts])
