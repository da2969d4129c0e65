"""The real command on a real scheduler with two workers. One module, so that they start once."""

import json
import os
import signal
import urllib.request
from pathlib import Path

import polars as pl
import psutil
import pytest

from tests.cluster.clusters import Dask, is_alive
from tests.cluster.streams import binary, messages, save, spoiled, tagged, worded
from tests.kafka.broker import MockCluster, any_broker
from tests.library.test_outside_models import logged
from tests.logs import lines_of
from tests.processes import checkpointed, started, wait_for
from unflip.checkpoint.folder import read_saved

OUTPUTS = ["--predictions", "predictions.jsonl", "--rejects", "rejects.jsonl"]
BAD_EVERY = 97


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask"), workers=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def broker():
    with any_broker() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """By kind: a file to learn from, and one to test on."""
    folder, found = tmp_path_factory.mktemp("logs"), {}
    for kind, make, count in [
        ("numbers", binary, 20_000),
        ("words", worded, 60_000),
        ("tags", tagged, 10_000),
    ]:
        rows = make(count + 10_000)
        parts = {"learn": rows[:count], "test": rows[count:]}
        found[kind] = [save(folder / f"{kind}-{use}.jsonl", part) for use, part in parts.items()]
    return found


def topic_of(broker, rows, partitions=3) -> list[str]:
    topic = broker.create_topic(partitions)
    broker.produce(topic, messages(rows))
    return [broker.url(topic), *broker.arguments()]


def assert_each_event_once(summary, count):
    """For `spoiled` rows, with OUTPUTS."""
    bad = list(range(BAD_EVERY, count + 1, BAD_EVERY))
    good = sorted(set(range(1, count + 1)) - set(bad))
    assert [summary[key] for key in ("events", "learned", "rejected")] == [
        count,
        len(good),
        len(bad),
    ]
    assert sorted(line["id"] for line in lines_of("predictions.jsonl")) == good
    assert sorted(json.loads(line["record"])["id"] for line in lines_of("rejects.jsonl")) == bad


def get(url, body=None) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with opener.open(request, timeout=30) as response:
        return response.read().decode()


def test_files_of_every_format_give_the_outputs_of_one_process_in_order(cli, dask):
    rows = spoiled(binary(20_000), BAD_EVERY)
    names = ["a.csv", "b.jsonl.gz", "c.parquet", "d.csv.gz", "e.jsonl"]
    for number, name in enumerate(names):
        save(Path(name), rows[4000 * number : 4000 * (number + 1)])
    with Path("e.jsonl").open("ab") as file:
        file.write(b'{"broken\n{"id": 20001, "x0": 1, "note": "caf\xe9"}\n')
    alone = cli.replay(*names, *OUTPUTS)
    rejects, predictions = lines_of("rejects.jsonl"), lines_of("predictions.jsonl")
    before = dask.tasks_done()

    arguments = *dask.arguments, "--round-events", 1300, "--suspects", "suspects.jsonl", "--json"
    printed = cli("replay", *names, *OUTPUTS, *arguments)

    shared = json.loads(printed.out)
    assert all(done > before[worker] + 3 for worker, done in dask.tasks_done().items())
    for key in "outcomes", "rejected_by_reason", "recent_rejects":
        assert shared[key] == alone[key]
    assert lines_of("rejects.jsonl") == rejects
    found = lines_of("predictions.jsonl")
    assert [line["id"] for line in found] == [line["id"] for line in predictions]
    right = [line["prediction"] == rows[line["id"] - 1]["true_label"] for line in found[:-1]]
    assert shared["metrics"]["true"]["accuracy"] == pytest.approx(sum(right) / len(right))
    suspects = lines_of("suspects.jsonl")
    assert len(suspects) > 1000
    assert all(line["event"] == line["id"] for line in suspects)
    assert printed.err.count("replaced, first in e.jsonl line 4002 (1 in all)") == 1


@pytest.mark.parametrize(
    ("kind", "options", "shard_counts"),
    [
        ("numbers", [], [2, 8]),
        ("numbers", ["--learner", "unbiased", "--noise", "0.3,0.1"], [8]),
        ("numbers", ["--learner", "weighted"], [2]),
        ("numbers", ["--learner", "plain"], [2]),
        ("numbers", ["--kernel", "rbf"], [2]),
        ("words", ["--text", "note"], [2, 8]),
        ("tags", [], [2, 8]),
    ],
    ids=["auto", "unbiased", "weighted", "plain", "kernel", "words", "tags"],
)
def test_shards_learn_as_well_as_one_process(cli, dask, logs, kind, options, shard_counts):
    learn, test = logs[kind]
    metric, margin = ("average_precision", 0.01) if kind == "tags" else ("accuracy", 0.005)
    alone = cli.replay(learn, "--test", test, *options)

    for shards in shard_counts:
        shared = cli.replay(learn, "--test", test, *options, *dask.arguments, "--workers", shards)

        assert shared["learned"] == alone["learned"]
        # The strongest features follow the weights, which shards do not reach exactly.
        assert shared["features"] | {"strongest": None} == alone["features"] | {"strongest": None}
        for basis in "observed", "true", "test":
            lead = shared["metrics"][basis][metric] - alone["metrics"][basis][metric]
            # The plain learner's merged model leads by 0.007 on held-out events.
            most = 0.008 if "plain" in options and basis == "test" else margin
            assert -margin <= lead <= most, (shards, basis)


def test_words_and_labels_that_only_one_worker_meets_keep_their_meaning(cli, dask):
    """The two halves of the only round give the same new slot and column to different names."""
    pairs = [("sky", "blue")] * 2000 + [("leaf", "green")] * 500 + [("rose", "red")] * 500
    pairs[::2] = [("coal", "black")] * 1500
    save(Path("log.jsonl"), [{"thing": thing, "label": [colour]} for thing, colour in pairs])
    save(Path("new.jsonl"), [{"thing": thing} for thing in ("leaf", "rose", "coal")])

    cli.replay("log.jsonl", "--task", "multilabel", "--save", "model", *dask.arguments)

    scores = [
        json.loads(line)["scores"] for line in cli("predict", "model", "new.jsonl").out.splitlines()
    ]
    assert [max(row, key=row.get) for row in scores] == ["green", "red", "black"]


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_workers_judge_an_outside_model_as_one_process_does(cli, dask, kind):
    rows = logged(kind, 4000)[1]
    for row in rows[2000:]:  # so that the workers number the names differently
        row["p"] = dict(reversed(row["p"].items()))
    arguments = save(Path("log.jsonl"), rows), "--score", "p", "--segment", "shop"
    alone, shared = cli.replay(*arguments), cli.replay(*arguments, *dask.arguments)
    assert shared["metrics"]["true"] == pytest.approx(alone["metrics"]["true"])
    assert shared["suspect_count"] == pytest.approx(alone["suspect_count"], rel=0.2)
    assert [it["events"] for it in shared["segments"]["shop"].values()] == [1334, 1333, 1333]


def test_a_list_at_the_start_of_a_range_does_not_turn_a_worker_multilabel(cli, dask):
    rows = binary(4000)
    rows[3000:] = [{**row, "label": ["a", "b"]} for row in rows[3000:]]
    save(Path("log.jsonl"), rows)

    shared = cli.replay("log.jsonl", *dask.arguments)

    assert (shared["task"], shared["learned"], shared["rejected"]) == ("binary", 3000, 1000)


def test_the_bound_is_null_for_a_merged_model(cli, dask, logs):
    theorem = "--learner", "unbiased", "--noise", "0.3,0.1", "--step", "anytime", "--radius", 3
    arguments = logs["numbers"][1], *theorem

    assert cli.replay(*arguments)["regret"]["bound"] > 0
    assert cli.replay(*arguments, *dask.arguments)["regret"]["bound"] is None


@pytest.mark.parametrize(("kind", "noise"), [("numbers", "0.2,0.1"), ("tags", "missing:0.2")])
def test_later_passes_learn_but_leave_metrics_and_outputs_alone(cli, dask, logs, kind, noise):
    arguments = logs[kind][1], "--max-events", 5000, "--inject", noise, *OUTPUTS, *dask.arguments
    once = cli.replay(*arguments)

    twice = cli.replay(*arguments, "--passes", 2)

    assert twice["learned"] == 2 * once["learned"] == 10_000
    assert twice["metrics"]["observed"] == pytest.approx(once["metrics"]["observed"])
    assert len(lines_of("predictions.jsonl")) == 5000


def test_workers_fill_tables_under_one_header(cli, dask, logs):
    tables = "--predictions", "p.parquet", "--suspects", "s.csv", "--suspect-threshold", 0
    cli.replay(logs["numbers"][1], "--max-events", 5000, *tables, *dask.arguments)
    assert pl.read_parquet("p.parquet")["id"].to_list() == list(range(20_001, 25_001))
    assert pl.read_csv("s.csv")["event"].to_list() == list(range(1, 5001))


def test_injected_flips_are_those_of_one_process(cli, dask, logs):
    suspects = "--suspects", "suspects.jsonl", "--suspect-threshold", 0
    arguments = logs["numbers"][1], "--inject", "0.2,0.1", *suspects
    cli.replay(*arguments)
    alone = [line["label"] for line in lines_of("suspects.jsonl")]

    cli.replay(*arguments, *dask.arguments)

    assert len(alone) == 10_000
    assert [line["label"] for line in lines_of("suspects.jsonl")] == alone


def test_a_topic_stops_and_is_checkpointed_at_exact_counts(cli, dask, broker):
    """Each partition is a little more than a share, which tempts a worker to take all of it."""
    source = topic_of(broker, binary(8400), partitions=8)
    run = "run", *source, "--state", "state", "--listen", "off", *dask.arguments

    summary = cli.json(*run, "--checkpoint-every", 4001, "--max-events", 5900)

    assert summary["learned"] == 5900
    assert read_saved(Path("state/checkpoint.previous"))["summary"]["events"] == 4001
    assert sum(broker.committed(source[0].rpartition("/")[2], "unflip").values()) == 5900


@pytest.mark.parametrize(("place", "make"), [("file", tagged), ("topic", binary)])
def test_each_event_counts_once_across_kills_and_changes_of_workers(cli, dask, broker, place, make):
    count = 24_000
    rows = spoiled(make(count), BAD_EVERY)
    source = topic_of(broker, rows) if place == "topic" else [save(Path("log.jsonl.gz"), rows)]
    state, folder = Path("state"), Path()
    run = "run", *source, "--state", state, "--listen", "off", *OUTPUTS
    in_rounds = *run, *dask.arguments, "--round-events", 250, "--checkpoint-every", 2500

    with started(folder, *in_rounds) as driver:
        driver.wait_for(lambda: checkpointed(state) >= 2500)
        written = Path("predictions.jsonl").stat().st_size
        driver.wait_for(lambda: Path("predictions.jsonl").stat().st_size > written)
    after_kill = checkpointed(state)
    with started(folder, *in_rounds, "--workers", 3) as driver:
        driver.wait_for(lambda: checkpointed(state) > after_kill)
        driver.finish(signal.SIGTERM)
    after_term = checkpointed(state)
    assert after_kill < after_term < count - 4000
    assert cli.json(*run, "--max-events", after_term + 1001)["events"] == after_term + 1001

    assert_each_event_once(cli.json(*run, *dask.arguments, "--max-events", count), count)


@pytest.mark.parametrize(("place", "make"), [("file", binary), ("topic", tagged)])
def test_each_event_counts_once_when_a_worker_is_killed_in_a_task(cli, dask, broker, place, make):
    count = 16_000
    rows = spoiled(make(count), BAD_EVERY)
    source = topic_of(broker, rows) if place == "topic" else [save(Path("log.jsonl"), rows)]

    def die_after_a_share(dask_worker):
        """Its third share is learned and has its outputs, and is never handed over."""

        class Killer:
            left = 3

            def transition(self, key, start, finish, **_):
                self.left -= (start, finish) == ("executing", "memory")
                if not self.left:
                    os.kill(os.getpid(), signal.SIGKILL)

        dask_worker.plugins["killer"] = Killer()

    victim = min(dask.client.nthreads())
    dask.client.run(die_after_a_share, workers=[victim])
    dask.add_worker()

    summary = cli.replay(*source, *OUTPUTS, *dask.arguments, "--round-events", 1000)

    assert victim not in dask.client.nthreads()
    assert_each_event_once(summary, count)
    dask.await_workers(2)


def test_local_workers_serve_a_live_topic_on_loopback_and_die_with_the_driver(tmp_path, broker):
    rows = binary(9000)
    url, *options = topic_of(broker, rows[:6000])
    arguments = "run", url, *options, "--state", tmp_path / "state", "--listen", "127.0.0.1:0"

    def has_learned(count):
        line = f'unflip_events_total{{outcome="learned"}} {count}'
        return lambda: line in get(f"{driver.url}/metrics")

    with started(tmp_path, *arguments, "--workers", 2) as driver:
        driver.wait_for(has_learned(6000))
        broker.produce(url.rpartition("/")[2], messages(rows[6000:]))
        driver.wait_for(has_learned(9000))
        answers = json.loads(get(f"{driver.url}/predict", json.dumps(rows[:500]).encode()))
        parent = psutil.Process(driver.process.pid)
        children = parent.children(recursive=True)
        sockets = [found for process in (parent, *children) for found in process.net_connections()]

    right = [it["prediction"] == row["true_label"] for it, row in zip(answers, rows, strict=False)]
    assert sum(right) > 400
    assert len(children) >= 2
    assert all(found.laddr.ip.endswith("127.0.0.1") for found in sockets)
    wait_for(lambda: not any(map(is_alive, children)), "the workers to end")


def test_a_stopped_run_frees_workers_that_wait_for_a_broker(tmp_path, dask):
    def busy_workers():
        return sum(dask.client.run(lambda dask_worker: len(dask_worker.active_keys)).values())

    with MockCluster() as broker:
        state, source = tmp_path / "state", topic_of(broker, binary(20_000))
        options = "--state", state, "--listen", "off", "--checkpoint-every", 2200
        with started(
            tmp_path, "run", *source, *options, *dask.arguments, "--round-events", 50
        ) as run:
            run.wait_for(lambda: checkpointed(state))
            broker.down()
            run.wait_for(lambda: "Waiting" in run.stderr)
            assert busy_workers()
            run.finish(signal.SIGTERM)
        wait_for(lambda: not busy_workers(), "the tasks to end")


def test_a_file_that_is_replaced_between_jobs_is_read_afresh(cli, dask):
    """Both have the same first bytes, which is all that a position can tell."""
    rows = binary(4000)
    for last_label, rejected in (0, 0), (7, 1):
        save(Path("new.csv"), [*rows[:-1], {**rows[-1], "label": last_label}]).replace("log.csv")

        assert cli.replay("log.csv", *dask.arguments)["rejected"] == rejected


def test_a_late_label_is_an_error_that_names_its_line(cli, dask):
    save(Path("log.jsonl"), [*binary(3500), {"id": 5, "label": 1}])

    assert "log.jsonl line 3501 is a late label" in cli.refusal(
        "replay", "log.jsonl", *dask.arguments
    )


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs /proc")
def test_a_file_that_workers_cannot_see_is_refused(cli, dask):
    save(Path("log.csv"), binary(100))
    path = "/proc/self/cwd/log.csv"  # workers have another working folder

    assert f"cannot see {path}" in cli.refusal("replay", path, *dask.arguments)


def test_a_worker_with_another_version_is_refused(cli, dask, logs, tmp_path):
    (tmp_path / "unflip-0.0.1.dist-info").mkdir()
    (tmp_path / "unflip-0.0.1.dist-info/METADATA").write_text("Name: unflip\nVersion: 0.0.1\n")
    worker = dask.add_worker(PYTHONPATH=str(tmp_path))
    try:
        dask.await_workers(3)
        assert "has unflip 0.0.1" in cli.refusal("replay", logs["numbers"][1], *dask.arguments)
    finally:
        worker.kill()
        dask.await_workers(2)


def test_a_cluster_without_workers_is_waited_for_and_then_given_up(cli, dask, logs, monkeypatch):
    monkeypatch.setattr("unflip.runtime.workers.cluster._WORKER_SECONDS", 0.2)
    monkeypatch.setattr("distributed.Client.nthreads", lambda _: {})

    error = cli("replay", logs["numbers"][1], *dask.arguments, status=1).err

    assert "no worker joined" in error


def test_a_run_outlives_its_scheduler_by_its_checkpoint(cli, dask):
    """Last, since it takes the cluster with it."""
    count = 20_000
    save(Path("log.jsonl"), spoiled(binary(count), BAD_EVERY))
    run = "run", "log.jsonl", "--state", "state", "--listen", "off", *OUTPUTS
    in_rounds = *dask.arguments, "--round-events", 100, "--checkpoint-every", 2400

    with started(Path(), *run, *in_rounds) as driver:
        driver.wait_for(lambda: checkpointed(Path("state")))
        dask.client.close()
        dask.scheduler.kill()
        driver.finish(status=1)

    assert "the connection to the Dask scheduler was lost" in driver.stderr
    assert_each_event_once(cli.json(*run), count)
