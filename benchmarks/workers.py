"""One process against two local workers, and the cost of a round: python -m benchmarks.workers

The work is a Kafka backlog read through kafka-python, which holds the GIL while it decodes. The
broker is librdkafka's mock cluster, on a thread of this process, or UNFLIP_TEST_KAFKA.
"""

import argparse
import json
import sys
import tempfile
from itertools import cycle, islice

from benchmarks.kafka import Timing, make_events, time_process
from tests.kafka.broker import Broker, any_broker
from unflip.runtime.workers.rounds import WARM_UP

FEATURES = 10
PER_PARTITION = 25_000  # under 4 MiB; the mock keeps 5
FEW = WARM_UP + 20  # the driver's own events and one round, which is all of the start-up
WORKERS = ("--workers", 2)
TINY_ROUNDS, TINY_SHARE = 80, 10


def time_run(source: list[str], events: int, *options: object) -> Timing:
    with tempfile.TemporaryDirectory() as state:
        arguments = [*source, "--state", state, "--listen", "off", "--max-events", events, *options]
        command = [sys.executable, "-m", "unflip", "run", *map(str, arguments), "--json"]
        timing, summary = time_process(command)
    assert json.loads(summary)["learned"] == events
    return timing


def print_rates(name: str, events: int, start: Timing, whole: Timing) -> tuple[float, float]:
    rates = events / whole.seconds, (events - FEW) / (whole.seconds - start.seconds)
    times = f"{start.seconds:.1f} | {whole.seconds:.1f} | {whole.cpu_seconds:.1f}"
    print(f"| {name} | {times} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)
    return rates


def compare(topic: list[str], events: int) -> None:
    print("| Run | Start and stop, s | Whole, s | CPU, s | Events/s, whole | Events/s, steady |")
    print("|---|--:|--:|--:|--:|--:|")
    alone = print_rates("One process", events, time_run(topic, FEW), time_run(topic, events))
    start = time_run(topic, FEW, *WORKERS)
    shared = print_rates("Two workers", events, start, time_run(topic, events, *WORKERS))
    print(f"| Speed-up | | | | {shared[0] / alone[0]:.2f} | {shared[1] / alone[1]:.2f} |")

    # Rounds that hold next to no events take only what every round costs.
    tiny_events = FEW + TINY_ROUNDS * 2 * TINY_SHARE
    tiny = time_run(topic, tiny_events, *WORKERS, "--round-events", TINY_SHARE)
    milliseconds = 1000 * (tiny.seconds - start.seconds) / TINY_ROUNDS
    print(f"\nA round costs {milliseconds:.0f} ms: sending the state, seeking, and merging.")


def backlog(broker: Broker, values: list[bytes], partitions: int) -> list[str]:
    """The command's arguments for a new topic."""
    topic = broker.create_topic(partitions)
    broker.produce(topic, islice(cycle(values), partitions * PER_PARTITION))
    return [broker.url(topic), *broker.arguments("kafka-python")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=160, help=f"of {PER_PARTITION} events")
    partitions, values = parser.parse_args().partitions, make_events(50_021, FEATURES)
    with any_broker() as broker:
        topic, events = backlog(broker, values, partitions), partitions * PER_PARTITION
        time_run(topic, FEW)  # compiles
        print(f"{events:,} events of {FEATURES} features in {partitions} partitions.\n")
        compare(topic, events)


if __name__ == "__main__":
    main()
