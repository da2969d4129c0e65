"""`unflip inspect`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from unflip.checkpoint.folder import read_saved
from unflip.cli.console import start_reporting
from unflip.display.terminal import facts_of, show, show_summary, table_of
from unflip.engine.job import Job
from unflip.engine.loading import model_in
from unflip.monitors.model import ModelFigures
from unflip.options.declaring import mention, shown

_INTERNAL = ("fingerprint", "checksum", "file_checksums", "done_checksums", "format")


def show_model(path: Path, top: int, *, as_json: bool) -> None:
    start_reporting()
    saved = read_saved(path)
    job = model_in(saved)
    positions = [
        {
            "source": addresses,
            **{key: value for key, value in position.items() if key not in _INTERNAL},
        }
        for addresses, position in zip(saved["sources"], saved["positions"], strict=True)
    ]
    heaviest, figures = _heaviest(job, top), job.task.monitors.get("model")
    strongest = figures.strongest(top) if isinstance(figures, ModelFigures) else None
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
            [("Settings", settings or "defaults"), *(("Position", _words(p)) for p in positions)]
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
    weights, labels = getattr(job.task.learner, "weights", lambda: None)(), job.task.target.names()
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


def _words(position: dict[str, Any]) -> str:
    rest = {key: value for key, value in position.items() if key not in ("source", "file")}
    source = position["source"][position.get("file", 0)]
    return f"{source}: next is " + ", ".join(f"{key} {value}" for key, value in rest.items())
