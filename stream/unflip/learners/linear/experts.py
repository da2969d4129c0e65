"""The memory of the default learner's experts. Their update is in `kalman`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import RegretTerms
from unflip.learners.corrector import Corrector
from unflip.learners.linear.beliefs import BELIEF, lane_factors, merged
from unflip.learners.linear.kalman import INTERCEPT_VARIANCE, PANEL, Memory, run_experts
from unflip.learners.linear.losses import LOGISTIC
from unflip.learners.linear.outputs import Rows
from unflip.learners.linear.stacking import Stack
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known
from unflip.state import State, grown
from unflip.tables import aligned, as_numbers, from_numbers, sized
from unflip_records.arrays import Floats, Indices
from unflip_records.jit.lanes import LANES

_COMPARATOR_RADIUS = 10.0  # the experts need no ball; the regret figures do
_AVERAGED = ("trust", "habit", "label_share", "batched", "labels")


class Experts:
    """An update rule that follows drift and, unless they are given, estimates the rates."""

    def __init__(self, rates: Known, threshold: float | None) -> None:
        self.tracker = FlipModel(rates)
        self.terms = RegretTerms(LOGISTIC, _COMPARATOR_RADIUS, intercept=True)
        self.stack = Stack()
        self._corrector = Corrector()
        self._beliefs = np.zeros(1, BELIEF)
        self._beliefs["variance"] = INTERCEPT_VARIANCE
        self._panel = np.zeros(1, PANEL)
        self._panel["trust"] = self._panel["habit"] = 1 / LANES
        self._panel["label_share"] = 0.5
        self.retune(rates, threshold)

    def retune(self, rates: Known, threshold: float | None) -> None:
        self.tracker.retune(rates)
        if threshold is None and self._panel["follows_share"][0]:
            return
        self._panel["follows_share"], self._panel["share_events"] = threshold is None, 0.0
        self._panel["threshold"] = threshold = threshold or 0.5
        self._panel["threshold_odds"] = math.log(threshold / (1 - threshold))

    @property
    def age(self) -> int:
        """The events since the start, or since the concept last changed."""
        return int(self._panel["age"][0])

    def calls(self, slots: int, rows: Rows) -> list[partial[None]]:
        if slots >= len(self._beliefs):
            self._beliefs = aligned(grown(self._beliefs, slots + 1))
        forest = self.stack.memory, self.stack.beliefs, self.stack.values
        corrector = self._corrector.memory(slots, has_audits=bool(np.count_nonzero(rows.audited)))
        memory = Memory(self._beliefs, self._panel, self.tracker.memory, *forest, *corrector)
        return [partial(run_experts, memory, rows)]

    def weights(self, slots: int) -> Floats:
        weights: Floats = sized(self._beliefs, slots + 1)["mean"] @ self._panel["trust"][0]
        return weights

    def contributions(self, inputs: Batch) -> tuple[Batch, Floats]:
        """With a forest, these are the linear part of the score, and the stack's constant."""
        beliefs, width = sized(self._beliefs, len(inputs.keys) + 1), inputs.dense.shape[1]
        means, variances = beliefs["mean"], beliefs["variance"]
        row_of = np.repeat(np.arange(inputs.rows), np.diff(inputs.starts))
        spread = variances[0] + inputs.dense**2 @ variances[1 : width + 1]
        np.add.at(spread, row_of, inputs.values[:, None] ** 2 * variances[inputs.slots + 1])
        factor, constant = self.stack.linear_terms()
        factors = factor * lane_factors(self._panel["trust"], spread)
        dense = inputs.dense * (factors @ means[1 : width + 1].T)
        values = inputs.values * (factors[row_of] * means[inputs.slots + 1]).sum(axis=1)
        base = factors @ means[0] + constant - self._panel["threshold_odds"]
        return inputs._replace(dense=dense, values=values), base

    def state(self) -> State:
        return {
            "beliefs": as_numbers(self._beliefs),
            "panel": as_numbers(self._panel),
            "tracker": self.tracker.state(),
            "stack": self.stack.state() if len(self.stack.values) else None,
            "corrector": self._corrector.state(),
        }

    def restore(self, state: State) -> None:
        self._beliefs = from_numbers(state["beliefs"], BELIEF)
        self._panel = from_numbers(state["panel"], PANEL)
        self.tracker.restore(state["tracker"])
        self.stack, self._corrector = Stack(), Corrector()
        for part, name in (self.stack, "stack"), (self._corrector, "corrector"):
            if state[name]:
                part.restore(state[name])

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        self._beliefs = merged(self._beliefs, [part._beliefs for part in parts], places)
        panels = np.concatenate([part._panel for part in parts])
        for field in _AVERAGED:
            self._panel[field] = panels[field].mean(axis=0)
        gains = panels["age"] - self.age
        self._panel["age"] = self.age + gains.sum() if gains.min() >= 0 else panels["age"].min()
        if self._panel["follows_share"][0]:
            for field in "threshold", "threshold_odds", "share_events":
                self._panel[field] = np.average(panels[field], weights=panels["share_events"] + 1)
        self.tracker.merge([part.tracker for part in parts])
        self.stack.merge([part.stack for part in parts])
        slots = [place[1:] - 1 for place in places]
        self._corrector.merge([part._corrector for part in parts], slots)
