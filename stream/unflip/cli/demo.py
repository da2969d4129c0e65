"""`unflip demo`: the main job on real data that comes with River."""

import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from unflip.cli.jobs import replayed
from unflip.display.terminal import figure, show, table_of
from unflip.runtime.plan import Plan
from unflip.summary import Summary
from unflip_connectors.opening import SourceSpec

_RATES, _MISSING = "0.4,0.1", "missing:0.5"
_SEEDS = 5
_BINARY_RUNS = {
    "plain": {"learner": "plain", "inject": _RATES},
    "corrected, rates given": {"noise": _RATES, "inject": _RATES},
    "corrected, rates unknown": {"inject": _RATES},
    "plain, on clean labels": {"learner": "plain", "inject": "0,0"},
}
_MULTILABEL_RUNS = {"NMLD": {"inject": _MISSING}, "NMLD, on clean labels": {"inject": "missing:0"}}

Runs = dict[str, list[Summary]]


def show_demo(*, as_json: bool) -> None:
    from river import datasets

    with tempfile.TemporaryDirectory() as folder:
        binary = _compare(Path(folder, "phishing.jsonl"), datasets.Phishing(), _BINARY_RUNS, _SEEDS)
        multilabel = _compare(Path(folder, "yeast.jsonl"), datasets.Yeast(), _MULTILABEL_RUNS, 1)
    if as_json:
        print(json.dumps({"phishing": binary, "yeast": multilabel}))
        return
    show(
        sys.stdout,
        f"Phishing: {binary['plain'][0]['events']:,} web pages. "
        "40% of the positive labels and 10% of the negative ones are flipped.\n"
        f"Each page is scored before it is learned. Means of {_SEEDS} seeds.\n",
    )
    columns = [
        ("observed", "accuracy"),
        ("estimated", "accuracy"),
        ("true", "accuracy"),
        ("true", "recall"),
    ]
    show(sys.stdout, _table(binary, columns))
    show(
        sys.stdout,
        "\nObserved is agreement with the noisy labels, which is all that a usual metric sees."
        "\nEstimated is corrected for the noise, and needs no true labels.\n",
    )
    show(
        sys.stdout,
        f"Yeast: {multilabel['NMLD'][0]['events']:,} genes with 14 labels. "
        "Half of the positive labels are missing.\n",
    )
    columns = [
        ("observed", "average_precision"),
        ("true", "average_precision"),
        ("true", "micro_f1"),
    ]
    show(sys.stdout, _table(multilabel, columns))


def _compare(path: Path, data: Iterable[Any], runs: dict[str, dict[str, str]], seeds: int) -> Runs:
    path.write_text("".join(json.dumps({**x, "label": y}) + "\n" for x, y in data))
    source = SourceSpec((str(path),))
    return {
        name: [replayed(Plan(source, {**given, "seed": seed})).summary for seed in range(seeds)]
        for name, given in runs.items()
    }


def _table(runs: Runs, columns: list[tuple[str, str]]) -> Any:
    def mean(summaries: list[Summary], basis: str, metric: str) -> float | None:
        found = [summary["metrics"][basis] for summary in summaries]
        return fmean(metrics[metric] for metrics in found) if all(found) else None

    rows = ([name, *(figure(mean(runs[name], *column)) for column in columns)] for name in runs)
    return table_of(
        ["learner", *(f"{basis}\n{metric.replace('_', ' ')}" for basis, metric in columns)], rows
    )
