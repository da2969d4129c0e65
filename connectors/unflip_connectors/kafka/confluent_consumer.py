"""The consumer on confluent-kafka, which wraps librdkafka."""

import re
import time
from collections.abc import Collection
from functools import cached_property, partial
from typing import cast

import confluent_kafka
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from unflip_connectors.kafka.client import (
    Bounds,
    Epochs,
    Messages,
    Offsets,
    OutOfRange,
    Unavailable,
    known_epochs,
)
from unflip_connectors.kafka.librdkafka import checked, config_of, translated, trouble_of
from unflip_connectors.kafka.topic import Topic, persist

_CUT = re.compile(r"broker end offset is (-?\d+)")  # Only the error's words say where.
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
        config = {"group.id": topic.group} | _CONSUMER_DEFAULTS | config_of(topic) | fixed
        with translated(topic):
            self._consumer = confluent_kafka.Consumer(config)

    def partitions(self, timeout: float) -> list[int]:
        with translated(self._topic):
            try:
                cluster = self._consumer.list_topics(self._name, timeout)
            except KafkaException as vague:
                self._consumer.poll(0)  # runs `error_cb`, which learns the cause
                raise KafkaException(self._connection_errors.take() or vague.args[0]) from None
            self._consumer.poll(0)
            self._connection_errors.take()  # They have passed.
            self._has_controller = cluster.controller_id in cluster.brokers
            found = cluster.topics[self._name]
            if found.error:
                raise KafkaException(found.error)
        return sorted(found.partitions)

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        topic_id = self._topic_id(timeout) if self._has_controller else None
        starts = self._offsets_at(confluent_kafka.OFFSET_BEGINNING, partitions, timeout)
        ends = self._offsets_at(confluent_kafka.OFFSET_END, partitions, timeout)
        if any(key.offset < 0 for key in starts + ends):
            raise Unavailable("a partition has no leader")
        return Bounds(
            {key.partition: key.offset for key in starts},
            {key.partition: key.offset for key in ends},
            known_epochs({key.partition: key.leader_epoch for key in ends}),
            topic_id,
        )

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        found = self._offsets_at(time, partitions, timeout)
        return {key.partition: key.offset for key in found if key.offset >= 0}

    def cuts(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        """librdkafka checks the epoch of an offset that it seeks, and then fetches or fails."""
        deadline, waiting, cuts = time.monotonic() + timeout, set(epochs), {}
        self.partitions(timeout)
        self.assign(self.bounds(epochs, timeout).ends)  # No fetch before the seek may fail.
        for partition, epoch in epochs.items():
            place = TopicPartition(self._name, partition, offsets[partition], "", epoch)
            persist(partial(self._seek, place), timeout)
        with translated(self._topic):
            while waiting:
                event = self._consumer.poll(max(deadline - time.monotonic(), 0))
                if event is None or time.monotonic() > deadline:
                    raise Unavailable("no broker answers")
                partition, error = cast(int, event.partition()), event.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    if not isinstance(trouble := trouble_of(self._topic, error), OutOfRange):
                        raise trouble
                    if cut := _CUT.search(error.str()):
                        cuts[partition] = max(int(cut[1]), 0)
                if partition in waiting:
                    waiting.remove(partition)
                    self.release([partition])
        return cuts

    def assign(self, offsets: Offsets) -> None:
        with translated(self._topic):
            self._consumer.assign(self._keys(offsets))

    def release(self, partitions: Collection[int]) -> None:
        with translated(self._topic):
            self._consumer.incremental_unassign(self._keys(dict.fromkeys(partitions, 0)))

    pause = release  # librdkafka's own pause drops what was fetched, too.

    def resume(self, offsets: Offsets) -> None:
        with translated(self._topic):
            self._consumer.incremental_assign(self._keys(offsets))

    def poll(self, limit: int, timeout: float) -> Messages:
        with translated(self._topic):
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
        epochs = {}
        for last in np.flatnonzero(np.diff(partitions, append=-1)):
            partition = int(partitions[last])
            reached[partition] = max(reached.get(partition, 0), int(offsets[last]) + 1)
            epochs[partition] = polled[last].leader_epoch()
        values = list(map(Message.value, polled))
        keys = list(map(Message.key, polled)) if self._topic.reads_keys else []
        return Messages(values, keys, partitions, offsets, reached, known_epochs(epochs))

    def commit(self, offsets: Offsets, timeout: float) -> None:
        self.partitions(timeout)  # A commit takes no timeout, so see first that a broker is there.
        with translated(self._topic):
            checked(self._consumer.commit(offsets=self._keys(offsets), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()
        vars(self).pop("_admin", None)  # It closes with its last reference.

    def _keys(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._name, *place) for place in offsets.items()]

    @cached_property
    def _admin(self) -> AdminClient:
        """A consumer is not told the topic's id."""
        return AdminClient(config_of(self._topic))

    def _seek(self, place: TopicPartition, _: float) -> None:
        """It fails until an assignment has taken effect."""
        with translated(self._topic):
            self._consumer.seek(place)

    def _topic_id(self, timeout: float) -> str | None:
        with translated(self._topic):
            self._admin.poll(0)  # or its log would pile up
            asked = self._admin.describe_topics(
                TopicCollection([self._name]), request_timeout=timeout
            )
            found = asked[self._name].result().topic_id
        halves = found.get_most_significant_bits(), found.get_least_significant_bits()
        return "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else None

    def _offsets_at(
        self, time: int, partitions: Collection[int], timeout: float
    ) -> list[TopicPartition]:
        """One request to each broker, where `get_watermark_offsets` makes two a partition."""
        asked = self._keys(dict.fromkeys(partitions, time))
        with translated(self._topic):
            return checked(self._consumer.offsets_for_times(asked, timeout))

    def _ends_reached(self, events: list[Message]) -> Offsets:
        """Raises the errors among the events, except those that librdkafka retries itself."""
        ends = {}
        for event in events:
            error = cast(KafkaError, event.error())
            if error.code() == KafkaError._PARTITION_EOF:
                ends[event.partition()] = event.offset()
            elif not isinstance(trouble := trouble_of(self._topic, error), Unavailable):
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
