"""python -m benchmarks.multilabel DATA_DIR [--parts PART ...]"""

import argparse
import itertools
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.multilabel import learners, streams
from benchmarks.multilabel.data import AS_GIVEN, NOISES, as_dicts, split
from benchmarks.multilabel.footprint import stream_delicious
from unflip import MiniBatchNMLD, MultiLabelClassifier
from unflip.tasks.label_sets import SuspectTags, find_suspects

CORE_SETS = ("medical", "enron", "scene", "yeast")
OTHER_SETS = ("emotions", "slashdot", "corel5k", "20ng", "tmc2007_500")
LEARNERS = {
    "NMLD": learners.batch,
    "MiniBatchNMLD": learners.one_pass,
    "Ridge": learners.ridge,
    "River": learners.river,
}
METRICS = ("average_precision", "ranking_loss", "one_error", "coverage", "micro_f1")
ABLATIONS = {
    "Defaults: entry and label norms": (learners.batch, {}),
    "No noise matrix": (learners.batch, {"sparse": 0, "grouped": 0}),
    "Entry norm alone, 1.5": (learners.batch, {"sparse": 1.5, "grouped": 0}),
    "Label norm alone, 0.8": (learners.batch, {"sparse": 0, "grouped": 0.8}),
    "Frobenius norm alone, 0.8": (learners.batch, {"sparse": 0, "grouped": 0, "frobenius": 0.8}),
    "Defaults, grouped by instance": (learners.batch, {"groups": "instance"}),
    "Defaults and Frobenius norm, 0.1": (learners.batch, {"frobenius": 0.1}),
    "Defaults and kernel term, 1": (learners.batch, {"kernel": 1.0}),
    "Defaults and kernel term, 4": (learners.batch, {"kernel": 4.0}),
    "Defaults without lasso, ridge 3": (learners.batch, {"lasso": 0, "ridge": 3.0}),
    "One pass": (learners.one_pass, {}),
    "One pass, wide model": (learners.one_pass, {"narrow_limit": 0}),
}
REAL_NOISE_SEEDS = 5
EVENTS_ONE_BY_ONE = 2000


def print_row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def figures(values) -> str:
    return " ".join(f"{value:.3f}".removeprefix("0") for value in values)


def run_learners(options, name: str, noise: str, seeds: int, rows: int | None):
    """For each seed: the split, and each learner's predictions on it."""
    splits = [split(options.data, name, noise, seed, rows) for seed in range(seeds)]
    return [(data, [learn(data) for learn in LEARNERS.values()]) for data in splits]


def mean_metrics(runs) -> np.ndarray:
    """By learner and metric."""
    measured = [[learners.measure(scored, data) for scored in run] for data, run in runs]
    return np.mean([[[one[m] for m in METRICS] for one in run] for run in measured], axis=0)


def compare(options, title: str, sets, seeds: int) -> None:
    print_header(f"{title}: {', '.join(METRICS)}", "Set", "Noise", *LEARNERS)
    table = []
    for name, noise in itertools.product(sets, NOISES):
        table.append(mean_metrics(run_learners(options, name, noise, seeds, options.rows)))
        print_row(name, noise, *map(figures, table[-1]))
    print_row("Mean", "", *map(figures, np.mean(table, axis=0)))


def core(options) -> None:
    compare(options, "Core sets", CORE_SETS, options.seeds)


def others(options) -> None:
    compare(options, "Other sets", OTHER_SETS, seeds=1)


def default(options) -> None:
    noises = *NOISES, streams.UNEVEN
    print_header("Average precision over the stream: NMLD, the default", "Set", *noises)
    for name in (*CORE_SETS, "emotions"):
        cells = [
            [
                np.mean(
                    [streams.precision(kind(), options.data, name, noise, it) for it in range(3)]
                )
                for kind in (MiniBatchNMLD, MultiLabelClassifier)
            ]
            for noise in noises
        ]
        print_row(name, *map(figures, cells))


def real(options) -> None:
    """Two of this set's labels are always given together, so their scores tie."""
    print_header(f"mirflickr_5k: {', '.join(METRICS)}", "Ties", *LEARNERS)
    runs = run_learners(options, "mirflickr_5k", AS_GIVEN, REAL_NOISE_SEEDS, None)
    print_row("Count as errors", *map(figures, mean_metrics(runs)))
    untied = [(data, list(map(learners.ties_broken, run))) for data, run in runs]
    print_row("Broken at random", *map(figures, mean_metrics(untied)))


def ablation(options) -> None:
    print_header("Mean average precision on the core sets", "Variant", *NOISES, "All")
    splits = [
        [split(options.data, s, noise, 0, options.rows) for s in CORE_SETS] for noise in NOISES
    ]
    for title, (learner, settings) in ABLATIONS.items():
        runs = [
            [learners.measure(learner(data, **settings), data) for data in row] for row in splits
        ]
        means = [np.mean([run["average_precision"] for run in row]) for row in runs]
        print_row(title, *figures([*means, np.mean(means)]).split())


def suspects(options) -> None:
    title = "Suspects: precision, precision of the strongest tenth, recall"
    print_header(title, "Set", *NOISES, "Share of clean entries listed")
    for name in (*CORE_SETS, "corel5k", "tmc2007_500"):
        splits = [split(options.data, name, n, 0, options.rows) for n in (*NOISES, AS_GIVEN)]
        *noisy, clean = splits
        listed = len(list_suspects(clean)[0]) / clean.seen.size
        print_row(name, *(figures(judge_suspects(data)) for data in noisy), f"{listed:.2%}")


def list_suspects(data) -> SuspectTags:
    model, rows = MiniBatchNMLD(), len(data.seen)
    batch = model.encoder.encode_frame(data.features, learn=True)
    tags = model.tags.encode_frame(data.seen)
    _, finished = model.learner.process(batch, tags, np.ones(rows, np.bool_), np.arange(rows))
    return find_suspects([*finished, model.learner.pending()])


def judge_suspects(data) -> tuple[float, float, float]:
    """A suspect is right if its entry was flipped or off by over 1, and its correction is true."""
    events, labels, _, corrections, noise, _ = list_suspects(data)
    wrong = (np.abs(data.seen - data.true) > 1) | ((data.seen > 0) != (data.true > 0))
    right = wrong[events, labels] & (corrections == (data.true[events, labels] > 0))
    strongest = np.argsort(-noise)[: len(noise) // 10]
    return right.mean(), right[strongest].mean(), right.sum() / wrong.sum()


def speed(options) -> None:
    print_header("Events learned per CPU second, over River's", "Set", "learn_many", "learn_one")
    for name in "yeast", "tmc2007_500":
        data = split(options.data, name, NOISES[0], 0, None)
        first = data.features[:EVENTS_ONE_BY_ONE], data.seen[:EVENTS_ONE_BY_ONE] > 0
        events = list(zip(*map(as_dicts, first), strict=True))
        learners.one_pass(data)  # compiles the loops
        many, one = np.median([speed_ratios(data, events) for _ in range(3)], axis=0)
        print_row(name, f"{many:.0f}×", f"{one:.1f}×")


def speed_ratios(data, events) -> tuple[float, float]:
    river = seconds_per_event(learners.river_model(data), events)
    start = time.process_time()
    MiniBatchNMLD().learn_many(data.features, data.seen)
    many = (time.process_time() - start) / len(data.seen)
    return river / many, river / seconds_per_event(MiniBatchNMLD(), events)


def seconds_per_event(model, events) -> float:
    start = time.process_time()
    for x, y in events:
        model.learn_one(x, y)
    return (time.process_time() - start) / len(events)


def memory(options) -> None:
    print_header("delicious, scored, learned and monitored", "Labels", "Average precision", "Peak")
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
        print_row(*fresh_process.submit(stream_delicious, options.data).result())


def main() -> None:
    parts = {
        part.__name__: part
        for part in (default, core, real, others, ablation, suspects, speed, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds multilabel/")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=2, help="splits of each core set")
    parser.add_argument("--rows", type=int, default=3000, help="the most rows used of a set")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
