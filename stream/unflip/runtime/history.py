"""A job's past: bounded points for the charts, and when it last read, learned or lost anything."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from unflip.runtime.snapshot import Activity, Health

Point = dict[str, Any]

MAX_POINTS = 400
GAP_SECONDS = 60  # without a point, or without a record: the charts then show a gap
_MOST_LANDMARKS = MAX_POINTS // 2
RECENT_SECONDS = 300


class History:
    """Points from the whole life of a job, spread evenly over its time and its events.

    A point has `after_gap` if the job was down or stuck just before it, and `is_idle` if the
    source was disconnected or silent. The first after a crash has `after_crash`, and those that a
    rollback took back have `undone`.
    """

    def __init__(self, points: list[Point] | None = None, *, after_crash: bool = False) -> None:
        self.points = points or []
        self._is_resumed, self._after_crash = bool(points), after_crash

    def add(self, summary: Mapping[str, Any], health: Health, time: float) -> None:
        """Add a point at this Unix time, and drop another if there are too many."""
        is_late = bool(self.points) and time - self.points[-1]["time"] > GAP_SECONDS
        is_silent = time - health.activity.last_record > GAP_SECONDS
        window, noise = summary["window"], summary["noise"]
        point = {
            "time": time,
            "event_time": (summary.get("clock") or {}).get("time"),
            "after_gap": self._is_resumed or is_late,
            "after_crash": self._after_crash,
            "is_idle": is_silent or not health.connected,
            "alarms": sum((summary.get("drift") or {}).get("counts", {}).values()),
            "last_alarms": health.activity.last_alarms,
            "last_loss": health.activity.last_loss,
            "events_per_second": health.events_per_second,
            "lag": sum(health.lag.values()) if health.lag else None,
            **{key: summary[key] for key in ("events", "learned", "rejected", "regret")},
            "window": {key: window.get(key) for key in ("events", "metrics", "intervals")},
            "noise": {key: value for key, value in noise.items() if not isinstance(value, dict)},
        }
        self._is_resumed = self._after_crash = False
        self.points = [*self.points, point]  # a new list, since snapshots share the old one
        if len(self.points) > MAX_POINTS:
            self._thin()

    def _thin(self) -> None:
        """Drop the most crowded point, but keep those that date an alarm or bound a gap."""
        points = self.points
        places = np.array([(point["time"], point["events"]) for point in points])
        shares = np.abs(places[2:] - places[:-2]) / np.maximum(np.ptp(places, axis=0), 1e-9)
        spacing = shares.sum(axis=1)
        edges = np.array([_is_edge(*pair) for pair in pairwise(points)])
        spacing[np.flatnonzero(edges[:-1] | edges[1:])[-_MOST_LANDMARKS:]] = np.inf
        index = 1 + int(spacing.argmin())
        if points.pop(index).get("after_gap"):
            points[index] = points[index] | {"after_gap": True}


def _is_edge(before: Point, after: Point) -> bool:
    return bool(after.get("after_gap")) or any(
        before.get(key) != after.get(key) for key in ("is_idle", "alarms", "undone")
    )


class _Reading(NamedTuple):
    """The counts at one moment."""

    time: float
    events: int
    rejected: int
    lag: int


class ActivityTracker:
    """Notes when each of a job's counts last rose, which the thinned `History` cannot tell."""

    def __init__(
        self, summary: Mapping[str, Any], history: Sequence[Mapping[str, Any]], now: float
    ) -> None:
        self._started = now
        self._counts = _counts(summary, lost=0)
        self._recent: deque[_Reading] = deque()
        # A restart must neither make an old silence look new, nor end a fresh alarm.
        history = [point for point in history if not point.get("undone")]
        self._rose = {
            name: next((point["time"] for point in history if point[name] == summary[name]), now)
            for name in ("events", "learned")
        }
        last, drift = history[-1] if history else {}, summary.get("drift") or {}
        self._rose |= {f"alarm {it}": time for it, time in last.get("last_alarms", {}).items()}
        if last.get("last_loss"):
            self._rose["lost"] = last["last_loss"]
        if "alarms" in last and (unseen := sum(drift.get("counts", {}).values()) - last["alarms"]):
            self._rose |= {f"alarm {it['signal']}": now for it in drift["alarms"][-unseen:]}

    def note(self, summary: Mapping[str, Any], lag: int, lost: int, now: float) -> Activity:
        """Take in the counts at Unix time `now`."""
        counts = _counts(summary, lost)
        self._rose |= {name: now for name in counts if counts[name] > self._counts.get(name, 0)}
        self._counts = counts
        self._recent.append(_Reading(now, summary["events"], summary["rejected"], lag))
        while len(self._recent) > 1 and self._recent[1].time <= now - RECENT_SECONDS:
            self._recent.popleft()
        first, last = self._recent[0], self._recent[-1]
        return Activity(
            started=self._started,
            last_record=self._rose["events"],
            last_label=self._rose["learned"],
            last_loss=self._rose.get("lost"),
            last_alarms={
                name.removeprefix("alarm "): time
                for name, time in self._rose.items()
                if name.startswith("alarm ")
            },
            recent_events=last.events - first.events,
            recent_rejected=last.rejected - first.rejected,
            recent_lag_change=last.lag - first.lag,
        )


def _counts(summary: Mapping[str, Any], lost: int) -> dict[str, int]:
    alarms = (summary.get("drift") or {}).get("counts", {})
    return {
        "events": summary["events"],
        "learned": summary["learned"],
        "lost": lost + summary.get("gaps", 0),
        **{f"alarm {signal}": count for signal, count in alarms.items()},
    }
