"""The memory of gradient descent, and its regret bound. The update is in `descent_loop`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels, RegretTerms, Scored
from unflip.learners.linear.algorithm_1 import (
    ADAPTIVE,
    ANYTIME,
    DESCENT,
    FIXED,
    PAPER,
    WEIGHT,
    class_weight,
    run_descent,
    score_at,
)
from unflip.learners.linear.experts import Experts
from unflip.learners.linear.inputs import Inputs, row_lengths
from unflip.learners.linear.losses import DEFINITIONS
from unflip.learners.linear.outputs import Rows
from unflip.learners.linear.rule import RuleLearner, labelled_rows
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known, Rates
from unflip.state import Alignment, State
from unflip.tables import as_numbers, from_numbers
from unflip_records.arrays import Floats, Indices
from unflip_records.jit.lanes import LANES

STEP_RULES = {"adaptive": ADAPTIVE, "paper": PAPER, "anytime": ANYTIME}
# The mean of n parts has come only as far as one of them, but with less noise, so a merge goes on
# by n to this power. From twice as far, parts that had each converged would never settle.
_REACH_POWER, _LONGEST_REACH = 0.25, 1.6


class Plan(NamedTuple):
    """The checked settings of a descent."""

    weighted: bool
    known: Known
    threshold: float | None
    terms: RegretTerms
    step: str | float
    horizon: float | None
    max_norm: float | None

    @property
    def rates(self) -> Rates | None:
        """Both, if they are given."""
        return self.known if isinstance(self.known, Rates) else None

    @property
    def has_theorem(self) -> bool:
        return self.step in ("paper", "anytime")


class Descent:
    """An update rule. To estimate the rates it runs the default learner beside itself, as a pilot.

    Rates read off its own scores would feed on themselves, since these scores follow the rates.
    """

    def __init__(self, plan: Plan) -> None:
        self.terms = plan.terms
        self._pilot: Experts | None = None
        self.tracker = FlipModel(plan.known)
        self._table = np.zeros((2, 1 + LANES))
        self.model = model = np.zeros(1, DESCENT)
        model["loss"], model["radius"], model["intercept"] = plan.terms
        if isinstance(plan.step, str):
            model["step_rule"] = STEP_RULES[plan.step]
            model["step"] = DEFINITIONS[plan.terms.loss].step
        else:
            model["step_rule"], model["step"] = FIXED, plan.step
        model["weighted"], model["seen_share"], model["scale"] = plan.weighted, 0.5, 1.0
        self.retune(plan.known, plan.threshold)

    def retune(self, known: Known, threshold: float | None) -> None:
        """The threshold is a part of the loss. The scores move, for it to act at once."""
        before = class_weight(self.model, *self.tracker.working())
        self.tracker.retune(known)
        rates = known if isinstance(known, Rates) else None
        self._pilot = None if rates else self._pilot or Experts(None, 0.5)
        if self._pilot:
            self._pilot.tracker = self.tracker
        self.model["piloted"], self.model["threshold"] = rates is None, threshold or 0.0
        self.model["rho_pos"], self.model["rho_neg"] = rates or (0.0, 0.0)
        after = class_weight(self.model, *self.tracker.working())
        if after != before and self.model["events"][0]:
            self.model["offset"] -= score_at(self.terms.loss, after, before)

    def calls(self, slots: int, rows: Rows) -> list[partial[None]]:
        if slots + LANES >= self._table.shape[1]:
            self._table = self._columns(2 * slots + 1 + LANES)
        piloting = self._pilot.calls(slots, rows) if self._pilot else []
        return [*piloting, partial(run_descent, self._table, self.model, rows)]

    def _columns(self, count: int) -> Floats:
        """A copy of the table, cut or padded to this many columns."""
        kept = self._table[:, :count]
        return np.pad(kept, ((0, 0), (0, count - kept.shape[1])))

    def weights(self, slots: int) -> Floats:
        weights: Floats = self._columns(slots + 1)[WEIGHT] * self.model["scale"]
        return weights

    def contributions(self, inputs: Batch) -> tuple[Batch, Floats]:
        weights = self.weights(len(inputs.keys))
        dense = inputs.dense * weights[1 : 1 + inputs.dense.shape[1]]
        parts = inputs._replace(dense=dense, values=inputs.values * weights[1 + inputs.slots])
        return parts, np.full(inputs.rows, weights[0] + self.model["offset"][0])

    def set_weights(self, weights: Floats) -> None:
        """Continue from these weights, the intercept's first, shrunk into the ball."""
        self._table = self._columns(len(weights) + LANES)
        self._table[WEIGHT, : len(weights)] = weights
        norm = float(np.linalg.norm(weights))
        self.model["scale"] = self.terms.radius / max(norm, self.terms.radius)
        self.model["squared_norm"] = min(norm, self.terms.radius) ** 2

    def state(self) -> State:
        used = int(np.flatnonzero(self._table.any(axis=0)).max(initial=0)) + 1
        return {
            "table": self._columns(used),
            "model": as_numbers(self.model),
            "rates": (self._pilot or self.tracker).state(),
        }

    def restore(self, state: State) -> None:
        self._table = np.array(state["table"], np.float64, order="C")
        self.model = from_numbers(state["model"], DESCENT)
        (self._pilot or self.tracker).restore(state["rates"])

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        """Average each weight, by events, over the parts that changed it."""
        size = max(self._table.shape[1], *(int(place.max()) + 1 for place in places))
        models = np.concatenate([part.model for part in parts])
        efforts = models["events"] - self.model["events"]
        sums, evidence = np.zeros((2, size)), np.zeros(size)
        for part, place, effort in zip(parts, places, efforts, strict=True):
            own = part._columns(len(place))
            changed = (own != self._columns(len(place))).any(axis=0)
            own[WEIGHT] *= part.model["scale"]
            np.add.at(evidence, place, effort * changed)
            np.add.at(sums.T, place, (effort * changed * own).T)
        self._table = self._columns(size)
        self._table[WEIGHT] *= np.average(models["scale"], weights=efforts + 1e-9)
        start = self._table[WEIGHT].copy()
        np.divide(sums, evidence, out=self._table, where=evidence > 0)
        reach = np.minimum((evidence / max(efforts.max(), 1.0)) ** _REACH_POWER, _LONGEST_REACH)
        self.set_weights(start + np.maximum(reach, 1.0) * (self._table[WEIGHT] - start))
        self.model["events"] += efforts.max()  # they set the step, which has to suit one part
        self.model["seen_share"] = np.average(models["seen_share"], weights=efforts + 1e-9)
        if self._pilot:
            self._pilot.merge([part._pilot for part in parts if part._pilot], places)
        else:
            self.tracker.merge([part.tracker for part in parts])


class DescentLearner(RuleLearner[Descent]):
    """Adds what the theorem needs: the step from the length of the rows, and the bound."""

    def __init__(self, inputs: Inputs, plan: Plan) -> None:
        super().__init__(inputs, Descent(plan))
        self.plan = plan
        self.takes_single_rows = self.takes_single_rows and not plan.has_theorem
        self.bound_holds = plan.has_theorem and plan.rates is not None and not plan.weighted

    def retune(self, rates: Known, threshold: float | None) -> None:
        super().retune(rates, threshold)
        plan = self.plan._replace(known=rates, threshold=threshold)
        self.plan, self.bound_holds = plan, self.bound_holds and plan == self.plan

    def _run(self, inputs: Batch, labels: BinaryLabels) -> Scored:
        if self.plan.has_theorem:
            self._check_conditions(inputs, labels)
            # The loop divides by the rates' part of L, and for `anytime` by √events.
            factor = 1 / math.sqrt(self.plan.horizon or 1) if self.plan.step == "paper" else 2**0.5
            self.rule.model["step"] = factor * self.plan.terms.radius / self._steepest()
        return super()._run(inputs, labels)

    def _longest(self) -> float:
        """The theorem's X, which counts the intercept's 1."""
        intercept = float(self.plan.terms.intercept)
        return self.plan.max_norm or math.hypot(self.inputs.longest_row(), intercept)

    def _steepest(self) -> float:
        """L X: the longest gradient on a clean label."""
        longest = self._longest()
        loss, radius, _ = self.plan.terms
        return longest * DEFINITIONS[loss].lipschitz(longest * radius)

    def _check_conditions(self, inputs: Batch, labels: BinaryLabels) -> None:
        lengths = np.hypot(row_lengths(inputs), float(self.plan.terms.intercept))
        unfit = (lengths > self._longest() * (1 + 1e-9)) | (labels.weight > 1)
        if (unfit & labelled_rows(labels)).any():
            self.bound_holds = False

    def regret_bound(self) -> float | None:
        if not (self.bound_holds and self.plan.rates):
            return None
        rho_pos, rho_neg = self.plan.rates
        noise = (1 + abs(rho_pos - rho_neg)) / (1 - rho_pos - rho_neg)
        unit = noise * self._steepest() * self.plan.terms.radius
        events = float(self.rule.model["events"][0])
        if self.plan.step == "anytime":
            return unit * math.sqrt(8 * events)
        # At the horizon this is the theorem's L X W √n. Its proof gives the value elsewhere.
        horizon = self.plan.horizon or 1
        return unit * (horizon + events) / (2 * math.sqrt(horizon))

    def state(self) -> State:
        return {**super().state(), "bound_holds": self.bound_holds}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.bound_holds = bool(state["bound_holds"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self.bound_holds = False
