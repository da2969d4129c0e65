"""How well scores and predicted label sets agree with one kind of reference labels."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from unflip.learners.base import ScoredTags
from unflip.monitors.label_sets.ranking import RANKING_METRICS, rank_rows
from unflip.monitors.window import checked_window, window_shares
from unflip.state import Scalar, State
from unflip.targets.tags import Tags
from unflip_records.arrays import Bytes, Flags, Floats, Ints

Metrics = dict[str, float | None]

# An event's figures: its ranking metrics, a 1 that counts it, and how many labels there were.
_EVENTS, _ENTRIES = len(RANKING_METRICS), len(RANKING_METRICS) + 1


class _Rows(NamedTuple):
    """Events in the window. One that had no reference labels is all zeros."""

    figures: Floats
    predicted: Bytes  # a bit per label
    present: Bytes

    def last(self, rows: int) -> "_Rows":
        return _Rows._make(table[max(len(table) - rows, 0) :] for table in self)


class Totals(NamedTuple):
    """Sums over events and labels."""

    ranking: Floats
    events: int
    entries: int
    hits: int
    predicted: int
    present: int

    @classmethod
    def of(cls, sums: Floats, counts: Ints) -> Self:
        events, entries = int(sums[_EVENTS]), int(sums[_ENTRIES])
        return cls(sums[:_EVENTS], events, entries, *counts.sum(axis=1).tolist())


class Agreement:
    """The multi-label metrics over all events and over the last `window`.

    Labels are matched by name, and numbered in order of first appearance on either side. Scores
    are probabilities: a label that the learner has not met has 0, and so ranks last.
    """

    def __init__(self, window: int = 1) -> None:
        self._window = checked_window(window)
        self._columns: dict[str, int] = {}
        self._sums = np.zeros(_ENTRIES + 1)
        self._counts = np.zeros((3, 0), np.int64)  # per label: hits, predicted, present
        self._recent = _Rows(np.zeros((0, _ENTRIES + 1)), *np.zeros((2, 0, 0), np.uint8))
        self.rows = 0

    def update(
        self, scored: ScoredTags, names: list[str], met: Ints, reference: Tags, counted: Flags
    ) -> None:
        """Count the rows marked `counted`. At row i the learner had `met[i]` of its `names`."""
        met, referred = met * counted, reference.known * counted
        known = self._admit((names, met), (reference.names, referred)) * counted
        scores = self._aligned(scored.scores, names, met)
        predicted = self._aligned(scored.predicted, names, met)
        present = self._aligned(reference.values > 0, reference.names, referred)
        ranking = rank_rows(scores, present, known) * counted[:, None]
        figures = np.column_stack([ranking, counted, known])
        # A running sum rounds alike however the rows were cut into blocks.
        self._sums = np.cumsum(np.vstack([self._sums, figures]), axis=0)[-1]
        self._counts = _widened(self._counts, len(self._columns)) + _count(predicted, present)
        self._remember([self._recent, _Rows(figures, _packed(predicted), _packed(present))])
        self.rows += len(counted)

    def skip(self, rows: int) -> None:
        """Move the window past events that have no reference labels."""
        if self._sums[_EVENTS]:
            no_labels = np.zeros((2, rows, 0), np.uint8)
            self._remember([self._recent, _Rows(np.zeros((rows, _ENTRIES + 1)), *no_labels)])
        self.rows += rows

    def metrics(self) -> Metrics | None:
        return _metrics(self._sums, self._counts)

    def window_metrics(self) -> Metrics | None:
        return _metrics(*self._window_sums())

    @property
    def window_rows(self) -> int:
        return len(self._recent.figures)

    def totals(self) -> Totals:
        return Totals.of(self._sums, self._counts)

    def window_totals(self) -> Totals:
        return Totals.of(*self._window_sums())

    def _window_sums(self) -> tuple[Floats, Ints]:
        figures, predicted, present = self._recent
        sums = np.cumsum(np.vstack([np.zeros_like(self._sums), figures]), axis=0)[-1]
        return sums, _count(_unpacked(predicted), _unpacked(present))

    def positives(self, name: str) -> int:
        return int(self._counts[2, self._columns[name]]) if name in self._columns else 0

    def label_metrics(self, name: str) -> Metrics | None:
        if name not in self._columns:
            return None
        hits, predicted, present = self._counts[:, self._columns[name]].tolist()
        return {
            "precision": _ratio(hits, predicted),
            "recall": _ratio(hits, present),
            "f1": _ratio(2 * hits, predicted + present),
            "hamming_loss": _ratio(predicted + present - 2 * hits, self._sums[_EVENTS]),
        }

    def state(self) -> State:
        # Leading events without reference labels add nothing, and `skip` may not have kept them.
        counted = np.cumsum(self._recent.figures[:, _EVENTS]) > 0
        return {
            "names": list(self._columns),
            "sums": self._sums,
            "counts": self._counts,
            "recent": self._recent.last(int(counted.sum()))._asdict(),
            "rows": self.rows,
        }

    def restore(self, state: State) -> None:
        self._columns = {name: column for column, name in enumerate(state["names"])}
        self._sums, self._counts = np.array(state["sums"]), np.array(state["counts"])
        recent = _Rows._make(np.array(state["recent"][name]) for name in _Rows._fields)
        self._recent = recent.last(self._window)
        self.rows = state["rows"]

    def merge(self, parts: Sequence[Self]) -> None:
        for part in parts:
            self._name(list(part._columns))
        added = [part.rows - self.rows for part in parts]
        counts = (1 - len(parts)) * _widened(self._counts, len(self._columns))
        pieces = [self._recent]
        for part, share in zip(parts, window_shares(added, self._window), strict=True):
            names = list(part._columns)
            counts[:, [self._columns[name] for name in names]] += part._counts
            figures, *label_sets = part._recent.last(share)
            everywhere = np.full(len(figures), len(names))
            aligned = (self._aligned(_unpacked(bits), names, everywhere) for bits in label_sets)
            pieces.append(_Rows(figures, *map(_packed, aligned)))
        self._sums = self._sums + sum(part._sums - self._sums for part in parts)
        self._counts = counts
        self._remember(pieces)
        self.rows += sum(added)

    def _name(self, names: list[str]) -> None:
        for name in names:
            self._columns.setdefault(name, len(self._columns))

    def _admit(self, *vocabularies: tuple[list[str], Ints]) -> Ints:
        """Number the new labels by the row they appear in. Returns how many there are per row."""
        known = np.full(len(vocabularies[0][1]), len(self._columns))
        arrivals = [
            (int(np.argmax(counts > column)), side, column, name)
            for side, (names, counts) in enumerate(vocabularies)
            for column, name in enumerate(names[: counts.max(initial=0)])
            if name not in self._columns
        ]
        for row, _, _, name in sorted(arrivals):
            self._name([name])
            known[row:] = len(self._columns)
        return known

    def _aligned(self, table: NDArray[Scalar], names: list[str], known: Ints) -> NDArray[Scalar]:
        """`table` in these columns, with zeros for what row i has from `known[i]` on."""
        width = min(table.shape[1], int(known.max(initial=0)))
        aligned = np.zeros((len(table), len(self._columns)), table.dtype)
        places = [self._columns[name] for name in names[:width]]
        aligned[:, places] = table[:, :width] * (np.arange(width) < known[:, None])
        return aligned

    def _remember(self, pieces: list[_Rows]) -> None:
        width = -(-len(self._columns) // 8)
        self._recent = _Rows(
            np.vstack([piece.figures for piece in pieces]),
            np.vstack([_widened(piece.predicted, width) for piece in pieces]),
            np.vstack([_widened(piece.present, width) for piece in pieces]),
        ).last(self._window)


def _metrics(sums: Floats, counts: Ints) -> Metrics | None:
    if not sums[_EVENTS]:
        return None
    hits, predicted, present = counts
    either = predicted + present
    label_f1 = 2 * hits[either > 0] / either[either > 0]
    ranking = sums[:_EVENTS] / sums[_EVENTS]
    return {
        **dict(zip(RANKING_METRICS, ranking.tolist(), strict=True)),
        "hamming_loss": _ratio(either.sum() - 2 * hits.sum(), sums[_ENTRIES]),
        "micro_f1": _ratio(2 * hits.sum(), either.sum()),
        "macro_f1": _ratio(label_f1.sum(), len(label_f1)),
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _count(predicted: Flags, present: Flags) -> Ints:
    return np.array([table.sum(axis=0) for table in (predicted & present, predicted, present)])


def _packed(flags: Flags) -> Bytes:
    return np.packbits(flags, axis=1)


def _unpacked(bits: Bytes) -> Flags:
    return np.unpackbits(bits, axis=1).view(np.bool_)


def _widened(table: NDArray[Scalar], columns: int) -> NDArray[Scalar]:
    missing = columns - table.shape[1]
    return np.pad(table, ((0, 0), (0, missing))) if missing else table
