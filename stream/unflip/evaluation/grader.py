"""What the evaluator needs from a kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.batches import L, Observation, Predictions
from unflip.evaluation.audits import AuditColumns, AuditSample
from unflip.evaluation.metrics import Estimate, Statistics, metrics_for, without_scores
from unflip.evaluation.sums import Sums
from unflip.summary import Assumption, KindFigures, Notice, Trivial
from unflip_records.arrays import Floats, Ints

# Columns with a row for each graded event. The evaluator adds `event`, its number.
Grades = dict[str, NDArray[Any]]


class Correction(NamedTuple):
    """The metrics as they are if labels are wrong at random, by a model of that noise."""

    estimate: Estimate
    is_given: bool  # the user gave the rates or the matrix
    is_identified: bool = True  # if not, only the intervals mean anything


class Reading(NamedTuple):
    """One scope's sums, and what may be believed about them."""

    sums: Sums
    audits: AuditSample | None  # if there are enough to rest on
    by_audits: Estimate | None
    correction: Correction | None
    is_recent: bool  # the noise model is read as it is now
    trusts_noise: bool  # the noise was given or declared random, and no audit contradicts that

    @property
    def trusted_correction(self) -> Correction | None:
        """The correction, if its figures may be shown as estimates."""
        is_shown = self.trusts_noise and self.correction and self.correction.is_identified
        return self.correction if is_shown else None


class Grader(ABC, Generic[L]):
    """Compares predictions with one kind of label, and turns sums of that into statistics.

    Classes and tags are numbered here in the order of their `names`, and not as the model has
    them. True labels may name some that the model never meets, and that order is the same however
    a stream was cut into blocks or shared among workers.
    """

    task: ClassVar[str]
    # The axes of each table of sums that run over the classes or tags.
    label_axes: ClassVar[Mapping[str, Collection[int]]] = {}

    def __init__(self) -> None:
        self.metrics = metrics_for(self.task)
        self.has_scores = True
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}  # by key
        self.memory = Sums()  # what it counts of the whole stream for its own use
        self.unfinished = Sums()  # counts that start again from 0, and so cannot be merged

    def leave_out_scores(self) -> None:
        """For a model that only decides: all that rests on scores is unknown."""
        self.has_scores, self.metrics = False, without_scores(self.metrics)

    def new_names(self, *columns: L) -> list[str]:
        """The classes or tags of the model, and of these labels, that `names` lacks."""
        return []

    def key(self, name: str) -> str:
        """What all spellings of one class or tag share."""
        return name

    def relabel(self, grades: Grades, places: Ints) -> None:
        """Move the classes or tags in `grades` to their new places among `names`."""
        return

    @abstractmethod
    def as_labels(self, predictions: Predictions) -> L:
        """The decisions, as a column of labels."""

    @abstractmethod
    def grade(self, predictions: Predictions, seen: L, true: L) -> Grades:
        """Per event: all that `add` needs. Either label may be absent. Nothing changes."""

    def follow(self, grades: Grades, observation: Observation[L], rows: Ints) -> None:
        """Add the columns that depend on the stream so far, to the grades of these `rows`."""
        return

    @abstractmethod
    def add(self, sums: Sums, grades: Grades) -> None:
        """Count graded events, with those that have a seen label in the table `strata`."""

    @abstractmethod
    def grade_audits(self, grades: Grades, seen: L, chance: Floats) -> AuditColumns:
        """From grades whose true label is an audit's. It is called once for each audit."""

    @abstractmethod
    def add_audits(self, sums: Sums, grades: Grades) -> None:
        """Count audits in the grader's own tables. They have `chance` and `AuditColumns` too."""

    @abstractmethod
    def statistics(self, sums: Sums, reference: str) -> Statistics | None:
        """Against the `seen` or the `true` labels. None if no event had one."""

    @abstractmethod
    def by_audits(self, audits: AuditSample) -> Estimate:
        """The metrics against the true labels of the events that had a seen one."""

    def mismatch(self, grades: Grades, one: str, other: str) -> Floats:
        """Per event, from 0 to 1: how far two of `predicted`, `seen` and `true` differ."""
        return np.not_equal(grades[one], grades[other]).astype(np.float64)

    @property
    def decision_names(self) -> list[str]:
        """The classes that `decisions` numbers."""
        return self.names

    def decisions(self, grades: Grades) -> Ints:
        """Per event, the one class that was predicted, or -1."""
        return grades["predicted"].astype(np.int64)

    def by_noise(self, sums: Sums, *, is_recent: bool) -> Correction | None:
        """The same by the noise model: as it is now, or as it was over the whole stream."""
        return None

    def is_obscured(self, sums: Sums) -> bool:
        """Whether events were blocked, and too few were let through to speak for them."""
        return False

    def is_representative(self, audits: AuditSample) -> bool:
        """Whether the audits look like the stream in ways that reweighing strata cannot mend."""
        return True

    def test_noise(self, audits: AuditSample, by_audits: Estimate, other: Correction) -> Assumption:
        """Whether the audits bear out that labels are wrong at random, as the noise model says."""
        return None

    @abstractmethod
    def trivial(self, reading: Reading) -> Trivial | None:
        """What a guess that ignores the features gets, and whether the model has beaten it."""

    @abstractmethod
    def figures(self, stream: Reading, window: Reading) -> KindFigures:
        """The noise, and the parts of the summary that only this kind of label has."""

    def notices(self, stream: Reading) -> Iterator[Notice]:
        return iter(())

    def rename(self, names: list[str]) -> None:
        """Make these the classes or tags."""
        self.names = sorted(names, key=self.key)
        self._numbers = {self.key(name): number for number, name in enumerate(self.names)}

    def places(self, names: list[str]) -> Ints:
        """The number of each name, or -1."""
        return np.array([self._numbers.get(self.key(name), -1) for name in names], np.int64)

    def unknown(self, names: list[str], most: int) -> list[str]:
        """Those that have no number, once each, while there would be at most `most` in all."""
        new: dict[str, str] = {}
        for name in names:
            if self.key(name) not in self._numbers:
                new.setdefault(self.key(name), name)
        return list(new.values())[: max(most - len(self.names), 0)]


def take(grades: Grades, rows: Ints | slice) -> Grades:
    """Some rows of each column."""
    return {name: column[rows] for name, column in grades.items()}
