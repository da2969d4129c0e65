"""A bounded record of a job's figures over time, for the charts."""

from typing import Any

from unflip.engine.snapshot import Health, Summary

MAX_POINTS = 600


class History:
    """Points from the whole life of a job. The older they are, the further apart."""

    def __init__(self, points: list[dict[str, Any]] | None = None) -> None:
        self.points = points or []

    def add(self, summary: Summary, health: Health, time: float) -> None:
        point = {
            "time": time,
            "events": summary["events"],
            "learned": summary["learned"],
            "rejected": summary["rejected"],
            "events_per_second": health.events_per_second,
            "lag": sum(health.lag.values()) if health.lag else None,
            "window": summary["window"],
            "noise": summary["noise"],
            "regret": summary["regret"],
        }
        points = self.points
        if len(points) >= MAX_POINTS:
            points = points[: MAX_POINTS // 2 : 2] + points[MAX_POINTS // 2 :]
        self.points = [*points, point]  # a new list, since snapshots share the old one
