"""`unflip compare`."""

import json
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from unflip.checkpoint.folder import read_saved
from unflip.cli.console import start_reporting
from unflip.display.terminal import figure, show, table_of
from unflip.engine.comparing import compare
from unflip.engine.loading import model_in
from unflip.options.settings import Settings
from unflip.registry import TASKS
from unflip.runtime.plan import check_topic_options
from unflip.runtime.reading import blocks_of, reading_for
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

_RESTS_ON = {
    "audits": "Estimates rest on {audits:,} audits.",
    "given rates": "Estimates rest on the given flip rates.",
    "estimated rates": "Estimates rest on flip rates found in these events, and assume that the "
    "errors do not follow the features. Audits need no such assumption.",
}


def show_comparison(
    first: Path, second: Path, source: SourceSpec, given: Mapping[str, Any], *, as_json: bool
) -> None:
    start_reporting()
    check_topic_options([source])
    deciding = {name: value for name, value in given.items() if name != "noise"}
    a, b = (model_in(read_saved(path), **deciding) for path in (first, second))
    for path, job in (first, a), (second, b):
        if job.settings.kind != "binary":
            words = TASKS[job.settings.kind].words
            raise InputError(f"{path} is {words}, and compare takes binary models. Use --test.")
    with closing(reading_for(source, a.settings).open()) as events:
        report = compare(
            a, b, blocks_of(events, a.task.block_rows()), Settings.of(given).known_rates
        )
    if as_json:
        print(json.dumps({"a": str(first), "b": str(second), **report}))
        return
    show(
        sys.stdout,
        f"A is {first}, and B is {second}. They disagree on {report['disagreements']:,} of "
        f"{report['events']:,} labelled events.",
    )
    for basis, metrics in report["metrics"].items():
        if metrics:
            header = basis, "A", "B", "B − A", "95% interval", "better"
            show(sys.stdout, "", table_of(header, (_row(*it) for it in metrics.items())))
    if report["basis"]:
        show(sys.stdout, "", _RESTS_ON[report["basis"]].format_map(report))
    if report["basis"] == "estimated rates" and not report["noise"]["identified"]:
        show(sys.stdout, "These events do not identify the rates: give --noise, or audit some.")


def _row(name: str, found: Mapping[str, Any]) -> list[str]:
    if found["interval"] is None:
        return [name, figure(found["a"]), figure(found["b"]), "–", "–", "–"]
    low, high = found["interval"]
    better = "B" if low > 0 else "A" if high < 0 else "cannot tell"
    both = figure(found["a"]), figure(found["b"])
    return [name, *both, f"{found['difference']:+.3f}", f"{low:+.3f} to {high:+.3f}", better]
