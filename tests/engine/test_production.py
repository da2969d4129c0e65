"""From backtest to live and back: warm starts, changed settings, rollbacks, decisions, reasons."""

import json
from pathlib import Path

import numpy as np
import pytest

import unflip
from tests.logs import as_csv, changed, lines_of, orders, tagged, write
from tests.processes import assert_same_state
from tests.promises.jobs import numbers
from unflip.checkpoint.folder import StateFolder, read_saved
from unflip.checkpoint.kept import keep, kept_in
from unflip.report.timeline import timeline

ROWS = orders(900)
RUN = "--state", "state", "--listen", "off"


def column(path, key):
    return [line[key] for line in lines_of(path)]


@pytest.mark.parametrize("rows", [ROWS, tagged(900)], ids=["binary", "tags"])
def test_a_warm_start_goes_on_with_the_model_and_counts_afresh(cli, rows):
    cli("run", write("all.jsonl", rows), *RUN, "--max-events", 500, "--save", "model")
    cli("run", "all.jsonl", *RUN, "--predictions", "resumed.jsonl")
    warm = "--from", "model", "--predictions", "warm.jsonl"
    summary = cli.replay(write("rest.jsonl", rows[500:]), *warm)
    assert lines_of("warm.jsonl") == lines_of("resumed.jsonl")
    assert summary["events"] == summary["window"]["events"] == 400
    assert [change["kind"] for change in summary["changes"]] == ["start"]


def test_a_warm_start_drops_the_experiment_and_keeps_what_the_weights_need(cli):
    cli("replay", write("a.csv", ROWS), "--inject", "0.2,0.2", "--delay", 9, "--save", "model")
    live = [{"verdict" if key == "label" else key: it for key, it in row.items()} for row in ROWS]
    summary = cli.json("run", write("b.csv", live), *RUN, "--from", "model", "--label", "verdict")
    assert summary["metrics"]["true"] is None
    assert summary["learned"] == len(ROWS)
    assert "is not read" in cli("run", "b.csv", *RUN, "--from", "model").err
    assert "--kernel was linear" in cli.refusal(
        "replay", "a.csv", "--from", "model", "--kernel", "rbf"
    )


def test_a_frozen_model_scores_as_predict_does_and_is_monitored(cli):
    cli("replay", write("a.csv", ROWS[:500]), "--save", "model")
    cli("predict", "model", write("b.csv", ROWS[500:]), "--predictions", "expected.jsonl")
    frozen = "--from", "model", "--frozen", "--predictions", "p.jsonl", "--save", "after"
    summary = cli.replay("b.csv", *frozen)
    assert lines_of("p.jsonl") == lines_of("expected.jsonl")
    hits = np.equal(column("p.jsonl", "prediction"), [row["label"] for row in ROWS[500:]])
    assert summary["metrics"]["observed"]["accuracy"] == pytest.approx(hits.mean())
    assert unflip.load("after").decision_one(ROWS[0]) == unflip.load("model").decision_one(ROWS[0])


@pytest.mark.parametrize("learner", ["auto", "unbiased"])
def test_settings_change_on_resume_and_are_marked(cli, learner):
    cli("run", write("a.csv", ROWS), *RUN, "--learner", learner, "--max-events", 400)
    new = "--utility", "cost:1,9", "--noise", "0.1,0.05", "--window", 50, "--ignore", "city"
    printed = cli(
        "run", "a.csv", *RUN, *new, "--max-events", 800, "--predictions", "p.jsonl", "--json"
    )
    summary = json.loads(printed.out)
    [change] = summary["changes"]
    assert change["events"] == 400
    assert "--utility from accuracy to cost:1,9" in change["detail"] in printed.err
    assert (summary["noise"]["rho_pos"], summary["window"]["events"]) == (0.1, 50)
    assert column("p.jsonl", "prediction") == [p > 0.1 for p in column("p.jsonl", "probability")]
    model = unflip.load("state")
    assert model.decision_one(ROWS[0]) == model.decision_one({**ROWS[0], "city": "Paris"})
    assert len(cli.json("run", "a.csv", *RUN, *new)["changes"]) == 1
    assert "--from" in cli.refusal("run", "a.csv", *RUN, "--label", "member")


def test_a_rollback_that_skips_gives_a_model_that_never_saw_the_stretch(cli):
    bad = ROWS[:300] + changed(ROWS[300:600], label=lambda row: 1 - row["label"]) + ROWS[600:]
    run = "run", write("a.csv", bad), *RUN, "--predictions", "p.jsonl"
    cli(*run, "--keep", 9, "--checkpoint-every", 100, "--max-events", 700)
    listed = cli.json("rollback", "state")["checkpoints"]
    assert [it["events"] for it in listed] == list(range(100, 800, 100))
    cli("rollback", "state", "--to", 350, "--until", 600)
    summary = cli.json(*run)
    cli("run", write("b.csv", ROWS[:300] + ROWS[600:]), "--state", "clean", "--listen", "off")
    found, expected = (read_saved(Path(state))["job"] for state in ("state", "clean"))
    for part in "encoder", "learner":
        assert_same_state(found[part], expected[part])
    assert "skipped the 300 records" in summary["changes"][0]["detail"]
    assert column("p.jsonl", "id") == [row["id"] for row in ROWS]
    assert cli.json("inspect", "state/undone/checkpoint")["events"] == 700


def test_a_rollback_can_read_again_from_there(cli):
    run = "run", write("a.csv", ROWS), *RUN, "--predictions", "p.jsonl"
    before = cli.json(*run, "--keep", 20, "--checkpoint-every", 200)
    written = Path("p.jsonl").read_bytes()
    cli("rollback", "state", "--to", 400)
    assert cli.json("inspect", "state")["events"] == 400
    assert cli.json(*run)["metrics"] == before["metrics"]
    assert Path("p.jsonl").read_bytes() == written
    assert "--keep" in cli.refusal("rollback", "state", "--to", 5)


def test_a_rollback_keeps_the_alarm_that_led_to_it_and_the_points_of_the_stretch(cli):
    rows = numbers(9000)
    rows[5000:] = changed(rows[5000:], label=lambda row: int(row["c"] * 1000) % 2)
    run = "run", write("a.csv", rows), *RUN, "--trees", "off"
    alarms = cli.json(*run, "--keep", 9, "--checkpoint-every", 2000)["drift"]["alarms"]
    points = read_saved(Path("state"))["history"]
    cli("rollback", "state", "--to", 4000, "--skip")
    summary, history = cli.json(*run), read_saved(Path("state"))["history"]
    assert alarms and summary["changes"][-1]["alarms"] == alarms
    assert summary["drift"]["alarms"] == []
    assert [it["time"] for it in history if it.get("undone")] == [
        it["time"] for it in points if it["events"] > 4000
    ]
    undone = [it for it in timeline(summary, history) if it["kind"] == "alarm"]
    assert len(undone) == len(alarms) and all(it["time"] for it in undone)
    assert "Undone: " in cli("inspect", "state").out


def test_checkpoints_of_a_rare_class_are_listed_by_precision_and_recall(cli):
    rows = changed(numbers(3000), label=lambda row: int(row["a"] > 1.8))
    cli("run", write("a.csv", rows), *RUN, "--keep", 3, "--checkpoint-every", 1000)
    listed = cli.json("rollback", "state")["checkpoints"]
    assert {tuple(it["metrics"]) for it in listed} == {("precision", "recall")}


def test_a_crash_leaves_an_entry_and_a_clean_stop_none(cli):
    def crashes():
        saved = read_saved(Path("state"))
        return [it["kind"] for it in timeline(saved["summary"], saved["history"])].count("crash")

    run = "run", write("a.csv", ROWS), *RUN
    cli(*run, "--max-events", 200)
    cli(*run, "--max-events", 400)
    assert crashes() == 0
    with pytest.raises(MemoryError), StateFolder(Path("state")) as folder:
        folder.begin_run()
        raise MemoryError
    cli(*run, "--max-events", 600)
    cli(*run)
    assert crashes() == 1


def test_kept_checkpoints_are_few_and_spread_over_time(tmp_path):
    newest = write(tmp_path / "checkpoint", b"")
    for minute in range(1, 1001):
        keep(newest, minute, 60.0 * minute, older=8)
    ages = [1000 - it.events for it in kept_in(tmp_path)]
    assert len(ages) == 9
    assert ages[0] > 900 and max(-np.diff(ages)) < 400
    assert ages[-1] == 0 and ages[-2] < 60


def test_a_threshold_decides_here_and_in_the_saved_model(cli):
    cli(
        "replay",
        write("a.csv", ROWS),
        "--threshold",
        0.8,
        "--predictions",
        "p.jsonl",
        "--save",
        "m",
    )
    assert column("p.jsonl", "prediction") == [p > 0.8 for p in column("p.jsonl", "probability")]
    model = unflip.load("m")
    assert all(model.predict_one(row) == (model.predict_proba_one(row)[True] > 0.8) for row in ROWS)
    cli("predict", "m", "a.csv", "--threshold", 0.1, "--predictions", "p.jsonl")
    assert column("p.jsonl", "prediction") == [p > 0.1 for p in column("p.jsonl", "probability")]


def test_a_budget_flags_its_share_of_the_likeliest_however_the_run_is_cut(cli):
    budget = write("a.csv", numbers(6000)), "--flag-share", 0.05, "--trees", "off"
    summary = cli.replay(*budget, "--predictions", "p.jsonl")
    assert np.mean(column("p.jsonl", "prediction")[3000:]) == pytest.approx(0.05, abs=0.015)
    assert summary["metrics"]["observed"]["precision"] > 0.95
    for stop in 777, 6000:
        cli("run", *budget, *RUN, "--max-events", stop, "--predictions", "cut.jsonl")
    assert lines_of("cut.jsonl") == lines_of("p.jsonl")


@pytest.mark.parametrize("learner", [("--trees", "on"), ("--learner", "unbiased")])
def test_reasons_add_up_to_the_score_and_change_nothing(cli, learner):
    cli(
        "replay",
        write("a.csv", ROWS[:400]),
        *learner,
        "--predictions",
        "plain.jsonl",
        "--save",
        "m",
    )
    cli("replay", "a.csv", *learner, "--predictions", "p.jsonl", "--explain", 2)
    assert column("p.jsonl", "probability") == column("plain.jsonl", "probability")
    for line in lines_of("p.jsonl"):
        parts = [line["base"], line["rest"], *(it["contribution"] for it in line["reasons"])]
        assert sum(parts) == pytest.approx(line["score"])
        assert 1 / (1 + np.exp(-line["score"])) == pytest.approx(line["probability"])
    model, probe = unflip.load("m"), {**ROWS[0], "score": 3.0}
    explanation = model.explain_one(probe, 1)
    assert [reason["field"] for reason in explanation["reasons"]] == ["score"]
    assert explanation["score"] == pytest.approx(model.decision_one(probe))


def test_reasons_come_from_the_model_as_it_was_when_it_scored_each_event(cli):
    rows = changed(numbers(700), label=lambda row: int(row["a"] * row["b"] > 0))
    found = cli.replay(write("a.csv", rows), "--trees", "on", "--predictions", "p", "--explain", 2)
    assert found["forest"]["trees"]
    model = unflip.AutoClassifier(trees="on")
    for line, row in zip(lines_of("p"), rows, strict=True):
        x = {name: row[name] for name in "abcd"}
        expected = model.explain_one(x, 2)
        model.learn_one(x, row["label"])
        assert line["base"] == pytest.approx(expected["base"], abs=1e-9)
        assert line["reasons"] == [pytest.approx(it) for it in expected["reasons"]]
    assert {reason["field"] for reason in line["reasons"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (changed(orders(260), label=lambda row: row["city"], city=lambda row: row["id"] % 3), {}),
        (tagged(150), {}),
        (tagged(150), {"learner": "nmld"}),
    ],
    ids=["classes", "tags", "nmld"],
)
def test_reasons_for_a_whole_block_equal_those_asked_for_before_each_event(rows, options):
    task = "multilabel" if isinstance(rows[0]["label"], list) else "multiclass"
    whole, single = (unflip.Engine(task=task, explain=2, **options) for _ in range(2))
    found = whole.process(rows)
    for line, row in zip(found, rows, strict=True):
        (expected,) = single.predict([row]) if row is not rows[0] else [line]
        single.process([row])
        assert line["base"] == pytest.approx(expected["base"], abs=1e-9)
        assert line["reasons"] == [pytest.approx(it) for it in expected["reasons"]]
    assert sum(bool(line["reasons"]) for line in found) > 0.8 * len(rows)


def test_a_weight_teaches_as_in_the_library(cli):
    rows = changed(numbers(300), w=lambda row: 4 if row["label"] else 0.5)
    write("a.csv", as_csv(rows) + "1,1,1,1,1,-2\n")
    summary = cli.replay("a.csv", "--weight", "w", "--predictions", "p.jsonl")
    model, expected = unflip.AutoClassifier(), []
    for row in rows:
        x = {name: row[name] for name in "abcd"}
        expected.append(model.predict_proba_one(x)[True])
        model.learn_one(x, row["label"], row["w"])
    assert column("p.jsonl", "probability") == expected
    assert "w is '-2'" in summary["recent_rejects"][0]["detail"]


def test_a_comparison_finds_the_true_difference_through_the_noise(cli):
    rows, random = numbers(9000), np.random.default_rng(0)
    cli("replay", write("train.csv", rows[:1000]), "--save", "good")
    cli("replay", "train.csv", "--ignore", "b", "--save", "poor")
    flipped = changed(
        rows[1000:],
        true_label=lambda row: row["label"],
        label=lambda row: row["label"] ^ (random.random() < (0.3 if row["label"] else 0.1)),
    )
    audited = changed(
        flipped, audit_label=lambda row: row["true_label"] if random.random() < 0.1 else None
    )
    write("a.csv", flipped), write("audited.csv", audited)
    for basis, arguments in {
        "given rates": ("a.csv", "--noise", "0.3,0.1"),
        "estimated rates": ("a.csv", "--noise", "auto"),
        "audits": ("audited.csv",),
    }.items():
        report = cli.json("compare", "poor", "good", *arguments)
        observed, estimated, true = (
            report["metrics"][it]["accuracy"] for it in ("observed", "estimated", "true")
        )
        assert report["basis"] == basis
        assert observed["interval"][1] < true["difference"]
        assert 0 < estimated["interval"][0] < true["difference"] < estimated["interval"][1]
    assert true["b"] == cli.replay("train.csv", "--test", "a.csv")["metrics"]["test"]["accuracy"]
    blind = cli.json("compare", "poor", "good", "a.csv")
    assert blind["basis"] is blind["metrics"]["estimated"] is blind["noise"]["rho_pos"] is None
    assert blind["metrics"]["if_random"]["accuracy"]["interval"] is None
    assert "is unverified" in cli("compare", "poor", "good", "a.csv").out
    assert "cannot tell" in cli("compare", "good", "good", "a.csv").out


def test_predictions_carry_the_users_words_and_any_id(cli):
    ids = [7, "007", 'a "b"\\', None, "é", 2**70]
    rows = [
        {**row, "id": ids[place % 6], "label": "yes" if row["label"] else "no"}
        for place, row in enumerate(ROWS[:60])
    ]
    cli("replay", write("a.jsonl", rows), "--predictions", "p.jsonl")
    assert [line.get("id") for line in lines_of("p.jsonl")] == ids * 10
    assert column("p.jsonl", "class") == [
        "yes" if it else "no" for it in column("p.jsonl", "prediction")
    ]


def test_labels_that_mean_none_or_come_new_are_noticed_across_a_resume(cli):
    rows = changed(ROWS, label=lambda row: -1 if row["id"] in (3, 5) else row["label"])
    assert cli.replay(write("a.csv", rows), "--abstain", -1)["unlabelled"] == 2
    cli("run", "a.csv", *RUN, "--max-events", 100)
    assert any("--abstain" in warning for warning in cli.json("run", "a.csv", *RUN)["warnings"])
    rich = changed(
        ROWS, label=lambda row: ("<=50K", ">50K")[row["label"]] + "." * (row["id"] > 700)
    )
    warnings = " ".join(cli.replay(write("b.csv", rich), "--positive", ">50K")["warnings"])
    assert "'>50K.'" in warnings and "'<=50K.'" in warnings
