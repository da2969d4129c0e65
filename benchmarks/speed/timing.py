"""Contenders timed in turn, so that a noisy machine slows them alike."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

UNFLIP = [sys.executable, "-m", "unflip"]
# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
took, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(f"{took} {peak}")
"""


class Measure(NamedTuple):
    seconds: float
    mebibytes: float | None = None
    accuracy: float | None = None


# The work, the peer, and each side's measure and events.
Race = tuple[str, str, Measure, int, Measure, int]


def read_into_cache(path: Path) -> None:
    """Or whichever input the system has dropped from memory would time the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def process(*command, accuracy: Callable[[str], float] | None = None, **options) -> Measure:
    """A whole process, from its start to its end. `accuracy` reads what it printed."""
    for argument in command:
        if isinstance(argument, Path) and argument.is_file():
            read_into_cache(argument)
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, figures.name, *map(str, command)]
        done = subprocess.run(launch, capture_output=True, text=True, check=False, **options)
        if done.returncode:
            raise SystemExit(done.stderr)
        seconds, kibibytes = map(float, figures.read().split())
    return Measure(seconds, kibibytes / 1024, accuracy and accuracy(done.stdout))


def unflip(*arguments, **options) -> Measure:
    return process(*UNFLIP, *arguments, "--json", accuracy=true_accuracy, **options)


def released() -> dict[str, str] | None:
    """The environment in which `UNFLIP` is the checkout that UNFLIP_RELEASE names."""
    if folder := os.environ.get("UNFLIP_RELEASE"):
        return {**os.environ, "PYTHONPATH": f"{folder}/stream:{folder}/connectors"}
    return None


def true_accuracy(summary: str) -> float:
    return json.loads(summary)["metrics"]["true"]["accuracy"]


def call(work: Callable[[], float]) -> Measure:
    """A function in this process, which returns its accuracy."""
    began = time.perf_counter()
    accuracy = work()
    return Measure(time.perf_counter() - began, None, accuracy)


def in_turn(contenders: dict[str, Callable[[], Measure]], repeats: int) -> dict[str, Measure]:
    """The median of each."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    return {
        name: Measure(
            *(
                None if None in runs else median(runs)
                for runs in zip(*(r[name] for r in rounds), strict=True)
            )
        )
        for name in contenders
    }


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    header = list(header)
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def print_races(races: Iterable[Race]) -> None:
    def side(measure: Measure, events: int) -> list[str]:
        memory = f"{measure.mebibytes:.0f}" if measure.mebibytes else "–"
        accuracy = "–" if measure.accuracy is None else f"{measure.accuracy:.3f}"
        return [f"{events / measure.seconds:,.0f}", memory, accuracy]

    rows = []
    for work, peer, ours, our_events, theirs, their_events in races:
        ratio = (our_events / ours.seconds) / (their_events / theirs.seconds)
        sides = *side(ours, our_events), peer, *side(theirs, their_events)
        rows.append([work, *sides, f"**{ratio:.2f}**"])
    columns = ["events/s", "MiB", "accuracy"]
    print_table(["Work", *columns, "Peer", *columns, "Ratio"], rows)
