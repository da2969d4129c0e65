"""A seeded replay of each learner gives the first release's result, or better where mended."""

import json

import pytest

from tests.logs import lines_of, without, write
from tests.promises.interface import as_released, assert_keeps
from tests.promises.jobs import PROBED, REPLAYED, REPLAYS, UNMENDED


@pytest.mark.parametrize("name", REPLAYS)
def test_a_replay_gives_the_released_figures(cli, name):
    log, rows, *options = REPLAYS[name]
    expected = json.loads((REPLAYED / f"{name}.json").read_text())
    summary = cli.replay(write(log, rows), *options, "--predictions", "p.jsonl")
    if name == "late":  # that release lost the label of an event that came with an audit
        assert summary["late_labels"]["joined"] == len(rows) // 2
        unaudited = [without(row, "audit_label") for row in rows]
        metrics = cli.replay(write("plain.jsonl", unaudited), *options)["metrics"]
        expected["summary"] |= {"late_labels": {}, "metrics": metrics}  # it judged one event in 9
    assert_keeps(summary, expected["summary"], is_exact=False)
    if name in UNMENDED:
        assert lines_of("p.jsonl")[-PROBED:] == as_released(expected["predictions"])
