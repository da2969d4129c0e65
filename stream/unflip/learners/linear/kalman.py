"""The default learner's compiled loop: four Bayesian linear models, side by side in `Lanes`.

Each expert keeps a Gaussian belief about every weight, and updates it on the likelihood of the seen
label, rho_neg + (1 - rho_pos - rho_neg) sigmoid(score). They differ in how large they expect
weights to be and how fast they expect them to drift. The prediction follows those that have
predicted the seen labels best, and a forest's leaves if there is one.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip.learners.corrector import corrected_chances
from unflip.learners.linear.beliefs import (
    Label,
    Sums,
    add_feature,
    lesson,
    renew_trust,
    reopen,
    sureness,
    update,
)
from unflip.learners.linear.losses import sigmoid
from unflip.learners.linear.outputs import (
    ALPHA,
    DOUBT,
    LINEAR_ODDS,
    OWN_CHANCE,
    PROBABILITY,
    RHO_NEG,
    RHO_POS,
    SCORE,
    TAUGHT,
    WEIGHT,
    Rows,
)
from unflip.learners.linear.stacking import read_forest, reopen_stack, teach_leaves, teach_stack
from unflip.learners.linear.steadiness import base_rate, heed, is_lost
from unflip.noise.flips.bayes import doubt, label_chances
from unflip.noise.flips.estimation import count_audit, discard_fresh, observe
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch
from unflip_records.jit.lanes import LANES, Lanes, filled, load, total

PANEL = record_type(
    "threshold",  # the chance above which a positive is predicted
    "threshold_odds",  # its log odds
    "follows_share",  # 1 if the threshold is the share of positives, as for AM
    "share_events",  # the events behind that share
    "label_share",  # of positives among the recent labels
    "age",  # events since the start, or the last change of concept
    trust=LANES,  # each expert's part in the prediction
    habit=LANES,  # the long mean of that
    batch=2,  # the chance that a batch of positives is arriving, and one of negatives
    batched=2,  # the share of each label that has come in batches
    labels=2,  # the labels behind that share
    lost=2,  # the odds that the linear experts, and that the stack, are worse than no model
)

PRIOR_VARIANCE = np.array([0.02, 0.3, 2.0, 1.0])
INTERCEPT_VARIANCE = 0.5
_DRIFT = np.array([1e-6, 5e-5, 1e-3, 1e-1])  # variance that an event adds, over all its features
_HEAVIEST_AUDIT = 3.0
_SHARE_MEMORY = 3000.0  # events behind AM's share of positives
_SHARE_MEMBERS = 50.0  # or as many as hold this many of the rarer class


class Memory(NamedTuple):
    beliefs: Table  # the intercept's, and then each slot's
    panels: Table  # one record, as are the next two
    trackers: Table
    stacks: Table
    leaf_beliefs: Table
    leaf_values: Floats
    corrections: Table
    corrected_sides: Table


@inlined
def _score(beliefs: Table, rows: Rows, row: int) -> Sums:
    dense, starts, slots = rows.dense, rows.starts, rows.slots
    for entry in range(starts[row + 1], starts[min(row + 2, len(dense))]):  # the next row's
        prefetch(beliefs, slots[entry] + 1)
    sums = add_feature((filled(0.0), filled(0.0), 0.0, 0.0), beliefs[0], 1.0)
    for slot in range(dense.shape[1]):
        sums = add_feature(sums, beliefs[slot + 1], dense[row, slot])
    for entry in range(starts[row], starts[row + 1]):
        sums = add_feature(sums, beliefs[slots[entry] + 1], rows.values[entry])
    return sums


@inlined
def _teach(beliefs: Table, rows: Rows, row: int, sums: Sums, label: Label) -> tuple[Lanes, Lanes]:
    """Gives each expert's likelihood of the label, and its chance of a positive after all."""
    score, variance, length, new = sums
    prior, drift = load(PRIOR_VARIANCE, 0), load(_DRIFT, 0)
    likelihood, positive, slope, curvature = lesson(score, variance + prior * new, label)
    update(beliefs[0], 1.0, (slope, curvature, drift, prior))
    step = slope, curvature, drift * (1.0 / length), prior
    for slot in range(rows.dense.shape[1]):
        update(beliefs[slot + 1], rows.dense[row, slot], step)
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        update(beliefs[rows.slots[entry] + 1], rows.values[entry], step)
    return likelihood, positive


@inlined
def _follow_share(panel: Record, positive: float) -> None:
    """A short memory, since the share that the model sees moves with the estimated rates."""
    rarer = min(panel.threshold, 1.0 - panel.threshold)
    panel.share_events = min(panel.share_events + 1.0, max(_SHARE_MEMORY, _SHARE_MEMBERS / rarer))
    panel.threshold += (positive - panel.threshold) / (panel.share_events + 2.0)
    panel.threshold_odds = math.log(max(panel.threshold, 1e-12) / max(1.0 - panel.threshold, 1e-12))


@inlined
def _begin_anew(memory: Memory) -> None:
    """The concept has changed: doubt every weight, and do not take the errors for noise."""
    panel = memory.panels[0]
    panel.age = panel.lost[0] = panel.lost[1] = 0.0
    for slot in range(len(memory.beliefs)):
        reopen(memory.beliefs[slot])
    reopen_stack(memory.stacks[0], memory.leaf_beliefs)
    discard_fresh(memory.trackers[0])


@compiled
def run_experts(memory: Memory, rows: Rows) -> None:
    """Score each row, then learn from it."""
    panel, tracker, stack = memory.panels[0], memory.trackers[0], memory.stacks[0]
    leaf_tables, has_forest = (memory.leaf_beliefs, memory.leaf_values), len(memory.leaf_values) > 0
    out = rows.out
    for row in range(len(rows.dense)):
        sums, trust = _score(memory.beliefs, rows, row), load(panel.trust, 0)
        log_odds = linear = total(trust * sureness(sums[1]) * sums[0])
        reading = 0.0, (0.0, 0.0, 0.0, 0.0, 0.0), trust, trust
        if has_forest:
            reading = read_forest(stack, *leaf_tables, rows.leaves[row], linear)
            log_odds += stack.share * (reading[0] - linear)
        probability = sigmoid(log_odds)
        rho_pos, rho_neg = tracker.rates[0], tracker.rates[1]
        out[SCORE, row], out[PROBABILITY, row] = log_odds - panel.threshold_odds, probability
        out[RHO_POS, row], out[RHO_NEG, row], out[ALPHA, row] = rho_pos, rho_neg, panel.threshold

        seen, audited, weight = rows.seen[row], rows.audited[row], rows.weights[row]
        by_chance = audited != 0 and weight > 0.0 and rows.audit_weights[row] > 0.0
        by_rates = label_chances(seen, rho_pos, rho_neg)
        corrector = memory.corrections, memory.corrected_sides
        event = rows.dense, rows.starts, rows.slots, rows.values, row
        chances = corrected_chances(
            *corrector, event, log_odds, seen, audited * by_chance, by_rates
        )
        out[DOUBT, row] = doubt(probability, seen, audited, chances)
        if (seen == 0 and audited == 0) or weight == 0.0:
            continue

        taught = audited if audited != 0 else seen
        if audited != 0:
            chances = label_chances(audited, 0.0, 0.0)
            # The noisier the other labels, the likelier that their errors follow the features.
            weight *= min(1.0 / (1.0 - rho_pos - rho_neg) ** 2, _HEAVIEST_AUDIT)
            count_audit(tracker, seen, audited, rows.audit_weights[row])
        by_base_rate, heeded = base_rate(panel, taught), 1.0
        if not rows.is_late:
            heeded = heed(panel, taught, chances[1] + (chances[0] - chances[1]) * probability)
        label = chances[0], chances[1], weight * heeded
        out[TAUGHT, row], out[WEIGHT, row], out[LINEAR_ODDS, row] = taught, label[2], linear
        is_own = audited != 0 or chances[0] != by_rates[0]
        out[OWN_CHANCE, row] = chances[0] if is_own else math.nan

        by_experts, positive = _teach(memory.beliefs, rows, row, sums, label)
        by_leaves = by_experts
        if has_forest:
            by_leaves = teach_leaves(*leaf_tables, rows.leaves[row], reading, label)
        if rows.is_late:  # the model has met this row, so its answer is no test of anything
            continue

        lost = is_lost(panel, 0, by_base_rate / total(load(panel.habit, 0) * by_experts), heeded)
        if has_forest:
            by_linear = total(trust * by_experts)
            by_stack = teach_stack(stack, reading, label, by_leaves, by_linear, heeded)
            lost |= is_lost(panel, 1, by_base_rate / by_stack, heeded)
        trust = renew_trust(panel, by_experts, heeded)
        panel.age += 1.0
        if heeded > 0.5:
            observe(tracker, log_odds, seen)
            if panel.follows_share:
                _follow_share(panel, total(trust * positive))
        if lost:
            _begin_anew(memory)
