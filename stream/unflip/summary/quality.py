"""How good the model is, and what is known about the noise."""

from typing import Any, Literal, NotRequired, TypedDict

Metrics = dict[str, float | None]
Intervals = dict[str, list[float] | None]
Basis = Literal["audits", "given rates", "estimated rates"]  # what the estimates rest on


class Noise(TypedDict):
    source: str
    rho_pos: float | None
    rho_neg: float | None
    rho_pos_interval: list[float] | None
    rho_neg_interval: list[float] | None
    identified: bool | None
    audits: int
    share: NotRequired[float | None]


class Trivial(TypedDict):
    """Always guessing the commoner class."""

    accuracy: float
    positive_share: float
    beaten: bool | None


class Threshold(TypedDict):
    threshold: float
    flagged: float
    precision: float | None
    recall: float | None


class Window(TypedDict):
    events: int
    metrics: dict[str, Metrics | None]
    intervals: Intervals | None
    basis: NotRequired[Basis | None]
    audits: NotRequired[int]
    trivial: NotRequired[Trivial | None]


class Drift(TypedDict):
    alarms: list[dict[str, Any]]
    counts: dict[str, int]
    active: dict[str, bool]


class AuditFigures(TypedDict):
    used: int
    to_halve: int | None
    assumption: Literal["holds", "contradicted"] | None
    queued: int
    answered: int
    waiting: int
    expired: int
    unmatched: int
    repeated: int
    corrections: int
    forgotten: int
    queue: list[dict[str, Any]]


class QualityFigures(TypedDict):
    noise: Noise
    basis: Basis | None
    metrics: dict[str, Metrics | None]  # by observed, estimated, true and test
    intervals: Intervals | None
    window: Window
    trivial: NotRequired[Trivial | None]
    thresholds: NotRequired[list[Threshold] | None]
    drift: Drift | None
    audits: AuditFigures
    suspects: list[dict[str, Any]]
