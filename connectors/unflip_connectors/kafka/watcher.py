"""Watches a topic from a thread, since a fetch does not tell an outage from a quiet topic."""

import threading
import time

from unflip_connectors.kafka.client import Bounds, Refused, Trouble
from unflip_connectors.kafka.connect import open_consumer
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.topic import Topic, persist

_INTERVAL_SECONDS = 1.0
_PATIENCE_SECONDS = 2.0  # A leader election or a dropped connection is not yet an outage.
_CLOSE_SECONDS = 0.5


class Watcher:
    """Knows the topic's partitions and their bounds, and whether its brokers answer."""

    def __init__(self, topic: Topic, meanwhile: str, *, creates: bool = False) -> None:
        self._consumer = open_consumer(topic, creates=creates)
        self._asked_at = time.monotonic()
        try:
            self.bounds = persist(self._probe, topic.start_timeout, await_topic=creates)
        except BaseException:
            self._consumer.close()
            raise
        self.refusal: Refused | None = None
        self._outage = Outage(str(topic), meanwhile)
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

    def _probe(self, timeout: float) -> Bounds:
        return self._consumer.bounds(self._consumer.partitions(timeout), timeout)

    def _watch(self) -> None:
        while self.refusal is None:
            self._wanted.wait(_INTERVAL_SECONDS)
            self._wanted.clear()
            if self._closed:
                break
            self._look()
        self._consumer.close()

    def _look(self) -> None:
        asked_at = time.monotonic()
        try:
            bounds = persist(self._probe, _PATIENCE_SECONDS, await_topic=True)
        except Refused as refusal:
            self.refusal = refusal
        except Trouble as trouble:
            if not self._closed:
                self._outage.report(trouble)
        else:
            self._outage.end()
            with self._answered:
                self.bounds, self._asked_at = bounds, asked_at
                self._answered.notify_all()
