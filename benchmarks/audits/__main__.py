"""How true the estimates are, and how good the model, with no audits, random ones and chosen ones.

python -m benchmarks.audits DATA_FOLDER [--seeds 40] [--sets youtube medical ...]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.audits.data import SETS
from benchmarks.binary.running import print_table
from unflip.engine.job import Job
from unflip.features.frames import frame_records
from unflip.options.settings import Settings
from unflip_records.blocks import Block

DESIGNS = ("none", "random", "chosen")
COVERED = ("accuracy", "precision", "recall")
HEADER = (
    *("Set", "Audits", "Count", "True accuracy", "Error", "Width"),
    *(f"Held: {name}" for name in (*COVERED, "AUC", "window's accuracy")),
    *("Rates contradicted", "Rate alarms"),
)


def replay(frame: Any, design: str, rate: float, seed: int) -> Any:
    options: dict[str, Any] = {"seed": seed}
    if design == "random":
        is_drawn = np.random.default_rng([seed, 2]).random(len(frame)) < rate
        frame = frame.assign(audit_label=frame["true_label"].where(is_drawn))
    elif design == "chosen":
        options["simulate_audits"] = rate
    job = Job(Settings.of(options))
    job.process(Block(frame_records(frame), "frame", {"row": np.arange(len(frame))}, str, {}))
    job.finish_pass()
    return job.summary(solve=False)


def measured(summary: Any) -> list[float]:
    def is_held(part: Any, name: str) -> bool:
        low, high = part["intervals"][name] or (np.nan, np.nan)
        return bool(low <= part["metrics"]["true"][name] <= high)

    true, estimated = (summary["metrics"][basis]["accuracy"] for basis in ("true", "estimated"))
    low, high = summary["intervals"]["accuracy"]
    return [
        *(summary["audits"]["used"], true, abs(estimated - true), high - low),
        *(is_held(summary, name) for name in (*COVERED, "auc")),
        is_held(summary["window"], "accuracy"),
        summary["audits"]["assumption"] == "contradicted",
        any(alarm["signal"] != "quality" for alarm in summary["drift"]["alarms"]),
    ]


def row(folder: Path, name: str, design: str, seeds: int) -> list[Any]:
    frame, rate = SETS[name]
    runs = [measured(replay(frame(folder, seed), design, rate, seed)) for seed in range(seeds)]
    count, *means = np.mean(runs, axis=0)[:4].tolist()
    return [name, design, round(count), *means, *np.sum(runs, axis=0)[4:].astype(int).tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--sets", nargs="+", default=[""], help="the beginnings of their names")
    given = parser.parse_args()
    names = [name for name in SETS if name.startswith(tuple(given.sets))]
    rows = (row(given.folder, name, design, given.seeds) for name in names for design in DESIGNS)
    print_table(f"Means, and counts of runs, over {given.seeds} seeds", HEADER, rows, digits=3)


if __name__ == "__main__":
    main()
