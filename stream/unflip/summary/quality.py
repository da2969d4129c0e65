"""How good the model is, and what is known about the noise."""

from typing import Any, NotRequired, TypedDict

Metrics = dict[str, float | None]
Intervals = dict[str, list[float] | None]


class Noise(TypedDict):
    source: str
    rho_pos: float | None
    rho_neg: float | None
    rho_pos_interval: list[float] | None
    rho_neg_interval: list[float] | None
    identified: bool | None
    audits: int
    share: NotRequired[float | None]


class Window(TypedDict):
    events: int
    metrics: dict[str, Metrics | None]
    intervals: Intervals | None


class Drift(TypedDict):
    alarms: list[dict[str, Any]]
    counts: dict[str, int]
    active: dict[str, bool]


class QualityFigures(TypedDict):
    noise: Noise
    metrics: dict[str, Metrics | None]  # by observed, estimated, true and test
    intervals: Intervals | None
    window: Window
    drift: Drift | None
    suspects: list[dict[str, Any]]
