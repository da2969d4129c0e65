"""Brokers for tests and benchmarks: librdkafka's mock cluster, or what UNFLIP_TEST_KAFKA names.

That is `apache` for a cluster that is started here, or the HOST:PORT of your own.
"""

import ctypes
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from ctypes import c_char_p, c_int, c_int16, c_int32, c_int64, c_size_t, c_void_p
from functools import cache, cached_property
from typing import ClassVar

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from unflip_connectors.kafka.settings import KafkaSettings

REAL_BROKER = os.environ.get("UNFLIP_TEST_KAFKA", "").removeprefix("kafka://")
TIMEOUT = 120
PRODUCE, OFFSET_COMMIT = 0, 8  # Kafka's numbers for its requests

_quiet = logging.getLogger("tests.librdkafka")
_quiet.disabled = True


class Broker:
    """Any cluster. All goes through confluent-kafka, and none of it through unflip."""

    options: tuple[str, ...] = ()  # what --kafka-option needs to talk to it
    producing: ClassVar[dict] = {"enable_idempotence": True}  # so that a retry adds nothing

    def __init__(self, address: str):
        self.address = address
        self._config = {"bootstrap.servers": address, "logger": _quiet}
        self._partitions: dict[str, int] = {}

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self._config)

    def url(self, topic: str) -> str:
        return f"kafka://{self.address}/{topic}"

    def settings(self, client: str = "kafka-python", *options: str, **more) -> KafkaSettings:
        return KafkaSettings(client, self.options + options, **more)

    def arguments(self, client: str = "kafka-python") -> list[str]:
        """The command-line options that reach this cluster."""
        return ["--kafka-client", client, *(f"--kafka-option={pair}" for pair in self.options)]

    def create_topic(self, partitions: int = 1, name: str | None = None, **config) -> str:
        """`config` has the topic's settings, with underscores for dots. The mock takes none."""
        name = name or f"unflip-test-{uuid.uuid4().hex[:12]}"
        self._create(name, partitions, **config)
        self._partitions[name] = partitions
        return name

    def producer(self, **config) -> Producer:
        """`config` has librdkafka's names, with underscores for dots."""
        return Producer(self._config | {"max.in.flight": 1} | _dotted(config))

    def produce(
        self,
        topic: str,
        values: Iterable[bytes | None],
        partition: int | None = None,
        keys: Sequence[bytes | None] = (),
        **config,
    ) -> None:
        """Send to one partition, or to each in turn, and wait until all has arrived."""
        failures = []

        def note(error, _):
            failures.append(error)

        defaults = {"queue_buffering_max_messages": 0, "linger_ms": 100} | self.producing
        producer = self.producer(delivery_report_only_error=True, **defaults | config)
        producer.list_topics(topic, TIMEOUT)
        for number, value in enumerate(values):
            target = number % self._partitions[topic] if partition is None else partition
            key = keys[number] if keys else None
            producer.produce(topic, value, key, partition=target, on_delivery=note)
        assert producer.flush(TIMEOUT) == 0
        assert not failures

    def values(self, topic: str) -> list[bytes | None]:
        return [message.value() for message in self.messages(topic)]

    def messages(self, topic: str) -> list[Message]:
        """All that a topic holds, in order within each partition."""
        with self._consumer("unflip-test-reader") as consumer:
            unread = set(consumer.list_topics(topic, TIMEOUT).topics[topic].partitions)
            start = confluent_kafka.OFFSET_BEGINNING
            consumer.assign([TopicPartition(topic, partition, start) for partition in unread])
            messages = []
            while unread:
                message = consumer.poll(TIMEOUT)
                if message.error() is None:
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
            return messages

    def end_offset(self, topic: str, partition: int = 0) -> int:
        with self._consumer("unflip-test-reader") as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT)[1]

    def committed(self, topic: str, group: str) -> dict[int, int]:
        with self._consumer(group) as consumer:
            keys = [TopicPartition(topic, number) for number in range(self._partitions[topic])]
            found = consumer.committed(keys, TIMEOUT)
            return {key.partition: key.offset for key in found if key.offset >= 0}

    def topics(self) -> set[str]:
        return set(self.producer().list_topics(timeout=TIMEOUT).topics)

    def grow(self, topic: str, partitions: int) -> None:
        """Raise the number of partitions."""
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(TIMEOUT)
        self._partitions[topic] = partitions

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        """Do what retention does."""
        for deletion in self.admin.delete_records(
            [TopicPartition(topic, partition, before)]
        ).values():
            deletion.result(TIMEOUT)

    def delete_topics(self, topics: list[str]) -> None:
        for deletion in self.admin.delete_topics(topics).values() if topics else ():
            deletion.result(TIMEOUT)
        for topic in topics:
            del self._partitions[topic]

    def close(self) -> None:
        """Delete the topics that were made here."""
        self.delete_topics(list(self._partitions))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _create(self, topic: str, partitions: int, replicas=None, **config) -> None:
        """`replicas` names the brokers of each partition, its leader first."""
        placing = {"replica_assignment": replicas} if replicas else {}
        new = NewTopic(topic, partitions, config=_dotted(config), **placing)
        self.admin.create_topics([new])[topic].result(TIMEOUT)

    def _consumer(self, group: str):
        config = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True}
        return closing(Consumer(self._config | config | {"fetch.wait.max.ms": 10}))


class MockCluster(Broker):
    """Speaks Kafka's protocol over TCP on loopback, from a thread of this process.

    A partition keeps about 5 MiB, and silently drops what is older.
    """

    options = ("api_version=2.3",)
    producing: ClassVar[dict] = {}

    def __init__(self, brokers: int = 1):
        library = _librdkafka()
        config, error = library.rd_kafka_conf_new(), ctypes.create_string_buffer(512)
        library.rd_kafka_conf_set(config, b"log_level", b"0", error, len(error))
        self._owner = library.rd_kafka_new(0, config, error, len(error))
        self._cluster = library.rd_kafka_mock_cluster_new(self._owner, brokers)
        self._brokers = range(1, brokers + 1)
        super().__init__(library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode())

    def down(self, broker: int | None = None) -> None:
        """Drop the connections of one broker, or of all, and refuse new ones."""
        for number in self._brokers if broker is None else [broker]:
            self._call("broker_set_down", c_int32(number))

    def up(self) -> None:
        for number in self._brokers:
            self._call("broker_set_up", c_int32(number))

    @contextmanager
    def outage(self) -> Iterator[None]:
        self.down()
        try:
            yield
        finally:
            self.up()

    def set_topic_error(self, topic: str, code: int) -> None:
        """Answer questions about the topic with this error from now on. 0 ends that."""
        _librdkafka().rd_kafka_mock_topic_set_error(c_void_p(self._cluster), topic.encode(), code)

    def fail_requests(self, request: int, *codes: int) -> None:
        """Answer the next requests of one kind with these errors, one each."""
        _librdkafka().rd_kafka_mock_push_request_errors_array(
            c_void_p(self._cluster),
            c_int16(request),
            c_size_t(len(codes)),
            (c_int * len(codes))(*codes),
        )

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        self._call("partition_delete_records", topic.encode(), c_int32(partition), c_int64(before))

    def recreate_topic(self, topic: str, partitions: int) -> None:
        """Delete a topic, and make an empty one of the same name."""
        self._call("topic_delete", topic.encode())
        self.create_topic(partitions, topic)

    def grow(self, topic: str, partitions: int) -> None:
        """The mock cannot add partitions. For an empty topic, recreating it comes to the same."""
        assert not self.values(topic)
        self.recreate_topic(topic, partitions)

    def advertise(self, port: int) -> None:
        """Send clients to another loopback port, where something stands in front of broker 1."""
        _librdkafka().rd_kafka_mock_broker_set_host_port(
            c_void_p(self._cluster), c_int32(1), b"127.0.0.1", c_int(port)
        )

    def close(self) -> None:
        if self._cluster:
            _librdkafka().rd_kafka_mock_cluster_destroy(c_void_p(self._cluster))
            _librdkafka().rd_kafka_destroy(c_void_p(self._owner))
            self._cluster = None

    def _create(self, topic: str, partitions: int) -> None:
        self._call("topic_create", topic.encode(), c_int(partitions), c_int(len(self._brokers)))

    def _call(self, name: str, *arguments) -> None:
        code = getattr(_librdkafka(), f"rd_kafka_mock_{name}")(c_void_p(self._cluster), *arguments)
        assert code == 0, f"{name}: {KafkaError(code)}"


def any_broker() -> Broker:
    """What UNFLIP_TEST_KAFKA names, or else a new mock."""
    if REAL_BROKER == "apache":
        from tests.kafka.apache.cluster import ApacheKafka

        return ApacheKafka()
    return Broker(REAL_BROKER) if REAL_BROKER else MockCluster()


def _dotted(config: dict) -> dict:
    return {key.replace("_", "."): value for key, value in config.items()}


@cache
def _librdkafka() -> ctypes.CDLL:
    """The copy in confluent-kafka's wheel. Symbols are found through the module that links it."""
    library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
    for name, result, arguments in [
        ("conf_new", c_void_p, []),
        ("conf_set", c_int, [c_void_p, c_char_p, c_char_p, c_char_p, c_size_t]),
        ("new", c_void_p, [c_int, c_void_p, c_char_p, c_size_t]),
        ("mock_cluster_new", c_void_p, [c_void_p, c_int]),
        ("mock_cluster_bootstraps", c_char_p, [c_void_p]),
    ]:
        function = getattr(library, f"rd_kafka_{name}")
        function.restype, function.argtypes = result, arguments
    return library
