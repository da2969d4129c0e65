"""Encodings and header rows: found where the file settles them, and obeyed where they are named."""

import random

import pytest

from tests.logs import write
from tests.reading.contents import blocks, contents, opened, read
from unflip_connectors.files.streams import encoding_of
from unflip_records.errors import InputError


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


WESTERN = ["Köln", "€5", "£", "½", "—", "São", "œ", "°C", "a", "b", "1", "\xa0", "“x”", "ÉÈ"]
ANY = [*WESTERN, "東京", "😀", "Привет", "שלום", "ไทย", "™©®", "\u200b", "e\u0301", "∑√", "\x1b[0m"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_each_promised_encoding_is_found(encoding):
    chance = random.Random(encoding)
    for _ in range(150):
        words = chance.sample(WESTERN if encoding == "cp1252" else ANY, chance.randint(1, 4))
        rows = ["".join(chance.choices(words, k=3)) + ",1\n" for _ in range(chance.randint(1, 60))]
        text = "".join(["note,label\n", *["a,0\n"] * chance.choice([0, 500]), *rows])
        assert text.encode(encoding).decode(encoding_of(text.encode(encoding))) == text


def values_and_count(path, **options):
    with opened(path, **options) as source:
        found = list(blocks(source, 10_000))
    rows = [row for block in found for row in contents(block.records)]
    return [row[0][1] for row in rows], sum(len(block.undecodable) for block in found)


def test_a_late_stray_byte_is_replaced_and_counted():
    write("a.csv", b"city,label\n" + "Köln,1\n".encode() * 99 + b"K\xf6ln,0\nOslo,1\n")
    assert values_and_count("a.csv") == (["Köln"] * 99 + ["K\ufffdln", "Oslo"], 1)


@pytest.mark.parametrize(
    ("encoding", "city", "count"),
    [
        (None, "Köln", 0),
        ("utf-8", "K\ufffdln", 1),
        ("ascii", "K\ufffdln", 1),
        ("cp1251", "Kцln", 0),
    ],
)
def test_a_named_encoding_is_obeyed_to_the_letter(encoding, city, count):
    write("a.csv", b"city,label\nK\xf6ln,0\nOslo,1\n")
    assert values_and_count("a.csv", encoding=encoding) == ([city, "Oslo"], count)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,answer\n0.1,2,no\n0.3,4,yes\n0.5,6,no\n",
        "x,y,answer\n0.1,2,no\nNA,NA,yes\n0.5,6,yes\n",
        "x,y,answer\nred,big,no\nred,small,yes\nblue,big,no\n",
    ],
)
def test_a_label_that_names_a_value_does_not_move_the_header(text):
    assert [name for name, _ in read(write("a.csv", text), label="yes")[0]] == ["x", "y", "answer"]


@pytest.mark.parametrize("header", ["x,y", "2019,y"])
def test_the_label_marks_a_header_below_a_title_as_wide_as_the_table(header):
    write("a.csv", f"Exported by,Ann\n{header}\n0.5,1\n0.7,0\n")
    assert read("a.csv", label="y")[0] == [(header[:-2], 0.5), ("y", 1)]


IRIS = "5.1;3.5;setosa\n4.9;3.0;setosa\n6.3;3.3;virginica\n"


@pytest.mark.parametrize("label", ["label", "setosa"])
def test_a_first_row_of_values_is_not_taken_for_the_header(label):
    with pytest.raises(InputError, match=r"line 1: this row holds values.*--no-header"):
        read(write("a.csv", IRIS), label=label)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"no_header": True}, ["1", "2", "label"]),
        ({"no_header": True, "label": "kind"}, ["1", "2", "kind"]),
        ({"no_header": True, "label": "1"}, ["1", "2", "3"]),
        ({"columns": ("a", "b", "label")}, ["a", "b", "label"]),
    ],
)
@pytest.mark.parametrize("text", [IRIS, '[[5.1,3.5,"setosa"],[4.9,3,"setosa"],[6.3,3.3,"b"]]'])
def test_a_table_without_a_header_is_read_through_an_option(options, names, text):
    rows = read(write("a.data", text), **options)
    assert (len(rows), rows[0]) == (3, list(zip(names, [5.1, 3.5, "setosa"], strict=True)))


def test_the_options_for_no_header_must_fit_the_file(cli):
    write("a.csv", "x,label\n" + "0.5,1\n0.7,0\n" * 9)
    assert "line 1: this row is a header" in cli.refusal("replay", "a.csv", "--no-header")
    assert "--columns names 3" in cli.refusal("replay", "a.csv", "--columns", "a,b,label")
