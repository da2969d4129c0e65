"""The compiled steps of rate estimation: count, detect change, refit, and weigh in audits."""

import math

from unflip.noise.flips.curve import (
    BINS,
    NEG,
    PARAMETERS,
    POS,
    association,
    bin_of,
    chances,
    refit,
    shape_error,
)
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Signs
from unflip_records.jit import compiled, inlined

LEAST_CHANCE = 1e-9  # no model is surer than this, so that no label is impossible


_RECENT_STRETCHES, _LASTING_STRETCHES = 32.0, 1024.0  # between refits: the memories of skill
_MOST_PROOF = 2.0  # standard errors from one stretch, so that no one turn of the labels is skill
_NO_SKILL, SKILLED = 2.0, 4.0
_SKILL_AFTER_CHANGE = 6.0  # at most, so that it is soon gone unless it is shown again
_ENOUGH_AUDITS = 5.0  # of a class, for its rate to need no skill


KEPT, FLIPPED = 0, 1
Z_95 = 1.96

TRACKER = record_type(
    "given",  # 1 if the rates are fixed
    "audit_count",
    "pending",  # events in `fresh`
    "age",  # events since the start or the last change
    "live",  # events that the current rates describe
    "retired",  # earlier events
    "faded",  # the logarithm of all the decay of `lasting` so far
    "audits_faded",  # the same for `audits`
    "skill",  # of the scores, in standard errors: the larger of the next two
    "recent_skill",
    "lasting_skill",  # since the last change. A very rare class shows its skill only slowly
    known=2,  # 1 for a rate that is given while the other is not
    rates=2,  # the current estimate, with which the learner works
    margins=2,  # half of its 95% interval
    withheld=2,  # the part of each rate that the probabilities given out are not corrected for
    retired_rates=2,  # the sums of both over the retired events
    retired_margins=2,
    fresh=(2, BINS),  # events by seen class and score, since the last refit
    recent=(2, BINS),  # the same with a short memory
    lasting=(2, BINS),  # and with a long one, to which the curve is fitted
    curve=PARAMETERS,
    system=(PARAMETERS, PARAMETERS + 1),
    alarms=(2, 2),  # the CUSUM for a rise, and for a fall, of each rate
    audits=(2, 2),  # by true class, and KEPT or FLIPPED
    audit_squares=2,  # the sum of the squares of their weights
    recent_audits=(2, 2),
)

_LONGEST_WAIT = 512.0  # events between refits
_RECENT_MEMORY = 1000.0
_LASTING_MEMORY = 200_000.0
_HEAD_START = 3000.0  # early scores are poor, so an event weighs as its number plus this
_RECENT_AUDITS = 50.0  # per class
_CHANGE = 0.08  # the size of change that the CUSUM looks for
_ALARM = 8.0  # in nats
_AUDIT_ALARM = 4.0  # in standard errors
_BLIND_ERROR = 0.05  # beside audits, the blind estimate is never trusted further than this
_NEGLIGIBLE = 0.025  # a rate below this that cannot be told from 0 is taken as 0
_LEAST_SIGNAL = 0.05  # of 1 - rho_pos - rho_neg
_KEPT_WITHOUT_SKILL = 1 / 3  # the least share of each label that is then taken as true
IDENTIFIED_MARGIN = 0.1  # rates count as identified when both are known this closely
_WITHHELD = 0.6  # of the margin. More buys little on clean labels, and costs much on noisy ones
_SUREST = 300.0  # log odds whose exponential is still finite
_FORGOTTEN = -50.0  # a logarithm of decay that leaves nothing


@inlined
def label_chances(seen: int, rho_pos: float, rho_neg: float) -> tuple[float, float]:
    """The chance of seeing this label on a true positive, and on a true negative."""
    return (1.0 - rho_pos, rho_neg) if seen > 0 else (rho_pos, 1.0 - rho_neg)


@inlined
def doubt(probability: float, seen: int, audited: int, chances: tuple[float, float]) -> float:
    """The chance that the seen label is wrong, by Bayes' rule. An audit settles it."""
    if seen == 0:
        return math.nan
    if audited != 0:
        return 0.0 if seen == audited else 1.0
    probability = min(max(probability, LEAST_CHANCE), 1.0 - LEAST_CHANCE)
    positive, negative = chances[0] * probability, chances[1] * (1.0 - probability)
    return (negative if seen > 0 else positive) / (positive + negative)


@inlined
def _with_proof(skill: float, proof: float, memory: float) -> float:
    """A fading sum, scaled to a variance of at most 1 where there is no skill."""
    return skill + (proof * math.sqrt(2.0 / memory) - skill / memory)


@inlined
def weigh_skill(tracker: Record, changed: bool) -> None:
    """Scores are compared only within a stretch: following the share of positives is no skill."""
    proof = association(tracker.fresh)
    if not math.isnan(proof):
        proof = min(max(proof, -_MOST_PROOF), _MOST_PROOF)
        tracker.recent_skill = _with_proof(tracker.recent_skill, proof, _RECENT_STRETCHES)
        tracker.lasting_skill = _with_proof(tracker.lasting_skill, proof, _LASTING_STRETCHES)
    if changed:
        tracker.recent_skill = min(tracker.recent_skill, _SKILL_AFTER_CHANGE)
        tracker.lasting_skill = 0.0
    tracker.skill = max(tracker.recent_skill, tracker.lasting_skill)


@inlined
def unproven(skill: float) -> float:
    """From 0 with skill to 1 with none."""
    return min(max((SKILLED - skill) / (SKILLED - _NO_SKILL), 0.0), 1.0)


@inlined
def claim(rate: float, margin: float, skill: float, is_blind: bool) -> tuple[float, float]:
    """The rate and margin to report. Labels that cannot be predicted show no noise."""
    withheld = rate * unproven(skill) * is_blind
    return rate - withheld, margin + withheld


@inlined
def lacks_proof(known: float, audits: Floats) -> bool:
    """Whether a class's rate rests on the scores alone."""
    return not known and audits[0] + audits[1] < _ENOUGH_AUDITS


@inlined
def _rate_has_moved(tracker: Record, side: int) -> bool:
    """Whether fresh labels have left the curve for long enough, where this class is near sure."""
    excess = information = 0.0
    for bin_ in range(BINS):
        true, seen = chances(tracker.curve, bin_)
        member = true if side == POS else 1.0 - true
        events = tracker.fresh[POS, bin_] + tracker.fresh[NEG, bin_]
        weight = member * member / (seen * (1.0 - seen) + _CHANGE / 2)
        excess += weight * (tracker.fresh[POS, bin_] - events * seen)
        information += weight * events * member * member
    for way in range(2):
        evidence = _CHANGE * (excess if way else -excess) - _CHANGE * _CHANGE * information / 2
        tracker.alarms[side, way] = max(tracker.alarms[side, way] + evidence, 0.0)
    return bool(max(tracker.alarms[side, 0], tracker.alarms[side, 1]) > _ALARM)


@inlined
def _audits_disagree(tracker: Record, side: int) -> bool:
    """Whether a class's recent audits show another rate than all of its audits."""
    rate, _ = _audited_rate(tracker, side)
    recent = tracker.recent_audits[side, KEPT] + tracker.recent_audits[side, FLIPPED]
    excess = tracker.recent_audits[side, FLIPPED] - recent * rate
    return bool(excess * excess > _AUDIT_ALARM**2 * (recent * rate * (1.0 - rate) / 2 + 0.5))


@inlined
def _audited_rate(tracker: Record, side: int) -> tuple[float, float]:
    """A class's rate by the audits alone, and its variance."""
    flipped = tracker.audits[side, FLIPPED]
    count = tracker.audits[side, KEPT] + flipped
    worth = count / (tracker.audit_squares[side] + 1e-100)  # Kish: uneven weights tell less
    flipped, count = flipped * worth, count * worth
    padded = (flipped + 2.0) / (count + 4.0)  # Agresti and Coull: honest at rates near 0
    return (flipped + 0.25) / (count + 1.0), padded * (1.0 - padded) / (count + 1e-9)


@inlined
def _retire(tracker: Record, events: float) -> None:
    tracker.live -= events
    tracker.retired += events
    for side in range(2):
        is_blind = lacks_proof(tracker.known[side], tracker.audits[side])
        rate, margin = claim(tracker.rates[side], tracker.margins[side], tracker.skill, is_blind)
        tracker.retired_rates[side] += events * rate
        tracker.retired_margins[side] += events * margin


@inlined
def _absorb_fresh(tracker: Record, changed: bool) -> None:
    """Move the fresh counts into the memories. After a change, only the recent ones are kept."""
    pending = tracker.pending
    tracker.pending = 0.0
    tracker.live += pending
    tracker.age = min(tracker.age, _RECENT_MEMORY) if changed else tracker.age + pending
    slow = math.exp(-pending / _LASTING_MEMORY)
    lasting = math.exp(-pending / min(tracker.age + _HEAD_START, _LASTING_MEMORY))
    recent = math.exp(-pending / _RECENT_MEMORY)
    stale = max(tracker.live - _RECENT_MEMORY, 0.0) if changed else tracker.live * (1.0 - slow)
    _retire(tracker, stale)
    tracker.faded += _FORGOTTEN if changed else math.log(lasting)
    tracker.audits_faded += _FORGOTTEN if changed else math.log(slow)
    for side in range(2):
        before = tracker.audits[side, KEPT] + tracker.audits[side, FLIPPED]
        after = tracker.recent_audits[side, KEPT] + tracker.recent_audits[side, FLIPPED]
        tracker.audit_squares[side] *= after / (before + 1e-100) if changed else slow
        for bin_ in range(BINS):
            fresh = tracker.fresh[side, bin_]
            tracker.fresh[side, bin_] = 0.0
            # The tiny terms keep unused bins from decaying into slow subnormal numbers.
            short = recent * tracker.recent[side, bin_] + fresh + 1e-100
            long = lasting * tracker.lasting[side, bin_] + fresh + 1e-100
            tracker.recent[side, bin_] = short
            tracker.lasting[side, bin_] = short if changed else long
        for kind in range(2):
            audits = slow * tracker.audits[side, kind]
            tracker.audits[side, kind] = tracker.recent_audits[side, kind] if changed else audits
            tracker.alarms[side, kind] *= 0.0 if changed else 1.0


@inlined
def _share_of(counts: Floats, seen: int) -> float:
    own = other = 1.0
    for bin_ in range(BINS):
        own, other = own + counts[seen, bin_], other + counts[1 - seen, bin_]
    return own / (own + other)


@inlined
def _weigh_sources(tracker: Record, side: int) -> None:
    """Set a rate and its margin from the curve and the audits, each by its precision."""
    if tracker.known[side]:
        return
    rate = tracker.curve[side]
    error = math.sqrt(tracker.system[side, side])
    margin = Z_95 * error + shape_error(tracker.curve, tracker.lasting, side)
    # Without skill, a rate could explain away all of a label, and the learner give up on it.
    most = _share_of(tracker.recent, 1 - side) * (1.0 - _KEPT_WITHOUT_SKILL)
    withheld = max(rate - most, 0.0) * unproven(tracker.skill)
    rate, margin = rate - withheld, margin + withheld
    if tracker.audits[side, KEPT] + tracker.audits[side, FLIPPED] > 0.0:
        audited, variance = _audited_rate(tracker, side)
        # Where the two differ, it is the blind estimate whose assumptions have failed.
        distrust = (margin / Z_95) ** 2 + _BLIND_ERROR**2 + (rate - audited) ** 2
        trust = distrust / (distrust + variance)
        rate += trust * (audited - rate)
        margin = min(Z_95 * math.sqrt(trust * variance), margin + abs(rate - tracker.curve[side]))
    if rate < min(margin, _NEGLIGIBLE):  # allowing for flips dulls a learner, so leave it sharp
        rate, margin = 0.0, rate + margin
    tracker.rates[side], tracker.margins[side] = rate, margin


@inlined
def _withheld(tracker: Record, side: int) -> float:
    """The part of a rate that may be no noise at all.

    Clean labels whose classes overlap look like flips of one class alone. So a rate that is not
    identified is doubted while the other class shows no flips, and no audits or given rate speak.
    """
    rate, margin = tracker.rates[side], tracker.margins[side]
    other_rate, other_margin = tracker.rates[1 - side], tracker.margins[1 - side]
    if not lacks_proof(tracker.known[POS] + tracker.known[NEG], tracker.audits[side]):
        return 0.0
    # Both are ramps, so that the probabilities do not jump as an estimate wavers.
    looks_clean = 2.0 - other_rate / (min(other_margin, _NEGLIGIBLE) + 1e-9)
    is_loose = 4.0 * margin / IDENTIFIED_MARGIN - 3.0
    share = min(max(looks_clean, 0.0), 1.0) * min(max(is_loose, 0.0), 1.0)
    return float(share * min(rate, _WITHHELD * margin))


@inlined
def unstretched(tracker: Record, log_odds: float) -> float:
    """The learner's log odds of a true positive, with the withheld flips taken for real overlap."""
    if tracker.withheld[POS] + tracker.withheld[NEG] == 0.0:
        return log_odds
    signal = 1.0 - tracker.rates[POS] - tracker.rates[NEG]
    odds = math.exp(min(max(log_odds, -_SUREST), _SUREST))
    positive = tracker.withheld[NEG] * (1.0 + odds) + signal * odds
    return math.log(positive / (tracker.withheld[POS] * (1.0 + odds) + signal))


@inlined
def _renew(tracker: Record) -> None:
    changed = False
    for side in range(2):
        changed |= _rate_has_moved(tracker, side) | _audits_disagree(tracker, side)
    weigh_skill(tracker, changed)
    _absorb_fresh(tracker, changed)
    for _ in range(6 if changed else 1):
        refit(
            tracker.curve, tracker.lasting, tracker.system, tracker.known, unproven(tracker.skill)
        )
    for side in range(2):
        _weigh_sources(tracker, side)
    fixed = tracker.known[POS] * tracker.rates[POS] + tracker.known[NEG] * tracker.rates[NEG]
    free = tracker.rates[POS] + tracker.rates[NEG] - fixed
    shrink = min((1.0 - _LEAST_SIGNAL) * (1.0 - fixed) / (free + 1e-100), 1.0)
    for side in range(2):
        tracker.rates[side] *= 1.0 if tracker.known[side] else shrink
    for side in range(2):
        tracker.withheld[side] = _withheld(tracker, side)


@inlined
def count_audit(tracker: Record, seen: int, audited: int, weight: float) -> None:
    """Count a verified label toward the rates.

    `weight` undoes the audit's chance of being drawn. It is 0 if it was not drawn by chance.
    """
    tracker.audit_count += weight > 0.0
    if tracker.given or seen == 0 or weight == 0.0:
        return
    side, kind = POS if audited > 0 else NEG, KEPT if seen == audited else FLIPPED
    for either in range(2):
        tracker.recent_audits[side, either] *= 1.0 - 1.0 / _RECENT_AUDITS
    tracker.recent_audits[side, kind] += weight
    tracker.audits[side, kind] += weight
    tracker.audit_squares[side] += weight * weight


@inlined
def observe(tracker: Record, log_odds: float, seen: int) -> None:
    """Take in one event: the log odds of a true positive, given before its label was seen."""
    if tracker.given or seen == 0:
        return
    tracker.fresh[POS if seen > 0 else NEG, bin_of(log_odds)] += 1.0
    tracker.pending += 1.0
    if tracker.pending >= min(4.0 + tracker.age / 32.0, _LONGEST_WAIT):
        _renew(tracker)


@inlined
def discard_fresh(tracker: Record) -> None:
    """Drop the latest counts, when it is the concept that has changed and not the noise."""
    for side in range(2):
        tracker.alarms[side, 0] = tracker.alarms[side, 1] = 0.0
        for bin_ in range(BINS):
            tracker.fresh[side, bin_] = 0.0


@compiled
def watch_rows(
    trackers: Table,
    probability: Floats,
    labels: tuple[Signs, Signs, Floats, Floats, bool],
    out: Floats,
) -> None:
    """Write each row's doubt and the two rates to `out`, and then count its labels."""
    tracker, (seen, audited, weights, audit_weights, is_late) = trackers[0], labels
    for row in range(len(probability)):
        rho_pos, rho_neg = tracker.rates[0], tracker.rates[1]
        chances = label_chances(seen[row], rho_pos, rho_neg)
        out[0, row] = doubt(probability[row], seen[row], audited[row], chances)
        out[1, row], out[2, row] = rho_pos, rho_neg
        if weights[row] > 0.0 and audited[row] != 0:
            count_audit(tracker, seen[row], audited[row], audit_weights[row])
        if weights[row] > 0.0 and not is_late:
            chance = min(max(probability[row], LEAST_CHANCE), 1.0 - LEAST_CHANCE)
            observe(tracker, math.log(chance / (1.0 - chance)), seen[row])
