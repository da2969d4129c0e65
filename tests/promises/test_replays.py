"""A seeded replay of each learner gives what the release gave."""

import json

import pytest

from tests.logs import lines_of, write
from tests.promises.interface import as_released
from tests.promises.jobs import PROBED, REPLAYED, REPLAYS


@pytest.mark.parametrize("name", REPLAYS)
def test_a_replay_gives_the_released_figures(cli, name):
    log, rows, *options = REPLAYS[name]
    expected = json.loads((REPLAYED / f"{name}.json").read_text())
    summary = cli.replay(write(log, rows), *options, "--predictions", "p.jsonl")
    assert sorted(summary.pop("warnings")) == sorted(expected["summary"].pop("warnings"))
    assert summary == as_released(expected["summary"])
    assert lines_of("p.jsonl")[-PROBED:] == as_released(expected["predictions"])
