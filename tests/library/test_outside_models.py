"""Outside models of classes and tags, and decisions alone, against scikit-learn and the truth."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from river import linear_model, multioutput, naive_bayes
from sklearn import metrics as sk

from tests.evaluation.streams import NAMES, by_scikit_learn, stream
from tests.logs import changed, delayed, event, lines_of, orders, tagged, without, write
from unflip import Engine, Monitor
from unflip.engine.scoring import predict_events
from unflip.report.findings import verdict_on_log

TASKS = {"binary": "binary", "classes": "multiclass", "votes": "multiclass", "tags": "multilabel"}


def words(kind, labels):
    if kind == "binary":
        return (1 * (labels.ravel() > 0)).tolist()
    if kind == "tags":
        return [np.compress(row, NAMES).tolist() for row in labels]
    return np.take(NAMES, labels).tolist()


def logged(kind, rows=1500, seed=0, **options):
    """A made-up model's events, and its log: the scores in `p`, and the decision in `said`."""
    events = stream(kind, rows, seed, **options)
    is_class = kind in ("classes", "votes")
    columns = {
        "id": events.events.tolist(),
        "shop": np.take(["north", "south", "online"], events.events % 3).tolist(),
        "p": [
            it[0] if kind == "binary" else dict(zip(NAMES, it, strict=True))
            for it in events.scores.tolist()
        ],
        "said": words(kind, events.predicted.argmax(axis=1) if is_class else events.predicted),
        "label": words(kind, events.seen),
        "true_label": words(kind, events.true),
    }
    if kind == "votes":
        columns["votes"] = [dict(zip("abc", it, strict=True)) for it in columns.pop("label")]
    return events, [
        dict(zip(columns, it, strict=True)) for it in zip(*columns.values(), strict=True)
    ]


def summary_of(rows, size=10**6, **options):
    engine = Engine(**options)
    for start in range(0, len(rows), size):
        engine.process(rows[start : start + size])
    return engine.summary()


def in_columns(row):
    return {**without(row, "p"), **{f"p_{name}": it for name, it in row["p"].items()}}


@pytest.mark.parametrize("kind", ["classes", "votes", "tags"])
def test_a_map_of_scores_gives_scikit_learns_figures(kind):
    events, rows = logged(kind)
    found = summary_of(rows, score="p", votes="votes" if kind == "votes" else None)
    assert (found["task"], found["learner"], found["warnings"]) == (TASKS[kind], "outside", [])
    assert found["metrics"]["estimated"] is None
    expected = by_scikit_learn(events, events.true).expected
    assert found["metrics"]["true"] == pytest.approx(expected, abs=1e-4)
    assert found["metrics"]["observed"] == pytest.approx(
        by_scikit_learn(events, events.majority).expected, abs=1e-4
    )


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_scores_are_read_alike_from_maps_columns_and_printed_cells(cli, kind):
    rows = [without(row, "true_label") for row in logged(kind, 300)[1]]
    expected = cli.replay(write("a.jsonl", rows), "--score", "p")["metrics"]
    printed = changed(rows, p=lambda row: json.dumps(row["p"]))
    for log, field in (list(map(in_columns, rows)), "p_*"), (rows, "p"), (printed, "p"):
        assert cli.replay(write("a.csv", log), "--score", field)["metrics"] == expected
    assert summary_of(pd.DataFrame(rows), score="p")["metrics"] == expected


@pytest.mark.parametrize("kind", ["binary", "classes", "tags"])
def test_decisions_alone_give_no_figure_that_needs_scores(cli, kind):
    log = write("a.jsonl", logged(kind)[1])
    scored = cli.replay(log, "--score", "p", "--simulate-audits", 0.1)
    options = "--prediction", "said", "--predictions", "out.jsonl"
    found = cli.replay(log, *options, "--simulate-audits", 0.1)
    unknown = {"log_loss", "auc", "average_precision", "ranking_loss", "one_error", "coverage"}
    expected = {
        name: None if name in unknown else it for name, it in scored["metrics"]["true"].items()
    }
    assert found["metrics"]["true"] == pytest.approx(expected, abs=1e-3) and found["suspect_count"]
    metric = "micro_f1" if kind == "tags" else "accuracy"
    low, high = found["intervals"][metric]
    assert low < expected[metric] < high and not found["metrics"]["if_random"]
    assert not any(found["metrics"]["estimated"].get(it) for it in unknown)
    assert not (
        found.get("thresholds")
        or found.get("by_confidence")
        or (found["noise"]["if_random"] and kind != "tags")
    )
    assert lines_of("out.jsonl")[0].keys() <= {"id", "prediction", "class"}
    assert "Estimated " in cli("replay", log, *options[:2], "--simulate-audits", 0.1).out
    assert "decisions alone" in cli.refusal("replay", log, *options[:2], "--noise", "auto")


@pytest.mark.parametrize("field", [{"score": "p"}, {"prediction": "said"}])
@pytest.mark.parametrize("kind", ["binary", "classes", "tags"])
def test_blocks_resumes_and_late_labels_change_nothing(kind, field, tmp_path):
    rows = [without(row, "true_label") for row in logged(kind, 400)[1]]
    if kind != "binary":  # the names come one by one, from either side
        rows = changed(
            rows, p=lambda row: dict(sorted(row["p"].items(), key=lambda it: -it[1])[:2])
        )
    options = {"task": TASKS[kind], "segment": "shop", **field}
    late = [{**it, "note": "by hand"} if "label" in it else it for it in delayed(rows, 30)]
    assert summary_of(late, **options)["metrics"]["observed"] == pytest.approx(
        summary_of(rows, **options)["metrics"]["observed"], abs=0.01
    )
    options["inject"] = {"binary": "0.1,0.1", "classes": "sym:0.2", "tags": "missing:0.2"}[kind]
    for log in rows, late:
        engine = Engine(**options)
        for record in log[:12]:
            engine.process([record])
        engine.process(log[12:200])
        engine.save(tmp_path / "model")
        engine = Engine.open(tmp_path / "model")
        engine.process(log[200:])
        assert engine.summary() == summary_of(log, **options)


@pytest.mark.parametrize("kind", ["binary", "classes", "tags"])
def test_an_outside_models_weak_segment_and_suspects_are_found(kind):
    rows = logged(kind, 4500)[1]
    for row, other in pairwise(rows):
        is_mixed_up = row["shop"] == "online" and row["id"] % 2
        row["label"] = (other if is_mixed_up else row)["true_label"]
    engine = Engine(score="p", ignore="said", simulate_audits=0.1, cleaned=True)
    engine.process(rows)
    suspects, [weak] = engine.outputs("suspects"), engine.summary()["weak_segments"]
    assert (weak["field"], weak["value"], weak["at_fault"]) == ("shop", "online", "labels")
    wrong = {row["id"] for row in rows if row["label"] != row["true_label"]}
    assert np.mean([it["id"] in wrong for it in suspects]) > 2 * len(wrong) / len(rows)
    assert len(engine.cleaned()) == len(rows)


@pytest.mark.parametrize("field", [{"score": "p"}, {"prediction": "said"}])
def test_a_shift_in_an_outside_models_outputs_is_found_without_labels(field):
    rows = [without(row, "label", "true_label") for row in logged("classes", 9000)[1]]
    options = {"task": "multiclass", "ignore": "*", **field}
    assert summary_of(rows, **options)["shifts"] == []
    rows = rows[:5000] + [row for row in rows if row["said"] != "pear"]
    found = verdict_on_log(summary_of(rows, **options)).findings
    assert "shifted_scores" in [it.name for it in found]


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_declared_noise_gives_an_interval_that_holds_however_sure_the_model_is(power):
    events = stream("classes", 8000, by_rule=False)
    scores = events.scores**power * [0.4, 0.3, 0.2, 0.1] ** np.array(power)
    monitor = Monitor("auto")
    monitor.update(scores / scores.sum(axis=1, keepdims=True), events.seen, true=events.true)
    found = monitor.summary()
    low, high = found["intervals"]["accuracy"]
    assert (
        found["metrics"]["observed"]["accuracy"] < low < found["metrics"]["true"]["accuracy"] < high
    )
    assert found["noise"]["rate"] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("evidence", ["audits", "audits alone", "matrix"])
def test_the_table_by_confidence_is_that_of_the_events(evidence, tmp_path):
    events, rows = logged("classes", 6000, by_rule=False)
    matrix = {it: {it: 0.7, NAMES[(at + 1) % 4]: 0.3} for at, it in enumerate(NAMES)}
    options = {"noise": str(write(tmp_path / "m.json", json.dumps(matrix)))}
    if evidence != "matrix":
        options, rows = (
            {},
            changed(rows, audit_label=lambda it: it["true_label"] if it["id"] % 10 == 0 else None),
        )
    if evidence == "audits alone":
        rows = [without(row, "label") for row in rows]
    table = summary_of(rows, score="p", task="multiclass", **options)["by_confidence"]["stream"]
    chosen = events.predicted.argmax(axis=1)
    assert len(table) == 8
    for row in table:
        is_sure = events.scores.max(axis=1) >= row["confidence"]
        agreement, accuracy = ((chosen == it)[is_sure].mean() for it in (events.seen, events.true))
        assert row["decided"] == pytest.approx(is_sure.mean(), abs=1e-3)
        assert row["observed"] == (
            None if "alone" in evidence else pytest.approx(agreement, abs=1e-3)
        )
        assert row["interval"][0] <= accuracy <= row["interval"][1] < row["interval"][0] + 0.25


@pytest.mark.parametrize("kind", ["binary", "classes", "tags"])
def test_a_queue_goes_back_as_answers_and_gives_estimates_by_day(cli, kind):
    rows = changed(logged(kind)[1], day=lambda row: f"2025-03-0{1 + row['id'] // 800}")
    rows = [{**without(row, "said"), "prediction": row["said"]} for row in rows]
    log, options = write("a.jsonl", rows), ("--score", "p", "--prediction", "prediction")
    options += "--time", "day", "--audit-rate", 0.1
    cli.replay(log, *options, "--audit-queue", "queue.jsonl", "--save", "model")
    queue = changed(
        lines_of("queue.jsonl"), audit_label=lambda it: rows[it["id"] - 1]["true_label"]
    )
    found = cli.replay(log, write("answers.jsonl", queue), *options, "--test", log)
    assert (found["audits"]["used"], found["rejected"]) == (len(queue), 0)
    assert found["metrics"]["test"] == pytest.approx(found["metrics"]["true"])
    metric = "micro_f1" if kind == "tags" else "accuracy"
    for day in found["periods"]["rows"]:
        assert day["intervals"][metric][0] < day["true"][metric] < day["intervals"][metric][1]
    [said] = predict_events(Engine.open("model")._job, [rows[3]]).predictions
    assert said["prediction"] == rows[3]["prediction"]


def test_votes_that_come_one_by_one_judge_an_outside_model_and_its_labellers():
    rows, records = logged("votes", 600)[1], []
    for row in rows:
        records.append(without(row, "votes"))
        records += [{"id": row["id"], "who": who, "label": it} for who, it in row["votes"].items()]
    found = summary_of(records, score="p", labeller="who")
    assert found == summary_of(records, 170, score="p", labeller="who")
    assert found["metrics"]["true"] == summary_of(rows, score="p", votes="votes")["metrics"]["true"]
    assert [it["votes"] for it in found["labellers"].values()] == [600] * 3


def test_a_decision_with_its_confidence_stands_for_a_map():
    rows = changed(logged("classes")[1], sure=lambda row: max(row["p"].values()))
    by_map, found = summary_of(rows, score="p"), summary_of(rows, score="sure", prediction="said")
    assert found["by_confidence"] == by_map["by_confidence"]


def test_the_monitor_takes_matrices_frames_votes_decisions_and_single_events():
    events, rows = logged("classes", 200)
    frame, expected = pd.DataFrame(rows), summary_of(rows, score="p", segment="shop")
    whole, framed, single = (Monitor(classes=NAMES, segment="shop") for _ in range(3))
    whole.update(events.scores, frame["label"], true=frame["true_label"], fields=frame[["shop"]])
    scores, shops = pd.DataFrame(events.scores, columns=NAMES), {"shop": frame["shop"]}
    framed.update(scores, frame["label"], true=frame["true_label"], fields=shops)
    for row in rows:
        single.update(row["p"], row["label"], true=row["true_label"], fields={"shop": row["shop"]})
    assert all(it.summary()["segments"] == expected["segments"] for it in (whole, framed, single))
    with pytest.raises(ValueError, match=r"row 0: probability\.pear is 7"):
        single.update({"pear": 7}, "pear")
    with pytest.raises(ValueError, match="as the first call did"):
        single.update(None, "pear", prediction="pear")
    for kind, label in ("votes", "votes"), ("tags", "label"):
        frame, monitor = pd.DataFrame(logged(kind, 200)[1]), Monitor()
        monitor.update(None, frame[label], prediction=frame["said"])
        assert monitor.summary()["task"] == TASKS[kind] and monitor.summary()["learned"] == 200
    assert Monitor().summary()["events"] == 0


def test_a_river_classifier_of_classes_learns_as_it_would_alone():
    rows = [
        {"price": it["price"], "score": it["score"], "label": int(it["score"] // 0.8) % 3}
        for it in orders(300)
    ]
    alone, expected = naive_bayes.GaussianNB(), []
    for row in rows[:50]:
        alone.learn_one(event(row), row["label"])
    engine = Engine(alone.clone(include_attributes=True))
    for row in rows:
        expected.append(alone.predict_one(event(row)))
        alone.learn_one(event(row), row["label"])
    assert [int(it["prediction"]) for it in engine.process(rows)] == expected
    assert engine.model.class_counts == alone.class_counts
    with pytest.raises(ValueError, match="takes two classes"):
        Engine(linear_model.LogisticRegression()).process(rows)


def test_a_river_classifier_of_tags_is_watched():
    engine = Engine(
        multioutput.ClassifierChain(naive_bayes.GaussianNB(), order=["red", "round", "sweet"])
    )
    rows = changed(
        tagged(500), label=lambda row: {it: it in row["label"] for it in ("red", "round", "sweet")}
    )
    engine.process(rows)
    assert engine.summary()["metrics"]["observed"]["micro_f1"] > 0.85


def test_messages_name_the_option_that_was_typed(cli):
    rows = changed(
        logged("classes", 100)[1], sure=lambda row: 0.5, label=lambda row: row["label"] + "s"
    )
    log = write("a.jsonl", rows)
    for options, expected in {
        ("--score", "p", "--trees", "on"): "--trees is for unflip's own learners",
        ("--prediction", "said", "--loss", "hinge"): "does not go with --prediction",
        ("--score", "p", "--learner", "plain"): "give --score or --learner, not both",
        ("--score", "sure"): "One number needs its class in --prediction",
        ("--score", "p", "--positive", "pears"): "takes one probability",
        ("--prediction", "said", "--positive", "pear", "--threshold", 0.2): "has decided already",
    }.items():
        message = cli.refusal("replay", log, *options)
        assert expected in message and "outside" not in message
    assert "never_predicted" in cli.replay(log, "--score", "p")["warning_codes"]


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_two_fields_are_compared_through_the_noise(cli, kind):
    rows = logged(kind, 5000, by_rule=False)[1]
    for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
        row["old"] = (other if row["id"] % 4 == 0 else row)["said"]
        row["audit_label"] = row["true_label"] if row["id"] % 7 == 0 else None
    matrix = {it: {it: 0.7, NAMES[(at + 1) % 4]: 0.3} for at, it in enumerate(NAMES)}
    noise = "0.3,0.1" if kind == "binary" else write("m.json", json.dumps(matrix))
    table, log = pd.DataFrame(rows), write("a.jsonl", rows)
    for basis, options in (
        ("audits", ()),
        ("given rates", ("--audit-label", "no", "--noise", noise)),
    ):
        report = cli.json("compare", "old", "p", log, *options)
        observed, estimated, true = (
            report["metrics"][it]["accuracy"] for it in ("observed", "estimated", "true")
        )
        assert report["basis"] == basis and observed["interval"][1] < true["difference"]
        assert 0 < estimated["interval"][0] < true["difference"] < estimated["interval"][1]
    name, average = ("f1", "binary") if kind == "binary" else ("macro_f1", "macro")
    expected = [
        sk.f1_score(table["true_label"], table[it], average=average) for it in ("old", "said")
    ]
    assert [report["metrics"]["true"][name][it] for it in "ab"] == pytest.approx(expected)
    assert "no saved model, and no field" in cli.refusal("compare", "older", "p", log)


def test_a_saved_model_of_classes_is_compared_with_a_field(cli):
    rows = changed(orders(600), topic=lambda row: row["city"], old=lambda row: "Paris")
    rows[0]["old"] = None
    log = write("a.csv", rows)
    found = cli.replay(log, "--label", "topic", "--test", log, "--save", "model")["metrics"]["test"]
    printed = cli("compare", "old", "model", log, "--json")
    assert "1 events are left out" in printed.err
    accuracy = json.loads(printed.out)["metrics"]["observed"]["accuracy"]
    assert accuracy["a"] == pytest.approx(np.mean([it["city"] == "Paris" for it in rows[1:]]))
    assert accuracy["b"] == pytest.approx(found["accuracy"], abs=0.002)
    assert "unverified" in cli("compare", "model", "old", log).out
    assert "give a matrix" in cli.refusal("compare", "model", "old", log, "--noise", "auto")
