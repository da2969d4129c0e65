"""What has become of events and labels that came apart, and the log's own time."""

from typing import TypedDict


class BufferFigures(TypedDict):
    bytes: int
    byte_limit: int
    evicted: int
    learned_early: int  # of the waiting events


class ClockFigures(TypedDict):
    time: float | None  # Unix seconds
    start: float | None
    out_of_order: int
    missing: int
    far_ahead: int


class DelayFigures(TypedDict):
    """How long reports take, where only positives are reported."""

    unit: str  # of every age here: seconds or events
    reports: int
    median: float | None
    p90: float | None
    p99: float | None
    curve: list[list[float]]  # an age, and the share of reports that has come by then
    wait: float | None
    wait_source: str  # given or observed


class Coverage(TypedDict):
    """Which events the figures of quality cover, where outcomes may be hidden."""

    judged: int
    first_time: float | None  # of those, in Unix seconds
    last_time: float | None
    waiting: int
    before_learning: int
    blocked: int
    explored: int
    withheld: str | None  # the cause: blocked or reports_vanish


class WaitingFigures(TypedDict):
    delays: DelayFigures | None
    late_labels: dict[str, int]
    label_buffer: BufferFigures
    clock: ClockFigures | None
