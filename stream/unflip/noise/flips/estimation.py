"""The compiled side of rate estimation: count, watch for change, refit, and weigh in audits."""

import math

from unflip.noise.flips.curve import (
    BINS,
    NEG,
    PARAMETERS,
    POS,
    bin_of,
    chances,
    refit,
    shape_error,
)
from unflip.tables import Record, record_type
from unflip_records.jit import inlined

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
    rates=2,  # the current estimate
    margins=2,  # half of its 95% interval
    retired_rates=2,  # the sums of both over the retired events
    retired_margins=2,
    fresh=(2, BINS),  # events by seen class and score, since the last refit
    recent=(2, BINS),  # the same with a short memory
    lasting=(2, BINS),  # and with a long one, to which the curve is fitted
    curve=PARAMETERS,
    system=(PARAMETERS, PARAMETERS + 1),
    alarms=(2, 2),  # the CUSUM for a rise, and for a fall, of each rate
    audits=(2, 2),  # by true class, and KEPT or FLIPPED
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
_FORGOTTEN = -50.0  # a logarithm of decay that leaves nothing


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
    padded = (flipped + 2.0) / (count + 4.0)  # Agresti and Coull: honest at rates near 0
    return (flipped + 0.25) / (count + 1.0), padded * (1.0 - padded) / (count + 1e-9)


@inlined
def _retire(tracker: Record, events: float) -> None:
    tracker.live -= events
    tracker.retired += events
    for side in range(2):
        tracker.retired_rates[side] += events * tracker.rates[side]
        tracker.retired_margins[side] += events * tracker.margins[side]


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
def _weigh_sources(tracker: Record, side: int) -> None:
    """Set a rate and its margin from the curve and the audits, each by its precision."""
    rate = tracker.curve[side]
    error = math.sqrt(tracker.system[side, side])
    margin = Z_95 * error + shape_error(tracker.curve, tracker.lasting, side)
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
def _renew(tracker: Record) -> None:
    changed = False
    for side in range(2):
        changed |= _rate_has_moved(tracker, side) | _audits_disagree(tracker, side)
    _absorb_fresh(tracker, changed)
    for _ in range(6 if changed else 1):
        refit(tracker.curve, tracker.lasting, tracker.system)
    for side in range(2):
        _weigh_sources(tracker, side)
    shrink = min((1.0 - _LEAST_SIGNAL) / (tracker.rates[POS] + tracker.rates[NEG]), 1.0)
    for side in range(2):
        tracker.rates[side] *= shrink


@inlined
def _count_audit(tracker: Record, seen: int, audited: int) -> None:
    side, kind = POS if audited > 0 else NEG, KEPT if seen == audited else FLIPPED
    for either in range(2):
        tracker.recent_audits[side, either] *= 1.0 - 1.0 / _RECENT_AUDITS
    tracker.recent_audits[side, kind] += 1.0
    tracker.audits[side, kind] += 1.0


@inlined
def observe(tracker: Record, log_odds: float, seen: int, audited: int) -> None:
    """Take in one event: the log odds of a true positive, given before its labels were seen."""
    tracker.audit_count += audited != 0
    if tracker.given or seen == 0:
        return
    if audited != 0:
        _count_audit(tracker, seen, audited)
    tracker.fresh[POS if seen > 0 else NEG, bin_of(log_odds)] += 1.0
    tracker.pending += 1.0
    if tracker.pending >= min(4.0 + tracker.age / 32.0, _LONGEST_WAIT):
        _renew(tracker)
