"""Score each row, weigh its votes, and learn from the posterior (Raykar et al. 2010, online)."""

from typing import NamedTuple

import numpy as np

from unflip.learners.classes.bayes import WordCounts, count_words, score_words
from unflip.learners.classes.softmax import Lesson, Panel, learn_row, score_row
from unflip.learners.classes.stack import LINEAR, PARTS, TREES, WORDS, Stack, combine, reweigh
from unflip.noise.matrices.events import Ballot, count_votes, normalise, weigh_votes
from unflip.noise.matrices.likelihood import FACE_POWER, humility
from unflip.noise.matrices.memory import NO_CLASS, Memory, Votes
from unflip_records.arrays import Floats
from unflip_records.jit import compiled, inlined
from unflip_records.jit.lanes import LANES

VERIFIED_WEIGHT = 2.5  # a verified label also speaks against errors that follow the features
_HEAVIEST_IN_STACK = 3.0


class Parts(NamedTuple):
    panels: tuple[Panel, Panel]  # on the features, and on the leaves of the trees
    has_trees: bool
    words: WordCounts
    stack: Stack


class Work(NamedTuple):
    """Room for one row. Afterwards it holds the last row's."""

    scores: Floats  # [part, class]
    shares: Floats  # [panel, expert]: each expert's factor in its panel's scores
    after: Floats  # per class: the likelihood of all the labels
    prior: Floats  # per class: its chance given the votes that were taught before
    posterior: Floats
    face_value: Floats
    slopes: Floats  # per part
    step: Floats

    @classmethod
    def room_for(cls, classes: int) -> "Work":
        by_class, by_part = np.empty((4, classes)), np.empty((2, PARTS))
        return cls(np.zeros((PARTS, classes)), np.zeros((2, LANES)), *by_class, *by_part)


@inlined
def _by_bayes(chances: Floats, likelihood: Floats, posterior: Floats) -> None:
    for which in range(len(chances)):
        posterior[which] = chances[which] * likelihood[which]
    normalise(posterior)


@inlined
def _update_stack(stack: Stack, work: Work, weight: float) -> None:
    for part in range(PARTS):
        slope = 0.0
        for which in range(len(work.prior)):
            slope += (work.posterior[which] - work.prior[which]) * work.scores[part, which]
        work.slopes[part] = min(weight, _HEAVIEST_IN_STACK) * slope
    reweigh(stack, work.slopes, work.step)


@compiled
def run_classes(
    parts: Parts,
    memory: Memory,
    votes: Votes,
    ballot: Ballot,
    work: Work,
    chances: Floats,
    likelihoods: Floats,
) -> None:
    """Fill in `chances[row, class]` and the likelihood of the row's votes."""
    for row in range(len(chances)):
        for part in range(LINEAR, TREES + parts.has_trees):
            score_row(parts.panels[part], row, work.scores[part], work.shares[part])
        score_words(parts.words, row, work.scores[WORDS], work.prior)
        combine(parts.stack, work.scores, chances[row])
        weigh_votes(memory, votes, row, ballot, likelihoods[row])

        weight, verified = votes.weight[row], votes.verified[row]
        has_new_votes = votes.starts[row] + votes.taught[row] < votes.starts[row + 1]
        if weight == 0.0 or not (has_new_votes or verified != NO_CLASS):
            continue
        for which in range(len(work.after)):
            work.after[which] = likelihoods[row, which]
            if verified != NO_CLASS:  # the votes no longer matter, old or new
                work.after[which], ballot.before[which] = which == verified, 1.0
            work.face_value[which] = work.after[which] ** FACE_POWER
        normalise(work.face_value)
        weight *= 1.0 if verified == NO_CLASS else VERIFIED_WEIGHT
        _by_bayes(chances[row], ballot.before, work.prior)
        _by_bayes(chances[row], work.after, work.posterior)

        count_votes(memory, votes, row, ballot, work.posterior)
        _update_stack(parts.stack, work, weight)
        humble = humility(memory.pool[0], len(work.after)) * (votes.taught[row] == 0)
        lesson = Lesson(ballot.before, work.after, work.face_value, weight, humble)
        for part in range(LINEAR, TREES + parts.has_trees):
            learn_row(parts.panels[part], row, lesson)
        if votes.taught[row] == 0 or verified != NO_CLASS:
            count_words(parts.words, row, work.posterior, weight)
