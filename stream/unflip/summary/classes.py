"""The figures that only classes and labellers have."""

from typing import TypedDict


class Confusion(TypedDict):
    true: str
    seen: str
    share: float  # of the labeller's votes on events of the true class


class Labeller(TypedDict):
    votes: int
    accuracy: float
    interval: list[float]
    basis: str  # "audits", or "agreement" with the model and the other labellers
    recent_accuracy: float
    confusion: Confusion | None
    flag: str | None  # "guessing" or "inverting"
    worse: bool
    alarms: int


class LabellerTable(TypedDict):
    tracked: int
    capacity: int
    evicted: int
