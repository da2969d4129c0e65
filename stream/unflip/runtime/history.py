"""A bounded record of a job's figures over time, for the charts."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from unflip.runtime.snapshot import Health

Point = dict[str, Any]

MAX_POINTS = 400
GAP_SECONDS = 60  # without a point, or without a record: the charts then show a gap
_MOST_LANDMARKS = MAX_POINTS // 2


class History:
    """Points from the whole life of a job, spread evenly over its time and its events.

    A point has `after_gap` if the job was down or stuck just before it, and `is_idle` if the
    source was disconnected or silent.
    """

    def __init__(self, points: list[Point] | None = None) -> None:
        self.points = points or []
        self._is_resumed = bool(points)

    def add(self, summary: Mapping[str, Any], health: Health, time: float) -> None:
        is_late = bool(self.points) and time - self.points[-1]["time"] > GAP_SECONDS
        is_silent = time - health.activity.last_record > GAP_SECONDS
        window, noise = summary["window"], summary["noise"]
        point = {
            "time": time,
            "event_time": (summary.get("clock") or {}).get("time"),
            "after_gap": self._is_resumed or is_late,
            "is_idle": is_silent or not health.connected,
            "alarms": sum((summary.get("drift") or {}).get("counts", {}).values()),
            "events_per_second": health.events_per_second,
            "lag": sum(health.lag.values()) if health.lag else None,
            **{key: summary[key] for key in ("events", "learned", "rejected", "regret")},
            "window": {key: window.get(key) for key in ("events", "metrics", "intervals")},
            "noise": {key: value for key, value in noise.items() if not isinstance(value, dict)},
        }
        self._is_resumed = False
        self.points = [*self.points, point]  # a new list, since snapshots share the old one
        if len(self.points) > MAX_POINTS:
            self._thin()

    def _thin(self) -> None:
        """Drop the most crowded point, but keep those that date an alarm or bound a gap."""
        points = self.points
        places = np.array([(point["time"], point["events"]) for point in points])
        room = ((places[2:] - places[:-2]) / np.maximum(np.ptp(places, axis=0), 1e-9)).sum(axis=1)
        edges = np.array([_is_edge(*pair) for pair in pairwise(points)])
        room[np.flatnonzero(edges[:-1] | edges[1:])[-_MOST_LANDMARKS:]] = np.inf
        index = 1 + int(room.argmin())
        if points.pop(index).get("after_gap"):
            points[index] = points[index] | {"after_gap": True}


def _is_edge(before: Point, after: Point) -> bool:
    return bool(after.get("after_gap")) or any(
        before.get(key) != after.get(key) for key in ("is_idle", "alarms")
    )
