"""Checkpoints: however a run is cut, stopped or killed, it ends as an uninterrupted one does."""

import gzip
import json
import random
import resource
import shutil
import signal
from pathlib import Path

import polars as pl
import pytest

from tests.logs import (
    as_csv,
    as_jsonl,
    changed,
    delayed,
    event,
    label,
    lines_of,
    orders,
    tagged,
    write,
)
from tests.processes import assert_same_state, checkpointed, kill_repeatedly, started, unflip
from unflip.checkpoint import archive
from unflip.checkpoint.folder import StateFolder, read_saved

ROWS = changed(orders(900), price=lambda row: "inf" if row["id"] % 97 == 0 else row["price"])
OUTPUTS = ("predictions.jsonl", "suspects.jsonl", "rejects.jsonl")


def run_in(state, *arguments):
    outputs = "--predictions", f"{state}/predictions.jsonl", "--suspects", f"{state}/suspects.jsonl"
    return "run", *arguments, "--state", state, "--listen", "off", *outputs


def assert_same_run(found, expected):
    saved = [read_saved(Path(state)) for state in (found, expected)]
    assert_same_state(saved[0]["job"], saved[1]["job"])
    assert saved[0]["summary"] == saved[1]["summary"]
    for name in OUTPUTS:
        assert Path(found, name).read_bytes() == Path(expected, name).read_bytes(), name


def parquet(name):
    pl.DataFrame(orders(900)).write_parquet(name, row_group_size=250)
    return name


LOGS = {
    "csv": lambda: [write("a.csv", "Title\n" + as_csv(ROWS))],
    "utf16": lambda: [write("a.csv", as_csv(ROWS).encode("utf-16"))],
    "gzip": lambda: [write("a.jsonl.gz", gzip.compress(as_jsonl(ROWS).encode()))],
    "array": lambda: [write("a.json", json.dumps(ROWS, indent=1))],
    "files": lambda: [
        write("a.csv", ROWS[:400]),
        parquet("b.parquet"),
        write("c.jsonl", ROWS[400:]),
    ],
    "unbiased": lambda: [write("a.csv", ROWS), "--learner", "unbiased", "--inject", "0.2,0.3"],
    "kernel": lambda: [write("a.csv", ROWS), "--learner", "weighted", "--kernel", "rbf"],
    "late": lambda: [write("a.jsonl", delayed(ROWS, 60)), "--label-buffer", 70],
    "late-kernel": lambda: [write("a.jsonl", delayed(ROWS, -30)), "--kernel", "rbf"],
    "positives": lambda: [
        write("a.jsonl", [r for r in delayed(ROWS, 9) if r.get("label") != 0]),
        "--unlabelled-as-negative",
        "--max-wait",
        40,
    ],
    "two-sources": lambda: [
        write("a.csv", list(map(event, ROWS))),
        "--labels",
        write("l.csv", list(map(label, ROWS[::-2]))),
    ],
    "two-sources-by-time": lambda: [
        write("a.csv", [{**event(row), "at": 1_767_225_600 + 600 * row["id"]} for row in ROWS]),
        "--labels",
        write("l.csv", [{**label(row), "at": 1_767_240_000 + 600 * row["id"]} for row in ROWS]),
        "--time",
        "at",
    ],
    "tags": lambda: [write("a.jsonl", tagged(900)), "--inject", "dirty:0.5"],
    "late-tags": lambda: [
        write(
            "a.jsonl",
            delayed(changed(tagged(900), label=lambda r: r["label"] + [f"n{r['id'] // 200}"]), 35),
        )
    ],
}


@pytest.mark.parametrize("log", LOGS)
def test_any_cutting_and_stopping_gives_the_uninterrupted_run(cli, log):
    arguments, chance = LOGS[log](), random.Random(log)
    events = cli.json(*run_in("whole", *arguments))["events"]
    for stop in [1, *sorted(chance.sample(range(2, events), 4))]:
        cut = "--max-events", stop, "--checkpoint-every", chance.randint(30, 200)
        assert cli.json(*run_in("cut", *arguments, *cut))["events"] == stop
    cli(*run_in("cut", *arguments))
    assert_same_run("cut", "whole")


def test_twenty_kills_with_labels_pending_give_the_uninterrupted_run(cli, tmp_path):
    rows = changed(orders(30_000), price=lambda row: "inf" if row["id"] % 97 == 0 else row["price"])
    arguments = write("a.jsonl", delayed(rows, 150)), "--inject", "0.3,0.1"
    cli(*run_in("whole", *arguments))
    killed = run_in("killed", *arguments, "--checkpoint-every", 211)
    saved = kill_repeatedly(tmp_path, tmp_path / "killed", killed, kills=20)
    assert saved[-1] < 2 * len(rows)
    assert read_saved(tmp_path / "killed")["summary"]["late_labels"]["waiting_events"] > 100
    cli(*run_in("killed", *arguments))
    assert_same_run("killed", "whole")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_checkpoints_all_that_was_read(cli, tmp_path, stop):
    with started(tmp_path, *run_in("state", write("a.csv", ROWS), "--follow", "--json")) as run:
        predictions = tmp_path / "state/predictions.jsonl"
        run.wait_for(lambda: predictions.exists() and predictions.read_text().count("\n") == 891)
        assert json.loads(run.finish(stop))["events"] == checkpointed(tmp_path / "state") == 900


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:900] + b"!" + data[901:],
        lambda data: b"",
    ],
)
def test_a_damaged_checkpoint_falls_back_loudly_to_the_one_before(cli, damage):
    cli(*run_in("whole", write("a.csv", ROWS)))
    cli(*run_in("state", "a.csv", "--max-events", 500, "--checkpoint-every", 200))
    write("state/checkpoint", damage(Path("state/checkpoint").read_bytes()))
    printed = cli(*run_in("state", "a.csv")).err
    assert "Falling back" in printed
    assert "after 400 events" in printed
    assert_same_run("state", "whole")


def test_a_state_with_no_whole_checkpoint_is_never_started_afresh(cli):
    cli(*run_in("state", write("a.csv", ROWS), "--checkpoint-every", 200))
    for name in ("checkpoint", "checkpoint.previous"):
        write(f"state/{name}", "junk")
    assert "none to fall back on" in cli.refusal(*run_in("state", "a.csv"))
    assert len(lines_of("state/predictions.jsonl")) == 891


def test_a_newer_format_is_refused(cli, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT", archive.FORMAT + 1)
        cli(*run_in("state", write("a.csv", ROWS)))
    for command in (run_in("state", "a.csv"), ("inspect", "state"), ("predict", "state", "a.csv")):
        assert "Upgrade unflip" in cli.refusal(*command)


def test_a_contradicting_resume_is_refused_with_the_difference(cli):
    cli(*run_in("state", write("a.csv", ROWS), "--noise", "0.1,0.2", "--max-events", 300))
    refusal = cli.refusal(*run_in("state", "a.csv", "--learner", "unbiased"))
    assert "--learner was auto and is now unbiased" in refusal
    assert "--from" in refusal
    assert "b.csv" in cli.refusal(*run_in("state", write("b.csv", ROWS)))
    for other in (ROWS[::-1], ROWS[:200], ROWS[:250] + ROWS[251:]):
        assert "not the file that was read before" in cli.refusal(
            *run_in("state", write("a.csv", other))
        )
    summary = cli.json(*run_in("state", write("a.csv", ROWS), "b.csv"))
    assert (summary["events"], summary["noise"]["rho_neg"]) == (1800, 0.2)


def test_a_job_can_move_and_never_cuts_a_file_that_it_did_not_write(cli):
    cli(*run_in("whole", write("a.csv", ROWS)))
    cli(*run_in("old", "a.csv", "--max-events", 300))
    Path("old").rename("new")
    Path("a.csv").rename("new/a.csv")
    cli(*run_in("new", "new/a.csv", "--max-events", 600))
    other = write("predictions.jsonl", lines_of("whole/predictions.jsonl")[:1] * 50_000)
    shutil.copytree("new", "copy")
    cli("run", "new/a.csv", "--state", "copy", "--listen", "off", "--predictions", other)
    assert len(lines_of(other)) == 50_000 + 297
    cli(*run_in("new", "new/a.csv"))
    assert (
        Path("new/predictions.jsonl").read_bytes() == Path("whole/predictions.jsonl").read_bytes()
    )


def test_the_state_folder_is_locked(cli):
    with StateFolder(Path("state")):
        assert "locked" in cli.refusal(*run_in("state", write("a.csv", ROWS)))


def test_a_full_disk_is_an_error_that_leaves_the_last_checkpoint_whole(cli):
    cli(*run_in("whole", write("a.csv", ROWS)))
    cli(*run_in("state", "a.csv", "--max-events", 100))
    most = Path("state/checkpoint").stat().st_size

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))

    failed = unflip(*run_in("state", "a.csv", "--max-events", 700), status=1, preexec_fn=fill_disk)
    assert "state/checkpoint: cannot be written" in failed.stderr
    full = cli(
        "run",
        "a.csv",
        "--state",
        "state",
        "--listen",
        "off",
        "--predictions",
        "/dev/full",
        status=1,
    )
    assert "No space left" in full.err
    assert checkpointed(Path("state")) == 100
    cli(*run_in("state", "a.csv"))
    assert_same_run("state", "whole")


def test_rejecting_nearly_everything_is_said_loudly(cli):
    write("a.jsonl", as_jsonl(orders(200)) + "<xml/>\n" * 300)
    assert (
        "Nearly every event is being rejected"
        in cli(*run_in("state", "a.jsonl", "--checkpoint-every", 100)).err
    )
    assert len(lines_of("state/rejects.jsonl")) == 300


def test_ctrl_c_in_the_middle_of_writing_outputs_still_checkpoints(cli, tmp_path):
    cli("simulate", "a.csv", "--events", 100_000, "--features", 2)
    with started(tmp_path, *run_in("state", "a.csv", "--follow", "--checkpoint-every", 500)) as run:
        run.wait_for(lambda: checkpointed(tmp_path / "state"))
        for _ in range(20):  # as from a wrapper that passes the signal on
            run.process.send_signal(signal.SIGINT)
        run.finish()
    assert checkpointed(tmp_path / "state") == len(lines_of("state/predictions.jsonl"))
