"""Algorithm 1: projected gradient descent on a noise-corrected loss, and its regret bound."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels, RegretTerms, Scored
from unflip.learners.experts import ExpertSet
from unflip.learners.linear.inputs import Preprocessor, row_lengths
from unflip.learners.linear.kalman import KalmanRule
from unflip.learners.linear.losses import DEFINITIONS, balanced_chance, unbiased_slope
from unflip.learners.linear.rule import (
    ALPHA,
    DOUBT,
    PROBABILITY,
    RHO_NEG,
    RHO_POS,
    SCORE,
    BinaryRows,
    RuleLearner,
    learned_rows,
)
from unflip.noise.flips.estimation import doubt, label_chances
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known, Rates
from unflip.state import Alignment, Kept, State
from unflip.tables import Record, Table, as_numbers, from_numbers, record_type
from unflip_records.arrays import Floats, Indices
from unflip_records.jit import compiled, inlined
from unflip_records.jit.lanes import LANES, Lanes, filled, load, load_first, store, total

FIXED, PAPER, ANYTIME, ADAPTIVE = range(4)
WEIGHT, SQUARES = range(2)  # rows of the table; SQUARES sums squared gradients, for ADAPTIVE

DESCENT = record_type(
    "loss",
    "step_rule",
    "step",  # the factor of the step that does not change
    "radius",
    "intercept",  # the value of the intercept's feature: 1 or 0
    "weighted",  # 1 to correct by label-dependent costs, 0 by the unbiased loss
    "piloted",  # 1 if the rates are already in the output
    "rho_pos",
    "rho_neg",
    "threshold",  # 0 if it is the share of positives, as for AM
    "seen_share",  # of positives
    "events",
    "scale",  # the weights are the table's times this, so that projecting touches none of them
    "squared_norm",
    "offset",  # of every score, since the threshold was changed
)

_FORGETTING = 1e-4  # of a feature's squared gradients, per event: the step never dies away
_FIRST_SQUARES = 1.0
_SHARE_MEMORY = 50_000.0  # events behind AM's share of positives
_SMALLEST_SCALE = 1e-50


STEP_RULES = {"adaptive": ADAPTIVE, "paper": PAPER, "anytime": ANYTIME}
# The mean of n parts has come only as far as one of them, but with less noise, so a merge goes on
# by n to this power. From twice as far, parts that had each converged would never settle.
_REACH_POWER, _LONGEST_REACH = 0.25, 1.6


@inlined
def _threshold(model: Record, rho_pos: float, rho_neg: float) -> float:
    if model.threshold > 0.0:
        return float(model.threshold)
    signal = 1.0 - rho_pos - rho_neg
    # Noise can push the estimated share below 0, so hold it a standard error inside (0, 1).
    events = min(model.events, _SHARE_MEMORY) + 2.0
    error = math.sqrt(model.seen_share * (1.0 - model.seen_share) / events) / signal
    margin = min(max(error, 1e-9), 0.5)
    return float(min(max((model.seen_share - rho_neg) / signal, margin), 1.0 - margin))


@inlined
def _probability(loss: int, score: float, alpha: float) -> float:
    """The chance of a positive for which this score minimises the α-weighted loss."""
    balanced = balanced_chance(loss, score)
    return alpha * balanced / (alpha * balanced + (1.0 - alpha) * (1.0 - balanced))


@inlined
def _alpha(model: Record, threshold: float, rho_pos: float, rho_neg: float) -> float:
    return rho_neg + (1.0 - rho_pos - rho_neg) * threshold if model.weighted else threshold


def class_weight(models: Table, rho_pos: float, rho_neg: float) -> float:
    """The α with which the next event would be learned."""
    model: Record = models.view(np.recarray)[0]
    return _alpha(model, _threshold(model, rho_pos, rho_neg), rho_pos, rho_neg)


def score_at(loss: int, chance: float, alpha: float) -> float:
    """The score that stands for this chance, in a model that was learned with this α."""
    low, high = -30.0, 30.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _probability(loss, middle, alpha) < chance else (low, middle)
    return high


@inlined
def _step(model: Record, rho_pos: float, rho_neg: float) -> float:
    step: float = model.step
    if model.step_rule in (PAPER, ANYTIME):
        step *= (1.0 - rho_pos - rho_neg) / (1.0 + abs(rho_pos - rho_neg))
    elif model.step_rule == ADAPTIVE and model.weighted:
        step *= 1.0 - rho_pos - rho_neg  # noise shrinks the best weights for the seen labels
    return step / math.sqrt(model.events) if model.step_rule == ANYTIME else step


@inlined
def _descend(
    weight: Lanes, squares: Lanes, value: Lanes, slope: float, step: float, adaptive: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """A stored weight and its squares after the step, and the growth of its square.

    Takes floats or lanes. A value of 0 changes nothing.
    """
    change = value * (slope * step)
    if adaptive:
        square = value * value
        squares = squares * (1.0 - _FORGETTING * min(square, 1.0)) + square * (slope * slope)
        change = change / math.sqrt(squares + _FIRST_SQUARES)
    return weight - change, squares, change * (change - 2.0 * weight)


@inlined
def _descend_one(
    table: Floats, at: int, value: float, slope: float, step: float, adaptive: bool
) -> float:
    table[WEIGHT, at], table[SQUARES, at], growth = _descend(
        table[WEIGHT, at], table[SQUARES, at], value, slope, step, adaptive
    )
    return float(growth)


@inlined
def _descend_dense(
    table: Floats, dense: Floats, row: int, slope: float, step: float, adaptive: bool
) -> float:
    width, growth = dense.shape[1], filled(0.0)
    for slot in range(0, width, LANES):
        value = load_first(dense, row * width + slot, width - slot)
        weight_at, squares_at = 1 + slot, 1 + slot + table.shape[1]
        weight, squares, grew = _descend(
            load(table, weight_at), load(table, squares_at), value, slope, step, adaptive
        )
        store(table, weight_at, weight)
        store(table, squares_at, squares)
        growth = growth + grew
    return float(total(growth))


@inlined
def _dense_product(table: Floats, dense: Floats, row: int) -> float:
    width, products = dense.shape[1], filled(0.0)
    for slot in range(0, width, LANES):
        value = load_first(dense, row * width + slot, width - slot)
        products = products + load(table, 1 + slot) * value
    return float(total(products))


@inlined
def _note_parts(table: Floats, scale: float, rows: BinaryRows, row: int) -> None:
    dense, parts = rows.dense, rows.parts
    for slot in range(dense.shape[1]):
        parts[row * dense.shape[1] + slot] = scale * table[WEIGHT, 1 + slot] * dense[row, slot]
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        parts[dense.size + entry] = (
            scale * table[WEIGHT, 1 + rows.slots[entry]] * rows.values[entry]
        )


@inlined
def _project(model: Record, table: Floats) -> None:
    if model.squared_norm > model.radius * model.radius:
        model.scale *= model.radius / math.sqrt(model.squared_norm)
        model.squared_norm = model.radius * model.radius
    if model.scale < _SMALLEST_SCALE:
        for at in range(table.shape[1]):
            table[WEIGHT, at] *= model.scale
        model.scale = 1.0


@compiled
def run_descent(table: Floats, models: Table, rows: BinaryRows) -> None:
    """Score each row, then learn from it.

    The table's columns are the intercept, the slots, and at least `LANES` to spare.
    """
    dense, starts, slots, values, _, _, _, seen, audited, weights, _, is_late, out, _, _ = rows
    model = models[0]
    loss, adaptive = int(model.loss), model.step_rule == ADAPTIVE
    for row in range(len(dense)):
        if not model.piloted:
            out[RHO_POS, row], out[RHO_NEG, row] = model.rho_pos, model.rho_neg
        rho_pos, rho_neg = out[RHO_POS, row], out[RHO_NEG, row]
        threshold = _threshold(model, rho_pos, rho_neg)
        signal = 1.0 - rho_pos - rho_neg
        alpha = _alpha(model, threshold, rho_pos, rho_neg)

        score = table[WEIGHT, 0] + _dense_product(table, dense, row)
        for entry in range(starts[row], starts[row + 1]):
            score += table[WEIGHT, 1 + slots[entry]] * values[entry]
        score = score * model.scale + model.offset
        if len(rows.parts):
            _note_parts(table, model.scale, rows, row)
        probability = _probability(loss, score, alpha)
        if model.weighted:
            probability = min(max((probability - rho_neg) / signal, 0.0), 1.0)
        out[SCORE, row], out[PROBABILITY, row], out[ALPHA, row] = score, probability, threshold
        chances = label_chances(seen[row], rho_pos, rho_neg)
        out[DOUBT, row] = doubt(probability, seen[row], audited[row], chances)
        if (seen[row] == 0 and audited[row] == 0) or weights[row] == 0.0:
            continue

        label, undo_pos, undo_neg = float(seen[row]), rho_pos, rho_neg
        if model.weighted or audited[row] != 0:
            undo_pos = undo_neg = 0.0
        if audited[row] != 0:
            label, alpha = float(audited[row]), threshold
        slope = weights[row] * unbiased_slope(loss, score, label, alpha, undo_pos, undo_neg)

        model.events += 1.0
        step = _step(model, rho_pos, rho_neg) / model.scale
        growth = _descend_one(table, 0, model.intercept, slope, step, adaptive)
        growth += _descend_dense(table, dense, row, slope, step, adaptive)
        for entry in range(starts[row], starts[row + 1]):
            growth += _descend_one(table, 1 + slots[entry], values[entry], slope, step, adaptive)
        model.squared_norm += growth * model.scale * model.scale
        _project(model, table)
        if seen[row] != 0 and model.threshold == 0.0 and not is_late:
            rate = 1.0 / (min(model.events, _SHARE_MEMORY) + 2.0)
            model.seen_share += rate * ((seen[row] > 0) - model.seen_share)


class DescentPlan(NamedTuple):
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


class DescentRule:
    """Gradient descent as an update rule.

    To estimate the rates it runs the default learner beside itself, as a pilot. Rates read off its
    own scores would feed on themselves, since these scores follow the rates.
    """

    def __init__(self, plan: DescentPlan) -> None:
        self.terms = plan.terms
        self._pilot: KalmanRule | None = None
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
        self._pilot = None if rates else self._pilot or KalmanRule(None, 0.5, ExpertSet())
        if self._pilot:
            self._pilot.tracker = self.tracker
        self.model["piloted"], self.model["threshold"] = rates is None, threshold or 0.0
        self.model["rho_pos"], self.model["rho_neg"] = rates or (0.0, 0.0)
        after = class_weight(self.model, *self.tracker.working())
        if after != before and self.model["events"][0]:
            self.model["offset"] -= score_at(self.terms.loss, after, before)

    def calls(self, slots: int, rows: BinaryRows) -> list[partial[None]]:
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


class DescentLearner(RuleLearner[DescentRule]):
    """The learner of the paper's classifiers, with the theorem's step and regret bound."""

    bound_holds: Kept[bool]

    def __init__(self, inputs: Preprocessor, plan: DescentPlan) -> None:
        super().__init__(inputs, DescentRule(plan))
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
        if (unfit & learned_rows(labels)).any():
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

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self.bound_holds = False
