"""The watcher of an outside model of several classes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unflip.batches import Predictions
from unflip.features.batch import Batch
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.learners.outside.base import ModelOutputs, ModelSource, Watcher
from unflip.noise.matrices.memory import NO_CLASS, Votes, VoteTables
from unflip.noise.matrices.model import MatrixModel
from unflip.noise.matrices.votes import VoteWorkspace, count_votes, normalise, weigh_votes
from unflip.state import Alignment, Kept, Nested
from unflip.targets.class_names import ClassNames
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled

_USUAL_CHANCE = 0.8  # of a decision that comes without one. It ranks suspects, and gives no figure
_LEAST_CHANCE = 1e-6  # so that a probability that was rounded to 0 has a log loss
_FIRST_VARIANCE, _DRIFT, _FLATTEST = 0.03, 1e-6, 0.05  # of the power


class ClassWatcher(Watcher):
    """Follows the labellers' matrices under another model's probabilities.

    The model is judged by what it says. Labels are judged by its probabilities to a fitted power,
    or the errors of an overconfident model would be laid on them.
    """

    noise: Nested[MatrixModel]
    _power: Kept[Floats]  # and its variance

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self.class_names, self.noise = ClassNames(), MatrixModel()
        self._power = np.array([1.0, _FIRST_VARIANCE])

    @property
    def classes(self) -> int:
        return self.noise.classes

    def _places(self, names: list[str]) -> Ints:
        return self.class_names.find(names)

    def process(self, batch: Batch, labels: ClassLabels) -> ScoredClasses:
        """Give the model's predictions, and learn from the labels how wrong those are."""
        outputs, votes = self.source.outputs(batch, partial(self._lessons, labels)), labels.votes
        named = np.zeros(batch.rows, np.int64)
        for lists in filter(None, outputs[:2]):
            np.maximum.at(named, lists.rows(), self._places(lists.names)[lists.name] + 1)
        met = np.maximum.accumulate(
            np.append(self.classes, np.maximum(named, labels.highest() + 1))
        )
        stated = self._predictions(outputs, np.maximum(met[:-1], named), int(met[-1]))
        # The model says nothing against a class that it has never named.
        is_judged = self._are_covered(outputs, met[-1]) if self.is_fixed else stated.scores > 0
        logs = np.log(
            np.where(is_judged & (stated.scores > 0), stated.scores, 1 / (met[1:, None] + 1))
        )
        work = VoteWorkspace.allocate(votes, met[-1])
        self.noise.reserve(len(labels.seen.labellers) if votes.key.any() else 0)
        chances, likelihoods = np.zeros((2, *logs.shape))
        for classes in np.unique(met[1:][met[1:] > 0]).tolist():
            start, stop = np.searchsorted(met[1:], [classes, classes + 1]).tolist()
            self.noise.add_classes(classes)
            found = np.ones((2, stop - start, classes))
            found[0] = logs[start:stop, :classes]
            run = self.noise.memory, votes.between(start, stop), work
            _watch(self._power, *run, np.empty((3, classes)), found[0], found[1])
            chances[start:stop, :classes], likelihoods[start:stop, :classes] = found
        self.noise.name_newcomers(work, labels.seen.labellers, labels.seen.labeller)
        return ScoredClasses(chances, stated.known, likelihoods, work.is_alarm, stated)

    def _predictions(self, outputs: ModelOutputs, known: Ints, width: int) -> Predictions:
        """Classes that a row leaves out share what is left of 1. A sum above 1 is scaled down."""
        scores, decisions, _ = outputs
        if decisions and not self.has_scores:
            scores = decisions._replace(value=decisions.value * _USUAL_CHANCE)
        given, is_known = self._table(scores, width), np.arange(width) < known[:, None]
        total = np.bincount(scores.rows(), scores.value, len(known))[:, None]
        left_out = np.maximum((np.isnan(given) & is_known).sum(axis=1, keepdims=True), 1)
        chances = np.where(np.isnan(given), (1 - total) / left_out, given / np.maximum(total, 1))
        marks = np.nan_to_num(self._table(decisions, width) if decisions else given, nan=-1.0)
        predicted = np.zeros(given.shape, np.bool_)
        if width:
            predicted[np.arange(len(known)), marks.argmax(axis=1)] = marks.max(axis=1) >= 0
        return Predictions(np.maximum(chances, _LEAST_CHANCE) * is_known, predicted, known)

    def _lessons(self, labels: ClassLabels) -> list[tuple[str, float]]:
        votes, names = labels.votes, [*self.class_names.names, ""]
        is_verified = votes.verified != NO_CLASS
        best = np.where(is_verified, votes.verified, labels.seen.commonest(votes.choice))
        weights = votes.weight * (is_verified | (labels.has_news & (votes.taught == 0)))
        return list(zip(map(names.__getitem__, best.tolist()), weights.tolist(), strict=True))

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        columns = [it.labels[: part.classes] for part, it in zip(parts, alignments, strict=True)]
        classes = max(self.classes, *(int(it.max(initial=-1)) + 1 for it in columns))
        self.noise.merge([part.noise for part in parts], columns, classes)
        self.source.merge([part.source for part in parts], alignments)
        self._power = np.mean([part._power for part in parts], axis=0)


@compiled
def _watch(
    power: Floats,
    memory: VoteTables,
    votes: Votes,
    work: VoteWorkspace,
    scratch: Floats,
    chances: Floats,
    likelihoods: Floats,
) -> None:
    """`chances` come as logarithms. Each becomes the chance that the votes were weighed against."""
    logs, prior, posterior = scratch[0], scratch[1], scratch[2]
    for row in range(len(chances)):
        for which in range(len(logs)):
            logs[which] = chances[row, which]
            chances[row, which] = math.exp(power[0] * logs[which])
        normalise(chances[row])
        weigh_votes(memory, votes, row, work, likelihoods[row])
        verified = votes.verified[row]
        has_new_votes = votes.starts[row] + votes.taught[row] < votes.starts[row + 1]
        if votes.weight[row] == 0.0 or not (has_new_votes or verified != NO_CLASS):
            continue
        for which in range(len(logs)):
            prior[which] = chances[row, which] * work.before[which]
            posterior[which] = chances[row, which] * likelihoods[row, which]
            if verified != NO_CLASS:  # the votes no longer matter, old or new
                prior[which], posterior[which] = chances[row, which], which == verified
        normalise(prior)
        normalise(posterior)
        count_votes(memory, votes, row, work, posterior)
        slope = 0.0  # of the labels' log likelihood in the power, for one Newton step
        for which in range(len(logs)):
            slope += (posterior[which] - prior[which]) * logs[which]
        variance = power[1] / (1.0 + power[1] * slope * slope)
        power[0] = min(max(power[0] + variance * slope, _FLATTEST), 1.0 / _FLATTEST)
        power[1] = min(variance + _DRIFT, _FIRST_VARIANCE)
