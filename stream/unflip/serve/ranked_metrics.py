"""Metrics by tag, class, labeller, confidence and threshold. Only the first few get series."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from unflip.report.figures import (
    Figures,
    Ranked,
    classes_in_matrix,
    commonest_classes,
    dirtiest_labels,
    part,
    worst_labellers,
)
from unflip.serve.contents import field_only
from unflip.serve.families import counter, ends, gauge

MAX_NAMES = 50
MAX_CLASSES_IN_MATRIX = 10
_BASES = ("observed", "estimated", "true")
_FLAGS = ("guessing", "inverting")


def families(summary: Figures) -> Iterator[Metric]:
    for families_of in (_labels, _classes, _confidences, _labellers, _thresholds, _strongest):
        yield from families_of(summary)


def _labels(summary: Figures) -> Iterator[Metric]:
    shown = dirtiest_labels(summary, MAX_NAMES)
    noise, positives = _column(shown, "noise"), _column(shown, "positives")
    errors, quality = _columns(shown, "missing", "spurious"), _columns(shown, *_BASES)
    yield gauge("labels", "Distinct labels seen.", len(part(summary, "labels")) or None)
    yield gauge("label_noise_share", "Share of a label's entries found noisy.", noise, "label")
    yield gauge("label_error_share", "How often a label is wrong.", errors, "label", "error")
    yield counter("label_positives", "Events that carried a label.", positives, "label")
    yield gauge("label_quality", "A label's metrics.", quality, "label", "basis", "metric")


def _classes(summary: Figures) -> Iterator[Metric]:
    shown, matrix = commonest_classes(summary, MAX_NAMES), part(summary, "noise", "matrix")
    names = classes_in_matrix(summary, MAX_CLASSES_IN_MATRIX)
    cells = {true: {seen: part(matrix, true).get(seen) for seen in names} for true in names}
    quality = _columns(shown, *_BASES)
    yield gauge("classes", "Distinct classes seen.", len(part(summary, "by_class")) or None)
    yield counter("class_labels", "Labels that named a class.", _column(shown, "labels"), "class")
    yield gauge("class_quality", "A class's metrics.", quality, "class", "basis", "metric")
    yield gauge("noise_matrix", "Chance of a label, given the true class.", cells, "true", "seen")


def _confidences(summary: Figures) -> Iterator[Metric]:
    scopes = {
        scope: [(f"{row['confidence']:g}", row) for row in rows]
        for scope, rows in part(summary, "by_confidence").items()
    }
    table = {scope: _columns(rows, "decided", *_BASES) for scope, rows in scopes.items()}
    intervals = {
        scope: {at: ends(it["interval"]) for at, it in rows} for scope, rows in scopes.items()
    }
    by = "scope", "confidence"
    yield gauge("at_confidence", "The share decided, and its accuracy.", table, *by, "figure")
    yield gauge("at_confidence_interval", "95% interval of that estimate.", intervals, *by, "end")


def _labellers(summary: Figures) -> Iterator[Metric]:
    shown, table = worst_labellers(summary, MAX_NAMES), part(summary, "labeller_table")
    accuracy = {
        name: {"stream": row["accuracy"], "window": row["recent_accuracy"]} for name, row in shown
    }
    agreement = {
        name: {"stream": row.get("agreement"), "window": row.get("recent_agreement")}
        for name, row in shown
    }
    intervals = {name: ends(row["interval"]) for name, row in shown}
    flags = {
        name: {"worse": row["worse"]} | {flag: row["flag"] == flag for flag in _FLAGS}
        for name, row in shown
    }
    by = "labeller"
    yield gauge("labellers", "Labellers being tracked.", table.get("tracked"))
    yield counter("labellers_evicted", "Labellers dropped from a full table.", table.get("evicted"))
    yield counter("labeller_votes", "A labeller's votes.", _column(shown, "votes"), by)
    yield gauge("labeller_agreement", "Agreement with other labellers.", agreement, by, "scope")
    yield gauge("labeller_accuracy", "A labeller's accuracy, by audits.", accuracy, by, "scope")
    yield gauge("labeller_accuracy_interval", "Its 95% interval.", intervals, by, "end")
    yield gauge("labeller_flag", "1 while a labeller is flagged.", flags, by, "flag")


def _thresholds(summary: Figures) -> Iterator[Metric]:
    rows = [(f"{row['threshold']:g}", row) for row in summary.get("thresholds") or []]
    table = _columns(rows[:MAX_NAMES], "flagged", "precision", "recall")
    yield gauge("at_threshold", "What a threshold would give.", table, "threshold", "metric")
    observed = _column(rows[:MAX_NAMES], "observed")
    yield gauge(
        "at_threshold_observed", "The same, by the labels.", observed, "threshold", "metric"
    )


def _strongest(summary: Figures) -> Iterator[Metric]:
    """By field, since a feature's name can hold a value from an event."""
    fields, total = list(summary["fields"]), dict[str, float]()
    for row in part(summary, "features").get("strongest") or []:
        name = field_only(row["feature"], fields)
        total[name] = total.get(name, 0.0) + row["importance"]
    yield gauge("feature_importance", "Importance of the strongest features.", total, "feature")


def _column(rows: Ranked, key: str) -> dict[str, Any]:
    return {name: row.get(key) for name, row in rows}


def _columns(rows: Ranked, *keys: str) -> dict[str, dict[str, Any]]:
    return {name: {key: row.get(key) for key in keys} for name, row in rows}
