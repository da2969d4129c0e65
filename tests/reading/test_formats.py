"""LIBSVM, ARFF, and the ways to write a set of labels."""

import pytest

from tests.logs import changed, lines_of, orders, outcome, same, tagged, without, write

TAGS = ("red", "round", "sweet")
SETS = tagged()
NUMBERS = [
    {"1": row["price"], "2": row["score"], "3": int(row["member"]), "label": row["label"]}
    for row in orders()
]


def pairs(row, names, between=":"):
    return [f"{index}{between}{row[name]}" for index, name in names if row[name]]


def test_libsvm_with_omitted_zeros_equals_the_table(cli):
    lines = [
        " ".join(
            [f"{2 * row['label'] - 1:+}", "qid:1", *pairs(row, enumerate("123", 1)), "# a note"]
        )
        for row in NUMBERS
    ]
    found = cli.replay(write("heart_scale", "# about\n" + "\n".join(lines)))
    assert outcome(found) == same(cli.replay(write("a.csv", NUMBERS)))


def test_multi_label_libsvm_equals_json(cli):
    rows = changed(SETS, label=lambda row: [TAGS.index(tag) for tag in row["label"]])
    lines = [
        " ".join([",".join(map(str, row["label"])), *pairs(row, enumerate("abc", 1))])
        for row in rows
    ]
    assert outcome(cli.replay(write("a.svm", "\n".join(lines)))) == same(
        cli.replay(write("a.jsonl", rows))
    )


def test_a_broken_libsvm_line_is_rejected_alone(cli):
    summary = cli.replay(write("a.svm", "1 1:2 2:3\n0 1:1 x:3\n0 1:0.5\n1 2:inf\n"))
    assert [reject["where"] for reject in summary["recent_rejects"]] == [
        "a.svm line 2",
        "a.svm line 4",
    ]
    assert summary["learned"] == 2


def test_dense_arff_with_quotes_and_comments_equals_the_table(cli):
    rows = [without(row, "id", "member") for row in orders()]
    header = "% about\n@RELATION x\n@ATTRIBUTE price REAL\n@attribute 'score' numeric\n"
    header += "@attribute city {Paris, 'New York'}\n"
    header += "@attribute note string\n@attribute class {0,1}\n\n@DATA\n"
    body = "".join(
        "{price}, {score},'{city}','{note}',{label}\n% a note\n".format_map(row) for row in rows
    )
    assert outcome(cli.replay(write("a.arff", header + body))) == same(
        cli.replay(write("a.csv", rows))
    )


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("naming", ["mulan", "meka"])
def test_multi_label_arff_equals_json(cli, is_sparse, naming):
    names = [*"abc", *TAGS]
    rows = [{**row, **{tag: int(tag in row["label"]) for tag in TAGS}} for row in SETS]
    text = "@relation 'fruit: -C -3'\n" if naming == "meka" else "@relation fruit\n"
    text += (
        "".join(f"@attribute {name} {'{0,1}' if name in TAGS else 'numeric'}\n" for name in names)
        + "@data\n"
    )
    for row in rows:
        sparse = "{" + ",".join(pairs(row, enumerate(names), " ")) + "}"
        text += (sparse if is_sparse else ",".join(str(row[name]) for name in names)) + "\n"
    if naming == "mulan":
        labels = "".join(f'<label name="{tag}"/>' for tag in TAGS)
        write("fruit.xml", f'<labels xmlns="http://mulan.sourceforge.net/labels">{labels}</labels>')
    assert outcome(cli.replay(write("fruit.arff", text))) == same(
        cli.replay(write("a.jsonl", SETS))
    )


ALL_NAMED = [{**SETS[0], "label": list(TAGS)}, *SETS[1:]]


def in_columns(prefix):
    return [
        {**without(row, "label"), **{prefix + tag: int(tag in row["label"]) for tag in TAGS}}
        for row in ALL_NAMED
    ]


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        (
            "map.jsonl",
            changed(ALL_NAMED, label=lambda r: {tag: tag in r["label"] for tag in TAGS}),
            [],
        ),
        (
            "real.jsonl",
            changed(ALL_NAMED, label=lambda r: {t: 1.0 if t in r["label"] else -1.0 for t in TAGS}),
            [],
        ),
        (
            "cell.csv",
            changed(ALL_NAMED, label=lambda r: " | ".join(r["label"])),
            ["--task", "multilabel"],
        ),
        (
            "spaces.csv",
            changed(ALL_NAMED, label=lambda r: " ".join(r["label"])),
            ["--label-separator", " "],
        ),
        ("saved-list.csv", ALL_NAMED, []),
        (
            "case.jsonl",
            changed(
                ALL_NAMED,
                label=lambda r: [t.upper() if r["id"] % 2 == 0 else t for t in r["label"]],
            ),
            [],
        ),
        ("columns.csv", in_columns(""), ["--label", "red,round,sweet"]),
        ("pattern.csv", in_columns("is_"), ["--label", "is_*"]),
    ],
)
def test_each_form_of_a_label_set_equals_the_list(cli, name, rows, options):
    found = cli.replay(write(name, rows), *options)
    assert tuple(found["labels"]) == TAGS
    assert outcome(found) == same(cli.replay(write("list.jsonl", ALL_NAMED)))


@pytest.mark.parametrize(
    "label",
    [7, True, [["red"]], [None], [0.5], [{"a": 1}], {"red": "very"}, {"red": [1]}, {"red": 1e300}],
)
def test_a_malformed_label_set_is_rejected_alone(cli, label):
    write("a.jsonl", [*SETS[:50], {**SETS[50], "label": label}, *SETS[50:]])
    found, clean = cli.replay("a.jsonl"), cli.replay(write("clean.jsonl", SETS))
    assert [(it["where"], it["reason"]) for it in found["recent_rejects"]] == [
        ("a.jsonl line 51", "bad_label")
    ]
    assert found["metrics"] == clean["metrics"]


def test_labels_past_the_cap_are_rejected(cli):
    write(
        "a.jsonl", [*SETS[:20], {**SETS[0], "label": [f"t{n}" for n in range(3000)]}, *SETS[20:40]]
    )
    assert cli.replay("a.jsonl", "--rejects", "r.jsonl")["learned"] == 40
    assert "2048" in lines_of("r.jsonl")[0]["detail"]
