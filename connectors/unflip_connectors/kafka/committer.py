"""Commits offsets to the consumer group. That is for lag tools: no run ever reads them back."""

import threading

from unflip_connectors.kafka.client import ClientError, Consumer, Offsets
from unflip_connectors.kafka.libraries import open_consumer
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.topic import Topic

_COMMIT_SECONDS = 3.0
_RETRY_SECONDS = 2.0


class Committer:
    """Commits the newest offsets from its own thread, and tries again until that works."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._consumer: Consumer | None = None
        self._outage = Outage(
            f"{topic}, commit to group {topic.group!r} (--kafka-group)",
            "Checkpoints are not affected, but lag tools will show old offsets.",
        )
        self._newest: Offsets = {}
        self._committed: Offsets = {}
        self._changed = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="kafka-committer", daemon=True)
        self._thread.start()

    def commit(self, offsets: Offsets) -> None:
        self._newest = offsets
        self._committed = {}  # Commit unchanged offsets too, or an idle group would expire.
        self._changed.set()

    def close(self, timeout: float) -> None:
        """Wait up to `timeout` for the last commit."""
        self._closed = True
        self._changed.set()
        self._thread.join(timeout)

    def _work(self) -> None:
        last_try = False
        while not last_try:
            self._changed.wait(_RETRY_SECONDS if self._outage.active else None)
            self._changed.clear()
            last_try = self._closed
            if self._newest != self._committed:
                self._send(self._newest)
        if self._consumer is not None:
            self._consumer.close()

    def _send(self, offsets: Offsets) -> None:
        try:
            self._consumer = self._consumer or open_consumer(self._topic, commits=True)
            self._consumer.commit(offsets, _COMMIT_SECONDS)
        except ClientError as error:
            self._outage.report(error)
        else:
            self._committed = offsets
            self._outage.end()
