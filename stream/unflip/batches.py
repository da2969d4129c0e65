"""What passes between the parts of a job."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.origins import Origins
from unflip_records.arrays import Flags, Floats, Ints


class LabelColumn(Protocol):
    """One label, or one set of labels or votes, for each row."""

    @property
    def present(self) -> Flags: ...

    def take(self, rows: Ints) -> Self: ...

    def tolist(self) -> Sequence[Any]: ...

    def negative_where(self, rows: Flags) -> Self:
        """With the label that silence stands for, in rows that have none."""


class Labels(NamedTuple):
    """The labels of some rows as they were read, each a `LabelColumn` of the target's type."""

    seen: Any
    audited: Any  # verified, on an event that was drawn by chance
    true: Any  # for the monitors alone
    corrected: Any  # verified, on an event that somebody picked

    @property
    def labelled(self) -> Flags:
        labelled: Flags = self.seen.present | self.audited.present | self.corrected.present
        return labelled

    def or_negative(self) -> "Labels":
        return self._replace(seen=self.seen.negative_where(~self.labelled))

    def take(self, rows: Ints) -> "Labels":
        return Labels(*(column.take(rows) for column in self))


class LabelledBatch(NamedTuple):
    """Events as numbers, with their labels."""

    batch: Batch
    labels: Labels
    origins: Origins
    weight: Floats
    time: Floats | None = None  # Unix seconds, if the log's own time is used
    # Only in a late lesson, whose rows were learned before and now have a verified label: the
    # events that each audit stands for, 1 on average. A correction stands for none.
    audit_weight: Floats | None = None

    def take(self, rows: Ints) -> "LabelledBatch":
        """The given rows, which are in order."""
        if len(rows) == self.batch.rows:
            return self
        return self._of_rows(self.batch.take(rows), rows)

    def between(self, start: int, stop: int) -> "LabelledBatch":
        """A run of rows, whose features are not copied."""
        if stop - start == self.batch.rows:
            return self
        return self._of_rows(self.batch.between(start, stop), np.arange(start, stop))

    def _of_rows(self, batch: Batch, rows: Ints) -> "LabelledBatch":
        columns = batch, self.labels.take(rows), self.origins.take(rows)
        optional = (None if it is None else it[rows] for it in (self.time, self.audit_weight))
        return LabelledBatch(*columns, self.weight[rows], *optional)


class Predictions(NamedTuple):
    """A column for each class or tag. A binary job has one."""

    scores: Floats  # the chance that each is true
    predicted: Flags
    known: Ints  # per row: the columns that there were when it was scored

    def take(self, rows: Ints) -> "Predictions":
        return Predictions(self.scores[rows], self.predicted[rows], self.known[rows])


class UnmatchedAudits(NamedTuple):
    """Audits and corrections whose event does not wait in the join."""

    labels: Labels
    origins: Origins
    positions: Ints  # of each: how many rows of its lesson came before it


class TrainingBatch(NamedTuple):
    """Rows that are due at the learner. An event whose label is late comes twice."""

    step: LabelledBatch
    is_first: Flags  # the event is scored for the first time
    # Takes the predictions made now, and gives each row the one made when its event first came.
    settle: Callable[[Predictions], Predictions]
    is_known: Flags | None = None  # the event was learned before, and has more votes or a new label
    is_revision: bool = False  # all are revised labels, which teach, and judge nothing
    strays: UnmatchedAudits | None = None


class Observation(NamedTuple):
    """A lesson that has been taught, as the monitors and the review see it."""

    step: LabelledBatch
    is_first: Flags
    labels: Any  # as numbers and after any injected noise: what the learner was given
    true: Any  # as numbers
    predictions: Predictions  # from when each event first came, which its label judges
    scored: Any  # the learner's own account of these rows
    is_repeat: bool  # a later pass, whose events are known and say nothing about quality


class Column(Protocol):
    """An array, or anything else that can give a JSON value for each row."""

    def tolist(self) -> Any: ...


class Outputs(Protocol):
    """Where rows go, by the name of their option: `predictions`, `suspects` and so on."""

    def wants(self, name: str) -> bool: ...

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        """A line for each row, which starts with its id. Nothing, unless `name` is wanted."""
