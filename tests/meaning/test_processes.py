"""The encoder and the expert on vectors in real processes: killed, served, and on Dask."""

import pytest

from tests.cluster.clusters import Dask
from tests.engine.test_resume import assert_same_run, run_in
from tests.logs import changed, delayed, write
from tests.meaning.logs import points, tickets, tiny_encoder
from tests.processes import kill_repeatedly, started
from tests.serve.clients import fetch, fetch_json


def test_kills_with_labels_pending_give_the_uninterrupted_run(cli, tmp_path):
    rows = delayed(tickets(4000), 60)
    arguments = write("a.jsonl", rows), "--embed", tiny_encoder("tiny"), "--task", "multiclass"
    cli(*run_in("whole", *arguments))
    killed = run_in("killed", *arguments, "--checkpoint-every", 211)
    assert kill_repeatedly(tmp_path, tmp_path / "killed", killed, kills=5)[-1] < len(rows)
    cli(*run_in("killed", *arguments))
    assert_same_run("killed", "whole")


def test_a_server_predicts_by_meaning_and_refuses_a_vector_of_another_length(cli, tmp_path):
    log = write("a.jsonl", changed(tickets(300), v=lambda row: [row["age"]] * 16))
    options = "--embed", tiny_encoder("tiny"), "--follow", "--listen", "127.0.0.1:0"
    with started(tmp_path, "run", log, "--state", "state", *options) as run:
        url, events = run.url, tickets(20, seed=1)
        run.wait_for(lambda: '"learned":300' in fetch(f"{url}/api/status")[1].replace(" ", ""))
        answers = fetch_json(f"{url}/predict", events)
        assert [it["prediction"] for it in answers] == [it["label"] for it in events]
        status, text = fetch(f"{url}/predict", b'{"v": [0.5, 0.5]}')
        assert (status, "v has 2 numbers" in text) == (422, True)


def test_workers_learn_as_well_as_one_process(cli, tmp_path_factory):
    jobs = [
        (tickets, "multiclass", ["--embed", tiny_encoder("tiny")]),
        (points, "binary", []),
    ]
    with Dask(tmp_path_factory.mktemp("dask"), workers=2) as dask:
        for make, kind, options in jobs:
            log, test = (
                write("a.jsonl", make(6000, kind)),
                write("b.jsonl", make(1000, kind, seed=1)),
            )
            alone, shared = (
                cli.replay(log, "--test", test, *options, *more)["metrics"]["test"]["accuracy"]
                for more in ([], dask.arguments)
            )
            assert shared == pytest.approx(alone, abs=0.015) and shared > 0.9
        assert sum(dask.tasks_done().values()) >= 8
