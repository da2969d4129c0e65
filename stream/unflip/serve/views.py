"""A snapshot as JSON, for /api/status and for the pages."""

import heapq
import json
from dataclasses import asdict
from typing import Any

from unflip.runtime.snapshot import Snapshot, Summary

LABELS_ON_PAGE = 20


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def status(snapshot: Snapshot) -> dict[str, Any]:
    return {**snapshot.summary, "health": asdict(snapshot.health), "time": snapshot.time}


def page_status(snapshot: Snapshot) -> dict[str, Any]:
    """The status, less the two tables that can hold thousands of rows."""
    shown = status(snapshot)
    shown.pop("fields", None)
    shown["label_count"] = len(shown.pop("labels", None) or {})
    # Pairs, since JavaScript reorders the keys of an object that look like numbers.
    shown["dirty_labels"] = dirtiest_labels(snapshot.summary, LABELS_ON_PAGE)
    return shown


def points_after(snapshot: Snapshot, time: float) -> list[dict[str, Any]]:
    return [point for point in snapshot.history if point["time"] > time]


def dirtiest_labels(summary: Summary, most: int) -> list[tuple[str, dict[str, Any]]]:
    """Labels with their figures, the noisiest first, and the commonest first among equals."""
    labels = summary.get("labels") or {}
    return heapq.nlargest(
        most, labels.items(), key=lambda item: (item[1]["noise"] or 0.0, item[1]["positives"])
    )
