"""The default learner's compiled loop: four Bayesian linear models, side by side in `Lanes`.

Each expert keeps a Gaussian belief about every weight, and updates it on the likelihood of the seen
label, rho_neg + (1 - rho_pos - rho_neg) sigmoid(score). They differ in how large they expect
weights to be and how fast they expect them to drift. The prediction follows those that have
predicted the seen labels best.
"""

import math

import numpy as np

from unflip.learners.linear.losses import sigmoid
from unflip.learners.linear.outputs import (
    ALPHA,
    DOUBT,
    PROBABILITY,
    RHO_NEG,
    RHO_POS,
    SCORE,
    doubt,
    label_chances,
)
from unflip.noise.flips.estimation import observe
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Indices, Ints, Signs
from unflip_records.jit import compiled, inlined, prefetch
from unflip_records.jit.lanes import LANES, Lanes, filled, load, store, total

BELIEF = record_type(mean=LANES, variance=LANES)  # a variance of 0 marks a feature never learned
PANEL = record_type(
    "threshold",  # the chance above which a positive is predicted
    "threshold_odds",  # its log odds
    "follows_share",  # 1 if the threshold is the share of positives, as for AM
    "share_events",  # the events behind that share
    trust=LANES,  # each expert's part in the prediction
)

PRIOR_VARIANCE = np.array([0.02, 0.3, 2.0, 1.0])
INTERCEPT_VARIANCE = 0.5
_DRIFT = np.array([1e-6, 5e-5, 1e-3, 1e-1])  # variance that an event adds, over all its features
_LARGEST_VARIANCE = 10.0
_SWITCH = 1e-4  # the chance, per event, that another expert becomes the best
_HEAVIEST_AUDIT = 3.0
_SHARE_MEMORY = 3000.0  # events behind AM's share of positives
_SHARE_MEMBERS = 50.0  # or as many as hold this many of the rarer class
_SUREST = 30.0  # log odds

Sums = tuple[Lanes, Lanes, float, float]


@inlined
def _add_feature(sums: Sums, belief: Record, value: float) -> Sums:
    """Sums: each score, its variance, the row's squared length, and the part of it that is new."""
    score, variance, length, new = sums
    square = value * value
    return (
        score + load(belief.mean, 0) * value,
        variance + load(belief.variance, 0) * square,
        length + square,
        new + square * (belief.variance[0] == 0.0),
    )


@inlined
def _update(belief: Record, value: float, slope: Lanes, curvature: Lanes, drift: Lanes) -> None:
    variance = load(belief.variance, 0)
    if belief.variance[0] == 0.0 and value != 0.0:
        variance = load(PRIOR_VARIANCE, 0)
    store(belief.mean, 0, load(belief.mean, 0) + variance * (slope * value))
    change = (drift - variance * variance * curvature) * (value * value)
    store(belief.variance, 0, min(variance + change, _LARGEST_VARIANCE))


@inlined
def _sureness(variance: Lanes) -> Lanes:
    """The factor by which doubt about a score flattens its sigmoid (the probit approximation)."""
    return 1.0 / math.sqrt(1.0 + (math.pi / 8.0) * variance)


@inlined
def _lesson(
    score: Lanes, variance: Lanes, on_positive: float, on_negative: float, weight: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The label's likelihood, the chance that the event is positive after all, and the slope and
    curvature of the log likelihood in the score.
    """
    sureness = _sureness(variance)
    odds_against = math.exp(min(0.0 - min(sureness * score, _SUREST), _SUREST))
    before = 1.0 / (1.0 + odds_against)
    likelihood = (on_positive + on_negative * odds_against) * before
    after = on_positive / (on_positive + on_negative * odds_against)
    pull = sureness * weight
    if weight > 1.0:  # as for that many repeats, each of which would teach less than the last
        pull = pull / (1.0 + (weight - 1.0) / 4.0 * sureness * sureness * variance)
    curvature = pull * sureness * (before * (1.0 - before) - after * (1.0 - after))
    return likelihood, after, pull * (after - before), curvature


@inlined
def _follow_share(panel: Record, positive: float) -> None:
    """A short memory, since the share that the model sees moves with the estimated rates."""
    rarer = min(panel.threshold, 1.0 - panel.threshold)
    panel.share_events = min(panel.share_events + 1.0, max(_SHARE_MEMORY, _SHARE_MEMBERS / rarer))
    panel.threshold += (positive - panel.threshold) / (panel.share_events + 2.0)
    panel.threshold_odds = math.log(max(panel.threshold, 1e-12) / max(1.0 - panel.threshold, 1e-12))


@compiled
def run_experts(
    beliefs: Table,
    panels: Table,
    trackers: Table,
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    seen: Signs,
    audited: Signs,
    weights: Floats,
    out: Floats,
) -> None:
    """Score each row, then learn from it. `beliefs[0]` is the intercept, and slots follow."""
    panel, tracker = panels[0], trackers[0]
    for row in range(len(dense)):
        for entry in range(starts[row + 1], starts[min(row + 2, len(dense))]):  # the next row's
            prefetch(beliefs, slots[entry] + 1)
        sums = _add_feature((filled(0.0), filled(0.0), 0.0, 0.0), beliefs[0], 1.0)
        for slot in range(dense.shape[1]):
            sums = _add_feature(sums, beliefs[slot + 1], dense[row, slot])
        for entry in range(starts[row], starts[row + 1]):
            sums = _add_feature(sums, beliefs[slots[entry] + 1], values[entry])
        score, variance, length, new = sums

        trust = load(panel.trust, 0)
        log_odds = total(trust * _sureness(variance) * score)
        probability = sigmoid(log_odds)
        rho_pos, rho_neg = tracker.rates[0], tracker.rates[1]
        out[SCORE, row] = log_odds - panel.threshold_odds
        out[PROBABILITY, row] = probability
        out[DOUBT, row] = doubt(probability, seen[row], audited[row], rho_pos, rho_neg)
        out[RHO_POS, row], out[RHO_NEG, row], out[ALPHA, row] = rho_pos, rho_neg, panel.threshold
        weight = weights[row]
        if (seen[row] == 0 and audited[row] == 0) or weight == 0.0:
            continue

        on_positive, on_negative = label_chances(seen[row], rho_pos, rho_neg)
        if audited[row] != 0:
            on_positive, on_negative = label_chances(audited[row], 0.0, 0.0)
            # The noisier the other labels, the likelier that their errors follow the features.
            weight *= min(1.0 / (1.0 - rho_pos - rho_neg) ** 2, _HEAVIEST_AUDIT)
        variance = variance + load(PRIOR_VARIANCE, 0) * new
        likelihood, positive, slope, curvature = _lesson(
            score, variance, on_positive, on_negative, weight
        )
        drift = load(_DRIFT, 0)
        _update(beliefs[0], 1.0, slope, curvature, drift)
        drift = drift * (1.0 / length)
        for slot in range(dense.shape[1]):
            _update(beliefs[slot + 1], dense[row, slot], slope, curvature, drift)
        for entry in range(starts[row], starts[row + 1]):
            _update(beliefs[slots[entry] + 1], values[entry], slope, curvature, drift)

        earned = trust * likelihood
        trust = earned * ((1.0 - _SWITCH) / total(earned)) + _SWITCH / LANES
        store(panel.trust, 0, trust)
        if panel.follows_share:
            _follow_share(panel, total(trust * positive))
        observe(tracker, log_odds, seen[row], audited[row])
