"""Whole processes on files: unflip with its defaults, Vowpal Wabbit and River."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.speed import data
from benchmarks.speed.timing import Measure, Race, in_turn, print_races, process, unflip

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]
VW_TEXT, VW_CACHE, RIVER = "VW, text", "VW, cache", "River"
RIVER_SHARE = 0.06  # of the events: River would take minutes over them all


class Work(NamedTuple):
    name: str
    make: Callable[[int], Iterator[pl.DataFrame]]
    events: float
    suffix: str
    aims: dict[str, float]  # the ratio to each peer


WORKS = (
    Work("CSV", data.dense, 5e6, ".csv", {VW_TEXT: 1.5, RIVER: 40}),
    Work("Parquet", data.dense, 5e6, ".parquet", {VW_CACHE: 2}),
    Work("JSON Lines", data.dense, 5e6, ".jsonl", {RIVER: 15}),
    Work("Click log", data.clicks, 2e6, ".csv", {VW_TEXT: 1}),
)


def vw(work: Work, events: int, stem: Path, *, is_cached: bool) -> Callable[[], Measure]:
    """Its accuracy, and its cache, come from a run that is not timed."""
    truth = data.write(work.make(events), stem, ".vw")
    text, predictions = stem.with_suffix(".vw"), stem.with_suffix(".scores")
    cache = ["--cache_file", stem.with_suffix(".cache")] if is_cached else []
    command = *VW, "-d", text, *cache  # without -d, VW skips its cache and learns nothing
    process(*command, "-p", predictions)
    scores = pl.read_csv(predictions, has_header=False, schema={"score": pl.Float64})["score"]
    accuracy = float(np.mean((scores.to_numpy() > 0) == truth))
    return lambda: process(*command)._replace(accuracy=accuracy)


def river(work: Work, events: int, stem: Path) -> Callable[[], Measure]:
    data.write(work.make(events), stem, work.suffix)
    command = sys.executable, "-m", "benchmarks.speed.river_replay", stem.with_suffix(work.suffix)
    return partial(process, *command, accuracy=float)


def races(work: Work, folder: Path, scale: float, repeats: int) -> Iterator[Race]:
    events, log = int(work.events * scale), folder / f"log{work.suffix}"
    counts = {peer: int(events * RIVER_SHARE) if peer == RIVER else events for peer in work.aims}
    data.write(work.make(events), log, work.suffix)
    unflip("replay", log, "--max-events", 50_000)  # compiles
    contenders = {"unflip": partial(unflip, "replay", log)}
    for peer, count in counts.items():
        prepare = river if peer == RIVER else partial(vw, is_cached=peer == VW_CACHE)
        contenders[peer] = prepare(work, count, folder / "peer")
    found = in_turn(contenders, repeats)
    for peer, aim in work.aims.items():
        yield work.name, peer, found["unflip"], events, found[peer], counts[peer], aim


def run(folder: Path, scale: float, repeats: int) -> None:
    found = []
    for work in WORKS:
        with tempfile.TemporaryDirectory(dir=folder) as own:  # so that the files stay in memory
            found += races(work, Path(own), scale, repeats)
    print_races(found)
