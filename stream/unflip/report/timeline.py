"""Alarms, changes of settings, rollbacks and crashes, as one list."""

from collections.abc import Sequence
from typing import Any

from unflip.report.figures import Figures, part, percent
from unflip.report.findings import signal_words
from unflip.report.segments import cause_words, shift_words


def timeline(summary: Figures, history: Sequence[Figures] = ()) -> list[dict[str, Any]]:
    """Newest first. Each entry is placed at the first point of the history that follows it."""

    standing = [point for point in history if not point.get("undone")]

    def place(count: str, reached: int, points: Sequence[Figures] = standing) -> dict[str, Any]:
        point = next((point for point in points if point[count] >= reached), {})
        return {key: point.get(key) for key in ("time", "event_time", "events")} | {count: reached}

    alarms = [
        {"kind": "alarm", "signal": alarm["signal"], "text": alarm_words(alarm)}
        | place("learned", alarm["learned"])
        for alarm in part(summary, "drift").get("alarms", [])
    ]
    alarms += [
        {"kind": "alarm", "signal": shift["kind"], "text": f"Input: {shift_words(shift)}"}
        | place("events", shift["event"])
        for shift in summary.get("shifts") or []
    ]
    since = 0.0
    for change in summary.get("changes") or []:
        undone = [it for it in history if it.get("undone") and since < it["time"] < change["time"]]
        since = change["time"] if change["kind"] == "rollback" else since
        alarms += [
            {"kind": "alarm", "signal": alarm["signal"], "text": f"{alarm_words(alarm)} (undone)"}
            | place("learned", alarm["learned"], undone)
            | {"event_time": None, "events": None}  # that stretch is on the clock alone
            for alarm in change.get("alarms", [])
        ]
    crashes = [
        {"kind": "crash", "text": "Restarted after the last run ended abruptly"}
        | {key: point.get(key) for key in ("time", "event_time", "events")}
        for point in history
        if point.get("after_crash")
    ]
    changes = [
        {"kind": change["kind"], "text": change_words(change)}
        | place("events", change["events"])
        | {"time": change["time"]}
        for change in summary.get("changes") or []
    ]
    return sorted([*alarms, *changes, *crashes], key=lambda entry: entry["time"] or 0)[::-1]


def alarm_words(alarm: Figures) -> str:
    name = alarm.get("name")
    before, after = alarm.get("before"), alarm.get("after")
    step = "" if after is None else f", from {percent(before)} to {percent(after)}"
    cause = alarm.get("cause")
    why = (
        f". Likeliest cause: {cause_words(cause)}"
        if cause and not (name and name == cause["value"])
        else ""
    )
    return signal_words(alarm["signal"]) + (f": {name}" if name else "") + step + why


def change_words(change: Figures) -> str:
    detail: str = change["detail"]
    return f"Changed {detail}" if change["kind"] == "settings" else detail[:1].upper() + detail[1:]
