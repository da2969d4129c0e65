"""What has become of events and labels that came apart, and the log's own time."""

from typing import TypedDict


class BufferFigures(TypedDict):
    bytes: int
    byte_limit: int
    evicted: int


class ClockFigures(TypedDict):
    time: float | None  # Unix seconds
    start: float | None
    out_of_order: int
    missing: int
    far_ahead: int


class WaitingFigures(TypedDict):
    late_labels: dict[str, int]
    label_buffer: BufferFigures
    clock: ClockFigures | None
