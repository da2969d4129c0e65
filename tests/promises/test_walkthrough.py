"""The walk-through's commands run in its order, and show what it says they show."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.logs import lines_of

DAY = 86_400
PAGE = Path(__file__).parents[2] / "docs/walkthrough.md"


def test_the_walkthrough_goes_from_a_backtest_through_a_rollback(cli):
    names, printed = {}, []
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            _, command, *arguments = shlex.split(line)
            more = {"run": ["--listen", "off", "--json"], "predict": []}.get(command, ["--json"])
            printed.append(json.loads(cli(command, *arguments, *more).out or "null"))
    backtest, live, _, audited, broken, kept, _, mended, compared = printed

    assert backtest["late_labels"]["joined"] == len(pl.read_csv("chargebacks.csv"))
    assert backtest["delays"]["median"] == pytest.approx(np.e * DAY, rel=0.1)
    assert any(0.01 < row["flagged"] < 0.03 < row["precision"] for row in backtest["thresholds"])
    flags = np.array([line["prediction"] for line in lines_of("scores.jsonl")])
    assert flags[:21_000].mean() == pytest.approx(0.02, abs=0.004)
    assert len(lines_of("reasons.jsonl")[0]["reasons"]) == 2
    assert (live["basis"], audited["basis"]) == ("given rates", "audits")
    assert audited["audits"]["pending"] > 0 == audited["audits"]["waiting"]
    assert audited["warnings"] == []
    assert backtest["shifts"] == backtest["weak_segments"] == []
    low, high = audited["intervals"]["recall"]
    assert low < flags[:11_000][names["fraud"][40_000:51_000]].mean() < high
    assert broken["delays"]["median"] < 600 < DAY < mended["delays"]["median"]
    assert audited["events"] in [it["events"] for it in kept["checkpoints"]]
    assert compared["metrics"]["observed"]["f1"]["interval"][0] > 0.3
