"""What of the events themselves may be shown, and a summary without it."""

from ipaddress import ip_address
from typing import Any

from unflip.report.figures import Figures, part
from unflip.review.context import without_records

LEFT_OUT = "left out"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def without_contents(summary: Figures) -> dict[str, Any]:
    """Ids, places, field names and labels stay, so that an event can still be looked up."""
    shown = dict(summary)
    shown["suspects"] = without_records(summary["suspects"])
    shown["recent_rejects"] = [
        reject | {"detail": LEFT_OUT}  # it quotes the value at fault
        for reject in without_records(summary["recent_rejects"])
    ]
    if queue := part(summary, "audits").get("queue"):
        shown["audits"] = summary["audits"] | {"queue": without_records(queue)}
    if strongest := part(summary, "features").get("strongest"):
        fields = list(summary["fields"])
        named = [row | {"feature": field_only(row["feature"], fields)} for row in strongest]
        shown["features"] = summary["features"] | {"strongest": named}
    shown["weak_segments"] = [it | {"value": None} for it in summary.get("weak_segments") or []]
    if alarms := part(summary, "drift").get("alarms"):
        shown["drift"] = summary["drift"] | {"alarms": list(map(_without_value, alarms))}
    shown["changes"] = [
        it | {"alarms": list(map(_without_value, it["alarms"]))} if "alarms" in it else it
        for it in summary.get("changes") or []
    ]
    return shown


def _without_value(alarm: dict[str, Any]) -> dict[str, Any]:
    is_segment = part(alarm, "cause").get("kind") == "segment"
    return alarm | {"cause": alarm["cause"] | {"value": None}} if is_segment else alarm


def field_only(feature: str, fields: list[str]) -> str:
    """A category or a word is named as `city=Paris` or `note:refund`."""
    marks = [at for at, letter in enumerate(feature) if letter in "=:"]
    if feature in fields or not marks:
        return feature
    end = next((at for at in marks if feature[:at] in fields), marks[0])
    return feature[: end + 1] + "…"
