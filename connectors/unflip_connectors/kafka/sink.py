"""A topic as a sink: each JSON line is one message, delivered at least once."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from unflip_connectors.kafka.client import ClientError
from unflip_connectors.kafka.keys import keys_of_lines
from unflip_connectors.kafka.libraries import open_producer
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.topic import Topic
from unflip_connectors.kafka.watcher import Watcher
from unflip_records.errors import RunError

_MOST_WAITING = 50_000  # messages; beyond it `write` waits, so that memory stays bounded
_SEND_AT_ONCE = 5_000
_WAIT_SECONDS = 0.2
_PATIENCE_SECONDS = 3.0  # without an acknowledgement, before that counts as an outage
_MEANWHILE = "Waiting; the output is kept and sent again."


class KafkaSink:
    """The `Sink` for a topic. It waits out an outage, or raises RunError once `stopping` is set."""

    def __init__(
        self, url: str, settings: KafkaSettings, stopping: threading.Event | None = None
    ) -> None:
        self._topic = Topic(url, settings)
        self._stopping = stopping or threading.Event()
        self._outage = Outage(str(self._topic), _MEANWHILE)
        self._failure: RunError | None = None
        self._closed = False
        with self._topic.starting(), ExitStack() as on_failure:
            self._watcher = Watcher(self._topic, _MEANWHILE, creates=True)
            on_failure.callback(self._watcher.close)
            self._producer = open_producer(self._topic)
            on_failure.pop_all()

    @property
    def connected(self) -> bool:
        return self._watcher.connected and not self._outage.active and self._failure is None

    def write(self, lines: bytes) -> None:
        values = list(filter(None, lines.split(b"\n")))
        keys = keys_of_lines(lines) if b'{"id":' in lines else [None] * len(values)
        sent, progressed_at = 0, time.monotonic()
        with self._sending():
            while sent < len(values):
                self._drain(down_to=_MOST_WAITING)
                part = slice(sent, sent + _SEND_AT_ONCE)
                if queued := self._producer.send(values[part], keys[part]):
                    sent, progressed_at = sent + queued, time.monotonic()
                    self._outage.end()
                else:
                    self._endure(progressed_at, len(values) - sent)
                    time.sleep(_WAIT_SECONDS)

    def sync(self) -> None:
        with self._sending():
            self._drain(down_to=0)

    def close(self) -> None:
        """Deliver what is left. After a failure, which has been raised already, just let go."""
        if self._closed:
            return
        self._closed = True
        with closing(self._watcher), closing(self._producer):
            if self._failure is None:
                self.sync()

    @contextmanager
    def _sending(self) -> Iterator[None]:
        """Once a message is lost, no later `sync` may claim that all have arrived."""
        if self._failure is not None:
            raise self._failure
        try:
            yield
        except ClientError as error:
            self._failure = RunError(f"{self._topic} cannot be written: {error}.")
            raise self._failure from None

    def _drain(self, down_to: int) -> None:
        waiting, progressed_at = self._producer.flush(0), time.monotonic()
        while waiting > down_to:
            before, waiting = waiting, self._producer.flush(_WAIT_SECONDS)
            if waiting < before:
                progressed_at = time.monotonic()
                self._outage.end()
            else:
                self._endure(progressed_at, waiting)
        if not waiting and not down_to:
            self._outage.end()

    def _endure(self, progressed_at: float, waiting: int) -> None:
        if time.monotonic() - progressed_at < _PATIENCE_SECONDS:
            return
        cause = f"no broker has acknowledged the last {waiting:,} messages"
        if self._stopping.is_set():
            raise ClientError(f"{cause}, and the run is stopping")
        self._outage.report(cause)
