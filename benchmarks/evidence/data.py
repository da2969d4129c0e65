"""Logs with real label noise. Each row has features, `label` or `votes`, and `true_label`."""

import gzip
import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.binary.data import shuffle
from benchmarks.classes.data import REAL, Row, shuffled

REAL_NOISE = "youtube_weak_all", "medical_cause", "spambase by rule", *REAL, "mirflickr_5k"


class Log(NamedTuple):
    rows: list[Row]
    options: dict[str, Any]


def _in_any_order(rows: list[Row]) -> list[Row]:
    return [rows[at] for at in shuffle(len(rows), 0)]


def tagged(folder: Path, name: str, most: int | None = None) -> Log:
    with gzip.open(folder / "multilabel" / f"{name}.jsonl.gz") as lines:
        events = map(json.loads, _in_any_order(list(lines))[:most])
    rows = [
        {"x": it["x"], "label": it["y"], "true_label": it.get("y_true", it["y"])} for it in events
    ]
    return Log(rows, {"task": "multilabel"})


def _spambase_by_rule(folder: Path) -> Any:
    """Labelled by the best tree of depth 2."""
    mail = pd.read_csv(folder / "binary/spambase.csv.gz")
    has_dollars = mail["charDollar"] > 0.0555
    rule = (has_dollars & (mail["hp"] <= 0.4)) | (~has_dollars & (mail["remove"] > 0.055))
    return mail.assign(label=1 * rule, true_label=1 * (mail["label"] > 0))


def real_noise(folder: Path, name: str) -> Log:
    """Events on which no rule fired are left out, as estimates are about labelled events."""
    if name in REAL:
        rows = [row for row in shuffled(folder, name, 0) if row.get("votes") != {}]
        return Log(rows, {"votes": "votes"} if "votes" in rows[0] else {"task": "multiclass"})
    if name == "mirflickr_5k":
        return tagged(folder, name)
    is_made = name == "spambase by rule"
    frame = (
        _spambase_by_rule(folder) if is_made else pd.read_csv(folder / f"realnoise/{name}.csv.gz")
    )
    return Log(_in_any_order(frame.to_dict("records")), {"task": "binary"})
