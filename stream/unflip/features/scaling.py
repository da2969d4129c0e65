"""Running standardisation that survives gaps, outliers and constant columns."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.features import spot_checks
from unflip.features.batch import Batch
from unflip.features.spot_checks import on_scale, spot_check
from unflip.state import Alignment, State, grown
from unflip.tables import Record, Table, aligned, as_numbers, from_numbers, record_type, sized
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch_row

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
    *spot_checks.FIELDS,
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
        start = sized(self._table, slots)
        merged = start.copy()
        events = self._clock[0] + sum(part._clock[0] - self._clock[0] for part in parts)
        for part, place in zip(parts, places, strict=True):
            table = sized(part._table, len(place))
            before = sized(start, len(place))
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
            for field in spot_checks.FIELDS:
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
