"""What the learner is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from unflip.noise.matrices.memory import NO_CLASS, Votes
from unflip.noise.matrices.seats import keys_of
from unflip.steps import Predictions
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Flags, Floats, Ints


class ClassLabels(NamedTuple):
    votes: Votes
    seen: VoteLists  # the same votes, with their labellers' names

    @classmethod
    def of(
        cls, seen: VoteLists, choice: Ints, verified: Ints, audit_weight: Floats, weight: Floats
    ) -> "ClassLabels":
        """`choice` holds the class of each of `seen`'s votes."""
        keys = keys_of(seen.labellers)[seen.labeller]
        votes = Votes(seen.starts, keys, choice, seen.taught, verified, audit_weight, weight)
        return cls(Votes._make(map(np.array, votes)), seen)

    @classmethod
    def blank(cls, rows: int) -> "ClassLabels":
        seen = VoteLists.none(rows)
        return cls.of(seen, seen.choice, np.full(rows, NO_CLASS), *np.zeros((2, rows)))

    @property
    def has_news(self) -> Flags:
        """Per row: whether it has a label that was not taught before."""
        votes = self.votes
        has_news: Flags = (np.diff(votes.starts) > votes.taught) | (votes.verified != NO_CLASS)
        return has_news

    def highest(self) -> Ints:
        """Per row: the highest class that it names, or NO_CLASS."""
        votes = self.votes
        highest, voted = votes.verified.copy(), np.flatnonzero(np.diff(votes.starts))
        by_row = np.maximum.reduceat(votes.choice, votes.starts[voted])
        highest[voted] = np.maximum(highest[voted], by_row)
        return highest


class ScoredClasses(NamedTuple):
    chances: Floats  # [row, class], before the row's labels were seen
    known: Ints  # per row: the classes that there were then
    likelihoods: Floats  # [row, class]: in proportion to the chance of the row's votes
    alarms: Flags  # per vote: it showed that its labeller has got worse

    @property
    def predictions(self) -> Predictions:
        predicted = np.zeros(self.chances.shape, np.bool_)
        rows = np.flatnonzero(self.known)
        if len(rows):
            predicted[rows, self.chances.argmax(axis=1)[rows]] = True
        return Predictions(self.chances, predicted, self.known)


def predicted_class(predictions: Predictions) -> Ints:
    """NO_CLASS where there was none yet."""
    if not predictions.predicted.shape[1]:
        return np.full(len(predictions.known), NO_CLASS)
    best = predictions.predicted.argmax(axis=1)
    return np.where(predictions.predicted[np.arange(len(best)), best], best, NO_CLASS)
