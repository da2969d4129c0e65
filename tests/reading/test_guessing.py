"""Values decide how a field is read, and a field in doubt is read both ways."""

import pickle
import random
import unicodedata
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.logs import changed, write
from unflip import AutoClassifier
from unflip.checkpoint.format_1.features import upgrade
from unflip.features.encoder import Encoder
from unflip.schema import Roles
from unflip_records.objects import from_objects

GUESS = Roles(guess=True)
START = datetime(2024, 1, 1, tzinfo=UTC)


def features(encoder, events, learn=True):
    """Each event's features by name."""
    batch = encoder.encode(from_objects(events), learn=learn)
    rows = []
    for row in map(batch.between, range(batch.rows), range(1, batch.rows + 1)):
        pairs = [*enumerate(row.dense[0]), *zip(row.slots, row.values, strict=True)]
        rows.append({encoder.name(slot): value for slot, value in pairs if value == value})
    return rows


def accuracy(summary):
    return summary["metrics"]["observed"]["accuracy"]


@pytest.mark.parametrize(
    ("name", "mean", "spread", "digits", "read_as"),
    [
        ("lines_of_code", 10_000, 3000, 0, "number"),
        ("revenue_per_day", 30_000, 3000, 2, "number"),
        ("pressure_at_inlet", 40_000, 5, 0, "number"),
        ("lifetime_value", 2e7, 3e5, 0, "number"),
        ("uptime", 1.5e9, 3e8, 0, "number"),
        ("index", 50, 2, 1, "number"),
    ],
)
def test_a_name_does_not_overrule_the_values(cli, name, mean, spread, digits, read_as):
    scores = np.random.default_rng(0).normal(size=(2000, 2))
    scores[0] = 0
    rows = [(round(mean + spread * a, digits), b, int(a + b / 2 > 0)) for a, b in scores.tolist()]
    named, plain = (
        cli.replay(write("a.csv", [{it: a, "x": b, "label": y} for a, b, y in rows]))
        for it in (name, "a")
    )
    assert named["fields"][name]["read_as"] == read_as
    assert accuracy(named) > accuracy(plain) - 0.015


def test_codes_are_learned_as_categories(cli):
    chance = random.Random(0)
    labels = {chance.randrange(10_000, 99_999): n % 2 for n in range(20)}
    rows = [{"zip": it, "label": labels[it]} for it in chance.choices(list(labels), k=2000)]
    summary = cli.replay(write("a.csv", rows))
    assert summary["fields"]["zip"] == {"read_as": "category", "also": "number"}
    assert accuracy(summary) > 0.95


@pytest.mark.parametrize(
    "written",
    [
        datetime.isoformat,
        lambda time: time.strftime("%d %b %Y %H:%M"),
        lambda time: int(time.timestamp() * 1000),
        lambda time: (time - datetime(1899, 12, 30, tzinfo=UTC)) / timedelta(days=1),
    ],
)
def test_a_time_gives_its_calendar_however_it_is_written(written):
    times = [START + timedelta(hours=37 * n + 1) for n in range(300)]
    assert features(Encoder(GUESS), [{"created": written(time)} for time in times]) == [
        {
            "created@hour": (time.hour - 12) / 64,
            f"created@hour={time.hour}": 0.35,
            f"created@time={['night', 'morning', 'afternoon', 'evening'][time.hour // 6]}": 0.35,
            "created@day": (time.day - 16) / 64,
            "created@weekday": time.weekday() / 64,
            f"created@weekday={time:%a}": 0.35,
            f"created@month={time.month}": 0.35,
        }
        for time in times
    ]


def test_dates_clocks_and_words_in_a_field_of_times():
    values = ["01/02/2024", "13/02/2024", "01/02/2024", "never", "09:30"]
    found = [" ".join(row) for row in features(Encoder(), [{"t": it} for it in values])]
    assert found == [
        "t@day t@weekday t@weekday=Tue t@month=1",
        "t@day t@weekday t@weekday=Tue t@month=2",
        "t@day t@weekday t@weekday=Thu t@month=2",
        "t=never",
        "t@hour t@hour=9 t@time=morning",
    ]
    assert features(Encoder(GUESS), [{"date": 20240229}])[0]["date@weekday=Thu"] == 0.35
    assert features(Encoder(), [{"ratio": "16:9"}]) == [{"ratio=16:9": 1}]


def test_event_time_gives_the_hour_and_other_roles_give_nothing():
    roles = Roles(time=("t",), score=("p",), weight=("w",), votes=("v",), guess=True)
    found = features(Encoder(roles), [{"t": 30_000, "p": 0.5, "w": 2, "v": {"ann": "cat"}}])[0]
    assert "t@hour=8" in found
    assert all(name.startswith("t@") for name in found)


def test_the_hour_is_learned(cli):
    times = [START + timedelta(minutes=97 * n) for n in range(2000)]
    rows = [
        {"t": int(time.timestamp()), "label": int(time.hour in (1, 2, 9, 22))} for time in times
    ]
    assert cli.replay(write("a.csv", rows))["window"]["metrics"]["observed"]["accuracy"] > 0.95


def test_a_timestamp_that_says_nothing_costs_little(cli):
    scores = np.random.default_rng(0).normal(size=(1000, 2)).tolist()
    rows = [
        {"t": f"{START + timedelta(hours=7 * n)}", "a": a, "b": b, "label": int(a + b > 0)}
        for n, (a, b) in enumerate(scores)
    ]
    log = write("a.csv", rows)
    assert accuracy(cli.replay(log)) > accuracy(cli.replay(log, "--ignore", "t")) - 0.01


def test_a_short_list_of_phrases_is_a_category_too(cli):
    phrases = ["from Rome to Oslo", "from Oslo to Rome"]
    rows = [{"trip": phrases[y], "label": y} for y in random.Random(0).choices([0, 1], k=500)]
    summary = cli.replay(write("a.csv", rows))
    assert summary["fields"]["trip"] == {"read_as": "text", "also": "category"}
    assert accuracy(summary) > 0.95
    free = changed(rows, trip=lambda row: f"note number {random.random()}")
    assert not any("=" in name for row in features(Encoder(), free) for name in row)


@pytest.mark.parametrize(
    "value", ["crème", "Tiếng Việt", "한국어 문장 입니다", "ガギグ", "ёж и йод"]
)
def test_both_unicode_forms_are_one_value_but_in_format_1(value):
    events = [{"a": unicodedata.normalize(form, value), "b": "é"} for form in ("NFD", "NFC")]
    encoder = Encoder(Roles(text=("a",) if " " in value else ()))
    first, second = features(encoder, events)
    assert first == second
    state = encoder.state()
    upgrade({"encoder": state, "learner": {"scaler": None}})
    encoder.restore(state)
    assert [row == first for row in features(encoder, events, learn=False)] == [False, True]


def test_declared_categories_are_obeyed_by_dicts_and_frames():
    shapes = np.random.default_rng(0).integers(1, 5, 300)
    X, y = pd.DataFrame({"shape": shapes, "x": shapes % 3 * 0.5}), shapes % 2 == 0
    typed, named, one_by_one = (
        AutoClassifier(),
        *(AutoClassifier(categorical=["shape"]) for _ in "ab"),
    )
    typed.learn_many(X.astype({"shape": "category"}), y)
    named.learn_many(X, y)
    for x, label in zip(X.to_dict("records"), y, strict=True):
        one_by_one.learn_one(x, label)
    assert (named.predict_many(X) == y).all()
    for model in typed, one_by_one:
        assert model.decision_many(X).tolist() == pytest.approx(named.decision_many(X).tolist())


def test_a_stored_field_can_be_ignored_and_taken_up_again():
    event = {"a": 1.5, "b": "x", "zip": 7, "c": 2.5, "y": 1}
    encoder = Encoder(Roles(label=("y",), ignore=("c",), guess=True))
    features(encoder, [event] * 2)
    for ignore, names in (("a", "b", "zip"), {"c"}), ((), {"a", "b=x", "zip", "zip=7", "c"}):
        state, encoder = encoder.state(), Encoder(Roles(label=("y",), ignore=ignore, guess=True))
        encoder.restore(state)
        assert features(encoder, [event])[0].keys() == names
        assert np.isnan(encoder.encode_one(event, learn=False).dense).all() == bool(ignore)
    assert [*map(encoder.name, range(5))] == ["a", "zip", "b=x", "zip=7", "c"]


def test_a_stored_feature_that_becomes_the_label_is_left_out():
    first, second = (Encoder(Roles(label=(it,), guess=True)) for it in "ab")
    features(first, [{"a": 1, "b": 0}])
    second.restore(first.state())
    assert features(second, [{"a": 1, "b": 0}]) == [{"a": 1}]


def test_neither_blocks_nor_restarts_change_a_reading():
    chance = random.Random(0)
    events = [
        {
            "day": chance.gauss(30_000, 2500),
            "ts": 1.7e9 + 1000 * n + chance.randrange(9000),
            "seen": f"{chance.randrange(1, 15)}/{chance.randrange(1, 13)}/2024 {n % 2}:00",
            "code": chance.randrange(30) + (n == 150) / 2,
            "shop_id": chance.randrange(40),
            "note": " ".join(chance.choices(["né", "ne\u0301", "b"], k=chance.randrange(1, 5))),
        }
        for n in range(200)
    ]
    encoder, found = Encoder(GUESS), []
    for first in range(0, 200, 7):
        encoder = pickle.loads(pickle.dumps(encoder))
        found += features(encoder, events[first : first + 7])
    whole = Encoder(GUESS)
    assert found == features(whole, events)
    np.testing.assert_equal(encoder.state(), whole.state())
