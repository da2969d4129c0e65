"""The walk-through's commands run in its order, and show what it says they show."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.logs import lines_of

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
    backtest, live, _, audited, broken, kept, _, mended, undone, earlier = printed

    assert backtest["late_labels"]["joined"] == 40_000
    assert any(0.01 < row["flagged"] < 0.03 < row["precision"] for row in backtest["thresholds"])
    flags = [line["prediction"] for line in lines_of("scores.jsonl")]
    assert sum(flags) / len(flags) == pytest.approx(0.02, abs=0.004)
    assert len(lines_of("reasons.jsonl")[0]["reasons"]) == 2
    assert (live["basis"], audited["basis"]) == ("estimated rates", "audits")
    assert all((it["recent"] > 0.9) == (it["events"] < 15_000) for it in kept["checkpoints"][:5])
    recent = (it["window"]["metrics"]["observed"]["accuracy"] for it in (broken, mended))
    assert next(recent) < 0.5 < 0.9 < next(recent)
    assert undone["metrics"]["estimated"]["accuracy"]["interval"][0] > 0
    assert earlier["metrics"]["estimated"]["accuracy"]["difference"] > -0.005
