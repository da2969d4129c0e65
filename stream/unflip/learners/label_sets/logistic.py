"""Two Bayesian logistic models for each tag: one expects small weights, and one large ones."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.nmld.linear import as_sparse, slots_used
from unflip.learners.trees.forest import Singles
from unflip.state import Alignment, DeclaredState, Kept
from unflip.tables import resized
from unflip_records.arrays import Floats, Indices, Ints
from unflip_records.jit import compiled, inlined

MODELS = 2
MOST_PAIRS = 1 << 22  # of a feature and a tag: 64 MiB. Later features are left to NMLD
_SCORE_VARIANCE = np.array([0.5, 20.0])  # that each model expects of a row of the usual length
_INTERCEPT, _INTERCEPT_PRECISION = -1.0, 0.25
_SUREST = 30.0  # log odds

Row = tuple[Indices, Floats]  # slots and values


@inlined
def _add_feature(
    means: Singles, precisions: Singles, prior: float, value: float, sums: Floats
) -> None:
    for tag in range(len(means)):
        sums[0, tag] += means[tag] * value
        sums[1, tag] += value * value / (prior + precisions[tag])


@inlined
def _score(means: Singles, precisions: Singles, prior: float, row: Row, sums: Floats) -> None:
    """Fill `sums` with each tag's chance, the variance of its score, and its probit factor."""
    for tag in range(means.shape[1]):
        sums[0, tag], sums[1, tag] = _INTERCEPT, 0.0
    _add_feature(means[0], precisions[0], _INTERCEPT_PRECISION, 1.0, sums)
    for entry in range(len(row[0])):
        place = row[0][entry] + 1
        if place < len(means) and precisions[place, 0] > 0.0:  # a new word moves no score
            _add_feature(means[place], precisions[place], prior, row[1][entry], sums)
    for tag in range(means.shape[1]):
        sums[2, tag] = 1.0 / math.sqrt(1.0 + (math.pi / 8.0) * sums[1, tag])
        sums[0, tag] = 1.0 / (1.0 + math.exp(min(-sums[0, tag] * sums[2, tag], _SUREST)))


@compiled
def _predict(
    means: Singles,
    precisions: Singles,
    prior: float,
    starts: Ints,
    slots: Indices,
    values: Floats,
    sums: Floats,
    chances: Floats,
) -> None:
    for row in range(len(chances)):
        begin, end = starts[row], starts[row + 1]
        _score(means, precisions, prior, (slots[begin:end], values[begin:end]), sums)
        for tag in range(means.shape[1]):
            chances[row, tag] = sums[0, tag]


@inlined
def _step(means: Singles, precisions: Singles, prior: float, value: float, steps: Floats) -> None:
    for tag in range(len(means)):
        means[tag] += steps[0, tag] * value / (prior + precisions[tag])
        precisions[tag] += steps[1, tag] * value * value


@compiled
def _learn(
    means: Singles,
    precisions: Singles,
    prior: float,
    starts: Ints,
    slots: Indices,
    values: Floats,
    sums: Floats,
    targets: Floats,
    weights: Floats,
) -> None:
    """A Kalman step for each row, with a diagonal covariance."""
    for row in range(len(targets)):
        begin, end = starts[row], starts[row + 1]
        _score(means, precisions, prior, (slots[begin:end], values[begin:end]), sums)
        for tag in range(means.shape[1]):
            chance, variance, sure = sums[0, tag], sums[1, tag], sums[2, tag]
            curvature = weights[row] * sure * sure * chance * (1.0 - chance)
            damping = 1.0 + curvature * variance
            slope = weights[row] * sure * (targets[row, tag] - chance)
            sums[0, tag], sums[1, tag] = slope / max(damping / 2.0, 1.0), curvature / damping
        _step(means[0], precisions[0], _INTERCEPT_PRECISION, 1.0, sums)
        for entry in range(begin, end):
            if slots[entry] + 1 < len(means):
                place = slots[entry] + 1
                _step(means[place], precisions[place], prior, values[entry], sums)


class TagModels(DeclaredState):
    """The weights of both models, and the precision that the rows have added to each."""

    _means: Kept[Singles]  # [model, 1 + slot, tag]. The intercept comes first
    _precisions: Kept[Singles]
    _squares: Kept[float] = 0.0  # of all values so far
    _rows: Kept[int] = 0

    def __init__(self) -> None:
        self._means, self._precisions = np.zeros((2, MODELS, 1, 0), np.float32)

    def _each(self) -> list[tuple[Singles, Singles, float]]:
        priors = max(self._squares / max(self._rows, 1), 1e-6) / _SCORE_VARIANCE
        return list(zip(self._means, self._precisions, priors.tolist(), strict=True))

    def chances(self, rows: Batch) -> Floats:
        """[model, row, tag]"""
        tags, sparse = self._means.shape[2], as_sparse(rows)
        chances = np.empty((MODELS, rows.rows, tags))
        for model, own in zip(self._each(), chances, strict=True):
            _predict(*model, *sparse, np.empty((3, tags)), own)
        return chances

    def learn(self, rows: Batch, targets: Floats, weights: Floats, kept: float) -> None:
        """Fade the past to the share `kept`, and take in rows whose targets are from 0 to 1."""
        sparse = as_sparse(rows)
        self._reserve(slots_used(rows), targets.shape[1])
        self._squares += float(np.square(sparse[2]).sum())
        self._rows += rows.rows
        if kept < 1:
            self._precisions *= np.float32(kept)
        for model in self._each():
            _learn(*model, *sparse, np.empty((3, targets.shape[1])), targets, weights)

    def _reserve(self, slots: int, tags: int) -> None:
        places = max(self._means.shape[1], 1 << slots.bit_length())
        shape = MODELS, min(places, MOST_PAIRS // tags), tags
        if shape != self._means.shape:
            self._means, self._precisions = (
                resized(it, *shape) for it in (self._means, self._precisions)
            )

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Each weight moves by the workers' moves, averaged by the precision that each gained."""
        slots = max(int(it.slots.max(initial=-1)) + 1 for it in alignments)
        self._reserve(slots, max(int(it.labels.max(initial=0)) + 1 for it in alignments))
        moves, gained = np.zeros_like(self._means), np.zeros_like(self._means)
        for part, alignment in zip(parts, alignments, strict=True):
            places = np.append(0, alignment.slots + 1)[: part._means.shape[1]]
            own = np.flatnonzero(places < self._means.shape[1])
            at = np.ix_(np.arange(MODELS), places[own], alignment.labels[: part._means.shape[2]])
            gain = np.maximum(part._precisions[:, own] - self._precisions[at], 0)
            np.add.at(moves, at, gain * (part._means[:, own] - self._means[at]))
            np.add.at(gained, at, gain)
        self._means += moves / np.maximum(gained, 1e-30)
        self._precisions += gained
        self._squares += sum(part._squares - self._squares for part in parts)
        self._rows += sum(part._rows - self._rows for part in parts)
