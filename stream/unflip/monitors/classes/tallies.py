"""Predictions against one kind of label, and the metrics that follow."""

import math
from typing import NamedTuple

import numpy as np

from unflip.noise.matrices.memory import NO_CLASS
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled

METRICS = "accuracy", "balanced_accuracy", "macro_f1", "log_loss"
_UNIT = 2.0**-16  # losses are summed in these, so that the sums are exact in any order


class Tally(NamedTuple):
    """Counts by class on the last axis. Any axes before it hold draws."""

    predicted: Floats
    actual: Floats
    hits: Floats
    loss: Floats  # summed over the events whose class the model knew
    scored: Floats  # those events

    @classmethod
    def of(cls, predicted: Ints, actual: Ints, loss: Floats, classes: int) -> "Tally":
        """Rows whose `actual` is NO_CLASS are left out."""
        counts = np.zeros((len(cls._fields), classes))
        _count(predicted, actual, loss, counts)
        return cls._make(counts)

    @property
    def events(self) -> int:
        return round(float(self.actual.sum()))

    def within_bounds(self) -> "Tally":
        """An unbiased estimate of a count may be one that no stream can have."""
        actual = np.maximum(self.actual, 0.0)
        hits = np.clip(self.hits, 0.0, np.minimum(actual, self.predicted))
        return self._replace(actual=actual, hits=hits)

    def figures(self) -> dict[str, Floats]:
        """NaN where undefined. The means are over classes, as in scikit-learn."""
        is_real, either = self.actual >= 0.5, self.actual + self.predicted
        with np.errstate(invalid="ignore", divide="ignore"):
            recall = np.where(is_real, self.hits / self.actual, 0.0)
            f1 = np.where(either >= 0.5, 2 * self.hits / either, 0.0)
            return {
                "accuracy": self.hits.sum(-1) / self.actual.sum(-1),
                "balanced_accuracy": recall.sum(-1) / is_real.sum(-1),
                "macro_f1": f1.sum(-1) / (either >= 0.5).sum(-1),
                "log_loss": np.maximum(self.loss.sum(-1), 0.0) / self.scored.sum(-1),
            }

    def metrics(self) -> dict[str, float | None] | None:
        if not self.events:
            return None
        return {name: None if np.isnan(it) else float(it) for name, it in self.figures().items()}

    def of_class(self, which: int) -> dict[str, float | None] | None:
        if not self.events:
            return None
        hits, wholes = self.hits[which], {"precision": self.predicted, "recall": self.actual}
        return {
            name: float(hits / it[which]) if it[which] >= 0.5 else None
            for name, it in wholes.items()
        }


@compiled
def _count(predicted: Ints, actual: Ints, loss: Floats, counts: Floats) -> None:
    tally = Tally(counts[0], counts[1], counts[2], counts[3], counts[4])
    for row in range(len(actual)):
        which = actual[row]
        if which == NO_CLASS:
            continue
        tally.actual[which] += 1.0
        tally.hits[which] += predicted[row] == which
        if predicted[row] != NO_CLASS:
            tally.predicted[predicted[row]] += 1.0
        if not math.isnan(loss[row]):
            tally.loss[which] += loss[row]
            tally.scored[which] += 1.0


def losses(chances: Floats, known: Ints, actual: Ints) -> Floats:
    """For each list in `actual`: each row's log loss, or NaN if the class is unknown."""
    found = np.empty(actual.shape)
    _pick_chances(chances, known, actual, found)
    rounded: Floats = np.rint(np.log(found) / -_UNIT) * _UNIT
    return rounded


@compiled
def _pick_chances(chances: Floats, known: Ints, actual: Ints, found: Floats) -> None:
    for row in range(len(known)):
        for kind in range(len(actual)):
            which = actual[kind, row]
            is_known = NO_CLASS < which < min(known[row], chances.shape[1])
            found[kind, row] = (
                chances[row, which] if is_known and chances[row, which] > 0 else math.nan
            )
