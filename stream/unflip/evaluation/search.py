"""The search for segments in which the model or the labels are worse, or have got worse."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from unflip.batches import LabelledBatch, Predictions
from unflip.evaluation.audits import weights_of
from unflip.evaluation.candidates import (
    ALL,
    CELLS,
    Candidates,
    are_bands,
    class_cell,
    is_class,
    span_sums,
)
from unflip.evaluation.grader import Grader, Grades, take
from unflip.evaluation.sampling import (
    COUNTED_IN_FULL,
    ONE_IN,
    Bands,
    confidence,
    evidence_of_excess,
    sampled,
)
from unflip.evaluation.sums import UNIT, rounded
from unflip.features.encoder import Encoder
from unflip.state import Alignment, Declared, Kept, State, Summed
from unflip.summary.segments import Cause, Comparison, Rise, WeakSegment
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import compiled
from unflip_records.splitmix import finished

MOST_NAMED = 10
MOST_RISES = 50
PERIOD = 2000  # labelled events between looks for a segment that has got worse

# What is measured: the prediction against the label, and by audits each against the truth.
_DISAGREEMENT, _MODEL, _LABELS = range(3)
_WEIGHT, _SQUARES, _ERRORS, _EXPECTED = range(4)
_FRESH, _RECENT, _EARLIER = range(3)
_KEPT_RECENT, _KEPT_EARLIER = 0.6, 0.95  # from one period to the next

_FALSE_ALARMS = 0.05
_FEWEST = 20  # events on each side of a comparison
_LEAST_RATIO, _LEAST_GAP = 1.25, 0.02
_PLAIN_RATIO, _PLAIN_GAP = 1.5, 0.05  # for a category, whatever the model's confidence there
_AT_FAULT = 3.3  # a log likelihood ratio, for a p of 0.005
_STRATA, _MEMORY = 27, 5000  # of the confidence, half a unit of log odds wide; and events
_BUCKETS, _OVERLAPPING = 64, 0.3  # of the sketches; and their cosine
_TRIED = 200  # candidates, of those that stand out
_TABLES = ("sums", "trend", "sketches")


class _Test(NamedTuple):
    """One measure of each candidate."""

    size: Floats  # the events in a random sample that would say as much
    others: Floats
    rate: Floats
    elsewhere: Floats
    expected: Floats  # as elsewhere, at the same confidence of the model
    typical: Floats  # as in all events, at that confidence
    is_minor: Flags  # it has fewer events than the rest, and is expected to have fewer errors

    @classmethod
    def of(cls, inside: Floats, whole: Floats) -> "_Test":
        own, rest = inside.T, np.maximum(whole - inside, 0).T
        size, others = (it[_WEIGHT] ** 2 / np.maximum(it[_SQUARES], 1) for it in (own, rest))
        rate, elsewhere = (it[_ERRORS] / np.maximum(it[_WEIGHT], 1) for it in (own, rest))
        typical = own[_EXPECTED] / np.maximum(own[_WEIGHT], 1)
        expected = typical * (rest[_ERRORS] + 1) / (rest[_EXPECTED] + 1)
        is_minor = (size <= others) & (own[_EXPECTED] <= rest[_EXPECTED])
        return cls(size, others, rate, elsewhere, expected, typical, is_minor)

    def at(self, index: int) -> "_Test":
        return _Test._make(it[index : index + 1].copy() for it in self)

    def evidence(self, is_band: Flags) -> Floats:
        """Bands of a telling number always differ, as one holds the model's boundary.

        So a band must be worse than the model's confidence there explains. One with most events
        or most errors must also be worse than is typical, or it would be named as the rest is easy.
        """
        usual = np.maximum(self.expected, self.elsewhere)
        adjusted = _evidence(self.size, self.rate, self.others, usual)
        plain = _evidence(self.size, self.rate, self.others, self.elsewhere)
        is_worse = self.rate >= np.maximum(_LEAST_RATIO * usual, usual + _LEAST_GAP)
        is_worse &= self.is_minor | (self.rate >= _LEAST_RATIO * self.typical)
        least = np.maximum(_PLAIN_RATIO * self.elsewhere, self.elsewhere + _PLAIN_GAP)
        return np.maximum(adjusted * is_worse, plain * ((self.rate >= least) & ~is_band))

    def comparison(self) -> Comparison | None:
        if min(self.size[0], self.others[0]) < _FEWEST:
            return None
        return Comparison(share=self.rate.item(), elsewhere=self.elsewhere.item())

    @property
    def is_worse(self) -> bool:
        """Of one candidate that has been found already, and so needs less evidence."""
        evidence = _evidence(self.size, self.rate, self.others, self.elsewhere)
        return bool(evidence >= _AT_FAULT and self.rate >= _LEAST_RATIO * self.elsewhere)


class SegmentSearch(Declared):
    """Counts errors by category and by band of each number, and names those that stand out."""

    _labelled: Summed[int] = 0
    _usual: Kept[Floats]  # by measure and stratum of confidence: the weight, and the mean error
    _bands: Kept[Bands]
    _rises: Kept[list[Rise]]

    def __init__(self, grader: Grader[Any], encoder: Encoder) -> None:
        self._grader, self._candidates = grader, Candidates(encoder)
        self._usual, self._bands, self._rises = (
            np.zeros((3, _STRATA, 2)),
            self._candidates.bands,
            [],
        )
        self._sums = np.zeros((3, CELLS, 4))  # by measure
        self._trend = np.zeros((3, CELLS, 2))  # by age: the events, and their disagreement
        # Each event adds 1 or -1 to one bucket, so the product of two rows estimates their overlap.
        self._sketches = np.zeros((1, CELLS, _BUCKETS), np.int32)

    def add(
        self, batch: LabelledBatch, rows: Ints, grades: Grades, predictions: Predictions
    ) -> None:
        """Count these rows of the batch, which have a seen label. `grades` are of those alone."""
        before = self._labelled
        chosen = sampled(grades["event"], grades["event"] <= COUNTED_IN_FULL)
        self._labelled += len(rows)
        grades = take(grades, chosen)
        errors, events = self._grader.mismatch(grades, "predicted", "seen"), grades["event"]
        cells = np.array([*map(class_cell, self._grader.decision_names), -1])
        classes = cells[self._grader.decisions(grades)]
        starts, members = self._candidates.of_events(
            batch.features, rows[chosen], classes, learn=True
        )
        weights = np.where(events > COUNTED_IN_FULL, float(ONE_IN), 1.0)
        self._count(_DISAGREEMENT, starts, members, weights, errors, predictions.take(rows[chosen]))
        ends = np.arange(before // PERIOD + 1, self._labelled // PERIOD + 1) * PERIOD
        done, errors, tables = 0, rounded(errors), (self._trend[_FRESH], self._sketches[0])
        for end in [*ends.tolist(), None]:
            stop = len(chosen) if end is None else int(np.searchsorted(chosen, end - before))
            _follow(starts[done : stop + 1], members, events[done:], errors[done:stop], *tables)
            done = stop
            if end is not None:
                self._close_period(end)

    def audit(
        self, batch: LabelledBatch, grades: Grades, predictions: Predictions, sign: int
    ) -> None:
        """Count an audit for each row, or with a `sign` of -1 take it back."""
        rows, weights = np.arange(len(grades["chance"])), sign * weights_of(grades["chance"])[1]
        found = self._candidates.of_events(
            batch.features, rows, np.full(len(rows), -1), learn=False
        )
        for measure, column in (_MODEL, "predicted"), (_LABELS, "seen"):
            errors = self._grader.mismatch(grades, column, "true")
            self._count(measure, *found, weights, errors, predictions)

    def _count(
        self,
        measure: int,
        starts: Ints,
        members: Indices,
        weights: Floats,
        errors: Floats,
        predictions: Predictions,
    ) -> None:
        strata = np.clip(np.floor(2 * confidence(predictions)) + _STRATA // 2, 0, _STRATA - 1)
        tables = self._usual[measure], self._sums[measure]
        _add(starts, members, weights, rounded(errors), strata.astype(np.int64), *tables)

    def weak_segments(self, *, with_audits: bool) -> list[WeakSegment]:
        """Worst first. Of segments that are much the same events, only the clearest is named."""
        starts, stops = self._candidates.spans(with_classes=False)
        measures = self._sums[: 3 if with_audits else 1]
        tests = [_Test.of(span_sums(it, starts, stops), it[ALL]) for it in measures]
        is_band, whole = are_bands(starts), self._sums[_DISAGREEMENT, ALL]
        is_band |= self._candidates.are_times(starts)  # one of which holds the model's first steps
        looked_at = sum(np.count_nonzero(np.minimum(it.size, it.others) >= _FEWEST) for it in tests)
        bar = _bar(int(looked_at), tests[0].size)
        evidence = np.max([it.evidence(is_band) for it in tests], axis=0)
        clear = np.flatnonzero(evidence > bar)
        named: dict[int, Floats] = {}  # the sketch of each
        found, banded = [], set()
        for index in clear[np.argsort(-evidence[clear], kind="stable")[:_TRIED]].tolist():
            span = starts[index], stops[index]
            field, value = self._candidates.describe(*span)
            if len(named) == MOST_NAMED or (is_band[index] and field in banded):
                continue
            sketch = self._sketches[0, slice(*span)].sum(axis=0, dtype=np.float64)
            left = [it.at(index) for it in tests]
            for other, theirs in named.items():
                shared = float(sketch @ theirs)
                if shared > _OVERLAPPING * math.sqrt((sketch @ sketch) * (theirs @ theirs)):
                    for own, test in zip(left, tests, strict=True):
                        excess = max(test.rate[other] - test.elsewhere[other], 0)
                        own.rate[:] -= min(shared / (sketch @ sketch), 1) * excess
            if max(it.evidence(is_band[index : index + 1]).item() for it in left) > bar[index]:
                named[index] = sketch
                banded |= {field} if is_band[index] else set()
                events = self._sums[_DISAGREEMENT, slice(*span), _WEIGHT].sum()
                own_tests = [it.at(index) for it in tests]
                found.append(_weak_segment(field, value, events, whole[_WEIGHT], own_tests))
        return sorted(found, key=_gap, reverse=True)

    def _close_period(self, learned: int) -> None:
        self._candidates.catch_up()
        trend = self._trend[:, : self._candidates.cells_in_use]
        trend[_EARLIER] *= _KEPT_EARLIER
        trend[_EARLIER] += (1 - _KEPT_RECENT) * trend[_RECENT]
        trend[_RECENT] *= _KEPT_RECENT
        trend[_RECENT] += trend[_FRESH]
        trend[_FRESH] = 0.0
        self._rises = _with_rise(self._rises, self._rise(self._trend[_RECENT], learned))

    def rises(self) -> list[Rise]:
        """The stretches in which one segment or class explained a rise in the disagreement."""
        now = self._trend[_RECENT] + self._trend[_FRESH]
        return _with_rise(self._rises, self._rise(now, self._labelled))

    def _rise(self, recent: Floats, learned: int) -> Rise | None:
        earlier = self._trend[_EARLIER]
        (size, errors), (old_size, old_errors) = recent[ALL].tolist(), earlier[ALL].tolist()
        usual = old_errors / max(old_size, 1)
        excess = errors - usual * size
        if old_size < _FEWEST or excess <= 2.5 * math.sqrt(size * usual * (1 - usual)):
            return None
        starts, stops = self._candidates.spans(with_classes=True)
        (now, wrong), (then, was_wrong) = (
            span_sums(it, starts, stops).T for it in (recent, earlier)
        )
        rate, before = wrong / np.maximum(now, 1), (was_wrong + usual) / (then + 1)
        # A value that is new, or has become common, is compared with the stream as it was.
        is_new = then / old_size < 0.5 * now / size
        before, then = np.where(is_new, usual, before), np.where(is_new, old_size, then)
        own = (rate - before) * now
        elsewhere = (excess - own) / np.maximum(size - now, 1)
        others = 1 / (1 / np.maximum(then, 1) + 1 / np.maximum(size - now, 1))
        evidence = _evidence(now, rate, others, before + np.maximum(elsewhere, 0))
        evidence *= (own >= 0.5 * excess) & (elsewhere < (rate - before) / 3)
        candidates = max(int(np.count_nonzero(now >= _FEWEST)), 1)
        if not (evidence > math.log(candidates / _FALSE_ALARMS)).any():
            return None
        best = int(evidence.argmax())
        if is_class(starts[best]):
            names = [it for it in self._grader.decision_names if class_cell(it) == starts[best]]
            cause = Cause(kind="class", field=None, value=" or ".join(names))
        else:
            field, value = self._candidates.describe(starts[best], stops[best])
            cause = Cause(kind="segment", field=field, value=value)
        return Rise(cause=cause, first=learned, last=learned, evidence=evidence.item(best))

    def _tables(self) -> dict[str, np.ndarray]:
        return dict(zip(_TABLES, (self._sums, self._trend, self._sketches), strict=True))

    def state(self) -> State:
        """Only the cells that have been used are stored."""
        used = np.flatnonzero(self._sums.any(axis=(0, 2)))
        tables = {name: it[:, used] for name, it in self._tables().items()}
        return {**super().state(), "cells": used, **tables}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._candidates = Candidates(self._candidates.encoder)
        self._candidates.bands = self._bands
        for name, table in self._tables().items():
            table[:] = 0
            table[:, state["cells"]] = state[name]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The sums add up. What is recent goes on from the worker that saw most."""
        start, busiest = self._labelled, max(parts, key=lambda it: it._labelled)
        super().merge(parts, alignments)
        self._sums *= 1 - len(parts)
        self._sketches *= 1 - len(parts)
        self._usual, self._trend = busiest._usual.copy(), np.zeros_like(self._trend)
        for part, alignment in zip(parts, alignments, strict=True):
            cells = self._candidates.cells_for(part._candidates, alignment.slots)
            for name, table in self._tables().items():
                if name != "trend" or part is busiest:
                    table[:, cells[cells >= 0]] += part._tables()[name][:, cells >= 0]
        self._rises = [
            {**it, "first": min(it["first"], start), "last": self._labelled}
            if it["last"] > start
            else it
            for it in busiest._rises
        ]


def _evidence(size: Floats, rate: Floats, others: Floats, elsewhere: Floats) -> Floats:
    """None unless both sides have enough events."""
    ratio: Floats = evidence_of_excess(size, rate, others, elsewhere)
    ratio *= np.minimum(size, others) >= _FEWEST
    return ratio


def _bar(candidates: int, size: Floats) -> Floats:
    """The evidence that names a candidate: Bonferroni's bound, and a term for repeated looks.

    That term is the price of one look each time that the candidate's events have doubled.
    """
    doublings = np.log2(np.maximum(size / _FEWEST, 1)) + 1
    bar: Floats = (
        math.log(max(candidates, 1) / _FALSE_ALARMS) + np.log(doublings * (doublings + 1)) / 2
    )
    return bar


def _weak_segment(
    field: str, value: str, events: float, in_all: float, tests: list[_Test]
) -> WeakSegment:
    audited = tests[_MODEL:]
    model, labels = [it.is_worse for it in audited] or [False, False]
    faults: tuple[Literal["model", "labels", "both"] | None, ...] = None, "model", "labels", "both"
    return WeakSegment(
        field=field,
        value=value,
        events=round(events),
        share=float(events / max(in_all, 1)),
        disagreement=tests[_DISAGREEMENT].comparison(),
        model_errors=audited[0].comparison() if audited else None,
        label_errors=audited[1].comparison() if audited else None,
        at_fault=faults[model + 2 * labels],
    )


def _gap(segment: WeakSegment) -> float:
    measures = segment["disagreement"], segment["model_errors"], segment["label_errors"]
    return max((it["share"] - it["elsewhere"] for it in measures if it), default=0.0)


def _with_rise(rises: list[Rise], new: Rise | None) -> list[Rise]:
    """A rise that goes on with the same cause stays one entry."""
    if new is None:
        return rises
    if rises and rises[-1]["cause"] == new["cause"] and new["last"] - rises[-1]["last"] <= PERIOD:
        evidence = max(new["evidence"], rises[-1]["evidence"])
        return [*rises[:-1], {**new, "first": rises[-1]["first"], "evidence": evidence}]
    return [*rises, new][-MOST_RISES:]


@compiled
def _add(
    starts: Ints,
    members: Indices,
    weights: Floats,
    errors: Floats,
    strata: Ints,
    usual: Floats,
    sums: Floats,
) -> None:
    """Each event is expected to err as the earlier ones of its stratum did."""
    for event in range(len(weights)):
        weight, stratum = weights[event], strata[event]
        expected = usual[stratum, 1] if usual[stratum, 0] else errors[event]
        if weight > 0:
            usual[stratum, 0] = min(usual[stratum, 0] + weight, _MEMORY * weight)
            usual[stratum, 1] += (errors[event] - usual[stratum, 1]) * weight / usual[stratum, 0]
        expected = np.rint(expected / UNIT) * UNIT
        squared, erring = weight * abs(weight), weight * errors[event]
        for member in members[starts[event] : starts[event + 1]]:
            cell = np.uint32(member)
            sums[cell, _WEIGHT] += weight
            sums[cell, _SQUARES] += squared
            sums[cell, _ERRORS] += erring
            sums[cell, _EXPECTED] += weight * expected


@compiled
def _follow(
    starts: Ints, members: Indices, events: Ints, errors: Floats, fresh: Floats, sketches: Indices
) -> None:
    for event in range(len(errors)):
        mixed = finished(np.uint64(events[event]))
        bucket, sign = mixed % np.uint64(_BUCKETS), 1 if mixed >> np.uint64(63) else -1
        error = errors[event]
        for member in members[starts[event] : starts[event + 1]]:
            cell = np.uint32(member)
            fresh[cell, 0] += 1.0
            fresh[cell, 1] += error
            sketches[cell, bucket] += sign
