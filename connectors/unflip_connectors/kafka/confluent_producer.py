"""The producer on confluent-kafka, which wraps librdkafka."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from unflip_connectors.kafka.client import Refused
from unflip_connectors.kafka.librdkafka import config_of, translated
from unflip_connectors.kafka.topic import Topic

log = logging.getLogger("unflip")

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_PURGED = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
_SHRINK = 4


class ConfluentProducer:
    """librdkafka never splits a batch that a topic finds too large, so this makes smaller ones."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._failures: list[tuple[KafkaError, Message]] = []
        self._unsent: deque[Message] = deque()  # taken back, and to be sent before all others
        self._config: dict[str, Any] = {
            "enable.idempotence": True,  # Without it, a retry can change the order.
            "partitioner": "murmur2_random",  # A key goes where Java and kafka-python put it.
            **config_of(topic),
            "acks": "all",
            "message.timeout.ms": 0,  # for ever
            "delivery.report.only.error": True,
            "on_delivery": lambda *report: self._failures.append(report),
        }
        # No later batch may pass one that was refused.
        self._config["enable.gapless.guarantee"] = self._config["enable.idempotence"]
        with translated(topic):
            self._producer = Producer(self._config)

    def send(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> int:
        return 0 if self._unsent else self._queue(values, keys)

    def flush(self, timeout: float) -> int:
        if self._unsent:
            values = cast(list[bytes], list(map(Message.value, self._unsent)))
            for _ in range(self._queue(values, list(map(Message.key, self._unsent)))):
                self._unsent.popleft()
        try:
            waiting = self._producer.flush(timeout)
        except KafkaException as fatal:
            self._start_again(fatal.args[0])
            return len(self._unsent)
        if self._failures:
            self._start_again(self._failures[0][0])
            return len(self._unsent)
        return waiting + len(self._unsent)

    def close(self) -> None:
        self._take_back()
        self._producer.close()

    def _queue(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> int:
        produce, name = self._producer.produce, self._topic.address.topic
        with translated(self._topic):
            for queued, (value, key) in enumerate(zip(values, keys, strict=True)):
                try:
                    produce(name, value, key)
                except BufferError:
                    return queued
                except KafkaException as error:
                    if error.args[0].code() != KafkaError._FATAL:
                        raise
                    return queued  # The next flush learns the cause.
        return len(values)

    def _take_back(self) -> None:
        """Have all that is not acknowledged reported as a failure."""
        self._producer.purge()
        while len(self._producer):
            with suppress(KafkaException):
                self._producer.poll(0.01)

    def _start_again(self, cause: KafkaError) -> None:
        self._take_back()
        refusals = [failure for failure in self._failures if failure[0].code() not in _PURGED]
        if not refusals:
            raise Refused(self._topic.without_secrets(cause.str()))
        size = int(self._config["batch.size"])
        for error, message in refusals:
            if error.code() not in _TOO_LARGE or len(message) >= size:  # It was sent by itself.
                raise Refused(self._topic.without_secrets(error.str()))
        purged = [failure for failure in self._failures if failure[0].code() in _PURGED]
        self._unsent.extendleft(message for _, message in reversed(refusals + purged))
        self._failures.clear()
        self._producer.close()
        self._config["batch.size"] = max(size // _SHRINK, 1)
        log.info("%s refuses batches of %d bytes. Sending smaller ones.", self._topic, size)
        with translated(self._topic):
            self._producer = Producer(self._config)
