"""What passes between the parts of a job."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self

import numpy as np
from typing_extensions import TypeVar

from unflip.features.batch import Batch
from unflip.origins import Origins
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled


class LabelColumn(Protocol):
    """One label, or one set of tags or votes, for each row, in the user's own words."""

    @property
    def present(self) -> Flags: ...

    def take(self, rows: Ints) -> Self: ...

    def tolist(self) -> Sequence[Any]: ...

    def filled(self, other: Self) -> Self:
        """With the label from `other` in each row that has none."""

    def negative_where(self, rows: Flags) -> Self:
        """With the label that silence stands for, in rows that have none."""


# The kind of label. Code that only passes labels on, as the join does, leaves it unsaid.
L = TypeVar("L", bound=LabelColumn, default=Any)


class Labels(NamedTuple, Generic[L]):
    """The labels of some rows, as they were read."""

    seen: L
    audited: L  # verified, on an event that was drawn by chance
    true: L  # for the evaluation alone
    corrected: L  # verified, on an event that somebody picked

    @property
    def labelled(self) -> Flags:
        labelled: Flags = self.seen.present | self.audited.present | self.corrected.present
        return labelled

    @property
    def verified(self) -> L:
        """Each row's audit, or else its correction."""
        return self.audited.filled(self.corrected)

    def or_negative(self) -> "Labels[L]":
        return self._replace(seen=self.seen.negative_where(~self.seen.present))

    def take(self, rows: Ints) -> "Labels[L]":
        return Labels(*(column.take(rows) for column in self))


class LabelledBatch(NamedTuple, Generic[L]):
    """Events as numbers, with their labels."""

    features: Batch
    labels: Labels[L]
    origins: Origins
    weight: Floats
    time: Floats | None = None  # Unix seconds, if the log's own time is used
    # Only for rows that were learned before and now have a verified label: the
    # events that each audit stands for, 1 on average. A correction stands for none.
    audit_weight: Floats | None = None
    blocked: Flags | None = None  # an action hid the event's outcome

    def take(self, rows: Ints) -> "LabelledBatch[L]":
        """The given rows, which are in order."""
        if len(rows) == self.features.rows:
            return self
        return self._of_rows(self.features.take(rows), rows)

    def between(self, start: int, stop: int) -> "LabelledBatch[L]":
        """A run of rows, whose features are not copied."""
        if stop - start == self.features.rows:
            return self
        return self._of_rows(self.features.between(start, stop), np.arange(start, stop))

    def _of_rows(self, batch: Batch, rows: Ints) -> "LabelledBatch[L]":
        columns = batch, self.labels.take(rows), self.origins.take(rows)
        time, audit_weight, blocked = self.time, self.audit_weight, self.blocked
        return LabelledBatch(
            *columns,
            self.weight[rows],
            None if time is None else time[rows],
            None if audit_weight is None else audit_weight[rows],
            None if blocked is None else blocked[rows],
        )


class Predictions(NamedTuple):
    """Scores and decisions, with a column for each class or tag. A binary job has one."""

    scores: Floats  # the chance that each is true
    predicted: Flags
    known: Ints  # per row: the columns that there were when it was scored

    def take(self, rows: Ints) -> "Predictions":
        return Predictions(self.scores[rows], self.predicted[rows], self.known[rows])


def predicted_class(predictions: Predictions) -> Ints:
    """Per row: the column of the one predicted class, or -1 where there was none yet."""
    found = np.empty(len(predictions.known), np.int64)
    _find_marks(predictions.predicted, found)
    return found


@compiled
def _find_marks(marks: Flags, found: Ints) -> None:
    for row in range(len(marks)):
        marked = -1
        for which in range(marks.shape[1] - 1, -1, -1):
            marked = which if marks[row, which] else marked
        found[row] = marked


class LateAnswers(NamedTuple):
    """Audits and corrections whose event no longer waits in the join, or has not come yet."""

    labels: Labels
    origins: Origins
    positions: Ints  # of each: how many rows of its batch came before it


class WaitingRows(NamedTuple):
    """What the join knows of a batch's rows, where events wait for a report that may not come."""

    noted: Predictions  # when each was scored, with further columns for its treatment
    is_carried: Flags  # an earlier job scored it
    factor: Floats  # of its weight: 0 if this label was taught before, -1 to take that back
    shown: Floats  # for an early lesson: the share of reports that has come by its age
    coins: Floats  # and a draw from 0 to 1
    is_early: bool = False  # the events go on waiting, so these rows teach, and judge nothing


class TrainingBatch(NamedTuple):
    """Rows that are due at the learner. An event whose label is late comes twice."""

    events: LabelledBatch
    is_first: Flags  # the event is scored for the first time
    # Takes the predictions made now, and gives each row the one made when its event first came.
    settle: Callable[[Predictions], Predictions]
    is_known: Flags | None = None  # the event was learned before, and has more votes or a new label
    is_revision: bool = False  # all are revised labels, which teach, and judge nothing
    answers: LateAnswers | None = None
    waiting: WaitingRows | None = None


class Observation(NamedTuple, Generic[L]):
    """Rows that have been scored and taught, as the evaluation and the review see them."""

    batch: LabelledBatch[L]  # after any injected noise, which `seen` has and `true` has not
    is_first: Flags  # the event was scored for the first time
    is_new: Flags  # its label is judged now. Later votes on the same event are not
    predictions: Predictions  # from when each event first came, which its label judges
    posterior_draw: Ints | None = None  # for classes: one drawn by its chance of being true
    stands_for: Floats | None = None  # with --explore: how many each stands for, 0 if blocked
    # Where events are drawn for audit as they are scored: the chance of one that was drawn,
    # PASSED_OVER for one that was not, and 0 for one that has been in no draw.
    audit_chance: Floats | None = None


PASSED_OVER = -1.0


class Column(Protocol):
    """An array, or anything else that can give a JSON value for each row."""

    def tolist(self) -> Any: ...


class Outputs(Protocol):
    """Where rows go, by the name of their option: `predictions`, `suspects` and so on."""

    def wants(self, name: str) -> bool: ...

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        """A line for each row, which starts with its id. Nothing, unless `name` is wanted."""
