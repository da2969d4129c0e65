import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from tests.kafka.broker import PRODUCE
from tests.kafka.reading import PATIENCE, events, wait_until
from unflip_connectors.kafka import sink as sink_module
from unflip_connectors.kafka.sink import KafkaSink
from unflip_records.errors import RunError


def lines(*span: int) -> bytes:
    return b"\n".join(events(*span)) + b"\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sink_module, "_PATIENCE_SECONDS", 0.5)


def test_each_line_is_a_message_that_has_arrived_when_sync_returns(broker, client):
    topic = broker.create_topic()
    settings = broker.settings(client, "compression_type=zstd")
    with closing(KafkaSink(broker.url(topic), settings)) as sink:
        sink.write(lines(6000))
        sink.write(b"")
        sink.write(lines(6000, 6001))
        sink.sync()

        assert broker.values(topic) == events(6001)


def test_close_delivers_the_rest_to_a_topic_that_the_broker_creates(mock, client):
    with closing(KafkaSink(mock.url("new"), mock.settings(client))) as sink:
        sink.write(lines(100))

    assert sorted(mock.values("new")) == sorted(events(100))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("written_before", [0, 100])
def test_an_outage_is_waited_out_and_nothing_is_lost(mock, client, caplog, written_before):
    topic = mock.create_topic()
    sink = KafkaSink(mock.url(topic), mock.settings(client))
    sink.write(lines(written_before))
    with closing(sink), ThreadPoolExecutor() as pool:
        with mock.outage():
            synced = pool.submit(lambda: sink.write(lines(written_before, 300)) or sink.sync())
            wait_until(lambda: "no broker has acknowledged" in caplog.text)
            assert not synced.done()
        synced.result(PATIENCE)

        assert list(dict.fromkeys(mock.values(topic))) == events(300)


@pytest.mark.usefixtures("impatient")
def test_in_an_outage_write_stops_taking_more_and_gives_up_on_shutdown(mock, client, monkeypatch):
    monkeypatch.setattr(sink_module, "_MOST_WAITING", 100)
    stopping = threading.Event()
    sink = KafkaSink(mock.url(mock.create_topic()), mock.settings(client), stopping)
    sink.write(lines(1))
    sink.sync()
    with mock.outage(), closing(sink):
        stopping.set()
        sink.write(lines(200))
        with pytest.raises(RunError, match="the last 200 messages, and the run is stopping"):
            sink.write(lines(1))


@pytest.mark.usefixtures("impatient")
def test_a_sink_that_gave_up_leaves_no_thread_to_send_later(mock):
    stopping, url = threading.Event(), mock.url(mock.create_topic())
    before = set(threading.enumerate())
    sink = KafkaSink(url, mock.settings("kafka-python"), stopping)
    sink.write(lines(1))
    sink.sync()
    with mock.outage():
        stopping.set()
        sink.write(lines(200))
        with pytest.raises(RunError, match="the run is stopping"):
            sink.close()
        wait_until(lambda: set(threading.enumerate()) <= before)


def test_passing_errors_are_retried_in_order(mock, client):
    topic = mock.create_topic()
    mock.fail_requests(PRODUCE, KafkaError.NOT_ENOUGH_REPLICAS, KafkaError.NOT_LEADER_FOR_PARTITION)
    with closing(KafkaSink(mock.url(topic), mock.settings(client, "batch_size=2000"))) as sink:
        sink.write(lines(500))

    assert mock.values(topic) == events(500)


def test_after_a_refused_message_no_sync_succeeds(mock, client):
    topic = mock.create_topic()
    mock.fail_requests(PRODUCE, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with closing(KafkaSink(mock.url(topic), mock.settings(client))) as sink:
        sink.write(lines(1))
        for _ in range(2):
            with pytest.raises(RunError, match=r"(?i)cannot be written.*authorization ?failed"):
                sink.sync()


def test_a_line_too_large_for_kafka_is_an_error(broker, client):
    sink = KafkaSink(broker.url(broker.create_topic()), broker.settings(client))
    with closing(sink), pytest.raises(RunError, match=r"(?i)too ?large"):
        sink.write(b'{"text": "' + b"x" * 2_000_000 + b'"}\n')


def test_an_idle_sink_knows_that_its_topic_is_down_and_up_again(mock, client):
    with closing(KafkaSink(mock.url(mock.create_topic()), mock.settings(client))) as sink:
        assert sink.connected
        with mock.outage():
            wait_until(lambda: not sink.connected)
        wait_until(lambda: sink.connected)


def test_an_output_s_id_is_its_key(broker, client):
    topic = broker.create_topic()
    outputs = [{"id": 7, "p": 1}, {"id": 'caf\u00e9 "1"'}, {"id": "a,b"}, {"id": None}, {"p": 1}]
    with closing(KafkaSink(broker.url(topic), broker.settings(client))) as sink:
        sink.write("".join(json.dumps(line) + "\n" for line in outputs).encode())

    keys = [b"7", 'caf\u00e9 "1"'.encode(), b"a,b", None, None]
    assert [message.key() for message in broker.messages(topic)] == keys
