"""The stack for label sets: least squares over its parts, with weights that the tags share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.experts import has_vector
from unflip.learners.label_sets.logistic import TagModels
from unflip.learners.neighbours.expert import Neighbours, VectorNeighbours
from unflip.learners.nmld.linear import NarrowModel, Retention
from unflip.learners.nmld.objective import Terms
from unflip.learners.probation import SHARPNESS, Probation
from unflip.state import Alignment, DeclaredState, Kept, Nested
from unflip.tables import padded
from unflip_records.arrays import Flags, Floats, Hashes

# The parts, each of which says how far a tag's chance of being seen lies from its usual share.
# The two linear ones also come cut off at 0, since a chance is convex in a linear score.
_CONSTANT, _USUAL, _NMLD, _NMLD_ABOVE = range(4)
_LOGISTIC, _NEAR = slice(4, 6), slice(6, 9)
_RIDGE, _RIDGE_ABOVE, _NEAR_VECTORS = 9, 10, slice(11, 14)
_FIRST_WEIGHTS = np.array([0, 0, 0.5, 0, 0.1, 0.1, 0.05, 0.05, 0.1, 0.3, 0, 0.05, 0.05, 0.05])
_SHARED_RIDGE, _OWN_RIDGE = 4.0, 15.0  # towards those weights, and each tag's towards the shared
_FIRST_SHARE = 0.1  # of a tag, worth one event
_WIDEST_VECTOR = 2048  # the ridge model keeps a matrix of this side
_NO_KEYS = np.zeros(0, np.uint64)


class TagLessons(NamedTuple):
    """Rows for the parts to learn."""

    inputs: Batch
    marks: Hashes
    targets: Floats  # [row, tag]: from 0 to 1
    weight: Floats
    is_repeat: Flags


class _Voters(DeclaredState):
    """Neighbours, with their record."""

    neighbours: Nested[Neighbours]
    probation: Nested[Probation]
    _gathered: Kept[int] = 0

    def __init__(self, neighbours: Neighbours, parts: slice) -> None:
        self.neighbours, self.probation, self.parts = neighbours, Probation(), parts

    @property
    def is_awake(self) -> bool:
        return self.probation.is_at_work and self.neighbours.is_awake

    def learn(self, rows: TagLessons, gain: float) -> None:
        """`gain` is the log likelihood that they have lately added per row."""
        probation, count = self.probation, rows.inputs.rows
        if self.neighbours.reads_vectors and not has_vector(rows.inputs).any():
            return
        if probation.rest:
            probation.pass_over(min(count, probation.rest))
            return
        self.neighbours.remember(*rows)
        if not probation.is_warming:
            probation.judge(count, np.full(len(SHARPNESS), gain * count), may_sleep=True)
        elif (gathered := self._gathered + count) < self.neighbours.warm_up:
            self._gathered = gathered
        else:
            self._gathered = 0
            probation.warmed_up(gathered)
        if probation.rest:
            self.neighbours.forget()


class TagStack(DeclaredState):
    """Predicts the seen tags from NMLD's scores and from parts of its own."""

    _logistic: Nested[TagModels]
    _ridge: Nested[NarrowModel]  # on the vectors
    _near: Nested[_Voters]
    _near_vectors: Nested[_Voters]
    _counts: Kept[Floats]  # per tag: the sum of its targets
    _rows: Kept[float] = 0.0
    _gram: Kept[Floats]  # [tag, part, part]. The last part is what they are to explain
    _weights: Kept[Floats]  # [tag, part]

    def __init__(self) -> None:
        self._logistic, self._ridge = TagModels(), NarrowModel(Terms(lasso=0.0))
        self._near = _Voters(Neighbours(0), _NEAR)
        self._near_vectors = _Voters(VectorNeighbours(0), _NEAR_VECTORS)
        self._counts, self._weights = np.zeros(0), np.zeros((0, len(_FIRST_WEIGHTS)))
        self._gram = np.zeros((0, len(_FIRST_WEIGHTS) + 1, len(_FIRST_WEIGHTS) + 1))

    @property
    def tags(self) -> int:
        return len(self._counts)

    @property
    def usual(self) -> Floats:
        """Each tag's share of the events."""
        return (self._counts + _FIRST_SHARE) / (self._rows + 1)

    def parts(self, inputs: Batch, marks: Hashes, nmld: Floats) -> Floats:
        """[part, row, tag], given NMLD's scores around ±1. Those for vectors may be left off."""
        count = len(_FIRST_WEIGHTS) if self._ridge.slots else _RIDGE
        parts, usual = np.zeros((count, inputs.rows, self.tags)), self.usual
        parts[_CONSTANT], parts[_USUAL] = _FIRST_SHARE, usual - usual.mean()
        parts[_NMLD] = (nmld[:, : self.tags] + 1) / 2 - usual
        parts[_NMLD_ABOVE] = np.maximum(parts[_NMLD], 0.0)
        parts[_LOGISTIC] = self._logistic.chances(inputs) - usual
        for voters in self._near, self._near_vectors:
            if voters.is_awake and voters.parts.stop <= count:
                parts[voters.parts] = voters.neighbours.excess(inputs, marks, usual)
        if self._ridge.slots:
            scores = self._ridge.scores(_as_features(inputs, self._ridge.slots), self.tags)
            parts[_RIDGE] = scores + 1 - usual
            parts[_RIDGE_ABOVE] = np.maximum(parts[_RIDGE], 0.0)
            parts[_RIDGE:] *= has_vector(inputs)[:, None]
        return parts

    def chances(self, parts: Floats) -> Floats:
        """[row, tag]: of being seen."""
        chances = np.tile(self.usual, (parts.shape[1], 1))
        for part, weights in zip(parts, self._weights.T, strict=False):
            chances += part * weights
        return chances

    def weigh(self, parts: Floats, targets: Floats, weight: Floats, kept: float) -> None:
        """Count what the parts said of some rows before they learned them."""
        terms = np.zeros((self.tags, len(_FIRST_WEIGHTS) + 1, len(weight)))
        terms[:, : len(parts)] = parts.transpose(2, 0, 1)
        terms[:, -1] = (targets[:, : self.tags] - self.usual).T
        terms *= np.sqrt(weight)
        kept *= self._rows / (self._rows + weight.sum())  # later rows met better parts
        self._gram *= kept
        self._gram += terms @ terms.mT

    def learn(self, rows: TagLessons, kept: float) -> None:
        """Fade the past to the share `kept`, teach the parts, and find their weights again."""
        inputs, targets, tags = rows.inputs, rows.targets, rows.targets.shape[1]
        new = rows.weight * ~rows.is_repeat
        self._counts = kept * padded(self._counts, tags) + new @ targets
        self._rows, self._gram = kept * self._rows + float(new.sum()), padded(self._gram, tags)
        self._logistic.learn(inputs, targets, rows.weight, kept)
        if len(at := np.flatnonzero(has_vector(inputs))):
            at = at.repeat(rows.weight[at].astype(int))
            width = min(inputs.used_vector_width(), _WIDEST_VECTOR)
            self._ridge.learn(_as_features(inputs.take(at), width), targets[at], kept)
        for voters in self._near, self._near_vectors:
            voters.learn(rows, self._gain(voters.parts) if voters.is_awake else 0.0)
        self._solve()

    def _equations(self) -> tuple[Floats, Floats, Floats]:
        """Each tag's Gram matrix and cross products, and the prior, with sleeping parts at 0."""
        is_used = np.ones(len(_FIRST_WEIGHTS))
        for voters in self._near, self._near_vectors:
            is_used[voters.parts] = voters.is_awake
        gram = self._gram[:, :-1] * is_used[:, None]
        return gram[..., :-1] * is_used, gram[..., -1], _FIRST_WEIGHTS * is_used

    def _solve(self) -> None:
        gram, cross, first = self._equations()
        eye = np.eye(len(first))
        pooled = gram.sum(axis=0) + _SHARED_RIDGE * eye, cross.sum(axis=0) + _SHARED_RIDGE * first
        own = cross + _OWN_RIDGE * np.linalg.solve(*pooled)
        weights = np.linalg.solve(gram + _OWN_RIDGE * eye, own[..., None])
        self._weights = weights[..., 0].astype(float)

    def _gain(self, parts: slice) -> float:
        """The Gaussian log likelihood per row that the shared weights lose without some parts."""
        gram, cross, first = self._equations()
        covariance = np.linalg.inv(gram.sum(axis=0) + _SHARED_RIDGE * np.eye(len(first)))
        weights = (covariance @ cross.sum(axis=0))[parts]
        explained = weights @ np.linalg.solve(covariance[parts, parts], weights)
        return float(explained * self.tags / (2 * self._gram[:, -1, -1].sum() + 1e-9))

    def merge(
        self, parts: Sequence[Self], alignments: Sequence[Alignment], past: Retention
    ) -> None:
        """The parts pool what they learned. The first worker's weights for them stand."""
        first, tags = parts[0], max(int(it.labels.max(initial=0)) + 1 for it in alignments)
        self._counts = past.own_share * padded(self._counts, tags)
        for part, alignment in zip(parts, alignments, strict=True):
            self._counts[alignment.labels[: part.tags]] += part._counts
        self._rows = past.own_share * self._rows + sum(part._rows for part in parts)
        self._gram = padded(first._gram, tags).copy()
        self._logistic.merge([part._logistic for part in parts], alignments)
        if widest := max(part._ridge.slots for part in parts):
            columns = [it._replace(slots=np.arange(widest, dtype=np.int32)) for it in alignments]
            self._ridge.merge([part._ridge for part in parts], columns, past)
        for name in "_near", "_near_vectors":
            own, theirs = getattr(self, name), [getattr(part, name) for part in parts]
            own.neighbours.merge([it.neighbours for it in theirs], alignments)
            own.probation.restore(theirs[0].probation.state())
            if own.probation.rest:
                own.neighbours.forget()
        self._solve()


def _as_features(rows: Batch, width: int) -> Batch:
    return Batch.from_dense(rows.vectors_at(width).astype(float), _NO_KEYS)
