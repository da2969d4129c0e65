"""The likeliest cause of each alarm, from what else changed at about the same time."""

from unflip.summary import Alarm, Drift
from unflip.summary.segments import Cause, InputShift, Rise

_BEFORE, _AFTER = 10_000, 4000  # labelled events around an alarm, in which its cause may be noticed
_NAMED_TAGS = ("missing_tags", "spurious_tags")


def with_causes(drift: Drift, rises: list[Rise], shifts: list[InputShift]) -> Drift:
    """`drift` with a `cause` in each alarm, which is None where nothing stands out."""
    alarms = drift["alarms"]
    return {
        **drift,
        "alarms": [{**it, "cause": _cause(it, alarms, rises, shifts)} for it in alarms],
    }


def _cause(
    alarm: Alarm, alarms: list[Alarm], rises: list[Rise], shifts: list[InputShift]
) -> Cause | None:
    """A broken field comes first, since it also makes segments, classes and tags look worse."""

    def is_near(first: int, last: int) -> bool:
        return first <= alarm["learned"] + _AFTER and last >= alarm["learned"] - _BEFORE

    if alarm["signal"] == "labeller":
        return Cause(kind="labeller", field=None, value=alarm.get("name"))
    changed = [it for it in shifts if it["field"] and is_near(it["learned"], it["learned"])]
    if broken := [it for it in changed if it["kind"] != "shifted"]:
        return Cause(kind=broken[-1]["kind"], field=broken[-1]["field"], value=None)
    if alarm["signal"] in _NAMED_TAGS and "name" in alarm:
        return Cause(kind="tag", field=None, value=alarm["name"])
    for other in reversed(alarms):
        if other["signal"] == "labeller" and is_near(other["learned"], other["learned"]):
            return Cause(kind="labeller", field=None, value=other.get("name"))
    if near := [it for it in rises if is_near(it["first"], it["last"])]:
        return max(near, key=lambda it: it["evidence"])["cause"].copy()
    return Cause(kind="shifted", field=changed[0]["field"], value=None) if changed else None
