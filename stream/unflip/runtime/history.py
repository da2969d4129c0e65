"""A bounded record of a job's figures over time, for the charts."""

from typing import Any

import numpy as np

from unflip.runtime.snapshot import Health, Summary

MAX_POINTS = 400


class History:
    """Points from the whole life of a job, spread evenly over its time and its events."""

    def __init__(self, points: list[dict[str, Any]] | None = None) -> None:
        self.points = points or []

    def add(self, summary: Summary, health: Health, time: float) -> None:
        point = {
            "time": time,
            "events_per_second": health.events_per_second,
            "lag": sum(health.lag.values()) if health.lag else None,
            **{
                key: summary[key]
                for key in ("events", "learned", "rejected", "window", "noise", "regret")
            },
        }
        self.points = [*self.points, point]  # a new list, since snapshots share the old one
        if len(self.points) > MAX_POINTS:
            del self.points[self._most_crowded()]

    def _most_crowded(self) -> int:
        places = np.array([(point["time"], point["events"]) for point in self.points])
        gaps = (places[2:] - places[:-2]) / np.maximum(np.ptp(places, axis=0), 1e-9)
        return 1 + int(gaps.sum(axis=1).argmin())
