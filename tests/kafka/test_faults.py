import socket

import pytest
from confluent_kafka import KafkaError

from tests.kafka.broker import OFFSET_COMMIT
from tests.kafka.reading import (
    events,
    numbers,
    offsets_of,
    position,
    read_numbers,
    read_to_end,
    wait_until,
)
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.sink import KafkaSink
from unflip_connectors.kafka.source import KafkaSource
from unflip_records.errors import InputError, RunError


@pytest.mark.parametrize("version", ["auto", "2.3"])
def test_an_unreachable_broker_is_an_error_at_the_start(client, version):
    settings = KafkaSettings(client, ("bootstrap_timeout_ms=300", f"api_version={version}"))
    with socket.socket() as closed:  # bound, so that nothing else has the port, and not listening
        closed.bind(("127.0.0.1", 0))
        url = f"kafka://127.0.0.1:{closed.getsockname()[1]}/clicks"
        with pytest.raises(InputError, match=f"(?i){url}: cannot reach Kafka in 0.3 s.*refused"):
            KafkaSource(url, settings, follow=True)
        with pytest.raises(InputError, match="cannot reach Kafka"):
            KafkaSink(url, settings)


def test_a_missing_topic_is_an_error_and_is_not_created(broker, open_source):
    with pytest.raises(InputError, match="unflip-test-missing: the topic does not exist"):
        open_source(broker, "unflip-test-missing")
    assert "unflip-test-missing" not in broker.topics()


def test_a_forbidden_topic_is_an_error_at_the_start(mock, open_source):
    topic = mock.create_topic()
    mock.set_topic_error(topic, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(InputError, match=r"(?i)authorization ?failed"):
        open_source(mock, topic)


def test_permission_lost_while_reading_stops_the_run_where_it_was(mock, open_source):
    topic = mock.create_topic()
    mock.produce(topic, events(10))
    source = open_source(mock, topic, follow=True)
    read_numbers(source, 10)
    mock.set_topic_error(topic, KafkaError.TOPIC_AUTHORIZATION_FAILED)

    with pytest.raises(RunError, match=r"(?i)authorization ?failed"):
        read_numbers(source, 1)
    assert offsets_of(source.position()) == position(10)


def test_an_outage_is_shown_and_waited_out_and_a_commit_outlasts_it(mock, open_source, caplog):
    topic = mock.create_topic(4)
    mock.produce(topic, events(2000), batch_num_messages=20)
    source = open_source(mock, topic, follow=True)
    found = read_numbers(source, 100)

    with mock.outage():
        source.commit(position(1, 2, 3, 4))
        wait_until(lambda: found.extend(numbers(source.read(50))) or not source.status().connected)
        assert "reading goes on from the same offsets" in caplog.text
    mock.produce(topic, events(2000, 2100))
    found += read_numbers(source, 2100 - len(found))

    assert sorted(found) == list(range(2100))
    wait_until(lambda: source.status().connected)
    wait_until(lambda: mock.committed(topic, "unflip") == {0: 1, 1: 2, 2: 3, 3: 4})


def test_a_refused_commit_is_only_a_warning(mock, open_source, caplog):
    topic = mock.create_topic()
    mock.produce(topic, events(10))
    mock.fail_requests(OFFSET_COMMIT, KafkaError.GROUP_AUTHORIZATION_FAILED)
    source = open_source(mock, topic, group="learners")

    source.commit(position(5))

    wait_until(lambda: "commit to group 'learners'" in caplog.text)
    assert numbers(*read_to_end(source)) == list(range(10))


def test_a_fresh_source_starts_at_the_earliest_offset_left(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(100))
    broker.delete_records(topic, 0, before=40)
    source = open_source(broker, topic)

    assert numbers(*read_to_end(source)) == list(range(40, 100))
    assert source.status().lost == 0


def test_a_resume_before_the_earliest_offset_needs_permission(broker, open_source, caplog):
    topic = broker.create_topic()
    broker.produce(topic, events(100))
    broker.delete_records(topic, 0, before=40)

    with pytest.raises(InputError, match=r"partition 0 has lost offsets 25 to 39.*--skip-lost-off"):
        open_source(broker, topic).seek(position(25))
    source = open_source(broker, topic, skip_lost=True)
    source.seek(position(25))

    assert numbers(*read_to_end(source)) == list(range(40, 100))
    assert source.status().lost == 15
    assert "lost offsets 25 to 39" in caplog.text


def test_retention_that_overtakes_a_reader_needs_permission(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(100))
    strict = open_source(broker, topic, follow=True)
    lenient = open_source(broker, topic, follow=True, skip_lost=True)
    strict.seek(position(25))
    lenient.seek(position(25))
    broker.delete_records(topic, 0, before=40)

    with pytest.raises(RunError, match="lost offsets 25 to 39"):
        read_numbers(strict, 1)
    assert offsets_of(strict.position()) == position(25)
    assert read_numbers(lenient, 60) == list(range(40, 100))
    assert lenient.status().lost == 15


@pytest.mark.parametrize(
    ("stored", "cause"),
    [(position(500), "ends at offset 10, before 500"), (position(0, 7), "1 no longer exists")],
)
def test_a_resume_beyond_the_end_needs_permission(broker, open_source, stored, cause):
    topic = broker.create_topic()
    broker.produce(topic, events(10))

    with pytest.raises(InputError, match=f"{cause}: the topic was recreated"):
        open_source(broker, topic).seek(stored)
    source = open_source(broker, topic, skip_lost=True)
    source.seek(stored)

    assert numbers(*read_to_end(source)) == list(range(10))
    assert offsets_of(source.position()) == position(10)


def test_a_topic_recreated_under_a_reader_stops_it(mock, open_source):
    topic = mock.create_topic()
    mock.produce(topic, events(50))
    source = open_source(mock, topic, follow=True)
    read_numbers(source, 50)

    mock.recreate_topic(topic, 1)

    with pytest.raises(RunError, match="recreated"):
        read_numbers(source, 1)
