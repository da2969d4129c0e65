"""Metrics by segment, and of shifts and causes. The summary has already bounded their number."""

from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client import Metric

from unflip.report.figures import Figures, part
from unflip.report.segments import active_causes, active_shifts, segment_metric
from unflip.serve.families import ends, gauge
from unflip.summary.segments import ShiftKind

_BY = ("field", "value")


def families(summary: Figures) -> Iterator[Metric]:
    """Quality is by one metric, so that a segment has at most nine series."""
    metric = segment_metric(summary)
    trees: dict[str, dict[str, dict[str, Any]]] = {}
    for field, values in part(summary, "segments").items():
        for value, row in values.items():
            bases = ("observed", "estimated", "true")
            figures = {
                "events": row["events"],
                "quality": {it: {metric: part(row, "metrics", it).get(metric)} for it in bases},
                "interval": {metric: ends(part(row, "intervals").get(metric))},
                "errors": row["label_errors"],
                "error_ends": ends(row["label_errors_interval"]),
            }
            for key, figure in figures.items():
                trees.setdefault(key, {}).setdefault(field, {})[value] = figure
    for name, meaning, key, labels in (
        ("events", "Events in a segment.", "events", ()),
        ("quality", "A segment's leading metric.", "quality", ("basis", "metric")),
        ("quality_interval", "95% interval of its estimate.", "interval", ("metric", "end")),
        ("label_errors", "Share of its labels that are wrong, by audits.", "errors", ()),
        ("label_errors_interval", "95% interval of that share.", "error_ends", ("end",)),
    ):
        yield gauge(f"segment_{name}", meaning, trees.get(key), *_BY, *labels)
    yield from _found(summary)


def _found(summary: Figures) -> Iterator[Metric]:
    """By field alone, since a value that nobody asked for is the content of an event."""
    weak = summary.get("weak_segments") or []
    shares: dict[str, dict[str, float]] = {}
    for segment in weak:
        own, fault = shares.setdefault(segment["field"], {}), segment["at_fault"] or "unknown"
        own[fault] = own.get(fault, 0.0) + segment["share"]
    shifts = {kind: active_shifts(summary, kind) for kind in get_args(ShiftKind)}
    fields = {kind: {it["field"]: 1 for it in own if it["field"]} for kind, own in shifts.items()}
    counts = {kind: len(own) for kind, own in shifts.items()}
    causes = {
        signal: {cause["kind"]: {cause["field"] or cause["value"]: 1}}
        for signal, cause in active_causes(summary).items()
    }
    yield gauge("weak_segments", "Segments found to be clearly worse.", len(weak))
    yield gauge("weak_segment_share", "Their share of events.", shares, "field", "at_fault")
    yield gauge("shifts", "Changes in the inputs or scores that still last.", counts, "kind")
    yield gauge("field_shift", "1 while a field has changed.", fields, "kind", "field")
    yield gauge(
        "drift_cause", "An active alarm's likeliest cause.", causes, "signal", "kind", "name"
    )
