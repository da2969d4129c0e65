"""A job's figures at one moment, for whoever displays them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

from unflip.summary import Row, Summary

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


@dataclass(frozen=True)
class Activity:
    """When things last happened, as Unix times, and what happened in the last few minutes."""

    started: float = 0.0
    last_record: float = 0.0
    last_label: float = 0.0
    last_loss: float | None = None  # of records that were never read
    last_alarms: dict[str, float] = field(default_factory=dict)  # by signal
    recent_events: int = 0
    recent_rejected: int = 0
    recent_lag_change: int = 0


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
    outputs_down: tuple[str, ...] = ()  # such as "predictions"
    activity: Activity = Activity()


@dataclass(frozen=True)
class Snapshot:
    """A job's summary, health and history at one moment. It never changes, so threads share it."""

    summary: Summary
    health: Health
    history: list[dict[str, Any]]  # oldest first; see runtime.history
    time: float  # Unix time at which it was taken
    # The job's `audit_queue` or `suspects` as they are now, up to a count. The summary cuts them.
    sheet: Callable[[str, int | None], list[Row]] | None = None
    answer_fields: tuple[str, str] = "audit_label", "correction_label"

    def named(self, name: str | None) -> "Snapshot":
        """With the job's name in the summary. No checkpoint has it, as it is not the model's."""
        summary = cast(Summary, {**self.summary, "name": name})
        return replace(self, summary=summary) if name else self
