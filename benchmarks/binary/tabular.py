"""The tabular suite: one pass in file order, with the rates unknown, judged on the true labels."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.binary import peers, streams
from benchmarks.binary.data import flipped, load
from benchmarks.binary.running import accuracy, prequential, print_table, with_mean
from unflip import AutoClassifier

SUITE = (
    *("adult", "bank", "coil2000", "credit", "eeg", "magic"),
    *("mammography", "pendigits", "phoneme", "shoppers", "telco", "weather"),
)
RATES = (streams.CLEAN, *streams.RATES)
SEEDS, SHORT = 3, 1000
# Each with its seeds: River's forest takes a hundred times as long as the others.
PEERS = {
    "LightGBM": (peers.lightgbm, SEEDS),
    "Vowpal Wabbit": (peers.vowpalwabbit, SEEDS),
    "River's adaptive random forest": (peers.river, 1),
}


@cache
def _run(folder: Path, name: str, rates: tuple[float, float], seed: int, trees: str) -> float:
    X, y, _ = load(folder, name).streamed(seed)
    model = AutoClassifier(trees=trees, seed=seed)
    return accuracy(prequential(model, X, flipped(y, rates, seed)).score > 0, y)


def _accuracies(folder: Path, trees: str) -> np.ndarray:
    """By set and rates."""
    runs = [
        [[_run(folder, name, rates, seed, trees) for seed in range(SEEDS)] for rates in RATES]
        for name in SUITE
    ]
    return np.mean(runs, axis=-1)


def by_set(folder: Path) -> None:
    auto, off = (_accuracies(folder, trees) for trees in ("auto", "off"))
    rows = [[name, *auto[at], auto[at].mean(), off[at].mean()] for at, name in enumerate(SUITE)]
    header = ["Set", "Clean", *map(str, RATES[1:]), "Mean", "Trees off"]
    print_table("Tabular suite", header, with_mean(rows))
    lead = auto - off
    name, rates = np.unravel_index(lead.argmin(), lead.shape)
    print(f"\nSmallest lead over trees off: {lead.min():+.1f}, on {SUITE[name]} at {RATES[rates]}.")


def short_logs(folder: Path) -> None:
    def scores(name: str, rates: tuple[float, float], seed: int) -> list[float]:
        X, y, _ = load(folder, name).take(np.arange(SHORT))
        seen = flipped(y, rates, seed)
        own = prequential(AutoClassifier(seed=seed), X, seen).score > 0
        return [accuracy(own, y), accuracy(peers.predictions(peers.lightgbm, X, seen), y)]

    runs = [[[scores(name, it, seed) for seed in range(SEEDS)] for it in RATES] for name in SUITE]
    means = np.mean(runs, axis=(0, 2)).T
    rows = (
        [name, *row, row[1:].mean()]
        for name, row in zip(("unflip", "LightGBM"), means, strict=True)
    )
    header = ["Learner", "Clean", *map(str, RATES[1:]), "Mean with noise"]
    print_table(f"The first {SHORT:,} rows", header, rows)


def beside_peers(folder: Path) -> None:
    def of_peer(peer: peers.Peer, seeds: int, rates: tuple[float, float]) -> float:
        runs = (
            accuracy(peers.predictions(peer, X, flipped(y, rates, seed)), y)
            for X, y, _ in (load(folder, name) for name in SUITE)
            for seed in range(seeds)
        )
        return float(np.mean(list(runs)))

    means = {f"unflip, trees {it}": _accuracies(folder, it).mean(axis=0) for it in ("auto", "off")}
    for name, peer in PEERS.items():
        means[name] = np.array([of_peer(*peer, rates) for rates in RATES])
    rows = ([name, *row, row.mean()] for name, row in means.items())
    print_table("Beside the peers", ["Learner", "Clean", *map(str, RATES[1:]), "Mean"], rows)
