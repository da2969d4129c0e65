"""`replay`, `predict`, `inspect`, `simulate` and `demo`."""

import contextlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from sklearn import metrics

from tests.logs import changed, lines_of, orders, tagged, without, write
from tests.processes import COMMAND
from unflip import load

ROWS = orders(2000)


@pytest.fixture
def noisy(cli):
    cli("simulate", "noisy.jsonl", "--events", 6000, "--noise", "0.35,0.1")
    return "noisy.jsonl"


def test_the_summary_agrees_with_scikit_learn_on_the_predictions(cli, noisy):
    summary = cli.replay(noisy, "--predictions", "p.jsonl", "--noise", "auto")
    events, predictions = lines_of(noisy), lines_of("p.jsonl")
    assert [line["id"] for line in predictions] == [event["id"] for event in events]
    for basis, field in (("observed", "label"), ("true", "true_label")):
        labels, predicted = (
            [event[field] for event in events],
            [line["prediction"] for line in predictions],
        )
        assert summary["metrics"][basis]["f1"] == pytest.approx(metrics.f1_score(labels, predicted))
    true, (low, high) = summary["metrics"]["true"]["accuracy"], summary["intervals"]["accuracy"]
    assert summary["metrics"]["observed"]["accuracy"] < low < true < high


def test_correction_beats_the_plain_learner(cli, noisy):
    def accuracy(*options):
        return cli.replay(noisy, *options)["metrics"]["true"]["accuracy"]

    plain = accuracy("--learner", "plain")
    for learner in ("auto", "unbiased", "weighted"):
        assert accuracy("--learner", learner, "--noise", "0.35,0.1") > plain + 0.02


@pytest.mark.parametrize("shape", [["--noise", "0.2,0.2"], ["--labels", 5]])
def test_true_labels_change_no_prediction(cli, shape):
    cli("simulate", "with.jsonl", "--events", 800, *shape)
    write("without.jsonl", [without(event, "true_label") for event in lines_of("with.jsonl")])
    found = [cli.replay(f"{name}.jsonl", "--predictions", name) for name in ("with", "without")]
    assert Path("with").read_text() == Path("without").read_text()
    assert [summary["metrics"]["true"] is None for summary in found] == [False, True]


def test_injected_noise_has_its_rates_and_follows_the_seed(cli):
    write("a.csv", ROWS)
    cli("replay", "a.csv", "--inject", "0.4,0.1", "--suspects", "s.jsonl", "--suspect-threshold", 0)
    seen = [line["label"] for line in lines_of("s.jsonl")]
    assert 1 - metrics.recall_score([row["label"] for row in ROWS], seen) == pytest.approx(
        0.4, abs=0.05
    )
    runs = [
        cli.replay("a.csv", "--inject", "0.4,0.1", "--seed", seed)["metrics"] for seed in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_suspects_are_mostly_wrong_labels(cli, noisy):
    cli("replay", noisy, "--suspects", "s.jsonl")
    truth = {event["id"]: event["true_label"] for event in lines_of(noisy)}
    right = [line["correction"] == truth[line["id"]] for line in lines_of("s.jsonl")]
    assert len(right) > 800
    assert sum(right) / len(right) > 0.85


def test_suspect_tags_name_the_event_the_label_and_its_correction(cli):
    cli("simulate", "a.jsonl", "--labels", 4, "--events", 3000, "--inject", "extra:0.2")
    cli("replay", "a.jsonl", "--suspects", "s.jsonl")
    truth = {event["id"]: event["true_label"] for event in lines_of("a.jsonl")}
    right = [
        line["correction"] == (line["label"] in truth[line["id"]]) for line in lines_of("s.jsonl")
    ]
    assert len(right) > 500
    assert sum(right) / len(right) > 0.8


def test_audits_measure_the_rates(cli, noisy):
    events = changed(
        lines_of(noisy), audit_label=lambda e: e["true_label"] if e["id"] % 4 == 0 else None
    )
    noise = cli.replay(write("audited.jsonl", events))["noise"]
    assert (noise["source"], noise["audits"]) == ("audited", 1500)
    assert noise["rho_pos"] == pytest.approx(0.35, abs=0.04)


@pytest.mark.parametrize(("rows", "inject"), [(ROWS[:300], "0.2,0.2"), (tagged(), "missing:0.3")])
def test_later_passes_teach_but_do_not_flatter_the_metrics(cli, rows, inject):
    options = write("a.jsonl", rows), "--inject", inject, "--shuffle", "--test", "a.jsonl"
    once = cli.replay(*options)
    thrice = cli.replay(*options, "--passes", 3, "--predictions", "p.jsonl")
    assert thrice["learned"] == 3 * len(rows) == 3 * len(lines_of("p.jsonl"))
    assert thrice["metrics"]["true"] == once["metrics"]["true"]
    assert thrice["metrics"]["test"] != once["metrics"]["test"]


def test_shuffling_mixes_files_and_keeps_their_places(cli):
    files = (
        write("a.csv", ROWS[:50]),
        write("b.csv", changed(ROWS[50:99], price=lambda r: "inf" if r["id"] == 60 else 1)),
    )
    summary = cli.replay(*files, "--shuffle", "--predictions", "p.jsonl")
    ids = [line["id"] for line in lines_of("p.jsonl")]
    assert ids != sorted(ids) == [id_ for id_ in range(1, 100) if id_ != 60]
    assert summary["recent_rejects"][0]["where"] == "b.csv line 11"


def test_the_papers_step_has_all_four_regret_figures(cli, noisy):
    regret = cli.replay(noisy, "--step", "paper", "--noise", "0.35,0.1", "--exact-regret")["regret"]
    assert None not in regret.values()
    assert max(regret["exact"], regret["certificate"]) < regret["bound"]


def test_a_saved_model_predicts_what_the_test_metrics_say(cli):
    held_out = orders(400, seed=1)
    summary = cli.replay(
        write("a.csv", ROWS), "--test", write("test.csv", held_out), "--save", "model"
    )
    write("new.csv", [without(row, "label") for row in held_out])
    lines = list(map(json.loads, cli("predict", "model", "new.csv").out.splitlines()))
    accuracy = metrics.accuracy_score(
        [row["label"] for row in held_out], [line["prediction"] for line in lines]
    )
    assert summary["metrics"]["test"]["accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.85
    assert load("model").predict_proba_one(held_out[0])[True] == pytest.approx(
        lines[0]["probability"]
    )
    assert "none of the model's features" in cli.refusal(
        "predict", "model", write("other.csv", "p,q\n1,2\n")
    )


def test_a_saved_multi_label_model_predicts_label_sets(cli):
    cli("replay", write("a.jsonl", tagged()), "--save", "model")
    event = {"id": "x", "a": 2, "b": -2, "c": 2}
    line = json.loads(cli("predict", "model", write("new.jsonl", [event])).out)
    assert (line["id"], sorted(line["prediction"])) == ("x", ["red", "sweet"])
    assert {
        tag: p[True] for tag, p in load("model").predict_proba_one(event).items()
    } == pytest.approx(line["scores"])


def test_inspect_shows_settings_position_and_heaviest_features(cli):
    cli("replay", write("a.csv", ROWS), "--utility", "am", "--save", "model")
    found = cli.json("inspect", "model")
    assert (found["settings"]["utility"], found["position"][0]["line"]) == ("am", len(ROWS) + 2)
    assert {"score", "city=Paris"} <= {row["feature"] for row in found["heaviest"][:4]}
    assert "--utility am" in cli("inspect", "model").out


def test_a_config_file_gives_options_and_the_command_line_wins(cli):
    write("a.csv", ROWS)
    write(
        "job.toml",
        'noise = [0.1, 0.2]\nignore = ["note"]\n'
        'learner = "weighted"\ncheckpoint-every = 5\njson = true\n',
    )
    found = json.loads(cli("replay", "a.csv", "--config", "job.toml", "--learner", "unbiased").out)
    assert found == cli.replay(
        "a.csv", "--noise", "0.1,0.2", "--ignore", "note", "--learner", "unbiased"
    )
    assert "is it 'noise'?" in cli.refusal(
        "replay", "a.csv", "--config", write("bad.toml", "nois = 1")
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["gone.csv"], "gone.csv: no such file"),
        (["--noise", "0.6,0.5"], "sum below 1"),
        (["--noise", "nan,0"], "impossible flip rates"),
        (["--noise", "0.3"], "two rates"),
        (["--inject", "lots"], "--inject"),
        (["--utility", "fun"], "utility"),
        (["--step", "-1"], "step"),
        (["--learner", "auto", "--loss", "hinge"], "--loss needs --learner"),
        (["--learner", "nmld", "--kernel", "rbf"], "--kernel is for binary labels"),
        (["--ignore", "nte"], "no column 'nte', which --ignore names"),
        (["--predictions", "a.csv"], "that is also an input"),
        (["--save", "no/folder"], "there is no folder"),
        (["--test", "gone.csv"], "gone.csv: no such file"),
        (["--encoding", "klingon"], "--encoding"),
        (["--max-wait", "soon"], "--max-wait"),
    ],
)
def test_a_wrong_call_exits_2_and_overwrites_nothing(cli, options, words):
    before, kept = write("a.csv", ROWS).read_text(), write("kept.jsonl", "earlier\n")
    assert words in cli.refusal("replay", "a.csv", "--suspects", kept, "--overwrite", *options)
    assert (Path("a.csv").read_text(), kept.read_text()) == (before, "earlier\n")


@pytest.mark.parametrize("shape", [[], ["--labels", 3], ["--inject", "dirty:0.9"]])
def test_simulate_writes_the_same_stream_in_every_format(cli, shape):
    found = []
    for name in ("a.jsonl", "a.csv.gz", "a.tsv", "a.parquet"):
        cli("simulate", name, "--events", 500, "--drift", 200, *shape)
        found.append(cli.replay(name)["metrics"]["true"])
    assert found == [found[0]] * 4
    assert found[0] is not None


def test_the_demo_shows_the_corrected_learner_ahead(cli):
    rows = re.findall(r"^(\S.*?)  +\S+ +\S+ +(\S+) +([\d.]+)$", cli("demo").out, re.M)
    true = {name: float(accuracy) for name, _, accuracy in rows}
    assert true["corrected, rates unknown"] > true["plain"] + 0.05
    assert true["10% audited"] > true["no audits"] + 0.05
    assert true["default, with trees"] > true["linear"] + 0.2
    assert true["default, on the votes"] > true["plain, on the majority vote"] + 0.02
    [estimated] = (float(it) for name, it, _ in rows if name == "10% audited")
    assert estimated == pytest.approx(true["10% audited"], abs=0.03)
    assert [it for name, it, _ in rows if name == "no audits"] == ["–"]


def test_the_demo_learns_label_sets_with_half_the_tags_missing(cli):
    [nmld] = json.loads(cli("demo", "--json").out)["yeast"]["NMLD"]
    assert nmld["metrics"]["true"]["average_precision"] > 0.7


def test_a_terminal_gets_a_progress_bar(cli):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "replay", str(write("a.csv", ROWS)), "--json"]
    environment, shown = {**os.environ, "TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as job:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal ends on Linux
            while part := os.read(screen, 1 << 16):
                shown += part
        printed = job.stdout.read()
    assert job.returncode == 0
    assert b"2,000 events" in shown
    assert json.loads(printed)["events"] == 2000


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (sorted(ROWS, key=lambda row: row["label"]), "use --shuffle"),
        (changed(ROWS, label=lambda row: row["label"] or ""), "--unlabelled-as-negative"),
        (
            changed(ROWS, true_label=lambda row: int(row["score"] > 0)),
            "outside the estimate's interval",
        ),
        (changed(ROWS, weight=lambda row: f"{row['price']} kg"), "hardly ever repeat"),
    ],
)
def test_figures_that_would_mislead_come_with_a_warning(cli, rows, words):
    assert words in cli("replay", write("a.csv", rows), "--noise", "auto").err
    assert words not in cli("replay", write("a.csv", ROWS), "--noise", "auto").err


def test_verified_labels_may_be_0_and_1_where_the_label_is_a_word(cli):
    both = {"true_label": lambda row: row["label"], "audit_label": lambda row: bool(row["label"])}
    plain = changed(ROWS[:300], **both)
    worded = changed(plain, label=lambda row: ["ok", "fraud"][row["label"]])
    found = cli.replay(write("b.csv", worded), "--positive", "fraud")
    assert found["metrics"] == cli.replay(write("a.csv", plain))["metrics"]


def test_a_test_file_is_read_as_the_log_is(cli):
    write("b.csv", changed(ROWS, label=lambda row: row["label"] or ""))
    found = cli.replay("b.csv", "--unlabelled-as-negative", "--test", "b.csv")
    assert found["metrics"] == cli.replay(write("a.csv", ROWS), "--test", "a.csv")["metrics"]


def test_predict_names_the_features_that_a_table_lacks(cli):
    cli("replay", write("a.csv", ROWS), "--save", "model")
    part = write("part.csv", [without(row, "price", "label") for row in ROWS[:5]])
    assert "lacks features that the model knows: price." in cli("predict", "model", part).err
