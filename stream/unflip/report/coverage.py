"""Which events the figures cover, and how late the reports come, in words."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

_UNITS = ("days", 86400), ("hours", 3600), ("minutes", 60)
_DATED = 0, 253402300799  # seconds


def coverage_words(summary: Mapping[str, Any]) -> str | None:
    """None where the figures cover every labelled event."""
    if not (coverage := summary.get("coverage")):
        return None
    left_out = [
        f"{coverage[key]:,} {what}"
        for key, what in (
            ("waiting", "that still wait"),
            ("before_learning", "scored before any learning"),
        )
        if coverage[key]
    ]
    if not (coverage["judged"] and (left_out or coverage["blocked"])):
        return None
    ends = coverage["first_time"], coverage["last_time"]
    is_dated = all(it is not None and _DATED[0] <= it <= _DATED[1] for it in ends)
    dates = [f"{datetime.fromtimestamp(it, UTC):%Y-%m-%d}" for it in ends if is_dated]
    text = (
        f"Figures cover {coverage['judged']:,} events" + f", from {' to '.join(dates)}" * is_dated
    )
    text += f", and not {' or '.join(left_out)}." if left_out else "."
    if coverage["explored"]:
        explored = f"{coverage['explored']:,} that were let through"
        return f"{text} {explored} stand for {coverage['blocked']:,} that were blocked."
    return text + f" {coverage['blocked']:,} were blocked." * bool(coverage["blocked"])


def delay_words(delays: Mapping[str, Any]) -> str:
    """The summary's `delays` in a line."""

    def age(amount: float) -> str:
        units = [it for it in _UNITS if amount >= 2 * it[1] and delays["unit"] == "seconds"]
        unit, size = units[0] if units else (delays["unit"], 1)
        return f"{amount / size:,.{int(size > 1)}f} {unit}"

    text = "no report has come yet"
    if delays["reports"]:
        text = (
            f"half of the reports within {age(delays['median'])}, 99% within {age(delays['p99'])}"
        )
    return text + (f"; events wait {age(delays['wait'])}" if delays["wait"] is not None else "")
