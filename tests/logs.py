"""Small logs, and the command run on them in this process."""

import csv
import io
import json
import random
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from unflip.cli import main


class Printed(NamedTuple):
    out: str
    err: str


class InProcess:
    def __init__(self, capfd, monkeypatch):
        self._capfd, self._monkeypatch = capfd, monkeypatch

    def __call__(self, *arguments, status=0) -> Printed:
        if arguments[:1] == ("run",) and not {"--listen", "--config", "--help"} & set(arguments):
            arguments += "--listen", "127.0.0.1:0"  # tests run side by side
        self._monkeypatch.setattr(sys, "argv", ["unflip", *map(str, arguments)])
        self._capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        printed = Printed(*self._capfd.readouterr())
        assert ended.value.code == status, printed.err
        return printed

    def json(self, *arguments) -> dict:
        return json.loads(self(*arguments, "--json").out)

    def replay(self, *arguments) -> dict:
        return self.json("replay", *arguments)

    def refusal(self, *arguments) -> str:
        return self(*arguments, status=2).err


def orders(count=300, seed=0) -> list[dict]:
    """Numbers, a category, a truth value and text, all of which bear on the label."""
    chance, rows = random.Random(seed), []
    notes = ["great buy, would repeat", 'not the "deal" I wanted', "arrived late and broken"]
    for number in range(1, count + 1):
        row = {
            "id": number,
            "price": round(chance.lognormvariate(6, 1.2), 2),
            "score": round(chance.gauss(0, 1), 4),
            "city": chance.choice(["Zürich", "Paris", "New York", "Köln"]),
            "member": chance.random() < 0.5,
            "note": chance.choice(notes),
        }
        merit = (
            row["score"] + (row["city"] == "Paris") + (row["note"] == notes[0]) + row["member"] / 2
        )
        rows.append({**row, "label": int(merit + row["price"] / 4000 + chance.gauss(0, 0.3) > 1)})
    return rows


def tagged(count=400, seed=0) -> list[dict]:
    chance, rows = random.Random(seed), []
    for number in range(1, count + 1):
        x = {name: round(chance.gauss(0, 1), 3) for name in "abc"}
        tags = [
            tag for tag, name in zip(("red", "round", "sweet"), "abc", strict=True) if x[name] > 0.3
        ]
        rows.append({"id": number, **x, "label": tags})
    return rows


def as_csv(rows, **dialect) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_jsonl(rows, **options) -> str:
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def write(name, content: str | bytes | list[dict]) -> Path:
    """Rows are written as the name says."""
    if isinstance(content, list):
        content = as_csv(content) if str(name).endswith(".csv") else as_jsonl(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def lines_of(name) -> list[dict]:
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def changed(rows, **columns) -> list[dict]:
    """`rows` with each named column computed from the row."""
    return [{**row, **{name: value(row) for name, value in columns.items()}} for row in rows]


def without(row, *names) -> dict:
    return {name: value for name, value in row.items() if name not in names}


def event(row):
    return without(row, "label")


def label(row):
    return {"id": row["id"], "label": row["label"]}


def delayed(rows, delay):
    """Each label follows `delay` later events, or with a negative delay comes before its own."""
    timed = [(row["id"], 0, event(row)) for row in rows] + [
        (row["id"] + delay, 1, label(row)) for row in rows
    ]
    return [record for *_, record in sorted(timed, key=lambda entry: entry[:2])]


def outcome(summary) -> dict:
    """What must not depend on how a log is written."""
    counts = {key: summary[key] for key in ("events", "learned", "unlabelled", "rejected")}
    return {**counts, "slots": summary["features"]["slots"], **summary["metrics"]["observed"]}


def same(summary):
    return pytest.approx(outcome(summary), rel=1e-9)
