"""The raw counts behind the metrics, over the whole stream and over its latest events."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.batches import Predictions
from unflip.learners.classes.labels import predicted_class
from unflip.monitors.classes.tallies import Tally, losses
from unflip.noise.matrices.layout import chosen, resized, spread, summed
from unflip.noise.matrices.memory import NO_CLASS
from unflip.state import State
from unflip.targets.class_names import MAX_CLASSES, ClassNames
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Floats, Indices, Ints

KINDS = "seen", "drawn", "true"
CONFUSED_CLASSES = 64  # up to this many, the whole confusion matrix is kept
ROW = np.dtype(
    [
        *(("event", np.int64), ("predicted", np.int16), ("is_sure", np.bool_)),
        *((kind, np.int16) for kind in KINDS),
        *((f"{kind}_loss", np.float64) for kind in KINDS),
    ]
)
_CLASS_FIELDS = "predicted", *KINDS
_SURE = 0.8


def tally_of(rows: np.ndarray, kind: str, classes: int) -> Tally:
    predicted, actual = (rows[name].astype(np.int64) for name in ("predicted", kind))
    return Tally.of(predicted, actual, rows[f"{kind}_loss"].copy(), classes)


def confusion_of(rows: np.ndarray) -> Floats:
    """[1 + predicted, seen], for the first classes."""
    predicted, seen, size = rows["predicted"] + 1, rows["seen"], CONFUSED_CLASSES
    fits = (seen != NO_CLASS) & (seen < size) & (predicted <= size)
    cells = predicted[fits].astype(np.int64) * size + seen[fits]
    return np.bincount(cells, None, (size + 1) * size).reshape(-1, size).astype(np.float64)


def cells_of(rows: np.ndarray) -> Ints:
    """Four groups of labelled events, within each of which audits stand for the rest."""
    cells: Ints = 2 * (rows["predicted"] == rows["seen"]).astype(np.int64) + rows["is_sure"]
    return cells


class Counts:
    """It numbers the classes itself, since true labels may name some that the model never meets."""

    def __init__(self, model_classes: ClassNames, window: int) -> None:
        self._model_classes, self._window = model_classes, window
        self.classes = ClassNames(2 * MAX_CLASSES)
        self.recent = np.zeros(0, ROW)  # labelled events
        self._tallies = np.zeros((len(KINDS), len(Tally._fields), 0))
        self.confusion = confusion_of(self.recent)
        self.cells = np.zeros(4, np.int64)

    def tally(self, kind: str) -> Tally:
        return Tally._make(
            resized(self._tallies, len(KINDS), 5, len(self.classes))[KINDS.index(kind)]
        )

    def rows(
        self, events: Ints, predictions: Predictions, seen: Ints, drawn: Ints, true: VoteLists
    ) -> np.ndarray:
        """`seen` and `drawn` are in the model's numbers."""
        names, rows = self._model_classes.names, np.zeros(len(events), ROW)
        spelled, predicted = true.commonest(true.choice), predicted_class(predictions)
        in_model = np.append(self._model_classes.find(true.classes), NO_CLASS)[spelled]
        spelled = np.where(spelled < 0, NO_CLASS, spelled + len(names))
        named, words = np.array([predicted, seen, drawn, spelled]), [*names, *true.classes]
        if (self.classes.find(words) < 0).any():
            self.classes.admit(words, named.T[named.T != NO_CLASS])  # row by row
        places = np.append(self.classes.find(words), NO_CLASS).astype(np.int16)
        for field, column in zip(_CLASS_FIELDS, places.take(named), strict=True):
            rows[field] = column
        named[-1] = in_model
        own_loss, *by_kind = losses(predictions.scores, predictions.known, named)
        for kind, column in zip(KINDS, by_kind, strict=True):
            rows[f"{kind}_loss"] = column
        rows["event"], rows["is_sure"] = events, own_loss < -np.log(_SURE)
        return rows

    def add(self, rows: np.ndarray) -> None:
        count = len(self.classes)
        self._tallies = resized(self._tallies, len(KINDS), 5, count)
        self._tallies += [tally_of(rows, kind, count) for kind in KINDS]
        labelled = chosen(rows, rows["seen"] != NO_CLASS)
        self.confusion += confusion_of(labelled)
        self.cells += np.bincount(cells_of(labelled), None, len(self.cells))
        self.recent = _latest(self.recent, labelled, self._window)

    def state(self) -> State:
        return {
            "classes": self.classes.state(),
            "tallies": {kind: self.tally(kind)._asdict() for kind in KINDS},
            "confusion": self.confusion,
            "cells": self.cells,
            "recent": {name: self.recent[name] for name in ROW.names or ()},
        }

    def restore(self, state: State) -> None:
        self.classes.restore(state["classes"])
        self._tallies = np.array([Tally(**state["tallies"][kind]) for kind in KINDS])
        self.confusion, self.cells = np.array(state["confusion"]), np.array(state["cells"])
        self.recent = np.zeros(len(state["recent"]["event"]), ROW)
        for name, column in state["recent"].items():
            self.recent[name] = column
        self.recent = self.recent[-self._window :]

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Say where each part's classes now lie."""
        places = self.classes.merge([part.classes for part in parts])
        pairs, count = list(zip(parts, places, strict=True)), len(self.classes)
        ends = [spread(part._tallies, place, count, 2) for part, place in pairs]
        self._tallies = summed(resized(self._tallies, len(KINDS), 5, count), ends)
        self.cells = summed(self.cells, [part.cells for part in parts])
        if count <= CONFUSED_CLASSES:
            ends = [spread(part.confusion, place, CONFUSED_CLASSES, 1) for part, place in pairs]
            rows = [np.append(0, place + 1) for place in places]
            ends = [spread(end, at, len(end), 0) for end, at in zip(ends, rows, strict=True)]
            self.confusion = summed(self.confusion, ends)
        recent = np.concatenate([renumbered(part.recent, place) for part, place in pairs])
        self.recent = recent[np.unique(recent["event"], return_index=True)[1][-self._window :]]
        return places


def _latest(old: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    """As plain bytes, since NumPy would join records field by field."""
    parts = old[max(len(old) + len(new) - count, 0) :], new[-count:]
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ROW)


def renumbered(rows: np.ndarray, places: Indices) -> np.ndarray:
    rows = rows.copy()
    for field in _CLASS_FIELDS:
        rows[field] = np.append(places, NO_CLASS)[rows[field]]
    return rows
