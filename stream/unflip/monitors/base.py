"""What the engine needs from anything that measures."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from unflip.batches import Labels, Observation, Predictions
from unflip.state import Stateful
from unflip.summary import Summary


class Monitor(Stateful, Protocol):
    """Predictions and labels in, figures out. Inherit from it for the defaults."""

    def update(self, observation: Observation) -> None: ...

    def report(self, *, solve: bool) -> Mapping[str, Any]:
        """A part of the summary. Maps under a key that two monitors give are merged.

        Without `solve`, slow figures are as they were last found.
        """
        return {}

    def warnings(self, summary: Summary) -> Iterable[str]:
        return ()

    def background_work(self) -> Callable[[], None] | None:
        """Something slow that another thread may do, to improve later reports."""
        return None


class HeldOut(Protocol):
    """The metrics of a fixed model on a test set, by the true label where there is one."""

    def update(self, predictions: Predictions, labels: Labels) -> None: ...

    def metrics(self) -> Mapping[str, Any] | None: ...
