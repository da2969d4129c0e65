"""Queue, answers, estimates and a better model, through the command line."""

from pathlib import Path

import pytest

from tests.logs import changed, delayed, lines_of, without, write
from tests.processes import assert_same_state, kill_repeatedly
from tests.review.logs import SPAM, answers, blind, filled, holds, read_queue, ruled, width
from unflip.checkpoint.folder import read_saved

ROWS = ruled()
QUEUE = "--audit-queue", "queue.jsonl", "--audit-rate", 0.1


def run(state, *arguments):
    return "run", *arguments, *SPAM, "--state", state, "--listen", "off"


def test_answers_after_a_restart_mend_the_estimate_and_narrow_it(cli):
    before = cli.json(*run("state", write("log.csv", ROWS), *QUEUE))
    queue = read_queue("queue.jsonl")
    assert before["basis"] is before["intervals"] is None
    assert before["audits"]["waiting"] == len(queue) == pytest.approx(200, abs=40)
    assert before["audits"]["queue"][-1]["id"] == queue[-1]["id"]

    write("some.jsonl", answers(queue[::4], ROWS))
    some = cli.json(*run("state", "log.csv", "some.jsonl"))
    write("all.csv", answers(queue, ROWS))
    every = cli.json(*run("state", "log.csv", "some.jsonl", "--labels", "all.csv"))

    assert some["basis"] == every["basis"] == every["window"]["basis"] == "audits"
    assert all(holds(it, name) for it in (some, every) for name in ("accuracy", "recall", "auc"))
    assert width(every) < 0.65 * width(some)
    assert len(queue) == pytest.approx(len(queue[::4]) + some["audits"]["to_halve"], rel=0.15)
    counts = [every["audits"][key] for key in ("used", "answered", "repeated", "waiting", "queue")]
    assert counts == [len(queue), len(queue), len(queue[::4]), 0, []]
    assert every["audits"]["assumption"] == "contradicted"
    assert any("contradict" in warning for warning in every["warnings"])
    assert every["learned"] == len(ROWS)
    assert every["events"] == sum(every["outcomes"].values())


def test_answers_teach_without_waiting_for_more_events(cli):
    def accuracy():
        cli("predict", "state", write("new.csv", blind(new)), "--predictions", "p.jsonl")
        pairs = zip(lines_of("p.jsonl"), new, strict=True)
        return sum(found["class"] == row["true_label"] for found, row in pairs) / len(new)

    new = ruled(seed=1)
    cli(*run("state", write("log.csv", blind(ROWS)), *QUEUE))
    before = accuracy()
    cli(*run("state", "log.csv", write("a.jsonl", answers(read_queue("queue.jsonl"), ROWS))))
    assert accuracy() > before + 0.05


def interleaved(rows):
    """Every tenth event's audit comes 57 events later, and a few come ahead."""
    audits = [(at + (57 if at % 70 else -5), row) for at, row in enumerate(rows) if at % 10 == 0]
    timed = [*enumerate(rows), *((at, answers([row], [row])[0]) for at, row in audits)]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def assert_same(found, expected):
    saved = [read_saved(Path(state)) for state in (found, expected)]
    assert_same_state(saved[0]["job"], saved[1]["job"])
    assert saved[0]["summary"] == saved[1]["summary"]
    assert Path(found, "queue.csv").read_bytes() == Path(expected, "queue.csv").read_bytes()


def queueing(state, *more):
    return run(state, "log.jsonl", "--audit-queue", f"{state}/queue.csv", *more)


def test_blocks_and_restarts_change_nothing(cli):
    write("log.jsonl", interleaved(ROWS[:1200]))
    whole = cli.json(*queueing("whole"))
    assert (whole["audits"]["used"], whole["audits"]["unmatched"]) == (120, 0)
    cli(*queueing("cut", "--max-events", 613, "--checkpoint-every", 97))
    cli(*queueing("cut", "--checkpoint-every", 211))
    assert_same("cut", "whole")


def test_a_kill_in_the_middle_changes_nothing(cli, tmp_path):
    write("log.jsonl", interleaved(ruled(4000)))
    cli(*queueing("whole"))
    killed = queueing("killed", "--checkpoint-every", 101)
    assert kill_repeatedly(tmp_path, tmp_path / "killed", killed, kills=2)[-1] < 4400
    cli(*queueing("killed"))
    assert_same("killed", "whole")


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("how", [[], ["--labels"]], ids=["as a source", "as labels"])
def test_the_queue_itself_can_be_filled_in_and_fed_back(cli, kind, how):
    rows = [{"key": row["id"], "y": row["label"], "a": row["a"], "b": row["b"]} for row in ROWS]
    names = "--id", "key", "--label", "y"
    cli(*run("state", write("log.csv", rows[:1000]), *names, "--audit-queue", f"queue.{kind}"))
    queue = read_queue(f"queue.{kind}")
    write(f"done.{kind}", filled(queue[:-5], ROWS) + queue[-5:])
    summary = cli.json(*run("state", "log.csv", *how, f"done.{kind}"))
    assert (summary["audits"]["answered"], summary["audits"]["waiting"]) == (len(queue) - 5, 5)
    assert (summary["learned"], summary["outcomes"]["label_only"]) == (1000, len(queue))
    assert summary["features"]["slots"] == 2


def test_a_log_without_ids_is_replayed_with_its_filled_queue(cli):
    rows = [{name: row[name] for name in ("a", "b", "label", "true_label")} for row in ROWS]
    first = cli.replay(write("log.csv", rows), *SPAM, "--audit-queue", "q.csv", "--audit-rate", 0.1)
    queue = read_queue("q.csv")
    assert all(float(row["record.a"]) == rows[int(row["id"]) - 1]["a"] for row in queue)
    done = [{**row, "audit_label": rows[int(row["id"]) - 1]["true_label"]} for row in queue]
    second = cli.replay("log.csv", *SPAM, "--labels", write("done.csv", done))
    assert (second["audits"]["used"], second["audits"]["unmatched"]) == (len(queue), 0)
    assert holds(second)
    assert second["metrics"]["true"]["accuracy"] > first["metrics"]["true"]["accuracy"] + 0.05


def test_events_whose_labels_come_late_are_queued_with_their_contents(cli):
    rows = changed(blind(ROWS[:600]), id=lambda row: int(row["id"][1:]))
    cli.replay(write("log.jsonl", delayed(rows, 40)), *SPAM, *QUEUE)
    queue = read_queue("queue.jsonl")
    assert len(queue) > 30
    for found in queue:
        row = rows[found["id"] - 1]
        assert (found["label"], found["record"]) == (row["label"], {"a": row["a"], "b": row["b"]})
        assert lines_of("log.jsonl")[found["line"] - 1]["id"] == row["id"]


def test_simulated_audits_show_what_a_budget_buys(cli):
    none = cli.replay(write("log.csv", ROWS), *SPAM)
    some = cli.replay("log.csv", *SPAM, "--simulate-audits", 0.1)
    assert some["audits"]["used"] == some["audits"]["queued"] == pytest.approx(200, abs=40)
    assert holds(some)
    assert some["metrics"]["true"]["accuracy"] > none["metrics"]["true"]["accuracy"] + 0.08
    without_truth = cli.replay(write("blind.csv", blind(ROWS)), *SPAM, "--simulate-audits", 0.1)
    assert any("could not answer" in warning for warning in without_truth["warnings"])
    assert "--audit-rate" in cli.refusal("replay", "log.csv", "--simulate-audits", 0.1, *QUEUE)


def test_a_queue_alone_changes_no_prediction(cli):
    cli.replay(write("log.csv", ROWS), *SPAM, "--predictions", "plain.jsonl")
    cli.replay("log.csv", *SPAM, *QUEUE, "--predictions", "queued.jsonl")
    assert lines_of("plain.jsonl") == lines_of("queued.jsonl")
    assert "true_label" not in Path("queue.jsonl").read_text()


def test_audits_beyond_the_memory_or_of_no_event_are_counted(cli):
    late = [*answers([ROWS[0], ROWS[-1]], ROWS), {"id": "nobody", "audit_label": "ham"}]
    arguments = write("log.jsonl", ROWS + late), *QUEUE, "--audit-memory", 0.02
    summary = cli.json(*run("state", *arguments))
    audits = summary["audits"]
    assert (audits["used"], audits["unmatched"]) == (1, 2)
    assert audits["expired"] > 0
    assert audits["expired"] + audits["waiting"] + audits["answered"] == audits["queued"]
    assert any("match no event" in warning for warning in summary["warnings"])
    stores = read_saved(Path("state"))["job"]["review"]["memory"]
    assert sum(store.get("bytes", 0) for store in stores.values()) <= 0.02 * 2**20


def test_with_no_labels_at_all_audits_speak_for_every_event(cli):
    rows = changed(ROWS, audit_label=lambda row: row["true_label"] * row["id"].endswith("0"))
    summary = cli.replay(write("log.jsonl", [without(row, "label") for row in rows]), *SPAM)
    assert summary["basis"] == "audits"
    assert holds(summary)
    assert 0.04 < width(summary) < 0.15


def test_audits_of_one_stretch_are_warned_of(cli):
    early = [{**row, "audit_label": row["true_label"]} for row in ROWS[:100]]
    summary = cli.replay(write("log.jsonl", early + ROWS[100:]), *SPAM)
    assert any("only events 1 to 100 of 2,000" in warning for warning in summary["warnings"])


@pytest.mark.parametrize("is_late", [False, True], ids=["on the event", "late"])
def test_corrections_teach_and_stay_out_of_the_estimates(cli, is_late):
    log = []
    for row in ROWS:
        mended = {"id": row["id"], "checked": row["true_label"]}
        is_wrong = row["label"] != row["true_label"]
        log += [row] if not is_wrong else [row, mended] if is_late else [{**row, **mended}]
    plain = cli.replay(write("plain.jsonl", ROWS), *SPAM)
    summary = cli.replay(write("log.jsonl", log), *SPAM, "--correction-label", "checked")
    wrong = sum(row["label"] != row["true_label"] for row in ROWS)
    assert (summary["audits"]["corrections"], summary["audits"]["used"]) == (wrong, 0)
    assert (summary["basis"], summary["noise"]["audits"]) == (None, 0)
    assert summary["metrics"]["true"]["accuracy"] > plain["metrics"]["true"]["accuracy"] + 0.05
