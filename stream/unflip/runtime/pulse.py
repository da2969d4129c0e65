"""When a running job last read, learned, lost or noticed something."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from unflip.runtime.snapshot import Activity

RECENT_SECONDS = 300


class _Reading(NamedTuple):
    time: float
    events: int
    rejected: int
    lag: int


class Pulse:
    """Kept apart from the history, whose points are thinned."""

    def __init__(
        self, summary: Mapping[str, Any], history: Sequence[Mapping[str, Any]], now: float
    ) -> None:
        self._started = now
        self._counts = _counts(summary, lost=0)
        self._recent: deque[_Reading] = deque()
        # A restart must not make an old silence look new.
        self._rose = {
            name: next((point["time"] for point in history if point[name] == summary[name]), now)
            for name in ("events", "learned")
        }

    def note(self, summary: Mapping[str, Any], lag: int, lost: int, now: float) -> Activity:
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
