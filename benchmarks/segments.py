"""Figures of docs/segments.md: `python -m benchmarks.segments planted|intervals|steady|cost`."""

import contextlib
import io
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.speed.data import clicks
from tests.evaluation.streams import KINDS
from tests.evaluation.test_search import looks, payments, planted
from tests.evaluation.test_segments import coverage
from unflip import Engine
from unflip.cli import main
from unflip.evaluation.search import SegmentSearch
from unflip.evaluation.shifts import ShiftMonitor

SEEDS = range(20)


def planted_segments() -> None:
    for kind in KINDS:
        first = false = 0
        for seed in SEEDS:
            [found] = looks(*planted(kind, seed))
            first += bool(found) and found[0]["field"] == ("n0" if seed % 2 else "c0")
            false += any(looks(*planted(kind, seed, factor=1), audits=0.1, every=1000))
        print(f"{kind}: named first in {first}, and with none planted named in {false}", flush=True)


def intervals() -> None:
    for kind in KINDS:
        quality, errors = np.mean(list(coverage(kind, range(40))), axis=0)
        print(f"{kind}: quality {quality:.0%}, label errors {errors:.0%}", flush=True)


def steady() -> None:
    engine = Engine()
    for seed in range(10):
        engine.process(payments(100_000, seed))
    print("shifts in a steady million:", engine.summary()["shifts"])


def _replay_seconds(log: Path) -> tuple[float, float]:
    began = time.perf_counter(), time.process_time()
    command = patch.object(sys, "argv", ["unflip", "replay", str(log), "--json"])
    with command, contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main()
    return time.perf_counter() - began[0], time.process_time() - began[1]


def cost() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "clicks.csv")
        pl.concat(clicks(1_000_000)).write_csv(log)
        _replay_seconds(log)
        ratios = []
        for _ in range(7):
            with_search = _replay_seconds(log)
            with patch.object(SegmentSearch, "add"), patch.object(ShiftMonitor, "add"):
                without = _replay_seconds(log)
            ratios.append(np.divide(without, with_search))
            print(np.round([with_search, without], 2).tolist(), flush=True)
    wall, cpu = (1 - statistics.median(it) for it in zip(*ratios, strict=True))
    print(f"throughput lost: {wall:.1%} by the clock, {cpu:.1%} by CPU time")


if __name__ == "__main__":
    {"planted": planted_segments, "intervals": intervals, "steady": steady, "cost": cost}[
        sys.argv[1]
    ]()
