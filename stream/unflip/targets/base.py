"""What the engine needs from a kind of label."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, Self

from unflip.batches import Column, L, Labels, Predictions
from unflip.schema import FieldsByRole
from unflip.state import State
from unflip.summary import LabelWords, Notice
from unflip.targets.tags import TagLists
from unflip_records.arrays import Indices, Ints
from unflip_records.blocks import Block
from unflip_records.records import Records


class Target(Protocol[L]):
    """Turns the user's words into numbers, and predictions back into those words."""

    injected: int  # labels so far, which numbers the coin for the next
    reads_ahead: bool = False  # `read` depends on nothing that learning changes, such as names
    has_scores: bool = True  # if not, as for --prediction, the scores are stand-ins and never shown

    def infer_task(self, block: Block, fields: FieldsByRole, *, is_ahead: bool) -> None:
        """Refuse a log whose first labels cannot work. `is_ahead`: they have been peeked at."""

    def read(self, records: Records, fields: FieldsByRole) -> Labels[L]:
        """The labels of a block. A record with an unusable one gets a problem. Nothing changes."""

    def decisions(self, records: Records, fields: FieldsByRole) -> TagLists:
        """An outside model's, read as labels are. A binary one is 1 or -1 under the name ""."""

    def note(self, records: Records, fields: FieldsByRole, first_event: int) -> None:
        """Remember how the usable records of a block spell their labels."""
        return

    def words(self, labels: L, events: Ints) -> Column:
        """A column of labels as it is written, for the events with these numbers."""

    def columns(self, predictions: Predictions, events: Ints) -> Mapping[str, Column]:
        """Predictions as they are written, for the events with these numbers."""

    def names(self) -> list[str] | None:
        """The columns of the predictions, or None for a binary label."""

    def report(self) -> LabelWords:
        return LabelWords()

    def notices(self) -> Iterable[Notice]:
        return ()

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Take in the workers' classes or tags, and say where each worker's columns now lie."""
