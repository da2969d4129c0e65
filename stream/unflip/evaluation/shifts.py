"""The watch on the inputs and the scores, which needs no labels."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import Observation, predicted_class
from unflip.evaluation.sampling import (
    BANDS,
    COUNTED_IN_FULL,
    Bands,
    band_of,
    confidence,
    fetch_ahead,
    sampled,
)
from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT
from unflip.features.encoder import Encoder
from unflip.features.vocabulary import CAPACITY
from unflip.state import Alignment, Declared, Kept, Largest, Summed
from unflip.summary.segments import InputShift, ShiftKind
from unflip.tables import padded
from unflip_records.arrays import Flags, Floats, Hashes, Indices, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch

WINDOW = 2000  # scored events
MOST_FIELDS = 512
MOST_LISTED = 50
ADAPTED = 25  # windows, after which a model that learns has taken a change as the new normal

_SCORES = 0  # the row of the scores. A field's is its place in the encoder's table, plus 1
_WARM_UP = 10_000  # events, in which the scores of a model that learns are expected to move
_BINS = 64  # a number's bands, and then categories by their hash
# After the bins: the events, those with a value, and the count and sums of log |x| for x not 0.
_EVENTS, _PRESENT, _NONZERO, _LOGS, _SQUARED_LOGS, _COLUMNS = range(_BINS, _BINS + 6)
# A window joins the reference only after the next, as a change may have begun late in it.
_CURRENT, _PREVIOUS, _REFERENCE = range(3)
_KEPT = 0.95  # of the reference, from one window to the next

_KINDS: tuple[ShiftKind, ...] = ("shifted", "rescaled", "missing")
_STEADY, _SHIFTED, _RESCALED, _MISSING = range(4)
_FEWEST = 50  # values in a window
_CLEAR = 30.0  # a log likelihood ratio, which chance does not reach in 10¹² tests
_LEAST_PRESENT, _MOST_LEFT = 0.2, 0.75  # of the events, and of that share
_LEAST_DIVERGENCE, _TIMES_USUAL = 0.1, 3.0
_LEAST_FACTOR, _SAME_SPREAD = 1.5, 1.4
_MANY_VALUES = 1024  # of one category
_NEARLY_FULL = CAPACITY - _MANY_VALUES
_MANTISSA_LOGS = np.log1p(np.arange(1024) / 1024)


class _Tables(NamedTuple):
    """By row: the scores, and then each field."""

    counts: Floats  # by row, age and column
    usual: Floats  # the largest divergence of a recent steady window, and that of the last one
    status: Ints  # the kind of change, and the windows that it has lasted

    @classmethod
    def of(cls, rows: int) -> "_Tables":
        return cls(
            np.zeros((rows, 3, _COLUMNS)), np.zeros((rows, 2)), np.zeros((rows, 2), np.int64)
        )


class ShiftMonitor(Declared):
    """Compares each window of events with the earlier ones, field by field."""

    _scored: Summed[int] = 0
    _labelled: Summed[int] = 0
    _is_full: Largest[bool] = False  # the events have reached the last feature slots
    _tables: Kept[_Tables]
    _bands: Kept[Bands]
    _shifts: Kept[list[InputShift]]

    def __init__(self, encoder: Encoder, *, is_fixed: bool, is_binary: bool) -> None:
        """A model that `is_fixed` does not learn here, and so never gets used to a change."""
        self._encoder, self._is_fixed, self._compares_decisions = encoder, is_fixed, not is_binary
        self._tables, self._bands, self._shifts = _Tables.of(1), Bands.of(1), []

    def add(self, observation: Observation) -> None:
        """Count the events that were scored for the first time."""
        batch, sources = observation.batch, self._encoder.sources
        is_labelled = batch.labels.seen.present & observation.is_new
        first, before = np.flatnonzero(observation.is_first), self._scored
        # A window is sampled as a whole, or one part of a daily cycle would outweigh the others.
        in_full = before + np.arange(len(first)) < COUNTED_IN_FULL // WINDOW * WINDOW
        chosen = sampled(batch.origins.events[first], in_full)
        rows, features = first[chosen], batch.features
        self._make_room(min(len(self._encoder.fields.names), MOST_FIELDS) + 1)
        predictions = observation.predictions.take(rows)
        # A model that learns grows surer, so only its decisions are compared. A binary decision
        # follows from its score.
        outputs = np.full((len(rows), 2), np.nan)
        if self._is_fixed:
            outputs[:, 0] = confidence(predictions)
        if self._compares_decisions or not self._is_fixed:
            is_settled = self._is_fixed | (before + chosen >= _WARM_UP)
            outputs[:, 1] = np.where(is_settled, predicted_class(predictions) + 1, np.nan)
        width = min(self._encoder.width, features.dense.shape[1])
        columns = *features[:5], width
        count = partial(_count, *columns, sources.view(np.int32).reshape(-1, 2), self._encoder.keys)
        self._scored, done = before + len(first), 0
        for end in [*range(before - before % WINDOW + WINDOW, self._scored + 1, WINDOW), None]:
            stop = len(rows) if end is None else int(np.searchsorted(chosen, end - before))
            own = rows[done:stop], outputs[done:stop]
            count(*own, self._tables.counts, *self._bands, np.full(len(self._tables.counts), -1))
            done = stop
            if len(sources) > _NEARLY_FULL and not self._is_full:
                last = features.rows if end is None else first[end - before - 1] + 1
                slots = features.slots[: features.starts[last]]
                self._is_full = bool(((slots >= _NEARLY_FULL) & (slots < CAPACITY)).any())
            if end is not None:
                labels = np.count_nonzero(is_labelled[: first[end - before - 1] + 1])
                self._close_window(end, self._labelled + int(labels))
        self._labelled += int(np.count_nonzero(is_labelled))

    def _make_room(self, rows: int) -> None:
        if rows > len(self._tables.counts):
            self._tables = _Tables._make(padded(it, rows).astype(it.dtype) for it in self._tables)
            self._bands = Bands._make(padded(it, rows).astype(it.dtype) for it in self._bands)

    def _close_window(self, event: int, learned: int) -> None:
        was, levels = self._tables.status[:, 0].copy(), np.empty((len(self._tables.status), 2))
        if self._is_full:  # a new value now takes another field's slot, and would look missing
            sources = self._encoder.sources[:_NEARLY_FULL]
            values = np.bincount(sources["field"][sources["kind"] == CATEGORY_SLOT] + 1)
            self._tables.counts[1 + np.flatnonzero(values[1 : len(was)] > _MANY_VALUES)] = 0.0
        _compare(*self._tables, self._bands.taken, 0 if self._is_fixed else ADAPTED, levels)
        for row in np.flatnonzero(self._tables.status[:, 0] != was).tolist():
            field = None if row == _SCORES else self._encoder.fields.names[row - 1]
            ongoing = next(
                (it for it in self._shifts if it["active"] and it["field"] == field), None
            )
            if not (status := self._tables.status[row, 0]):
                if ongoing:
                    ongoing["active"] = False
                continue
            before, after = levels[row].tolist() if status != _SHIFTED and row else (None, None)
            shift = InputShift(
                kind=_KINDS[status - 1] if row else "scores",
                field=field,
                event=ongoing["event"] if ongoing else event,
                learned=ongoing["learned"] if ongoing else learned,
                before=before,
                after=after,
                active=True,
            )
            shifts = [*(it for it in self._shifts if it is not ongoing), shift]
            gravest = sorted(shifts, key=lambda it: (it["active"], it["kind"] != "shifted"))
            self._shifts = sorted(gravest[-MOST_LISTED:], key=lambda it: it["event"])

    def start_afresh(self) -> None:
        """Begin another stream, which is compared with the fields of this one."""
        counts, self._scored, self._labelled, self._shifts = self._tables.counts, 0, 0, []
        is_young = counts[:, _REFERENCE, _PRESENT] == 0
        counts[is_young, _REFERENCE] = counts[is_young, _CURRENT]
        counts[:, :_REFERENCE] = counts[_SCORES] = self._tables.status[:] = 0
        self._bands.taken[_SCORES] = 0

    def report(self) -> list[InputShift]:
        """The latest changes, oldest first. A field that is no longer read has not gone missing."""
        read = {None, *self._encoder.fields.feature_names()} if self._shifts else set()
        ignored = self._encoder.roles.of
        return [
            it.copy()
            for it in self._shifts
            if it["field"] in read and not (it["field"] and ignored(it["field"]) == "ignore")
        ]

    def presence(self) -> dict[str, float]:
        """By field, the share of events that usually have it."""
        counts = self._tables.counts[1:]
        has_reference = counts[:, _REFERENCE, _PRESENT, None] > 0
        usual = np.where(has_reference, counts[:, _REFERENCE], counts[:, _CURRENT])
        shares = usual[:, _PRESENT] / np.maximum(usual[:, _EVENTS], 1)
        return dict(zip(self._encoder.fields.names, shares.tolist(), strict=False))

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The windows go on from the worker that saw most."""
        scored, labelled, busiest = (
            self._scored,
            self._labelled,
            max(parts, key=lambda it: it._scored),
        )
        super().merge(parts, alignments)
        size = min(len(self._encoder.fields.names), MOST_FIELDS) + 1
        names = busiest._encoder.fields.names[: len(busiest._tables.counts) - 1]
        places = self._encoder.fields.places_of(names)
        kept = np.flatnonzero((places >= 0) & (places + 1 < size))
        self._tables, self._bands = _Tables.of(size), Bands.of(size)
        pairs = zip((*self._tables, *self._bands), (*busiest._tables, *busiest._bands), strict=True)
        for table, theirs in pairs:
            table[np.r_[_SCORES, places[kept] + 1]] = theirs[np.r_[_SCORES, kept + 1]]
        self._shifts = [it.copy() for it in busiest._shifts]
        for shift in self._shifts:
            if shift["event"] > scored:
                share = (shift["event"] - scored) / (busiest._scored - scored)
                shift["event"] = scored + int(share * (self._scored - scored))
                shift["learned"] = labelled + int(share * (self._labelled - labelled))


@inlined
def _rough_log(value: float) -> float:
    """log |value| to within 0.001, from the float's exponent and its next ten bits."""
    bits = np.float64(value).view(np.int64) >> 42
    return float(((bits >> 10 & 2047) - 1023) * math.log(2) + _MANTISSA_LOGS[bits & 1023])


@inlined
def _count_number(counts: Floats, band: int, value: float) -> None:
    """`counts` are those of one field's window."""
    if band >= 0:
        counts[band] += 1
    if value != 0:
        size = _rough_log(value)
        counts[_NONZERO] += 1
        counts[_LOGS] += size
        counts[_SQUARED_LOGS] += size * size


@compiled
def _count(
    dense: Floats,
    starts: Ints,
    slots: Indices,
    values: Floats,
    measured: Flags,
    width: int,
    sources: Indices,
    keys: Hashes,
    events: Ints,
    outputs: Floats,
    counts: Floats,
    taken: Ints,
    edges: Floats,
    last_event: Ints,
) -> None:
    """Only a field's first value in each event counts, so that the counts are independent."""
    hashed, scores = _BINS - BANDS, counts[_SCORES, _CURRENT]
    for index in range(len(events)):
        event, score, decision = events[index], outputs[index, 0], outputs[index, 1]
        scores[_EVENTS] += 1
        scores[_PRESENT] += score == score or decision == decision
        if score == score:
            _count_number(scores, band_of(taken, edges, _SCORES + 0 * index, score), score)
        if decision == decision:
            scores[BANDS + int(decision) % hashed] += 1
        fetch_ahead(dense, events, index)
        following = events[min(index + 1, len(events) - 1)]
        for slot in slots[starts[following] : starts[following + 1]]:
            prefetch(keys, slot)
            prefetch(sources, 2 * slot)
        first = starts[event]
        for column in range(width + starts[event + 1] - first):  # the dense columns come first
            at = np.uint64(first + column - width)
            slot = np.uint64(column if column < width else slots[at] + 0)
            if slot >= len(sources):  # an outside model's score
                continue
            row = np.uint64(sources[slot, 0] + 1)
            if not 0 < row < len(counts) or last_event[row] == index:
                continue
            value = dense[event, column] if column < width else values[at]
            if value != value:
                continue
            last_event[row], own = index, counts[row, _CURRENT]
            own[_PRESENT] += 1
            # A number that is not measured is a part of a timestamp, which always moves.
            if sources[slot, 1] == NUMBER_SLOT and (column < width or measured[at]):
                _count_number(own, band_of(taken, edges, int(np.int64(row)), value), value)
            elif sources[slot, 1] == CATEGORY_SLOT:
                own[BANDS + np.int64(keys[slot] >> np.uint64(32)) % hashed] += 1
    for field in range(1, len(counts)):
        counts[field, _CURRENT, _EVENTS] = scores[_EVENTS]


@inlined
def _surprise(count: float, size: float, other: float, of: float) -> float:
    """One bin's part of the log likelihood ratio of two distributions against one."""
    both = (count + other) / (size + of)
    own = count * math.log(count / (size * both)) if count > 0 else 0.0
    return own + (other * math.log(other / (of * both)) if other > 0 else 0.0)


@inlined
def _divergence(now: Floats, then: Floats) -> tuple[float, bool]:
    """How far two histograms are apart, beyond chance, and whether that is clear."""
    size = of = evidence = bins = 0.0
    for at in range(_BINS):
        size, of = size + now[at], of + then[at]
    if min(size, of) < _FEWEST:
        return 0.0, False
    for at in range(_BINS):
        if now[at] + then[at] > 0:
            evidence, bins = evidence + _surprise(now[at], size, then[at], of), bins + 1
    evidence -= bins / 2
    per_event = max(size / now[_PRESENT], 1.0)  # a score and a decision each count
    return evidence * per_event * (1 / size + 1 / of), evidence > _CLEAR + 4 * math.sqrt(bins)


@inlined
def _change(now: Floats, then: Floats, has_shifted: bool, levels: Floats) -> int:
    """The kind of a field's change. `levels` gets its presence or its size, before and after."""
    size, of, count, other = now[_EVENTS], then[_EVENTS], now[_PRESENT], then[_PRESENT]
    if min(size, of) >= _FEWEST:
        levels[0], levels[1] = other / of, count / size
        if levels[0] >= _LEAST_PRESENT and levels[1] < _MOST_LEFT * levels[0]:
            absent = _surprise(size - count, size, of - other, of)
            if _surprise(count, size, other, of) + absent > _CLEAR:
                return _MISSING
    if not has_shifted or min(now[_NONZERO], then[_NONZERO]) < _FEWEST:
        return _SHIFTED if has_shifted else _STEADY
    # Another unit moves the logarithms, and leaves their spread as it was.
    new, old = now[_LOGS] / now[_NONZERO], then[_LOGS] / then[_NONZERO]
    spread = math.sqrt(max(now[_SQUARED_LOGS] / now[_NONZERO] - new * new, 0.0) + 1e-4)
    old_spread = math.sqrt(max(then[_SQUARED_LOGS] / then[_NONZERO] - old * old, 0.0) + 1e-4)
    levels[0], levels[1] = math.exp(old), math.exp(new)
    is_alike = abs(math.log(spread / old_spread)) < math.log(_SAME_SPREAD)
    return _RESCALED if is_alike and abs(new - old) > math.log(_LEAST_FACTOR) else _SHIFTED


@compiled
def _compare(
    counts: Floats, usual: Floats, status: Ints, taken: Ints, patience: int, levels: Floats
) -> None:
    """End the window. A change that has lasted `patience` windows, if not 0, is accepted."""
    for row in range(len(counts)):
        now, last, reference = (
            counts[row, _CURRENT],
            counts[row, _PREVIOUS],
            counts[row, _REFERENCE],
        )
        divergence, is_clear = _divergence(now, reference)
        is_large = divergence > max(_LEAST_DIVERGENCE, _TIMES_USUAL * usual[row, 0])
        kind = _change(now, reference, is_clear and is_large, levels[row])
        is_first, is_steady = (
            reference[_PRESENT] == 0,
            kind == _STEADY and status[row, 0] == _STEADY,
        )
        status[row, 0], status[row, 1] = kind, status[row, 1] + 1 if kind else 0
        if is_steady:
            usual[row, 0] = max(_KEPT * usual[row, 0], usual[row, 1])
        usual[row, 1] = divergence if is_steady else 0.0
        is_accepted = patience > 0 and status[row, 1] > patience
        is_empty = now[_PRESENT] == 0
        if is_accepted:
            status[row, 0] = status[row, 1] = taken[row] = 0
        for column in range(_COLUMNS):
            if is_first or is_accepted:
                reference[column] = 0.0 if is_accepted or is_empty else now[column]
            elif is_steady:
                reference[column] = _KEPT * reference[column] + last[column]
            last[column] = now[column] if is_steady and not is_first else 0.0
            now[column] = 0.0
