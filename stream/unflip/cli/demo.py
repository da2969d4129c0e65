"""`unflip demo`: the main claims, on data that comes with River."""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

from unflip.cli.console import start_logging
from unflip.engine.engine import Engine
from unflip.report.terminal import figure, show, table_of
from unflip.summary import Summary

Runs = dict[str, list[Summary]]

_RATES, _SEEDS = "0.4,0.1", 5
_BASES = {
    "observed": "agreement",
    "if_random": "if random",
    "estimated": "estimated",
    "true": "true",
}
_ERRORS = {"careful": 0.1, "average": 0.3, "hasty": 0.5, "guesser": 6 / 7, "careless": 0.6}
_VOTES = 3


def show_demo(*, as_json: bool) -> None:
    """Replay each bundled data set in a few ways, and print their accuracies side by side."""
    start_logging()
    if as_json:
        runs = {name: part()[1] for name, part in _PARTS.items()}
        print(json.dumps({**runs, "yeast": _missing_tags()}))
        return
    show(
        sys.stdout,
        "Each event is scored before it is learned. Agreement with the noisy labels is all that a",
        "usual metric sees. The next column corrects it, if the labels' errors are random. It",
        "becomes an estimate only on evidence: audits, given rates, or errors known to be random.",
    )
    for part in _PARTS.values():
        title, found = part()
        show(sys.stdout, "", title, "", _table(found))
    labellers: Any = next(reversed(found.values()))[0]["labellers"]
    rows = (
        [
            name,
            figure(labellers[name]["agreement"]),
            figure(1 - error),
            labellers[name]["flag"] or "",
        ]
        for name, error in _ERRORS.items()
    )
    show(sys.stdout, "", table_of(["labeller", "agreement", "true accuracy", "flag"], rows))


def _flipped_labels() -> tuple[str, Runs]:
    from river.datasets import Phishing

    runs = {
        "plain": {"learner": "plain", "inject": _RATES},
        "corrected, rates given": {"noise": _RATES, "inject": _RATES},
        "corrected, rates unknown": {"inject": _RATES},
        "plain, on clean labels": {"learner": "plain", "inject": "0,0"},
    }
    title = (
        "1. Flipped labels. Of 1,250 web pages, 40% of the phishing ones and 10% of the others\n"
        "   are mislabelled. Unknown rates are corrected for, but so few pages do not always\n"
        f"   identify them, and then there is no figure. Means of {_SEEDS} seeds."
    )
    return title, _replayed(_rows(Phishing()), runs, _SEEDS)


def _ruled_labels() -> tuple[str, Runs]:
    from river.datasets import Phishing

    rows = [
        {**row, "true_label": row["label"], "label": row["popup_window"] == 0}
        for row in _rows(Phishing())
    ]
    runs = {"no audits": {}, "10% audited": {"simulate_audits": 0.1}}
    title = (
        "2. Labels made by a rule, on the same pages. A model learns the rule's mistakes, and\n"
        "   they look like skill. So unflip gives no estimate until audits (simulated here)\n"
        f"   reveal and mend them. Means of {_SEEDS} seeds."
    )
    return title, _replayed(rows, runs, _SEEDS)


def _curved_boundary() -> tuple[str, Runs]:
    from river.datasets import Bananas

    runs = {
        "linear": {"inject": "0.2,0.2", "trees": "off"},
        "default, with trees": {"inject": "0.2,0.2"},
    }
    title = "3. A curved boundary. 5,300 synthetic points, with 20% of the labels flipped."
    return title, _replayed(_rows(Bananas()), runs, 1)


def _several_labellers() -> tuple[str, Runs]:
    from river.datasets import ImageSegments

    rows, chance = _rows(ImageSegments()), random.Random(0)
    classes = sorted({row["label"] for row in rows})
    for row in rows:
        row["true_label"] = true = row.pop("label")
        others = [name for name in classes if name != true]
        row["votes"] = {
            name: chance.choice(others) if chance.random() < _ERRORS[name] else true
            for name in chance.sample(list(_ERRORS), _VOTES)
        }
        [(row["majority"], _)] = Counter(row["votes"].values()).most_common(1)
    runs = {
        "plain, on the majority vote": {"learner": "plain", "label": "majority", "ignore": "votes"},
        "default, on the votes": {"votes": "votes", "ignore": "majority", "noise": "auto"},
    }
    title = (
        f"4. Several labellers. 2,310 image patches in 7 classes, each with votes from\n"
        f"   {_VOTES} of {len(_ERRORS)} simulated labellers, who err at random."
    )
    return title, _replayed(rows, runs, 1)


def _missing_tags() -> Runs:
    from river.datasets import Yeast

    runs = {
        "Auto": {"inject": "missing:0.5"},
        "NMLD": {"inject": "missing:0.5", "learner": "nmld"},
        "NMLD, on clean labels": {"inject": "missing:0", "learner": "nmld"},
    }
    return _replayed(_rows(Yeast()), runs, 1)


_PARTS: dict[str, Callable[[], tuple[str, Runs]]] = {
    "phishing": _flipped_labels,
    "rule": _ruled_labels,
    "bananas": _curved_boundary,
    "crowd": _several_labellers,
}


def _rows(data: Iterable[Any]) -> list[dict[str, Any]]:
    return [{**x, "label": y} for x, y in data]


def _replayed(rows: list[dict[str, Any]], runs: dict[str, Any], seeds: int) -> Runs:
    def summary(**options: Any) -> Summary:
        engine = Engine(**options)
        engine.process(rows)
        return engine.summary()

    return {name: [summary(**it, seed=seed) for seed in range(seeds)] for name, it in runs.items()}


def _table(runs: Runs) -> Any:
    def mean(summaries: list[Summary], basis: str) -> float | None:
        found: list[Any] = [(it["metrics"][basis] or {}).get("accuracy") for it in summaries]
        return None if None in found else fmean(found)

    rows = ([name, *(figure(mean(runs[name], basis)) for basis in _BASES)] for name in runs)
    return table_of(["accuracy", *_BASES.values()], rows)
