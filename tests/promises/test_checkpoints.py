"""Checkpoints of every released format open and resume.

`python -m tests.promises.test_checkpoints` writes those of a new format. Old ones stay.
"""

import contextlib
import gzip
import json
import tempfile
from pathlib import Path

import pytest

from tests.engine.test_late_labels import delayed
from tests.logs import lines_of, orders, tagged, write
from tests.processes import summary_of, unflip
from tests.promises.interface import keys_of
from unflip import load
from unflip.checkpoint.archive import FORMAT

STORED = Path(__file__).with_name("checkpoints")
STOP = 150
JOBS = {
    "auto": ("a.jsonl", delayed(orders(120), 10), "--inject", "0.3,0.1"),
    "unbiased": ("a.csv", orders(200), "--step", "anytime", "--noise", "0.1,0.1"),
    "weighted": ("a.csv", orders(200), "--learner", "weighted", "--utility", "am"),
    "kernel": ("a.csv", orders(200), "--kernel", "rbf", "--window", 10),
    "libsvm": ("a.svm", orders(200)),
    "arff": ("a.arff", orders(200)),
    "nmld": ("a.jsonl", delayed(tagged(120), 10), "--inject", "dirty:0.9"),
}
RUN = "--state", "state", "--listen", "off"


def write_log(name, rows):
    if name.endswith(".svm"):
        return write(name, "".join(map("{label} 1:{price} 2:{score}\n".format_map, rows)))
    if name.endswith(".arff"):
        header = "@relation r\n@attribute score real\n@attribute class {0,1}\n@data\n"
        return write(name, header + "".join(map("{score},{label}\n".format_map, rows)))
    return write(name, rows)


def close_to(expected):
    """Another processor may round sums otherwise."""
    if isinstance(expected, dict):
        return {key: close_to(value) for key, value in expected.items()}
    return pytest.approx(expected, abs=1e-6) if isinstance(expected, float) else expected


@pytest.mark.parametrize(
    "stored",
    sorted(STORED.glob("*/*.checkpoint.gz")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_released_checkpoint_predicts_as_it_did_and_resumes(cli, stored):
    name = stored.name.split(".")[0]
    expected, (log, rows, *_) = json.loads(stored.with_name(f"{name}.json").read_text()), JOBS[name]
    Path("state").mkdir()
    write("state/checkpoint", gzip.decompress(stored.read_bytes()))
    cli("predict", "state", write("probe.jsonl", rows[:3]), "--predictions", "p.jsonl")
    assert lines_of("p.jsonl") == list(map(close_to, expected["predictions"]))
    assert load("state").predict_one(rows[0]) is not None
    assert cli.json("inspect", "state")["events"] == STOP

    summary = cli.json("run", write_log(log, rows), *RUN)
    assert summary["outcomes"] == expected["outcomes"]
    assert summary["metrics"]["observed"] == pytest.approx(expected["observed"], abs=0.03)
    assert set(expected["summary_keys"]) <= keys_of(summary)


def store(folder: Path, name: str) -> None:
    log, rows, *options = JOBS[name]
    unflip("run", write_log(log, rows), *RUN, *options, "--max-events", STOP)
    unflip("predict", "state", write("probe.jsonl", rows[:3]), "--predictions", "p.jsonl")
    write(
        folder / f"{name}.checkpoint.gz",
        gzip.compress(Path("state/checkpoint").read_bytes(), mtime=0),
    )
    summary = summary_of("run", log, *RUN)
    expected = {
        "predictions": lines_of("p.jsonl"),
        "outcomes": summary["outcomes"],
        "observed": summary["metrics"]["observed"],
        "summary_keys": sorted(keys_of(summary)),
    }
    write(folder / f"{name}.json", json.dumps(expected, indent=1) + "\n")


def test_the_present_format_is_stored():
    assert {path.name.split(".")[0] for path in (STORED / f"format-{FORMAT}").iterdir()} == set(
        JOBS
    )


if __name__ == "__main__":
    (STORED / f"format-{FORMAT}").mkdir(parents=True)
    for job in JOBS:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            store(STORED / f"format-{FORMAT}", job)
