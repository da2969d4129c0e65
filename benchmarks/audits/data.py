"""Logs with real or made label noise, each with its true labels."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.binary.data import flipped, shuffle


class NoisySet(NamedTuple):
    frame: Callable[[Path, int], Any]  # from the data folder and a seed
    audit_rate: float


@cache
def _read(path: Path) -> Any:
    if not path.exists():
        raise SystemExit(f"{path} is missing. See docs/monitoring.md.")
    return pd.read_csv(path)


def _shuffled(frame: Any, seed: int) -> Any:
    return frame.iloc[shuffle(len(frame), seed)].reset_index(drop=True)


def _real(name: str) -> Callable[[Path, int], Any]:
    return lambda folder, seed: _shuffled(_read(folder / f"realnoise/{name}.csv.gz"), seed)


def _spambase(folder: Path, seed: int) -> Any:
    """Labelled by the best tree of depth 2."""
    mail = _read(folder / "binary/spambase.csv.gz")
    has_dollars = mail["charDollar"] > 0.0555
    rule = (has_dollars & (mail["hp"] <= 0.4)) | (~has_dollars & (mail["remove"] > 0.055))
    return _shuffled(mail.assign(label=1 * rule, true_label=1 * (mail["label"] > 0)), seed)


def _elec2(folder: Path, seed: int) -> Any:
    prices = _read(folder / "streams/elec2.csv.gz")
    true = prices["label"].to_numpy() > 0
    return prices.assign(label=1 * flipped(true, (0.3, 0.1), seed), true_label=1 * true)


SETS = {
    "youtube_weak_all": NoisySet(_real("youtube_weak_all"), 0.1),
    "medical_cause": NoisySet(_real("medical_cause"), 0.1),
    "spambase by rule": NoisySet(_spambase, 0.05),
    "elec2, rates 0.3 and 0.1": NoisySet(_elec2, 0.05),
}
