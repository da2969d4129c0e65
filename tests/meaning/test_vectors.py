"""Lists of numbers as vectors: how they are read, and what their expert makes of them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.linear_model import LogisticRegression

import unflip
from tests.logs import changed, delayed, lines_of, write
from tests.meaning.logs import KINDS, points
from tests.processes import assert_same_state
from unflip import AutoClassifier, Engine, MultiClassClassifier
from unflip.features.encoder import Encoder
from unflip_records.objects import from_objects
from unflip_records.records import concatenate, unfolded
from unflip_records.tables import from_table


def as_table(rows, items=pa.float32()):  # noqa: B008
    table = pa.Table.from_pylist(rows)
    return table.set_column(table.column_names.index("v"), "v", table["v"].cast(pa.list_(items)))


def encoded(*values, **options):
    encoder, records = Encoder(reads_vectors=True, **options), from_objects(values)
    return encoder.encode(encoder.unpack(records), learn=True), records.problems


def hits(rows, **options):
    predictions = Engine(**options).process(rows)
    return np.array(
        [it["prediction"] == row["label"] for it, row in zip(predictions, rows, strict=True)]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_predictions(cli, kind):
    rows = points(400, kind)
    write("a.jsonl", rows)
    printed = changed(rows, v=lambda row: row["v"] and json.dumps(row["v"]))
    pd.DataFrame(printed).to_csv("a.csv", index=False)
    parquet.write_table(as_table(rows), "a.parquet", row_group_size=130)
    parquet.write_table(as_table(rows, pa.float64()), "b.parquet")
    found = []
    for name in "a.jsonl", "a.csv", "a.parquet", "b.parquet":
        summary = cli.replay(name, "--predictions", f"{name}.jsonl")
        assert summary["rejected"] == 0
        found.append(lines_of(f"{name}.jsonl"))
    assert all(it == found[0] for it in found)
    if kind != "multilabel":
        assert summary["fields"]["v[]"] == {"read_as": "vector"}
        assert summary["features"]["slots"] == 2
        assert summary["features"]["strongest"][0]["feature"] == "v[]"


def test_a_table_makes_no_cell_for_each_number_until_they_are_needed():
    rows = [{"v": row["v"], "age": row["age"]} for row in points(120)]
    records = from_table(as_table(rows).to_batches()[0])
    assert len(records.cells.number) < 2 * len(rows)
    shorter = [{"v": [0.5] * 20}]
    order = np.random.default_rng(0).permutation(len(rows))
    joined = concatenate([records.take(order), from_table(as_table(shorter).to_batches()[0])])
    numbers = unfolded(joined, joined.matrices).cells.number[joined.cells_of([1])]
    assert numbers.tolist() == [it for at in order for it in rows[at]["v"] or []] + [0.5] * 20


def test_the_first_value_decides_what_is_a_vector():
    first = {"short": [0.5] * 15, "ids": list(range(40)), "a": [0.5] * 16, "b": []}
    later = {"short": [0.5] * 30, "ids": [0.5] * 40, "A": [2] * 16, "b": [0.25] * 20}
    batch, problems = encoded(first, later, {"b": [None] * 20})
    assert not problems
    assert batch.vectors.tolist() == [[0.5] * 16 + [0] * 20, [2] * 16 + [0.25] * 20, [0] * 36]
    assert np.diff(batch.starts).tolist() == [15 + 40 + 1, 30 + 40 + 2, 0]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ([0.5] * 15, "cell_count"),
        ([0.5] * 17, "cell_count"),
        ([0.5] * 15 + [None], "not_finite"),
        ([0.5] * 15 + ["word"], "not_finite"),
        ([0.5] * 15 + [1e39], "not_finite"),
    ],
)
def test_a_list_that_is_no_such_vector_is_rejected_and_changes_nothing(value, reason):
    problems = encoded({"v": [0.5] * 16}, {"v": value}, {"v": [1.5] * 16})[1]
    assert {row: it.reason for row, it in problems.items()} == {1: reason}
    model = AutoClassifier()
    model.learn_one({"v": [0.5] * 16}, True)
    with pytest.raises(ValueError, match="v has"):
        model.learn_one({"v": value, "w": [0.5] * 16}, True)
    assert model.encoder.vectors.width == 16


def test_lists_stay_numbers_where_asked_and_for_learners_without_the_expert(cli):
    rows = points(60, "binary")
    parquet.write_table(as_table(rows), "a.parquet")
    for options in ("--numeric", "v"), ("--learner", "unbiased"):
        assert cli.replay("a.parquet", *options)["features"]["slots"] == 33
    assert cli.replay("a.parquet", "--ignore", "v")["features"]["slots"] == 1


def test_a_stored_model_keeps_reading_lists_by_place(tmp_path):
    stored = Path(__file__).parents[1] / "promises/checkpoints/format-2/auto.checkpoint.gz"
    model = unflip.load(write(tmp_path / "model", gzip.decompress(stored.read_bytes())))
    batch = model.encoder.encode_one({"v": [0.5] * 32}, learn=True)
    assert (batch.vector_width, len(batch.slots)) == (0, 32)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_blocks_and_restarts_change_nothing_with_late_labels_and_a_second_vector(kind, tmp_path):
    second = lambda row: [row["age"]] * 16 if row["id"] > 333 else None  # noqa: E731
    rows = delayed(changed(points(700, kind, width=520), w=second), 40)
    whole, cut = Engine(task=kind), Engine(task=kind)
    expected, found = whole.process(rows), []
    for start in range(0, len(rows), 197):
        found += cut.process(rows[start : start + 1]) + cut.process(rows[start + 1 : start + 197])
        cut.save(tmp_path / "model")
        cut = Engine.open(tmp_path / "model")
    assert found == expected
    assert_same_state(cut.model.learner.state(), whole.model.learner.state())


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_it_keeps_up_with_a_refitted_regression_whatever_the_units(kind):
    rows = [row for row in points(2000, kind, width=96) if row["v"]]
    X, y = np.array([row["v"] for row in rows]), [row["label"] for row in rows]
    best = LogisticRegression(C=0.05).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    units = np.geomspace(1e-3, 1e3, 96)
    rows = changed(rows, v=lambda row: ((np.array(row["v"]) + 50) * units).tolist())
    rows[0]["v"] = rows[500]["v"] = [1e30] * 95 + [0.5]
    assert hits(rows)[1000:].mean() > best - 0.02


def test_a_vector_of_noise_does_not_drown_a_field():
    chance = np.random.default_rng(0)
    rows = [{"x": x, "label": int(x > 0)} for x in chance.normal(size=600).tolist()]
    noisy = changed(rows, v=lambda _: chance.normal(size=384).tolist())
    assert hits(noisy).mean() > hits(rows).mean() - 0.03 > hits(noisy, numeric="v").mean()


def test_it_follows_a_change_of_concept():
    rows = [row for row in points(6000) if row["v"]]
    moved = {"cards": "loans", "loans": "fees", "fees": "cards"}
    rows[4000:] = changed(rows[4000:], label=lambda row: moved[row["label"]])
    right = hits(rows)
    assert right[4800:].mean() > right[3000:4000].mean() - 0.04


@pytest.mark.parametrize("estimator", [AutoClassifier, MultiClassClassifier])
def test_a_vector_is_one_reason(estimator):
    kind = "binary" if estimator is AutoClassifier else "multiclass"
    frame, model = pd.DataFrame(points(500, kind)), estimator()
    frame["w"] = list(np.random.default_rng(1).normal(size=(len(frame), 16)))
    model.learn_many(frame[["age", "v", "w"]], frame["label"])
    events = frame[["age", "v", "w"]][:40].to_dict("records")
    found = [model.explain_one(x, 5) for x in events]
    assert {it["feature"] for why in found for it in why["reasons"]} == {"age", "v[]", "w[]"}
    assert np.mean([why["reasons"][0]["field"] == "v[]" for why in found]) > 0.8
    for x, why in zip(events, found, strict=True):
        if kind == "binary":
            score = model.decision_one(x)
        else:
            logs = np.log(list(model.predict_proba_one(x).values()))
            score = logs.max() - logs.mean()
        assert why["base"] + sum(it["contribution"] for it in why["reasons"]) == pytest.approx(
            score
        )
    assert np.std([why["base"] for why in found]) < 0.3 * np.std([why["score"] for why in found])


def test_reviewers_see_one_field_and_the_cleaned_data_keeps_the_numbers(cli):
    rows = points(300, "binary")
    parquet.write_table(as_table(rows), "a.parquet")
    for log in "a.parquet", write("a.jsonl", rows):
        outputs = "--audit-queue", f"{log}-q.jsonl", "--cleaned", f"{log}-c.jsonl"
        cli.replay(log, "--audit-count", 20, *outputs)
        shown = {it["id"]: it["record"].get("v") for it in lines_of(outputs[1])}
        assert shown == {at: rows[at - 1]["v"] and "[32 numbers]" for at in shown} != {}
        assert [it.get("v") for it in lines_of(outputs[3])] == [row["v"] for row in rows]
