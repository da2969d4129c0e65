"""Label sets through the command line: what the summary says, and what the options do."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.logs import changed, event, lines_of, tagged, write
from tests.nmld.streams import dense_problem
from unflip import MiniBatchNMLD, load
from unflip.learners.nmld import learner, linear

NAMES = np.array(list("pqrstu"))


def problem(rows, seed=0):
    X, true = dense_problem(rows, features=4, labels=6, seed=seed)
    return X, true > 0, np.random.default_rng(seed).random(true.shape)


def log(X, seen, true=None, name="log.jsonl"):
    rows = [
        {"id": n, **dict(zip("abcd", x, strict=True)), "label": NAMES[tags].tolist()}
        for n, (x, tags) in enumerate(zip(X.round(3).tolist(), seen, strict=True))
    ]
    if true is not None:
        rows = changed(rows, true_label=lambda row: NAMES[true[row["id"]]].tolist())
    return write(name, rows)


def test_each_tag_has_its_own_shares_of_missing_and_spurious(cli):
    X, true, coin = problem(4000)
    true[:, 0] &= X[:, 0] > 0  # the dirtiest is also the rarest
    seen = (true & (coin > [0.69, 0.1, 0, 0, 0, 0])) | (coin < [0, 0, 0.1, 0, 0, 0])
    summary = cli.replay(log(X, seen), "--noise", "auto")
    missing, spurious = (
        [summary["labels"][n][key] for n in NAMES] for key in ("missing", "spurious")
    )
    assert missing == pytest.approx([0.69, 0.1, 0, 0, 0, 0], abs=0.12)
    assert spurious == pytest.approx((seen & ~true).sum(axis=0) / seen.sum(axis=0), abs=0.08)
    assert summary["drift"]["alarms"] == []
    assert summary["trivial"]["beaten"] and summary["window"]["trivial"]["beaten"]


@pytest.mark.parametrize(
    ("missing", "extra", "signal", "name"),
    [
        (0.6, 0, "missing_tags", None),
        ([0.05] * 5 + [0.7], 0, "missing_tags", "u"),
        (0.05, 0.2, "spurious_tags", None),
    ],
)
def test_rising_noise_raises_one_alarm(cli, missing, extra, signal, name):
    X, true, coin = problem(5500)
    late = np.arange(5500)[:, None] >= 3000
    seen = np.where(true, coin > np.where(late, missing, 0.05), coin < late * extra)
    summary = cli.replay(log(X, seen), "--window", 1000, "--noise", "auto")
    (alarm,) = summary["drift"]["alarms"]
    assert (alarm["signal"], alarm.get("name")) == (signal, name)
    assert 3000 < alarm["learned"] <= 4600 and summary["drift"]["active"][signal]
    if missing == 0.6:
        judged = [it["missing"] for it in summary["labels"].values() if it["missing"] is not None]
        assert np.mean(judged) == pytest.approx(0.6, abs=0.1)
        found = summary["noise"]["if_random"]
        assert found["recent_share"] > 1.3 * found["share"]


def test_a_tag_that_grows_rare_for_good_reason_raises_no_alarm(cli):
    X, _, _ = problem(5000)
    X[2500:, 0] -= 1.0
    assert cli.replay(log(X, np.tile(X > 0.3, 2)[:, :6]))["drift"]["alarms"] == []


def test_label_sets_drawn_at_random_do_not_beat_the_trivial_guess(cli):
    X, _, coin = problem(1500, seed=1)
    tags = np.random.default_rng(5).random(coin.shape) < np.arange(1, 7) / 10
    summary = cli.replay(log(X, tags), "--noise", "auto")
    assert summary["trivial"]["beaten"] is summary["window"]["trivial"]["beaten"] is False
    assert {(tag["missing"], tag["noise"]) for tag in summary["labels"].values()} == {(None, None)}
    assert summary["noise"]["share"] is summary["noise"]["missing"] is None
    observed = summary["metrics"]["observed"]["average_precision"]
    assert summary["trivial"]["average_precision"] == pytest.approx(observed, abs=0.03)


def test_a_single_tag_shows_its_skill_by_its_predictions(cli):
    X, true, _ = problem(400)
    assert cli.replay(log(X, true & (NAMES == "p")))["trivial"]["beaten"]


@pytest.mark.parametrize("stray", [False, True])
def test_a_tag_that_comes_into_use_late_is_learned(cli, stray):
    X, true, _ = problem(3600)
    true[:3000, 0] = False
    true[5, 0] = stray
    assert cli.replay(log(X, true))["labels"]["p"]["observed"]["recall"] >= 0.8


def test_audits_give_the_true_metrics_where_the_errors_follow_a_rule(cli):
    X, true, _ = problem(3000)
    job = log(X, true & (X[:, :1] < 0.3), true), "--simulate-audits", 0.1
    summary = cli.replay(*job, "--learner", "nmld")
    taught = cli.replay(*job)["window"]["metrics"]["true"]["micro_f1"]
    assert taught > summary["window"]["metrics"]["true"]["micro_f1"] + 0.02  # the default's gain
    assert summary["audits"]["to_halve"] > summary["noise"]["audits"] > 200
    for scope in summary, summary["window"]:
        assert scope["basis"] == "audits"
        true, intervals = scope["metrics"]["true"], dict(scope["intervals"])
        assert intervals.pop("macro_f1") is None
        held = [low <= true[name] <= high < low + 0.12 for name, (low, high) in intervals.items()]
        assert sum(held) >= 7 and len(held) == 8  # one 95% interval in eight may miss
        assert scope["metrics"]["observed"]["micro_f1"] > scope["intervals"]["micro_f1"][1]


def test_auditing_every_event_gives_the_truth_and_teaches_it(cli):
    rows = changed(
        tagged(), audit_label=lambda row: row["label"], true_label=lambda row: row["label"]
    )
    rows = changed(rows, label=lambda row: [tag for tag in row["label"] if tag != "red"])
    summary = cli.replay(write("log.jsonl", rows))
    true = {**summary["metrics"]["true"], "macro_f1": None}
    assert summary["metrics"]["estimated"] == pytest.approx(true, abs=0.003)
    assert summary["labels"]["red"]["true"]["recall"] > 0.85
    assert summary["suspects"] == []


def test_the_queue_is_answered_after_a_restart_and_corrections_only_teach(cli):
    rows = tagged(600)
    seen = changed(rows, label=lambda row: row["label"][:1])
    options = "--state", "state", "--correction-label", "fixed", "--task", "multilabel"
    before = cli.json("run", write("log.jsonl", seen), *options, "--audit-queue", "q.jsonl")
    queue = lines_of("q.jsonl")
    assert before["basis"] is before["metrics"]["estimated"] is None
    assert all(row["label"] == seen[row["id"] - 1]["label"] and row["record"] for row in queue)
    answers = [{"id": row["id"], "audit_label": rows[row["id"] - 1]["label"]} for row in queue]
    answers += [{"id": row["id"], "fixed": ["new"]} for row in rows if row["a"] > 0]
    after = cli.json("run", write("log.jsonl", seen + answers), *options, "--new-labels", "new")
    assert (after["basis"], after["noise"]["audits"]) == ("audits", len(queue))
    assert after["metrics"]["observed"] == before["metrics"]["observed"]
    assert load("state").predict_proba_one({"a": 2, "b": 0, "c": 0})["new"][True] > 0.3


def test_an_empty_audit_cell_is_no_audit(cli):
    rows = changed(
        tagged(90),
        audit_label=lambda row: "" if row["id"] % 3 else json.dumps(row["label"]),
        label=lambda row: ";".join(row["label"]),
    )
    summary = cli.replay(write("log.csv", rows), "--learner", "nmld")
    assert summary["noise"]["audits"] == 30
    assert summary["metrics"]["estimated"]["micro_f1"] == summary["metrics"]["observed"]["micro_f1"]


@pytest.mark.parametrize("is_heavy", [False, True])
def test_stops_change_nothing(cli, monkeypatch, is_heavy):
    X, true, coin = problem(1100)
    true[:500, 0] = False
    rows = lines_of(log(X, true & (coin > 0.3), true))
    rows = changed(rows, audit_label=lambda row: None if row["id"] % 9 else row["true_label"])
    whole = cli.json(
        "run", write("log.jsonl", rows), "--state", "whole", "--predictions", "w.jsonl"
    )
    if is_heavy:  # mini-batches are then learned between lessons
        monkeypatch.setattr(learner, "_HEAVY", 0)
    for stop in 1, 64, 333, 520, 1100:
        write("log.jsonl", rows[:stop])
        pieces = cli.json("run", "log.jsonl", "--state", "cut", "--predictions", "c.jsonl")
    assert lines_of("c.jsonl") == lines_of("w.jsonl")
    for key in "metrics", "intervals", "window", "labels", "noise", "trivial", "suspects":
        assert pieces[key] == whole[key]
    assert whole["suspects"][0]["record"].keys() == set("abcd")


def test_the_suspect_threshold_is_obeyed_also_when_frozen(cli):
    X, true, coin = problem(600)
    source, doubts = log(X, true & (coin > 0.3)), {}
    for least in 0.5, 0.9:
        options = "--suspects", f"{least}.jsonl", "--suspect-threshold", least
        cli.replay(source, *options, "--save", f"model{least}")
        doubts[least] = [row["doubt"] for row in lines_of(f"{least}.jsonl")]
    assert [] != doubts[0.9] == [doubt for doubt in doubts[0.5] if doubt >= 0.9] != doubts[0.5]
    frozen = cli.replay(source, "--from", "model0.5", "--frozen")
    assert frozen["suspects"] and frozen["noise"]["if_random"]["share"] > 0.02


def test_an_abstention_is_no_label(cli):
    rows = changed(tagged(60), label=lambda row: row["label"] if row["id"] % 3 else [-1])
    rows[5]["label"] = -1
    summary = cli.replay(write("log.jsonl", rows), "--abstain", -1)
    assert (summary["learned"], summary["rejected"], len(summary["labels"])) == (40, 0, 3)


def test_weights_in_the_file_are_refused(cli):
    head = "@relation r\n@attribute x numeric\n@attribute p {0,1}\n@attribute q {0,1}\n@data\n"
    source = write("log.arff", head + "1,0,1,{2}\n2,1,0\n")
    assert "weights" in cli.refusal("replay", source, "--label", "p,q")


def test_reasons_add_up_to_the_score_of_the_likeliest_tag(cli):
    cli.replay(write("log.jsonl", tagged(200)), "--save", "model")
    probe = write("probe.jsonl", [{"a": -1, "b": 2, "c": 0}, {"a": 0, "b": 0, "c": 2}])
    cli("predict", "model", probe, "--explain", 1, "--predictions", "p.jsonl")
    model = load("model")
    for row, x, field in zip(lines_of("p.jsonl"), lines_of(probe), "bc", strict=True):
        (reason,) = row["reasons"]
        raw = model.learner.score(model.encoder.encode_one(x, learn=False), 3).raw
        assert reason["field"] == field
        assert row["base"] + reason["contribution"] + row["rest"] == pytest.approx(raw.max())


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("log.jsonl", lambda bits: [int(bit) for bit in bits]),
        ("log.jsonl", lambda bits: bits),
        ("log.csv", lambda bits: str(np.array(bits, float))),
    ],
)
def test_multi_hot_lists_are_labels_by_place(cli, name, spell):
    def bits(row):
        return [row[field] > 0.3 for field in "abc"]

    rows = tagged(150)
    named = changed(rows, label=lambda row: dict(enumerate(bits(row))))
    hot = changed(rows, label=lambda row: spell(bits(row)))
    found = cli.replay(write(name, [*hot, {**hot[0], "id": 999, "label": spell([True])}]))
    assert found["metrics"] == cli.replay(write("named.jsonl", named))["metrics"]
    assert found["rejected"] == 1 and "lists of 3 0s and 1s" in json.dumps(found)


def test_lists_of_numbers_are_still_names(cli):
    ids = {"red": 0, "round": 1, "sweet": 7}
    rows = changed(tagged(100), label=lambda row: [ids[tag] for tag in row["label"]])
    assert cli.replay(write("log.jsonl", rows))["labels"].keys() == {"0", "1", "7"}
    rows = changed(rows, label=lambda row: [tag for tag in row["label"] if tag < 2])
    summary = cli.replay(write("log.jsonl", rows))
    assert summary["labels"]["1"]["positives"] == sum(1 in row["label"] for row in rows)
    assert "not by place" in " ".join(summary["warnings"])


def test_the_library_reads_multi_hot_lists_too():
    hot, named = MiniBatchNMLD(), MiniBatchNMLD()
    for row in tagged(60):
        bits = [int(row[field] > 0.3) for field in "abc"]
        hot.learn_one(event(row), bits)
        named.learn_one(event(row), dict(enumerate(bits)))
    assert hot.predict_proba_one({"a": 1.0}) == named.predict_proba_one({"a": 1.0})
    with pytest.raises(ValueError, match="lists of 3"):
        hot.learn_one({"a": 1.0}, [2])


def test_weights_are_capped_and_the_rest_is_counted(cli, monkeypatch):
    monkeypatch.setattr(linear, "MOST_WEIGHTS", 6600)
    rows = changed(tagged(600), words=lambda row: " ".join(f"w{row['id']}x{n}" for n in range(5)))
    summary = cli.replay(write("log.jsonl", rows), "--text", "words", "--save", "model")
    assert load(Path("model")).learner.weights().shape == (2200, 3)
    assert f"last {summary['features']['slots'] - 2200} to appear" in " ".join(summary["warnings"])
    assert summary["metrics"]["observed"]["micro_f1"] > 0.8


def test_a_new_job_may_start_from_a_model_with_smaller_mini_batches(cli):
    X, true, _ = problem(1000)
    cli.replay(log(X, true), "--save", "model")
    summary = cli.replay(log(X, true), "--from", "model", "--batch-size", 4, "--half-life", 500)
    assert summary["metrics"]["observed"]["micro_f1"] > 0.8
