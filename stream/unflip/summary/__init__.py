"""The object that a job reports. docs/summary.md says what each key means."""

from typing import Any, NotRequired, TypedDict

from unflip.summary.classes import ClassFigures
from unflip.summary.forest import ForestReport, Importance
from unflip.summary.label_sets import LabelSetFigures
from unflip.summary.quality import QualityFigures
from unflip.summary.waiting import WaitingFigures

REGRETS = ("bound", "certificate", "window", "exact")


class Reject(TypedDict):
    where: str
    reason: str
    detail: str
    id: str | int | None
    record: str | None


class FieldReading(TypedDict):
    read_as: str
    also: NotRequired[str]
    note: NotRequired[str]


class Features(TypedDict):
    slots: int
    capacity: int
    shared: int
    strongest: NotRequired[list[Importance] | None]


class Decision(TypedDict):
    threshold: float | None
    flag_share: float | None
    utility: str


class Summary(QualityFigures, ClassFigures, LabelSetFigures, WaitingFigures):
    task: str
    learner: str
    frozen: bool
    events: int
    passes: int
    undecodable: int
    gaps: int
    learned: int
    unlabelled: int
    rejected: int
    outcomes: dict[str, int]
    rejected_by_reason: dict[str, int]
    recent_rejects: list[Reject]
    label_words: NotRequired[dict[str, str]]
    decision: Decision
    regret: dict[str, float | None]
    regret_per_event: dict[str, float | None]
    fields: dict[str, FieldReading]
    features: Features
    forest: NotRequired[ForestReport | None]
    changes: list[dict[str, Any]]
    warnings: list[str]
