"""Checkpoints of every released format open whole, score as they did, and resume."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.logs import lines_of
from tests.promises.interface import as_released, assert_keeps
from tests.promises.jobs import PROBED, RUN, STOP, STORED, STORED_JOBS, UNMENDED, unpack, write_log
from unflip import load
from unflip.tables import as_numbers, from_numbers, record_type

every_stored = pytest.mark.parametrize(
    "stored",
    sorted(STORED.glob("*/*.checkpoint.gz")),
    ids=lambda path: f"{path.parent.name}-{path.name.split('.')[0]}",
)


def released(stored: Path):
    name = stored.name.split(".")[0]
    unpack(stored)
    return json.loads(stored.with_name(f"{name}.results.json").read_text()), *STORED_JOBS[name][:2]


@every_stored
def test_a_released_model_gives_the_very_scores_that_it_gave(cli, stored):
    expected, log, rows = released(stored)
    cli("predict", "state", write_log(f"probe-{log}", rows[:PROBED]), "--predictions", "p.jsonl")
    assert lines_of("p.jsonl") == as_released(expected["predictions"], within=1e-13)
    assert "score" in stored.name or load("state").predict_one(rows[0]) is not None
    assert cli.json("inspect", "state")["events"] == STOP


@every_stored
def test_a_released_checkpoint_resumes_as_it_did(cli, stored):
    expected, log, rows = released(stored)
    summary = cli.json("run", write_log(log, rows), *RUN)
    is_exact = stored.parent.name != "format-1" or stored.name.split(".")[0] in UNMENDED
    assert_keeps(summary, expected["resumed"], is_exact=is_exact)


def test_a_renamed_field_of_a_table_is_refused():
    record = record_type("count", "total")
    stored = as_numbers(np.ones(3, record))
    assert from_numbers(dict(reversed(stored.items())), record).tolist() == [(1, 1)] * 3
    with pytest.raises(KeyError, match="total"):
        from_numbers(stored, record_type("count", "sum"))
