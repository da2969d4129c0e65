"""Audits on Kafka and on Dask."""

import json

import pytest

from tests.kafka.broker import any_broker
from tests.logs import changed, write
from tests.review.logs import SPAM, filled, holds, ruled

ROWS = ruled()


def messages(rows):
    return [json.dumps(row).encode() for row in rows]


def test_a_queue_on_a_topic_is_answered_on_the_topic_of_the_events(cli):
    with any_broker() as broker:
        events, queue = broker.create_topic(), broker.create_topic()
        command = "run", broker.url(events), *broker.arguments(), *SPAM, "--state", "state"
        command += "--listen", "off", "--audit-queue", broker.url(queue)
        broker.produce(events, messages(ROWS))
        cli(*command, "--max-events", len(ROWS))
        queued = list(map(json.loads, broker.values(queue)))
        assert all(ROWS[row["offset"]]["id"] == row["id"] for row in queued)
        broker.produce(events, messages([ROWS[0] | {"id": "new"}, *filled(queued, ROWS)]))
        summary = cli.json(*command, "--max-events", len(ROWS) + 1 + len(queued))
    assert summary["audits"]["answered"] == len(queued) > 50
    assert summary["learned"] == len(ROWS) + 1
    assert holds(summary)


def test_workers_pool_the_audits_on_their_events(cli):
    rows = changed(ROWS, audit_label=lambda row: row["true_label"] * row["id"].endswith("0"))
    summary = cli.replay(write("log.csv", rows), *SPAM, "--workers", 2)
    assert (summary["basis"], summary["audits"]["used"]) == ("audits", len(ROWS) // 10)
    assert holds(summary)


@pytest.mark.parametrize("option", ["--audit-queue q.csv", "--simulate-audits 0.1"])
def test_workers_refuse_a_queue(cli, option):
    error = cli.refusal("replay", write("log.csv", ROWS), *option.split(), "--workers", 2)
    assert f"{option.split()[0]} cannot go with --workers" in error
