"""A log whose labels come from a rule, and reviewers who know the truth."""

import csv
from pathlib import Path

import numpy as np

from tests.logs import lines_of, without

WORDS = np.array(["ham", "spam"])
SPAM = "--positive", "spam"


def ruled(count=2000, seed=0) -> list[dict]:
    """Spam is a + b > 0, and the rule looks at a alone."""
    a, b = np.random.default_rng(seed).normal(size=(2, count)).round(3)
    seen, true = WORDS[1 * (a > 0.3)], WORDS[1 * (a + b > 0)]
    columns = zip(a.tolist(), b.tolist(), seen.tolist(), true.tolist(), strict=True)
    return [
        dict(zip(("id", "a", "b", "label", "true_label"), (f"m{at}", *row), strict=True))
        for at, row in enumerate(columns, 1)
    ]


def blind(rows) -> list[dict]:
    return [without(row, "true_label") for row in rows]


def read_queue(name) -> list[dict]:
    if not str(name).endswith(".csv"):
        return lines_of(name)
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def filled(queue, rows) -> list[dict]:
    truth = {row["id"]: row["true_label"] for row in rows}
    return [{**row, "audit_label": truth[row["id"]]} for row in queue]


def answers(queue, rows) -> list[dict]:
    return [{"id": row["id"], "audit_label": row["audit_label"]} for row in filled(queue, rows)]


def holds(summary, metric="accuracy") -> bool:
    low, high = summary["intervals"][metric]
    return low <= summary["metrics"]["true"][metric] <= high


def width(summary) -> float:
    low, high = summary["intervals"]["accuracy"]
    return high - low
