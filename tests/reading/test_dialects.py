"""Quoting, escapes, rows that omit cells, and headers among the rows."""

import csv
import io
import zlib

import pytest

from tests.logs import write
from tests.reading.contents import blocks, contents, opened, read, rest_of
from unflip_records.records import Problem

TOPICS = ["billing", "account", "delivery"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(rows, **form):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **form).writerows([["text", "label"], *rows])
    return text.getvalue()


def values(path, **options):
    return [[value for _, value in row] for row in read(path, **options)]


def rows_with(texts, count=300):
    return [[texts.get(n, f"note {n}"), TOPICS[n % 3]] for n in range(count)]


@pytest.mark.parametrize("delimiter", "\t;|,")
@pytest.mark.parametrize(
    "texts",
    [
        {n: '"it opens' if n % 20 == 3 else 'it closes"' for n in range(3, 300, 10)},
        {5: '"it opens', 9: 'it closes"'},
        {0: '"it never closes'},
        {40_000: '"it opens', 40_003: 'it closes"'},
    ],
    ids=["many", "one pair", "one", "late"],
)
def test_bare_quotes_swallow_no_row(delimiter, texts):
    rows = rows_with(texts, max(texts) + 300)
    text = "".join(f"{delimiter.join(row)}\n" for row in [["text", "label"], *rows])
    assert values(write("a.txt", text)) == rows


def test_two_lines_that_may_be_one_row_or_two_name_the_option(caplog):
    rows = rows_with({7: "Hello, Ann\nthanks"})
    assert values(write("a.csv", table(rows))) == rows
    assert "line 9" in caplog.text
    assert "--quote none" in caplog.text
    assert len(values("a.csv", quote="")) == len(rows) + 1


def test_a_table_that_quotes_may_hold_a_table_in_a_cell(caplog):
    rows = rows_with({2: "a, b", 7: "a, b\nc, d\ne, f\ng"})
    assert values(write("a.csv", table(rows))) == rows
    assert not caplog.text


SAID = ['said "hi", twice', '"all of it"', 'a 5" nail', "C:\\temp, or not", 'two\n"lines", so']


@pytest.mark.parametrize("start", [0, 40_000])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
def test_a_backslash_before_a_quote_is_found(start, quoting):
    rows = rows_with(dict(enumerate(SAID[:3] if start else SAID, start)), start + 20)
    text = table(rows, escapechar="\\", doublequote=False, quoting=quoting)
    assert values(write("a.csv", text)) == rows


def test_a_backslash_before_a_delimiter_is_found():
    rows = rows_with({3: "one, two"})
    assert values(write("a.csv", table(rows, escapechar="\\", quoting=csv.QUOTE_NONE))) == rows


def test_a_backslash_is_text_in_a_table_that_doubles_its_quotes():
    rows = rows_with({3: "in, C:\\", 5: 'a \\"b\\", c'})
    assert values(write("a.csv", table(rows))) == rows


def test_other_marks_are_named_by_the_message_and_obeyed(cli):
    rows = rows_with({3: "one, two", 5: "it's, so"})
    write("a.csv", table(rows, quotechar="'", escapechar="^", doublequote=False))
    assert "--quote" in read("a.csv")[3].detail
    assert values("a.csv", quote="'", escape="^") == rows
    assert cli.replay("a.csv", "--quote", "'", "--escape", "^")["learned"] == len(rows)


@pytest.mark.parametrize("label", ["answer", "label"])
@pytest.mark.parametrize(
    "lengths", [[3], [3, 3, 4, 5], [5] * 39 + [4], [5] * 250 + [3] * 50, [2, 3, 5]]
)
def test_rows_may_omit_their_last_cells(label, lengths):
    rows = [
        [n, f"W{n % 7}", TOPICS[n % 3], "yes", "late"][: lengths[n % len(lengths)]]
        for n in range(300)
    ]
    text = "task,worker,answer,approve,reject\n" + "".join(
        ",".join(map(str, row)) + "\n" for row in rows
    )
    assert values(write("a.csv", text), label=label) == [[*row, "", "", ""][:5] for row in rows]


@pytest.mark.parametrize("damage", ["7,Oslo", "Oslo,a note,1", "7,Oslo,a\nnote,1"])
def test_damaged_rows_are_not_taken_for_short_ones(damage):
    count = 1 if damage == "7,Oslo" else 10
    text = "n,city,note,label\n" + ("1,Lima,a note,0\n" * 9 + damage + "\n") * count
    found = read(write("a.csv", text))
    assert sum(not isinstance(row, Problem) for row in found) == 9 * count


def export(names, numbers, delimiter=","):
    rows = [{"n": n, "note": f"note {n}", "label": TOPICS[n % 3], "new": "x"} for n in numbers]
    lines = [names, *([str(row[name.lower().strip('"')]) for name in names] for row in rows)]
    return "".join(delimiter.join(line) + "\n" for line in lines)


def events(rows):
    return [{name: value for name, value in row if name != "new"} for row in rows]


FIRST = export(["n", "note", "label"], range(40))
WHOLE = [{"n": n, "note": f"note {n}", "label": TOPICS[n % 3]} for n in range(90)]
LAST = export(["note", "n", "label"], range(70, 90))


@pytest.mark.parametrize(
    "second",
    [
        export(["n", "note", "label"], range(40, 70)),
        export(["label", "n", "note"], range(40, 70)),
        "\ufeff" + export(['"Label"', '"NOTE"', '"N"'], range(40, 70)).replace("\n", "\r\n"),
        export(["new", "label", "n", "note"], range(40, 70)),
        export(["note", "label", "n"], range(40, 70), ";"),
    ],
    ids=["same", "order", "spelling", "wider", "delimiter"],
)
def test_a_later_header_is_obeyed_from_every_position_and_in_every_range(second):
    write("a.csv", FIRST + second + LAST)
    assert events(read("a.csv")) == WHOLE
    with opened("a.csv") as source:
        positions = [block.position for block in blocks(source, 10)]
    for done, position in enumerate(positions, 1):
        with opened("a.csv") as source:
            source.seek(position)
            assert events(rest_of(source)) == WHOLE[10 * done :]
    for size in 8, 25, 40:
        with opened("a.csv") as source:
            ranges = source.split(100, size)
        found = []
        for start, stop, count in ranges:
            with opened("a.csv") as source:
                source.seek(start, stop)
                found += (rows := rest_of(source))
            assert len(rows) == count
        assert events(found) == WHOLE


def test_a_header_that_comes_alone_to_a_followed_file_is_obeyed_after_a_restart():
    header, rows = export(["label", "n", "note"], range(40, 90)).split("\n", 1)
    write("a.csv", FIRST)
    with opened("a.csv", follow=True) as source:
        found = [row for _ in range(3) for row in contents(source.read(99).records)]
        write("a.csv", f"{FIRST}{header}\n")
        position = [source.read(99) for _ in range(3)][-1].position
    write("a.csv", f"{FIRST}{header}\n{rows}")
    with opened("a.csv", follow=True) as source:
        source.seek(position)
        found += [row for _ in range(3) for row in contents(source.read(99).records)]
    assert events(found) == WHOLE


def test_a_header_that_is_joined_to_the_last_row_costs_only_that_row():
    found = read(write("a.csv", FIRST.rstrip() + export(["label", "n", "note"], range(40, 90))))
    assert found[39].reason == "cell_count"
    assert events(found[:39] + found[40:]) == WHOLE[:39] + WHOLE[40:]


def test_values_that_are_names_of_columns_make_no_header():
    rows = [["cat", "dog", "bird"], ["dog", "cat", "cat"]] * 5
    text = "cat,dog,label\n" + "".join(",".join(row) + "\n" for row in rows)
    assert values(write("a.csv", text)) == rows


def test_a_position_that_counted_a_windows_file_in_its_own_bytes_resumes():
    data = ("city,label\n" + "Köln,1\n" * 2000 + "Zürich,0\n" * 9).encode("cp1252")
    offset = data.index(b"Z")
    details = {"delimiter": ",", "columns": ["city", "label"], "marks": ".."}
    position = {
        "file": 0,
        "offset": offset,
        "line": 2002,
        "fingerprint": zlib.crc32(data[offset - 1024 : offset], zlib.crc32(data[:4096])),
        "format": {"name": "csv", "newline": "\n", "details": details},
    }
    for left in 9, 5:
        with opened(write("a.csv", data)) as source:
            source.seek(position)
            position = (block := source.read(4)).position
            found = contents(block.records) + rest_of(source)
        assert found == [[("city", "Zürich"), ("label", 0)]] * left
