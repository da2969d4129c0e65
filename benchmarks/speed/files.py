"""Whole processes on files: unflip with its defaults, Vowpal Wabbit and River."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed import data
from benchmarks.speed.timing import Measure, in_turn, print_races, process, unflip

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]


def vw_accuracy(stem: Path, truth: np.ndarray) -> float:
    """From a run that is not timed, which also builds the cache."""
    predictions, cache = stem.with_suffix(".scores"), stem.with_suffix(".cache")
    process(*VW, "-d", stem.with_suffix(".vw"), "--cache_file", cache, "-p", predictions)
    scores = pl.read_csv(predictions, has_header=False, schema={"score": pl.Float64})["score"]
    return float(np.mean((scores.to_numpy() > 0) == truth))


def vw(accuracy: float, *arguments) -> Measure:
    return process(*VW, *arguments)._replace(accuracy=accuracy)


def river(path: Path) -> Measure:
    return process(sys.executable, "-m", "benchmarks.speed.river_replay", path, accuracy=float)


def run(folder: Path, scale: float, repeats: int) -> None:
    events, river_events, click_events = (int(n * scale) for n in (5e6, 3e5, 2e6))
    dense, few, clicks = folder / "dense", folder / "few", folder / "clicks"
    dense_accuracy = vw_accuracy(
        dense, data.write(data.dense(events), dense, ".csv", ".jsonl", ".parquet", ".vw")
    )
    click_accuracy = vw_accuracy(
        clicks, data.write(data.clicks(click_events), clicks, ".csv", ".vw")
    )
    data.write(data.dense(river_events), few, ".csv", ".jsonl", ".parquet")
    for suffix in (".csv", ".jsonl", ".parquet"):
        unflip("replay", few.with_suffix(suffix))  # compiles
    found = in_turn(
        {
            "csv": partial(unflip, "replay", dense.with_suffix(".csv")),
            "vw": partial(vw, dense_accuracy, "-d", dense.with_suffix(".vw")),
            "river csv": partial(river, few.with_suffix(".csv")),
            "parquet": partial(unflip, "replay", dense.with_suffix(".parquet")),
            "vw cache": partial(
                vw,
                dense_accuracy,
                "-d",
                str(dense.with_suffix(".vw")),
                "--cache_file",
                dense.with_suffix(".cache"),
            ),
            "jsonl": partial(unflip, "replay", dense.with_suffix(".jsonl")),
            "river jsonl": partial(river, few.with_suffix(".jsonl")),
            "clicks": partial(unflip, "replay", clicks.with_suffix(".csv")),
            "vw clicks": partial(vw, click_accuracy, "-d", clicks.with_suffix(".vw")),
        },
        repeats,
    )
    print_races(
        [
            ("CSV", "VW, text", found["csv"], events, found["vw"], events, 1.5),
            ("CSV", "River", found["csv"], events, found["river csv"], river_events, 40),
            ("Parquet", "VW, cache", found["parquet"], events, found["vw cache"], events, 2),
            ("JSON Lines", "River", found["jsonl"], events, found["river jsonl"], river_events, 15),
            (
                "Click log",
                "VW, text",
                found["clicks"],
                click_events,
                found["vw clicks"],
                click_events,
                1,
            ),
        ]
    )
