"""What a job needs from its kind of learning: binary or multi-label."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.schema import Role
from unflip.state import State
from unflip.steps import Labels, Predictions, Step, Suspects
from unflip_records.arrays import Floats, Indices
from unflip_records.records import Records

FieldsByRole = dict[Role | None, list[int]]
# Gives each row the prediction made when its event first came, which a late label is judged by.
Settle = Callable[[Predictions], Predictions]


class Task(Protocol):
    """A learner with its labels, injected noise and monitors."""

    model: Any  # the River estimator
    encoder: Encoder
    block_rows: int  # the most that one step should hold
    injected: int  # labels so far, which numbers the coin for the next
    negative: Any  # the label that --unlabelled-as-negative gives

    def read_labels(self, records: Records, fields: FieldsByRole) -> Labels:
        """The labels of a block. A record with an unusable one gets a problem."""

    def labels_of_rows(self, rows: Sequence[Sequence[Any]]) -> Labels:
        """From each row's seen, audited and true label."""

    def learn(self, step: Step, settle: Settle) -> tuple[Predictions, Suspects | None]:
        """Score each row, learn from it, and tell the monitors."""

    def flush(self) -> Suspects | None:
        """Learn an unfinished mini-batch now."""

    def start_again(self) -> None:
        """Begin another pass. Its events are known, so they say nothing about quality."""

    def score(self, batch: Batch) -> Predictions: ...

    def test(self, batch: Batch, answers: Labels) -> None:
        """Count held-out rows, whose true label is used where there is one."""

    def label_names(self) -> list[str] | None:
        """The columns of the verdicts, or None for a binary label."""

    def weights(self) -> Floats | None: ...

    def report(self, *, solve: bool) -> dict[str, Any]:
        """The model's part of the summary. With `solve`, the comparators are found on the spot."""

    def warnings(self) -> Iterable[str]: ...

    def background_work(self) -> Callable[[], None] | None:
        """Something slow that another thread may do to improve later reports."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Any], slots: Sequence[Indices]) -> None: ...
