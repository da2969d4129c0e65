"""The join's limits, its revisions, and its independence of block boundaries."""

import gc

import numpy as np
import pytest

from tests.join.logs import tangled
from tests.logs import changed, delayed, event, label, lines_of, orders, tagged, without, write
from unflip import Engine
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip.origins import Origins
from unflip.store import journal
from unflip_records.blocks import Block
from unflip_records.objects import from_objects

ROWS = orders(400)


def lessons_of(records, size, **options):
    """Each row that reaches the learner, from a job that is stored and restored on the way."""
    job, taught = Job(Settings.of(options)), []
    for first in range(0, len(records), size):
        if first % 100 < size:
            state, job = job.state(), Job(job.settings)
            job.restore(state)
            job.evaluator.update = Spy(taught).update
        job.process(Block(from_objects(records[first : first + size]), "log", {}, str, {}))
    job.finish_pass()
    return taught, job.join.figures()


class Spy:
    def __init__(self, taught):
        self.taught = taught

    def update(self, observation):
        step, first = observation.batch, observation.predictions
        origins = step.origins.tolist(with_places=False)
        scores = [np.trim_zeros(row, "b").tolist() for row in first.scores]
        self.taught += zip(origins, step.labels.seen.tolist(), scores, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"label_memory": "64KiB"},
        {"max_wait": 30, "label_buffer": 20},
        {"unlabelled_as_negative": True, "max_wait": 600, "label_memory": "64KiB"},
        {"delay": 25},
        {"learner": "nmld", "label_memory": "64KiB"},
    ],
    ids=str,
)
def test_blocks_checkpoints_and_compaction_change_nothing(options, monkeypatch):
    records = tangled(5, 500, sets="learner" in options, revises=True)
    expected = lessons_of(records, len(records), **options)
    monkeypatch.setattr(journal, "_SMALL", 500)
    assert lessons_of(records, 23, **options) == expected
    assert expected[1]["late_labels"]["revised_labels"]


def test_a_full_buffer_drops_the_oldest_and_says_so(cli):
    rows = orders(2000)
    log = write("a.jsonl", [*map(event, rows), *map(label, reversed(rows[1000:]))])
    summary = cli.replay(log, "--label-memory", "100KB", "--keep-first-label")
    late, buffer = summary["late_labels"], summary["label_buffer"]
    assert 300 < late["joined"] == 2000 - late["dropped_events"] < 1000
    assert late["dropped_events"] <= buffer["evicted"]
    assert buffer["bytes"] <= buffer["byte_limit"] == 100_000
    assert any("--label-memory" in warning for warning in summary["warnings"])


def test_a_set_of_300_tags_waits_in_under_4_kilobytes(cli):
    rows = changed(tagged(1100), label=lambda row: {f"tag{n}": n == row["id"] for n in range(300)})
    job = Job(Settings.of({"learner": "nmld", "delay": 50}))
    job.process(Block(from_objects(rows), "log", {}, str, {}))
    assert 300 * 8 < job.join.figures()["label_buffer"]["bytes"] / 50 < 4000


def flipped(row):
    return {**label(row), "label": 1 - row["label"]}


REVISED = [it for row in ROWS for it in (flipped(row), event(row), label(row))]


def test_a_revision_replaces_a_label_that_is_not_learned_yet(cli):
    summary = cli.replay(write("a.jsonl", REVISED), "--delay", 9)
    assert summary["metrics"] == cli.replay(write("b.jsonl", ROWS), "--delay", 9)["metrics"]
    assert summary["late_labels"]["revised_labels"] == summary["learned"] == len(ROWS)


def test_a_revised_report_is_the_one_that_is_judged(cli):
    options = "--unlabelled-as-negative", "--max-wait", 9, "--predictions", "p.jsonl"
    summary = cli.replay(write("a.jsonl", REVISED), *options)
    pairs = zip(lines_of("p.jsonl"), ROWS, strict=True)
    hits, coverage = [it["prediction"] == row["label"] for it, row in pairs], summary["coverage"]
    judged = hits[coverage["before_learning"] : -coverage["waiting"]]
    assert summary["metrics"]["observed"]["accuracy"] == pytest.approx(sum(judged) / len(judged))
    assert summary["late_labels"]["revised_labels"] == len(ROWS)


def test_a_revision_teaches_a_learned_event_again_and_judges_nothing(cli):
    rows = [without(row, "note", "city") for row in ROWS[:60]]
    twice = [without(it, "id") for row in rows for it in (row | flipped(row), row)]
    cli.replay(write("twice.jsonl", twice), "--predictions", "twice.out")
    records = [it for row in rows for it in (event(row), flipped(row), label(row), label(row))]
    summary = cli.replay(write("a.jsonl", records), "--predictions", "p.jsonl")
    lines, expected = lines_of("p.jsonl"), lines_of("twice.out")[::2]
    assert [it["probability"] for it in lines] == [it["probability"] for it in expected]
    hits = [line["prediction"] != row["label"] for line, row in zip(lines, rows, strict=True)]
    assert summary["metrics"]["observed"]["accuracy"] == pytest.approx(np.mean(hits))
    late = summary["late_labels"]
    assert (summary["learned"], late["revised_labels"], late["duplicate_labels"]) == (60, 60, 60)
    kept = cli.replay("a.jsonl", "--keep-first-label")["late_labels"]
    assert (kept["revised_labels"], kept["duplicate_labels"]) == (0, 120)


def test_the_same_tags_in_another_order_are_no_revision(cli):
    again = [{**label(row), "label": row["label"][::-1]} for row in tagged(50)]
    changes = [{"id": 1, "label": ["new"]}]
    late = cli.replay(write("a.jsonl", [*delayed(tagged(50), 3), *again, *changes]))["late_labels"]
    assert (late["duplicate_labels"], late["revised_labels"]) == (50, 1)


def test_an_event_keeps_its_weight_and_takes_none_from_its_label(cli):
    rows = changed(ROWS, worth=lambda row: row["id"] % 4)
    late = cli.replay(write("a.jsonl", delayed(rows, 0)), "--weight", "worth")
    assert late["metrics"] == cli.replay(write("b.jsonl", rows), "--weight", "worth")["metrics"]


def test_no_block_is_left_for_the_garbage_collector():
    """The command line collects seldom, so a cycle would hold gigabytes of blocks."""
    rows = delayed(orders(600), 10)
    engine = Engine(trees="off")
    engine.process(rows[:400])
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        engine.process(rows[400:])
        gc.collect()
        assert not [it for it in gc.garbage if isinstance(it, Origins)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
