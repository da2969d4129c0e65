"""A job's figures at one moment, for whoever displays them."""

from dataclasses import dataclass, field
from typing import Any

from unflip.summary import Summary as Summary

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


@dataclass(frozen=True)
class Health:
    """How the process is doing, as opposed to the model."""

    source: str = ""
    connected: bool = True
    lag: dict[str, int] = field(default_factory=dict)  # by partition
    lost_offsets: int = 0
    events_per_second: float | None = None
    checkpoint_time: float | None = None  # Unix time of the last one
    rejecting: bool = False  # nearly every recent event was rejected
    latency_counts: tuple[int, ...] = (0,) * (len(LATENCY_BUCKETS) + 1)  # blocks; not cumulative
    latency_sum: float = 0.0


@dataclass(frozen=True)
class Snapshot:
    """Never changed once made, so any thread may read it."""

    summary: Summary
    health: Health
    history: list[dict[str, Any]]  # oldest first; see engine.history
    time: float  # Unix time at which it was taken
