"""Running standardisation that survives gaps, outliers and constant columns.

The sums hold every value for good: an outlier that came before there was a spread to judge it by,
a unit that has since changed, a long tail. So each feature has spot checks. The two lowest and two
highest values of a short sample show each of these, and the statistics then restart from it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.state import Alignment, State, grown
from unflip.tables import Record, Table, aligned, as_numbers, from_numbers, record_type, resized
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch_row

_SPOT_FIELDS = (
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


# An ordinary value needs only the first eight, which fill one cache line.
FEATURE = record_type(
    "count",  # of the values so far
    "origin",  # the first of them. Sums about 0 would lose the variance beside a large mean
    "total",  # of their distances from the origin
    "squares",  # of the same distances
    "centre",
    "gain",  # 1 / spread, or 0 while there is no spread
    "knee",  # of a logarithmic scale, or 0
    "pause",  # the count up to which nothing is due or sampled
    "due",  # the count at which centre and gain are next worked out
    "since",  # the event from which the feature's presence is counted
    *_SPOT_FIELDS,
)

LARGEST_OUTPUT = 5.0
_LARGEST_PULL = 10.0  # in spreads: a value further out moves the statistics as if it were here
_ABSURD = 1e100  # a larger value is left out of the statistics, whose squares would overflow
# Sparse data omits zeros, so centring a rare feature would erase the fact that it is there.
# Centring sets in between these shares of events.
_RARE, _USUAL = 0.2, 0.5
_PROBATION = 10.0  # a feature that appears late starts as if it had been absent this often
_STALENESS = 1 / 64  # the share by which the count may grow before centre and gain are renewed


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


@inlined
def _count_in(feature: Record, value: float) -> None:
    distance = value - feature.origin
    feature.count += 1.0
    feature.total += distance
    feature.squares += distance * distance


@inlined
def _centre_and_gain(mean: float, variance: float, share: float) -> tuple[float, float]:
    centre = mean * min(max((share - _RARE) / (_USUAL - _RARE), 0.0), 1.0)
    if variance == 0.0 and share < 1.0:  # an indicator: all it says is that it is there
        centre = 0.0
    spread = math.sqrt(variance + (mean - centre) * (mean - centre))
    return centre, 1.0 / spread if spread > 0.0 else 0.0


@inlined
def _standardise_afresh(feature: Record, value: float, events: int, learn: bool) -> float:
    """The scaled value, by statistics that include it."""
    centre, gain = feature.centre, feature.gain
    if abs(value) < _ABSURD:
        reach = _LARGEST_PULL / gain
        tamed = min(max(value, centre - reach), centre + reach)
        is_new = feature.count == 0.0
        origin = tamed if is_new else feature.origin
        since = max(events - _PROBATION, 0.0) if is_new else feature.since
        count, distance = feature.count + 1.0, tamed - origin
        shift = (feature.total + distance) / count
        variance = max((feature.squares + distance * distance) / count - shift * shift, 0.0)
        centre, gain = _centre_and_gain(origin + shift, variance, count / (events + 1.0 - since))
        if learn:
            feature.origin, feature.since = origin, since
            feature.centre, feature.gain = centre, gain
            feature.due = count * (1.0 + _STALENESS) - 1.0 if gain > 0.0 else 0.0
            _count_in(feature, tamed)
    return min(max((value - centre) * gain, -LARGEST_OUTPUT), LARGEST_OUTPUT)


@inlined
def _standardise(feature: Record, raw: float, events: int, learn: bool) -> float:
    """The scaled value. An ordinary value of a settled feature costs no division."""
    value = on_scale(raw, feature.knee)
    scaled: float = (value - feature.centre) * feature.gain
    if abs(scaled) <= LARGEST_OUTPUT and feature.count < feature.pause:
        if learn:
            _count_in(feature, value)
        return scaled
    if math.isnan(value):
        return 0.0
    if not (abs(scaled) <= LARGEST_OUTPUT and feature.count < feature.due):
        scaled = _standardise_afresh(feature, value, events, learn)
    elif learn:
        _count_in(feature, value)
    if learn:
        if feature.count >= feature.next_sample and abs(raw) < _ABSURD:
            spot_check(feature, raw, events)
        feature.pause = min(feature.due, feature.next_sample)
    return scaled


@compiled
def _scale_dense(table: Table, clock: Ints, learn: Flags, dense: Floats, out: Floats) -> None:
    events = clock[0]
    for row in range(len(dense)):
        learning = learn[row]
        prefetch_row(dense, row)
        prefetch_row(out, row)
        for slot in range(dense.shape[1]):
            out[row, slot] = _standardise(table[slot], dense[row, slot], events, learning)
        events += learning
    clock[0] = events


@compiled
def _scale_sparse(
    table: Table,
    events: int,
    learn: Flags,
    starts: Ints,
    slots: Indices,
    measured: Flags,
    values: Floats,
) -> None:
    for row in range(len(learn)):
        for entry in range(starts[row], starts[row + 1]):
            if measured[entry]:
                values[entry] = _standardise(table[slots[entry]], values[entry], events, learn[row])
        events += learn[row]


class Scaler:
    """Brings each numeric feature to mean 0 and variance 1, by its values so far.

    A row is scaled alike when it is scored and when it is then learned. A missing value becomes 0.
    Words and categories pass unchanged. A feature that is rarely present is divided by its root
    mean square and not centred. Amounts with a heavy tail are put on a logarithmic scale first.
    """

    def __init__(self) -> None:
        self._table = np.zeros(0, FEATURE)
        self._clock = np.zeros(1, np.int64)  # the events learned so far

    def scale(self, batch: Batch, learn: Flags) -> Batch:
        """The scaled rows. Only those marked in `learn` change the statistics."""
        values = batch.values
        if batch.measured.any():
            self._table = grown(self._table, len(batch.keys))
            values = values.copy()
            sparse = batch.starts, batch.slots, batch.measured, values
            _scale_sparse(self._table, self._clock[0], learn, *sparse)
        dense = np.empty(batch.dense.shape)
        self.dense_call(batch.dense, learn, dense)()
        return batch._replace(dense=dense, values=values)

    def dense_call(self, dense: Floats, learn: Flags, out: Floats) -> partial[None]:
        """The compiled call that scales rows with no sparse entries into `out`."""
        if len(self._table) < dense.shape[1]:
            self._table = aligned(grown(self._table, dense.shape[1]))
        return partial(_scale_dense, self._table, self._clock, learn, dense, out)

    def state(self) -> State:
        return {"table": as_numbers(self._table), "events": int(self._clock[0])}

    def restore(self, state: State) -> None:
        self._table = from_numbers(state["table"], FEATURE)
        self._clock[0] = state["events"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        places = [alignment.slots for alignment in alignments]
        slots = max(len(self._table), *(int(place.max(initial=-1)) + 1 for place in places))
        start = resized(self._table, slots)
        merged = start.copy()
        events = self._clock[0] + sum(part._clock[0] - self._clock[0] for part in parts)
        for part, place in zip(parts, places, strict=True):
            table = resized(part._table, len(place))
            before = resized(start, len(place))
            # Sums from either side of a restart cannot be added. The first worker's stand.
            adds = (merged["restarts"][place] == before["restarts"]) & (table["count"] > 0)
            restarted = adds & (table["restarts"] > before["restarts"])
            merged[place[restarted]] = table[restarted]
            merged["since"][place[restarted]] += events - part._clock[0]
            adds &= ~restarted
            is_new = adds & (merged["count"][place] == 0)
            for field in "origin", "centre", "gain":
                merged[field][place[is_new]] = table[field][is_new]
            merged["since"][place[is_new]] = self._clock[0]
            for field in _SPOT_FIELDS:
                merged[field][place[adds]] = table[field][adds]
            _add_gains(merged, place[adds], table[adds], before[adds])
        merged["due"] = merged["pause"] = 0.0
        self._table, self._clock[0] = aligned(merged), events


def _add_gains(merged: Table, place: Indices, now: Table, before: Table) -> None:
    """Add the values that a worker counted between `before` and `now`."""
    count, total, squares = (now[field] - before[field] for field in ("count", "total", "squares"))
    offset = now["origin"] - merged["origin"][place]
    np.add.at(merged["count"], place, count)
    np.add.at(merged["total"], place, total + count * offset)
    np.add.at(merged["squares"], place, squares + offset * (2 * total + count * offset))
