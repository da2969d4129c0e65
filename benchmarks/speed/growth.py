"""How time and memory grow with events, non-zeros and distinct features."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.delays import payments, write_logs
from benchmarks.speed import data
from benchmarks.speed.files import taken_apart
from benchmarks.speed.timing import UNFLIP, in_turn, print_table, process, unflip

DAILY = 5000  # payments


def distinct_names(events: int, path: Path) -> None:
    """Every event has a feature name and a category of its own."""
    numbers = pl.DataFrame({"n": np.arange(events)})
    line = pl.format('{{"f{}":1,"user":"u{}","label":{}}}', "n", "n", pl.col("n") % 2)
    numbers.select(line).write_csv(path, include_header=False, quote_style="never")


def stateful(folder: Path, events: int) -> dict[str, partial]:
    """The jobs that remember most."""
    folder.mkdir()
    data.write(data.curved(events, 10), folder / "curved", ".csv")
    crowd = "--classes", 5, "--labellers", 1000, "--features", 10, "--events", events
    process(*UNFLIP, "simulate", folder / "votes.jsonl", *crowd)
    reports = write_logs(folder, payments(0, "log-normal", events // DAILY, DAILY), events // DAILY)
    return {
        "Payments that wait 30 days": partial(
            process, *UNFLIP, *reports, "--label-buffer", 40 * DAILY
        ),
        "The forest at work": partial(unflip, "replay", folder / "curved.csv"),
        "The same with late labels": partial(unflip, "replay", *taken_apart(folder / "curved.csv")),
        "Votes of 1,000 labellers": partial(
            unflip, "replay", folder / "votes.jsonl", "--labeller", "labeller"
        ),
    }


def run(folder: Path, scale: float, repeats: int) -> None:
    million, runs = int(1e6 * scale), {}
    data.write(data.dense(10 * million), folder / "long", ".csv", ".parquet")
    for suffix in ("csv", "parquet"):
        for count in (million, 3 * million, 10 * million):
            runs[f"Replay, {suffix}", count] = partial(
                unflip, "replay", folder / f"long.{suffix}", "--max-events", count
            )
    states = (folder / f"state{number}" for number in range(1000))
    for count in (million, 10 * million):
        live = "run", folder / "long.csv", "--listen", "127.0.0.1:0", "--max-events", count
        runs["Run, csv, with checkpoints and HTTP", count] = lambda live=live: unflip(
            *live, "--state", next(states)
        )
    for fields, values in ((10, 1000), (20, 1000), (40, 1000), (20, 100_000)):
        stem = folder / f"clicks-{fields}-{values}"
        data.write(data.clicks(2 * million, fields, values), stem, ".csv")
        runs[f"{fields} categories of up to {values:,} values", 2 * million] = partial(
            unflip, "replay", stem.with_suffix(".csv")
        )
    distinct_names(2 * million, folder / "names.jsonl")
    for count in (million // 2, million, 2 * million):
        replay = "replay", folder / "names.jsonl", "--categorical", "user", "--max-events", count
        runs["A new name and category in each event", count] = partial(process, *UNFLIP, *replay)
    for count in (million // 2, 5 * million):
        runs |= {(work, count): it for work, it in stateful(folder / str(count), count).items()}
    for (_, count), work in runs.items():
        if count == million // 2:
            work()  # compiles, which takes memory too
    found = in_turn(runs, 1)  # peak memory hardly varies, and the ratios are in the other parts
    rows = (
        [work, f"{count:,}", f"{it.seconds:.2f}", f"{it.mebibytes:.0f}"]
        for (work, count), it in found.items()
    )
    print_table(["Work", "Events", "Seconds", "Peak MiB"], rows)
