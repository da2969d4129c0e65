"""The consumer and the producer on kafka-python."""

import logging
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from logging.handlers import QueueHandler
from operator import attrgetter
from queue import SimpleQueue
from typing import Any

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from unflip_connectors.kafka.client import (
    Bounds,
    Epochs,
    Messages,
    MissingTopic,
    Offsets,
    OutOfRange,
    Refused,
    Unavailable,
    known_epochs,
)
from unflip_connectors.kafka.topic import Topic

# The library logs every failed attempt of an outage, and at DEBUG the bytes of a SASL login.
_library_log = logging.getLogger("kafka")
_library_log.setLevel(logging.ERROR)
_library_log.propagate = False

_FOREVER_MS = 2**53


class PythonConsumer:
    def __init__(self, topic: Topic, *, commits: bool, creates: bool) -> None:
        self._topic = topic
        self._name = topic.address.topic
        config = _config(topic, KafkaConsumer)
        has_transactions = (config.get("api_version") or (0, 11)) >= (0, 11)

        def network(**config: Any) -> KafkaNetClient:
            client = KafkaNetClient(**config)
            on_failure.callback(client.close)
            # Version 3.0 takes this option, but does not hand it to its metadata requests.
            client.cluster.config["allow_auto_create_topics"] = creates
            # Connect here: given an api_version, the consumer would try with no timeout.
            client.check_version(timeout_ms=config["bootstrap_timeout_ms"])
            self._network, self._cluster = client, client.cluster
            self._cluster.add_topic(self._name)
            return client

        with _translated(topic), _explained(topic), ExitStack() as on_failure:
            self._consumer = KafkaConsumer(
                **config,
                kafka_client=network,
                group_id=topic.group if commits else None,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed" if has_transactions else "read_uncommitted",
            )
            on_failure.pop_all()

    def partitions(self, timeout: float) -> list[int]:
        # `partitions_for_topic` would answer from its cache, or else wait with no timeout.
        self._answer(self._cluster.request_update(), timeout)
        partitions = self._cluster.partitions_for_topic(self._name)
        if not partitions:
            raise Unavailable("the topic has no partitions yet")
        return sorted(partitions)

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        keys, topic_id = self._keys(partitions), self._cluster.topic_id(self._name)
        epochs = {key.partition: self._cluster.leader_epoch_for_partition(key) for key in keys}
        with _translated(self._topic):
            starts = self._consumer.beginning_offsets(keys, timeout * 1000)
            ends = self._consumer.end_offsets(keys, timeout * 1000)
        return Bounds(
            {key.partition: starts[key] for key in keys},
            {key.partition: ends[key] for key in keys},
            known_epochs(epochs),
            topic_id.hex if topic_id and topic_id.int else None,
        )

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        times = dict.fromkeys(self._keys(partitions), time)
        with _translated(self._topic):
            found = self._consumer.offsets_for_times(times, timeout * 1000)
        return {key.partition: first.offset for key, first in found.items() if first}

    def cuts(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        # The library's own check misses cuts: a fetch of no records makes it forget the epoch.
        self.partitions(timeout)
        ends = {
            key.partition: self._end_of_epoch(key, epochs, timeout) for key in self._keys(epochs)
        }
        return {partition: end for partition, end in ends.items() if end < offsets[partition]}

    def assign(self, offsets: Offsets) -> None:
        keys = self._keys(offsets)
        self._consumer.assign(keys)
        self._consumer.resume(*keys)
        for key in keys:
            self._consumer.seek(key, offsets[key.partition])

    def release(self, partitions: Collection[int]) -> None:
        self._consumer.assign(list(self._consumer.assignment() - set(self._keys(partitions))))

    def pause(self, partitions: Collection[int]) -> None:
        self._consumer.pause(*self._keys(partitions))

    def resume(self, offsets: Offsets) -> None:
        self._consumer.resume(*self._keys(offsets))

    def poll(self, limit: int, timeout: float) -> Messages:
        with _translated(self._topic):
            fetched = self._consumer.poll(timeout * 1000, limit)
        # A partition that gave no records may still have moved past an aborted transaction.
        positions = self._consumer._subscription.all_consumed_offsets()
        records = list(chain.from_iterable(fetched.values()))
        partitions = np.array([key.partition for key in fetched], np.int64)
        return Messages(
            list(map(attrgetter("value"), records)),
            list(map(attrgetter("key"), records)) if self._topic.reads_keys else [],
            partitions.repeat(list(map(len, fetched.values()))),
            np.fromiter(map(attrgetter("offset"), records), np.int64, len(records)),
            {key.partition: position.offset for key, position in positions.items()},
            known_epochs({key.partition: some[-1].leader_epoch for key, some in fetched.items()}),
        )

    def commit(self, offsets: Offsets, timeout: float) -> None:
        marks = {
            key: OffsetAndMetadata(offsets[key.partition], "", -1) for key in self._keys(offsets)
        }
        with _translated(self._topic):
            self._consumer.commit(marks, timeout * 1000)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=0)

    def _keys(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._name, partition) for partition in partitions]

    def _end_of_epoch(self, key: TopicPartition, epochs: Epochs, timeout: float) -> int:
        leader = self._cluster.leader_for_partition(key)
        if leader in (None, -1):
            raise Unavailable("a partition has no leader")
        asked = [(key.partition, -1, epochs[key.partition])]  # of whichever leader there is now
        request = OffsetForLeaderEpochRequest[2](topics=[(self._name, asked)])
        sent = self._network._manager.call_soon(self._network.send, leader, request)
        found = self._answer(sent, timeout).topics[0].partitions[0]
        if found.error_code:
            with _translated(self._topic):
                raise errors.for_code(found.error_code)()
        return max(int(found.end_offset), 0)  # -1: the leader's log has nothing of that epoch

    def _answer(self, future: Any, timeout: float) -> Any:
        answered = threading.Event()
        future.add_both(lambda _: answered.set())
        if not answered.wait(timeout):
            raise Unavailable("no broker answers")
        if future.failed():
            with _translated(self._topic):
                raise future.exception
        return future.value


class _ClosableProducer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` flushes first, and a timeout there would leave the sender's thread running."""
        # UnknownError: the batch that it waited for was too large, and has been split in two.
        with suppress(errors.KafkaTimeoutError, errors.UnknownError):
            super().flush(timeout)


class PythonProducer:
    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._unanswered: deque[Any] = deque()  # futures, oldest first
        with _translated(topic), _explained(topic):
            self._producer = _ClosableProducer(
                **{"enable_idempotence": False} | _config(topic, KafkaProducer),
                acks="all",
                delivery_timeout_ms=_FOREVER_MS,
                max_in_flight_requests_per_connection=1,  # A retry must not change the order.
                max_block_ms=500,
            )

    def send(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> int:
        before = len(self._unanswered)
        # It times out when it does not know the topic's partitions and cannot ask.
        with _translated(self._topic), suppress(errors.RetriableError, errors.KafkaTimeoutError):
            for value, key in zip(values, keys, strict=True):
                self._unanswered.append(self._producer.send(self._topic.address.topic, value, key))
        return len(self._unanswered) - before

    def flush(self, timeout: float) -> int:
        if timeout:
            self._producer.flush(timeout)
        while self._unanswered and self._unanswered[0].is_done:
            if self._unanswered[0].failed():
                raise Refused(self._topic.without_secrets(str(self._unanswered[0].exception)))
            self._unanswered.popleft()
        return len(self._unanswered)

    def close(self) -> None:
        self._producer.close(timeout=0)


def _config(topic: Topic, client: Any) -> dict[str, Any]:
    """The options that this kind of client takes: a run may have a consumer and a producer."""
    config = {key: value for key, value in topic.options.items() if key in client.DEFAULT_CONFIG}
    return config | {"bootstrap_servers": topic.address.brokers, "metrics_enabled": False}


@contextmanager
def _translated(topic: Topic) -> Iterator[None]:
    try:
        yield
    except errors.UnknownTopicOrPartitionError:
        raise MissingTopic from None
    except errors.KafkaTimeoutError:
        raise Unavailable("no broker answers") from None
    except (errors.KafkaError, ValueError) as error:
        words = topic.without_secrets(str(error))
        if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
            raise OutOfRange(words) from None
        damaged = isinstance(error, errors.CorruptRecordError)
        if isinstance(error, errors.RetriableError) and not damaged:
            raise Unavailable(words) from None
        raise Refused(words) from None


@contextmanager
def _explained(topic: Topic) -> Iterator[None]:
    """Why a connection failed, such as an unknown certificate, is only in the library's log."""
    logged: SimpleQueue[logging.LogRecord] = SimpleQueue()
    listener = QueueHandler(logged)
    _library_log.addHandler(listener)
    try:
        yield
    except errors.KafkaTimeoutError:
        causes = [logged.get().getMessage() for _ in range(logged.qsize())]
        if any(errors.SaslAuthenticationFailedError.__name__ in cause for cause in causes):
            raise Refused("SASL authentication failed") from None
        cause = causes[0] if causes else "no broker answers"
        raise Unavailable(topic.without_secrets(cause)) from None
    finally:
        _library_log.removeHandler(listener)
