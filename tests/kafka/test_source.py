import json

import pytest

from tests.kafka.broker import REAL_BROKER, TIMEOUT
from tests.kafka.reading import (
    events,
    numbers,
    offsets_of,
    position,
    read_numbers,
    read_to_end,
    wait_until,
)
from unflip_records.errors import RunError
from unflip_records.records import TOMBSTONE


def test_every_partition_is_read_in_order_with_each_record_s_place(broker, open_source):
    topic = broker.create_topic(4)
    broker.produce(topic, events(1001))
    source = open_source(broker, topic)
    assert source.status().lag == {"0": 251, "1": 250, "2": 250, "3": 250}
    assert source.status().progress == 0

    blocks = read_to_end(source, limit=70)

    seen = {partition: [] for partition in range(4)}
    for block in blocks:
        for row, n in enumerate(numbers(block)):
            assert block.where(row) == f"{broker.url(topic)} partition {n % 4} offset {n // 4}"
            assert json.loads(block.raw(row)) == {"n": n}
            seen[n % 4].append(n)
        assert offsets_of(block.position) == position(*map(len, seen.values()))
    assert seen == {partition: list(range(partition, 1001, 4)) for partition in range(4)}
    assert source.status().lag == dict.fromkeys("0123", 0)
    assert source.status().progress == 1


def test_a_replay_ends_at_the_offsets_seen_at_its_start(broker, open_source):
    topic = broker.create_topic(3)
    broker.produce(topic, events(10), partition=0)
    broker.produce(topic, events(10, 500), partition=1)
    source = open_source(broker, topic)
    broker.produce(topic, events(500, 800))

    assert sorted(numbers(*read_to_end(source))) == list(range(500))
    assert offsets_of(source.position()) == position(10, 490, 0)


def test_an_empty_topic_ends_a_replay_at_once(broker, open_source):
    assert open_source(broker, broker.create_topic(2)).read(10) is None


def test_another_source_resumes_from_a_stored_position(broker, open_source):
    topic = broker.create_topic(3)
    broker.produce(topic, events(900), compression_type="lz4")
    first = open_source(broker, topic)
    before = read_numbers(first, 417)
    second = open_source(broker, topic)
    second.seek(json.loads(json.dumps(first.position())))

    assert sorted(before + numbers(*read_to_end(second))) == list(range(900))


def test_a_followed_topic_gives_empty_blocks_until_events_come(broker, open_source):
    topic = broker.create_topic(2)
    source = open_source(broker, topic, follow=True)
    idle = source.read(100)
    assert (len(idle.records), offsets_of(idle.position)) == (0, position(0, 0))

    broker.produce(topic, events(5))
    wait_until(lambda: source.status().lag == {"0": 3, "1": 2})
    assert sorted(read_numbers(source, 5)) == list(range(5))
    assert source.status().progress is None


def test_new_partitions_are_read_as_they_appear(broker, open_source):
    topic = broker.create_topic(1)
    source = open_source(broker, topic, follow=True)
    source.read(100)
    broker.grow(topic, 3)
    broker.produce(topic, events(30))

    assert sorted(read_numbers(source, 30)) == list(range(30))
    assert offsets_of(source.position()) == position(10, 10, 10)


def test_a_partition_added_since_the_checkpoint_is_read_from_its_beginning(broker, open_source):
    topic = broker.create_topic(2)
    broker.produce(topic, events(10))
    source = open_source(broker, topic)
    source.seek(position(4))

    assert sorted(numbers(*read_to_end(source))) == [1, 3, 5, 7, 8, 9]


def test_every_kind_of_compression_is_read(broker, open_source):
    topic = broker.create_topic()
    for number, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        broker.produce(topic, events(200 * number, 200 * number + 200), compression_type=codec)

    assert numbers(*read_to_end(open_source(broker, topic))) == list(range(1000))


def test_tombstones_prefixes_and_binary_values_keep_their_rows(broker, open_source):
    topic = broker.create_topic()
    prefix = b"\0\0\0\0\x2a"
    broker.produce(topic, [b'{"n": 0}', None, prefix + b'{"n": 2}', prefix + b"\x02\x06abc", b""])

    blocks = read_to_end(open_source(broker, topic))

    problems = {
        block.places["offset"][row]: problem
        for block in blocks
        for row, problem in block.records.problems.items()
    }
    assert numbers(*blocks) == [0, 2]
    assert problems[1] == TOMBSTONE
    assert "Avro or Protobuf" in problems[3].detail
    assert problems[4].reason == "malformed"


def transact(broker, topic, *transactions):
    """Write (values, outcome) pairs, where the outcome is commit, abort or open."""
    producer = broker.producer(transactional_id=topic)
    producer.init_transactions(TIMEOUT)
    for values, outcome in transactions:
        producer.begin_transaction()
        for value in values:
            producer.produce(topic, value, partition=0)
        producer.flush(TIMEOUT)
        if outcome != "open":
            getattr(producer, f"{outcome}_transaction")(TIMEOUT)
    return producer


# The mock writes markers, but does not tell readers which transactions were aborted or are open.
@pytest.mark.parametrize("last", ["commit", "abort", "open"] if REAL_BROKER else ["commit"])
def test_a_replay_reads_committed_events_and_ends_past_the_last_marker(broker, open_source, last):
    topic = broker.create_topic()
    producer = transact(broker, topic, (events(5), "commit"), (events(5, 10), last))
    end = 6 if last == "open" else 12  # Each transaction is five messages and a marker.
    wait_until(lambda: broker.end_offset(topic) == end)
    source = open_source(broker, topic, "check_crcs=false")  # The mock's markers have no checksum.

    assert numbers(*read_to_end(source)) == list(range(10 if last == "commit" else 5))
    assert offsets_of(source.position()) == position(end)
    producer.close()


def test_a_batch_with_a_wrong_checksum_stops_the_run_before_it(mock, open_source):
    topic = mock.create_topic()
    transact(mock, topic, (events(5), "commit"))  # The mock leaves its marker's checksum at 0.
    source = open_source(mock, topic)

    with pytest.raises(RunError, match=r"(?i)at offset 5 .*failed crc"):
        read_to_end(source)
    assert source.position()["offsets"]["0"] <= 5


def test_the_last_commit_reaches_the_group_before_close_returns(broker, open_source):
    topic = broker.create_topic(2)
    broker.produce(topic, events(20))
    source = open_source(broker, topic, group="learners")
    read_to_end(source)
    assert broker.committed(topic, "learners") == {}

    source.commit(position(3, 4))
    wait_until(lambda: broker.committed(topic, "learners") == {0: 3, 1: 4})
    source.commit(position(7, 8))
    source.close()

    assert broker.committed(topic, "learners") == {0: 7, 1: 8}
    assert len(numbers(*read_to_end(open_source(broker, topic, group="learners")))) == 20


def test_paused_partitions_wait_and_then_go_on_where_they_were(broker, open_source):
    topic = broker.create_topic(2)
    broker.produce(topic, events(400))
    source = open_source(broker, topic)
    source.pause([1])
    assert read_numbers(source, 50) == list(range(0, 100, 2))
    source.pause([0])
    assert read_numbers(source, 200) == list(range(1, 400, 2))
    assert (source.read(10).size, source.unfinished()) == (0, [0])
    source.pause([])

    assert numbers(*read_to_end(source)) == list(range(100, 400, 2))
