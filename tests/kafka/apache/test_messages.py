"""Messages from Java's producer and Connect's converter, and a topic's limit on their size."""

import json
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from tests.kafka.apache.cluster import JAVA, PATIENCE
from tests.kafka.reading import events, numbers, read_to_end, rows
from tests.processes import summary_of
from unflip_connectors.kafka.settings import CLIENTS
from unflip_connectors.kafka.sink import KafkaSink
from unflip_records.errors import RunError

COUNT, PARTITIONS = 200, 7


def row(n: int) -> dict:
    """What Producer.java sends."""
    return {
        "id": "café-" * (n % 2) + str(n),
        "shop.rent": str(Decimal(n).scaleb(-1)),
        "amount": str(Decimal(1237 * (n - 100)).scaleb(-2)) if n else "",
        "fees[]": str(Decimal(n).scaleb(-3)),
        "taxes.vat": str(Decimal(n).scaleb(-4)),
        "label": json.dumps(n > 100),
    }


def test_connect_s_rows_are_read_and_their_outputs_land_where_java_puts_the_key(broker, open_with):
    topic = broker.create_topic(PARTITIONS)
    program = Path(__file__).with_name("Producer.java")
    subprocess.run(
        [*JAVA, program, broker.address, topic, str(COUNT)], check=True, timeout=PATIENCE
    )
    chosen = {message.key(): message.partition() for message in broker.messages(topic)}
    assert (len(chosen), len(set(chosen.values()))) == (COUNT, PARTITIONS)

    for client in CLIENTS:
        blocks = read_to_end(open_with(client, broker, topic))
        found = {it["id"]: it for block in blocks for it in rows(block.records)}
        assert found == {it["id"]: it for it in map(row, range(COUNT))}

        output = broker.create_topic(PARTITIONS)
        arguments = *broker.arguments(client), "--predictions", broker.url(output)
        assert summary_of("replay", broker.url(topic), *arguments)["learned"] == COUNT
        assert {it.key(): it.partition() for it in broker.messages(output)} == chosen


@pytest.mark.parametrize("limit", [20_000, 300])
def test_output_fits_itself_to_a_topic_of_small_messages(broker, client, limit):
    topic, count = broker.create_topic(max_message_bytes=limit), limit // 2
    with closing(KafkaSink(broker.url(topic), broker.settings(client))) as sink:
        sink.write(b"\n".join(events(count)) + b"\n")

    assert list(dict.fromkeys(broker.values(topic))) == events(count)


def test_a_line_too_large_for_the_topic_is_an_error(broker, client):
    topic = broker.create_topic(max_message_bytes=2000)
    sink = KafkaSink(broker.url(topic), broker.settings(client))
    with closing(sink), pytest.raises(RunError, match=r"(?i)cannot be written.*too ?large"):
        sink.write(b'{"n": 1}\n{"text": "' + b"x" * 3000 + b'"}\n')
        sink.sync()


def test_a_message_larger_than_a_fetch_is_read(broker, open_source):
    topic, large = broker.create_topic(max_message_bytes=2**23), 3 * 2**20
    padded = b'{"n": 1' + b" " * large + b"}"
    broker.produce(topic, [*events(1), padded, *events(2, 3)], message_max_bytes=2**23)

    assert numbers(*read_to_end(open_source(broker, topic))) == [0, 1, 2]
