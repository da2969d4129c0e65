"""What the engine needs from a kind of job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, Protocol

from unflip.batches import L, LabelledBatch, Observation, Outputs, Predictions
from unflip.evaluation.grader import Grader
from unflip.evaluation.label_checks import LeakCheck
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import Learner
from unflip.learners.outside.base import Watcher
from unflip.review.suspects import Suspects
from unflip.state import Declared, Nested
from unflip.summary import Notice, TaskFigures
from unflip.summary.review import Word
from unflip.targets.base import Target
from unflip_records.arrays import Flags, Floats


class Assessment(NamedTuple, Generic[L]):
    """What a task makes of rows that it has taught."""

    observation: Observation[L]
    suspects: Suspects | None
    # Per row, about the standard deviation of what an audit would find. NaN keeps a row out of
    # the audit queue, as for a label that is not final.
    uncertainty: Callable[[], Floats]


class Assessor(Protocol[L]):
    """The second half of teaching some rows, which leaves the model as it is."""

    def __call__(
        self, first: Predictions, is_first: Flags, outputs: Outputs, *, is_repeat: bool
    ) -> Assessment[L] | None:
        """`first` are the predictions made when each event first came.

        A repeat, as in a later pass, says nothing about quality, and gives no assessment.
        """


class Task(Declared, ABC, Generic[L]):
    """Binds a target to its learner. Its state is what it watches, and not the model."""

    target: Target[L]
    learner: Learner
    _leaks: Nested[LeakCheck]

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._leaks = encoder, LeakCheck()

    @property
    def watcher(self) -> Watcher | None:
        """The learner, if it only stands in for a model from outside."""
        return self.learner if isinstance(self.learner, Watcher) else None

    @abstractmethod
    def new_grader(self) -> Grader[L]:
        """For an evaluator of this task's predictions."""

    @abstractmethod
    def block_rows(self) -> int:
        """The most that one batch should hold now."""

    @abstractmethod
    def score(self, features: Batch) -> Predictions:
        """Predict for a batch without learning from it."""

    @abstractmethod
    def learn(self, events: LabelledBatch[L]) -> tuple[Predictions, Assessor[L]]:
        """Score each row and then learn from it. Rows without labels change nothing."""

    def learn_verified(self, events: LabelledBatch[L], *, is_frozen: bool) -> None:
        """Teach the verified labels of events that were learned before."""
        if not is_frozen:
            self.learn(events)

    @abstractmethod
    def likeliest(self, events: LabelledBatch[L]) -> tuple[list[Word], Floats]:
        """Each event's likeliest true label, given the one that it has, and the chance of that.

        The learner is not taught, but its counts may move: call it on a copy.
        """

    def flush(self) -> Suspects | None:
        """Learn an unfinished mini-batch now, and give its suspects."""
        return None

    @property
    def threshold(self) -> float | None:
        """The probability above which the learner last flagged an event, if it has such a one."""
        return None

    @abstractmethod
    def report(self, *, solve: bool, has_evidence: bool) -> TaskFigures:
        """Without `solve`, slow figures are as last found. `has_evidence` is for the noise."""

    def notices(self) -> Iterator[Notice]:
        yield from self._leaks.notices(self._encoder.name)
        if self.watcher:
            yield from self.watcher.notices(self.target.names())

    def background_work(self) -> Callable[[], None] | None:
        """Something slow that another thread may do, to improve later reports."""
        return None
