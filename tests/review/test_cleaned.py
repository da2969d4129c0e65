"""The cleaned data set, and verified labels in it."""

import json
import random

import pandas as pd
import pytest

from tests.logs import delayed, lines_of, write
from tests.review.kinds import OPTIONS, blind, tickets
from tests.review.logs import read_queue
from unflip import Engine

ADDED = ["cleaned_label", "confidence", "origin"]


def audits(rows):
    return [{"id": row["id"], "audit_label": row["true_label"]} for row in rows[::6]]


def as_set(label):
    return set(label) if isinstance(label, list) else label


@pytest.mark.parametrize("kind", OPTIONS)
def test_verified_labels_stand_and_mend_others(cli, kind):
    rows = tickets(kind)
    log = write("log.jsonl", blind(rows)), write("audits.jsonl", audits(rows)), *OPTIONS[kind]
    summary = cli.replay(*log, "--cleaned", "clean.jsonl")
    assert summary == cli.replay(*log)
    cleaned = lines_of("clean.jsonl")
    assert [{name: it[name] for name in it if name not in ADDED} for it in cleaned] == blind(rows)
    wrong = {"label": 0, "cleaned_label": 0}
    for at, (row, found) in enumerate(zip(rows, cleaned, strict=True)):
        label, true = as_set(found["cleaned_label"]), as_set(row["true_label"])
        if at % 6 == 0:
            assert (label, found["confidence"], found["origin"]) == (true, 1, "verified")
            continue
        assert found["origin"] == ("given" if label == as_set(row["label"]) else "inferred")
        assert 0 < found["confidence"] <= 1
        wrong = {name: n + (as_set(found[name]) != true) for name, n in wrong.items()}
    assert wrong["cleaned_label"] <= wrong["label"] * (1 if kind == "tags" else 0.7)


def test_a_table_keeps_its_columns_spelling_and_order(cli):
    rows = [
        {"origin": "web", "price": f"{n}.50", "code": f"{n:04}", **row}
        for n, row in enumerate(blind(tickets("classes", 200), "id"))
    ]
    job = "replay", write("log.csv", rows), *OPTIONS["classes"], "--shuffle", "--cleaned"
    for name in "clean.csv", "clean.csv", "clean.parquet":
        cli(*job, name)
    cleaned = read_queue("clean.csv")
    assert list(cleaned[0]) == ["input_origin", "price", "code", "text", "label", *ADDED]
    assert [list(it.values())[:5] for it in cleaned] == [list(it.values()) for it in rows]
    frame = pd.read_parquet("clean.parquet")
    assert list(frame["cleaned_label"]) == [it["cleaned_label"] for it in cleaned]
    assert frame["price"][3] == 3.5
    assert "--cleaned cannot go with --workers" in cli.refusal(
        *job[:-2], job[-1], "c", "--workers", 2
    )


def test_late_labels_reach_their_events(cli):
    rows = [row | {"id": n} for n, row in enumerate(blind(tickets("binary", 300)), 1)]
    cli.replay(write("log.jsonl", delayed(rows, 20)), *OPTIONS["binary"], "--cleaned", "c.jsonl")
    cleaned = lines_of("c.jsonl")
    assert [it["id"] for it in cleaned] == [row["id"] for row in rows]
    given = [
        (it["cleaned_label"], row["label"])
        for it, row in zip(cleaned, rows, strict=True)
        if it["origin"] == "given"
    ]
    assert len(given) > 250
    assert all(found == label for found, label in given)


@pytest.mark.parametrize("command", [["replay"], ["run", "--state", "state", "--listen", "off"]])
def test_inferred_labels_give_way_to_late_audits(cli, command):
    rows = tickets("classes", 400)
    log = write("log.jsonl", blind(rows) + audits(rows))
    cli(*command, log, *OPTIONS["classes"], "--inferred", "inferred.csv")
    written = read_queue("inferred.csv")
    assert len(written) == len(rows) + len(audits(rows)) * (command[0] == "run")
    last = {row["id"]: row["label"] for row in written}
    assert all(last[it["id"]] == it["audit_label"] for it in audits(rows))


def test_the_engine_gives_the_commands_labels_as_a_frame(cli):
    rows = tickets("classes", 600)
    log = write("log.jsonl", blind(rows) + audits(rows))
    cli.replay(log, *OPTIONS["classes"], "--cleaned", "clean.jsonl")
    engine, frame = Engine(task="multiclass", cleaned=True), pd.DataFrame(blind(rows))
    for part in frame[:250], frame[250:], audits(rows):
        engine.process(part)
    before = json.dumps(engine.summary())
    assert engine.cleaned().to_dict("records") == lines_of("clean.jsonl")
    assert json.dumps(engine.summary()) == before
    with pytest.raises(ValueError, match="cleaned=True"):
        Engine().cleaned()


def confused(count, seed, *, by_word=True):
    """Six queues of six words each. One word of each is taken for the next queue's, or any is."""
    chance, rows = random.Random(seed), []
    for number in range(count):
        queue, word = chance.randrange(6), chance.randrange(6)
        is_wrong = word == 0 if by_word else chance.random() < 1 / 6
        text = " ".join(
            [f"q{queue}w{word}", *(f"filler{it}" for it in chance.sample(range(20), 6))]
        )
        seen, true = f"Queue{(queue + is_wrong) % 6}", f"Queue{queue}"
        rows.append({"id": number, "text": text, "label": seen, "true_label": true})
    return rows


@pytest.mark.parametrize("by_word", [True, False])
def test_patterns_in_the_audits_mend_the_errors_that_the_model_has_learned(cli, by_word):
    rows = confused(4000, 0, by_word=by_word)
    answers = [{"id": it["id"], "audit_label": it["true_label"].upper()} for it in rows[::10]]
    log = write("log.jsonl", blind(rows) + answers)
    said = cli("replay", log, "--cleaned", "clean.jsonl").err
    cleaned = [it["cleaned_label"] for it in lines_of("clean.jsonl")]
    assert sum(it != row["true_label"] for it, row in zip(cleaned, rows, strict=True)) < 60
    assert ("audits. The cleaned labels follow that" in said) == by_word


def test_a_refusal_is_named_and_is_no_class_of_the_true_figures(cli):
    rows = confused(4000, 1, by_word=False)
    for row in rows[::39]:
        row["label"] = "I'm sorry, I can't determine that"
    rows[5]["label"] = "Topic: Queue1"
    summary = cli.replay(write("log.jsonl", rows), "--simulate-audits", 0.15)
    assert {"label_is_refusal", "label_has_prefix"} <= set(summary["warning_codes"])
    for metric in "balanced_accuracy", "macro_f1":
        low, high = summary["intervals"][metric]
        assert low <= summary["metrics"]["true"][metric] <= high
