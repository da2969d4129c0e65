"""`unflip.Engine` gives a Python caller what a replay gives."""

import json
import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import linear_model, naive_bayes, preprocessing

import unflip
from tests.logs import changed, delayed, event, label, lines_of, orders, tagged, without, write
from tests.promises.jobs import numbers
from unflip import AutoClassifier, Engine

ROWS = orders(400)
JOBS = {
    "binary": (ROWS, {"inject": "0.3,0.1"}),
    "late": (delayed(ROWS[:200], 15), {"utility": "am"}),
    "delayed": (ROWS, {"delay": 20, "flag_share": 0.2}),
    "tags": (tagged(200), {}),
    "classes": (changed(ROWS, label=lambda row: row["city"]), {"ignore": "note"}),
}


def placeless(summary):
    """Only a file's records have a line."""
    suspects = [without(row, "source", "line", "row") for row in summary["suspects"]]
    return {**summary, "suspects": suspects}


@pytest.mark.parametrize("size", [1, 37, 1000])
@pytest.mark.parametrize("name", JOBS)
def test_slices_of_any_size_give_the_command_lines_summary(cli, name, size):
    rows, options = JOBS[name]
    flags = [part for key, it in options.items() for part in (f"--{key.replace('_', '-')}", it)]
    expected = cli.replay(write("a.jsonl", rows), *flags, "--predictions", "p.jsonl")
    engine = Engine(**options)
    found = [
        row for at in range(0, len(rows), size) for row in engine.process(rows[at : at + size])
    ]
    assert placeless(engine.summary()) == placeless(expected)
    assert found[20:] == lines_of("p.jsonl")[20:]  # the first labels show the task and its words


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_frame_is_answered_in_kind(frame):
    expected, found = Engine().process(ROWS), Engine().process(frame(ROWS))
    assert type(found) is type(frame(ROWS))
    assert list(map(float, found["probability"])) == [row["probability"] for row in expected]


def test_a_rejected_row_is_reported_and_the_others_keep_their_index():
    frame = pd.DataFrame(ROWS[:50], index=range(100, 150))
    frame.loc[103, "price"] = np.inf
    engine = Engine()
    assert list(engine.process(frame).index) == [n for n in range(100, 150) if n != 103]
    [reject] = engine.outputs("rejects")
    assert (reject["id"], reject["row"], reject["reason"]) == (4, 4, "not_finite")


def test_labels_can_follow_in_a_frame_of_their_own():
    engine = Engine()
    assert len(engine.process(pd.DataFrame(map(event, ROWS)))) == len(ROWS)
    assert len(engine.process(pd.DataFrame(map(label, ROWS)))) == 0
    assert engine.summary()["late_labels"]["joined"] == engine.summary()["learned"] == len(ROWS)


def test_a_saved_engine_goes_on_as_if_it_had_not_stopped(cli):
    rows, whole, first = delayed(ROWS, 30), Engine(), Engine()
    expected = whole.process(rows)
    found = first.process(rows[:300])
    first.save("model")
    second = Engine.open("model")
    assert found + second.process(rows[300:]) == expected
    assert second.summary() == whole.summary()
    assert cli.json("inspect", "model")["events"] == 300


def test_asking_for_a_summary_or_a_prediction_changes_nothing():
    rows, asked, left = tagged(150), Engine(delay=5), Engine(delay=5)
    asked.process(rows[:70]), left.process(rows[:70])
    asked.summary(), asked.predict(rows)
    assert asked.process(rows[70:]) == left.process(rows[70:])


def test_it_speaks_of_arguments_and_leaves_logging_alone():
    logger = logging.getLogger("unflip")
    before = logger.level, list(logger.handlers), logger.disabled, list(logging.root.handlers)
    with pytest.raises(ValueError, match="Name the label with `label`"):
        Engine(label="clicked").process(pd.DataFrame(numbers(5)))
    with pytest.raises(ValueError, match="`learner` atuo: choose auto"):
        Engine(learner="atuo")
    with pytest.raises(ValueError, match="`window` 3: give at least 10"):
        Engine(window=3)
    with pytest.raises(TypeError, match="Is it 'noise'"):
        Engine(nois=(0.1, 0.1))
    engine = Engine()
    engine.process(ROWS)
    assert "400 read" in repr(engine)
    assert before == (logger.level, logger.handlers, logger.disabled, logging.root.handlers)


@pytest.mark.parametrize(
    "model",
    [preprocessing.StandardScaler() | linear_model.LogisticRegression(), naive_bayes.GaussianNB()],
)
def test_any_river_classifier_is_watched_and_cannot_be_saved(model, tmp_path):
    rows, alone, expected = numbers(300), model.clone(), []
    for row in rows:
        expected.append(alone.predict_proba_one(event(row)).get(True, 0.0))
        alone.learn_one(event(row), bool(row["label"]))
    engine = Engine(model.clone(), noise=(0.1, 0.1))
    assert [row["probability"] for row in engine.process(rows)][1:] == pytest.approx(expected[1:])
    assert engine.summary()["learner"] == "outside"
    assert engine.summary()["metrics"]["estimated"]["accuracy"] > 0.9
    with pytest.raises(ValueError, match="cannot be saved as data"):
        engine.save(tmp_path / "model")


def test_a_river_classifier_gets_each_late_label_with_its_own_event():
    engine = Engine(linear_model.LogisticRegression())
    rows = [{"id": number, **row} for number, row in enumerate(numbers(600), 1)]
    engine.process(delayed(rows, 20))
    assert engine.summary()["metrics"]["observed"]["accuracy"] > 0.8
    assert set(engine.model.weights) == set("abcd")


def test_a_text_that_was_blanked_in_a_frame_is_missing():
    frame, engine = pd.DataFrame({"x": range(40), "label": ["yes", "no"] * 20}), Engine()
    frame.loc[10:, "label"] = None  # which leaves the old text in Arrow's buffer
    engine.process(frame)
    assert engine.summary()["learned"] == 10


def test_unflips_own_classifier_is_the_one_that_learns(tmp_path):
    engine = Engine(model := AutoClassifier(utility="am"))
    assert engine.process(ROWS) == Engine(utility="am").process(ROWS)
    engine.save(tmp_path / "model")
    assert model.decision_one(ROWS[0]) == unflip.load(tmp_path / "model").decision_one(ROWS[0]) != 0
    json.dumps(engine.summary(), allow_nan=False)


def test_a_category_that_hardly_varies_is_not_among_the_strongest_features():
    random = np.random.default_rng(0)
    x, shop = random.normal(size=5000), np.where(random.random(5000) < 0.999, "main", "other")
    engine = Engine(trees="off")
    engine.process(
        pd.DataFrame({"x": x, "shop": shop, "label": x + random.normal(size=5000) > 2.5})
    )
    strongest = engine.summary()["features"]["strongest"]
    assert strongest[0]["feature"] == "x" and strongest[0]["importance"] > 0.9
