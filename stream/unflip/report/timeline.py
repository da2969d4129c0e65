"""Alarms, changes of settings and rollbacks, as one list."""

from collections.abc import Sequence
from typing import Any

from unflip.report.figures import Figures, part, percent
from unflip.report.findings import signal_words


def timeline(summary: Figures, history: Sequence[Figures] = ()) -> list[dict[str, Any]]:
    """Newest first. Each entry is placed at the first point of the history that follows it."""

    def place(count: str, reached: int) -> dict[str, Any]:
        point = next((point for point in history if point[count] >= reached), {})
        return {key: point.get(key) for key in ("time", "event_time", "events")} | {count: reached}

    alarms = [
        {"kind": "alarm", "signal": alarm["signal"], "text": alarm_words(alarm)}
        | place("learned", alarm["learned"])
        for alarm in part(summary, "drift").get("alarms", [])
    ]
    changes = [
        {"kind": change["kind"], "text": change_words(change)}
        | place("events", change["events"])
        | {"time": change["time"]}
        for change in summary.get("changes") or []
    ]
    return sorted([*alarms, *changes], key=lambda entry: entry["time"] or 0)[::-1]


def alarm_words(alarm: Figures) -> str:
    name = alarm.get("name")
    before, after = alarm.get("before"), alarm.get("after")
    step = "" if after is None else f", from {percent(before)} to {percent(after)}"
    return signal_words(alarm["signal"]) + (f": {name}" if name else "") + step


def change_words(change: Figures) -> str:
    detail: str = change["detail"]
    return f"Changed {detail}" if change["kind"] == "settings" else detail[:1].upper() + detail[1:]
