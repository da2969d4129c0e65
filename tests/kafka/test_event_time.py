"""Two topics, merged by their records' own time."""

import json
import random

import pytest

from tests.logs import changed, event, label, lines_of, orders, write
from tests.processes import started, summary_of
from unflip_connectors.kafka.settings import CLIENTS

KILLS, EACH = 20, 200
ROWS = changed(orders((KILLS + 1) * EACH), at=lambda row: 1_764_547_200 + 60 * row["id"])
EVENTS = list(map(event, ROWS))
LABELS = sorted(
    ({**label(row), "at": row["at"] + random.Random(row["id"]).uniform(1, 9000)} for row in ROWS),
    key=lambda record: record["at"],
)
TIMING = "--time", "at", "--max-wait", "2h"


def produce(broker, topic, records):
    broker.produce(topic, [json.dumps(record).encode() for record in records])


def scores(name):
    return [(line["id"], line["probability"]) for line in lines_of(name)]


@pytest.fixture
def replayed(cli):
    sources = write("events.jsonl", EVENTS), "--labels", write("labels.jsonl", LABELS)
    return cli.replay(*sources, *TIMING, "--predictions", "files.jsonl")


def test_topics_give_the_scores_of_files_whichever_is_ahead_and_across_twenty_kills(
    mock, replayed, tmp_path
):
    """First the events run ahead and then the labels, so that the one behind sets the pace."""
    topics, sent, chance = (
        (mock.create_topic(3), mock.create_topic(2)),
        [0, 0],
        random.Random(0),
    )
    written = tmp_path / "topics.jsonl"

    def command(client, silence):
        sources = mock.url(topics[0]), "--labels", mock.url(topics[1])
        outputs = "--state", tmp_path / "state", "--predictions", written, "--listen", "off"
        pace = "--checkpoint-every", 70, "--max-silence", silence, "--max-events", 2 * len(ROWS)
        return "run", *sources, *mock.arguments(client), *TIMING, *outputs, *pace

    def send(*counts):
        for index, records in enumerate((EVENTS, LABELS)):
            produce(mock, topics[index], records[sent[index] : counts[index]])
            sent[index] = max(sent[index], counts[index])

    for kill in range(KILLS):
        behind = (kill + 1) * EACH
        send(*((10 * EACH, behind) if kill < 10 else (behind, len(ROWS))))
        moment = kill * EACH + chance.randrange(1, EACH - 10)
        with started(tmp_path, *command(CLIENTS[kill % 2], "1h")) as run:
            run.wait_for(lambda n=moment: written.exists() and written.read_text().count("\n") >= n)
    send(len(ROWS), len(ROWS))
    live = summary_of(*command(CLIENTS[0], "1s"))
    assert scores(written) == scores("files.jsonl")
    for key in "late_labels", "clock", "periods", "metrics":
        assert live[key] == replayed[key]
    assert live["late_labels"]["dropped_events"] > 0 == live["clock"]["out_of_order"]


def test_a_silent_partition_holds_the_others_only_for_a_while(broker, cli):
    topic = broker.create_topic(2)
    broker.produce(topic, [json.dumps(row).encode() for row in ROWS[:100]], partition=0)
    run = "run", broker.url(topic), *broker.arguments(CLIENTS[0]), "--state", "s", "--listen", "off"
    options = "--time", "at", "--max-silence", "0.3s", "--max-events"
    assert cli.json(*run, *options, 100)["clock"]["time"] == ROWS[99]["at"]
    broker.produce(topic, [json.dumps(ROWS[5]).encode()], partition=1)
    assert cli.json(*run, *options, 101)["clock"]["out_of_order"] == 1
