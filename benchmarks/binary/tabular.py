"""The tabular suite: one pass in file order, with the rates unknown, judged on the true labels."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.binary import peers, streams
from benchmarks.binary.data import flipped, load
from benchmarks.binary.running import accuracy, prequential, print_table, with_mean
from unflip import AutoClassifier, Engine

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


class Run(NamedTuple):
    accuracy: float
    error: float  # of the estimated accuracy
    identified: bool
    holds_rates: bool  # whether the intervals hold both true rates
    holds_accuracy: bool


@cache
def _run(folder: Path, name: str, rates: tuple[float, float], seed: int, trees: str) -> Run:
    X, y, _ = load(folder, name).streamed(seed)
    engine = Engine(trees=trees, seed=seed)
    engine.process(X.assign(label=flipped(y, rates, seed), true_label=y))
    summary = engine.summary()
    true, estimated = (summary["metrics"][basis]["accuracy"] for basis in ("true", "estimated"))
    noise, (low, high) = summary["noise"], summary["intervals"]["accuracy"]
    lows, highs = np.transpose([noise["rho_pos_interval"], noise["rho_neg_interval"]])
    holds = bool(((lows <= rates) & (rates <= highs)).all())
    return Run(100 * true, abs(estimated - true), noise["identified"], holds, low <= true <= high)


def _runs(folder: Path, trees: str, names: tuple[str, ...] = SUITE) -> np.ndarray:
    """By field of `Run`, set, rates and seed."""
    runs = [
        [[_run(folder, name, rates, seed, trees) for seed in range(SEEDS)] for rates in RATES]
        for name in names
    ]
    return np.moveaxis(np.array(runs), -1, 0)


def by_set(folder: Path) -> None:
    auto, off = (_runs(folder, trees).mean(axis=-1) for trees in ("auto", "off"))
    rows = [
        [name, *auto[0, at], auto[0, at].mean(), off[0, at].mean(), 100 * auto[1, at].mean()]
        for at, name in enumerate(SUITE)
    ]
    header = ["Set", "Clean", *map(str, RATES[1:]), "Mean", "Trees off", "Error of the estimate"]
    print_table("Tabular suite", header, with_mean(rows))
    name, rates = np.unravel_index((auto[0] - off[0]).argmin(), off[0].shape)
    lead = (auto[0] - off[0]).min()
    print(f"\nSmallest lead over trees off: {lead:+.1f}, on {SUITE[name]} at {RATES[rates]}.")
    print(
        f"Error of the estimate: {100 * auto[1].mean():.2f}; trees off {100 * off[1].mean():.2f}."
    )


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


def coverage(folder: Path) -> None:
    rows = []
    for suite, names in ("Tabular", SUITE), ("Stream", streams.SUITE):
        _, _, identified, *holds = _runs(folder, "auto", names)[:, :, 1:]
        counts = identified.size, identified.sum(), *((identified * it).sum() for it in holds)
        rows.append([suite, *map(int, counts)])
    header = ["Suite", "Noisy runs", "Identified", "Of those, hold both rates", "Hold the accuracy"]
    print_table("Intervals without audits", header, rows)


def beside_peers(folder: Path) -> None:
    def of_peer(peer: peers.Peer, seeds: int, rates: tuple[float, float]) -> float:
        runs = (
            accuracy(peers.predictions(peer, X, flipped(y, rates, seed)), y)
            for X, y, _ in (load(folder, name) for name in SUITE)
            for seed in range(seeds)
        )
        return float(np.mean(list(runs)))

    means = {
        f"unflip, trees {it}": _runs(folder, it)[0].mean(axis=(0, 2)) for it in ("auto", "off")
    }
    for name, peer in PEERS.items():
        means[name] = np.array([of_peer(*peer, rates) for rates in RATES])
    rows = ([name, *row, row.mean()] for name, row in means.items())
    print_table("Beside the peers", ["Learner", "Clean", *map(str, RATES[1:]), "Mean"], rows)
