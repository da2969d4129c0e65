"""Outputs named .csv, .tsv and .parquet hold what their JSON lines would."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.logs import changed, lines_of, orders, tagged, write

ROWS = orders(200)
KINDS = {
    "binary": ROWS,
    "classes": changed(ROWS, label=lambda row: row["city"] if row["id"] < 150 else 'a "late", one'),
    "tags": tagged(200),
}


def rows_of(name):
    if name.endswith(".parquet"):
        return parquet.read_table(name).to_pylist()
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if name.endswith(".tsv") else ","))


def as_value(cell, like):
    """A cell as the type of its JSON twin. Parquet has a null for a class that came later."""
    if isinstance(cell, dict):
        return {key: value for key, value in cell.items() if value is not None}
    if not isinstance(cell, str) or isinstance(like, str):
        return cell
    return json.loads(cell or "null")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("kind", KINDS)
def test_predictions_are_the_same_in_every_format(cli, kind, suffix):
    logs = write("a.jsonl", KINDS[kind][:100]), write("b.jsonl", KINDS[kind][100:])
    for name in "p.jsonl", f"p.{suffix}":
        cli("replay", *logs, "--predictions", name)
    expected, found = lines_of("p.jsonl"), rows_of(f"p.{suffix}")
    assert len(expected) == 200
    for row, twin in zip(found, expected, strict=True):
        assert {key: as_value(cell, twin[key]) for key, cell in row.items()} == twin


def test_ids_stay_as_they_are_and_a_formula_stays_text(cli):
    ids = [1, 2**62, "007", "2026-01-02", "+1", None, 'a,"b"\nc', "=1+1"]
    events = [{**row, "id": id_} for row, id_ in zip(ROWS, ids, strict=False)]
    cli("replay", write("a.csv", ROWS), "--save", "model")
    for name in "p.csv", "p.parquet":
        logs = write("a.jsonl", events[:2]), write("b.jsonl", events[2:])
        cli("predict", "model", *logs, "--predictions", name)
    texts = [None if it is None else str(it) for it in ids]
    assert [row["id"] for row in rows_of("p.parquet")] == texts
    assert [row["id"] or None for row in rows_of("p.csv")] == [*texts[:-1], "'=1+1"]


@pytest.mark.parametrize("name", ["r.csv", "r.parquet"])
def test_a_place_without_a_column_goes_into_the_last(cli, name):
    write("a.csv", write("a.csv", ROWS).read_text() + "1,2,3,4,5,6,7,8,9\n")
    parquet.write_table(pa.Table.from_pylist([{**ROWS[0], "price": float("inf")}]), "b.parquet")
    cli("replay", "a.csv", "b.parquet", "--rejects", name)
    first, second = rows_of(name)
    assert (first["record"], int(first["line"])) == ("1,2,3,4,5,6,7,8,9", 202)
    assert (second["source"], json.loads(second["more"])) == ("b.parquet", {"row": 1})


def test_a_parquet_output_without_rows_is_a_sound_file(cli):
    for _ in range(2):
        cli("replay", write("a.csv", ROWS), "--rejects", "r.parquet")
    assert rows_of("r.parquet") == []


def test_a_table_resumes_exactly_and_parquet_is_refused_by_name(cli):
    run = "run", write("a.csv", KINDS["classes"]), "--listen", "off", "--state"
    cli(*run, "whole", "--predictions", "whole.csv")
    for events in 70, 200:
        cli(*run, "st", "--predictions", "p.csv", "--max-events", events)
    assert Path("p.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert "cannot resume a Parquet" in cli.refusal(*run, "new", "--predictions", "p.parquet")
    assert "name of a table" in cli.refusal(*run, "new", "--save", "model.csv")


def test_a_resume_does_not_drop_columns_that_the_table_lacks(cli):
    run = "run", write("a.csv", ROWS), "--listen", "off", "--state", "st", "--predictions", "p.csv"
    cli(*run, "--max-events", 100)
    assert "without the columns score, base" in cli.refusal(*run, "--explain", 1)
