"""The true rates of wrong labels, counted from a log, and the intervals that claim to hold them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.classes.data import Row, votes_of


class Claim(NamedTuple):
    name: str
    value: float | None
    interval: list[float]
    truth: float

    @property
    def holds(self) -> bool:
        return self.interval[0] - 1e-9 <= self.truth <= self.interval[1] + 1e-9


def true_rates(rows: list[Row]) -> dict[str, float]:
    """By the summary's name for each. A tag's rates are `missing TAG` and `spurious TAG`."""
    wrong, whole = Counter[str](), Counter[str]()

    def count(name: str, is_wrong: bool) -> None:
        wrong[name] += is_wrong
        whole[name] += 1

    for row in rows:
        true = row["true_label"]
        if isinstance(true, list):
            for tag in true:
                count(f"missing {tag}", tag not in row["label"])
            for tag in row["label"]:
                count(f"spurious {tag}", tag not in true)
        elif isinstance(true, int):
            count("rho_pos" if true else "rho_neg", row["label"] != true)
        else:
            for vote in votes_of(row).values():
                count("rate", vote != true)
    return {name: wrong[name] / events for name, events in whole.items()}


def rate_claims(summary: Any, rates: dict[str, float]) -> Iterator[Claim]:
    for name, truth in rates.items():
        key, _, tag = name.partition(" ")
        figures = summary["labels"].get(tag, {}) if tag else summary["noise"]
        if interval := figures.get(f"{key}_interval"):
            yield Claim(name, figures[key], interval, truth)


def metric_claims(scope: Any, prefix: str = "") -> Iterator[Claim]:
    estimated, true = scope["metrics"]["estimated"] or {}, scope["metrics"]["true"]
    for name, interval in (scope["intervals"] or {}).items():
        if interval and true[name] is not None:
            yield Claim(prefix + name, estimated.get(name), interval, true[name])
