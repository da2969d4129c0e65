"""The consumer and the producer on confluent-kafka, which wraps librdkafka."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import confluent_kafka
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from unflip_connectors.kafka.client import (
    Bounds,
    Messages,
    MissingTopic,
    Offsets,
    OutOfRange,
    Refused,
    Trouble,
    Unavailable,
)
from unflip_connectors.kafka.options import OPTIONS
from unflip_connectors.kafka.topic import Topic
from unflip_records.errors import InputError

# librdkafka would write every failed attempt of an outage to stderr.
_library_log = logging.getLogger("librdkafka")
_library_log.disabled = True

# librdkafka asks the broker for its versions, and unflip applies the other two itself.
_NEEDLESS = ("api_version", "bootstrap_timeout_ms", "max_poll_records")
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._INVALID_ARG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.INVALID_MSG,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
}
_CONSUMER_DEFAULTS = {
    "queued.max.messages.kbytes": 32 * 1024,
    "fetch.queue.backoff.ms": 5,  # The default idles for a second each time the queue is full.
    "session.timeout.ms": 6_000,  # how long a commit waits for a coordinator
}


class ConfluentConsumer:
    def __init__(self, topic: Topic, *, creates: bool) -> None:
        self._topic = topic
        self._name = topic.address.topic
        self._connection_errors = _ConnectionErrors()
        fixed = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "allow.auto.create.topics": creates,
            "error_cb": self._connection_errors.note,
        }
        config = {"group.id": topic.group} | _CONSUMER_DEFAULTS | _config(topic) | fixed
        with _translated(topic):
            self._consumer = confluent_kafka.Consumer(config)

    def partitions(self, timeout: float) -> list[int]:
        with _translated(self._topic):
            try:
                found = self._consumer.list_topics(self._name, timeout).topics[self._name]
            except KafkaException as vague:
                self._consumer.poll(0)  # runs `error_cb`, which learns the cause
                raise KafkaException(self._connection_errors.take() or vague.args[0]) from None
            self._consumer.poll(0)
            self._connection_errors.take()  # They have passed.
            if found.error:
                raise KafkaException(found.error)
        return sorted(found.partitions)

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        starts = self._offsets_at(confluent_kafka.OFFSET_BEGINNING, partitions, timeout)
        return Bounds(starts, self._offsets_at(confluent_kafka.OFFSET_END, partitions, timeout))

    def assign(self, offsets: Offsets) -> None:
        with _translated(self._topic):
            self._consumer.assign(self._keys(offsets))

    def release(self, partitions: Collection[int]) -> None:
        with _translated(self._topic):
            self._consumer.incremental_unassign(self._keys(dict.fromkeys(partitions, 0)))

    def poll(self, limit: int, timeout: float) -> Messages:
        with _translated(self._topic):
            # Given a timeout, `consume` would wait for all `limit` messages.
            polled = self._consumer.consume(limit, 0)
            if not polled and (first := self._consumer.poll(timeout)) is not None:
                polled = [first, *self._consumer.consume(limit - 1, 0)]
        reached: Offsets = {}
        if any(map(Message.error, polled)):
            reached = self._ends_reached([event for event in polled if event.error()])
            polled = [message for message in polled if not message.error()]
        partitions = np.fromiter(map(Message.partition, polled), np.int64, len(polled))
        offsets = np.fromiter(map(Message.offset, polled), np.int64, len(polled))
        for last in np.flatnonzero(np.diff(partitions, append=-1)):
            partition = int(partitions[last])
            reached[partition] = max(reached.get(partition, 0), int(offsets[last]) + 1)
        return Messages(list(map(Message.value, polled)), partitions, offsets, reached)

    def commit(self, offsets: Offsets, timeout: float) -> None:
        self.partitions(timeout)  # A commit takes no timeout, so see first that a broker is there.
        with _translated(self._topic):
            _checked(self._consumer.commit(offsets=self._keys(offsets), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()

    def _keys(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._name, *place) for place in offsets.items()]

    def _offsets_at(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        """One request to each broker, where `get_watermark_offsets` makes two a partition."""
        asked = self._keys(dict.fromkeys(partitions, time))
        with _translated(self._topic):
            found = _checked(self._consumer.offsets_for_times(asked, timeout))
        if any(key.offset < 0 for key in found):
            raise Unavailable("a partition has no leader")
        return {key.partition: key.offset for key in found}

    def _ends_reached(self, events: list[Message]) -> Offsets:
        """Raises the errors among the events, except those that librdkafka retries itself."""
        ends = {}
        for event in events:
            error = cast(KafkaError, event.error())
            if error.code() == KafkaError._PARTITION_EOF:
                ends[event.partition()] = event.offset()
            elif not isinstance(trouble := _trouble(self._topic, error), Unavailable):
                raise trouble
        return cast(Offsets, ends)


class _ConnectionErrors:
    """Keeps why connections fail, which the calls that then time out do not say."""

    def __init__(self) -> None:
        self._latest: KafkaError | None = None

    def note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._latest = error

    def take(self) -> KafkaError | None:
        latest, self._latest = self._latest, None
        return latest


class ConfluentProducer:
    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._failures: list[KafkaError] = []
        fixed = {
            "acks": "all",
            "message.timeout.ms": 0,  # for ever
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self._failures.append(error),
        }
        ordered = {"enable.idempotence": True}  # Without it, a retry can change the order.
        with _translated(topic):
            self._producer = confluent_kafka.Producer(ordered | _config(topic) | fixed)

    def send(self, values: Sequence[bytes]) -> int:
        produce, name = self._producer.produce, self._topic.address.topic
        with _translated(self._topic):
            for queued, value in enumerate(values):
                try:
                    produce(name, value)
                except BufferError:
                    return queued
        return len(values)

    def flush(self, timeout: float) -> int:
        with _translated(self._topic):
            waiting = self._producer.flush(timeout)
        if self._failures:
            raise Refused(self._topic.without_secrets(self._failures[0].str()))
        return waiting

    def close(self) -> None:
        self._producer.purge()
        self._producer.close()


def _config(topic: Topic) -> dict[str, Any]:
    """The options under librdkafka's names."""
    config: dict[str, Any] = {"bootstrap.servers": topic.address.brokers, "logger": _library_log}
    for key, value in topic.options.items():
        if key in _NEEDLESS:
            continue
        name = OPTIONS[key].librdkafka if key in OPTIONS else key
        if name is None:
            raise InputError(f"--kafka-option {key} does not work with --kafka-client confluent.")
        if key == "ssl_check_hostname":
            value = "https" if value else "none"
        config[name] = "none" if value is None else value
    return config


def _checked(keys: list[TopicPartition]) -> list[TopicPartition]:
    for key in keys:
        if key.error:
            raise KafkaException(key.error)
    return keys


def _trouble(topic: Topic, error: KafkaError) -> Trouble:
    words = topic.without_secrets(error.str())
    if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
        return MissingTopic()
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
        return OutOfRange(words)
    return Refused(words) if error.code() in _REFUSALS or error.fatal() else Unavailable(words)


@contextmanager
def _translated(topic: Topic) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise _trouble(topic, exception.args[0]) from None
