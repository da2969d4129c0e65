"""Throughput and latency from Kafka with each client: python -m benchmarks.kafka

The broker is one node of Apache Kafka, which `make bench` fetches, or UNFLIP_TEST_KAFKA.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.kafka.apache.cluster import ApacheKafka
from tests.kafka.broker import REAL_BROKER, Broker
from unflip.noise.synthetic import BinaryStream
from unflip.rates import Rates
from unflip_connectors.kafka.settings import CLIENTS

FEATURES = 30
PER_PARTITION = 10_000
DISTINCT_EVENTS = 50_000

# Each takes the brokers, the topic, its partitions and the events to read.
BARE_LOOPS = {
    "kafka-python": """
import sys
from kafka import KafkaConsumer, TopicPartition
brokers, topic, partitions, events = sys.argv[1:]
consumer = KafkaConsumer(bootstrap_servers=brokers)
consumer.assign([TopicPartition(topic, number) for number in range(int(partitions))])
consumer.seek_to_beginning()
left = int(events)
while left > 0:
    left -= sum(map(len, consumer.poll(200).values()))
""",
    "confluent": """
import sys
from confluent_kafka import Consumer, TopicPartition
brokers, topic, partitions, events = sys.argv[1:]
config = {"bootstrap.servers": brokers, "group.id": "bare", "fetch.queue.backoff.ms": 5}
consumer = Consumer(config | {"enable.auto.commit": False, "log_level": 0})
consumer.assign([TopicPartition(topic, number, 0) for number in range(int(partitions))])
left = int(events)
while left > 0:
    left -= len(consumer.consume(min(left, 500), 0.2))
""",
}


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


class Backlog(NamedTuple):
    topic: str
    partitions: int
    events: int


def make_events(count: int, features: int = FEATURES) -> list[bytes]:
    events = BinaryStream(features, noise=Rates(0.3, 0.1)).take(count)
    names = [f"x{number}" for number in range(features)]
    rows = zip(events.features.round(4).tolist(), (events.seen > 0).tolist(), strict=True)
    objects = (dict(zip(names, row, strict=True), label=int(label)) for row, label in rows)
    return [json.dumps(event, separators=(",", ":")).encode() for event in objects]


def run_command(broker: Broker, topic: str, client: str, folder: str) -> list[str]:
    run = [sys.executable, "-m", "unflip", "run", broker.url(topic), *broker.arguments(client)]
    return [*run, "--state", f"{folder}/state", "--listen", "off", "--json"]


def time_process(command: list[str]) -> tuple[Timing, str]:
    began, cpu_before = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Timing(time.perf_counter() - began, cpu_seconds() - cpu_before), done.stdout


def cpu_seconds() -> float:
    """Of the child processes that have ended, so not of the broker."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_unflip(broker: Broker, client: str, backlog: Backlog) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        command = run_command(broker, backlog.topic, client, folder)
        timing, summary = time_process([*command, "--max-events", str(backlog.events)])
    assert json.loads(summary)["learned"] == backlog.events
    return timing


def time_bare_loop(broker: Broker, client: str, backlog: Backlog) -> Timing:
    arguments = [broker.address, *map(str, backlog)]
    return time_process([sys.executable, "-c", BARE_LOOPS[client], *arguments])[0]


def throughput(broker: Broker, partitions: int, repeats: int) -> None:
    """A process that reads only a few events gives the time of starting and stopping."""
    values = make_events(DISTINCT_EVENTS)
    full = Backlog(broker.create_topic(partitions), partitions, partitions * PER_PARTITION)
    tiny = Backlog(broker.create_topic(), 1, 100)
    for backlog in full, tiny:
        broker.produce(backlog.topic, islice(cycle(values), backlog.events))
    works = {"bare consume loop": time_bare_loop, "`unflip run`": time_unflip}
    rows = list(product(CLIENTS, works))
    time_unflip(broker, "confluent", full)  # compiles, and warms the broker
    timings = [
        [
            [works[work](broker, client, backlog) for backlog in (full, tiny)]
            for client, work in rows
        ]
        for _ in range(repeats)
    ]

    print(f"{full.events:,} events of {FEATURES} features in {partitions} partitions.", end=" ")
    print(f"Medians of {repeats} runs.\n")
    print("| Client | Work | Events/s | Less start-up | Events per CPU second | Less start-up |")
    print("|---|---|--:|--:|--:|--:|")
    for (client, work), (whole, start) in zip(rows, np.median(timings, axis=0), strict=True):
        rates = full.events / np.column_stack([whole, whole - start]).ravel()
        print(f"| {client} | {work} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |")


def latencies(broker: Broker, client: str, events: int) -> list[float]:
    """Seconds from handing an event to a producer until its prediction is in the file."""
    topic, producer = broker.create_topic(4), broker.producer(linger_ms=0)
    pauses, seconds = np.random.default_rng(0).uniform(0, 0.03, events + 1), []
    with tempfile.TemporaryDirectory() as folder:
        predictions = Path(folder, "predictions.jsonl")
        command = [*run_command(broker, topic, client, folder), "--predictions", str(predictions)]
        silent = subprocess.DEVNULL
        with subprocess.Popen(command, stdout=silent, stderr=silent) as process:
            try:
                for number, value in enumerate(make_events(events + 1)):
                    time.sleep(pauses[number])
                    before, began = file_size(predictions), time.perf_counter()
                    producer.produce(topic, value, partition=number % 4)
                    while file_size(predictions) == before:
                        assert process.poll() is None, f"{command} ended early"
                        time.sleep(0.0005)
                    seconds.append(time.perf_counter() - began)
            finally:
                process.terminate()
    return seconds[1:]  # The first waited for the process to start.


def file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def latency(broker: Broker, events: int) -> None:
    print(f"\nFrom an event on a quiet topic to its prediction, over {events} events.\n")
    print("| Client | Median, ms | 99th percentile, ms | Longest, ms |\n|---|--:|--:|--:|")
    for client in CLIENTS:
        figures = np.percentile(latencies(broker, client, events), [50, 99, 100]) * 1000
        print(f"| {client} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=64, help=f"of {PER_PARTITION} events")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--quiet-events", type=int, default=200)
    arguments = parser.parse_args()
    with ApacheKafka(nodes=1) if REAL_BROKER in ("", "apache") else Broker(REAL_BROKER) as broker:
        throughput(broker, arguments.partitions, arguments.repeats)
        latency(broker, arguments.quiet_events)


if __name__ == "__main__":
    main()
