"""The expert that scores an event by the labels of its nearest neighbours."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.experts import ExpertRows, has_vector
from unflip.learners.neighbours.points import FieldSpace, directions
from unflip.learners.neighbours.search import NOBODY, PointRing
from unflip.learners.trees.forest import Singles
from unflip.state import Alignment, DeclaredState, Kept, Nested
from unflip.tables import resized, spread
from unflip_records.arrays import Bytes, Flags, Floats, Hashes, Ints
from unflip_records.jit import compiled

WINDOW, _NEAREST = 8192, 32
# Three scores, in which about 2, 8 and 32 neighbours have a say. The stack finds the right mix.
_BY_RANK = np.exp(-np.arange(_NEAREST) / np.array([[1.5], [5.0], [20.0]]))
_PRIOR_EVENTS = 1.0  # with each label at its share of the window, beside the neighbours
_CERTAIN = 255  # a label's chance is kept in one byte
_HEAVIEST = 4.0
_OVERRULING = 0.85  # the most that a correction moves the label of its nearest neighbour
_FACE_POWER, _POSTERIOR_SHARE = 4, 0.25
_FEWEST_ROWS, _MOST_ROWS, _LAG = 4, 256, 24  # a mini-batch is 1 / _LAG of the rows so far


@compiled
def _add_votes(
    by_rank: Floats, found: Ints, labels: Bytes, weights: Singles, votes: Floats
) -> None:
    for row in range(len(found)):
        for rank in range(found.shape[1]):
            place = found[row, rank]
            if place == NOBODY:
                break
            for reach in range(len(by_rank)):
                say = by_rank[reach, rank] * weights[place] / _CERTAIN
                votes[row, reach, -1] += say * _CERTAIN
                for column in range(min(labels.shape[1], votes.shape[2] - 1)):
                    votes[row, reach, column] += say * labels[place, column]


def _evidence(rows: ExpertRows) -> Floats:
    """Mostly what the labels alone say, since the posterior echoes the model's own errors."""
    likelihood = rows.truth / np.maximum(rows.predicted, 1e-300)
    face_value = (likelihood / likelihood.max(axis=1, keepdims=True)) ** _FACE_POWER
    face_value /= face_value.sum(axis=1, keepdims=True)
    evidence: Floats = face_value + _POSTERIOR_SHARE * (rows.truth - face_value)
    return evidence


class Neighbours(DeclaredState):
    """The labels of the nearest among the latest events, after the correction for noise.

    An event is not its own neighbour, so one that is taught again cannot show the stack its label.
    """

    prior_weights: tuple[float, ...] = (0.1, 0.15, 0.15)
    reads_vectors, warm_up = False, WINDOW // 2

    _space: Nested[FieldSpace]
    _ring: Nested[PointRing]
    _labels: Kept[Bytes]  # [place, class or tag]
    _weights: Kept[Singles]
    _totals: Kept[Ints]  # of each column of the labels
    _learned: Kept[int] = 0

    def __init__(self, seed: int) -> None:
        self.forget()

    def forget(self) -> None:
        self._space, self._ring, self._totals = FieldSpace(), PointRing(WINDOW), np.zeros(0, int)
        self._labels, self._weights = np.zeros((0, 0), np.uint8), np.zeros(0, np.float32)

    @property
    def batch_size(self) -> int:
        return min(max(self._learned // _LAG, _FEWEST_ROWS), _MOST_ROWS)

    @property
    def is_awake(self) -> bool:
        return self._ring.added > 0

    def _points(self, inputs: Batch) -> Singles:
        return self._space.points(inputs)

    def _votes(self, inputs: Batch, marks: Hashes, columns: int) -> Floats:
        """[row, reach, column]: the sum of the neighbours' labels, each by its say.

        A further column holds the sum of the says.
        """
        votes = np.zeros((inputs.rows, len(_BY_RANK), columns + 1))
        found = self._ring.nearest(self._points(inputs), marks, _NEAREST)
        _add_votes(_BY_RANK, found, self._labels, self._weights, votes)
        return votes

    def _shares(self, columns: int) -> Floats:
        """Of each label in the window."""
        totals = self._totals if len(self._totals) == columns else resized(self._totals, columns)
        return (totals + _CERTAIN / 2) / (_CERTAIN * (len(self._ring) + 1))

    def score(self, inputs: Batch, marks: Hashes, classes: int) -> Floats:
        """How much commoner each class is among the neighbours than in the whole window."""
        votes = self._votes(inputs, marks, classes)[..., :-1]
        return np.log(votes / self._shares(classes) + _PRIOR_EVENTS)

    def excess(self, inputs: Batch, marks: Hashes, usual: Floats) -> Floats:
        """[reach, row, tag]: by how much each tag's share among the neighbours exceeds `usual`."""
        votes = self._votes(inputs, marks, len(usual))
        says = votes[..., -1:]
        excess: Floats = (votes[..., :-1] - says * usual) / (says + _PRIOR_EVENTS)
        return excess.transpose(1, 0, 2)

    def learn(self, rows: ExpertRows) -> None:
        self.remember(rows.inputs, rows.marks, _evidence(rows), rows.weight, rows.is_repeat)
        if len(at := np.flatnonzero(rows.is_corrected & (rows.weight > 0))) and self.is_awake:
            points = self._points(rows.inputs.take(at))
            found = self._ring.nearest(points, rows.marks[at], _NEAREST)
            for near, true in zip(found, rows.truth[at].argmax(axis=1).tolist(), strict=True):
                self._overrule(near[near != NOBODY], true)

    def _overrule(self, near: Ints, true: int) -> None:
        """Where a wrong label's neighbours share its error, as under a rule, correct theirs too."""
        says, before = _BY_RANK[-1, : len(near)], self._labels[near].astype(int)
        error = 1 - float(says @ before[:, true]) / max(_CERTAIN * says.sum(), 1.0)
        wanted = _CERTAIN * (np.arange(before.shape[1]) == true)
        steps = np.round(_OVERRULING * error**2 * says[:, None] * (wanted - before)).astype(int)
        self._labels[near], self._totals = before + steps, self._totals + steps.sum(axis=0)

    def remember(
        self, inputs: Batch, marks: Hashes, labels: Floats, weight: Floats, is_repeat: Flags
    ) -> None:
        """A label that is verified later, or taken back, replaces what its event had."""
        self._learned += len(weight)
        is_kept = weight > 0
        if (is_stale := is_repeat | (weight < 0)).any():
            self._ring.remove(marks[is_stale])
            for row in np.flatnonzero(is_stale).tolist():
                is_kept[:row] &= marks[:row] != marks[row]
        self._space.count(inputs)
        points = self._points(inputs)
        kept = np.flatnonzero(is_kept & (points.any(axis=1) | (not self.reads_vectors)))
        chances = np.round(labels[kept] * _CERTAIN).astype(np.uint8)
        self._add(points[kept], marks[kept], chances, np.minimum(weight[kept], _HEAVIEST))

    def _add(self, points: Singles, marks: Hashes, labels: Bytes, weights: Floats) -> None:
        places = self._ring.add(points[-WINDOW:], marks[-WINDOW:])
        shape = len(self._ring.marks), max(self._labels.shape[1], labels.shape[1])
        if shape != self._labels.shape:
            self._labels = resized(self._labels, *shape)
            self._totals = resized(self._totals, shape[1])
            self._weights = resized(self._weights, shape[0])
        labels = resized(labels[-WINDOW:], len(places), shape[1])
        self._totals += labels.sum(axis=0, dtype=int) - self._labels[places].sum(axis=0, dtype=int)
        self._labels[places], self._weights[places] = labels, weights[-WINDOW:]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Each worker adds its latest rows. Words that it met first keep its own columns."""
        news = [part._learned - self._learned for part in parts]
        for part, new, (_, columns) in zip(parts, news, alignments, strict=True):
            places = part._ring.latest(min(new, WINDOW // len(parts)))
            labels = part._labels[places]
            if len(columns):  # two classes have none
                labels = spread(labels, columns, int(columns.max()) + 1, 1)
            points, marks = part._ring.points(places), part._ring.marks[places]
            self._add(points, marks, labels, part._weights[places].astype(float))
        self._space.restore(parts[0]._space.state())
        self._learned += sum(news)


class VectorNeighbours(Neighbours):
    """The same among vectors, by cosine."""

    reads_vectors = True

    def _points(self, inputs: Batch) -> Singles:
        return directions(inputs)

    def score(self, inputs: Batch, marks: Hashes, classes: int) -> Floats:
        return super().score(inputs, marks, classes) * has_vector(inputs)[:, None, None]
