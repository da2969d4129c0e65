"""Classes with the rest of the product: blocks, resuming, workers, saved models and River."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks

import unflip
from tests.classes.logs import CLASSES, animals, long_form, pair_matrix, paired, voted
from tests.logs import changed, lines_of, without, write
from unflip import MultiClassClassifier
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip_records.blocks import Block
from unflip_records.objects import from_objects


def with_words(rows):
    return changed(
        rows, note=lambda row: f"it is {'big' if row['x'] > 1 else 'small'} no {row['id'] % 7}"
    )


def audited(rows):
    return [
        {**row, "audit_label": row["true_label"]} if row["id"] % 9 == 0 else row for row in rows
    ]


JOBS = {
    "injected": (with_words(animals(400)), {"inject": "pair:0.3", "simulate_audits": 0.2}),
    "votes": (audited(voted(animals(400))), {"votes": "votes"}),
    "long": (long_form(voted(animals(150))), {"labeller": "worker"}),
}


class Collected(dict):
    def wants(self, name):
        return name in ("predictions", "inferred")

    def write(self, name, origins, columns):
        self.setdefault(name, []).extend(
            zip(*(it.tolist() for it in columns.values()), strict=True)
        )


def block(rows):
    return Block(from_objects(rows), "log", {}, str, {})


def run(rows, options, size, *, restarts=False):
    settings, outputs = Settings.of(options), Collected()
    job = Job(settings)
    for start in range(0, len(rows), size):
        job.outputs = outputs
        job.process(block(rows[start : start + size]))
        if restarts:
            state, job = copy.deepcopy(job.state()), Job(settings)
            job.restore(state)
    job.outputs = outputs
    job.finish_pass()
    return outputs, job.summary(solve=False)


@pytest.mark.parametrize("name", JOBS)
def test_blocks_and_restarts_change_nothing(name):
    whole = run(*JOBS[name], 1000)
    assert run(*JOBS[name], 7) == whole
    assert run(*JOBS[name], 53, restarts=True) == whole


def test_workers_who_meet_classes_in_other_orders_are_merged():
    rows = audited(voted(animals(1800)))
    settings = Settings.of({"votes": "votes"})
    job = Job(settings)
    job.process(block([{**rows[0], "id": 0, "votes": {"ann": "fox"}}]))  # lays out the columns
    for first in range(0, len(rows), 600):
        parts = [Job(settings) for _ in range(2)]
        for at, part in enumerate(parts):
            part.restore(copy.deepcopy({**job.state(), "ledger": part.ledger.state()}))
            part.first_event = 2 + first + 300 * at
            share = rows[first + 300 * at :][:300]
            part.process(block([{**share[0], "votes": {"ann": CLASSES[at]}}, *share[1:]]))
        job.merge(parts)
    merged, alone = job.summary(solve=False), run(rows, {"votes": "votes"}, 1000)[1]
    assert merged["window"]["events"] == 1801
    assert merged["audits"]["used"] == 200
    for kind in "true", "estimated":
        assert merged["metrics"][kind]["macro_f1"] == pytest.approx(
            alone["metrics"][kind]["macro_f1"], abs=0.04
        )
    for name, found in alone["labellers"].items():
        assert merged["labellers"][name]["votes"] == pytest.approx(found["votes"], abs=6)
        assert merged["labellers"][name]["flag"] == found["flag"]
    right = [
        job.model.predict_one(without(row, "label")) == row["label"] for row in animals(200, 5)
    ]
    assert np.mean(right) > 0.92


def test_a_resumed_job_keeps_its_matrix_and_may_drop_it(cli):
    rows, options = paired(animals(600), 0.3), ("--state", "state", "--listen", "off")
    matrix = write("m.json", json.dumps(pair_matrix(0.3)))
    whole = cli.replay(write("log.csv", rows), "--noise", matrix)
    cli("run", write("log.csv", rows[:300]), "--noise", matrix, *options)
    matrix.unlink()
    assert cli.json("run", write("log.csv", rows), *options)["metrics"] == whole["metrics"]
    changed = cli.json("run", "log.csv", *options, "--noise", "auto", "--trees", "off")
    assert (changed["noise"]["source"], changed["forest"]) == ("estimated", None)
    assert changed["noise"]["rate"] == pytest.approx(0.3, abs=0.02)


def test_a_saved_model_predicts_explains_and_loads(cli):
    rows = with_words(animals(400))
    summary = cli.replay(
        write("log.csv", rows), "--save", "model", "--test", write("test.csv", rows[:50])
    )
    lines = [
        json.loads(it)
        for it in cli("predict", "model", "test.csv", "--explain", 3).out.splitlines()
    ]
    model = unflip.load("model")
    for row, line in zip(rows[:50], lines, strict=True):
        assert model.predict_proba_one(row) == pytest.approx(line["probabilities"])
        logs = np.log(list(line["probabilities"].values()))
        assert line["score"] == pytest.approx(logs.max() - logs.mean())
    assert np.mean([abs(it["base"]) / it["score"] for it in lines]) < 0.25
    right = [line["prediction"] == row["label"] for row, line in zip(rows, lines, strict=False)]
    assert summary["metrics"]["test"]["accuracy"] == np.mean(right)
    assert "fox" in cli("inspect", "model").out


def test_trees_learn_what_a_line_cannot(cli):
    def label(row):
        return CLASSES[(row["x"] > 0) + (row["y"] > 0) if abs(row["x"]) < 2 else row["y"] < 0]

    log = write(
        "log.csv", [without(it, "true_label") for it in changed(animals(1500), label=label)]
    )
    off, on = (
        cli.replay(log, "--trees", it)["metrics"]["observed"]["accuracy"] for it in ("off", "auto")
    )
    assert on > 0.9 > off + 0.1


def test_simulated_classes_and_crowds_replay(cli):
    cli("simulate", "pair.csv", "--classes", 5, "--inject", "pair:0.3", "--events", 2000)
    assert cli.replay("pair.csv", "--trees", "off", "--noise", "auto")["noise"][
        "rate"
    ] == pytest.approx(0.3, abs=0.04)
    cli("simulate", "crowd.csv", "--labellers", 10, "--events", 2000)
    labellers = cli.replay("crowd.csv", "--votes", "votes", "--trees", "off")["labellers"]
    flags = [labellers[f"w{number}"]["flag"] for number in range(1, 11)]
    assert flags == [None] * 6 + ["guessing"] * 3 + ["inverting"]
    cli("simulate", "long.jsonl", "--labellers", 500, "--events", 10)
    assert len({(it["id"], it["labeller"]) for it in lines_of("long.jsonl")}) == 30


def test_the_classifier_passes_rivers_checks():
    checks.check_estimator(MultiClassClassifier())


def test_many_rows_teach_as_single_ones_do_and_classes_keep_their_type():
    rows = voted(animals(160))
    X = pd.DataFrame(rows)[["x", "y"]]
    votes = [{name: CLASSES.index(it) for name, it in row["votes"].items()} for row in rows]
    one, many = MultiClassClassifier(), MultiClassClassifier()
    for x, y in zip(X.to_dict("records"), votes, strict=True):
        one.predict_one(x)
        one.learn_one(x, y)
    many.learn_many(X, votes)
    pd.testing.assert_frame_equal(one.predict_proba_many(X), many.predict_proba_many(X))
    assert sorted(pickle.loads(pickle.dumps(one)).classes) == [0, 1, 2]
    assert many.predict_many(X).tolist() == [one.predict_one(x) for x in X.to_dict("records")]


def test_a_model_of_the_librarys_is_saved_with_its_classes_and_matrix(tmp_path):
    model = MultiClassClassifier({1: {1: 0.8, 2: 0.2}, 2: {2: 1.0}})
    for row in animals(50):
        model.learn_one({"x": row["x"]}, 1 + (row["x"] > 0))
    unflip.save(model, tmp_path / "model")
    loaded = unflip.load(tmp_path / "model")
    assert loaded.predict_proba_one({"x": 1}) == model.predict_proba_one({"x": 1})
    assert loaded.noise_matrix[1] == pytest.approx({1: 0.8, 2: 0.2})


def test_a_bad_call_changes_nothing_and_no_weight_teaches_nothing():
    model = MultiClassClassifier()
    for row in animals(20):
        model.learn_one({"x": row["x"]}, row["label"])
    before = model.predict_proba_one({"x": 1.0})
    for x, y in ({"x": float("inf")}, "owl"), ({"x": 1}, None), ({"x": 1}, ["owl"]):
        with pytest.raises(ValueError, match=r"finite|no label|one word"):
            model.learn_one(x, y)
    model.learn_one({"x": 9.0}, {"ann": "dog"}, w=0)
    assert model.predict_proba_one({"x": 1.0}) == before
    assert (sorted(model.class_names.names), model.labellers) == (CLASSES, {})
