"""What happens to a topic under a reader that keeps its own offsets, and under a writer."""

import json
from contextlib import closing

import pytest

from tests.kafka.reading import events, numbers, position, read_numbers, read_to_end
from tests.kafka.scripted import ScriptedBroker
from unflip_connectors.kafka import watcher
from unflip_connectors.kafka.settings import CLIENTS, KafkaSettings
from unflip_connectors.kafka.sink import KafkaSink
from unflip_connectors.kafka.source import KafkaSource
from unflip_records.errors import InputError, RunError

# Each change, the error's words, the offsets lost, and the events that are then still to be read.
CHANGES = {
    "cut": (lambda it: it.elect(6, events(100, 120)), "truncated to offset 6.* 6 to 9", 4, 20),
    "cut short": (lambda it: it.elect(6, events(100, 102)), "truncated to offset 6", 4, 2),
    "remade": (lambda it: it.recreate(1, events(100, 120)), "recreated, and has a new id", 0, 20),
    "remade as long": (lambda it: it.recreate(1, events(100, 110)), "recreated", 0, 10),
}


@pytest.fixture
def scripted():
    with ScriptedBroker() as broker:
        broker.append(events(10))
        yield broker


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_while_stopped_is_named_and_needs_permission(
    scripted, open_source, client, change
):
    happen, words, lost, left = CHANGES[change]
    [other] = set(CLIENTS) - {client}
    with closing(KafkaSource(scripted.url(), KafkaSettings(other), follow=False)) as first:
        stored = json.loads(json.dumps(read_to_end(first)[-1].position))
    happen(scripted)

    with pytest.raises(InputError, match=f"{words}.*--skip-lost-offsets"):
        open_source(scripted, "clicks").seek(stored)
    source = open_source(scripted, "clicks", skip_lost=True)
    source.seek(stored)

    assert numbers(*read_to_end(source)) == list(range(100, 100 + left))
    assert (source.status().lost, source.status().gaps) == (lost, int(not lost))
    open_source(scripted, "clicks").seek(source.position())  # The change is not found twice.


@pytest.mark.parametrize("change", ["cut", "cut short", "remade as long"])
def test_a_change_while_reading_is_named_and_needs_permission(scripted, open_source, change):
    happen, words, lost, left = CHANGES[change]
    strict = open_source(scripted, "clicks", follow=True)
    lenient = open_source(scripted, "clicks", follow=True, skip_lost=True)
    for source in strict, lenient:
        read_numbers(source, 10)
        source.read(1)  # an empty fetch
    happen(scripted)

    with pytest.raises(RunError, match=words):
        read_numbers(strict, 1)
    assert read_numbers(lenient, left) == list(range(100, 100 + left))
    assert lenient.status().lost == lost


def test_no_message_beyond_a_cut_is_read_before_the_watcher_looks(
    scripted, open_source, monkeypatch
):
    monkeypatch.setattr(watcher, "_INTERVAL_SECONDS", 60)
    source = open_source(scripted, "clicks", follow=True)
    read_numbers(source, 10)
    source.read(1)
    scripted.elect(6, events(100, 120))

    with pytest.raises(RunError, match="truncated to offset 6"):
        read_numbers(source, 1)


def test_a_clean_change_of_leader_loses_nothing(scripted, open_source, caplog):
    source = open_source(scripted, "clicks", follow=True)
    found, stored = read_numbers(source, 10), source.position()
    scripted.elect(None, events(10, 20))
    resumed = open_source(scripted, "clicks")
    resumed.seek(stored)

    assert found + read_numbers(source, 10) == list(range(20))
    assert numbers(*read_to_end(resumed)) == list(range(10, 20))
    assert caplog.text == ""


def test_a_driver_of_workers_notices_a_cut(scripted, open_source):
    driver = open_source(scripted, "clicks", follow=True, skip_lost=True)
    driver.split(1, 10)
    scripted.elect(6, events(100, 120))
    while not (ranges := driver.split(1, 100)):
        pass

    assert ranges == [(position(6), position(26), 20)]


def test_a_position_with_only_offsets_resumes_and_gains_the_rest(scripted, open_source):
    scripted.elect(None, events(10, 20))
    source = open_source(scripted, "clicks")
    source.seek(position(4))

    assert numbers(*read_to_end(source)) == list(range(4, 20))
    assert source.position() == position(20) | {"epochs": {"0": 1}, "topic_id": scripted.id.hex}


@pytest.mark.parametrize("busy", [0, 300])
def test_an_aborted_transaction_leaves_no_lag(open_source, busy):
    with ScriptedBroker(partitions=2) as broker:
        broker.append(events(5))
        broker.append(events(5, 5 + busy), partition=1)
        source = open_source(broker, "clicks", follow=True)
        found = read_numbers(source, 5)
        broker.abort(events(1000, 1005))
        found += read_numbers(source, busy) if busy else numbers(source.read(1))

        assert sorted(found) == list(range(5 + busy))
        assert source.position()["offsets"] == {"0": 11, "1": busy}
        assert source.status().lag == {"0": 0, "1": 0}


@pytest.mark.parametrize(
    ("start", "first"),
    [("earliest", 0), ("latest", 20), ("2026-03-01T13:00+01:00", 10), ("2030-01-01", 20)],
)
def test_only_a_new_state_begins_at_the_start_given(scripted, open_source, start, first):
    scripted.append(events(10, 20), time=1_772_366_400_000)  # noon UTC on 1 March 2026
    source = open_source(scripted, "clicks", follow=True, start=start)
    scripted.append(events(20, 25))

    assert read_numbers(source, 25 - first) == list(range(first, 25))
    source.seek(position(3))
    assert read_numbers(source, 1) == [3]


@pytest.mark.parametrize("limit", [20_000, 300])
def test_output_fits_itself_to_a_topic_of_small_messages(scripted, client, limit):
    scripted.recreate()
    scripted.max_message_bytes, count = limit, limit // 2
    with closing(KafkaSink(scripted.url(), scripted.settings(client))) as sink:
        sink.write(b"\n".join(events(count)) + b"\n")

    assert [entry.value for entry in scripted.logs[0]] == events(count)


def test_a_line_too_large_for_the_topic_is_an_error(scripted, client):
    scripted.max_message_bytes = 2000
    sink = KafkaSink(scripted.url(), scripted.settings(client))
    with closing(sink), pytest.raises(RunError, match=r"(?i)cannot be written.*too ?large"):
        sink.write(b'{"n": 1}\n{"text": "' + b"x" * 3000 + b'"}\n')
        sink.sync()


def test_an_output_s_id_is_its_key(scripted, client):
    scripted.recreate()
    lines = [{"id": 7, "p": 1}, {"id": 'caf\u00e9 "1"'}, {"id": "a,b"}, {"id": None}, {"p": 1}]
    with closing(KafkaSink(scripted.url(), scripted.settings(client))) as sink:
        sink.write("".join(json.dumps(line) + "\n" for line in lines).encode())

    keys = [b"7", 'caf\u00e9 "1"'.encode(), b"a,b", None, None]
    assert [entry.key for entry in scripted.logs[0]] == keys
