"""Watches a topic from a thread, since a fetch does not tell an outage from a quiet topic."""

import threading
import time

from unflip_connectors.kafka.client import NO_LEADER, Bounds, ClientError, Refused, Unavailable
from unflip_connectors.kafka.libraries import open_consumer
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.topic import Topic, retry

_INTERVAL_SECONDS = 1.0
_RETRY_SECONDS = 0.2  # the interval while something fails
_PATIENCE_SECONDS = 2.0  # A leader election or a dropped connection is not yet an outage.
_CLOSE_SECONDS = 0.5


class Watcher:
    """Knows the topic's partitions and their bounds, and whether its brokers answer."""

    def __init__(self, topic: Topic, meanwhile: str, *, creates: bool = False) -> None:
        self._consumer = open_consumer(topic, creates=creates)
        self._asked_at = time.monotonic()
        self._outage = Outage(str(topic), meanwhile, _PATIENCE_SECONDS)
        self._old_ids: set[str] = set()
        try:
            self.bounds = retry(self._first_bounds, topic.start_timeout, await_topic=creates)
        except BaseException:
            self._consumer.close()
            raise
        self.refusal: Refused | None = None
        self._answered = threading.Condition()
        self._wanted = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._watch, name="kafka-watcher", daemon=True)
        self._thread.start()

    @property
    def connected(self) -> bool:
        return not self._outage.active and self.refusal is None

    def bounds_since(self, moment: float, timeout: float) -> Bounds | None:
        """Bounds that were asked for after `moment`, or None if they do not come in time."""
        with self._answered:
            if self._asked_at < moment:
                self._wanted.set()
            fresh = self._answered.wait_for(lambda: self._asked_at >= moment, timeout)
            return self.bounds if fresh else None

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._thread.join(_CLOSE_SECONDS)

    def _watch(self) -> None:
        while self.refusal is None:
            self._wanted.wait(_RETRY_SECONDS if self._outage.failing_since else _INTERVAL_SECONDS)
            self._wanted.clear()
            if self._closed:
                break
            self._look()
        self._consumer.close()

    def _look(self) -> None:
        asked_at = time.monotonic()
        try:
            bounds = self._with_old_figures(self._ask(_PATIENCE_SECONDS))
            with self._answered:
                self.bounds, self._asked_at = bounds, asked_at
                self._answered.notify_all()
            _require_leaders(bounds)
        except Refused as refusal:
            self.refusal = refusal
        except ClientError as error:
            if not self._closed:
                self._outage.report(error, asked_at)
        else:
            self._outage.end()

    def _first_bounds(self, left: float) -> Bounds:
        """Each try is short, so that one dead broker does not use up all the time."""
        return _require_leaders(self._ask(min(left, _PATIENCE_SECONDS)))

    def _ask(self, timeout: float) -> Bounds:
        """After a failure each broker is asked by itself, so that one cannot hide the others."""
        leaders = self._consumer.leaders(timeout)
        groups: dict[int, list[int]] = {}
        for partition, leader in leaders.items():
            if leader != NO_LEADER:
                groups.setdefault(leader if self._outage.failing_since else 0, []).append(partition)
        known = Bounds({}, {}, {})
        for partitions in groups.values():
            try:
                found = self._consumer.bounds(partitions, timeout)
            except Unavailable:
                if len(partitions) == len(leaders):
                    raise
            else:
                known.starts.update(found.starts)
                known.ends.update(found.ends)
                known.epochs.update(found.epochs)
        leaderless = frozenset(leaders.keys() - known.ends.keys())
        return known._replace(topic_id=self._consumer.topic_id(timeout), leaderless=leaderless)

    def _with_old_figures(self, new: Bounds) -> Bounds:
        """Fill in the partitions that did not answer, and see through a broker's stale metadata."""
        old = self.bounds
        if new.topic_id in self._old_ids:
            raise Unavailable("a broker still describes the topic that was deleted")
        if new.topic_id != old.topic_id:
            _require_leaders(new)
            if old.topic_id and new.topic_id:
                self._old_ids.add(old.topic_id)
            return new
        # Under one id, a topic never loses a partition.
        silent = new.leaderless.union(old.ends.keys() - new.ends.keys() if new.topic_id else ())
        starts, ends, epochs = (
            {key: before[key] for key in silent & before.keys()} | now
            for before, now in zip(old[:3], new[:3], strict=True)
        )
        return Bounds(starts, ends, epochs, new.topic_id, silent)


def _require_leaders(bounds: Bounds) -> Bounds:
    if silent := sorted(bounds.leaderless):
        others = f" and {len(silent) - 1} more" * (len(silent) > 1)
        raise Unavailable(f"no leader answers for partition {silent[0]}{others}")
    return bounds
