"""Is it working? One answer for the terminal, the pages, the gauges and so the alerts."""

from collections.abc import Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from unflip.report.figures import Figures, is_verified, part

T = TypeVar("T")
Severity = Literal["bad", "warn", "note"]  # a note leaves the verdict as it is
Level = Literal["good", "waiting", "warn", "bad"]
Remark = tuple[str, str] | None  # what is the matter, and what to do about it

LEVELS: tuple[Level, ...] = ("good", "waiting", "warn", "bad")
EVENTS_TO_JUDGE = 500
_FEWEST_RARE = 30


class Finding(NamedTuple):
    """Something that is amiss, or worth doing. Its `name` is the code that programs go by."""

    name: str
    severity: Severity
    text: str
    advice: str


class Verdict(NamedTuple):
    """How a job is doing, in a word, with the reasons."""

    level: Level
    title: str
    findings: list[Finding]  # the gravest first


class Checks(Generic[T]):
    """Functions that each look for one kind of trouble, and give their name to its finding."""

    def __init__(self) -> None:
        self._checks: list[tuple[Severity, Callable[[T], Remark]]] = []

    def add(self, severity: Severity) -> Callable[[Callable[[T], Remark]], Callable[[T], Remark]]:
        def added(check: Callable[[T], Remark]) -> Callable[[T], Remark]:
            self._checks.append((severity, check))
            return check

        return added

    def severities(self) -> dict[str, Severity]:
        return {check.__name__: severity for severity, check in self._checks}

    def __call__(self, subject: T) -> list[Finding]:
        return [
            Finding(check.__name__, severity, *remark)
            for severity, check in self._checks
            if (remark := check(subject))
        ]


def judge(summary: Figures, findings: Sequence[Finding]) -> Verdict:
    """Healthy has to be earned: nothing is amiss, and there is skill that evidence backs."""
    found = sorted(findings, key=lambda finding: ("bad", "warn", "note").index(finding.severity))
    gravest = found[0].severity if found else None
    if gravest == "bad":
        return Verdict("bad", "Not learning", found)
    if gravest == "warn":
        return Verdict("warn", "Needs attention", found)
    if has_skill(summary):
        is_known = is_verified(summary)
        return (
            Verdict("good", "Healthy", found)
            if is_known
            else Verdict("waiting", "Quality unverified", found)
        )
    if summary["learned"] >= EVENTS_TO_JUDGE:  # as in a summary that an earlier version stored
        return Verdict("waiting", "Skill not measured", found)
    if part(summary, "window").get("events"):
        return Verdict("waiting", "Too few labels to judge", found)
    return Verdict("waiting", f"Waiting for {'labels' if summary['events'] else 'events'}", found)


def has_skill(summary: Figures) -> bool | None:
    """Whether recent predictions beat a guess that ignores the features; None if too early."""
    window = part(summary, "window")
    if max(summary["learned"], window.get("events", 0)) < EVENTS_TO_JUDGE:
        return None
    recent, overall = (part(it, "trivial").get("beaten") for it in (window, summary))
    # A window that holds a handful of the rare class cannot show skill, even where there is some.
    outside_commonest = 1 - (part(summary, "trivial").get("accuracy") or 0)
    is_thin = window["events"] * outside_commonest < _FEWEST_RARE
    beaten: bool | None = overall if recent is None or (is_thin and not recent) else recent
    return beaten
