"""The compiled scanners against the standard library, on seeded random input."""

import csv
import io
import json
import random
import struct
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import as_csv, as_jsonl, orders
from tests.reading.contents import contents, mutated
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip.runtime.sources import blocks_of
from unflip_connectors.files.delimited import Dialect, load_row, parse_rows
from unflip_connectors.opening import SourceSpec
from unflip_records.characters import find_byte
from unflip_records.distinct import distinct
from unflip_records.errors import InputError
from unflip_records.json_lines import load, parse_messages
from unflip_records.objects import from_objects
from unflip_records.records import starts_of


def test_decimals_are_those_of_float_to_the_last_bit():
    chance = random.Random(0)
    texts = [repr(struct.unpack("d", chance.randbytes(8))[0]) for _ in range(20_000)]
    texts += [repr(chance.gauss(0, 1) * 10 ** chance.randint(-40, 40)) for _ in range(100_000)]
    texts += [f"{chance.uniform(-1e4, 1e4):.{chance.randint(0, 22)}f}" for _ in range(50_000)]
    texts += [str(2**53 + odd) for odd in range(1, 2000, 2)]  # exactly between two doubles
    texts += [
        "1.",
        ".5",
        "+3",
        "1E5",
        "0e999",
        "1e-999",
        "1e999",
        "-inf",
        "Infinity",
        "0" * 40 + "1",
    ]
    found = from_objects({"x": text} for text in texts).cells.number
    np.testing.assert_array_equal(found, list(map(float, texts)))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text('ab.é"', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=80)
@given(
    st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=4), min_size=1, max_size=4),
    st.integers(),
)
def test_the_json_scanner_agrees_with_json_loads(events, seed):
    chance = random.Random(seed)
    texts = [
        json.dumps(event, ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, 1]))
        for event in events
    ]
    messages = [
        mutated(chance, text.encode(), b'{}[]",:\\u0123-.eE tfn\x01') for text in texts * 40
    ]
    messages = [message.decode(errors="replace").encode() for message in messages]
    assert contents(parse_messages(messages)) == contents(from_objects(map(load, messages)))


@pytest.mark.parametrize(
    "form", [{}, {"is_quoted": True}, {"escape": "\\"}, {"quote": ""}, {"omitted": 2}]
)
def test_the_csv_scanner_agrees_with_the_csv_module(form):
    chance, columns = random.Random(str(form)), list(orders(1)[0])
    dialect = Dialect(",", columns, "." * len(columns), **form)
    texts = as_csv(orders(2500)) + as_csv(orders(2500), quoting=csv.QUOTE_ALL)
    rows = [mutated(chance, row, b'",  .-e19x\t\\') for row in texts.encode().splitlines()]
    rows = [row.decode(errors="replace").encode() for row in rows]
    starts = starts_of([len(row) + 1 for row in rows])
    found = parse_rows(b"\n".join(rows), starts[:-1], starts[1:] - 1, dialect)
    assert contents(found) == contents(from_objects(load_row(row, dialect) for row in rows))


@pytest.mark.parametrize("width", [1, 7, 40, 700])
@pytest.mark.parametrize("alphabet", ["0123456789", "0019..-+e x"])
def test_short_cells_are_the_numbers_that_float_reads(width, alphabet):
    def number(text):
        try:
            return float(text) if np.isfinite(float(text)) else None
        except ValueError:
            return None

    chance = random.Random(width)
    texts = ["".join(chance.choices(alphabet, k=chance.randint(1, 9))) for _ in range(5600)]
    rows = [",".join(row).encode() for row in np.reshape(texts, (-1, width)).tolist()]
    starts, columns = starts_of([len(row) + 1 for row in rows]), [f"c{n}" for n in range(width)]
    found = parse_rows(
        b"\n".join(rows), starts[:-1], starts[1:] - 1, Dialect(",", columns, "." * width)
    )
    assert found.all_finite == alphabet.isdigit()
    plain = [at for at, text in enumerate(texts) if number(text) is not None]
    assert found.cells.number[plain].tolist() == [float(texts[at]) for at in plain]
    np.testing.assert_array_equal(
        found.cells.number, from_objects({"x": text} for text in texts).cells.number
    )


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 1000])
@pytest.mark.parametrize("values", [1, 3, 256])
def test_every_place_of_a_byte_is_found(length, values):
    text = np.random.default_rng(length).integers(0, values, length, np.uint8)
    np.testing.assert_array_equal(find_byte(text, 0), np.flatnonzero(text == 0))


@pytest.mark.parametrize("longest", [1, 6, 7, 8, 9, 17, 140])
def test_distinct_values_are_those_that_python_tells_apart(longest):
    chance = random.Random(longest)
    stem = "a" * (longest - 1)
    pool = [
        stem[: chance.randint(0, longest)] + chance.choice("abÿ"[: 2 + (longest > 1)])
        for _ in range(30)
    ]
    pool = [word for word in pool if len(word.encode()) <= longest] + [stem + "z", 1, 2.5, None]
    records = from_objects({"x": chance.choice(pool)} for _ in range(500))
    spellings, which = distinct(records, np.arange(500))
    assert [spellings[it] for it in which] == list(map(records.spelling, range(500)))
    compared = [word for word in spellings if len(word.encode()) <= 128]
    assert len(compared) == len(set(compared))


def test_rows_with_line_breaks_are_split_as_the_csv_module_does(tmp_path, monkeypatch):
    monkeypatch.setattr("unflip_connectors.files.text._READ_BYTES", 61)
    monkeypatch.setattr("unflip_connectors.files.formats._SAMPLE_BYTES", 200)
    chance, text = random.Random(0), io.StringIO()
    rows = [
        ["a" + "".join(chance.choices('x",\n ', k=5)) + "z" for _ in range(3)] for _ in range(500)
    ]
    csv.writer(text).writerows([["one", "two", "label"], *rows])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    with closing(SourceSpec((str(tmp_path / "a.csv"),)).open()) as source:
        found = [row for block in blocks_of(source, 7) for row in contents(block.records)]
    assert [[value for _, value in row] for row in found] == rows


SAMPLES = {
    "a.csv": as_csv(orders(30)),
    "a.jsonl": as_jsonl(orders(30)),
    "tags.jsonl": as_jsonl([{"x": n, "label": ["a", "b"][: n % 3]} for n in range(30)]),
    "a.json": json.dumps(orders(30), indent=1),
    "a.svm": "".join(f"{n % 2} 1:{n}.5 7:2\n" for n in range(30)),
    "a.vw": "".join(f"{n % 2} 2 'e{n}|a x:{n}.5 c=d |b e f\n" for n in range(30)),
    "a.arff": "@relation r\n@attribute x real\n@attribute 'c' {0,1}\n@data\n"
    + "1.5,0\n{0 2, 1 1}\n" * 15,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_no_bytes_crash_a_reader_and_every_event_is_accounted_for(tmp_path, name):
    chance, path, read = random.Random(name), tmp_path / name, 0
    for trial in range(150):
        data = (
            chance.randbytes(chance.randint(0, 60)) if trial % 10 == 0 else SAMPLES[name].encode()
        )
        for _ in range(chance.randint(0, 12)):
            data = mutated(chance, data, b'{}[]",;:\\\n\r\x00\xff\xc3 e9.-@%#|')
        path.write_bytes(data[: chance.randint(0, len(data))] if trial % 4 == 0 else data)
        job = Job(Settings.of({"learner": "nmld" if name == "tags.jsonl" else "auto"}))
        with suppress(InputError), closing(SourceSpec((str(path),)).open()) as source:
            for block in blocks_of(source, chance.randint(5, 40)):
                job.process(block)
        assert job.ledger.events == sum(job.ledger.outcomes.values())
        read += job.ledger.events
    assert read > 1500
