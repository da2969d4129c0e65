"""What the learner is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from unflip.batches import Predictions
from unflip.noise.matrices.memory import NO_CLASS, Votes, keys_of
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled


class ClassLabels(NamedTuple):
    """The votes and verified classes of a batch, as the multi-class learner takes them."""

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
        highest = self.votes.verified.copy()
        _raise_to_votes(self.votes.starts, self.votes.choice, highest)
        return highest


class ScoredClasses(NamedTuple):
    """What the multi-class learner made of each row before it learned from it."""

    chances: Floats  # [row, class], before the row's labels were seen
    known: Ints  # per row: the classes that there were then
    likelihoods: Floats  # [row, class]: in proportion to the chance of the row's votes
    alarms: Flags  # per vote: it showed that its labeller has got worse
    stated: Predictions | None = None  # an outside model's own, which `chances` are made from

    @property
    def predictions(self) -> Predictions:
        if self.stated:
            return self.stated
        predicted = np.zeros(self.chances.shape, np.bool_)
        _mark_likeliest(self.chances, self.known, predicted)
        return Predictions(self.chances, predicted, self.known)


@compiled
def _raise_to_votes(starts: Ints, choice: Ints, highest: Ints) -> None:
    for row in range(len(highest)):
        for at in range(starts[row], starts[row + 1]):
            highest[row] = max(highest[row], choice[at])


@compiled
def _mark_likeliest(chances: Floats, known: Ints, marks: Flags) -> None:
    for row in range(len(chances)):
        if known[row]:
            best, highest = 0, chances[row, 0]
            for which in range(1, chances.shape[1]):
                best = max(best, which * (chances[row, which] > highest))
                highest = max(highest, chances[row, which])
            marks[row, best] = True
