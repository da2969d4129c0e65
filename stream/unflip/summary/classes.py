"""The figures that only classes and labellers have."""

from typing import TypedDict


class Confusion(TypedDict):
    true: str
    seen: str
    share: float  # of the labeller's audited votes on events of the true class


class Labeller(TypedDict):
    """One labeller's record. From `accuracy` to `confusion`, it is null without enough audits."""

    votes: int
    agreement: float | None  # with the other labellers' votes on the same events
    recent_agreement: float | None
    audits: int
    accuracy: float | None
    interval: list[float] | None
    basis: str | None
    recent_accuracy: float | None
    confusion: Confusion | None
    flag: str | None  # "guessing" or "inverting"
    worse: bool
    alarms: int


class AtConfidence(TypedDict):
    """The events whose predicted class has at least this probability, and the accuracy on them."""

    confidence: float
    decided: float  # as a share of the labelled events
    observed: float | None
    estimated: float | None
    interval: list[float] | None
    true: float | None


class LabellerTable(TypedDict):
    tracked: int
    capacity: int
    evicted: int
