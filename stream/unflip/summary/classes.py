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


class ByClass(TypedDict):
    labels: int
    observed: dict[str, float | None] | None  # precision and recall
    estimated: dict[str, float | None] | None
    true: dict[str, float | None] | None


class Inferred(TypedDict):
    events: int
    calibrated: bool
    mean_confidence: float | None
    accuracy: float | None  # on true labels, as is the next
    calibration_error: float | None


class ClassFigures(TypedDict, total=False):
    classes: list[str]
    by_class: dict[str, ByClass]
    labellers: dict[str, Labeller]
    labeller_table: LabellerTable | None
    inferred: Inferred
