"""The weights of all labels: one model, and a young one for each label that came into use late.

Sums over the stream count a new label as absent from every earlier row, which would hold its
scores down for ever. So it is learned apart, from its arrival on, until that is most of the past.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import (
    LinearModel,
    NarrowModel,
    Retention,
    WideModel,
    merged_shape,
    slots_used,
    within,
)
from unflip.learners.nmld.objective import Terms
from unflip.state import Alignment, State
from unflip.tables import Record, Table, from_numbers, padded, record_type, resized
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined

_LABEL = record_type(
    "start",  # the row of the positive that may have opened a surge
    "hits",  # positives from there on
    "before",  # positives before it
    "status",
)
WATCHED, ARRIVED, SETTLED = range(3)
_SURGE = 4.0  # times the earlier rate
_SURPRISE = 12.0  # minus the logarithm of the chance that a steady label does this
_EARLIEST = 32  # fewer earlier rows than this are soon outweighed


MOST_YOUNG = 64
_GROWN_UP = 0.9  # the share of the remembered rows at which a young model is dropped
_YOUNG_NARROW_LIMIT = 256  # each has a features × features matrix of its own
_YOUNG_LASSO = 1 / 8  # on few rows, a full lasso holds scores below the threshold that all share
_ONLY_LABEL = np.zeros(1, np.int32)


@inlined
def _has_arrived(label: Record, row: float) -> bool:
    """Count a positive. The surge must hold most of the label's positives, so little is lost."""
    if label.hits * label.start < _SURGE * (label.before + 1.0) * (row - label.start):
        label.before, label.hits = label.before + label.hits, 0.0
    if label.hits == 0.0:
        label.start, label.hits = row, 1.0
        return False
    hits, before = label.hits, label.before
    label.hits += 1.0
    if hits < before or label.start < _EARLIEST:
        return False
    orders = math.lgamma(hits + before + 1.0) - math.lgamma(hits + 1.0) - math.lgamma(before + 1.0)
    surprise: float = hits * math.log(row / (row - label.start)) - orders
    return surprise > _SURPRISE


@compiled
def _watch(table: Table, seen: Floats, first_row: int) -> int:
    for row in range(len(seen)):
        found = False
        for column in range(seen.shape[1]):
            label = table[column]
            is_counted = seen[row, column] > 0.0 and label.status == WATCHED
            if is_counted and _has_arrived(label, float(first_row + row)):
                label.status, found = ARRIVED, True
        if found:
            return row + 1
    return 0


class NewLabelDetector:
    """Notices a label that has come into use, and is not merely rare."""

    def __init__(self) -> None:
        self._table = np.zeros(0, _LABEL)
        self.is_due = False  # some label has arrived, and has not been taken

    def watch(self, seen: Floats, first_row: int) -> int:
        """Count rows up to the first at which a label arrives. Say how many those were."""
        if seen.shape[1] > len(self._table):
            self._table = resized(self._table, seen.shape[1])
        rows = _watch(self._table, seen, first_row)
        self.is_due = rows > 0
        return rows or len(seen)

    def take(self) -> tuple[Ints, Ints]:
        """The columns that have arrived, and the row at which each began."""
        columns = np.flatnonzero(self._table["status"] == ARRIVED)
        self._table["status"][columns], self.is_due = SETTLED, False
        return columns, self._table["start"][columns].astype(np.int64)

    def state(self) -> State:
        return {name: self._table[name].copy() for name in _LABEL.names or ()}

    def restore(self, state: State) -> None:
        self._table = from_numbers(state, _LABEL)
        self.is_due = bool((self._table["status"] == ARRIVED).any())

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """A surge goes on from the latest start, with all positives that no worker ruled out."""
        labels = max(int(places.labels.max(initial=-1)) + 1 for places in alignments)
        merged = resized(self._table, labels)
        total = (1 - len(parts)) * padded(self._positives(), labels)
        for part, places in zip(parts, alignments, strict=True):
            columns = places.labels[: len(part._table)]
            total[columns] += part._positives()
            for name in "start", "before", "status":
                merged[name][columns] = np.maximum(merged[name][columns], part._table[name])
        merged["hits"] = total - merged["before"]
        self._table = merged

    def _positives(self) -> Floats:
        positives: Floats = self._table["before"] + self._table["hits"]
        return positives


class LabelModels:
    """The main linear model, and a young one for each label that came into use late."""

    def __init__(self, settings: Terms, narrow_limit: int) -> None:
        self._settings, self._narrow_limit = settings, narrow_limit
        self.main: NarrowModel | WideModel = NarrowModel(settings)
        self._young: dict[int, LabelModels] = {}  # by column. Each has that label alone
        self.passed_over = 0  # new labels that came after `MOST_YOUNG` others

    def learn(self, batch: Batch, labels: Floats, kept: float, seen: Floats | None = None) -> None:
        """Fade the past to the share `kept`, and take in rows whose labels are around ±1.

        Young models learn from `seen`: to a model that knows little, positives look like noise.
        """
        if slots_used(batch) > self._narrow_limit:
            self.main = WideModel.continuing(self.main)
        self.main.learn(batch, labels + 1, kept)
        for column, young in self._young.items():
            own = np.clip((labels if seen is None else seen)[:, [column]], -1.0, 1.0)
            young.learn(within(batch, self.main.slots), own, kept)
        self._take_young_weights()

    def admit(self, columns: Ints, firsts: Ints, batch: Batch, seen: Floats) -> None:
        """Start afresh on labels that arrived at these rows of a mini-batch that was learned."""
        for column, first in zip(columns.tolist(), firsts.tolist(), strict=True):
            if len(self._young) >= MOST_YOUNG:
                self.passed_over += 1
                continue
            rows = within(batch.between(first, batch.rows), self.main.slots)
            young = self._young[column] = self._new_young()
            young.learn(rows, np.clip(seen[first:, [column]], -1.0, 1.0), 1.0)
        self._take_young_weights()

    def scoring_copy(self) -> LinearModel:
        """It keeps its shape while more is learned. Wide weights are shared, to save memory."""
        copy = LinearModel()
        copy.weights, copy.intercept = self.main.weights, self.main.intercept.copy()
        return copy

    def _new_young(self) -> "LabelModels":
        settings = replace(self._settings, lasso=_YOUNG_LASSO * self._settings.lasso)
        return LabelModels(settings, min(self._narrow_limit, _YOUNG_NARROW_LIMIT))

    def _take_young_weights(self) -> None:
        main = self.main
        for column in [c for c, it in self._young.items() if it.main.rows >= _GROWN_UP * main.rows]:
            del self._young[column]
        for column, models in self._young.items():
            young = models.main
            slots = min(young.slots, main.slots)
            main.weights[:slots, column] = young.weights[:slots, 0]
            main.weights[slots : main.slots, column] = 0.0
            main.intercept[column] = young.intercept[0]

    def state(self) -> State:
        return {
            "wide": isinstance(self.main, WideModel),
            "model": self.main.state(),
            "young": {str(column): young.state() for column, young in self._young.items()},
            "passed_over": self.passed_over,
        }

    def restore(self, state: State) -> None:
        self.main = (WideModel if state["wide"] else NarrowModel)(self._settings)
        self.main.restore(state["model"])
        self._young = {int(column): self._new_young() for column in state["young"]}
        for column, young in self._young.items():
            young.restore(state["young"][str(column)])
        self.passed_over = state["passed_over"]

    def merge(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Retention
    ) -> None:
        models = [part.main for part in parts]
        slots, _ = merged_shape(models, alignments)
        if isinstance(self.main, NarrowModel) and slots <= self._narrow_limit:
            narrow = [model for model in models if isinstance(model, NarrowModel)]
            self.main.merge(narrow, alignments, past)
        else:
            self.main = WideModel.continuing(self.main)
            self.main.merge(list(map(WideModel.continuing, models)), alignments, past)
        self.passed_over += sum(part.passed_over - self.passed_over for part in parts)
        self._merge_young(parts, alignments, past)

    def _merge_young(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Retention
    ) -> None:
        copies: dict[int, list[tuple[LabelModels, Alignment, float]]] = {}
        for part, (slots, labels), kept in zip(parts, alignments, past.in_parts, strict=True):
            for column, young in part._young.items():
                copy = young, Alignment(slots, _ONLY_LABEL), kept
                copies.setdefault(int(labels[column]), []).append(copy)
        self.passed_over += max(len(copies) - MOST_YOUNG, 0)
        before, self._young = self._young, {}
        for column in list(copies)[:MOST_YOUNG]:
            models, places, kepts = zip(*copies[column], strict=True)
            young = self._young[column] = before.get(column) or self._new_young()
            young.merge(models, places, Retention(list(kepts), past.in_whole))
        self._take_young_weights()
