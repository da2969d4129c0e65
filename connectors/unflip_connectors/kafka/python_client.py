"""The consumer and the producer on kafka-python."""

import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import (
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from unflip_connectors.kafka.client import (
    NO_LEADER,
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

_FOREVER_MS = 2**53
_WRONG_LOGIN = errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Keeps why the last connection failed, which the calls that then time out do not say."""

    failure: BaseException | None = None

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.failure, _WRONG_LOGIN) and not self.bootstrapped:
            raise self.failure  # The library would try again until its time is up.
        connection = super().get_connection(*arguments, **options)
        if not connection.init_future.is_done:
            connection.init_future.add_errback(self._note)
        return connection

    def _note(self, failure: BaseException) -> None:
        if self.failure is None or not isinstance(failure, errors.KafkaTimeoutError):
            self.failure = failure


def _connected(topic: Topic, config: dict[str, Any], *, creates: bool) -> KafkaNetClient:
    """A network client that has reached a broker. Given an api_version, the library's hangs."""
    selector = NetworkSelector(**config)
    connections = _Connections(selector, **config)
    network = KafkaNetClient(selector, connections)
    # Version 3.0 takes this option, but does not hand it to its metadata requests.
    network.cluster.config["allow_auto_create_topics"] = creates
    with ExitStack() as on_failure:
        on_failure.callback(network.close)
        try:
            network.check_version(timeout_ms=config["bootstrap_timeout_ms"])
        except errors.KafkaTimeoutError:
            cause = str(connections.failure or "no broker answers")
            raise Unavailable(topic.without_secrets(cause)) from None
        on_failure.pop_all()
    network.cluster.add_topic(topic.address.topic)
    return network


class PythonConsumer:
    """The `Consumer` on kafka-python."""

    decodes_in_python = True

    def __init__(self, topic: Topic, *, commits: bool, creates: bool) -> None:
        self._topic = topic
        self._name = topic.address.topic
        config = _config(topic, KafkaConsumer)
        has_transactions = (config.get("api_version") or (0, 11)) >= (0, 11)

        def network(**config: Any) -> KafkaNetClient:
            self._network = _connected(topic, config, creates=creates)
            on_failure.callback(self._network.close)
            return self._network

        with _translated(topic), ExitStack() as on_failure:
            self._consumer = KafkaConsumer(
                **config,
                kafka_client=network,
                group_id=topic.group if commits else None,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed" if has_transactions else "read_uncommitted",
            )
            on_failure.pop_all()
        self._cluster, self._fetcher = self._network.cluster, self._consumer._fetcher

    def leaders(self, timeout: float) -> dict[int, int]:
        # `partitions_for_topic` would answer from its cache, or else wait with no timeout.
        self._cluster.add_topic(self._name)
        self._answer(self._cluster.request_update(), timeout)
        keys = self._keys(self._cluster.partitions_for_topic(self._name) or ())
        if not keys:
            raise Unavailable("the topic has no partitions yet")
        found = {key.partition: self._cluster.leader_for_partition(key) for key in keys}
        return {key: NO_LEADER if leader is None else leader for key, leader in found.items()}

    def topic_id(self, timeout: float) -> str | None:
        found = self._cluster.topic_id(self._name)
        return found.hex if found and found.int else None

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        starts = self._offsets_at(OffsetSpec.EARLIEST, partitions, timeout)
        ends = self._offsets_at(OffsetSpec.LATEST, partitions, timeout)
        if len(starts) + len(ends) < 2 * len(partitions):
            raise Unavailable("a partition has no leader")
        return Bounds(
            {partition: start.offset for partition, start in starts.items()},
            {partition: end.offset for partition, end in ends.items()},
            known_epochs({partition: end.leader_epoch for partition, end in ends.items()}),
        )

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        found = self._offsets_at(time, partitions, timeout)
        return {partition: first.offset for partition, first in found.items()}

    def epoch_ends(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        # The library's own check misses cuts: a fetch of no records makes it forget the epoch.
        leaders, ends = self.leaders(timeout), {}
        for leader in {leaders.get(partition, NO_LEADER) for partition in epochs} - {NO_LEADER}:
            asked = [
                (key.partition, self._current_epoch(key), epochs[key.partition])
                for key in self._keys(epochs)
                if leaders.get(key.partition) == leader
            ]
            request = OffsetForLeaderEpochRequest[2](topics=[(self._name, asked)])
            answer = self._answer(self._soon(self._network.send, leader, request), timeout)
            for found in answer.topics[0].partitions:
                if found.error_code == errors.TopicAuthorizationFailedError.errno:
                    raise Refused(str(errors.TopicAuthorizationFailedError()))
                if not found.error_code and found.end_offset >= 0:
                    ends[found.partition] = min(found.end_offset, offsets[found.partition])
        self._fetcher.close()  # Despite its name, this only drops the records that it holds.
        self._fetcher._completed_fetches.clear()
        return ends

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
            {key.partition: some[-1].offset + 1 for key, some in fetched.items()},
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

    def _current_epoch(self, key: TopicPartition) -> int:
        """A request names it, so that a leader which has been replaced refuses to answer."""
        epoch: int | None = self._cluster.leader_epoch_for_partition(key)
        return -1 if epoch is None else epoch

    def _offsets_at(self, time: int, partitions: Collection[int], timeout: float) -> dict[int, Any]:
        """Each offset with its epoch. `end_offsets` drops the epoch, and spins on an old leader."""
        keys = self._keys(partitions)
        if any(self._cluster.leader_for_partition(key) in (None, NO_LEADER) for key in keys):
            raise Unavailable("a partition has no leader")
        asked = self._soon(self._fetcher._send_list_offsets_requests, dict.fromkeys(keys, time))
        found, unanswered = self._answer(asked, timeout)
        if unanswered:
            raise Unavailable("a partition has no leader")
        return {key.partition: offset for key, offset in found.items()}

    def _soon(self, *call: Any) -> Any:
        """Make a call on the library's network thread, and return its future."""
        return self._network._manager.call_soon(*call)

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
    """A producer whose `close` ends its thread, even in an outage."""

    def flush(self, timeout: float | None = None) -> None:
        """`close` flushes first, and a timeout there would leave the sender's thread running."""
        # UnknownError: the batch that it waited for was too large, and has been split in two.
        with suppress(errors.KafkaTimeoutError, errors.UnknownError):
            super().flush(timeout)


class PythonProducer:
    """The `Producer` on kafka-python."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._unanswered: deque[Any] = deque()  # futures, oldest first
        with _translated(topic):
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
