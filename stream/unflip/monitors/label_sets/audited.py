"""The true metrics of label sets, from audits: the observed ones, plus what the audits change."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation
from unflip.monitors.audits.base import LEAST_AUDITS, Audits, audits_to_halve, interval
from unflip.monitors.audits.sums import AuditedSums
from unflip.monitors.audits.window import AuditWindow
from unflip.monitors.base import Monitor
from unflip.monitors.label_sets.agreement import Agreement, Totals
from unflip.monitors.label_sets.ranking import RANKING_METRICS, rank_rows
from unflip.monitors.label_sets.recent import RecentRows
from unflip.state import Alignment, State
from unflip.targets.tags import TagVocabulary
from unflip_records.arrays import Flags, Floats, Ints


class AuditedSets(Monitor):
    def __init__(self, observed: Agreement, tags: TagVocabulary, window: int) -> None:
        self._observed, self._tags = observed, tags
        self._sums, self._recent = AuditedSums(), AuditWindow(window)
        self._events = RecentRows(window, 1)  # the numbers of those in the window

    def update(self, observation: Observation) -> None:
        if not observation.is_repeat:
            self._events.add(observation.labels.events[observation.labels.labelled, None])

    def audit(self, audits: Audits) -> None:
        """An event that has no label of its own says nothing about the labels' errors."""
        if len(rows := np.flatnonzero(audits.seen.present)):
            differences, chance = self._differences(audits)[rows], audits.chance[rows]
            self._sums.add(differences, chance)
            self._recent.add(audits.events[rows], differences=differences, chance=chance)

    def _differences(self, audits: Audits) -> Floats:
        """Per audit: the change in the ranking metrics and in the hits; tags lost; tags added."""
        (seen, true), known = self._tables(audits)
        scores, predicted = np.zeros(seen.shape), np.zeros(seen.shape, np.bool_)
        first, width = audits.predictions, min(audits.predictions.scores.shape[1], seen.shape[1])
        was_known = np.arange(width) < first.known[:, None]
        scores[:, :width] = first.scores[:, :width] * was_known
        predicted[:, :width] = first.predicted[:, :width] & was_known
        ranking = rank_rows(scores, true, known) - rank_rows(scores, seen, known)
        hits = (predicted & true).sum(axis=1) - (predicted & seen).sum(axis=1)
        lost, added = (true & ~seen).sum(axis=1), (seen & ~true).sum(axis=1)
        return np.column_stack([ranking, hits, lost, added])

    def _tables(self, audits: Audits) -> tuple[Flags, Ints]:
        """The seen and the true tags. Those that a row's prediction lacked follow its own."""
        known, both = audits.predictions.known, (audits.seen, audits.true)
        names = [name for lists in both for name in lists.names]
        name = np.append(audits.seen.name, audits.true.name + len(audits.seen.names))
        side = np.repeat([0, 1], [len(lists.name) for lists in both])
        row = np.concatenate([lists.rows() for lists in both])
        kept = np.concatenate([lists.value for lists in both]) > 0
        name, side, row = name[kept], side[kept], row[kept]
        column = self._tags.look_up(names)[name].astype(np.int64)
        is_new = (column < 0) | (column >= known[row])
        alike = np.unique([it.casefold() for it in names], return_inverse=True)[1]
        pairs, which = np.unique(
            row[is_new] * len(names) + alike[name[is_new]], return_inverse=True
        )
        rows = pairs // max(len(names), 1)
        column[is_new] = (known[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows))[which]
        known = known + np.bincount(rows, minlength=len(known))
        tables = np.zeros((2, len(known), int(known.max())), np.bool_)
        tables[side, row, column] = True
        return tables, known

    def report(self, *, solve: bool) -> dict[str, Any]:
        recent, totals = AuditedSums(), self._observed.totals()
        columns = self._recent.among(self._events.rows[:, 0].astype(np.int64))
        if columns:
            recent.add(columns["differences"], columns["chance"])
        whole, noise = _estimates(self._sums, totals)
        window, recent_noise = _estimates(recent, self._observed.window_totals())
        to_halve = audits_to_halve(self._sums.count, totals.events) if noise else None
        return {
            **whole,
            "window": {**window, "audits": recent.count},
            "noise": {**recent_noise, "audits": self._sums.count},
            "audits": {"assumption": None, "to_halve": to_halve and max(to_halve, 0)},
        }

    def state(self) -> State:
        parts: dict[str, Any] = {"sums": self._sums, "recent": self._recent, "events": self._events}
        return {name: part.state() for name, part in parts.items()}

    def restore(self, state: State) -> None:
        self._sums.restore(state["sums"])
        self._recent.restore(state["recent"])
        self._events.restore(state["events"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._sums.merge([part._sums for part in parts], alignments)
        self._recent.merge([part._recent for part in parts], alignments)
        self._events.merge([part._events for part in parts])


def _estimates(audits: AuditedSums, observed: Totals) -> tuple[dict[str, Any], dict[str, Any]]:
    """The summary's metrics, and its shares of missing and spurious tags."""
    if audits.count < LEAST_AUDITS or not observed.events:
        return {"basis": None}, {}
    found = _figures(observed, audits.totals(observed.events))
    values = {name: None if np.isnan(it) else float(it) for name, it in found.items()}
    noise = {name: values.pop(name) for name in ("missing", "spurious")}
    draws = _figures(observed, audits.draws(observed.events).T)
    intervals = {name: interval(draws[name], value) for name, value in values.items()}
    estimated = {"estimated": {**values, "macro_f1": None}}  # audits hold too few of a rare tag
    return {"basis": "audits", "metrics": estimated, "intervals": intervals}, noise


def _figures(observed: Totals, differences: Floats) -> dict[str, Floats]:
    *ranking, more_hits, lost, added = differences
    hits, present = observed.hits + more_hits, observed.present + lost - added
    either = observed.predicted + present
    ratios = {
        name: (total + more, observed.events)
        for name, total, more in zip(RANKING_METRICS, observed.ranking, ranking, strict=True)
    }
    ratios["hamming_loss"] = either - 2 * hits, observed.entries
    ratios["micro_f1"] = 2 * hits, either
    ratios["missing"], ratios["spurious"] = (lost, present), (added, observed.present)
    return {
        name: np.clip(part / np.where(whole > 0, whole, np.nan), 0.0, 1.0)
        for name, (part, whole) in ratios.items()
    }
