"""Who said which class, in the user's own words. A plain class is one vote by `ANONYMOUS`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unflip.state import State
from unflip_records.arrays import Flags, Ints
from unflip_records.records import gather_ranges, starts_of

ANONYMOUS = ""
Vote = tuple[str, str]  # the labeller, and the class


class VoteLists(NamedTuple):
    """The votes on each row.

    An event whose votes come one record at a time can reach the learner several times. Each time
    it brings all its votes so far, and `taught` says how many of them are old. Its last row is the
    one that is not `open`, and need bring nothing new.
    """

    labellers: list[str]
    classes: list[str]
    starts: Ints  # row i has the votes starts[i] to starts[i + 1]
    labeller: Ints  # per vote: an index into `labellers`
    choice: Ints  # per vote: an index into `classes`
    taught: Ints  # per row: how many of its first votes an earlier row brought
    open: Flags  # per row: whether another row of the same event will follow

    @classmethod
    def whole(
        cls, labellers: list[str], classes: list[str], starts: Ints, labeller: Ints, choice: Ints
    ) -> "VoteLists":
        """Rows that each bring all the votes of their event, once."""
        rows = len(starts) - 1
        progress = np.zeros(rows, np.int64), np.zeros(rows, np.bool_)
        return cls(labellers, classes, starts, labeller, choice, *progress)

    @classmethod
    def none(cls, rows: int) -> "VoteLists":
        nothing = np.empty(0, np.int64)
        return cls.whole([], [], np.zeros(rows + 1, np.int64), nothing, nothing)

    @classmethod
    def of(cls, rows: Sequence[Sequence[Sequence[str]] | None]) -> "VoteLists":
        """From each row's `Vote`s."""
        labellers, labeller = _numbered([vote[0] for row in rows for vote in row or ()])
        classes, choice = _numbered([vote[1] for row in rows for vote in row or ()])
        starts = starts_of([len(row or ()) for row in rows])
        return cls.whole(labellers, classes, starts, labeller, choice)

    @classmethod
    def concatenate(cls, parts: Sequence["VoteLists"]) -> "VoteLists":
        """The rows of one or more `parts`, with each name listed once."""
        labellers, labeller = _united([(part.labellers, part.labeller) for part in parts])
        classes, choice = _united([(part.classes, part.choice) for part in parts])
        starts = starts_of(np.concatenate([part.counts for part in parts]))
        taught = np.concatenate([part.taught for part in parts])
        is_open = np.concatenate([part.open for part in parts])
        return cls(labellers, classes, starts, labeller, choice, taught, is_open)

    @property
    def counts(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @property
    def present(self) -> Flags:
        return np.greater(self.counts, 0)

    @property
    def are_single(self) -> bool:
        """Whether each row has one vote, as in a plain log."""
        return len(self.choice) == len(self.taught) and bool(self.counts.all())

    @property
    def row(self) -> Ints:
        """Per vote: its row."""
        if self.are_single:
            return np.arange(len(self.taught))
        return np.repeat(np.arange(len(self.taught)), self.counts)

    def commonest(self, choice: Ints) -> Ints:
        """Per row: the commonest of its votes' `choice`, the earliest on a tie, or -1."""
        if self.are_single:
            return choice.astype(np.int64)
        found, row = np.full(len(self.taught), -1), self.row
        order = np.arange(len(row))
        if self.counts.max(initial=0) > 1:
            pairs = row * (choice.max() + 1) + choice
            _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
            order = firsts[np.lexsort((-firsts, counts))]
        found[row[order]] = choice[order]  # the last one stays
        return found

    def take(self, rows: Ints) -> "VoteLists":
        starts, votes = gather_ranges(self.starts, rows)
        chosen = self.labeller[votes], self.choice[votes], self.taught[rows], self.open[rows]
        return VoteLists(self.labellers, self.classes, starts, *chosen)

    def keep(self, votes: Flags) -> "VoteLists":
        """The same rows, with only these votes."""
        before = starts_of(votes.astype(np.int64))
        starts = before[self.starts]
        taught = before[self.starts[:-1] + self.taught] - starts[:-1]
        kept = self.labeller[votes], self.choice[votes]
        return VoteLists(self.labellers, self.classes, starts, *kept, taught, self.open)

    def gathered(self, rows: Ints, starts: Ints) -> "VoteLists":
        """Row i has the votes of `rows[starts[i]:starts[i + 1]]`, in that order."""
        part = self.take(rows)
        votes = part.starts[starts], part.labeller, part.choice
        return VoteLists.whole(self.labellers, self.classes, *votes)

    def compact(self) -> "VoteLists":
        """Without the names that no row uses, which `take` leaves in."""
        labellers, labeller = _used(self.labellers, self.labeller)
        classes, choice = _used(self.classes, self.choice)
        return self._replace(labellers=labellers, labeller=labeller, classes=classes, choice=choice)

    def filled(self, other: "VoteLists") -> "VoteLists":
        """With the votes of `other` in each row that has none."""
        if not len(other.choice):
            return self
        rows = len(self.taught)
        return VoteLists.concatenate([self, other]).take(np.arange(rows) + rows * ~self.present)

    def negative_where(self, rows: Flags) -> "VoteLists":
        """No class is the negative one, so the task refuses --unlabelled-as-negative."""
        return self

    def tolist(self) -> list[list[Vote] | None]:
        """The inverse of `of`."""
        pairs = zip(self.labeller.tolist(), self.choice.tolist(), strict=True)
        votes = [(self.labellers[labeller], self.classes[choice]) for labeller, choice in pairs]
        spans = zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), strict=True)
        return [votes[begin:end] or None for begin, end in spans]

    def state(self) -> State:
        """For a checkpoint. `VoteLists(**state)` is the inverse."""
        state: dict[str, Any] = self.compact()._asdict()
        return state


def _numbered(words: list[str]) -> tuple[list[str], Ints]:
    index: dict[str, int] = {}
    numbers = np.array([index.setdefault(word, len(index)) for word in words], np.int64)
    return list(index), numbers


def _united(columns: list[tuple[list[str], Ints]]) -> tuple[list[str], Ints]:
    names, numbers = _numbered([name for own, _ in columns for name in own])
    firsts = starts_of([len(own) for own, _ in columns])
    shifted = [at + first for (_, at), first in zip(columns, firsts, strict=False)]
    return names, numbers[np.concatenate(shifted)]


def _used(names: list[str], numbers: Ints) -> tuple[list[str], Ints]:
    used, renumbered = np.unique(numbers, return_inverse=True)
    return [names[number] for number in used.tolist()], renumbered
