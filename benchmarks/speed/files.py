"""Whole processes on files: unflip with its defaults, its last release, Vowpal Wabbit and River."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.speed import data
from benchmarks.speed.timing import Measure, Race, in_turn, print_races, process, released, unflip

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet"]
VW_TEXT, VW_CACHE, VW_OAA = "VW, text", "VW, cache", "VW, `--oaa`"
RELEASE, LABELLED, UNEXPLAINED = "Release", "unflip, labelled log", "unflip, no reasons"
# Each with the events that it is timed on: River would take hours over them all.
RIVERS = {"River, linear": 100_000, "River, forest": 5000, "River, softmax": 20_000}


class Work(NamedTuple):
    name: str
    make: Callable[[int], Iterator[pl.DataFrame]]
    events: float
    suffix: str
    peers: tuple[str, ...]


WORKS = (
    Work("CSV", data.dense, 3e6, ".csv", (VW_TEXT, RELEASE, "River, linear")),
    Work("Parquet", data.dense, 3e6, ".parquet", (VW_CACHE, RELEASE)),
    Work("JSON Lines", data.dense, 1e6, ".jsonl", ("River, linear",)),
    Work("Click log", data.clicks, 2e6, ".csv", (VW_TEXT, RELEASE)),
    Work("Text", data.texts, 1e6, ".csv", (VW_TEXT, RELEASE)),
    Work("Ids, late labels, predictions", data.dense, 1e6, ".csv", (LABELLED,)),
    Work("Reasons", data.dense, 1e5, ".csv", (UNEXPLAINED,)),
    Work("Curved", data.curved, 1e6, ".csv", (VW_TEXT, "River, forest")),
    Work("Ten classes", data.classes, 1e6, ".csv", (VW_OAA, "River, softmax")),
)


def vw(work: Work, events: int, stem: Path, peer: str) -> Callable[[], Measure]:
    """Its accuracy, and its cache, come from a run that is not timed."""
    truth = data.write(work.make(events), stem, ".vw")
    text, predictions = stem.with_suffix(".vw"), stem.with_suffix(".scores")
    cache = ["--cache_file", stem.with_suffix(".cache")] if peer == VW_CACHE else []
    classes = ["--oaa", data.CLASSES] if peer == VW_OAA else []
    # Without -d, VW skips its cache and learns nothing.
    command = *VW, "--loss_function", "logistic", *classes, "-d", text, *cache
    process(*command, "-p", predictions)
    found = pl.read_csv(predictions, has_header=False, schema={"score": pl.Float64})["score"]
    accuracy = float(np.mean((found - 1 if classes else found > 0).to_numpy() == truth))
    return lambda: process(*command)._replace(accuracy=accuracy)


def river(work: Work, events: int, stem: Path, peer: str) -> Callable[[], Measure]:
    data.write(work.make(events), stem, work.suffix)
    command = sys.executable, "-m", "benchmarks.speed.river_replay", stem.with_suffix(work.suffix)
    return partial(process, *command, peer.split()[-1], accuracy=float)


def taken_apart(log: Path) -> list:
    """The arguments for the same log with ids, its labels in a second file, and predictions."""
    frame, folder = pl.read_csv(log).with_row_index("id", 1), log.parent
    frame.drop("label").write_csv(folder / "events.csv")
    late = pl.col("id") + np.random.default_rng(0).integers(0, 5000, len(frame))
    frame.sort(late).select("id", "label").write_csv(folder / "labels.csv")
    return [folder / "events.csv", "--labels", folder / "labels.csv", "--predictions", folder / "p"]


def races(work: Work, folder: Path, scale: float, repeats: int) -> Iterator[Race]:
    events, log = int(work.events * scale), folder / f"log{work.suffix}"
    counts = {peer: RIVERS.get(peer, events) for peer in work.peers}
    data.write(work.make(events), log, work.suffix)
    own = {
        "unflip": partial(unflip, "replay", *(taken_apart(log) if LABELLED in counts else [log]))
    }
    own[LABELLED] = partial(unflip, "replay", log)
    if UNEXPLAINED in counts:
        own[UNEXPLAINED] = partial(own[LABELLED], "--predictions", folder / "p")
        own["unflip"] = partial(own[UNEXPLAINED], "--explain", 3)
    if environment := released():
        own[RELEASE] = partial(unflip, "replay", log, env=environment)
    contenders = {name: own[name] for name in ("unflip", *counts) if name in own}
    for run in contenders.values():
        run("--max-events", 50_000)  # compiles
    for peer in counts.keys() - {RELEASE, LABELLED, UNEXPLAINED}:
        prepare = river if peer in RIVERS else vw
        contenders[peer] = prepare(work, counts[peer], folder / "peer", peer)
    found = in_turn(contenders, repeats)
    for peer in filter(found.get, work.peers):
        yield work.name, peer, found["unflip"], events, found[peer], counts[peer]


def run(folder: Path, scale: float, repeats: int, names: str = "") -> None:
    found = []
    for work in WORKS:
        if not names or work.name.split(",")[0] in names.split(","):
            with tempfile.TemporaryDirectory(dir=folder) as own:  # so that the files stay in memory
                found += races(work, Path(own), scale, repeats)
    print_races(found)
