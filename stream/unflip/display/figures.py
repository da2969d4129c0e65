"""What the terminal, the pages and the gauges each pick from a summary.

A stored summary may be older than any of its parts, so every part is read as optional.
"""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

Figures = Mapping[str, Any]  # a summary, or a part of one
Ranked = list[tuple[str, Figures]]

RARE_SHARE = 0.15  # below it, accuracy mostly measures the common class
_FEWEST_VOTES = 10


class Metric(NamedTuple):
    name: str
    is_share: bool = True
    lower_is_better: bool = False


# In the order shown.
METRICS = {
    "accuracy": Metric("Accuracy"),
    "am": Metric("Balanced accuracy"),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "precision": Metric("Precision"),
    "recall": Metric("Recall"),
    "f1": Metric("F1"),
    "average_precision": Metric("Average precision"),
    "micro_f1": Metric("Micro F1"),
    "macro_f1": Metric("Macro F1"),
    "auc": Metric("AUC", is_share=False),
    "log_loss": Metric("Log loss", is_share=False, lower_is_better=True),
    "ranking_loss": Metric("Ranking loss", lower_is_better=True),
    "one_error": Metric("One-error", lower_is_better=True),
    "hamming_loss": Metric("Hamming loss", lower_is_better=True),
    "coverage": Metric("Coverage", is_share=False, lower_is_better=True),
}


class Headline(NamedTuple):
    """A figure that answers "how good is it?"."""

    metric: str
    basis: str  # estimated or observed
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
    measured = [name for figures in part(summary, "metrics").values() for name in figures or ()]
    order = [*leading_metrics(summary), *(name for name in METRICS if name in measured), *measured]
    return {name: METRICS.get(name) or Metric(words(name).capitalize(), False) for name in order}


def is_lopsided(summary: Figures) -> bool:
    return bool((part(summary, "trivial").get("accuracy") or 0) > 1 - RARE_SHARE)


def leading_metrics(summary: Figures) -> tuple[str, ...]:
    if summary["task"] == "multilabel":
        return ("average_precision",)
    if not is_lopsided(summary):
        return ("accuracy",)
    if summary["task"] == "multiclass":
        return ("balanced_accuracy", "macro_f1")
    return ("precision", "recall") if summary["trivial"]["positive_share"] < 0.5 else ("am",)


def is_unfounded(summary: Figures) -> bool:
    """Whether the estimates rest on flip rates that the data cannot fix."""
    return part(summary, "noise").get("identified") is False and summary.get("basis") != "audits"


def headlines(summary: Figures, *, recent: bool) -> list[Headline]:
    scope = part(summary, "window") if recent else summary
    estimated = {} if is_unfounded(summary) else part(scope, "metrics", "estimated")
    # Only a binary job's trivial guess is corrected for noise.
    trivial_basis = "estimated" if summary["task"] == "binary" else "observed"

    def headline(metric: str) -> Headline:
        basis = "observed" if estimated.get(metric) is None else "estimated"
        return Headline(
            metric,
            basis,
            part(scope, "metrics", basis).get(metric),
            part(scope, "intervals").get(metric) if basis == "estimated" else None,
            part(scope, "trivial").get(metric) if basis == trivial_basis else None,
        )

    return [headline(metric) for metric in leading_metrics(summary)]


def foundation(summary: Figures) -> str | None:
    """What the estimated figures rest on, as a sentence."""
    audits = part(summary, "audits")
    match summary.get("basis"):
        case "audits":
            more = audits.get("to_halve")
            halving = f" About {more:,} more would halve the interval." if more else ""
            return f"Estimates rest on {counted(audits['used'], 'audit')}.{halving}"
        case "estimated rates" if summary["learned"] and not part(summary, "metrics", "estimated"):
            return "Without audits, the true quality cannot be estimated from these labels."
        case "given rates":
            return "Estimates assume the given noise, and that errors do not follow the features."
        case "estimated rates":
            return "Estimates assume that errors do not follow the features. No audit checks that."
    return None


def dirt(label: Figures) -> float:
    """The share of a tag's own occurrences that are wrong, which does not grow with its count."""
    shares = [label[key] for key in ("missing", "spurious") if label.get(key) is not None]
    return float(max(shares, default=0.0))


def dirtiest_labels(summary: Figures, most: int) -> Ranked:
    def rank(item: tuple[str, Figures]) -> tuple[float, float, int]:
        return dirt(item[1]), item[1]["noise"] or 0.0, item[1]["positives"]

    return heapq.nlargest(most, part(summary, "labels").items(), key=rank)


def worst_labellers(summary: Figures, most: int) -> Ranked:
    """The flagged first, and those with a handful of votes last, since they may only be unlucky."""

    def rank(item: tuple[str, Figures]) -> tuple[bool, bool, float]:
        labeller = item[1]
        is_flagged = labeller["flag"] or labeller["worse"]
        return not is_flagged, labeller["votes"] < _FEWEST_VOTES, labeller["accuracy"]

    return heapq.nsmallest(most, part(summary, "labellers").items(), key=rank)


def commonest_classes(summary: Figures, most: int) -> Ranked:
    return heapq.nlargest(most, part(summary, "by_class").items(), key=lambda c: c[1]["labels"])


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
