"""Brokers that stop, die and come back. That is slow, so both clients watch each failure."""

import signal
from contextlib import ExitStack

import pytest

from tests.kafka.apache.transactions import Transactions
from tests.kafka.reading import (
    events,
    numbers,
    read_numbers,
    read_past,
    read_to_end,
    stored,
    wait_until,
)
from unflip_connectors.kafka.settings import CLIENTS
from unflip_connectors.kafka.sink import KafkaSink
from unflip_records.errors import InputError, RunError


def dealt(driver, count: int) -> list:
    ranges = []
    wait_until(
        lambda: ranges.extend(driver.split(1, 1000)) or sum(it.records for it in ranges) >= count
    )
    return ranges


def read_range(worker, share) -> list[int]:
    worker.seek(share.start, share.stop)
    return numbers(*read_to_end(worker))


def test_a_rolling_restart_and_a_killed_leader_lose_and_repeat_nothing(broker, open_with):
    """Each node goes down with a transaction open, and with output on its way."""
    topic, outputs = broker.create_topic(3), {client: broker.create_topic() for client in CLIENTS}
    producer = Transactions(broker, topic)
    sources = [open_with(client, broker, topic, follow=True) for client in CLIENTS]
    with ExitStack() as stack:
        sinks = [KafkaSink(broker.url(outputs[it]), broker.settings(it)) for it in CLIENTS]
        for sink in sinks:
            stack.callback(sink.close)
        for step, node in enumerate([*broker.nodes, None]):
            batch = events(30 * step, 30 * step + 30)
            for partition in range(3):
                producer.send(batch[partition::3], partition)
            for sink in sinks:
                sink.write(b"\n".join(batch) + b"\n")
            broker.stop(node or broker.leader(topic), signal.SIGTERM if node else signal.SIGKILL)
            producer.commit()
            for source in sources:
                found = read_past(source, *[11 * (step + 1)] * 3)
                assert sorted(found) == list(range(30 * step, 30 * step + 30))
            broker.heal()

    for output in outputs.values():
        assert list(dict.fromkeys(broker.values(output))) == events(120)


def test_a_partition_with_no_leader_does_not_hold_up_the_others(broker, open_with, caplog):
    topic = broker.create_topic(2, replicas=[[1], [1]])
    broker.replicate(topic, 1, [1, 2, 3])
    broker.heal()
    broker.produce(topic, events(10))
    sources = [open_with(client, broker, topic, follow=True) for client in CLIENTS]
    drivers = [open_with(client, broker, topic, follow=True) for client in CLIENTS]
    for source, driver in zip(sources, drivers, strict=True):
        read_numbers(source, 10)
        dealt(driver, 10)
    broker.stop(1)
    broker.produce(topic, events(10, 20), partition=1)

    for source, driver in zip(sources, drivers, strict=True):
        assert read_numbers(source, 10) == list(range(10, 20))
        assert [it.stop["offsets"] for it in dealt(driver, 10)] == [{"1": 15}]
        wait_until(lambda source=source: not source.status().connected)
    wait_until(lambda: "no leader answers for partition 0" in caplog.text)
    broker.heal()
    broker.produce(topic, events(20, 30), partition=0)
    for source in sources:
        assert read_numbers(source, 10) == list(range(20, 30))
        wait_until(lambda source=source: source.status().connected)


def test_an_unclean_election_is_named_and_needs_permission(broker, open_with):
    """Offsets 6 to 9 are lost. One log then grows past them, and the other does not."""
    unclean = {"replicas": [[1, 2]], "unclean_leader_election_enable": "true"}
    lengths = {broker.create_topic(**unclean): length for length in (20, 2)}
    for topic in lengths:
        broker.produce(topic, events(6))
    broker.stop(2)
    for topic in lengths:
        broker.produce(topic, events(6, 10))
    cases = []
    for topic in lengths:
        for client in CLIENTS:
            strict, behind = (open_with(client, broker, topic, follow=True) for _ in range(2))
            lenient, driver = (
                open_with(client, broker, topic, follow=True, skip_lost=True) for _ in range(2)
            )
            for source in strict, lenient:
                read_numbers(source, 10)
                source.read(1)  # an empty fetch
            read_numbers(behind, 3)  # Its client has fetched the rest.
            [share] = dealt(driver, 10)
            cases.append((topic, client, strict, lenient, behind, driver, share, stored(strict)))
    broker.stop(1)
    broker.start(2)
    for topic, length in lengths.items():
        broker.partitions(topic, lambda it: it[0].leader_id == 2)
        broker.produce(topic, events(100, 100 + length))

    words = r"truncated to offset 6.* 6 to 9.*--skip-lost-offsets"
    for topic, client, strict, lenient, behind, driver, share, place in cases:
        new = list(range(100, 100 + lengths[topic]))
        with pytest.raises(RunError, match=words):
            read_numbers(strict, 1)
        assert (read_numbers(lenient, len(new)), lenient.status().lost) == (new, 4)
        wait_until(lambda it=behind, new=new: it.status().lag == {"0": 3 + len(new)})
        assert read_numbers(behind, 3 + len(new)) == [3, 4, 5, *new]

        with pytest.raises(InputError, match=words):
            open_with(client, broker, topic).seek(place)
        resumed = open_with(client, broker, topic, skip_lost=True)
        resumed.seek(place)
        assert (numbers(*read_to_end(resumed)), resumed.status().lost) == (new, 4)

        # A range that was dealt before the cut ends at it, and the driver deals the rest again.
        with pytest.raises(RunError, match=words):
            read_range(strict, share)
        found = [read_range(resumed, it) for it in [share, *dealt(driver, len(new))]]
        assert found == [list(range(6)), new]
        for source in strict, lenient, behind, driver, resumed:
            source.close()
