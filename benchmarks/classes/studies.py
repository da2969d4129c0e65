"""Each study prints Markdown tables."""

import json
import tempfile
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks.binary.running import print_table, with_mean
from benchmarks.classes import data, peers
from benchmarks.classes.data import SEEDS, Row, shuffled
from benchmarks.classes.running import Setup, command, replay, true_accuracy

_AUDITS = "--simulate-audits", 0.05


@cache
def _real(folder: Path, name: str, *options: object) -> list[Any]:
    return [replay(shuffled(folder, name, seed), seed, *options) for seed in SEEDS]


def _mean(summaries: list[Any], part: str, figure: str) -> float:
    return 100 * float(np.mean([it[part][figure] for it in summaries]))


def real(setup: Setup) -> None:
    table = []
    for name in data.WITH_FEATURES:
        rivals = peers.river_softmax, peers.river_bayes, peers.vowpal_wabbit
        scores = [setup.peer(it, name, partial(shuffled, setup.data, name)) for it in rivals]
        own = [true_accuracy(_real(setup.data, name, *options)) for options in ((), _AUDITS)]
        table.append([name, *scores, max(scores), *own])
    header = "Set", "River softmax", "River Bayes", "VW", "Best peer", "unflip", "5% audited"
    print_table("True accuracy of the predictions", header, with_mean(table))


def inferred(setup: Setup) -> None:
    table = {}
    for name in data.REAL:
        rivals = peers.majority_vote, peers.dawid_skene, peers.crowdlab
        scores = [setup.peer(it, name, partial(shuffled, setup.data, name)) for it in rivals]
        blind, audited = _real(setup.data, name), _real(setup.data, name, *_AUDITS)
        errors = [_mean(it, "inferred", "calibration_error") for it in (blind, audited)]
        table[name] = [name, *scores, _mean(blind, "inferred", "accuracy"), *errors]
    header = (
        "Set",
        "Majority",
        "Dawid-Skene",
        "CROWDLAB",
        "unflip",
        "Calibration error",
        "5% audited",
    )
    others = [name for name in data.REAL if name not in data.HEADLINE]
    for title, names in ("Inferred labels", data.HEADLINE), ("On the other sets", others):
        print_table(title, header, with_mean([table[name] for name in names]))


def injected(setup: Setup) -> None:
    table = []
    for spec in "sym:0", "sym:0.4", "pair:0.3":
        cases = [
            (*data.corrupted(shuffled(setup.data, name, seed), spec, seed), seed)
            for name in data.CLEAN
            for seed in SEEDS
        ]
        plain = [replay(rows, seed, "--learner", "plain") for rows, _, seed in cases]
        given = [replay(rows, seed, matrix=matrix) for rows, matrix, seed in cases]
        blind = [replay(rows, seed) for rows, _, seed in cases]
        table.append([spec, *map(true_accuracy, (plain, given, blind))])
    header = "Noise", "No correction", "Matrix given", "Matrix estimated"
    print_table("Injected noise", header, table)


def crowd(setup: Setup) -> None:
    table = []
    for name in data.CLEAN:
        cases = [data.by_crowd(shuffled(setup.data, name, seed), seed) for seed in SEEDS]
        plain = [replay(rows, seed, "--learner", "plain") for seed, rows in enumerate(cases)]
        blind = [replay(rows, seed) for seed, rows in enumerate(cases)]
        ranking = float(np.mean(list(map(_spearman, cases, blind))))
        table.append([name, true_accuracy(plain), true_accuracy(blind), ranking])
    header = "Set", "Majority vote", "unflip", "Spearman"
    print_table("A simulated crowd", header, with_mean(table), digits=2)


def _spearman(rows: list[Row], summary: Any) -> float:
    """Between the labellers' agreement with the others and their true accuracies."""
    true = [
        np.mean([row["votes"][name] == row["true_label"] for row in rows if name in row["votes"]])
        for name in summary["labellers"]
    ]
    return float(spearmanr(true, [it["agreement"] for it in summary["labellers"].values()])[0])


def trees(setup: Setup) -> None:
    table = []
    for spec in "sym:0", "pair:0.3":
        cases = [
            data.corrupted(shuffled(setup.data, "pendigits_classes", seed), spec, seed)[0]
            for seed in SEEDS
        ]
        own = [
            true_accuracy([replay(rows, seed, *options) for seed, rows in enumerate(cases)])
            for options in (("--trees", "off"), ())
        ]
        table.append([spec, setup.peer(peers.lightgbm, spec, cases.__getitem__), *own])
    print_table("pendigits_classes", ("Noise", "LightGBM", "No trees", "unflip"), table)


def speed(setup: Setup, events: int = 500_000) -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        small, log = Path(folder, "small.csv"), Path(folder, "log.csv")
        for path, count in (small, 1000), (log, events):
            command("simulate", path, "--classes", 10, "--features", 30, "--events", count)
        for forest in "off", "auto":
            command("replay", small, "--trees", forest, "--json")  # compiles
            began = time.perf_counter(), time.process_time()
            command("replay", log, "--trees", forest, "--json")
            taken = time.perf_counter() - began[0], time.process_time() - began[1]
            table.append([forest, *(f"{events / it:,.0f}" for it in taken)])
    header = "--trees", "Events a second", "Events a second of CPU time"
    print_table("Ten classes and 30 features, from CSV", header, table)


def memory(setup: Setup) -> None:
    """Every vote is by another labeller."""
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for labellers in 1000, 500_000, 1_000_000:
            log = Path(folder, f"{labellers}.jsonl")
            with log.open("w") as file:
                for at in range(labellers // 2):
                    votes = {f"w{2 * at + it}": f"c{at % 5}" for it in range(2)}
                    file.write(json.dumps({"x": at % 5, "votes": votes}) + "\n")
            options = "--votes", "votes", "--trees", "off", "--json"
            tracemalloc.start()
            summary = json.loads(command("replay", log, *options))
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            table.append([f"{labellers:,}", f"{summary['labeller_table']['tracked']:,}", peak])
    print_table("Memory", ("Labellers", "Tracked", "Peak of the heap, MB"), table[1:])
