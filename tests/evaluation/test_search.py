"""Weak segments, shifts and causes, against what was planted."""

import logging

import numpy as np
import pandas as pd
import pytest

import unflip
from tests.evaluation.streams import evaluator, every_kind, stream
from tests.logs import write
from unflip import Engine
from unflip.batches import Observation
from unflip.engine.scoring import predict_events
from unflip.features.encoder import Encoder
from unflip.report.findings import verdict_on_log
from unflip.serve.contents import without_contents


def fields(rows, random, count=50):
    numbers = {f"n{at}": random.normal(size=rows) for at in range(count // 2)}
    words = np.array([f"v{at}" for at in range(10)])
    return pd.DataFrame(
        numbers | {f"c{at}": random.choice(words, rows) for at in range(count // 2)}
    )


def mislabelled(events, chance, random):
    true = events.true
    if events.kind == "binary":
        return events._replace(seen=np.where(random.random(len(true)) < chance, -true, true))
    if events.kind == "tags":
        is_wrong = random.random(len(true)) < chance
        return events._replace(seen=true ^ (is_wrong[:, None] & (random.random(true.shape) < 0.5)))
    shape = events.seen.T.shape
    other = (true + random.integers(1, 4, shape)) % 4
    return events._replace(seen=np.where(random.random(shape) < chance, other, true).T)


def looks(events, table, audits=0.0, every=20_000):
    """The weak segments after each so many events."""
    encoder = Encoder()
    judge, features = (
        evaluator(events.kind, encoder=encoder),
        encoder.encode_frame(table, learn=True),
    )
    random = np.random.default_rng(0)
    for rows in np.array_split(np.arange(len(table)), max(len(table) // every, 1)):
        own, flags = events.take(rows), np.ones(len(rows), bool)
        batch = own.batch._replace(features=features.take(rows))
        judge.update(Observation(batch, flags, flags, own.predictions))
        if len(drawn := np.flatnonzero(random.random(len(rows)) < audits)):
            own = own.take(drawn)
            chance = np.full(len(drawn), np.nan)
            judge.audit(batch.take(drawn), own.predictions, own.column(own.true), chance)
        yield judge._search.weak_segments(with_audits=bool(audits))


def planted(kind, seed, factor=4, count=50, base=0.1):
    """One value of c0 in even seeds, and a tenth of n0 in odd ones, has more wrong labels."""
    random = np.random.default_rng([seed, 2])
    table = fields(20_000, random, count)
    inside = (table["n0"] > 1.28 if seed % 2 else table["c0"] == "v3").to_numpy()
    chance = np.where(inside, factor * base, base)
    return mislabelled(stream(kind, 20_000, seed), chance, random), table


@every_kind
def test_a_planted_segment_is_named_once_and_the_labels_are_blamed(kind):
    events, table = planted(kind, 0, count=6)
    table["twin"] = np.where(table["c0"] == "v3", "x", "y")
    [[found]] = looks(events, table, audits=0.1)
    assert (found["field"], found["value"]) in {("c0", "v3"), ("twin", "x")}
    assert found["events"] == (table["c0"] == "v3").sum() and found["at_fault"] == "labels"
    [[band]] = looks(*planted(kind, 1, count=6))
    low = float(band["value"].removesuffix(" or more"))
    assert band["field"] == "n0" and 1 < low < 1.6 and band["at_fault"] is None


def test_a_model_that_is_worse_in_a_segment_is_blamed():
    events, table = planted("binary", 0, factor=1, count=6)
    is_turned = ((table["c0"] == "v3").to_numpy() & (events.events % 3 == 0))[:, None]
    scores = np.where(is_turned, 1 - events.scores, events.scores)
    [[found]] = looks(events._replace(scores=scores, predicted=scores > 0.5), table, audits=0.1)
    assert (found["value"], found["at_fault"]) == ("v3", "model")


def test_nothing_is_named_where_nothing_is_planted_even_in_a_number_that_the_model_follows():
    events, table = planted("binary", 0, factor=1)
    table["telling"] = np.log(events.scores[:, 0] / (1 - events.scores[:, 0]))
    assert not any(looks(events, table, audits=0.1, every=1000))


def test_most_of_a_numbers_range_is_not_named_because_its_ends_are_better():
    random = np.random.default_rng(0)
    table = fields(20_000, random, 4)
    chance = np.where(table["n0"].abs() > 1.5, 0.0, 0.15)
    assert not any(looks(mislabelled(stream("binary", 20_000), chance, random), table))


def test_values_past_the_last_slot_make_no_field_look_missing():
    random, rows = np.random.default_rng(0), 60_000
    names = np.char.add("v", random.integers(10**9, size=(6, rows)).astype(str))
    table = pd.DataFrame(names.T, columns=list("abcdef")).assign(p=0.7, label=1)
    summary = summary_of(table, score="p", categorical=list("abcdef"))
    assert summary["features"]["shared"] and summary["shifts"] == []


def test_a_sample_of_a_long_stream_finds_the_same_in_any_blocks():
    random = np.random.default_rng(0)
    table = fields(60_000, random, 4)
    events = mislabelled(stream("binary", 60_000), np.where(table["c0"] == "v3", 0.4, 0.1), random)
    *_, whole = looks(events, table, every=60_000)
    *_, pieces = looks(events, table, every=7000)
    assert whole == pieces and whole[0]["events"] == pytest.approx(6000, rel=0.1)


def payments(rows, seed=0):
    random = np.random.default_rng(seed)
    x, size = random.normal(size=(2, rows))
    return pd.DataFrame(
        {
            "x": x,
            "amount": np.exp(3 + size),
            "idle": random.normal(size=rows),
            "country": random.choice(["de", "fr", "us", "uk", "it"], rows),
            "label": (x + size / 2 + 0.3 * random.normal(size=rows) > 0).astype(int),
        }
    )


def summary_of(table, **options):
    engine = Engine(**options)
    engine.process(table)
    return engine.summary()


def findings(summary):
    return {it.name: it for it in verdict_on_log(summary).findings}


@pytest.mark.parametrize("start", [5_900, 41_900])
def test_changed_fields_are_named_within_5000_events_with_no_labels(start):
    table = payments(start + 5000)
    assert summary_of(table)["shifts"] == []
    table = table.astype({"label": float})
    table.loc[start:, "amount"] *= 100
    table.loc[start:, "idle"] += 3
    table.loc[start:, ["label", "country"]] = None
    summary = summary_of(table)
    found = {it["field"]: it for it in summary["shifts"] if it["field"]}
    kinds = {field: it["kind"] for field, it in found.items()}
    assert kinds == {"amount": "rescaled", "idle": "shifted", "country": "missing"}
    assert found["amount"]["after"] / found["amount"]["before"] == pytest.approx(100, rel=0.2)
    assert {"missing_field", "rescaled_field", "shifted_field"} <= findings(summary).keys()


def test_a_finding_ends_when_the_field_is_back_and_a_resume_changes_nothing(tmp_path):
    table = payments(16_000)
    table.loc[6000:10_000, "x"] = None
    engine = Engine()
    engine.process(table[:9000])
    assert "missing_field" in findings(engine.summary())
    engine.save(tmp_path / "model")
    engine = Engine.open(tmp_path / "model")
    engine.process(table[9000:])
    resumed, whole = engine.summary(), summary_of(table)
    assert "missing_field" not in findings(resumed)
    assert all(resumed[key] == whole[key] for key in ("shifts", "weak_segments", "drift"))
    cause = resumed["drift"]["alarms"][0]["cause"]
    assert (cause["kind"], cause["field"]) == ("missing", "x")


def test_an_alarm_names_the_segment_whose_labels_went_wrong():
    table, random = payments(26_000), np.random.default_rng(1)
    is_wrong = (table.index >= 20_000) & (table["country"] == "de") & (random.random(26_000) < 0.5)
    summary = summary_of(table.assign(label=table["label"] ^ is_wrong))
    causes = [it["cause"] for it in summary["drift"]["alarms"]]
    assert causes and all(
        it == {"kind": "segment", "field": "country", "value": "de"} for it in causes
    )
    assert "country: de" in findings(summary)["drift"].advice
    assert "'de'" not in str([without_contents(summary)[key] for key in ("drift", "weak_segments")])


def test_an_alarm_names_the_class_whose_labels_went_wrong():
    table, random = payments(16_000), np.random.default_rng(1)
    classes = pd.cut(table["x"] + table["idle"], [-99, -1, 0, 1, 99], labels=list("abcd")).astype(
        str
    )
    is_wrong = (table.index >= 12_000) & (classes == "b") & (random.random(16_000) < 0.45)
    summary = summary_of(table.assign(label=classes.mask(is_wrong, "d")))
    assert summary["drift"]["alarms"][-1]["cause"] == {"kind": "class", "field": None, "value": "b"}


def test_a_loaded_model_says_when_it_misses_a_field_that_it_leans_on(cli, caplog):
    table = payments(3000).assign(vector=lambda it: [[x, -x] for x in it["x"]]).drop(columns="x")
    rows = table.to_dict("records")
    cli("replay", write("log.jsonl", rows), "--save", "model")
    whole, idle, blind = (
        table.drop(columns=it).to_dict("records")[:50] for it in ([], "idle", "vector")
    )
    assert "leans on" not in cli("predict", "model", write("new.jsonl", idle)).err
    assert "50 of 50 events lack vector" in cli("predict", "model", write("new.jsonl", blind)).err
    answer = predict_events(Engine.open("model")._job, [whole[0], idle[0], blind[0]])
    assert answer.missing == [[], [], ["vector[]"]]
    frozen = cli.replay(write("new.jsonl", blind * 50), "--from", "model", "--frozen")
    assert "vector" in findings(frozen)["missing_field"].text

    model, log = unflip.load("model"), logging.getLogger("unflip")
    caplog.clear()
    log.addHandler(caplog.handler)
    try:
        for event in whole[0], idle[0], *blind:
            model.predict_one(event)
    finally:
        log.removeHandler(caplog.handler)
    assert set(caplog.messages) == {"An event lacks vector[], which the model leans on."}


@pytest.mark.parametrize("daily", [1000, 50_000])
def test_the_passing_of_time_is_no_shift(daily):
    random, place = np.random.default_rng(0), np.arange(40_000)
    table = pd.DataFrame({"at": 1.8e9 + place * 86_400 / daily, "x": random.normal(size=40_000)})
    # A cycle that every window holds whole, also where the watch begins to sample.
    engine = Engine(time="at")
    engine.process(
        table.assign(light=np.where(place % 2000 < 800, "day", "night"), label=place % 2)
    )
    assert engine.summary()["shifts"] == []


def test_the_band_that_holds_a_rare_class_is_no_weak_segment():
    random = np.random.default_rng(0)
    for _ in range(4):
        fraud = random.random(30_000) < 0.03
        table = pd.DataFrame({"far": random.normal(2.5 * fraud), "sum": random.normal(1.5 * fraud)})
        engine = Engine(noise=(0.3, 0))
        engine.process(table.assign(label=fraud & (random.random(30_000) < 0.7)))
        assert engine.summary()["weak_segments"] == []


def test_the_day_of_the_models_first_steps_is_no_weak_segment():
    random = np.random.default_rng(0)
    word = random.integers(90, size=2000)
    table = pd.DataFrame({"text": [f"word{it} please" for it in word], "label": word % 6})
    engine = Engine(task="multiclass")
    engine.process(table.assign(created=pd.date_range("2026-03-01", periods=2000, freq="9min")))
    assert engine.summary()["weak_segments"] == []
