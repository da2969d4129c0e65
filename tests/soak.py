"""Random kills, mixed with rotations, broker outages and full disks. Run by `make soak`.

Each piece is one job with its own seed, and must end with the unbroken run's model and counts.
"""

import argparse
import contextlib
import gzip
import json
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.logs import as_jsonl
from tests.processes import PATIENCE, assert_same_state
from unflip.checkpoint.folder import read_saved
from unflip.cli import program as unflip

KILLS, EACH = 25, 150  # in a piece; records that come before each
COMPARED = ("outcomes", "late_labels", "metrics", "intervals", "noise", "labellers")
CLASSES = ("ant", "bee", "cat", "dog")


def point(chance, number):
    return {"id": number, **{name: round(chance.gauss(0, 1), 3) for name in "abc"}}


def votes_on(chance, true):
    errors = {"ann": 0.1, "bo": 0.3, "cy": 0.6}.items()
    return {
        who: chance.choice(CLASSES) if chance.random() < error else true for who, error in errors
    }


def curved(chance, number):
    event = point(chance, number)
    true = event["a"] * event["b"] > 0
    yield 0, event
    yield chance.randrange(60), {"id": number, "label": true ^ (chance.random() < 0.15)}
    if chance.random() < 0.1:
        yield 100, {"id": number, "audit_label": true}


def voted(chance, number):
    event = point(chance, number)
    true = CLASSES[(event["a"] > 0) + 2 * (event["b"] > 0)]
    yield 0, {**event, "votes": votes_on(chance, true)}
    if chance.random() < 0.1:
        yield 40, {"id": number, "audit_label": true}


def scattered(chance, number):
    event = point(chance, number)
    true = CLASSES[(event["a"] > 0) + 2 * (event["b"] > 0)]
    for turn, (who, vote) in enumerate(votes_on(chance, true).items()):
        record = {"id": number} if turn else event
        yield turn * chance.randrange(20), {**record, "who": who, "label": vote}


def tagged(chance, number):
    event = point(chance, number)
    yield 0, event
    yield 20, {"id": number, "label": [name for name in "abc" if event[name] > 0.3]}


JOBS = {
    "forest, late labels and audits": (curved, "--trees", "on", "--audit-rate", 0.05),
    "classes, votes and late audits": (voted, "--votes", "votes"),
    "one record to a vote": (
        scattered,
        "--labeller",
        "who",
        "--task",
        "multiclass",
        "--max-wait",
        90,
    ),
    "label sets, late": (tagged, "--learner", "nmld"),
}


def records_of(make, chance):
    count = (KILLS + 1) * EACH
    timed = [(n + lag, record) for n in range(1, count) for lag, record in make(chance, n)]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])][:count]


class RotatedFile:
    """As logrotate leaves it: the oldest has the highest number, and may be compressed."""

    def __init__(self, folder, faults):
        self.path, self.faults = folder / "log.jsonl", faults
        self.arguments = self.path, "--follow"
        self.path.touch()

    def add(self, records):
        with self.path.open("a") as file:
            file.write(as_jsonl(records))

    def upset(self, chance):
        for _ in range(chance.choice([1, 1, 2])):
            numbered = {
                int(it.name.split(".")[2]): it for it in self.path.parent.glob("log.jsonl.*")
            }
            for number in sorted(numbered, reverse=True):
                old = numbered[number]
                old.rename(old.with_name(old.name.replace(f".{number}", f".{number + 1}")))
            rotated = self.path.rename(f"{self.path}.1")
            self.path.touch()
            if chance.random() < 0.3:
                packed = Path(f"{rotated}.gz")
                packed.write_bytes(gzip.compress(rotated.read_bytes()))
                os.utime(packed, ns=(rotated.stat().st_mtime_ns,) * 2)
                rotated.unlink()
            self.faults["rotations"] += 1


class Topic:
    def __init__(self, broker, client, faults):
        self.broker, self.topic, self.faults = broker, broker.create_topic(), faults
        self.arguments = broker.url(self.topic), *broker.arguments(client)

    def add(self, records):
        self.broker.produce(self.topic, as_jsonl(records).encode().splitlines())

    def upset(self, chance):
        with self.broker.outage():
            time.sleep(chance.uniform(0, 0.3))
        self.faults["outages"] += 1


def run_command(arguments, log, disk_bytes):
    for stream in sys.stdout, sys.stderr:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream.fileno())
    if disk_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (disk_bytes, disk_bytes))
    sys.argv = ["unflip", *map(str, arguments)]
    unflip()


def written_at(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime_ns


def piece(seed, processes, broker, folder) -> Counter:
    chance, faults = random.Random(seed), Counter()
    make, *options = list(JOBS.values())[seed % len(JOBS)]
    records, turn = records_of(make, chance), seed // len(JOBS)
    client = ("kafka-python", "confluent")[turn // 2 % 2]
    source = Topic(broker, client, faults) if turn % 2 else RotatedFile(folder, faults)

    def start(name, arguments, disk_bytes=0):
        outputs = "--state", folder / name, "--predictions", folder / f"{name}.out"
        limits = "--listen", "off", "--checkpoint-every", 70, "--max-events", len(records)
        command = "run", *arguments, *options, *outputs, *limits
        run = processes.Process(target=run_command, args=(command, folder / "said", disk_bytes))
        run.start()
        return run

    # Until there is one, each start is a first start, which leaves rotated files unread.
    checkpoint = folder / "broken" / "checkpoint"
    for kill in range(KILLS):
        news, cut = records[kill * EACH : (kill + 1) * EACH], chance.randrange(EACH - 20)
        source.add(news[:cut])
        if chance.random() < 0.15 and checkpoint.exists():
            source.upset(chance)
        source.add(news[cut:-20])
        if checkpoint.exists() and chance.random() < 0.1:
            full = start("broken", source.arguments, chance.randrange(1, checkpoint.stat().st_size))
            full.join(PATIENCE)
            assert full.exitcode == 1, (folder / "said").read_text()
            faults["full disks"] += 1
        before, run = written_at(checkpoint), start("broken", source.arguments)
        deadline = time.monotonic() + (PATIENCE if chance.random() < 0.9 else chance.random())
        while written_at(checkpoint) == before and run.is_alive() and time.monotonic() < deadline:
            time.sleep(0.002)
        if chance.random() < 0.15 and checkpoint.exists():
            source.upset(chance)
        source.add(news[-20:])
        time.sleep(chance.expovariate(1 / 0.02))
        assert run.is_alive(), (folder / "said").read_text()
        run.kill(), run.join()
        faults["kills"] += 1
    source.add(records[KILLS * EACH :])
    (folder / "whole.jsonl").write_text(as_jsonl(records))
    for run in start("broken", source.arguments), start("whole", [folder / "whole.jsonl"]):
        run.join(PATIENCE)
        run.kill()
        assert run.exitcode == 0, (folder / "said").read_text()
    broken, whole = (read_saved(folder / name) for name in ("broken", "whole"))
    for part in "encoder", "learner":
        assert_same_state(broken["job"][part], whole["job"][part])
    for key in COMPARED:
        assert json.dumps(broken["summary"].get(key)) == json.dumps(whole["summary"].get(key)), key
    assert (folder / "broken.out").read_bytes() == (folder / "whole.out").read_bytes()
    return faults


def main():
    from tests.kafka.broker import MockCluster

    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first piece")
    parser.add_argument("--pieces", type=int, default=40, help=f"each has {KILLS} kills")
    options, faults = parser.parse_args(), Counter()
    # Each run is a fork of one process that has done the imports, which are most of a start.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.processes", "unflip.cli.commands", "unflip.cli.jobs"])
    for seed in range(options.first, options.first + options.pieces):
        with MockCluster() as broker, tempfile.TemporaryDirectory() as folder:
            faults += piece(seed, processes, broker, Path(folder))
        print(
            f"piece {seed} ({list(JOBS)[seed % len(JOBS)]}) agrees. So far: {dict(faults)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
