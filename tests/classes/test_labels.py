"""Which logs are multi-class, and the forms that their labels take."""

import random

import polars as pl
import pytest

from tests.classes.logs import CLASSES, animals, long_form, voted
from tests.logs import changed, lines_of, orders, without, write

NO_TREES = "--trees", "off"


def test_three_words_just_work(cli):
    summary = cli.replay(write("log.csv", animals()), "--predictions", "out.jsonl")
    first, *_, last = lines_of("out.jsonl")
    assert (summary["task"], sorted(summary["classes"])) == ("multiclass", CLASSES)
    assert summary["metrics"]["true"]["accuracy"] > 0.93
    assert first == {"id": 1, "prediction": None, "probabilities": {}}
    assert last["prediction"] == max(last["probabilities"], key=last["probabilities"].get)
    assert sum(last["probabilities"].values()) == pytest.approx(1)


def test_two_words_that_are_not_yes_and_no_are_classes(cli):
    log = write("log.csv", changed(orders(), label=lambda row: ["ham", "spam"][row["label"]]))
    assert sorted(cli.replay(log)["classes"]) == ["ham", "spam"]
    assert cli.replay(log, "--positive", "spam")["task"] == "binary"


def test_a_binary_log_with_stray_labels_stays_binary(cli):
    log = write(
        "log.csv", changed(orders(), label=lambda row: row["label"] if row["id"] % 10 else 2)
    )
    summary = cli.replay(log)
    assert (summary["task"], summary["rejected"]) == ("binary", 30)
    assert sorted(cli.replay(log, "--task", "multiclass")["classes"]) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (lambda row: row["x"], "continuous"),
        (lambda row: f"order-{row['id']}", "an id"),
        (lambda row: row["id"], "an id"),
    ],
)
def test_a_label_that_is_no_class_is_refused_with_the_cause(cli, label, cause):
    assert cause in cli.refusal("replay", write("log.csv", changed(animals(200), label=label)))


def test_a_thousand_classes_in_turn_are_learned_and_more_are_refused(cli):
    def log(classes):
        rows = [
            {"word": f"w{at % classes}", "label": f"c{at % classes}"} for at in range(2 * classes)
        ]
        return write("log.csv", rows)

    summary = cli.replay(log(1000), "--window", 1000)
    assert len(summary["classes"]) == 1000
    assert summary["window"]["metrics"]["observed"]["accuracy"] > 0.9
    assert "limit is 1,024 classes" in cli.refusal("replay", log(1100))


def test_spellings_of_one_class_are_one_class(cli):
    spellings = {"cat": ["Cat", " cat", "CAT"], "dog": ["7", "7.0"], "fox": ["a"]}
    rows = changed(
        animals(90), label=lambda row: random.Random(row["id"]).choice(spellings[row["label"]])
    )
    summary = cli.replay(write("log.csv", [*rows, {**rows[0], "id": 0, "label": "A"}]))
    assert sorted(name.lower() for name in summary["classes"]) == ["7", "a", "a", "cat"]


def test_a_class_may_appear_mid_stream(cli):
    late = animals(
        600, 1, {"cat": (2.5, 0), "dog": (-1.25, 2.2), "fox": (-1.25, -2.2), "owl": (6, 6)}
    )
    rows = [without(row, "id") for row in animals(600) + late]
    summary = cli.replay(write("log.csv", rows), "--predictions", "out.jsonl")
    first = next(at for at, row in enumerate(rows) if row["label"] == "owl")
    assert ["owl" in it["probabilities"] for it in lines_of("out.jsonl")[first : first + 2]] == [
        False,
        True,
    ]
    assert summary["by_class"]["owl"]["true"]["recall"] > 0.85


def test_true_labels_never_reach_the_model(cli):
    rows = animals(200)
    cli.replay(write("a.csv", rows), "--predictions", "a.jsonl")
    summary = cli.replay(
        write("b.csv", changed(rows, true_label=lambda row: "yak")), "--predictions", "b.jsonl"
    )
    assert lines_of("a.jsonl") == lines_of("b.jsonl")
    assert summary["metrics"]["true"]["accuracy"] == 0
    assert "yak" not in summary["classes"]


def test_every_form_of_votes_gives_the_same_result(cli):
    rows, names = voted(animals(300)), ["ann", "bo", "cy", "di", "ed"]
    columns = [
        {**without(row, "votes"), **{f"by_{it}": row["votes"].get(it, -1) for it in names}}
        for row in rows
    ]
    listed = changed(rows, votes=lambda row: [row["votes"].get(it) for it in names])
    forms = [
        (write("map.jsonl", rows), "--votes", "votes"),
        (write("columns.csv", columns), "--votes", "by_*", "--abstain", -1),
        (write("list.jsonl", listed), "--votes", "votes"),
        (write("long.csv", long_form(rows)), "--labeller", "worker"),
    ]
    results, labellers = [], []
    for form in forms:
        summary = cli.replay(
            *form, *NO_TREES, "--inferred", "inferred.jsonl", "--predictions", "out.jsonl"
        )
        inferred = [without(it, "event") for it in lines_of("inferred.jsonl")]
        results.append((summary["metrics"]["true"], lines_of("out.jsonl"), inferred))
        labellers.append(sorted(summary["labellers"]))
    assert all(result == results[0] for result in results)
    assert len(results[0][2]) == 300
    assert labellers == [names, [f"by_{it}" for it in names], list("01234"), names]


def test_inferred_labels_can_be_a_table(cli):
    log = write("log.jsonl", voted(animals(200)))
    for name in "out.jsonl", "out.csv":
        cli.replay(log, "--votes", "votes", *NO_TREES, "--inferred", name)
    assert pl.read_csv("out.csv").to_dicts() == lines_of("out.jsonl")


def test_scattered_votes_give_one_inferred_label_for_each_event(cli):
    rows = voted(animals(400))
    records = long_form(rows)
    random.Random(0).shuffle(records)
    summary = cli.replay(
        write("log.csv", records), "--labeller", "worker", "--inferred", "out.jsonl"
    )
    inferred = {it["id"]: it["label"] for it in lines_of("out.jsonl")}
    assert len(inferred) == len(lines_of("out.jsonl")) == 400
    assert sum(inferred[row["id"]] == row["true_label"] for row in rows) > 360
    assert sum(it["votes"] for it in summary["labellers"].values()) == 1200


def test_votes_may_come_late_from_a_second_source(cli):
    rows = voted(animals(400))
    events = write("events.csv", [without(row, "votes", "true_label") for row in rows])
    votes = write("votes.jsonl", [without(row, "x", "y") for row in rows])
    summary = cli.replay(events, "--labels", votes, "--votes", "votes", "--inferred", "out.jsonl")
    assert summary["learned"] == len(lines_of("out.jsonl")) == 400
    assert summary["inferred"]["accuracy"] > 0.9


def test_a_malformed_vote_rejects_its_event_alone(cli):
    rows = voted(animals(50))
    rows[20]["votes"] = [{"worker": "ann", "label": "cat"}]
    summary = cli.replay(write("log.jsonl", rows), "--votes", "votes")
    assert (summary["learned"], summary["rejected_by_reason"]["bad_label"]) == (49, 1)


@pytest.mark.parametrize(
    "options",
    [
        ("--noise", "0.2,0.1"),
        ("--inject", "0.2,0.1"),
        ("--utility", "am"),
        ("--unlabelled-as-negative",),
    ],
)
def test_options_for_binary_labels_are_refused_by_name(cli, options):
    assert options[0] in cli.refusal("replay", write("log.csv", animals(60)), *options)
