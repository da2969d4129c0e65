"""Matrices, labellers, and the figures that rest on them."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from tests.classes.logs import CLASSES, TEAM, animals, careful, pair_matrix, paired, voted
from tests.logs import changed, lines_of, without, write
from unflip.noise.injection import ClassInjection
from unflip.noise.matrices.given import as_array, read_matrix
from unflip.targets.class_names import ClassNames

NO_TREES = "--trees", "off"


def test_observed_and_true_metrics_are_those_of_scikit_learn(cli):
    rows = paired(animals(), 0.3)
    summary = cli.replay(write("log.csv", rows), "--predictions", "out.jsonl")
    answers = lines_of("out.jsonl")
    predicted = [it["prediction"] or "" for it in answers]
    for kind, field in ("observed", "label"), ("true", "true_label"):
        actual = [row[field] for row in rows]
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            actual, predicted, labels=CLASSES
        )
        chances = [it["probabilities"].get(y) for it, y in zip(answers, actual, strict=True)]
        assert summary["metrics"][kind] == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(actual, predicted),
                "balanced_accuracy": recall.mean(),
                "macro_f1": f1.mean(),
                "log_loss": -np.log([it for it in chances if it]).mean(),
            },
            abs=1e-5,
        )
        by_class = [summary["by_class"][name][kind] for name in CLASSES]
        assert [it["precision"] for it in by_class] == pytest.approx(precision)
        assert [it["recall"] for it in by_class] == pytest.approx(recall)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_the_matrix_and_the_true_accuracy_are_found(cli, rate):
    summary = cli.replay(
        write("log.csv", paired(animals(6000), rate)), *NO_TREES, "--noise", "auto"
    )
    for true, row in summary["noise"]["matrix"].items():
        assert row == pytest.approx(dict.fromkeys(CLASSES, 0) | pair_matrix(rate)[true], abs=0.04)
    low, high = summary["intervals"]["accuracy"]
    assert low < summary["metrics"]["true"]["accuracy"] < high < low + 0.15
    assert summary["basis"] == "estimated rates"


def test_a_given_matrix_is_undone_as_numpy_would(cli):
    rows = paired(animals(), 0.3)
    write("log.csv", rows)
    write("m.json", json.dumps(pair_matrix(0.3)))
    write("m.csv", ",cat,dog,fox\ncat,.7,.3,0\ndog,0,.7,.3\nfox,.3,0,.7\n")
    summary = cli.replay("log.csv", "--noise", "m.json", "--predictions", "out.jsonl")
    predicted = [it["prediction"] for it in lines_of("out.jsonl")]
    confusion = metrics.confusion_matrix(predicted, [row["label"] for row in rows])
    undone = confusion @ np.linalg.inv([[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]])
    hits = np.minimum(undone.diagonal(), np.minimum(undone.sum(0), undone.sum(1)))
    assert summary["metrics"]["estimated"]["accuracy"] == pytest.approx(hits.sum() / len(rows))
    assert (summary["basis"], summary["noise"]["source"]) == ("given rates", "given")
    assert cli.replay("log.csv", "--noise", "m.csv")["metrics"] == summary["metrics"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cat": {"cat": 0.5}, "dog": {"dog": 1}}', "adds up to 0.5"),
        ('{"cat": {"owl": 1}, "dog": {"dog": 1}}', "'owl' is a seen class"),
        ('{"cat": {"cat": 1}, "dog": {"cat": 1}}', "cannot tell all classes apart"),
        ("[[1, 0], [0, 1]]", "chance of each seen class"),
        (None, "No such file"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(cli, content, cause):
    if content:
        write("m.json", content)
    assert cause in cli.refusal("replay", write("log.csv", animals(50)), "--noise", "m.json")


def test_injection_moves_the_stated_share_to_the_stated_classes():
    names, true, known = ["9", "10", "2"], np.zeros(30_000, np.int64), np.full(30_000, 3)
    for spec, shares in ("sym:0.4", [0.6, 0.2, 0.2]), ("pair:0.3", [0.7, 0.3, 0]):
        moved = ClassInjection.parse(spec, 0).move(true, known, names, 0)
        assert np.bincount(moved, minlength=3) / len(true) == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize("dropped", [(), ("x", "y")])
def test_inferred_labels_beat_the_majority_with_or_without_features(cli, dropped):
    rows = [without(row, *dropped) for row in voted(animals(2000))]
    summary = cli.replay(write("log.jsonl", rows), "--votes", "votes", *NO_TREES)
    majority = [
        Counter(row["votes"].values()).most_common(1)[0][0] == row["true_label"] for row in rows
    ]
    assert summary["inferred"]["accuracy"] > np.mean(majority) + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_workers_who_always_give_one_answer_do_not_take_over(cli, seed):
    team = TEAM | {"fay": careful(0.6)} | dict.fromkeys(["gus", "hal"], lambda row, chance: "cat")
    rows = [without(row, "x", "y") for row in voted(animals(1500, seed), team, 4, seed)]
    summary = cli.replay(write("log.jsonl", rows), "--votes", "votes")
    assert summary["inferred"]["accuracy"] > 0.85
    assert summary["labellers"]["gus"]["flag"] == "guessing"


def test_an_alarm_names_the_labeller_who_got_worse_and_no_other(cli):
    rows = animals(3000)
    rows = voted(rows[:1500]) + voted(rows[1500:], TEAM | {"ann": careful(0.3)}, seed=1)
    summary = cli.replay(write("log.jsonl", rows), "--votes", "votes", *NO_TREES)
    [alarm] = [it for it in summary["drift"]["alarms"] if it["signal"] == "labeller"]
    assert alarm["name"] == alarm["cause"]["value"] == "ann"
    assert 1500 < alarm["learned"] < 1700
    assert [name for name, it in summary["labellers"].items() if it["worse"]] == ["ann"]


def rules(row):
    fired = {
        "east": ("cat", row["x"] > 0),
        "north": ("dog", row["y"] > 0),
        "south": ("fox", row["y"] < -2),
    }
    return {name: vote for name, (vote, fires) in fired.items() if fires}


def test_rules_give_no_estimate_until_audits_do(cli):
    log = write(
        "log.jsonl", [without(row, "id", "label") for row in changed(animals(2000), votes=rules)]
    )
    blind = cli.replay(log, "--votes", "votes", *NO_TREES)
    assert blind["metrics"]["estimated"] is blind["noise"]["matrix"] is None
    assert not blind["inferred"]["calibrated"]
    audited = cli.replay(log, "--votes", "votes", *NO_TREES, "--simulate-audits", 0.1)
    low, high = audited["intervals"]["accuracy"]
    assert (audited["basis"], audited["inferred"]["calibrated"]) == ("audits", True)
    assert low < audited["metrics"]["true"]["accuracy"] < high
    assert audited["inferred"]["calibration_error"] < 0.05
    assert audited["metrics"]["true"]["accuracy"] > blind["metrics"]["true"]["accuracy"]


def test_suspects_are_mostly_wrong_labels_and_name_the_true_class(cli):
    rows = paired(animals(1500), 0.2)
    cli.replay(write("log.csv", rows), *NO_TREES, "--suspects", "out.jsonl")
    found = lines_of("out.jsonl")
    assert len(found) > 200
    assert np.mean([it["correction"] == rows[it["id"] - 1]["true_label"] for it in found]) > 0.9


def test_the_table_of_labellers_is_bounded_and_keeps_a_busy_one(cli):
    rows = [
        {"id": at, "worker": name, "label": CLASSES[at % 3]}
        for at in range(10_000)
        for name in ("ann", f"a{at}", f"b{at}")
    ]
    summary = cli.replay(write("log.csv", rows), "--labeller", "worker")
    table = summary["labeller_table"]
    assert table["tracked"] <= table["capacity"] < table["tracked"] + table["evicted"] == 20_001
    assert summary["labellers"]["ann"]["votes"] == 10_000


@pytest.mark.parametrize(
    "text",
    [
        ",a,b\na,0.8,0.2\nb,0,1\n",
        "\ufeffOur errors;;\r\n\r\ntrue;a;b;\r\na;0,8;0,2;\r\n;;\r\nb;;1;\r\n",
        "true\ta\tb\na\t80%\t20%\n \nb\t0%\t100%",
    ],
)
def test_a_matrix_is_read_as_spreadsheets_save_it(tmp_path, text):
    (path := tmp_path / "matrix.csv").write_text(text)
    assert as_array(read_matrix(path), ClassNames())[0].tolist() == [[0.8, 0.2], [0, 1]]


def test_a_fall_in_quality_is_reported_with_its_place_and_levels(cli):
    rows = animals(9000)
    write("log.csv", rows[:6000] + changed(rows[6000:], label=lambda row: CLASSES[row["id"] % 3]))
    [alarm] = cli.replay("log.csv", *NO_TREES)["drift"]["alarms"]
    assert alarm["signal"] == "quality"
    assert 6000 < alarm["learned"] < 7000
    assert alarm["before"] > alarm["after"] + 0.1
    assert f"at label {alarm['learned']:,}" in cli("replay", "log.csv", *NO_TREES).out
