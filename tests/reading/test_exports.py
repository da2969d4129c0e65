"""Labels and votes as labelling tools and language models write them."""

import json
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import unflip
from tests.logs import changed, lines_of, write
from unflip.targets.normaliser import undecorated

TOPICS = ["billing", "delivery", "account"]
WORDS = ["invoice refund fee", "parcel courier box", "login profile password"]


def tickets(count=240):
    chance = random.Random(0)
    topics = [chance.randrange(3) for _ in range(count)]
    return [
        {"text": " ".join(chance.choices(WORDS[it].split(), k=3)), "label": TOPICS[it]}
        for it in topics
    ]


TICKETS = tickets()
TAGGED = [
    {"text": f"{a['text']} {b['text']}", "label": sorted({a["label"], b["label"]})}
    if n % 3
    else {**a, "label": [a["label"]]}
    for n, (a, b) in enumerate(zip(TICKETS, TICKETS[::-1], strict=True))
]


def result(summary):
    keys = "task", "learned", "unlabelled", "rejected", "metrics", "classes", "labellers"
    return {key: summary.get(key) for key in keys}


def replayed(cli, name, rows, *options):
    return result(cli.replay(write(name, rows), *options))


@pytest.mark.parametrize(
    "printed",
    [
        lambda tags: str(np.array(tags)),
        lambda tags: repr(np.array(tags, object)),
        lambda tags: str(tuple(tags)),
        lambda tags: "{" + ",".join(tags) + "}",
        lambda tags: json.dumps({"choices": tags}) if len(tags) > 1 else tags[0],
        lambda tags: str(dict.fromkeys(tags, True)),
        lambda tags: f"```json\n{json.dumps([f'**{tag}**' for tag in tags])}\n```",
    ],
    ids=["numpy", "array", "tuple", "postgres", "label studio", "map", "model"],
)
def test_a_printed_set_of_tags_is_those_tags(cli, printed):
    rows = changed(TAGGED, label=lambda row: printed(row["label"]))
    assert replayed(cli, "a.csv", rows) == replayed(cli, "a.jsonl", TAGGED)


def test_json_may_wrap_several_tags_and_leave_one_bare(cli):
    rows = changed(
        TAGGED, label=lambda r: {"choices": r["label"]} if r["label"][1:] else r["label"][0]
    )
    assert replayed(cli, "b.jsonl", rows) == replayed(cli, "a.jsonl", TAGGED)


@pytest.mark.parametrize("cell", ["['a', 'b", '[{"name": "a"}]', '{"x": ["a"], "y": ["b"]}', "a]"])
def test_no_tag_holds_a_piece_of_syntax(cli, cell):
    rows = [*changed(TAGGED, label=lambda row: str(row["label"])), {"text": "x", "label": cell}]
    assert cli.replay(write("a.csv", rows))["rejected_by_reason"]["bad_label"] == 1


SPELLED = ["{}.", '"{}"', "**{}**.", "`{}`", "“{}.”", "Label: {}", "['{}']", '{{"label": "{}"}}']


def full_width(word):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in word)


def decorated(rows):
    forms = [*(form.format for form in SPELLED), full_width, str]
    return [{**row, "label": forms[n % len(forms)](row["label"])} for n, row in enumerate(rows)]


def test_a_class_is_one_class_however_a_model_spells_it(cli):
    assert replayed(cli, "b.csv", decorated(TICKETS)) == replayed(cli, "a.csv", TICKETS)


@pytest.mark.parametrize("options", [(), ("--positive", "yes")])
def test_so_is_a_yes_and_the_summary_says_what_was_folded(cli, options):
    rows = changed(TICKETS, label=lambda row: "yes" if row["label"] == "billing" else "no")
    summary = cli.replay(write("b.csv", decorated(rows)), *options)
    assert result(summary) == replayed(cli, "a.csv", rows, *options)
    assert {"yes.", "**yes**.", full_width("yes")} <= set(summary["folded_labels"]["yes"])
    assert summary["label_words"] == {"negative": "no", "positive": "yes"}


def test_names_that_differ_stay_apart():
    names = [
        "C",
        "C#",
        "C++",
        ".NET",
        "NET",
        "A*",
        "A+",
        "A-",
        "-1",
        "U.S.",
        "x²",
        "?",
        "...",
        "''",
    ]
    assert list(map(undecorated, names)) == names


def test_ranges_are_classes(cli):
    bins = dict(zip(TOPICS, ["[0,10]", "(10,20]", "(20,30]"], strict=True))
    rows = changed(TICKETS, label=lambda row: bins[row["label"]])
    assert set(cli.replay(write("a.csv", rows))["classes"]) == set(bins.values())


@pytest.mark.parametrize(("name", "written"), [("b.jsonl", list), ("b.csv", str)])
@pytest.mark.parametrize("options", [(), ("--positive", "billing")])
def test_a_list_of_one_is_a_class_and_an_empty_one_is_no_label(cli, name, written, options):
    rows = [{**row, "label": row["label"] if n % 2 else None} for n, row in enumerate(TICKETS)]
    listed = changed(rows, label=lambda row: written([row["label"]] if row["label"] else []))
    assert replayed(cli, name, listed, *options) == replayed(cli, "a.jsonl", rows, *options)


def as_dataset(path, rows, feature):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    parquet.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(metadata), path)
    return path


def class_label(names):
    return {"names": names, "_type": "ClassLabel"}


@pytest.mark.parametrize(
    ("names", "options"),
    [(TOPICS, ()), (TOPICS, ("--positive", "account")), (TOPICS[:2], ())],
    ids=["classes", "one against the rest", "binary"],
)
def test_declared_classes_have_their_names_and_minus_one_is_none(cli, names, options):
    rows = [row for row in TICKETS if row["label"] in names]
    rows = [{**row, "label": row["label"] if n % 5 else None} for n, row in enumerate(rows)]
    coded = changed(rows, label=lambda row: [None, *names].index(row["label"]) - 1)
    summary = cli.replay(as_dataset("a.parquet", coded, class_label(names)), *options)
    options = options or ("--positive", names[1]) * (len(names) == 2)
    assert result(summary) == replayed(cli, "a.jsonl", rows, *options)
    assert not options or summary["label_words"]["positive"] == options[1]


def test_declared_tags_have_their_names(cli):
    coded = changed(TAGGED, label=lambda row: list(map(TOPICS.index, row["label"])))
    path = as_dataset("a.parquet", coded, {"feature": class_label(TOPICS), "_type": "List"})
    cli("replay", path, "--predictions", "out.jsonl")
    assert set(lines_of("out.jsonl")[-1]["scores"]) == set(TOPICS)


def votes_on(number, row):
    chance = random.Random(number)
    voters = chance.sample(range(6), chance.randint(2, 4))
    return {f"u{it}": row["label"] if chance.random() < 0.8 else "account" for it in voters}


VOTED = [{"id": n, "text": row["text"], "votes": votes_on(n, row)} for n, row in enumerate(TICKETS)]


def as_objects(votes):
    return {"a": [{"user": user, "value": value} for user, value in votes.items()]}


def as_annotations(votes):
    results = ((user, [{"value": {"choices": [value]}}]) for user, value in votes.items())
    skipped = {"by": "u9", "result": []}
    return {"a": [*({"by": user, "result": it} for user, it in results), skipped]}


def side_by_side(votes):
    return {"a": list(votes.values()), "a.users": list(votes)}


OBJECTS = "--label", "a[].value", "--labeller", "a[].user"
LISTS = "--label", "a", "--labeller", "a.users"


@pytest.mark.parametrize(
    ("name", "form", "options"),
    [
        ("b.jsonl", as_objects, OBJECTS),
        ("b.parquet", as_objects, OBJECTS),
        ("b.csv", as_objects, OBJECTS),
        (
            "b.jsonl",
            as_annotations,
            ("--label", "a[].result[].value.choices", "--labeller", "a[].by"),
        ),
        ("b.jsonl", side_by_side, LISTS),
        ("b.parquet", side_by_side, LISTS),
        ("b.csv", side_by_side, LISTS),
        ("b.csv", lambda votes: {"a": votes}, ("--votes", "a")),
    ],
)
def test_every_vote_counts_under_its_labeller(cli, name, form, options):
    rows = [{"id": row["id"], "text": row["text"], **form(row["votes"])} for row in VOTED]
    if name.endswith(".parquet"):
        parquet.write_table(pa.Table.from_pylist(rows), name)
    else:
        write(name, rows)
    expected = replayed(cli, "a.jsonl", VOTED, "--votes", "votes")
    assert result(cli.replay(name, *options)) == expected
    assert len(expected["labellers"]) == 6


def test_votes_without_labellers_count_by_their_place(cli):
    objects = [
        {"text": it["text"], "a": [{"value": v} for v in it["votes"].values()]} for it in VOTED
    ]
    lists = [{"text": it["text"], "a": list(it["votes"].values())} for it in VOTED]
    expected = replayed(cli, "a.jsonl", lists, "--votes", "a")
    assert replayed(cli, "b.jsonl", objects, "--votes", "a[].value") == expected
    assert replayed(cli, "b.jsonl", objects, "--label", "a[].value") == expected


def test_lists_of_unequal_length_are_rejected(cli):
    rows = [{"text": row["text"], **side_by_side(row["votes"])} for row in VOTED]
    rows[7]["a.users"].append("u7")
    assert cli.replay(write("a.jsonl", rows), *LISTS)["rejected"] == 1


def test_an_index_in_a_path_takes_that_answer_and_leaks_no_other(cli):
    events = [{"id": n, "text": row["text"]} for n, row in enumerate(TICKETS)]
    plain = [{"id": n, "label": row["label"]} for n, row in enumerate(TICKETS)]
    answers = [
        {"id": row["id"], "body": {"choices": [{"text": row["label"]}, {"text": "second"}]}}
        for row in plain
    ]
    path = "--label", "body.choices[0].text"
    whole = [{**event, **answer} for event, answer in zip(events, answers, strict=True)]
    assert replayed(cli, "b.jsonl", whole, *path) == replayed(cli, "a.jsonl", TICKETS)
    expected = replayed(cli, "e.csv", events, "--labels", write("a.jsonl", plain))
    assert replayed(cli, "e.csv", events, "--labels", write("b.jsonl", answers), *path) == expected


def test_a_wrong_path_in_a_source_of_labels_lists_its_fields(cli):
    write("e.csv", [{"id": n, "text": row["text"]} for n, row in enumerate(TICKETS)])
    write("a.jsonl", [{"id": n, "body": [{"text": "a"}]} for n in range(len(TICKETS))])
    message = cli.refusal("replay", "e.csv", "--labels", "a.jsonl", "--label", "body.text")
    assert "body[].text" in message
    assert "--positive" not in message


@pytest.mark.parametrize("separator", ["#", ";", " + "])
def test_classes_that_join_others_name_the_separator(cli, separator):
    rows = changed(TAGGED, label=lambda row: separator.join(row["label"]))
    warnings = " ".join(cli.replay(write("a.csv", rows))["warnings"])
    assert f"--label-separator {separator.strip()!r}" in warnings
    expected = replayed(cli, "a.jsonl", TAGGED)
    assert result(cli.replay("a.csv", "--label-separator", separator.strip())) == expected
    assert "labels_joined" not in cli.replay(write("b.csv", TICKETS))["warning_codes"]


def test_what_was_folded_is_said_after_a_restart(cli):
    cli("run", write("a.csv", decorated(TICKETS)), "--state", "state")
    summary = cli.json("run", "a.csv", "--state", "state")
    assert "billing." in summary["folded_labels"]["billing"]
    assert "labels_folded" in summary["warning_codes"]


@pytest.mark.parametrize("names", [["billing", "billing.", "**account**"], ["0", "1", "2", "-1"]])
def test_a_stored_model_keeps_its_classes(cli, names):
    model = unflip.MultiClassClassifier()
    for name in names:
        model.learn_one({"text": "a b c"}, name)
    unflip.save(model, "model")
    rows = [{"text": "a b c", "label": name} for name in names * 5]
    if "0" in names:
        rows = changed(rows, label=lambda row: int(row["label"]))
        path = as_dataset("a.parquet", rows, class_label(TOPICS))
    else:
        path = write("a.csv", rows)
    summary = cli.replay(path, "--from", "model")
    assert (summary["classes"], summary["learned"]) == (names, len(rows))


def test_a_binary_classifier_can_be_pickled_with_its_reader(cli):
    cli("replay", write("a.csv", TICKETS), "--positive", "billing", "--save", "model")
    model = unflip.load("model")
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict_proba_one(TICKETS[0]) == model.predict_proba_one(TICKETS[0])
