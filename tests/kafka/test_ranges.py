import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kafka.reading import events, numbers, offsets_of, position, read_to_end, wait_until
from unflip_connectors.kafka.shares import deal
from unflip_records.errors import RunError


def read_range(worker, stretch) -> list[int]:
    worker.seek(stretch.start, stretch.stop)
    found = numbers(*read_to_end(worker))
    assert offsets_of(worker.position()) == stretch.stop
    return found


@pytest.mark.parametrize("partitions", [1, 5])
def test_workers_read_each_event_of_the_driver_s_ranges_once(broker, open_source, partitions):
    topic = broker.create_topic(partitions)
    broker.produce(topic, events(2000), batch_num_messages=150)
    driver = open_source(broker, topic)
    workers = [open_source(broker, topic, follow=True) for _ in range(2)]

    found = []
    while (ranges := driver.split(2, 230)) is not None:
        workers.reverse()
        for worker, stretch in zip(workers, ranges, strict=False):
            found += read_range(worker, stretch)
        assert len(found) == sum(driver.position()["offsets"].values())

    assert sorted(found) == list(range(2000))


def test_a_range_can_be_read_again(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(1000))
    first, second = open_source(broker, topic).split(2, 300)
    worker = open_source(broker, topic)

    for _ in range(2):
        assert read_range(worker, second) == list(range(300, 600))
        assert read_range(worker, first) == list(range(300))
        assert read_range(worker, first) == list(range(300))


def test_a_live_driver_has_no_ranges_until_events_come(broker, open_source):
    topic = broker.create_topic(2)
    driver, worker = open_source(broker, topic, follow=True), open_source(broker, topic)
    assert driver.split(2, 100) == []

    broker.produce(topic, events(40))
    wait_until(lambda: driver.status().lag == {"0": 20, "1": 20})
    ranges = driver.split(2, 100)

    assert [read_range(worker, stretch) for stretch in ranges] == [
        list(range(0, 40, 2)),
        list(range(1, 40, 2)),
    ]
    assert offsets_of(driver.position()) == position(20, 20)


def test_a_worker_passes_only_the_lost_offsets_of_its_own_range(broker, open_source):
    topic = broker.create_topic()
    broker.produce(topic, events(100))
    first, second = open_source(broker, topic).split(2, 50)
    broker.delete_records(topic, 0, before=60)

    with pytest.raises(RunError, match="lost offsets 0 to 49"):
        read_range(open_source(broker, topic), first)
    worker = open_source(broker, topic, skip_lost=True)
    assert (read_range(worker, first), worker.status().lost) == ([], 50)
    assert (read_range(worker, second), worker.status().lost) == (list(range(60, 100)), 60)


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(0, 30), st.integers(1, 5000), min_size=1),
    st.integers(1, 8),
    st.integers(1, 5000),
)
def test_shares_are_about_the_size_asked_for_and_within_the_backlog(backlog, shards, size):
    shares = deal(backlog, shards, size)

    sizes = [sum(share.values()) for share in shares]
    assert len(shares) <= shards
    assert 0 < min(sizes) <= max(sizes) <= 1.5 * size
    assert 0.85 * min(sum(backlog.values()), shards * size) <= sum(sizes) <= shards * size
    for partition, count in backlog.items():
        assert sum(share.get(partition, 0) for share in shares) <= count


def test_no_partition_is_shared_where_there_are_enough():
    shares = deal(dict.fromkeys(range(4), 10_000), shards=4, size=1000)

    assert shares == [{partition: 1000} for partition in range(4)]
