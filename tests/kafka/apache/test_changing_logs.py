"""What happens to a log under a reader that keeps its own offsets."""

import time
from contextlib import closing

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.kafka.apache.cluster import eventually
from tests.kafka.apache.transactions import Transactions
from tests.kafka.broker import TIMEOUT
from tests.kafka.reading import (
    events,
    numbers,
    offsets_of,
    position,
    read_numbers,
    read_past,
    read_to_end,
    stored,
    wait_until,
)
from unflip_connectors.kafka.libraries import open_consumer
from unflip_connectors.kafka.settings import CLIENTS
from unflip_connectors.kafka.topic import Topic, retry
from unflip_records.errors import InputError, RunError


@pytest.mark.parametrize("length", [10, 20, 4])
def test_a_remade_topic_is_named_and_needs_permission(broker, open_with, length):
    """Each client resumes from the other's position."""
    topic = broker.create_topic()
    broker.produce(topic, events(10))
    running = [open_with(client, broker, topic, follow=True) for client in CLIENTS]
    for source in running:
        read_numbers(source, 10)
    places = list(map(stored, running))
    broker.delete_topics([topic])
    broker.create_topic(name=topic)
    for source in running:
        with pytest.raises(RunError, match="recreated, and has a new id"):
            read_numbers(source, 1)
    broker.produce(topic, events(100, 100 + length))

    for client, place in zip(CLIENTS, reversed(places), strict=True):
        with pytest.raises(InputError, match=r"recreated, and has a new id.*--skip-lost-offsets"):
            open_with(client, broker, topic).seek(place)
        source = open_with(client, broker, topic, skip_lost=True)
        source.seek(place)
        assert numbers(*read_to_end(source)) == list(range(100, 100 + length))
        assert (source.status().lost, source.status().gaps) == (0, 1)
        open_with(client, broker, topic).seek(stored(source))  # The change is not found twice.


def test_a_reader_with_permission_follows_a_remade_topic(broker, open_source):
    topic = broker.create_topic(2)
    broker.produce(topic, events(10))
    source = open_source(broker, topic, follow=True, skip_lost=True)
    read_numbers(source, 10)
    broker.delete_topics([topic])
    broker.create_topic(3, topic)
    broker.produce(topic, events(100, 106))

    assert sorted(read_numbers(source, 6)) == list(range(100, 106))
    assert offsets_of(source.position()) == position(2, 2, 2)


def test_only_committed_events_are_read_and_an_abort_leaves_no_lag(broker, open_source):
    topic = broker.create_topic(2)
    producer, source = Transactions(broker, topic), open_source(broker, topic, follow=True)
    producer.send(events(5))
    producer.commit()
    producer.send(events(1000, 1005))
    broker.produce(topic, events(5, 305), partition=1)
    assert sorted(read_past(source, 6, 300)) == list(range(305))

    producer.abort()

    assert read_past(source, 12, 300) == []
    assert source.status().lag == {"0": 0, "1": 0}


def test_a_compacted_topic_is_read_across_its_gaps(broker, open_with):
    compacted = {"cleanup_policy": "compact", "segment_ms": 100, "min_cleanable_dirty_ratio": 0}
    topic = broker.create_topic(**compacted)
    broker.produce(topic, events(100), keys=[b"%d" % (n % 10) for n in range(100)])
    time.sleep(0.2)  # so that the next message begins a segment, and the first can be cleaned
    broker.produce(topic, events(100, 101), keys=[b"last"])
    eventually(lambda: len(broker.values(topic)) == 11)

    for client in CLIENTS:
        source = open_with(client, broker, topic)
        source.seek(position(25))  # an offset that is gone
        assert numbers(*read_to_end(source)) == list(range(90, 101))
        assert source.status().lost == 0

        driver, worker = open_with(client, broker, topic), open_with(client, broker, topic)
        found = []
        while (ranges := driver.split(1, 30)) is not None:
            for share in ranges:
                worker.seek(share.start, share.stop)
                found += numbers(*read_to_end(worker))
        assert found == list(range(90, 101))


def test_retention_past_the_stored_offset_is_named_and_needs_permission(broker, open_with):
    topic = broker.create_topic(retention_ms=-1)
    producer = broker.producer(enable_idempotence=True)
    for value in events(40):
        producer.produce(topic, value, timestamp=1000)  # in 1970
    assert producer.flush(TIMEOUT) == 0
    first = open_with(CLIENTS[0], broker, topic)
    read_numbers(first, 25)
    day = ConfigEntry("retention.ms", "86400000", incremental_operation=AlterConfigOpType.SET)
    change = ConfigResource("topic", topic, incremental_configs=[day])
    broker.admin.incremental_alter_configs([change])[change].result(TIMEOUT)
    eventually(lambda: not broker.values(topic))
    broker.produce(topic, events(40, 50))

    for client in CLIENTS:
        with pytest.raises(InputError, match="lost offsets 25 to 39 to retention"):
            open_with(client, broker, topic).seek(stored(first))
        source = open_with(client, broker, topic, skip_lost=True)
        source.seek(stored(first))
        assert (numbers(*read_to_end(source)), source.status().lost) == (list(range(40, 50)), 15)


def test_partitions_added_to_a_topic_with_data_are_read(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(10))
    source = open_source(broker, topic, follow=True)
    found, place = read_numbers(source, 10), stored(source)
    broker.grow(topic, 3)
    broker.produce(topic, events(10, 40))
    resumed = open_source(broker, topic)
    resumed.seek(place)

    assert sorted(found + read_numbers(source, 30)) == list(range(40))
    assert sorted(numbers(*read_to_end(resumed))) == list(range(10, 40))


def test_only_a_new_state_begins_at_the_start_given(broker, open_source):
    topic, noon = broker.create_topic(retention_ms=-1), 1_772_366_400_000  # UTC, on 1 March 2026
    producer = broker.producer(enable_idempotence=True)
    for number, value in enumerate(events(20)):
        producer.produce(topic, value, timestamp=noon + number - 10)
    assert producer.flush(TIMEOUT) == 0
    firsts = {"earliest": 0, "latest": 20, "2026-03-01T13:00+01:00": 10, "2130-01-01": 20}
    sources = {start: open_source(broker, topic, follow=True, start=start) for start in firsts}
    broker.produce(topic, events(20, 25))

    for start, first in firsts.items():
        assert read_numbers(sources[start], 25 - first) == list(range(first, 25))
        sources[start].seek(position(3))
        assert read_numbers(sources[start], 1) == [3]


def test_a_position_with_only_offsets_resumes_and_gains_the_rest(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(10))
    broker.move_leader(topic)
    broker.produce(topic, events(10, 20))
    source = open_source(broker, topic)
    source.seek(position(4))

    assert numbers(*read_to_end(source)) == list(range(4, 20))
    assert source.position().keys() == {"offsets", "epochs", "topic_id"}
    assert source.position()["epochs"]["0"] >= 1


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_a_new_leader_whose_first_write_is_a_marker_has_lost_nothing(
    broker, open_source, monkeypatch, ending
):
    monkeypatch.setattr("unflip_connectors.kafka.watcher._INTERVAL_SECONDS", 3600)
    topic = broker.create_topic()
    producer, source = Transactions(broker, topic), open_source(broker, topic, follow=True)
    producer.send(events(10))
    broker.move_leader(topic)
    getattr(producer, ending)()
    assert read_past(source, 11) == list(range(10 * (ending == "commit")))
    place = stored(source)
    producer.send(events(10, 20))
    producer.commit()

    assert read_numbers(source, 10) == list(range(10, 20))
    wait_until(lambda: broker.end_offset(topic) == 22)
    resumed = open_source(broker, topic)
    resumed.seek(place)
    assert numbers(*read_to_end(resumed)) == list(range(10, 20))
    assert source.status().lost == resumed.status().lost == 0


def test_an_end_offset_comes_with_the_epoch_of_the_leader_that_gave_it(broker, client):
    topic = broker.create_topic(replicas=[[1, 2]])
    with closing(open_consumer(Topic(broker.url(topic), broker.settings(client)))) as consumer:
        retry(consumer.leaders, TIMEOUT)
        broker.move_leader(topic)
        broker.move_leader(topic)  # and back, so that the consumer's old metadata still works
        broker.produce(topic, events(5))
        bounds = retry(lambda _: consumer.bounds([0], 5), TIMEOUT)

    assert bounds.ends == {0: 5}
    assert bounds.epochs[0] >= 2


def test_workers_read_each_event_once_across_changes_of_leader(broker, open_source):
    topic = broker.create_topic()
    driver = open_source(broker, topic, follow=True, skip_lost=True)
    worker, found = open_source(broker, topic, follow=True, skip_lost=True), []
    for count in 35, 70, 105:
        broker.move_leader(topic)
        broker.produce(topic, events(count - 35, count))
        while offsets_of(driver.position()) != position(count):
            for share in driver.split(2, 10):
                worker.seek(share.start, share.stop)
                found += numbers(*read_to_end(worker))

    assert found == list(range(105))
    assert driver.status().lost == worker.status().lost == 0
