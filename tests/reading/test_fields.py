"""How fields become features."""

import pickle
import random
import re
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.logs import changed, orders, without, write
from unflip import AutoClassifier, load
from unflip.checkpoint.format_1.features import upgrade
from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, WORD_SLOT
from unflip.features.encoder import Encoder
from unflip.features.vocabulary import CAPACITY
from unflip_records.objects import from_objects

ROWS = orders(1500)


def names(event):
    encoder = Encoder()
    encoder.encode_one(event, learn=True)
    return [encoder.name(slot) for slot in range(len(encoder.keys))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Free MONEY, free money!", ["free", "money"]),
        ("Привет мир, ПРИВЕТ", ["привет", "мир"]),
        ("नमस्ते सुंदर दुनिया", ["नमस्ते", "सुंदर", "दुनिया"]),
        ("免费免费领取", ["免", "费", "免费", "费免", "领", "费领", "取", "领取"]),
        ("so good 👍", ["so", "good", "👍"]),
    ],
)
def test_text_in_any_script_becomes_words(text, words):
    assert names({"t": text}) == [f"t:{word}" for word in words]


def test_every_kind_of_value_has_its_feature():
    event = {
        "n": "3.5",
        "ok": True,
        "geo": {"city": "New York"},
        "tags": ["a", "b"],
        "v": [0.5, 2],
        "gone": None,
    }
    assert names(event) == ["n", "ok", "geo.city=New York", "tags[]=a", "tags[]=b", "v[0]", "v[1]"]


def test_each_field_is_reported_and_ids_are_left_out(cli):
    chance = random.Random(0)
    rows = changed(
        ROWS,
        order_id=lambda row: row["id"] * 7 + 1000 * row["label"],
        token=lambda row: str(uuid.UUID(int=chance.getrandbits(128))),
        shop_id=lambda row: row["id"] % 4,
        when=lambda row: f"2026-01-{row['id'] % 28 + 1:02}T10:00:00Z",
        created_at=lambda row: 1_700_000_000 + row["id"],
        moment=lambda row: 1_700_000_000_000 + 13 * row["id"],
        position=lambda row: row["id"],
        receipt=lambda row: f"r{chance.getrandbits(60):x}",
    )
    summary = cli.replay(write("a.csv", rows))
    kinds = {
        "number": ["price", "score", "member"],
        "category": ["city", "shop_id"],
        "text": ["note"],
        "id": ["id", "order_id", "token", "position", "receipt"],
        "timestamp": ["when", "created_at", "moment"],
        "label": ["label"],
    }
    assert {name: it["read_as"] for name, it in summary["fields"].items()} == {
        name: kind for kind, fields in kinds.items() for name in fields
    }
    assert sum("left out" in warning for warning in summary["warnings"]) == 4
    fields = cli.replay(
        "a.csv", "--numeric", "position", "--categorical", "order_id", "--ignore", "note"
    )["fields"]
    assert [fields[name]["read_as"] for name in ("position", "order_id", "note")] == [
        "number",
        "category",
        "ignored",
    ]


def test_ascii_text_has_the_words_that_it_has_beside_other_letters():
    """The two are split by different loops, of which one looks at 64 bytes at once."""
    chance, encoder = random.Random(0), Encoder()
    encoder.encode_one({"t": "a text of many words, to be read as prose, é"}, learn=True)
    for length in [*range(50, 140), 700]:
        text = "".join(chance.choices("aaaBBBz09Z@[`{/: ", k=length))
        plain, other = (encoder.encode_one({"t": it}, learn=True) for it in (text, text + " é"))
        found = [encoder.name(slot) for slot in plain.slots if encoder.name(slot)[1] == ":"]
        assert found == [f"t:{it}" for it in dict.fromkeys(re.findall("[a-z0-9]+", text.lower()))]
        assert set(other.slots) >= {it for it in plain.slots if encoder.name(it) in found}


def test_a_word_among_numbers_is_pointed_out(cli):
    rows = changed(ROWS, price=lambda row: "ask" if row["id"] % 500 == 0 else row["price"])
    assert "'price' has 3 values that are not numbers" in cli("replay", write("a.csv", rows)).err


def test_hexadecimal_codes_are_categories_even_where_they_look_like_numbers(cli):
    codes = ["a3f9c210", "12e45678", "b7001d2e", "47110815", "0fcc31aa"]
    rows = [{"code": codes[n % 5], "label": n % 5 % 2} for n in range(500)]
    summary = cli.replay(write("a.csv", rows))
    assert (summary["fields"]["code"]["read_as"], summary["rejected"]) == ("category", 0)
    assert summary["window"]["metrics"]["observed"]["accuracy"] > 0.95


def test_a_field_that_first_appears_late_is_learned(cli):
    late = [
        {"x": n % 3, "label": n % 2, **({"late": 100 + n % 2} if n >= 500 else {})}
        for n in range(3000)
    ]
    assert cli.replay(write("a.jsonl", late))["window"]["metrics"]["observed"]["accuracy"] > 0.95


@pytest.mark.parametrize(
    "awkward",
    [
        {"score": lambda row: 1e300 if row["id"] == 700 else row["score"]},
        {"constant": lambda row: 42.5},
        {"score": lambda row: row["score"] * 1e-6, "price": lambda row: row["price"] * 1e6},
    ],
)
def test_awkward_numbers_cost_under_a_point(cli, awkward):
    clean, found = (
        cli.replay(write("a.csv", rows))["metrics"]["observed"]["accuracy"]
        for rows in (ROWS, changed(ROWS, **awkward))
    )
    assert found > clean - 0.01


def test_the_library_reads_strings_as_the_command_does(cli):
    cli("replay", write("a.csv", ROWS), "--save", "model")
    events, labels = [without(row, "id", "label") for row in ROWS], [row["label"] for row in ROWS]
    models = [AutoClassifier() for _ in range(3)]
    for event, label in zip(events, labels, strict=True):
        models[0].learn_one(event, label)
    models[1].learn_many(pd.DataFrame(events), pd.Series(labels))
    models[2].learn_many(pl.DataFrame(events), pl.Series(labels))
    expected = [load("model").decision_one(row) for row in ROWS[:3]]
    for model in models:
        assert [model.decision_one(event) for event in events[:3]] == pytest.approx(
            expected, rel=1e-9
        )


def test_past_the_cap_new_names_share_slots_and_are_counted():
    encoder, block = Encoder(), 50_000
    for first in range(0, 6 * block, block):
        batch = encoder.encode(
            from_objects([{f"n{n}": 1 for n in range(first, first + block)}]), learn=True
        )
    assert (len(encoder.keys), encoder.vocabulary.shared) == (CAPACITY, 6 * block - CAPACITY)
    assert len(np.unique(batch.slots)) == len(batch.slots)
    assert batch.slots.min() >= encoder.width


def separable(count=1000):
    chance = random.Random(0)
    return [{"x": (x := chance.gauss(0, 1)), "label": int(x > 0)} for _ in range(count)]


@pytest.mark.parametrize("rows", [[0], [300, 400]])
def test_a_stray_phrase_does_not_make_numbers_text(cli, rows):
    log = separable()
    for row in rows:
        log[row]["x"] = "not yet measured"
    summary = cli.replay(write("a.csv", log))
    assert summary["fields"]["x"]["read_as"] == "number"
    assert summary["metrics"]["observed"]["accuracy"] > 0.95
    model = AutoClassifier()
    for row in log:
        model.learn_one({"x": row["x"]}, row["label"])
    assert model.predict_proba_one({"x": 2.1})[True] > 0.95


def test_names_that_differ_in_case_are_one_field_unless_they_stand_together(cli):
    log = separable()
    mixed = [{"X" if n % 3 else "x": row["x"], "label": row["label"]} for n, row in enumerate(log)]
    found = cli.replay(write("mixed.jsonl", mixed), "--save", "model")
    assert found["metrics"] == cli.replay(write("a.jsonl", log))["metrics"]
    assert load("model").decision_one({" x": 2}) == load("model").decision_one({"X": 2}) > 1
    assert names({"t": 1, "T": 2}) == ["T", "t"]


@pytest.mark.parametrize("options", [["--shuffle"], ["--shuffle", "--passes", 3]])
def test_row_numbers_and_ids_stay_out_when_a_log_is_shuffled_or_repeated(cli, options):
    log = [
        {"n": n, "order_id": f"o{n}", "x": n * 7 % 5, "label": int(n >= 500)} for n in range(1000)
    ]
    summary = cli.replay(write("a.csv", log), *options)
    assert summary["features"]["slots"] == 1
    assert summary["metrics"]["observed"]["accuracy"] < 0.6


def test_codes_are_categories_and_parts_of_an_id_are_features(cli):
    log = changed(
        separable(100),
        zip=lambda row: 90210,
        branch=lambda row: "007",
        **{"id.port": lambda row: 80},
    )
    fields = cli.replay(write("a.csv", log))["fields"]
    assert [fields[name]["read_as"] for name in ("zip", "branch", "id.port")] == [
        "category",
        "category",
        "number",
    ]
    assert names({"passenger": "INF"}) == ["passenger=INF"]


def test_bytes_that_are_no_text_find_room():
    encoder = Encoder()
    encoder.encode_one({"t": "a b c"}, learn=True)
    batch = encoder.encode(
        from_objects([{"t": bytes.fromhex("a6a6a9a6aea6b0a9a9aea9b0aeaeb0b0a6")}] * 50), learn=True
    )
    assert len(batch.slots) == batch.starts[-1] == 50 * 20 + 49  # a phrase too, once it repeats


def test_a_repeated_item_counts_once_in_short_and_long_rows():
    chance, encoder = random.Random(0), Encoder()
    items = [f"item{number}" for number in range(20_000)]
    encoder.encode(from_objects([{"tags": items}, {"tags": items}]), learn=True)
    # Slots a power of two apart meet in the table that finds repeats.
    lists = [chance.choices(items[::1024], k=chance.choice([5, 40, 90])) for _ in range(200)]
    batch = encoder.encode(from_objects([{"tags": tags} for tags in lists]), learn=True)
    found = [list(map(encoder.name, row)) for row in np.split(batch.slots, batch.starts[1:-1])]
    assert found == [[f"tags[]={tag}" for tag in dict.fromkeys(tags)] for tags in lists]


def test_each_slot_knows_its_field_after_a_merge_and_in_format_1():
    start = Encoder()
    start.encode_one({"n": 1, "a=b": "x:y"}, learn=True)
    parts = [pickle.loads(pickle.dumps(start)) for _ in range(2)]
    parts[0].encode_one({"v": [1.5], "late": 2}, learn=True)
    parts[1].encode_one({"Note": "one, two and"}, learn=True)
    start.merge(parts)
    released, state = Encoder(), start.state()
    del state["vocabulary"]["fields"], state["vocabulary"]["kinds"]
    upgrade({"encoder": state, "learner": {"scaler": None}})
    released.restore(state)
    for encoder in start, released:
        assert [*map(encoder.field_name, range(7))] == ["n", "a=b", "v[]", "late", *["Note"] * 3]
        kinds = encoder.encode_one({"n": 2}, learn=False).sources["kind"].tolist()
        assert kinds == [NUMBER_SLOT, CATEGORY_SLOT, NUMBER_SLOT, NUMBER_SLOT, *[WORD_SLOT] * 3]
