"""What the terminal, the pages and the gauges each pick from a summary.

A stored summary may be older than any of its parts, so every part is read as optional.
"""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

from unflip.evaluation.metrics import Metric, metrics_for
from unflip.report.coverage import coverage_words

Figures = Mapping[str, Any]  # a summary, or a part of one
Ranked = list[tuple[str, Figures]]

RARE_SHARE = 0.15  # below it, accuracy mostly measures the common class
_FEWEST_VOTES = 10


class Headline(NamedTuple):
    """A figure that answers "how good is it?"."""

    metric: str
    basis: str  # estimated or observed
    title: str
    is_recent: bool
    value: float | None
    interval: tuple[float, float] | None
    trivial: float | None  # what a guess that ignores the features gets, on the same basis


def part(figures: Figures, *path: str) -> Figures:
    """A part of the summary; empty where this job has none."""
    for key in path:
        figures = figures.get(key) or {}
    return figures


def metrics_of(summary: Figures) -> dict[str, Metric]:
    """The job's metrics in the order shown, the leading ones first."""
    metrics = {metric.name: metric for metric in metrics_for(summary["task"])}
    return {name: metrics[name] for name in leading_metrics(summary)} | metrics


def is_lopsided(summary: Figures) -> bool:
    """Whether one class is so common that accuracy says little."""
    return bool((part(summary, "trivial").get("accuracy") or 0) > 1 - RARE_SHARE)


def leading_metrics(summary: Figures) -> tuple[str, ...]:
    """The metrics that say best how good this job's model is."""
    if summary["task"] == "multilabel":
        observed = part(summary, "metrics", "observed")  # decisions alone rank nothing
        return (
            "micro_f1"
            if observed and observed.get("average_precision") is None
            else "average_precision",
        )
    if not is_lopsided(summary):
        return ("accuracy",)
    if summary["task"] == "multiclass":
        return ("balanced_accuracy", "macro_f1")
    return ("precision", "recall") if summary["trivial"]["positive_share"] < 0.5 else ("am",)


def headline(summary: Figures, metric: str, basis: str, *, recent: bool) -> Headline:
    """One figure. Against the seen labels it is only agreement, and is called that."""
    scope = part(summary, "window") if recent else summary
    name = metrics_of(summary)[metric].title
    title = (
        f"Estimated {name[0].lower()}{name[1:]}"
        if basis == "estimated"
        else f"{name} against the labels"
    )
    # Only a binary job's trivial guess is corrected for noise, and only beside an estimate.
    is_corrected = summary["task"] == "binary" and bool(part(scope, "metrics", "estimated"))
    return Headline(
        metric,
        basis,
        "Agreement with the labels" if (metric, basis) == ("accuracy", "observed") else title,
        recent,
        part(scope, "metrics", basis).get(metric),
        part(scope, "intervals").get(metric) if basis == "estimated" else None,
        part(scope, "trivial").get(metric) if (basis == "estimated") == is_corrected else None,
    )


def headlines(summary: Figures, *, recent: bool) -> list[Headline]:
    """The leading metrics: estimated where there is evidence, and otherwise as observed."""
    estimated = part(part(summary, "window") if recent else summary, "metrics", "estimated")
    return [
        headline(
            summary, it, "observed" if estimated.get(it) is None else "estimated", recent=recent
        )
        for it in leading_metrics(summary)
    ]


def is_verified(summary: Figures) -> bool:
    """Whether the true quality is estimated, and not only the agreement with the labels known."""
    return bool(part(summary, "metrics", "estimated"))


def bases_shown(summary: Figures) -> list[str]:
    """The keys of `metrics` to show. `if_random` is left out beside an estimate."""
    bases = ["observed", "estimated" if is_verified(summary) else "if_random", "true", "test"]
    return [basis for basis in bases if summary["metrics"].get(basis)]


def foundation(summary: Figures) -> str | None:
    """What the leading figures rest on, and which events they cover."""
    pending = part(summary, "audits").get("pending")
    later = pending and f"{counted(pending, 'audit')} will count when the wait for reports ends."
    return " ".join(filter(None, [_basis_words(summary), coverage_words(summary), later])) or None


def _basis_words(summary: Figures) -> str | None:
    audits = part(summary, "audits")
    match summary.get("basis"):
        case "audits":
            more = audits.get("to_halve")
            halving = f" About {more:,} more would halve the interval." if more else ""
            return f"Estimates rest on {counted(audits['used'], 'audit')}.{halving}"
        case "given rates":
            return "Estimates assume the given noise, and that errors do not follow the features."
        case "estimated rates" if is_verified(summary):
            return "Estimates assume, as declared, that errors are random. No audit checks that."
    if not part(summary, "metrics", "observed"):
        return None
    return "That is not the true quality: a model that learns the labels' errors agrees with them."


def worst_error(tag: Figures) -> tuple[float, str] | None:
    """A tag's share of missing or of spurious occurrences, whichever is more. None if unknown."""
    known = [(tag[key], key) for key in ("missing", "spurious") if tag.get(key) is not None]
    return max(known, default=None)


def dirtiest_labels(summary: Figures, most: int) -> Ranked:
    """The tags that can be judged, worst first, and then the others, commonest first."""

    def rank(item: tuple[str, Figures]) -> tuple[float, int]:
        worst = worst_error(item[1])
        return worst[0] if worst else -1.0, item[1]["positives"]

    return heapq.nlargest(most, part(summary, "labels").items(), key=rank)


def worst_labellers(summary: Figures, most: int) -> Ranked:
    """The flagged, then the audited by accuracy, then the rest by agreement with the others.

    Those with a handful of votes come last, since they may only be unlucky.
    """

    def rank(item: tuple[str, Figures]) -> tuple[bool, bool, bool, float]:
        it = item[1]
        is_flagged, is_audited = it["flag"] or it["worse"], it["accuracy"] is not None
        share = it["accuracy"] if is_audited else it.get("agreement")
        is_unknown = share is None or it["votes"] < _FEWEST_VOTES
        return not is_flagged, is_unknown, not is_audited, share or 0.0

    return heapq.nsmallest(most, part(summary, "labellers").items(), key=rank)


def commonest_classes(summary: Figures, most: int) -> Ranked:
    return heapq.nlargest(most, part(summary, "by_class").items(), key=lambda c: c[1]["labels"])


def classes_in_matrix(summary: Figures, most: int) -> list[str]:
    """The classes of the commonest mistakes, for up to half of `most`, and then the commonest."""
    counts = {name: row["labels"] for name, row in part(summary, "by_class").items()}
    pairs = sorted(mistakes(summary), key=lambda it: -it[0] * (counts.get(it[1], 0) + 1))
    confused = [name for _, *pair in [*mistakes(summary)[:1], *pairs] for name in pair]
    commonest = [name for name, _ in commonest_classes(summary, most)]
    return list(dict.fromkeys([*list(dict.fromkeys(confused))[: most // 2], *commonest]))[:most]


def mistakes(summary: Figures) -> list[tuple[float, str, str]]:
    """The matrix's errors of 1% or more, largest first: the share, the true class, the seen one."""
    rows = part(summary, "noise", "matrix").items()
    cells = [(share, true, seen) for true, row in rows for seen, share in row.items()]
    return sorted((cell for cell in cells if cell[1] != cell[2] and cell[0] >= 0.01), reverse=True)


def per_pass(summary: Figures, count: int) -> int:
    """The summary counts a record in each pass. People count it once."""
    return round(count / int(summary.get("passes") or 1))


def words(key: str) -> str:
    return key.replace("_", " ")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
