"""Real jobs behind a transactional producer, while brokers and the jobs themselves fail."""

import json
import os
import random
import signal
from contextlib import ExitStack
from itertools import count

from tests.kafka.apache.transactions import Transactions
from tests.kafka.test_runs import labelled_events, lines_in
from tests.logs import lines_of
from tests.processes import started
from unflip_connectors.kafka.settings import CLIENTS

FAULTS = {"move": 22, "kill jobs": 12, "restart": 6, "kill": 4, "freeze": 3, "grow": 3}
SEED = int(os.environ.get("UNFLIP_TEST_SEED", "0"))


class Jobs:
    """One on each client. They swap clients whenever they are killed."""

    def __init__(self, broker, topic, folder):
        self._broker, self._topic = broker, topic
        self.folders = [folder / name for name in "ab"]
        self._clients, self._stack, self.runs = list(CLIENTS), ExitStack(), []

    def restart(self) -> None:
        self.kill()
        self._clients.reverse()
        self.runs = [self._start(*job) for job in zip(self.folders, self._clients, strict=True)]

    def kill(self) -> None:
        self._stack.close()

    def wait_for(self, lines: int) -> None:
        for run, folder in zip(self.runs, self.folders, strict=True):
            run.wait_for(lambda it=folder: lines_in(it / "scores.jsonl") >= lines, f"{lines} lines")

    def _start(self, folder, client):
        folder.mkdir(exist_ok=True)
        source = self._broker.url(self._topic), *self._broker.arguments(client)
        outputs = "--state", folder / "state", "--predictions", folder / "scores.jsonl", "--json"
        pace = "--checkpoint-every", 170, "--listen", "off"
        return self._stack.enter_context(started(folder, "run", *source, *outputs, *pace))


def test_every_committed_event_is_learned_once_and_no_aborted_one(broker, tmp_path, request):
    """Two jobs meet fifty faults, in a shuffled order."""
    chance, ids, committed = random.Random(SEED), count(), []
    faults = [fault for fault, times in FAULTS.items() for _ in range(times)]
    chance.shuffle(faults)
    partitions = 3
    topic = broker.create_topic(partitions)
    producer, jobs = Transactions(broker, topic), Jobs(broker, topic, tmp_path)
    request.addfinalizer(jobs.kill)

    def send() -> list[int]:
        sent = [next(ids) for _ in range(20 * partitions)]
        values = [json.dumps({"id": n, "x": n % 7, "label": n % 2}).encode() for n in sent]
        for partition in range(partitions):
            producer.send(values[partition::partitions], partition)
        return sent

    def send_and_commit() -> None:
        committed.extend(send())
        producer.commit()

    jobs.restart()
    for fault in faults:
        send_and_commit()
        jobs.wait_for(len(committed))  # so that every fault meets running jobs
        send_and_commit()
        pending, partition = send(), chance.randrange(partitions)
        leader = broker.leader(topic, partition)
        if fault == "move":
            broker.move_leader(topic, partition)
        elif fault == "kill jobs":
            jobs.restart()
        elif fault == "grow":
            broker.grow(topic, partitions := partitions + 1)
        else:
            if fault == "freeze":
                broker.freeze(leader)
            else:
                broker.stop(leader, signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            broker.partitions(topic, lambda it, old=leader, at=partition: it[at].leader_id != old)
            broker.thaw(leader)  # It wakes as a leader that has been replaced.
        if chance.random() < 0.5:  # Either way, a new leader's first write is a marker.
            producer.commit()
            committed += pending
        else:
            producer.abort()
        broker.heal()
    send_and_commit()
    jobs.wait_for(len(committed))

    assert len(faults) == 50
    assert len(committed) < next(ids)  # Some were aborted.
    for run, folder in zip(jobs.runs, jobs.folders, strict=True):
        summary = json.loads(run.finish(signal.SIGTERM))
        assert sorted(line["id"] for line in lines_of(folder / "scores.jsonl")) == sorted(committed)
        assert summary["events"] == summary["learned"] == len(committed)


def test_a_job_on_workers_outlasts_changes_of_leader(broker, tmp_path):
    topic, scores = broker.create_topic(2), tmp_path / "scores.jsonl"
    producer, rows = Transactions(broker, topic), labelled_events(6000)
    outputs = "--state", tmp_path / "state", "--predictions", scores, "--listen", "off", "--json"
    source = broker.url(topic), *broker.arguments()

    with started(tmp_path, "run", *source, *outputs, "--workers", 2) as run:
        for step, first in enumerate(range(0, len(rows), 1000)):
            producer.send(rows[first : first + 1000], step % 2)
            broker.move_leader(topic, step % 2)
            producer.commit()
            run.wait_for(lambda first=first: lines_in(scores) >= first + 1000)
        summary = json.loads(run.finish(signal.SIGTERM))

    assert sorted(line["id"] for line in lines_of(scores)) == list(range(len(rows)))
    assert summary["learned"] == len(rows)
