"""`unflip inspect`, `compare` and `rollback`: the commands that look at saved models."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from unflip.checkpoint import archive
from unflip.checkpoint.folder import read_saved
from unflip.checkpoint.kept import KeptCheckpoint, kept_in
from unflip.checkpoint.rollback import UNDONE, roll_back
from unflip.cli.console import start_logging
from unflip.engine.comparison import compare, job_of_field
from unflip.engine.job import Job
from unflip.engine.stored_jobs import model_in
from unflip.learners.base import Linear
from unflip.options.commands import Rollback
from unflip.options.declaring import mention, shown
from unflip.options.settings import Settings
from unflip.registry import TASKS
from unflip.report.figures import leading_metrics, part
from unflip.report.terminal import facts_of, figure, show, show_summary, table_of
from unflip.runtime.plan import check_topics
from unflip.runtime.sources import blocks_of, with_column_hints
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

_INTERNAL = ("fingerprint", "checksum", "file_checksums", "done_checksums", "format")
_RESTS_ON = {
    "audits": "Estimates rest on {audits:,} audits.",
    "given rates": "Estimates rest on the given noise.",
    "estimated rates": "Estimates rest on flip rates found in these events, and on your word that "
    "the errors do not follow the features. Audits need no such assumption.",
    None: "Which model is truly better is unverified: one may have learned the labels' errors. "
    "Audit some of these events, or give the noise with --noise.",
}
_COMPARED_ROWS = 1024
_TITLES = {"observed": "against the labels", "if_random": "if errors are random"}


def show_model(path: Path, top: int, *, as_json: bool) -> None:
    """Print a model's settings, position and summary, and its `top` features."""
    start_logging()
    saved = read_saved(path)
    job = model_in(saved)
    positions = [
        {
            "source": addresses,
            **{key: value for key, value in position.items() if key not in _INTERNAL},
        }
        for addresses, position in zip(saved["sources"], saved["positions"], strict=True)
    ]
    heaviest, importance = _heaviest(job, top), job.trainer.importance
    strongest = importance.strongest(top) if importance else None
    if as_json:
        details = {
            "importance": strongest,
            "settings": job.settings.state(),
            "position": positions,
            "heaviest": heaviest,
        }
        print(json.dumps({**saved["summary"], **details}))
        return
    settings = " ".join(
        mention(name) + f" {shown(value)}" * (value is not True)
        for name, value in job.settings.changed().items()
        if name != "arguments"
    )
    show(
        sys.stdout,
        facts_of(
            [
                ("Settings", settings or "defaults"),
                *(("Position", _position_text(p)) for p in positions),
            ]
        ),
        "",
    )
    show_summary(saved["summary"], sys.stdout)
    if strongest:
        shares = ([it["feature"], f"{it['importance']:.1%}"] for it in strongest)
        show(sys.stdout, "", table_of(["strongest features", "importance"], shares))
    if heaviest:
        rows = (
            [f"{v:+.3f}" if isinstance(v, float) else v for v in row.values()] for row in heaviest
        )
        show(sys.stdout, "", table_of(["heaviest features", *list(heaviest[0])[1:]], rows))
    for warning in saved["summary"]["warnings"]:
        show(sys.stdout, "", facts_of([("Warning", warning)]))


def _heaviest(job: Job, top: int) -> list[dict[str, Any]] | None:
    """The linear weights, on scaled features. Under a kernel no feature has one."""
    learner, labels = job.task.learner, job.task.target.names()
    weights = learner.weights() if isinstance(learner, Linear) else None
    if weights is None:
        return None
    weights = weights[: len(job.encoder.vocabulary)]
    order = np.argsort(-np.abs(weights), axis=None, kind="stable")[:top]
    return [
        {
            "feature": job.encoder.name(place[0]),
            **({"label": labels[place[1]]} if labels else {}),
            "weight": float(weights[place]),
        }
        for place in zip(*np.unravel_index(order, weights.shape), strict=True)
        if weights[place]
    ]


def _position_text(position: dict[str, Any]) -> str:
    rest = {key: value for key, value in position.items() if key not in ("source", "file")}
    source = position["source"][position.get("file", 0)]
    return f"{source}: next is " + ", ".join(f"{key} {value}" for key, value in rest.items())


def show_comparison(
    first: str, second: str, source: SourceSpec, given: Mapping[str, Any], *, as_json: bool
) -> None:
    """Print how much better the second model is than the first on the same events.

    Each is a saved model if there is such a path, and else a field of the events.
    """
    start_logging()
    check_topics([source], {})
    options = {name: value for name, value in given.items() if name != "noise"}
    saved = {
        it: model_in(read_saved(Path(it)), **options) for it in (first, second) if Path(it).exists()
    }
    settings = next(iter(saved.values())).settings if saved else Settings.of(options)
    settings = replace(settings, task=settings.kind) if saved else settings
    with closing(with_column_hints(source, settings).open()) as events:
        blocks = blocks_of(events, _COMPARED_ROWS)
        if (opening := next(blocks, None)) is None:
            raise InputError(f"{source.name}: no events.")
        a, b = (
            saved.get(it) or job_of_field(it, opening, settings, options.get("threshold"))
            for it in (first, second)
        )
        kinds = {it: TASKS[job.settings.kind].words for it, job in ((first, a), (second, b))}
        if len(set(kinds.values())) > 1 or a.settings.kind == "multilabel":
            found = " and ".join(f"{it} is {words}" for it, words in kinds.items())
            raise InputError(
                f"{found}. Compare two binary models or two multi-class ones, or use --test."
            )
        models_first = a if first in saved or not saved else b
        report = compare(a, b, chain([opening], blocks), given.get("noise"), reader=models_first)
    if as_json:
        print(json.dumps({"a": str(first), "b": str(second), **report}))
        return
    show(
        sys.stdout,
        f"A is {first}, and B is {second}. They disagree on {report['disagreements']:,} of "
        f"{report['events']:,} labelled events.",
    )
    for basis, metrics in report["metrics"].items():
        if metrics and not (basis == "if_random" and report["basis"]):
            header = _TITLES.get(basis, basis), "A", "B", "B − A", "95% interval", "better"
            show(sys.stdout, "", table_of(header, (_comparison_row(*it) for it in metrics.items())))
    if report["metrics"]["observed"]:
        show(sys.stdout, "", _RESTS_ON[report["basis"]].format_map(report))


def _comparison_row(name: str, found: Mapping[str, Any]) -> list[str]:
    difference = "–" if found["difference"] is None else f"{found['difference']:+.3f}"
    cells = [name, figure(found["a"]), figure(found["b"]), difference]
    if found["interval"] is None:
        return [*cells, "–", "–"]
    low, high = found["interval"]
    better = "B" if low > 0 else "A" if high < 0 else "cannot tell"
    return [*cells, f"{low:+.3f} to {high:+.3f}", better]


def show_rollback(state: Path, options: Rollback, *, as_json: bool) -> None:
    """Go back to a kept checkpoint or, without --to, list them."""
    to, skip, until = options.to, options.skip, options.until
    if not state.is_dir():
        raise InputError(f"{state} is no state folder.")
    if to is None and (skip or until is not None):
        raise InputError("--skip and --until need --to, the checkpoint to go back to.")
    if to is None:
        _list_checkpoints(state, as_json=as_json)
        return
    detail = roll_back(state, to, skip=skip or until is not None, until=until)
    done = f"{state} {detail}. Run it again to go on. What was undone is in {state / UNDONE}."
    print(json.dumps({"detail": detail}) if as_json else done)


def _list_checkpoints(state: Path, *, as_json: bool) -> None:
    newest = read_saved(state)["summary"]
    metrics = leading_metrics(newest)  # accuracy would flatter a model that misses a rare class
    rows = [_described(kept, metrics) for kept in kept_in(state)]
    if as_json:
        print(json.dumps({"checkpoints": rows}))
    elif not rows:
        events = newest["events"]
        print(f"{state} is at event {events:,}, and keeps no older checkpoint. Run with --keep N.")
    else:
        header = "events", "written (UTC)", *(f"recent observed {name}" for name in metrics)
        lines = (
            [f"{it['events']:,}", it["time"], *map(figure, it["metrics"].values())] for it in rows
        )
        show(sys.stdout, table_of(header, lines), "", "Go back to one with --to EVENTS.")


def _described(kept: KeptCheckpoint, metrics: Sequence[str]) -> dict[str, Any]:
    recent = part(archive.read(kept.path)["summary"], "window", "metrics", "observed")
    return {
        "events": kept.events,
        "time": datetime.fromtimestamp(kept.time, UTC).strftime("%Y-%m-%d %H:%M:%S"),
        "metric": metrics[-1],
        "recent": recent.get(metrics[-1]),
        "metrics": {name: recent.get(name) for name in metrics},
    }
