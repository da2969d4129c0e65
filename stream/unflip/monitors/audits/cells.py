"""How many events of each cell have each outcome, from the audits of some of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.monitors.audits.base import DESIGNS, DRAWS, padded, weights_of
from unflip.state import Alignment, State
from unflip_records.arrays import Floats, Ints

_POWERS = 3  # sums of the weights to the powers 0, 1 and 2


class Evidence(NamedTuple):
    """Sums over audits, by design, cell and outcome.

    An audit that never came back is in none of them. So within a cell, the answered audits stand
    for the unanswered ones too.
    """

    audits: Floats
    weights: Floats
    squares: Floats

    def pooled(self, groups: Ints, count: int = 0) -> "Evidence":
        """With the cells joined that have the same number in `groups`, into at least `count`."""
        audited = np.flatnonzero(self.audits.any(axis=(0, 2)))
        by_cell = np.moveaxis(np.array([sums[:, audited] for sums in self]), 2, 0)
        joined = np.zeros((max(int(groups.max()) + 1, count), *by_cell.shape[1:]))
        np.add.at(joined, groups[audited], by_cell)
        return Evidence(*np.moveaxis(joined, 0, 2))

    @property
    def found(self) -> Floats:
        """The audits, by cell and outcome."""
        found: Floats = self.audits.sum(axis=0)
        return found

    @property
    def scale(self) -> Floats:
        """By design and cell: what turns weights into the counts of an equally good sample.

        That is the variance of the shares in a random sample, over their variance here. Choosing
        pays where a rare outcome has small weights. Each outcome is given one audit of the usual
        weight, since a few audits may have missed its heavy ones.
        """
        weights, squares = (sums.sum(axis=2, keepdims=True) for sums in self[1:])
        usual = np.maximum(squares / np.maximum(weights, 1.0), 1.0)
        shares = self.weights / usual + 1 / self.weights.shape[2]
        shares /= shares.sum(axis=2, keepdims=True)
        own = shares * (self.squares + usual**2) / (self.weights + usual)
        others = own.sum(axis=2, keepdims=True) - own
        variance = (own * (1 - shares) ** 2 + others * shares**2).sum(axis=2)
        scale: Floats = ((shares * (1 - shares)).sum(axis=2) + 1e-12) / (variance + 1e-12)
        return scale

    @property
    def worth(self) -> Floats:
        """The counts, by cell and outcome, of random audits that would say as much."""
        worth: Floats = (self.scale[:, :, None] * self.weights).sum(axis=0)
        return worth

    def totals(self, sizes: Ints, guess: Floats) -> Floats:
        """The estimate, by cell and outcome. The shares in `guess` count as one audit."""
        unaudited, counts = self._rest(sizes)
        counts = counts + guess
        totals: Floats = self.found + unaudited[:, None] * counts / counts.sum(1, keepdims=True)
        return totals

    def draws(self, sizes: Ints, prior: Floats) -> Floats:
        """Totals from the Dirichlet-multinomial posterior. `prior` is in audits, and above 0."""
        unaudited, counts = self._rest(sizes)
        random = np.random.default_rng(0)
        shares = random.standard_gamma(counts + prior, (DRAWS, *counts.shape)) + 1e-300
        shares /= shares.sum(axis=2, keepdims=True)
        draws: Floats = self.found + random.multinomial(unaudited, shares)
        return draws

    def _rest(self, sizes: Ints) -> tuple[Ints, Floats]:
        """The events not audited, and the counts that speak for them.

        Chosen audits take more than their share of doubtful events, and leave fewer of those.
        """
        found, worth = self.found, self.worth
        audits = worth.sum(axis=1, keepdims=True)
        left = np.maximum(sizes[:, None] * worth / np.maximum(audits, 1e-9) - found, 0.0)
        counts = audits * left / np.maximum(left.sum(axis=1, keepdims=True), 1e-9)
        return np.maximum(sizes - found.sum(axis=1), 0).astype(np.int64), counts


class AuditedCells:
    """Audits, counted by a cell that every event is known to be in, and by what they found."""

    def __init__(self) -> None:
        self._sums = np.zeros((_POWERS, DESIGNS, 0, 0))
        self.count = 0

    def add(self, cells: Ints, outcomes: Ints, chance: Floats) -> None:
        if not len(cells):
            return
        self._sums = padded(self._sums, (int(cells.max()) + 1, int(outcomes.max()) + 1))
        designs, weights = weights_of(chance)
        for power in range(_POWERS):
            np.add.at(self._sums[power], (designs, cells, outcomes), weights**power)
        self.count += len(cells)

    def evidence(self, cells: int, outcomes: int) -> Evidence:
        return Evidence(*padded(self._sums, (cells, outcomes))[:, :, :cells, :outcomes])

    def state(self) -> State:
        used = np.flatnonzero(self._sums[0].any(axis=(0, 2)))
        audits, weights, squares = self._sums[:, :, used]
        return {"cells": used, "audits": audits, "weights": weights, "squares": squares}

    def restore(self, state: State) -> None:
        sums, used = np.array([state[name] for name in Evidence._fields]), state["cells"]
        self._sums = np.zeros((_POWERS, DESIGNS, used.max(initial=-1) + 1, sums.shape[3]))
        self._sums[:, :, used] = sums
        self.count = int(sums[0].sum())

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The parts must number cells and outcomes alike."""
        shape = tuple(np.max([part._sums.shape for part in (self, *parts)], axis=0))
        start = padded(self._sums, shape)
        self._sums = start + sum(padded(part._sums, shape) - start for part in parts)
        self.count = int(self._sums[0].sum())
