"""What every watcher of an outside model shares, and what it needs from its source."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.state import Declared, Nested, Stateful
from unflip.summary import Notice
from unflip.targets.base import Target
from unflip.targets.signs import BinaryLabels
from unflip.targets.tags import TagLists
from unflip.wording import listing
from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.records import Records

# Per row: its class, or a map from tag to truth value, and its weight. That is 0 without a label.
Lessons = Callable[[], Sequence[tuple[Any, float]]]


class ModelOutputs(NamedTuple):
    """What a model says of some events, by the names of classes or tags. Both lists share those."""

    scores: TagLists
    decisions: TagLists | None  # if it makes its own
    covered: Ints  # per row: how many of the first names it had used by then


class ModelSource(Stateful, Protocol):
    """Where an outside model's scores and decisions come from."""

    encoder: Encoder
    has_scores: bool
    is_fixed: bool

    def inputs(
        self, records: Records, batch: Batch, events: Ints, are_events: Flags, target: Target
    ) -> Batch:
        """`batch`, with whatever the other methods need, so that it survives a wait."""

    def names(self) -> list[str] | None:
        """The classes or tags that the model has used, or None if it learns those of the labels."""

    def named(self, batch: Batch) -> TagLists:
        """The classes or tags that each row is known to name before its label is taught."""

    def chances(self, batch: Batch, labels: BinaryLabels) -> tuple[Floats, Flags | None]:
        """Of two classes: each row's probability, and its decision if the model makes its own."""

    def outputs(self, batch: Batch, lessons: Lessons) -> ModelOutputs:
        """For classes or tags. A model that learns does so from each row after scoring it."""


class Watcher(Declared):
    """Stands in for both the model and the learner of a job that watches an outside model."""

    source: Nested[ModelSource]

    def __init__(self, source: ModelSource) -> None:
        self.source, self.encoder = source, source.encoder
        self.has_scores, self.is_fixed = source.has_scores, source.is_fixed

    @property
    def learner(self) -> Self:
        return self

    def newly_named(self, batch: Batch) -> TagLists | None:
        """What each row names, for the target to number, unless all of it has a number."""
        names = self.source.names()
        is_settled = names is not None and (self._places(names) >= 0).all()
        return None if is_settled else self.source.named(batch)

    def _places(self, names: list[str]) -> Ints | Indices:
        """The column of each class or tag, or -1."""
        return np.zeros(len(names), np.int64)

    def _table(self, lists: TagLists, width: int) -> Floats:
        """The values by row and column, and NaN where a row has none."""
        table = np.full((len(lists.present), width + 1), np.nan)
        table[lists.rows(), self._places(lists.names)[lists.name]] = lists.value  # -1 is the spare
        return table[:, :-1]

    def _are_covered(self, outputs: ModelOutputs, width: int) -> Flags:
        """By row and column: whether the model had ever named that class or tag."""
        names, first = outputs.scores.names, np.full(width + 1, np.iinfo(np.int64).max)
        np.minimum.at(first, self._places(names), np.arange(len(names)))
        return first[:-1] < outputs.covered[:, None]

    def notices(self, labels: list[str] | None) -> Iterator[Notice]:
        """`labels` are the job's classes or tags."""
        if not ((names := self.source.names()) and labels):
            return
        if unnamed := sorted(set(range(len(labels))).difference(self._places(names).tolist())):
            yield Notice(
                "never_predicted",
                f"The labels have {listing([labels[at] for at in unnamed], 5)}, which the model "
                f"has never named. It names {listing(names, 5)}. Are both spelled alike?",
            )
