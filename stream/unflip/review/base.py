"""What the review needs from a kind of label."""

from typing import Any, Protocol, runtime_checkable

from unflip.batches import Column, Labels, Observation
from unflip_records.arrays import Floats, Ints


@runtime_checkable
class Auditable(Protocol):
    """A target that takes audits. Its `encode` injects no noise into a late lesson."""

    def uncertainty(self, observation: Observation) -> Floats:
        """Per row, about the standard deviation of what an audit would find, given its label.

        NaN keeps a row out of the queue, as for a label that is not final.
        """

    def labels(self, observation: Observation) -> Labels:
        """The step's labels after any injected noise: `seen` has it, and `true` has not."""

    def words(self, labels: Any, events: Ints) -> Column:
        """A column of labels, in the user's words."""
