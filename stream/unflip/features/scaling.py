"""Running standardisation that survives gaps, outliers and constant columns."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.tables import trimmed, widened
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.compiled import compiled, inlined

# Rows of the table. SPREAD is the latest divisor; SINCE is the event from which a feature's
# presence is counted.
COUNT, MEAN, VARIANCE, SPREAD, SINCE = range(5)

LARGEST_OUTPUT = 5.0
_LARGEST_PULL = 10.0  # in spreads: a value further out moves the statistics as if it were here
_ABSURD = 1e100  # a larger value is left out of the statistics, whose squares would overflow
# Sparse data omits zeros, so centring a rare feature would erase the fact that it is there.
# Centring sets in between these shares of events.
_RARE, _USUAL = 0.2, 0.5
_PROBATION = 10.0  # a feature that appears late starts as if it had been absent this often


@inlined
def _standardise(table: Floats, slot: int, value: float, events: float, learn: bool) -> float:
    """One value in units of its feature's spread. Free of jumps, so that it vectorises."""
    count, mean, variance = table[COUNT, slot], table[MEAN, slot], table[VARIANCE, slot]
    spread, since = table[SPREAD, slot], table[SINCE, slot]
    usable = abs(value) < _ABSURD  # false for NaN too

    new_since = since if count > 0.0 else max(events - _PROBATION, 0.0)
    new_count = count + 1.0
    reach = _LARGEST_PULL * spread if spread > 0.0 else math.inf
    pull = min(max(value - mean, -reach), reach) if usable else 0.0
    rate = 1.0 / new_count
    new_mean = mean + rate * pull
    new_variance = (1.0 - rate) * (variance + rate * pull * pull)

    share = new_count / (events + 1.0 - new_since)
    centring = min(max((share - _RARE) * (1.0 / (_USUAL - _RARE)), 0.0), 1.0)
    is_indicator = (new_variance == 0.0) & (share < 1.0)
    centre = 0.0 if is_indicator else centring * new_mean
    new_spread = math.sqrt(new_variance + (new_mean - centre) * (new_mean - centre))

    keep = learn & usable
    table[COUNT, slot] = new_count if keep else count
    table[MEAN, slot] = new_mean if keep else mean
    table[VARIANCE, slot] = new_variance if keep else variance
    table[SPREAD, slot] = new_spread if keep else spread
    table[SINCE, slot] = new_since if keep else since

    scaled = min(max((value - centre) / new_spread, -LARGEST_OUTPUT), LARGEST_OUTPUT)
    return scaled if (new_spread > 0.0) & (value == value) else 0.0


@compiled
def _scale_dense(table: Floats, events: int, learn: Flags, dense: Floats, out: Floats) -> int:
    for row in range(len(dense)):
        learning = learn[row]
        for slot in range(dense.shape[1]):
            out[row, slot] = _standardise(table, slot, dense[row, slot], float(events), learning)
        events += learning
    return events


@compiled
def _scale_sparse(
    table: Floats,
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
                values[entry] = _standardise(
                    table, slots[entry], values[entry], float(events), learn[row]
                )
        events += learn[row]


class Scaler:
    """Brings each numeric feature to mean 0 and variance 1, by its values so far.

    The current value counts among them whether or not it is kept, so a row is scaled alike when
    it is scored and when it is then learned. A missing value becomes 0. Words and categories pass
    unchanged. A feature that is rarely present is divided by its root mean square and not centred.
    """

    def __init__(self) -> None:
        self._table = np.zeros((5, 0))
        self._events = 0

    def scale(self, batch: Batch, learn: Flags) -> Batch:
        """The scaled rows. Only those marked in `learn` change the statistics."""
        values = batch.values
        if batch.measured.any():
            self._table = widened(self._table, len(batch.keys))
            values = values.copy()
            sparse = batch.starts, batch.slots, batch.measured, values
            _scale_sparse(self._table, self._events, learn, *sparse)
        dense = np.empty(batch.dense.shape)
        self.scale_dense(batch.dense, learn, dense)
        return batch._replace(dense=dense, values=values)

    def scale_dense(self, dense: Floats, learn: Flags, out: Floats) -> None:
        """Like `scale` for rows with no sparse entries, and without allocating."""
        self._table = table = widened(self._table, dense.shape[1])
        self._events = _scale_dense(table, self._events, learn, dense, out)

    def state(self) -> State:
        return {"table": trimmed(self._table), "events": self._events}

    def restore(self, state: State) -> None:
        self._table = np.array(state["table"], np.float64, order="C")
        self._events = int(state["events"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        slots = max(int(alignment.slots.max(initial=-1)) + 1 for alignment in alignments)
        slots = max(slots, self._table.shape[1])
        start = widened(self._table, slots)[:, :slots]
        tables = [
            widened(part._table, len(alignment.slots))[:, : len(alignment.slots)]
            for part, alignment in zip(parts, alignments, strict=True)
        ]
        # Sums are taken about a value near the mean, or a large mean would swamp the variance.
        origin = np.zeros(slots)
        for table, alignment in zip(tables, alignments, strict=True):
            present = table[COUNT] > 0
            origin[alignment.slots[present]] = table[MEAN, present]
        sums = (1 - len(parts)) * _sums(start, origin)
        spread = np.zeros(slots)
        for table, alignment in zip(tables, alignments, strict=True):
            np.add.at(sums.T, alignment.slots, _sums(table, origin[alignment.slots]).T)
            np.maximum.at(spread, alignment.slots, table[SPREAD])

        count = sums[0]
        shift, square = sums[1:] / np.maximum(count, 1.0)
        variance = np.maximum(square - shift**2, 0.0)
        since = np.where(start[COUNT] > 0, start[SINCE], self._events * (count > 0))
        self._table = np.array([count, origin + shift, variance, spread, since])
        self._events += sum(part._events - self._events for part in parts)


def _sums(table: Floats, origin: Floats) -> Floats:
    """Per slot: the count, and the sums of distances and squared distances from `origin`."""
    shift = table[MEAN] - origin
    sums: Floats = table[COUNT] * np.array([np.ones_like(shift), shift, table[VARIANCE] + shift**2])
    return sums
