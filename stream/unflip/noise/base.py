"""What the evaluation needs to know about the way from a true label to a seen one."""

from typing import Protocol, TypeVar

Estimate_co = TypeVar("Estimate_co", covariant=True)


class NoiseModel(Protocol[Estimate_co]):
    """P(seen | true class, labeller), given or estimated. Its learner updates and stores it."""

    def now(self) -> Estimate_co: ...

    def over_stream(self) -> Estimate_co:
        """The mean over all events so far."""
