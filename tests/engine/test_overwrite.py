"""What an output may replace."""

import gzip
import os
import re
import shutil
import sys
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import unflip
from tests.logs import as_csv, changed, lines_of, orders, tagged, write
from unflip_connectors.files.sink import FileSink

ROWS = orders(200)
RUN = "run", "a.csv", "--listen", "off", "--state"
FILES = "--predictions", "--rejects", "--suspects", "--audit-queue", "--save", "--report"
KINDS = {
    "binary": (ROWS, ["--explain", 1]),
    "classes": (changed(ROWS, label=lambda row: row["city"]), ["--inferred", "inferred.{}"]),
    "tags": (tagged(200), []),
}


@pytest.fixture(autouse=True)
def log(cli):
    write("a.csv", ROWS)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def nothing_changes():
    before = files()
    yield
    assert files() == before


@contextmanager
def standing_for(descriptor, path, mode):
    kept = os.dup(descriptor)
    with Path(path).open(mode) as file:
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(kept, descriptor)
        os.close(kept)


@pytest.mark.parametrize("option", FILES)
@pytest.mark.parametrize("content", ["notes", as_csv(ROWS), '{"id":1,"prediction":true}\n', "\n"])
def test_a_users_file_is_replaced_only_with_the_flag(cli, option, content):
    mine = write("mine", content)
    with nothing_changes():
        assert "--overwrite" in cli.refusal("replay", "a.csv", option, mine)
    cli("replay", "a.csv", option, mine, "--overwrite")
    assert mine.read_bytes() != content.encode()


@pytest.mark.parametrize(
    "content",
    [as_csv(ROWS), "id,x1,x2,label\n1,2,3,1\n", "id,x1,x2,label,true_label\n1,0.12345,3,1,1\n"],
)
def test_simulate_spares_a_users_log(cli, content):
    write("events.csv", content)
    with nothing_changes():
        assert "events.csv: that file exists" in cli.refusal("simulate", "events.csv")
    cli("simulate", "events.csv", "--events", 5, "--overwrite")
    assert len(pd.read_csv("events.csv")) == 5


@pytest.mark.parametrize("name", ["e.csv", "e.tsv.gz", "e.jsonl", "e.parquet"])
def test_simulate_replaces_what_it_wrote(cli, name):
    shapes = (
        [],
        ["--labels", 3],
        ["--inject", "dirty:0.5"],
        ["--labellers", 5],
        ["--labellers", 500],
    )
    for seed, shape in enumerate([*shapes, []]):
        cli("simulate", name, "--events", 20, "--seed", seed, *shape)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv.gz", "parquet"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_same_command_runs_twice(cli, kind, suffix):
    rows, options = KINDS[kind]
    write("a.jsonl", write("a.jsonl", rows).read_text() + "{" + "torn, " * 30_000 + "\n")
    names = ["predictions", "rejects", "suspects"] + ["audit-queue"] * (kind != "tags")
    outputs = [word for name in names for word in (f"--{name}", f"{name}.{suffix}")]
    command = "replay", "a.jsonl", *outputs, *(str(it).format(suffix) for it in options)
    for _ in range(2):
        cli(*command, "--suspect-threshold", 0, "--save", "model", "--report", "report.html")
    assert all(Path(name).stat().st_size for name in outputs[1::2])


def test_an_output_of_another_kind_is_not_replaced(cli):
    cli("replay", "a.csv", "--save", "model", "--audit-queue", "q.csv", "--predictions", "p")
    with nothing_changes():
        for option, name in ("--predictions", "model"), ("--suspects", "q.csv"), ("--save", "p"):
            assert "--overwrite" in cli.refusal("replay", "a.csv", option, name)


def test_nothing_that_is_read_is_an_output_even_with_the_flag(cli):
    cli("replay", "a.csv", "--save", "model")
    write("job.toml", "seed = 1\n")
    Path("parts").mkdir()
    for copy in "b.csv", "parts/1.csv":
        shutil.copy("a.csv", copy)
    os.link("a.csv", "hard")
    os.link("parts/1.csv", "part")
    Path("soft").symlink_to("a.csv")
    write("noise.json", '{"0": {"0": 1}, "1": {"1": 1}}')
    calls = [
        ["replay", "a.csv", "--predictions", "hard"],
        ["replay", "a.csv", "--report", "soft"],
        ["replay", "a.csv", "--from", "model", "--predictions", "model"],
        ["replay", "a.csv", "--from", "model", "--save", "model"],
        ["replay", "a.csv", "--config", "job.toml", "--rejects", "job.toml"],
        ["replay", "a.csv", "--test", "b.csv", "--suspects", "b.csv"],
        ["replay", "a.csv", "--labels", "b.csv", "--audit-queue", "b.csv"],
        ["replay", "a.csv", "--noise", "noise.json", "--predictions", "noise.json"],
        ["replay", "parts", "--predictions", "part"],
        ["replay", "parts", "--predictions", "parts/new"],
        ["predict", "model", "a.csv", "--predictions", "model"],
    ]
    with nothing_changes():
        for call in calls:
            assert re.search("an input|that is read", cli.refusal(*call, "--overwrite")), call
        with standing_for(0, "a.csv", "rb"):
            assert "an input" in cli.refusal("replay", "-", "--predictions", "a.csv", "--overwrite")
        with standing_for(1, "a.csv", "ab"):
            assert "an input" in cli.refusal("predict", "model", "a.csv")
        assert "also --save" in cli.refusal("replay", "a.csv", "--save", "x", "--rejects", "./x")


@pytest.mark.parametrize(
    "name", ["checkpoint", "checkpoint.previous", "lock", "kept/new", "rejects.jsonl"]
)
def test_nothing_of_a_state_folder_is_an_output(cli, name):
    cli(*RUN, "st", "--keep", 2, "--checkpoint-every", 50)
    with nothing_changes():
        for call in (
            ["predict", "st", "a.csv", "--predictions"],
            ["replay", "a.csv", "--save"],
            [*RUN, "st", "--suspects"],
            ["simulate"],
        ):
            assert "state folder" in cli.refusal(*call, f"st/{name}", "--overwrite")


def test_python_saves_over_a_model_but_not_over_a_users_file():
    engine = unflip.Engine()
    engine.process(ROWS)
    for save in engine.save, partial(unflip.save, unflip.AutoClassifier()):
        mine = write("mine", "notes")
        with nothing_changes(), pytest.raises(ValueError, match="overwrite=True"):
            save(mine)
        save(mine, overwrite=True)
        save(mine)
        assert unflip.load(mine) is not None


def fill_in(path, row):
    """Answer one row of a queue in place."""
    opened = gzip.open if path.endswith(".gz") else open
    with opened(path, "rt") as file:
        lines = file.readlines()
    blank = '"audit_label":null' if lines[0].startswith("{") else ",,"
    assert blank in lines[row]
    lines[row] = lines[row].replace(blank, blank.replace("null", "1").replace(",,", ",1,"), 1)
    with opened(path, "wt") as file:
        file.writelines(lines)


@pytest.mark.parametrize("name", ["q.csv", "q.jsonl", "q.csv.gz"])
def test_a_queue_with_one_answer_is_a_persons_work(cli, name):
    command = "replay", "a.csv", "--audit-queue", name, "--audit-rate", 1
    cli(*command)
    fill_in(name, -1)
    with nothing_changes():
        assert "someone has filled in" in cli.refusal(*command)
    cli(*command, "--overwrite")
    cli(*command)


def test_suspects_with_a_column_of_notes_are_a_persons_work(cli):
    command = "replay", "a.csv", "--suspects", "s.csv"
    cli(*command)
    pd.read_csv("s.csv").assign(checked="yes").to_csv("s.csv", index=False)
    assert "someone has filled in" in cli.refusal(*command)


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_resume_cuts_a_queue_back_unless_that_would_drop_an_answer(cli, is_answered):
    command = *RUN, "st", "--audit-queue", "q.csv", "--audit-rate", 1
    cli(*command, "--max-events", 100)
    earlier = Path("st/checkpoint").read_bytes()
    cli(*command)
    write("st/checkpoint", earlier)  # as if the run had been killed
    whole = Path("q.csv").read_text()
    if is_answered:
        fill_in("q.csv", -1)
    cli(*command)
    assert pd.read_csv("q.csv")["audit_label"].count() == is_answered
    assert (Path("q.csv").read_text() == whole) != is_answered


def test_a_resume_does_not_write_into_a_users_file(cli):
    cli(*RUN, "st", "--max-events", 100)
    mine = write("mine", "notes\n")
    assert "--overwrite" in cli.refusal(*RUN, "st", "--predictions", mine)
    assert mine.read_text() == "notes\n"
    cli(*RUN, "st", "--predictions", mine, "--overwrite")
    assert len(lines_of(mine)) == 100


def test_a_resume_does_not_add_a_table_to_json_lines(cli):
    cli(*RUN, "st", "--max-events", 100, "--predictions", "p")
    Path("p").rename("p.csv")
    assert "holds JSON lines" in cli.refusal(*RUN, "st", "--predictions", "p.csv")


def test_a_line_that_a_crash_cut_short_does_not_stop_the_next_start(cli):
    cli("replay", "a.csv", "--predictions", "p")
    for size in 100, 20, 3:
        os.truncate("p", size)
        cli("replay", "a.csv", "--predictions", "p")


def test_two_jobs_never_write_one_file_at_once(cli):
    with closing(FileSink("p")):
        for option in "--predictions", "--save":
            assert "another unflip job" in cli.refusal(*RUN, "st", option, "p", "--overwrite")


@pytest.mark.skipif(sys.platform != "linux", reason="needs extended attributes")
def test_a_stopped_runs_file_is_its_own_while_it_can_resume(cli):
    cli(*RUN, "first", "--predictions", "p", "--max-events", 100)
    assert "first wrote that file" in cli.refusal(*RUN, "second", "--predictions", "p")
    assert "first wrote that file" in cli.refusal("replay", "a.csv", "--predictions", "p")
    Path("first").rename("moved")
    cli(*RUN, "moved", "--predictions", "p", "--max-events", 150)
    assert [row["id"] for row in lines_of("p")] == list(range(1, 151))
    cli(*RUN, "second", "--predictions", "p", "--max-events", 10, "--overwrite")
    assert "second wrote that file" in cli.refusal(*RUN, "moved", "--predictions", "p")
    shutil.rmtree("second")
    cli(*RUN, "third", "--predictions", "p")
