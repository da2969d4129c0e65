"""The consumer and the producer on confluent-kafka, which wraps librdkafka."""

import logging
import re
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, cast

import confluent_kafka
import numpy as np
from confluent_kafka import (
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from unflip_connectors.kafka.client import (
    Bounds,
    ClientError,
    Epochs,
    Messages,
    MissingTopic,
    Offsets,
    OutOfRange,
    Refused,
    Unavailable,
    known_epochs,
)
from unflip_connectors.kafka.options import OPTIONS
from unflip_connectors.kafka.topic import Topic, retry
from unflip_records.errors import InputError

log = logging.getLogger("unflip")
# librdkafka would write every failed attempt of an outage to stderr. No one else has this logger.
_NO_LOG = logging.Logger("librdkafka", logging.CRITICAL + 1)

_CUT = re.compile(r"broker end offset is (-?\d+)")  # Only the error's words say where.
_CONSUMER_DEFAULTS = {
    "queued.max.messages.kbytes": 32 * 1024,
    "fetch.queue.backoff.ms": 5,  # The default idles for a second each time the queue is full.
    "session.timeout.ms": 6_000,  # how long a commit waits for a coordinator
}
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
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_PURGED = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
_SHRINK = 4


class ConfluentConsumer:
    """The `Consumer` on confluent-kafka."""

    decodes_in_python = False

    def __init__(self, topic: Topic, *, creates: bool) -> None:
        self._topic = topic
        self._name = topic.address.topic
        self._connection_errors = _ConnectionErrors()
        self._has_controller = False  # librdkafka asks only that broker for a topic's id
        fixed = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "allow.auto.create.topics": creates,
            "error_cb": self._connection_errors.note,
        }
        config = {"group.id": topic.group} | _CONSUMER_DEFAULTS | _config_of(topic) | fixed
        with _translated(topic):
            self._consumer = confluent_kafka.Consumer(config)

    def leaders(self, timeout: float) -> dict[int, int]:
        with _translated(self._topic):
            try:
                cluster = self._consumer.list_topics(self._name, timeout)
            except KafkaException as vague:
                self._consumer.poll(0)  # runs `error_cb`, which learns the cause
                raise KafkaException(self._connection_errors.latest or vague.args[0]) from None
            self._consumer.poll(0)
            self._connection_errors.latest = None  # They have passed.
            self._has_controller = cluster.controller_id in cluster.brokers
            found = cluster.topics[self._name]
            if found.error:
                raise KafkaException(found.error)
        return {number: partition.leader for number, partition in found.partitions.items()}

    def topic_id(self, timeout: float) -> str | None:
        if not self._has_controller:
            return None
        with _translated(self._topic):
            self._admin.poll(0)  # or its log would pile up
            # It would wait for the broker that it last took for the controller, even a dead one.
            self._admin.list_topics(self._name, timeout)
            asked = self._admin.describe_topics(
                TopicCollection([self._name]), request_timeout=timeout
            )
            found = asked[self._name].result().topic_id
        halves = found.get_most_significant_bits(), found.get_least_significant_bits()
        return "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else None

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        starts = self._offsets_at(confluent_kafka.OFFSET_BEGINNING, partitions, timeout)
        ends = self._offsets_at(confluent_kafka.OFFSET_END, partitions, timeout)
        if any(key.offset < 0 for key in starts + ends):
            raise Unavailable("a partition has no leader")
        return Bounds(
            {key.partition: key.offset for key in starts},
            {key.partition: key.offset for key in ends},
            known_epochs({key.partition: key.leader_epoch for key in ends}),
        )

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        found = self._offsets_at(time, partitions, timeout)
        return {key.partition: key.offset for key in found if key.offset >= 0}

    def epoch_ends(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        """librdkafka checks the epoch of an offset that it seeks, and then fetches or fails."""
        self.assign({})
        self.leaders(timeout)
        self.assign(self.bounds(epochs, timeout).ends)  # No fetch before the seek may fail.
        for partition, epoch in epochs.items():
            place = TopicPartition(self._name, partition, offsets[partition], "", epoch)
            retry(partial(self._seek, place), timeout)
        deadline, waiting, ends = time.monotonic() + timeout, set(epochs), {}
        with _translated(self._topic):
            while waiting and (left := deadline - time.monotonic()) > 0:
                if (event := self._consumer.poll(left)) is None:
                    break
                partition, failure = cast(int, event.partition()), event.error()
                cut = None
                if failure and failure.code() != KafkaError._PARTITION_EOF:
                    if not isinstance(error := _translate(self._topic, failure), OutOfRange):
                        raise error
                    cut = _CUT.search(failure.str())
                if partition in waiting:
                    waiting.remove(partition)
                    self.release([partition])
                    ends[partition] = int(cut[1]) if cut else offsets[partition]
        return {partition: end for partition, end in ends.items() if end >= 0}

    def assign(self, offsets: Offsets) -> None:
        with _translated(self._topic):
            self._consumer.assign(self._keys(offsets))

    def release(self, partitions: Collection[int]) -> None:
        with _translated(self._topic):
            self._consumer.incremental_unassign(self._keys(dict.fromkeys(partitions, 0)))

    pause = release  # librdkafka's own pause drops what was fetched, too.

    def resume(self, offsets: Offsets) -> None:
        with _translated(self._topic):
            self._consumer.incremental_assign(self._keys(offsets))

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
        read_to, epochs = {}, {}
        for last in np.flatnonzero(np.diff(partitions, append=-1)):
            partition = int(partitions[last])
            read_to[partition] = int(offsets[last]) + 1
            reached[partition] = max(reached.get(partition, 0), read_to[partition])
            epochs[partition] = polled[last].leader_epoch()
        values = list(map(Message.value, polled))
        keys = list(map(Message.key, polled)) if self._topic.reads_keys else []
        return Messages(values, keys, partitions, offsets, reached, read_to, known_epochs(epochs))

    def commit(self, offsets: Offsets, timeout: float) -> None:
        self.leaders(timeout)  # A commit takes no timeout, so see first that a broker is there.
        with _translated(self._topic):
            _checked(self._consumer.commit(offsets=self._keys(offsets), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()
        vars(self).pop("_admin", None)  # It closes with its last reference.

    def _keys(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._name, *place) for place in offsets.items()]

    @cached_property
    def _admin(self) -> AdminClient:
        """A consumer is not told the topic's id."""
        return AdminClient(_config_of(self._topic) | {"allow.auto.create.topics": False})

    def _seek(self, place: TopicPartition, _: float) -> None:
        """It fails until an assignment has taken effect."""
        with _translated(self._topic):
            self._consumer.seek(place)

    def _offsets_at(
        self, time: int, partitions: Collection[int], timeout: float
    ) -> list[TopicPartition]:
        """One request to each broker, where `get_watermark_offsets` makes two a partition."""
        asked = self._keys(dict.fromkeys(partitions, time))
        with _translated(self._topic):
            return _checked(self._consumer.offsets_for_times(asked, timeout))

    def _ends_reached(self, events: list[Message]) -> Offsets:
        """Raises the errors among the events, except those that librdkafka retries itself."""
        ends = {}
        for event in events:
            failure = cast(KafkaError, event.error())
            if failure.code() == KafkaError._PARTITION_EOF:
                ends[event.partition()] = event.offset()
            elif not isinstance(error := _translate(self._topic, failure), Unavailable):
                raise error
        return cast(Offsets, ends)


class _ConnectionErrors:
    """Keeps why connections fail, which the calls that then time out do not say."""

    def __init__(self) -> None:
        self.latest: KafkaError | None = None

    def note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.latest = error


class ConfluentProducer:
    """The `Producer` on confluent-kafka.

    librdkafka never splits a batch that a topic finds too large, so this makes smaller ones.
    """

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._failures: list[tuple[KafkaError, Message]] = []
        self._unsent: deque[Message] = deque()  # taken back, and to be sent before all others
        self._config: dict[str, Any] = {
            "enable.idempotence": True,  # Without it, a retry can change the order.
            "partitioner": "murmur2_random",  # A key goes where Java and kafka-python put it.
            **_config_of(topic),
            "acks": "all",
            "message.timeout.ms": 0,  # for ever
            "delivery.report.only.error": True,
            "on_delivery": lambda *report: self._failures.append(report),
        }
        # No later batch may pass one that was refused.
        self._config["enable.gapless.guarantee"] = self._config["enable.idempotence"]
        with _translated(topic):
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
        with _translated(self._topic):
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
        with _translated(self._topic):
            self._producer = Producer(self._config)


def _config_of(topic: Topic) -> dict[str, Any]:
    """The options under librdkafka's names."""
    config: dict[str, Any] = {"bootstrap.servers": topic.address.brokers, "logger": _NO_LOG}
    for key, value in topic.options.items():
        if key in _NEEDLESS or key.startswith("schema_registry_"):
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


def _translate(topic: Topic, error: KafkaError) -> ClientError:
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
        raise _translate(topic, exception.args[0]) from None
