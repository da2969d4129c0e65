"""Algorithm 1 as a compiled loop: projected gradient descent on a noise-corrected loss."""

import math

import numpy as np

from unflip.learners.linear.losses import balanced_chance, unbiased_slope
from unflip.learners.linear.outputs import (
    ALPHA,
    DOUBT,
    PROBABILITY,
    RHO_NEG,
    RHO_POS,
    SCORE,
    Rows,
)
from unflip.noise.flips.bayes import doubt, label_chances
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats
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
def _project(model: Record, table: Floats) -> None:
    if model.squared_norm > model.radius * model.radius:
        model.scale *= model.radius / math.sqrt(model.squared_norm)
        model.squared_norm = model.radius * model.radius
    if model.scale < _SMALLEST_SCALE:
        for at in range(table.shape[1]):
            table[WEIGHT, at] *= model.scale
        model.scale = 1.0


@compiled
def run_descent(table: Floats, models: Table, rows: Rows) -> None:
    """Score each row, then learn from it.

    The table's columns are the intercept, the slots, and at least `LANES` to spare.
    """
    dense, starts, slots, values, _, seen, audited, weights, _, is_late, out = rows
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
