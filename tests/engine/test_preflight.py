"""Inputs are checked before the work, and a trained model outlives a later failure."""

import gzip
import json
import re
from pathlib import Path

import pytest

from tests.logs import as_csv, changed, event, orders, without, write
from unflip_connectors.files.sink import FileSink
from unflip_records.errors import RunError

ROWS = orders(200)
LATE_FAULTS = {
    "no label": ("--test", "t.csv", list(map(event, ROWS)), "no column 'label'"),
    "empty labels": ("--test", "t.csv", changed(ROWS, label=lambda _: ""), "no usable event"),
    "no label in JSON": ("--test", "t.jsonl", list(map(event, ROWS)), "no usable event"),
    "other features": ("--test", "t.csv", "id,a,label\n1,2,1\n", "none of the features"),
    "empty": ("--test", "t.csv", "", "no usable event"),
    "no id": ("--labels", "l.csv", "order,label\n1,1\n", "no column 'id'.*--label-id"),
    "no late label": ("--labels", "l.csv", "id,outcome\n1,1\n", "no column 'label'"),
    "a later file": ("--", "b.parquet", "PAR1 and no more", "not a sound Parquet"),
}


@pytest.mark.parametrize("fault", LATE_FAULTS)
def test_a_fault_in_a_later_input_is_found_before_any_event_is_learned(cli, fault):
    option, name, content, words = LATE_FAULTS[fault]
    command = "replay", write("a.csv", ROWS), "--predictions", "p", option, write(name, content)
    assert re.search(words, cli.refusal(*command))
    assert not Path("p").exists()


def test_a_test_that_fails_costs_neither_the_model_nor_the_summary(cli):
    write("t.csv.gz", gzip.compress(as_csv(orders(30_000)).encode())[:-100])
    command = "replay", write("a.csv", ROWS), "--test", "t.csv.gz", "--save", "model", "--json"
    printed = cli(*command, "--report", "r.html", status=2)
    assert "cannot be read to its end" in printed.err
    assert json.loads(printed.out)["learned"] == cli.json("inspect", "model")["learned"] == 200
    assert Path("r.html").exists()


def test_an_output_that_fails_at_the_end_does_not_cost_the_model(cli, monkeypatch):
    def fail(sink):
        raise RunError("p: cannot be written")

    monkeypatch.setattr(FileSink, "sync", fail)
    cli("replay", write("a.csv", ROWS), "--predictions", "p", "--save", "model", status=1)
    assert cli.json("inspect", "model")["learned"] == 200


def test_under_votes_a_test_files_label_is_the_true_one(cli):
    voted = changed(map(event, ROWS), votes=lambda row: {"ann": row["city"], "bob": row["city"]})
    held_out = changed(orders(100, seed=1), label=lambda row: row["city"])
    twin = [{**without(row, "label"), "true_label": row["label"]} for row in held_out]
    command = write("a.jsonl", voted), "--votes", "votes", "--test"
    found = cli.replay(*command, write("t.csv", held_out))["metrics"]["test"]
    assert found == cli.replay(*command, write("t.csv", twin))["metrics"]["test"]
    assert found["accuracy"] > 0.9
