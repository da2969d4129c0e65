"""A bad event is rejected alone; a log that cannot be used says why."""

import gzip
import resource

import pytest

from tests.logs import as_csv, as_jsonl, changed, lines_of, orders, write
from tests.processes import summary_of, unflip

ROWS = orders()
BAD_LINES = [
    ("a.csv", "1,2,3", "cell_count"),
    ("a.csv", "1,2,3,Paris,True,a,1,9", "cell_count"),
    ("a.csv", '1,2,3,"Paris,True,1', "malformed"),
    ("a.csv", "1,inf,3,Oslo,True,a,1", "not_finite"),
    ("a.csv", "1,2,-1e999,Oslo,True,a,1", "not_finite"),
    ("a.csv", "1,2,3,Oslo,True,a,maybe", "bad_label"),
    ("a.csv", "1,2,3,Oslo,True,a,0.5", "bad_label"),
    ("a.jsonl", '{"price": 1, "label"', "malformed"),
    ("a.jsonl", "[1, 2]", "malformed"),
    ("a.jsonl", '{"price": Infinity, "label": 1}', "not_finite"),
    ("a.jsonl", '{"new": 1e999, "label": 1}', "not_finite"),
    ("a.jsonl", '{"price": 1, "label": ["a"]}', "bad_label"),
    ("a.jsonl", '{"price": 1, "label": 1, "audit_label": "?!"}', "bad_label"),
    ("a.jsonl", '{"a":' * 40 + "1" + "}" * 40, "too_large"),
    ("a.jsonl", '{"a":' + "[" * 100_000, "too_large"),
    ("a.jsonl", '{"a":[' + "1," * 100_001 + "1]}", "too_large"),
    ("a.jsonl", '{"' + "n" * 2000 + '": 1}', "too_large"),
]


@pytest.mark.parametrize(("name", "line", "reason"), BAD_LINES, ids=range(len(BAD_LINES)))
def test_a_bad_event_is_rejected_with_its_place_and_changes_nothing(cli, name, line, reason):
    clean = cli.replay(write(name, ROWS))
    lines = write(name, ROWS).read_text().splitlines()
    write(name, "\n".join([*lines[:99], line, *lines[99:]]))
    summary = cli.replay(name, "--rejects", "rejects.jsonl")
    (reject,) = lines_of("rejects.jsonl")
    assert (reject["source"], reject["line"], reject["reason"], reject["record"]) == (
        name,
        100,
        reason,
        line,
    )
    assert (summary["learned"], summary["rejected"]) == (len(ROWS), 1)
    assert summary["metrics"] == clean["metrics"]


def test_lines_are_counted_past_titles_blanks_and_quoted_breaks(cli):
    write("a.csv", 'Title\n\nx,note,label\n1,"a\nb\nc",1\n\n2,d,0\ninf,e,1\n')
    assert "a.csv line 9: x is 'inf', which is not a finite number" in cli("replay", "a.csv").err


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "a.csv: no events"),
        ("a.csv", "x,label\n", "a.csv: no events"),
        (
            "a.csv",
            "user,clicked\n1,0\n",
            "no column 'label'. Columns: user, clicked. Name the label with --label",
        ),
        (
            "a.jsonl",
            '{"user": 1, "clicked": 0}\n',
            "Fields: user, clicked. Name the label with --label",
        ),
        ("a.jsonl", "{\n}x\nnonsense\n", "nothing usable"),
        ("a.csv", "1.5,2,0\n2.5,3,1\n", "only numbers"),
        ("a.csv", "x,x,label\n1,2,0\n", "2 columns are named 'x'"),
        ("a.xlsx", b"PK\x03\x04....", "not a zip file"),
        ("a.parquet", b"PAR1 and no more", "not a sound Parquet file"),
        ("a.arff", "@relation r\n@attribute x real\n", "no @data"),
        ("a.csv.gz", gzip.compress(as_csv(ROWS).encode())[:-200], "cannot be read to its end"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_an_unusable_log_exits_2_with_the_cause(cli, name, content, words):
    assert words in cli.refusal("replay", write(name, content))


def test_one_class_can_be_learned_against_the_rest(cli):
    named = changed(
        ROWS, label=lambda row: " Fraud" if row["label"] else ["fine", "odd"][row["id"] % 2]
    )
    found = cli.replay(write("named.csv", named), "--positive", "fraud")
    assert found["metrics"] == cli.replay(write("a.csv", ROWS))["metrics"]
    assert "no label is --positive 'frod'" in cli.refusal(
        "replay", "named.csv", "--positive", "frod"
    )


def under_one_gibibyte():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def test_huge_lines_are_refused_under_a_memory_cap(tmp_path):
    good, mebibyte = gzip.compress(as_jsonl(ROWS).encode()), gzip.compress(b"9" * (1 << 20))
    write(tmp_path / "long.jsonl.gz", good + mebibyte * 40 + gzip.compress(b"\n") + good)
    summary = summary_of("replay", tmp_path / "long.jsonl.gz", preexec_fn=under_one_gibibyte)
    assert (summary["learned"], summary["rejected_by_reason"]["too_large"]) == (2 * len(ROWS), 1)
    write(tmp_path / "endless.jsonl.gz", good + mebibyte * 4000)
    refusal = unflip(
        "replay", tmp_path / "endless.jsonl.gz", status=2, preexec_fn=under_one_gibibyte
    )
    assert "line 301: the record is longer than the limit of 8 MiB" in refusal.stderr


def test_users_text_cannot_steer_the_terminal(cli):
    write(
        "a.jsonl",
        [{"\x1b[2J[bold]x": n % 5, "label": n % 2} for n in range(20)] + [{"label": "\x1b[0m"}],
    )
    printed = cli("replay", "a.jsonl")
    assert "\x1b" not in printed.out + printed.err
    assert "[2J[bold]x" in printed.out
