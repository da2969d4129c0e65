"""Small samples of a numeric feature, which show when its running statistics mislead.

The sums hold every value for good: an outlier that came before there was a spread to judge it by,
a unit that has since changed, a long tail. The two lowest and two highest values of a short sample
are enough to see each of these, and the statistics then start again from that sample.
"""

import math

from unflip.tables import Record
from unflip_records.jit import inlined

FIELDS = (
    "next_sample",  # the count at which the next sample begins
    "sampled",  # its values so far. One that equals the last is passed over
    "last",
    "lowest",
    "low",  # the second lowest
    "high",
    "highest",
    "usual_spread",  # high - low, averaged over earlier samples
    "usual_size",  # the same for the larger of |low| and |high|
    "usual",  # the samples in those averages
    "strange",  # samples in a row that were far from them
    "new_units",  # so far. Each doubles the evidence that the next one needs
    "positives",  # sampled values above 0, while a heavy tail is looked for
    "logarithms",  # their sum
    "is_signed",  # a sample has had negative values
    "restarts",
)
_SAMPLE = 16
_LONGEST_GAP = 480  # values between samples
_NEW_UNIT = 25.0  # times larger or smaller, in both size and spread
_PATIENCE = 4.0  # strange samples
_RESTART_COUNT = 4.0  # what a sample counts for. It overstates how often a value changes
# Mean square over mean, in geometric means. Zeros do not change it. An exponential tail has 3.6.
_HEAVY_TAIL = 6.0
_TAIL_FROM, _TAIL_UNTIL = 128, 1000  # values. Later, a change of scale would upset settled weights


@inlined
def on_scale(value: float, knee: float) -> float:
    """`value` itself, or with a knee its logarithm, which stays linear below the knee."""
    return math.copysign(math.log(1.0 + abs(value) / knee), value) if knee else value


@inlined
def _restart(feature: Record, knee: float, events: int) -> None:
    """Forget the statistics, but for how often the feature is present."""
    low, high = on_scale(feature.low, knee), on_scale(feature.high, knee)
    spread = (high - low) / 2.0
    feature.since = events + 1.0 - (events + 1.0 - feature.since) * _RESTART_COUNT / feature.count
    feature.count, feature.total, feature.squares = _RESTART_COUNT, 0.0, _RESTART_COUNT * spread**2
    feature.origin = feature.centre = low + spread
    feature.gain, feature.due, feature.knee = 1.0 / spread, 0.0, knee
    feature.next_sample = feature.positives = feature.logarithms = 0.0
    feature.restarts += 1.0


@inlined
def _began_with_outlier(feature: Record) -> bool:
    """The fewer the values, the further out one must lie: the middle two may be close by chance."""
    far = (2.0 + 2000.0 / (feature.sampled - 3.0) ** 3) * (feature.high - feature.low)
    is_counted = (feature.high - feature.low) * feature.gain < 1.0
    return bool(0.0 < far < feature.highest - feature.lowest and is_counted)


@inlined
def _has_new_unit(feature: Record) -> bool:
    """Compare a full sample with the earlier ones."""
    spread, size = feature.high - feature.low, max(abs(feature.low), abs(feature.high))
    ratios = spread / feature.usual_spread, size / feature.usual_size
    is_strange = min(ratios) > _NEW_UNIT or max(ratios) < 1.0 / _NEW_UNIT
    feature.strange = feature.strange + 1.0 if feature.usual and is_strange else 0.0
    is_new: bool = feature.strange >= max(min(feature.usual, _PATIENCE), 1) * 2.0**feature.new_units
    if is_new:
        feature.usual = feature.strange = 0.0
        feature.new_units += 1.0
    if not feature.strange:
        feature.usual += 1.0
        step = 1.0 / min(feature.usual, _PATIENCE)  # a geometric mean, which no one sample rules
        feature.usual_spread = feature.usual_spread ** (1.0 - step) * spread**step
        feature.usual_size = feature.usual_size ** (1.0 - step) * size**step
    return is_new


@inlined
def _knee_of_tail(feature: Record) -> float:
    """For amounts with a heavy tail, about half of a typical one. Otherwise 0."""
    origin, typical = feature.origin, math.exp(feature.logarithms / feature.positives)
    total = feature.total + feature.count * origin
    squares = feature.squares + origin * (total + feature.total)
    is_amount = not (feature.is_signed or feature.knee) and total > 0.0
    is_heavy = feature.count >= _TAIL_FROM and squares > _HEAVY_TAIL * typical * total
    return typical / 2.0 if is_amount and is_heavy and feature.count <= _TAIL_UNTIL else 0.0


@inlined
def spot_check(feature: Record, value: float, events: int) -> None:
    """Add a value that has just been counted to the sample, and act on what the sample shows."""
    if not feature.sampled:
        feature.lowest = feature.low = math.inf
        feature.highest = feature.high = -math.inf
    elif value == feature.last:
        return
    feature.low = min(feature.low, max(feature.lowest, value))
    feature.high = max(feature.high, min(feature.highest, value))
    feature.lowest, feature.highest = min(feature.lowest, value), max(feature.highest, value)
    feature.last = value
    feature.sampled += 1.0
    if value > 0.0 and feature.count <= _TAIL_UNTIL:
        feature.positives += 1.0
        feature.logarithms += math.log(value)
    if not feature.usual and feature.sampled > 3.0 and _began_with_outlier(feature):
        _restart(feature, feature.knee, events)
    if feature.sampled < _SAMPLE:
        return
    feature.sampled = 0.0
    feature.is_signed = 1.0 if feature.low < 0.0 else feature.is_signed
    if _has_new_unit(feature):
        _restart(feature, 0.0, events)
    elif not feature.strange:
        feature.next_sample = feature.count + min(feature.count // 4, _LONGEST_GAP)
        knee = _knee_of_tail(feature)
        if knee > 0.0:
            _restart(feature, knee, events)
