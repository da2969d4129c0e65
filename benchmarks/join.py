"""The join's speed and memory: `python -m benchmarks.join [speed|memory]`.

Times are those of whole processes. The trees are off, so that their refits do not hide the join.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from benchmarks.speed.data import dense
from benchmarks.speed.timing import UNFLIP, print_table, process

LAG = 5000  # events between one and its label, on average


def write_logs(folder: Path, events: int) -> None:
    """One log that has its labels, and the same as events and shuffled late labels."""
    frame = pl.concat(dense(events)).drop("true_label")
    frame.write_csv(folder / "labelled.csv")
    at = 1_764_547_200 + np.arange(events)
    frame = frame.with_columns(id=np.arange(1, events + 1), at=at)
    frame.drop("label", "at").write_csv(folder / "events.csv")
    frame.drop("label").write_csv(folder / "timed_events.csv")
    lags = np.random.default_rng(0).integers(0, 2 * LAG, events)
    labels = frame.select("id", "label", at=at + lags).sort("at")
    labels.drop("at").write_csv(folder / "labels.csv")
    labels.write_csv(folder / "timed_labels.csv")


def seconds_of(*arguments) -> float:
    return process(*UNFLIP, "replay", *arguments, "--trees", "off").seconds


def speed(folder: Path, events: int, repeats: int) -> None:
    write_logs(folder, events)
    apart = folder / "events.csv", "--labels", folder / "labels.csv"
    timed = folder / "timed_events.csv", "--labels", folder / "timed_labels.csv"
    jobs = {
        "The labelled log": (folder / "labelled.csv",),
        "`--delay 5000`": (folder / "labelled.csv", "--delay", LAG),
        "`--labels`": apart,
        "`--labels --time`": (*timed, "--time", "at", "--max-wait", "7d"),
        "`--labels --predictions`": (*apart, "--predictions", folder / "predictions.jsonl"),
    }
    for arguments in jobs.values():  # compiles
        seconds_of(*arguments, "--max-events", 30_000)
    rounds = [[seconds_of(*it) for it in jobs.values()] for _ in range(repeats)]
    seconds = list(map(median, zip(*rounds, strict=True)))
    rows = [
        (name, f"{took:.2f}", f"{events / took:,.0f}", f"{took / seconds[0]:.2f}")
        for name, took in zip(jobs, seconds, strict=True)
    ]
    print_table(["Replay", "Seconds", "Events a second", "× the labelled log"], rows)


def memory(folder: Path, events: int) -> None:
    """All events wait, and are checkpointed. A resumed run then joins every tenth."""
    log, state = folder / "log", folder / "state"
    log.mkdir()
    first = 1
    for number, frame in enumerate(dense(events)):
        frame = frame.with_columns(id=np.arange(first, first + len(frame))).drop("true_label")
        frame.drop("label").write_parquet(log / f"a{number:04}.parquet", row_group_size=16_384)
        frame.select("id", "label")[::10].write_csv(log / f"b{number:04}.csv")
        first += len(frame)
    options = "--state", state, "--listen", "off", "--label-buffer", events, "--json"
    options += "--checkpoint-seconds", 3600, "--task", "binary", "--max-wait", "7d"
    labels, rows = folder / "labels.csv", []
    labels.write_text("id,label\n")
    files = sorted(log.glob("a*"))
    for work in "Hold them", "Resume, and join a tenth":
        figures = {}
        command = *UNFLIP, "run", *map(str, files), "--labels", labels, *options
        took = process(*command, accuracy=lambda text, to=figures: to.update(json.loads(text)))
        size = (state / "checkpoint").stat().st_size
        waiting = figures["late_labels"]["waiting_events"]
        held = figures["label_buffer"]["bytes"] / waiting
        cells = f"{took.mebibytes:,.0f}", f"{size / 2**20:,.0f}", f"{took.seconds:.1f}"
        rows.append((work, f"{waiting:,}", f"{held:.0f}", *cells))
        with labels.open("ab") as file:
            for path in sorted(log.glob("b*")):
                file.write(path.read_bytes().partition(b"\n")[2])
    columns = "Waiting", "Bytes each", "Peak MiB", "Checkpoint MiB", "Seconds"
    print_table(["Run", *columns], rows)
    print_checkpoint_time(state, folder / "copy")


def print_checkpoint_time(state: Path, copy: Path) -> None:
    from unflip.checkpoint import archive

    saved = archive.read(state / "checkpoint")
    began, cpu = time.perf_counter(), time.process_time()
    archive.write(copy, saved)
    took, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"Writing that checkpoint takes {took:.1f} s, of which {cpu:.1f} are CPU time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "memory"])
    parser.add_argument("--events", type=int, help="2 million for speed, and 5 for memory")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.part != "memory":
            speed(Path(folder), given.events or 2_000_000, given.repeats)
        if given.part != "speed":
            memory(Path(folder), given.events or 5_000_000)


if __name__ == "__main__":
    main()
