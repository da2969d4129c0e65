"""The multi-class loop: stack the scores, weigh the votes, and learn from the posterior.

This is Raykar et al. (2010), online. The stack's weights are learned by Newton steps.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.classes.bayes import WordCounts, count_words, score_words, word_advantage
from unflip.learners.classes.softmax import (
    SUREST,
    Panel,
    SoftmaxTarget,
    advantage,
    learn_row,
    score_row,
)
from unflip.learners.experts import ExpertScores
from unflip.learners.probation import leave_out
from unflip.noise.matrices.likelihood import FACE_POWER, face_value_share
from unflip.noise.matrices.memory import NO_CLASS, Votes, VoteTables
from unflip.noise.matrices.votes import VoteWorkspace, count_votes, normalise, weigh_votes
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.lanes import LANES

LINEAR, TREES, WORDS = range(3)  # the scores of further experts follow these
PARTS = 3
_PRIOR_WEIGHTS = 1.0, 0.0, 0.15
_PRIOR_VARIANCES = np.array([0.02, 0.02, 0.03, 0.03])  # the last is that of every further expert
_DRIFT = 1e-5
_FIRST_TREE_SHARE = 0.35
_WITH_TREES = np.array([[0.05, -0.035], [-0.035, 0.05]])  # what one part gains, the other loses


VERIFIED_WEIGHT = 2.5  # a verified label also speaks against errors that follow the features
_HEAVIEST_IN_STACK = 3.0


class ClassStack(NamedTuple):
    """The weight of each part's scores in the answer, and the covariance of those weights."""

    weights: Floats
    covariance: Floats

    @classmethod
    def blank(cls, expert_weights: tuple[float, ...]) -> Self:
        weights = np.array(_PRIOR_WEIGHTS + expert_weights)
        stack = cls(weights, np.empty((len(weights), len(weights))))
        stack.covariance[:] = np.diag(stack.prior_variances)
        return stack

    @property
    def prior_variances(self) -> Floats:
        return _PRIOR_VARIANCES.take(range(len(self.weights)), mode="clip")

    @property
    def tree_share(self) -> float:
        return float(self.weights[TREES] / max(self.weights[:PARTS].sum(), 1e-9))

    def leave_out(self, scores: list[int]) -> None:
        """Go on without these scores of further experts."""
        leave_out(*self, [PARTS + it for it in scores], _PRIOR_VARIANCES[PARTS])
        np.maximum(self.weights, 0.0, out=self.weights)

    def set_trees(self, *, are_there: bool) -> None:
        """Share out the weight of the linear part and the trees afresh."""
        share = _FIRST_TREE_SHARE * are_there
        self.weights[:WORDS] = self.weights[:WORDS].sum() * np.array([1 - share, share])
        self.covariance[:] = np.diag(self.prior_variances)
        if are_there:
            self.covariance[:WORDS, :WORDS] = _WITH_TREES


class ClassReasons(NamedTuple):
    """What makes up each row's margin: its likeliest class's score, less the mean of all."""

    best: Ints  # that class. With no rows here, no reasons are wanted
    margins: Floats
    dense: Floats  # each dense value's part
    entries: Floats  # and each sparse one's
    leaves: Floats  # [row, leaf]: what each leaf of each tree would add, for a value of 1

    @classmethod
    def allocate(cls, rows: int, width: int, entries: int, leaves: int) -> Self:
        parts = np.zeros((rows, width)), np.zeros(entries), np.zeros((rows, leaves))
        return cls(np.zeros(rows, np.int64), np.zeros(rows), *parts)


class ClassModels(NamedTuple):
    """All that scores a run of rows."""

    panels: tuple[Panel, Panel]  # on the features, and on the leaves of the trees
    has_trees: bool
    words: WordCounts
    experts: ExpertScores
    stack: ClassStack
    reasons: ClassReasons


@inlined
def _combine(stack: ClassStack, parts: int, scores: Floats, chances: Floats) -> None:
    """The softmax of the weighted sum of `scores[part, class]`."""
    highest = -math.inf
    for which in range(len(chances)):
        chances[which] = 0.0
        for part in range(parts):
            chances[which] += stack.weights[part] * scores[part, which]
        highest = max(highest, chances[which])
    for which in range(len(chances)):
        chances[which] = math.exp(max(chances[which] - highest, -SUREST))
    normalise(chances)


@inlined
def _newton_step(stack: ClassStack, parts: int, slopes: Floats, step: Floats) -> None:
    """Take in the slope of an event's log likelihood in each weight. `step` is scratch space."""
    covariance, spread = stack.covariance, 1.0
    for part in range(parts):
        step[part] = 0.0
        for other in range(parts):
            step[part] += covariance[part, other] * slopes[other]
        spread += slopes[part] * step[part]
    for part in range(parts):
        stack.weights[part] = max(stack.weights[part] + step[part] / spread, 0.0)
        for other in range(parts):
            covariance[part, other] -= step[part] * step[other] / spread
        if covariance[part, part] < _PRIOR_VARIANCES[min(part, PARTS)]:
            covariance[part, part] += _DRIFT


class RowWorkspace(NamedTuple):
    """The workspace for one row. Afterwards it holds the last row's."""

    scores: Floats  # [part, class]
    shares: Floats  # [panel, expert]: each expert's factor in its panel's scores
    after: Floats  # per class: the likelihood of all the labels
    prior: Floats  # per class: its chance given the votes that were taught before
    posterior: Floats
    face_value: Floats
    slopes: Floats  # per part
    step: Floats

    @classmethod
    def allocate(cls, parts: int, classes: int) -> Self:
        by_class, by_part = np.empty((4, classes)), np.empty((2, parts))
        return cls(np.zeros((parts, classes)), np.zeros((2, LANES)), *by_class, *by_part)


@inlined
def _by_bayes(chances: Floats, likelihood: Floats, posterior: Floats) -> None:
    for which in range(len(chances)):
        posterior[which] = chances[which] * likelihood[which]
    normalise(posterior)


@inlined
def _update_stack(stack: ClassStack, parts: int, work: RowWorkspace, weight: float) -> None:
    for part in range(parts):
        slope = 0.0
        for which in range(len(work.prior)):
            slope += (work.posterior[which] - work.prior[which]) * work.scores[part, which]
        work.slopes[part] = min(weight, _HEAVIEST_IN_STACK) * slope
    _newton_step(stack, parts, work.slopes, work.step)


@inlined
def _note_reasons(
    models: ClassModels, row: int, work: RowWorkspace, chances: Floats, word_factor: float
) -> None:
    reasons, weights, classes, best = models.reasons, models.stack.weights, len(chances), 0
    for which in range(classes):
        best = which if chances[which] > chances[best] else best
    reasons.best[row] = best
    for part in range(PARTS + models.experts.scores.shape[1]):
        for which in range(classes):
            share = (which == best) - 1.0 / classes
            reasons.margins[row] += weights[part] * work.scores[part, which] * share
    linear, shares = models.panels[LINEAR], work.shares[LINEAR]
    for slot in range(linear.dense.shape[1]):
        weight = weights[LINEAR] * advantage(linear, slot + 1, shares, best)
        reasons.dense[row, slot] = weight * linear.dense[row, slot]
    for entry in range(linear.starts[row], linear.starts[row + 1]):
        weight = weights[LINEAR] * advantage(linear, linear.places[entry] + 0, shares, best)
        as_word = weights[WORDS] * word_factor * word_advantage(models.words, entry, classes, best)
        reasons.entries[entry] = weight * linear.values[entry] + as_word
    for leaf in range(reasons.leaves.shape[1]):
        weight = advantage(models.panels[TREES], leaf + 1, work.shares[TREES], best)
        reasons.leaves[row, leaf] = weights[TREES] * weight


@compiled
def run_classes(
    models: ClassModels,
    memory: VoteTables,
    votes: Votes,
    vote_work: VoteWorkspace,
    work: RowWorkspace,
    chances: Floats,
    likelihoods: Floats,
) -> None:
    """Fill in `chances[row, class]` and the likelihood of the row's votes."""
    parts = PARTS + models.experts.scores.shape[1]
    for row in range(len(chances)):
        for part in range(LINEAR, TREES + models.has_trees):
            score_row(models.panels[part], row, work.scores[part], work.shares[part])
        word_factor = score_words(models.words, row, work.scores[WORDS], work.prior)
        for part in range(PARTS, parts):
            for which in range(chances.shape[1]):
                work.scores[part, which] = models.experts.scores[row, part - PARTS, which]
            models.experts.weights[row, part - PARTS] = models.stack.weights[part]
        if parts == PARTS:  # with a constant, the loops over the parts are unrolled
            _combine(models.stack, PARTS, work.scores, chances[row])
        else:
            _combine(models.stack, parts, work.scores, chances[row])
        if len(models.reasons.best):
            _note_reasons(models, row, work, chances[row], word_factor)
        weigh_votes(memory, votes, row, vote_work, likelihoods[row])

        weight, verified = votes.weight[row], votes.verified[row]
        has_new_votes = votes.starts[row] + votes.taught[row] < votes.starts[row + 1]
        if weight == 0.0 or not (has_new_votes or verified != NO_CLASS):
            continue
        for which in range(len(work.after)):
            work.after[which] = likelihoods[row, which]
            if verified != NO_CLASS:  # the votes no longer matter, old or new
                work.after[which], vote_work.before[which] = which == verified, 1.0
            work.face_value[which] = work.after[which] ** FACE_POWER
        normalise(work.face_value)
        weight *= 1.0 if verified == NO_CLASS else VERIFIED_WEIGHT
        _by_bayes(chances[row], vote_work.before, work.prior)
        _by_bayes(chances[row], work.after, work.posterior)

        count_votes(memory, votes, row, vote_work, work.posterior)
        if parts == PARTS:
            _update_stack(models.stack, PARTS, work, weight)
        else:
            _update_stack(models.stack, parts, work, weight)
        share = face_value_share(memory.pool[0], len(work.after)) * (votes.taught[row] == 0)
        target = SoftmaxTarget(vote_work.before, work.after, work.face_value, weight, share)
        for part in range(LINEAR, TREES + models.has_trees):
            learn_row(models.panels[part], row, target)
        if votes.taught[row] == 0 or verified != NO_CLASS:
            count_words(models.words, row, work.posterior, weight)
