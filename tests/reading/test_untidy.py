"""Each way of writing a log gives the clean file's result."""

import bz2
import csv
import gzip
import json
import lzma
import re

import polars as pl
import pytest

from tests.logs import as_csv, as_jsonl, changed, lines_of, orders, outcome, same, without, write
from tests.processes import summary_of

ROWS = orders()
CSV, JSONL = as_csv(ROWS), as_jsonl(ROWS)
HEADER, BODY = CSV.split("\n", 1)


def with_commas(row, name):
    return str(row[name]).replace(".", ",")


def labelled(negative, positive):
    return as_csv(changed(ROWS, label=lambda row: [negative, positive][row["label"]]))


DECIMAL_COMMAS = changed(
    ROWS, price=lambda r: with_commas(r, "price"), score=lambda r: with_commas(r, "score")
)
FORMS = {
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "no-last-newline.csv": CSV.rstrip(),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-no-bom.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.encode("cp1252"),
    "tabs.tsv": as_csv(ROWS, delimiter="\t"),
    "pipes.txt": as_csv(ROWS, delimiter="|"),
    "decimal-commas.csv": as_csv(DECIMAL_COMMAS, delimiter=";"),
    "quoted-decimal-commas.csv": as_csv(DECIMAL_COMMAS),
    "thousands.csv": as_csv(changed(ROWS, price=lambda row: f"${row['price']:,}")),
    "trailing-minus.csv": re.sub(r",-([\d.]+)", r",\1-", CSV),
    "no-break-spaces.csv": as_csv(changed(ROWS, note=lambda row: row["note"].replace(" ", "\xa0"))),
    "no-break-in-some-categories.csv": as_csv(
        changed(ROWS, city=lambda row: row["city"].replace(" ", "\xa0", row["id"] % 2))
    ),
    "all-quoted.csv": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "line-breaks.csv": as_csv(changed(ROWS, note=lambda row: row["note"].replace(" ", "\n"))),
    "blank-rows.csv": "\n\n" + CSV.replace("\n", "\n\n,,,,,,\n"),
    "title.csv": "Orders, December\nExported by Ann\n\n" + CSV,
    "padded-title.csv": "Orders,,,,,,\n,,,,,,\n" + CSV,
    "sep-line.csv": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "header-case.csv": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "trailing-delimiter.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "float-labels.csv": labelled("0.0", "1.0"),
    "signed-labels.csv": labelled("-1", "+1"),
    "truth-labels.csv": labelled("FALSE", "TRUE"),
    "word-labels.csv": labelled(" no", "Yes "),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.tsv.gz": gzip.compress(as_csv(ROWS, delimiter="\t").encode()),
    "a.csv.bz2": bz2.compress(CSV.encode(), 1),
    "a.jsonl.xz": lzma.compress(JSONL.encode()),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "a.jsonl": JSONL,
    "fenced.csv": f"```csv\n{CSV}```\n",
    "fenced.jsonl": f"```json\n{JSONL}```\n",
    "no-suffix": JSONL,
    "bom-crlf.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "windows.jsonl": as_jsonl(ROWS, ensure_ascii=False).encode("cp1252"),
    "strings.jsonl": as_jsonl([{name: str(value) for name, value in row.items()} for row in ROWS]),
    "nested.jsonl": as_jsonl(
        [{"x": without(row, "id", "label"), "label": row["label"]} for row in ROWS]
    ),
    "array.json": json.dumps(ROWS),
    "pretty-array.json": json.dumps(ROWS, indent=2),
    "pretty-objects.json": as_jsonl(ROWS, indent=2),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return summary_of("replay", write(tmp_path_factory.mktemp("clean") / "clean.csv", CSV))


def test_the_clean_file_is_learned(clean):
    assert clean["learned"] == len(ROWS)
    assert clean["metrics"]["observed"]["accuracy"] > 0.8


@pytest.mark.parametrize("name", FORMS)
def test_an_untidy_file_gives_the_clean_result(cli, clean, name):
    assert outcome(cli.replay(write(name, FORMS[name]))) == same(clean)


def test_parquet_gives_the_clean_result(cli, clean):
    frame = pl.DataFrame(ROWS).with_columns(pl.col("city").cast(pl.Categorical))
    frame.select("id", "label", x=pl.struct(pl.exclude("id", "label"))).write_parquet(
        "a.parquet", row_group_size=70
    )
    assert outcome(cli.replay("a.parquet")) == same(clean)


@pytest.mark.parametrize("text", [CSV, JSONL])
def test_standard_input_gives_the_clean_result(clean, text):
    assert outcome(summary_of("replay", "-", input=text)) == same(clean)


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NaN", "null", "None", "#N/A", "?", "\\N"])
def test_a_missing_value_is_the_same_as_an_absent_one(cli, spelling):
    gaps = {"price": spelling, "city": spelling, "label": spelling}
    holes = {5: ("price", "city"), 0: ("label",)}
    spelled = [
        {**row, **{name: gaps[name] for name in holes.get(row["id"] % 7, ())}} for row in ROWS
    ]
    absent = [without(row, *holes.get(row["id"] % 7, ())) for row in ROWS]
    expected = cli.replay(write("absent.jsonl", absent))
    assert expected["unlabelled"] == len(ROWS) // 7
    assert outcome(cli.replay(write("spelled.csv", spelled))) == same(expected)


def test_files_may_order_and_case_their_columns_differently(cli, clean):
    turned = [{name.title(): row[name] for name in reversed(row)} for row in ROWS[100:200]]
    files = write("1.csv", ROWS[:100]), write("2.csv", turned), write("3.jsonl", ROWS[200:])
    assert outcome(cli.replay(*files)) == same(clean)


def test_a_column_may_look_like_integers_for_100000_rows(cli):
    values = [index * 7 % 10 + (0.5 if index > 100_000 else 0) for index in range(100_500)]
    late = "x,label\n" + "".join(f"{value:g},{int(value > 4)}\n" for value in values)
    floats = "x,label\n" + "".join(f"{value:.1f},{int(value > 4)}\n" for value in values)
    assert outcome(cli.replay(write("late.csv", late))) == same(
        cli.replay(write("floats.csv", floats))
    )


def test_a_named_encoding_is_used(cli):
    rows = changed(ROWS, city=lambda row: {"Paris": "東京"}.get(row["city"], "大阪"))
    cli(
        "replay",
        write("a.csv", as_csv(rows).encode("shift_jis")),
        "--encoding",
        "shift_jis",
        "--save",
        "m",
    )
    assert "city=東京" in cli("inspect", "m").out


@pytest.mark.parametrize(("mark", "scale"), [(",", 1000), (".", 1)])
def test_an_ambiguous_mark_is_refused_until_it_is_named(cli, mark, scale):
    counts = [1000 + row["id"] * 37 % 900 for row in ROWS]
    write("a.csv", "n;label\n" + "".join(f"{n:,};{int(n > 1400)}\n" for n in counts))
    assert re.search(r"a.csv line 2: n is '1,037'.*--decimal", cli.refusal("replay", "a.csv"))
    write("b.csv", [{"n": n / scale, "label": int(n > 1400)} for n in counts])
    unscaled = "--learner", "unbiased"
    assert outcome(cli.replay("a.csv", "--decimal", mark, *unscaled)) == same(
        cli.replay("b.csv", *unscaled)
    )


def test_ids_keep_their_type_and_all_their_digits(cli):
    ids = [7, "7", "007", -3, 2**63 + 1, 'a"\nb', 0, None]
    write("a.jsonl", [{"id": id_, "x": 1, "label": 1} for id_ in ids])
    cli("replay", "a.jsonl", "--predictions", "p.jsonl")
    assert [line.get("id") for line in lines_of("p.jsonl")] == ids
