"""A snapshot as JSON, for /api/status and for the pages."""

import json
from dataclasses import asdict
from typing import Any

from unflip.report import figures
from unflip.report.figures import Figures, part
from unflip.report.segments import segment_metric, segment_rows
from unflip.report.timeline import timeline
from unflip.report.verdict import Verdict
from unflip.runtime.history import Point
from unflip.runtime.snapshot import Snapshot
from unflip.serve import review
from unflip.serve.contents import without_contents

ROWS_ON_PAGE = 50
CLASSES_IN_MATRIX = 12

_NOT_ON_PAGE = ("fields", "classes", "by_class", "labellers", "labels", "recent_rejects")


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def summary_of(snapshot: Snapshot, *, with_contents: bool) -> Figures:
    return snapshot.summary if with_contents else without_contents(snapshot.summary)


def status(snapshot: Snapshot, *, with_contents: bool) -> dict[str, Any]:
    summary = summary_of(snapshot, with_contents=with_contents)
    return {**summary, "health": asdict(snapshot.health), "time": snapshot.time}


def verdict(judged: Verdict) -> dict[str, Any]:
    return {**judged._asdict(), "findings": [finding._asdict() for finding in judged.findings]}


def page_status(snapshot: Snapshot, *, with_contents: bool, is_live: bool) -> dict[str, Any]:
    """The status with each long table ranked and cut short.

    Tables are lists, since JavaScript reorders the keys of an object that look like numbers.
    """
    whole = status(snapshot, with_contents=with_contents)
    shown = {key: value for key, value in whole.items() if key not in _NOT_ON_PAGE}
    return shown | {
        "with_contents": with_contents,
        "headlines": [each._asdict() for each in _headlines(whole, is_live=is_live)],
        "bases": figures.bases_shown(whole),
        "foundation": figures.foundation(whole),
        "metric_names": {
            key: {"name": it.title, "is_share": it.is_share, "lower_is_better": it.lower_is_better}
            for key, it in figures.metrics_of(whole).items()
        },
        "noise": {**whole["noise"], "matrix": _matrix(whole)},
        "audits": {**part(whole, "audits"), "queue": review.for_page(review.queue(whole))},
        "suspects": review.for_page(review.suspects(whole)),
        "rejects": review.for_page(review.rejects(whole)),
        "segments": {"metric": segment_metric(whole), "rows": segment_rows(whole)},
        "timeline": timeline(whole, snapshot.history),
        "labels": _table(whole, "labels", figures.dirtiest_labels(whole, ROWS_ON_PAGE)),
        "labellers": _table(whole, "labellers", figures.worst_labellers(whole, ROWS_ON_PAGE)),
        "classes": _table(whole, "by_class", figures.commonest_classes(whole, ROWS_ON_PAGE)),
    }


def points_after(snapshot: Snapshot, time: float) -> list[Point]:
    return [point for point in snapshot.history if point["time"] > time]


def _headlines(summary: Figures, *, is_live: bool) -> list[figures.Headline]:
    """A live page leads with the window, unless only the whole stream has an estimate."""
    recent, overall = (figures.headlines(summary, recent=it) for it in (True, False))
    is_estimated = [any(each.basis == "estimated" for each in it) for it in (recent, overall)]
    return recent if is_live and is_estimated != [False, True] else overall


def _table(summary: Figures, key: str, ranked: figures.Ranked) -> dict[str, Any]:
    return {"count": len(part(summary, key)), "rows": [{"name": n, **row} for n, row in ranked]}


def _matrix(summary: Figures) -> dict[str, Any] | None:
    matrix = part(summary, "noise", "matrix")
    names = figures.classes_in_matrix(summary, CLASSES_IN_MATRIX)
    names.sort(key=lambda name: name.zfill(20) if name.isdigit() else name)  # so rows stay put
    rows = [[part(matrix, true).get(seen) for seen in names] for true in names]
    return {"classes": names, "rows": rows} if matrix and names else None
