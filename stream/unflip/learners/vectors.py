"""The expert on vectors: a linear discriminant and a softmax regression, over one covariance.

The discriminant learns from a few events of each class, and follows drift. The regression is slower
and ends up better. It takes a Newton step for each mini-batch, with the covariance in place of each
class's own Hessian, so that all the work is products of matrices.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import NO_VECTORS, Batch, Vectors
from unflip.learners.experts import ExpertRows, has_vector
from unflip.state import Alignment, DeclaredState, Kept
from unflip.tables import Array, resized, spread
from unflip_records.arrays import Floats, Hashes
from unflip_records.jit import compiled, vectorised
from unflip_records.jit.products import RUN, run_products

REGRESSION, DISCRIMINANT = range(2)
_WIDEST_BLOCK = 512  # columns. Those of different blocks count as independent, to bound the memory
_SMALLEST_BATCH, _LARGEST_BATCH, _BATCH_SHARE = 4, 1024, 32
# The covariance is by far the dearest sum. It gets so many rows of a mini-batch, and later skips
# some of those, since it is read only when the rows have doubled.
_SCATTERED_ROWS, _SCATTERED_IN_FULL, _SKIPPED_SHARE = 256, 8192, 8
_LARGEST = 1e30  # of a centred value, so that sums of them fit in 32 bits
_REACH = 3.0  # times a column's widest deviation so far, beyond which an outlier is cut

_PRIOR_VARIANCE = 1.5  # of the regression's score
_CURVATURE = 0.5
_SHRINKAGE, _SHRINKAGE_ROWS = 2.0, 200.0  # of the discriminant's covariance, to its diagonal
_NAME_ROWS = 3.0  # the events that the meaning of a class's name counts for
_EVEN_ROWS = 30.0  # for about so long, all columns are taken to have one scale
_CLASS_MEMORY, _MEMORY = 2000.0, 200_000.0  # events behind a class's mean, and behind the rest
_LOST = 20.0  # the log likelihood by which a regression that is worse than none starts again


@vectorised
def _centre(vectors: Vectors, mean: Floats, widest: Floats, out: Vectors) -> None:
    for row in range(len(vectors)):
        for column in range(len(mean)):
            reach = min(_REACH * widest[column], _LARGEST)
            out[row, column] = min(max(vectors[row, column] - mean[column], -reach), reach)


@compiled
def _products(rows: Vectors, weights: Vectors, out: Floats) -> None:
    """`rows @ weights.T`, four weights at a time. In BLAS a row's rounding depends on its place."""
    last, width = len(weights) - 1, rows.shape[1]
    for row in range(len(rows)):
        for first in range(0, len(weights), 4):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            starts = first * width, second * width, third * width, fourth * width
            a, b, c, d = run_products(rows[row], weights, starts)
            for column in range(width - width % RUN, width):
                a += rows[row, column] * weights[first, column]
                b += rows[row, column] * weights[second, column]
                c += rows[row, column] * weights[third, column]
                d += rows[row, column] * weights[fourth, column]
            out[row, first], out[row, second], out[row, third], out[row, fourth] = a, b, c, d


class VectorExpert(DeclaredState):
    """Scores a row by its vectors alone, so that however wide they are they drown no field."""

    prior_weights, reads_vectors, warm_up = (0.6, 0.4), True, 0

    _rows: Kept[int] = 0  # since the start, or since the concept last changed
    _axes_due: Kept[int] = 0
    _scatter_due: Kept[int] = 0
    _lost: Kept[float] = 0.0
    _mean: Kept[Floats]
    _widest: Kept[Floats]  # deviation of each column
    _class_means: Kept[Floats]
    _counts: Kept[Floats]  # per class: the events behind its mean
    _shares: Kept[Floats]  # per class: the events, with a longer memory
    _curvatures: Kept[Floats]  # per class
    _scatter: Kept[Floats]  # [block, column, column], within the classes
    _scattered: Kept[float] = 0.0  # the events behind it
    _axes: Kept[Floats]  # [block, column, axis]: standardises, and turns to the principal axes
    _variances: Kept[Floats]  # along each of those
    _weights: Kept[Floats]  # [score, class, column]
    _intercepts: Kept[Floats]  # [score, class]
    names: Kept[Vectors] = NO_VECTORS  # the meaning of each class's name, if texts are embedded

    def __init__(self, seed: int) -> None:
        self._mean, self._widest, self._variances = np.zeros((3, 0))
        self._counts, self._shares, self._curvatures = np.zeros((3, 0))
        self._class_means, self._intercepts = np.zeros((0, 0)), np.zeros((2, 0))
        self._scatter, self._axes = np.zeros((2, 0, 0, 0))
        self._weights = np.zeros((2, 0, 0))

    @property
    def is_awake(self) -> bool:
        return len(self._mean) > 0

    @property
    def batch_size(self) -> int:
        return min(max(self._rows // _BATCH_SHARE, _SMALLEST_BATCH), _LARGEST_BATCH)

    def score(self, inputs: Batch, marks: Hashes, classes: int) -> Floats:
        scores, met = np.zeros((inputs.rows, 2, classes)), min(classes, len(self._counts))
        if inputs.vector_width:
            vectors = inputs.vectors_at(len(self._mean))
            weights = self._weights.reshape(-1, len(self._mean)).astype(np.float32)
            found = np.empty((inputs.rows, len(weights)))
            _products(self._centred(vectors), weights, found)
            found = found.reshape(inputs.rows, 2, -1) + self._intercepts
            scores[..., :met] = found[..., :met] * has_vector(inputs)[:, None, None]
        return scores

    def column_parts(self, inputs: Batch, factors: Floats, classes: Floats) -> Floats:
        vectors, mix = inputs.vectors_at(len(self._mean)), classes[:, : len(self._counts)]
        weights = np.einsum("rs,rc,scw->rw", factors, mix, self._weights[:, : mix.shape[1]])
        parts = weights * self._centred(vectors) * (vectors != 0)
        return resized(parts, inputs.rows, inputs.vector_width)

    def _centred(self, vectors: Vectors) -> Vectors:
        rows = np.empty(vectors.shape, np.float32)
        _centre(vectors, self._mean, self._widest, rows)
        return rows

    def _meet(self, vectors: Vectors, known: int) -> Vectors:
        """The rows centred, after those columns that have not varied yet have got a first scale."""
        if known < len(self._mean):
            self._mean[known:] = np.median(vectors[:, known:].astype(float), axis=0)
        if len(new := np.flatnonzero(self._widest == 0)):
            sizes = np.sort(np.abs(vectors[:, new] - self._mean[new]), axis=0)[-2:]
            self._widest[new] = np.where(sizes[0] > 0, sizes[0], sizes[-1])  # one may be an outlier
        centred = self._centred(vectors)
        np.maximum(self._widest, np.abs(_some(centred)).max(axis=0), out=self._widest)
        return centred

    def learn(self, rows: ExpertRows) -> None:
        inputs, known = rows.inputs, len(self._mean)
        self._grow(inputs.used_vector_width(), rows.truth.shape[1])
        centred = self._meet(inputs.vectors_at(len(self._mean)), known)
        truth, predicted = (
            resized(it, len(it), len(self._counts)) for it in (rows.truth, rows.predicted)
        )
        scores = self._weights[REGRESSION].astype(np.float32) @ centred.T
        chances = _softmax(scores + self._intercepts[REGRESSION, :, None]).T
        likelihoods = truth / np.maximum(predicted, 1e-300)
        self._watch(chances, likelihoods, np.clip(rows.weight, 0.0, 1.0) * ~rows.is_repeat)
        # The labels alone teach. With the stack's own belief, its errors would pass for noise.
        truth = likelihoods / likelihoods.sum(axis=1, keepdims=True)
        errors, kept = truth - chances, 1 - inputs.rows / _MEMORY
        doubts = np.maximum(chances * (1 - chances), errors**2)
        self._curvatures = kept * self._curvatures + _CURVATURE * np.abs(rows.weight) @ doubts
        heaviest = max(float(np.abs(rows.weight).max()), 1.0)
        factors = np.hstack([errors, truth]) * (rows.weight / heaviest)[:, None]
        factors[np.abs(factors) < 1e-12] = 0.0  # subnormal products are very slow
        products = (factors.astype(np.float32).T @ centred).astype(float)
        slopes, sums = np.split(heaviest * products, 2)
        self._rows += inputs.rows
        self._move_class_means(sums, rows.weight @ truth, kept)
        if self._rows >= self._scatter_due:
            self._add_scatter(_some(centred), _some(truth), _some(rows.weight))
        self._move_mean()
        if self._rows >= self._axes_due:
            self._find_axes()
        self._solve(slopes, rows.weight @ errors)

    def _grow(self, width: int, classes: int) -> None:
        blocks, size, _ = self._scatter.shape
        size = size or math.ceil(width / math.ceil(width / _WIDEST_BLOCK))
        if width > len(self._mean):
            blocks, self._axes_due = math.ceil(width / size), 0
            self._scatter = resized(self._scatter, blocks, size, size)
            self._mean = resized(self._mean, blocks * size)
            self._widest = resized(self._widest, blocks * size)
        width, classes = len(self._mean), max(classes, len(self._counts))
        if self._class_means.shape != (classes, width):
            self._class_means = resized(self._class_means, classes, width)
            self._weights = resized(self._weights, 2, classes, width)
            self._intercepts = resized(self._intercepts, 2, classes)
            self._counts, self._shares, self._curvatures = (
                resized(it, classes) for it in (self._counts, self._shares, self._curvatures)
            )

    def _watch(self, chances: Floats, likelihoods: Floats, weight: Floats) -> None:
        """A CUSUM test of whether the classes' shares alone have come to predict labels better."""
        shares = (self._shares + 1) / (self._shares + 1).sum()
        by_chances = (0.99 * chances * likelihoods).sum(axis=1) + 0.01 * likelihoods @ shares
        self._lost = max(self._lost + float(weight @ np.log(likelihoods @ shares / by_chances)), 0)
        if self._lost > _LOST:
            self._rows, self._scatter_due, self._lost = 0, 0, 0.0
            self._axes_due = min(self._axes_due, 4 * _LARGEST_BATCH)
            self._weights[:], self._intercepts[:], self._curvatures[:] = 0.0, 0.0, 0.0
            for counts in self._counts, self._shares:
                counts *= len(counts) / max(counts.sum(), len(counts))
            chances[:] = 1 / chances.shape[1]

    def _move_class_means(self, sums: Floats, added: Floats, kept: float) -> None:
        self._counts = np.maximum(np.minimum(self._counts, _CLASS_MEMORY) + added, 0.0)
        self._shares = np.maximum(kept * self._shares + added, 0.0)
        moved = sums - added[:, None] * self._class_means
        self._class_means += moved / np.maximum(self._counts + 0.5, np.abs(added))[:, None]

    def _add_scatter(self, centred: Vectors, truth: Floats, weight: Floats) -> None:
        if self._rows > _SCATTERED_IN_FULL:
            self._scatter_due = self._rows + min(self._rows, int(_MEMORY)) // _SKIPPED_SHARE
        sizes = np.sqrt(np.clip(weight, 0.0, 1.0))
        within = (centred - truth @ self._class_means) * sizes[:, None]
        blocks = np.hsplit(within, len(self._scatter))
        for scatter, block in zip(self._scatter, blocks, strict=True):
            scatter += block.T @ block
        self._scattered += float(sizes @ sizes)

    def _move_mean(self) -> None:
        """The class means are kept less the mean of all, which follows them."""
        shift = self._shares @ self._class_means / max(self._shares.sum(), 1.0)
        self._mean += shift
        self._class_means -= shift * (self._counts > 0)[:, None]
        self._intercepts[REGRESSION] += self._weights[REGRESSION] @ shift

    def _find_axes(self) -> None:
        """Columns are standardised within their block, as far as the events so far can tell."""
        self._axes_due = self._rows + min(max(self._rows, 4 * _SMALLEST_BATCH), int(_MEMORY))
        if self._rows > _MEMORY:  # old rows fade
            self._scatter, self._scattered = self._scatter / 2, self._scattered / 2
        covariance = self._scatter / max(self._scattered, 1.0)
        variances = covariance.diagonal(axis1=1, axis2=2)
        varies = variances > (1e-6 * self._mean.reshape(variances.shape)) ** 2 + 1e-60
        logs, trust = np.log(variances + ~varies), self._scattered / (self._scattered + _EVEN_ROWS)
        usual = (logs * varies).sum(axis=1) / np.maximum(varies.sum(axis=1), 1)
        # A column that is far larger than the usual one is so by its unit, and not by chance.
        logs = np.maximum(trust * logs + (1 - trust) * usual[:, None], logs - 2.0)
        scales = np.exp(-0.5 * logs) * varies
        standardised = covariance * scales[:, None] * scales[..., None]
        along, axes = np.linalg.eigh(standardised.astype(np.float32))
        self._axes, self._variances = scales[..., None] * axes, np.maximum(along.ravel(), 0.0) * 1.0

    def _solve(self, slopes: Floats, intercept_slopes: Floats) -> None:
        """Step the regression along these slopes, and find the discriminant anew."""
        blocks, size, _ = self._axes.shape
        means = self._with_names(self._class_means)
        both = np.vstack([slopes, means]).reshape(-1, blocks, size).swapaxes(0, 1)
        turned = (both @ self._axes).swapaxes(0, 1).reshape(2, len(slopes), -1)
        between = self._shares @ turned[DISCRIMINANT] ** 2 / max(self._shares.sum(), 1.0)
        hessians = np.outer(self._curvatures, self._variances + between)
        turned[REGRESSION] /= len(self._mean) / _PRIOR_VARIANCE + hessians
        turned[DISCRIMINANT] /= (
            self._variances + _SHRINKAGE + _SHRINKAGE_ROWS / (self._scattered + 1)
        )
        both = turned.reshape(-1, blocks, size).swapaxes(0, 1) @ self._axes.swapaxes(1, 2)
        step, discriminant = both.swapaxes(0, 1).reshape(turned.shape)
        self._weights[REGRESSION] += step
        self._intercepts[REGRESSION] += intercept_slopes / (1 + self._curvatures)
        self._weights[DISCRIMINANT] = discriminant
        self._intercepts[DISCRIMINANT] = -0.5 * (discriminant * means).sum(axis=1)

    def _with_names(self, means: Floats) -> Floats:
        """Draw each class's mean toward its name, by how that differs from the other names."""
        if len(self.names) < len(means):
            return means
        names, counts = self.names[: len(means), : means.shape[1]], self._counts[:, None]
        guesses = resized(names - names.mean(axis=0), *means.shape)
        drawn: Floats = (counts * means + _NAME_ROWS * guesses) / (counts + _NAME_ROWS)
        return drawn

    def forget(self) -> None:
        """It never sleeps."""

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Average the parts. Each class counts as far as a part has met it."""
        awake = [(it, at.labels) for it, at in zip(parts, alignments, strict=True) if it.is_awake]
        if not awake:
            return
        first = awake[0][0]
        awake = [it for it in awake if it[0]._scatter.shape == first._scatter.shape]
        places = [labels[: len(it._counts)] if len(labels) else range(2) for it, labels in awake]
        classes = 1 + max(max(it) for it in places)
        states = [it.state() for it, _ in awake]

        def aligned(name: str, axis: int) -> Floats:
            pairs = zip(states, places, strict=True)
            return np.array([spread(it[name], np.array(at), classes, axis) for it, at in pairs])

        counts = aligned("counts", 0)
        say = counts / np.maximum(counts.sum(axis=0), 1e-300)
        merged = {
            **first.state(),
            **{it: np.mean([own[it] for own in states], axis=0) for it in ("mean", "scatter")},
            **{it: aligned(it, 0).mean(axis=0) for it in ("counts", "shares", "curvatures")},
            "names": NO_VECTORS,  # the classes have new places
            "class_means": (say[..., None] * aligned("class_means", 0)).sum(axis=0),
            "weights": (say[:, None, :, None] * aligned("weights", 1)).sum(axis=0),
            "intercepts": (say[:, None] * aligned("intercepts", 1)).sum(axis=0),
        }
        self.restore(merged)


def _some(rows: Array) -> Array:
    return rows[:: math.ceil(len(rows) / _SCATTERED_ROWS)]


def _softmax(scores: Floats) -> Floats:
    """Of each column."""
    odds = np.exp(scores - scores.max(axis=0))
    chances: Floats = odds / odds.sum(axis=0)
    return chances
