"""The default learner's compiled loop: four Bayesian linear models, side by side in `Lanes`.

Each expert keeps a Gaussian belief about every weight, and updates it on the likelihood of the seen
label, rho_neg + (1 - rho_pos - rho_neg) sigmoid(score). They differ in how large they expect
weights to be and how fast they expect them to drift. The prediction follows those that have
predicted the seen labels best, and is stacked with a forest and further experts if there are any.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.base import RegretTerms
from unflip.learners.experts import ExpertSet
from unflip.learners.linear.beliefs import (
    BELIEF,
    Evidence,
    ScoreSums,
    add_feature,
    likelihood_terms,
    merged_beliefs,
    probit_factor,
    update,
    update_trust,
    widen_belief,
)
from unflip.learners.linear.corrector import Corrector, corrected_chances
from unflip.learners.linear.losses import LOGISTIC, sigmoid
from unflip.learners.linear.rule import (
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
    BinaryRows,
)
from unflip.learners.linear.stack import (
    BinaryStack,
    linear_factor,
    note_leaves,
    note_weights,
    score_stack,
    update_leaves,
    update_stack,
    widen_stack,
)
from unflip.noise.flips.estimation import (
    count_audit,
    discard_fresh,
    doubt,
    label_chances,
    observe,
    unstretched,
)
from unflip.noise.flips.model import FlipModel
from unflip.rates import Known
from unflip.state import DeclaredState, Growing, Kept, Nested, grown
from unflip.tables import Record, Table, aligned, record_type, resized
from unflip_records.arrays import Floats, Indices
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch
from unflip_records.jit.lanes import LANES, Lanes, filled, load, total

_LABEL_MEMORY = 1000.0  # events behind the share of positive labels
_BATCH_STARTS, _BATCH_ENDS = 1e-4, 0.03  # chances per event
_PURITY = 0.95  # of a batch
_LEAST_LIKELIHOOD = 0.02  # so that it takes three labels, however unlikely, to make a batch
_MOST_EXPLAINED = 3.0  # times its share: a run of a rare label is a batch, whatever its features
_BATCHED_MEMORY, _BATCHED_PRIOR = 1000.0, 100.0  # labels of one class
_USUAL = (
    0.25  # once this share of a class comes in batches they are validity, and at twice it fully
)
_LOST = 5e8  # the odds, about 20 nats, at which the model counts as worse than none
_ALLOWANCE = 0.08  # by which it may be worse at no cost, times the variance of the labels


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
_REVIVE_EVERY, _LONGEST_WAIT = 8192, 1 << 18  # events, or about an eighth of the concept's age
_HEAVIEST_AUDIT = 3.0
_SHARE_MEMORY = 3000.0  # events behind AM's share of positives
_SHARE_MEMBERS = 50.0  # or as many as hold this many of the rarer class


_COMPARATOR_RADIUS = 10.0  # the experts need no ball; the regret figures do
_AVERAGED = ("trust", "habit", "label_share", "batched", "labels")


# The next three steps tell a batch of one label, which passes, from a change of concept.


@inlined
def base_rate(panel: Record, label: int) -> float:
    """The chance of this label by its recent share alone."""
    return float(panel.label_share if label > 0 else 1.0 - panel.label_share)


@inlined
def burst_discount(panel: Record, label: int, likelihood: float) -> float:
    """How much this label should count, from 0 in a batch to 1 outside. Call once per label.

    A hidden Markov model has three states: labels follow the model, or a batch of positives is
    arriving, or one of negatives. A stream whose labels often come in batches is taken as it is.
    """
    side = 0 if label > 0 else 1
    alike = panel.batch[side] * (1.0 - _BATCH_ENDS) + _BATCH_STARTS
    unlike = panel.batch[1 - side] * (1.0 - _BATCH_ENDS) + _BATCH_STARTS
    share = base_rate(panel, label)
    usual = max(min(likelihood, _MOST_EXPLAINED * share), share, _LEAST_LIKELIHOOD)
    usual *= 1.0 - alike - unlike
    alike, unlike = alike * _PURITY, unlike * (1.0 - _PURITY)
    scale = 1.0 / (usual + alike + unlike)
    panel.batch[side], panel.batch[1 - side] = alike * scale, unlike * scale

    panel.labels[side] = min(panel.labels[side] + 1.0, _BATCHED_MEMORY)
    change = panel.batch[side] - panel.batched[side]
    panel.batched[side] += change / (panel.labels[side] + _BATCHED_PRIOR)
    memory = min(panel.labels[0] + panel.labels[1] + 1.0, _LABEL_MEMORY)
    panel.label_share += ((label > 0) - panel.label_share) / memory
    shown = min(max(panel.batched[side] * (1.0 / _USUAL) - 1.0, 0.0), 1.0)
    return float(1.0 - panel.batch[side] * (1.0 - shown))


@inlined
def has_drifted(panel: Record, watch: int, advantage: float, validity: float) -> bool:
    """A CUSUM test: whether a part of the model has become worse than the base rate alone.

    `advantage` is the label's chance by the base rate, over its chance by that part.
    """
    allowance = _ALLOWANCE * panel.label_share * (1.0 - panel.label_share)
    odds = (1.0 + validity * (min(advantage, 1.0 / _LEAST_LIKELIHOOD) - 1.0)) * (1.0 - allowance)
    panel.lost[watch] = max(panel.lost[watch] * odds, 1.0)
    return bool(panel.lost[watch] > _LOST)


class KalmanTables(NamedTuple):
    """All the arrays that `run_experts` keeps from one call to the next."""

    beliefs: Table  # the intercept's, and then each slot's
    panels: Table  # one record, as are the next two
    trackers: Table
    stacks: Table
    leaf_beliefs: Table
    leaf_values: Floats
    corrections: Table
    corrected_sides: Table


@inlined
def _score(beliefs: Table, rows: BinaryRows, row: int) -> ScoreSums:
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
def _update_experts(
    beliefs: Table, rows: BinaryRows, row: int, sums: ScoreSums, label: Evidence
) -> tuple[Lanes, Lanes]:
    """Gives each expert's likelihood of the label, and its chance of a positive after all."""
    score, variance, length, new = sums
    prior, drift = load(PRIOR_VARIANCE, 0), load(_DRIFT, 0)
    likelihood, positive, slope, curvature = likelihood_terms(score, variance + prior * new, label)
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
def _answer(panel: Record, tracker: Record, log_odds: float) -> tuple[float, float, float]:
    """The score, probability and threshold that are given out. The filters use none of them."""
    log_odds, threshold, cut = unstretched(tracker, log_odds), panel.threshold, panel.threshold_odds
    if panel.follows_share and tracker.withheld[0] + tracker.withheld[1] > 0.0:
        cut = unstretched(tracker, cut)  # the share of positives moves with the probabilities
        threshold = sigmoid(cut)
    return log_odds - cut, sigmoid(log_odds), threshold


@inlined
def _note_parts(beliefs: Table, factors: Lanes, rows: BinaryRows, row: int) -> None:
    """`factors` are those of the four experts' scores in the answer."""
    dense, parts = rows.dense, rows.parts
    for slot in range(dense.shape[1]):
        weight = total(factors * load(beliefs[slot + 1].mean, 0))
        parts[row * dense.shape[1] + slot] = weight * dense[row, slot]
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        weight = total(factors * load(beliefs[rows.slots[entry] + 1].mean, 0))
        parts[dense.size + entry] = weight * rows.values[entry]


@inlined
def _on_drift(memory: KalmanTables) -> None:
    """The concept has changed: doubt every weight, and do not take the errors for noise."""
    panel = memory.panels[0]
    panel.age = panel.lost[0] = panel.lost[1] = 0.0
    for slot in range(len(memory.beliefs)):
        widen_belief(memory.beliefs[slot])
    widen_stack(memory.stacks[0], memory.leaf_beliefs)
    discard_fresh(memory.trackers[0])


@inlined
def _revive_steadiest(memory: KalmanTables) -> None:
    """If the steadiest expert has lost out to the next, let it go on from that one's beliefs.

    It cannot catch up with a change that raised no alarm. The next one can, but never settles, and
    with a rare class its probabilities swing by a third from week to week.
    """
    panel, age, period = memory.panels[0], int(memory.panels[0].age), _REVIVE_EVERY
    while 16 * period <= age and period < _LONGEST_WAIT:
        period *= 2
    if age % period or panel.habit[1] < 0.9:
        return
    for belief in memory.beliefs:
        belief.mean[0], belief.variance[0] = belief.mean[1], belief.variance[1]
    panel.trust[0] = panel.trust[1] = (panel.trust[0] + panel.trust[1]) / 2.0
    panel.habit[0] = panel.habit[1] = (panel.habit[0] + panel.habit[1]) / 2.0


@compiled
def run_experts(memory: KalmanTables, rows: BinaryRows) -> None:
    """Score each row, then learn from it."""
    panel, tracker, stack = memory.panels[0], memory.trackers[0], memory.stacks[0]
    leaf_tables, has_forest = (memory.leaf_beliefs, memory.leaf_values), len(memory.leaf_values) > 0
    out, has_stack = rows.out, has_forest or rows.expert_scores.shape[1] > 0
    for row in range(len(rows.dense)):
        sums, trust = _score(memory.beliefs, rows, row), load(panel.trust, 0)
        log_odds = linear = total(trust * probit_factor(sums[1]) * sums[0])
        stacked = 0.0, (0.0, 0.0, 0.0, 0.0, 0.0), trust, trust
        if has_stack:
            stacked = score_stack(
                stack, *leaf_tables, rows.leaves[row], linear, rows.expert_scores[row]
            )
            log_odds += stack.share * (stacked[0] - linear)
            note_weights(stack, rows.expert_weights[row])
        if len(rows.parts):
            factor = linear_factor(stack) if has_stack else 1.0
            _note_parts(memory.beliefs, trust * probit_factor(sums[1]) * factor, rows, row)
        if len(rows.leaf_parts):
            note_leaves(stack, *leaf_tables, stacked, rows.leaf_parts, row)
        probability = sigmoid(log_odds)
        rho_pos, rho_neg = tracker.rates[0], tracker.rates[1]
        out[SCORE, row], out[PROBABILITY, row], out[ALPHA, row] = _answer(panel, tracker, log_odds)
        out[RHO_POS, row], out[RHO_NEG, row] = rho_pos, rho_neg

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
        by_base_rate, validity = base_rate(panel, taught), 1.0
        if not rows.is_late:
            validity = burst_discount(
                panel, taught, chances[1] + (chances[0] - chances[1]) * probability
            )
        label = chances[0], chances[1], weight * validity
        out[TAUGHT, row], out[WEIGHT, row], out[LINEAR_ODDS, row] = taught, label[2], linear
        is_own = audited != 0 or chances[0] != by_rates[0]
        out[OWN_CHANCE, row] = chances[0] if is_own else math.nan

        by_experts, positive = _update_experts(memory.beliefs, rows, row, sums, label)
        by_leaves = by_experts
        if has_forest:
            by_leaves = update_leaves(*leaf_tables, rows.leaves[row], stacked, label)
        # The model has met a late row, so its answer is no test of anything. But a correction must
        # reach the stack, or that would go on mixing its parts into the errors of the labels.
        by_stack, is_corrected = 1.0, not by_chance and audited == -seen
        if has_stack and (is_corrected or not rows.is_late):
            by_linear, others = total(trust * by_experts), rows.expert_scores[row]
            by_stack = update_stack(stack, stacked, others, label, by_leaves, by_linear, validity)
        if rows.is_late:
            continue

        lost = has_drifted(
            panel, 0, by_base_rate / total(load(panel.habit, 0) * by_experts), validity
        )
        if has_stack:
            lost |= has_drifted(panel, 1, by_base_rate / by_stack, validity)
        trust = update_trust(panel, by_experts, validity)
        panel.age += 1.0
        if validity > 0.5:
            observe(tracker, log_odds, seen)
            if panel.follows_share:
                _follow_share(panel, total(trust * positive))
        if lost:
            _on_drift(memory)
        elif not int(panel.age) % _REVIVE_EVERY:
            _revive_steadiest(memory)


class KalmanRule(DeclaredState):
    """The default update rule: four Kalman filters that follow drift and allow for flips."""

    tracker: Nested[FlipModel]
    stack: Nested[BinaryStack]
    _corrector: Nested[Corrector]
    _beliefs: Growing[Table]
    _panel: Kept[Table]

    def __init__(self, rates: Known, threshold: float | None, experts: ExpertSet) -> None:
        self.tracker = FlipModel(rates)
        self.terms = RegretTerms(LOGISTIC, _COMPARATOR_RADIUS, intercept=True)
        self.stack = BinaryStack(experts)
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

    def calls(self, slots: int, rows: BinaryRows) -> list[partial[None]]:
        if slots >= len(self._beliefs):
            self._beliefs = aligned(grown(self._beliefs, slots + 1))
        forest = self.stack.memory, self.stack.beliefs, self.stack.values
        corrector = self._corrector.memory(slots, has_audits=bool(np.count_nonzero(rows.audited)))
        memory = KalmanTables(self._beliefs, self._panel, self.tracker.memory, *forest, *corrector)
        return [partial(run_experts, memory, rows)]

    def weights(self, slots: int) -> Floats:
        weights: Floats = resized(self._beliefs, slots + 1)["mean"] @ self._panel["trust"][0]
        return weights

    def merge(self, parts: Sequence[Self], places: Sequence[Indices]) -> None:
        self._beliefs = merged_beliefs(self._beliefs, [part._beliefs for part in parts], places)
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
