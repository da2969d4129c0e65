"""Is it working? One answer for the terminal, the pages, the gauges and so the alerts."""

from collections.abc import Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from unflip.display.figures import Figures, part

T = TypeVar("T")
Severity = Literal["bad", "warn", "note"]  # a note leaves the verdict as it is
Level = Literal["good", "waiting", "warn", "bad"]
Remark = tuple[str, str] | None  # what is the matter, and what to do about it

LEVELS: tuple[Level, ...] = ("good", "waiting", "warn", "bad")
EVENTS_TO_JUDGE = 500
_FEWEST_RARE = 30
_LEAST_GAIN = 0.05  # of the way from the trivial guess to a perfect score


class Finding(NamedTuple):
    name: str
    severity: Severity
    text: str
    advice: str


class Verdict(NamedTuple):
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
    """Healthy has to be earned: nothing is amiss, and the model has shown skill."""
    found = sorted(findings, key=lambda finding: ("bad", "warn", "note").index(finding.severity))
    gravest = found[0].severity if found else None
    if gravest == "bad":
        return Verdict("bad", "Not learning", found)
    if gravest == "warn":
        return Verdict("warn", "Needs attention", found)
    if has_skill(summary):
        return Verdict("good", "Healthy", found)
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
    recent, overall = _beats_guessing(window), _beats_guessing(summary)
    # A window that holds a handful of the rare class cannot show skill, even where there is some.
    outside_commonest = 1 - (part(summary, "trivial").get("accuracy") or 0)
    is_thin = window["events"] * outside_commonest < _FEWEST_RARE
    return overall if recent is None or (is_thin and not recent) else recent


def _beats_guessing(scope: Figures) -> bool | None:
    trivial, observed = part(scope, "trivial"), part(scope, "metrics", "observed")
    if "beaten" in trivial:
        return None if trivial["beaten"] is None else bool(trivial["beaten"])
    guess, score = trivial.get("chance"), observed.get("accuracy")
    if guess is None or score is None:
        return None
    return bool(score - guess > _LEAST_GAIN * (1 - guess))
