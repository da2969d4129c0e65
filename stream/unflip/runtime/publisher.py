"""A running job's figures, published for other threads to read."""

import logging
import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unflip.engine.job import Job
from unflip.runtime.history import ActivityTracker, History, Point
from unflip.runtime.outputs import SinkOutputs
from unflip.runtime.snapshot import LATENCY_BUCKETS, Health, Snapshot
from unflip.summary import Summary
from unflip_connectors.base import Source

log = logging.getLogger("unflip")

_PUBLISH_SECONDS = 1.0
_SOLVE_SECONDS = 5.0
_MOST_OF_THE_TIME = 0.02  # that publishing may take from learning
_MOST_OF_IDLE_TIME = 0.1
_LONGEST_PAUSE = 15.0  # or a summary that had to be compiled would look like a stall
_CHART_GROWTH = 50  # a report has a point at every 2% more events
_EARLY_EVENTS = 25, 250  # and before that at every 10% more, within these bounds
_CHART_SOLVES = 8  # points to each solved one


def snapshot_of(job: Job, summary: Summary, health: Health, history: list[Point]) -> Snapshot:
    """A job's snapshot, taken now."""
    fields = job.settings.audit_label, job.settings.correction_label
    return Snapshot(summary, health, history, time.time(), job.reviewer.listing.sheet, fields)


class Publisher:
    """Takes a job's snapshots: every second if `is_live`, and by events if `is_charted`."""

    def __init__(
        self,
        job: Job,
        sources: Sequence[Source],
        outputs: SinkOutputs,
        name: str,
        history: History,
        *,
        is_live: bool,
        is_charted: bool,
    ) -> None:
        self.history = history
        self.checkpoint_time: float | None = None
        self._job, self._sources, self._outputs, self._name = job, sources, outputs, name
        self._is_live, self._is_charted = is_live, is_charted
        self._latencies, self._latency_sum = [0] * (len(LATENCY_BUCKETS) + 1), 0.0
        self._last = time.monotonic(), job.ledger.events
        self._cost = self._busy_seconds = self._solve_due = 0.0
        self._solver: threading.Thread | None = None
        self._logged: Counter[str] = Counter()  # warnings, by code
        summary = job.summary(solve=False)
        self._activity = ActivityTracker(summary, history.points, time.time())
        self._latest = snapshot_of(job, summary, self._health(summary, None), history.points)

    @property
    def snapshot(self) -> Snapshot:
        """The latest, with the outputs' health as of now: one that is down blocks publishing."""
        latest, down = self._latest, self._outputs.disconnected()
        return replace(latest, health=replace(latest.health, outputs_down=down)) if down else latest

    def max_block_events(self, events: int) -> int | None:
        """The most events that a block may hold and still leave a chart enough points."""
        least, most = _EARLY_EVENTS
        early = min(max(least, events // 10), most)
        return max(early, events // _CHART_GROWTH) if self._is_charted else None

    def note_block(self, seconds: float) -> None:
        """Count a block that took this long in the latency histogram."""
        self._latencies[bisect_left(LATENCY_BUCKETS, seconds)] += 1
        self._latency_sum += seconds
        self._busy_seconds += seconds

    def publish_if_due(self) -> None:
        """Take a snapshot, if it is time for one."""
        now, last_events = time.monotonic(), self._last[1]
        if self._is_live and self._is_due(now):
            began = time.thread_time()
            self.publish(solve=False)
            self._cost, self._busy_seconds = time.thread_time() - began, 0.0
            self._solve_in_background(now)
            self._log_warnings(self._latest.summary)
        elif self._job.ledger.events - last_events >= (
            self.max_block_events(last_events) or float("inf")
        ):
            if len(self.history.points) % _CHART_SOLVES == 0 and (
                work := self._job.background_work()
            ):
                work()
            self.publish(solve=False)

    def _is_due(self, now: float) -> bool:
        """Every second, unless that would hold up a learner that has no time to spare."""
        elapsed = now - self._last[0]
        spare = _MOST_OF_IDLE_TIME * (elapsed - self._busy_seconds) + _MOST_OF_THE_TIME * elapsed
        is_affordable = self._cost <= spare or elapsed >= _LONGEST_PAUSE
        return is_affordable and (elapsed >= _PUBLISH_SECONDS or not self._cost)

    def publish(self, *, solve: bool) -> Snapshot:
        """Take a snapshot. Without `solve`, the slow figures are as they were last found."""
        if solve and self._solver:
            self._solver.join()  # or its older answer could replace the final one
        summary, now = self._job.summary(solve=solve), time.monotonic()
        (then, events_then), self._last = self._last, (now, summary["events"])
        health = self._health(summary, (summary["events"] - events_then) / max(now - then, 1e-9))
        self.history.add(summary, health, time.time())
        self._latest = snapshot_of(self._job, summary, health, self.history.points)
        return self._latest

    def _health(self, summary: Summary, events_per_second: float | None) -> Health:
        statuses = [source.status() for source in self._sources]
        lag = {
            "labels-" * index + partition: records
            for index, status in enumerate(statuses)
            for partition, records in status.lag.items()
        }
        lost = sum(status.lost for status in statuses)
        return Health(
            source=self._name,
            connected=all(status.connected for status in statuses),
            lag=lag,
            lost_offsets=lost,
            events_per_second=events_per_second,
            checkpoint_time=self.checkpoint_time,
            rejecting=self._job.ledger.is_rejecting,
            latency_counts=tuple(self._latencies),
            latency_sum=self._latency_sum,
            activity=self._activity.note(summary, sum(lag.values()), lost, time.time()),
        )

    def _solve_in_background(self, now: float) -> None:
        if now < self._solve_due or (self._solver and self._solver.is_alive()):
            return
        if self._job.ledger.outcomes["learned"] and (work := self._job.background_work()):
            self._solver = threading.Thread(target=work, name="unflip-regret", daemon=True)
            self._solver.start()
            self._solve_due = now + _SOLVE_SECONDS

    def _log_warnings(self, summary: Summary) -> None:
        """Log each warning once, however its counts change."""
        so_far: Counter[str] = Counter()  # several fields may each have a warning of one code
        for code, warning in zip(summary["warning_codes"], summary["warnings"], strict=True):
            so_far[code] += 1
            if so_far[code] > self._logged[code]:
                self._logged[code] += 1
                log.warning("%s", warning)
