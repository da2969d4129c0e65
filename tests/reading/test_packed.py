"""JSON inside a string, and Spark's vectors."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reading.contents import contents
from unflip_records import limits
from unflip_records.objects import from_objects
from unflip_records.packed import unpacked
from unflip_records.tables import from_table


def opened_up(records, kept=()):
    return list(map(dict, contents(unpacked(records, kept.__contains__))))


VALUES = st.recursive(
    st.booleans() | st.integers(-99, 99) | st.text("aé' \"", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=60)
@given(
    st.lists(st.dictionaries(st.text("xy", min_size=1), VALUES, max_size=3), min_size=1),
    st.sampled_from([json.dumps, repr]),
)
def test_an_object_in_a_string_is_read_as_the_object(payloads, written):
    packed = from_objects({"n": n, "p": written(it)} for n, it in enumerate(payloads))
    plain = from_objects({"n": n, "p": it} for n, it in enumerate(payloads))
    assert contents(unpacked(packed, lambda _: False)) == contents(plain)


def test_strings_in_strings_and_lists_are_opened_and_other_strings_stay():
    events = [
        {"p": json.dumps({"body": json.dumps({"x": 1})}), "q": "[2.5]", "kept": '{"a": 1}'},
        {"p": '{"x": broken}', "q": "[deleted]"},
    ]
    assert opened_up(from_objects(events), ["kept"]) == [
        {"p.body.x": 1, "q[]": 2.5, "kept": '{"a": 1}'},
        events[1],
    ]


def test_the_limits_hold_inside_a_string():
    records = from_objects([{"p": "[" * 40 + "]" * 40}, {"p": "[1]"}])
    assert unpacked(records, lambda _: False).problems == {0: limits.TOO_DEEP}


@pytest.mark.parametrize("size", [4, 1000])
@pytest.mark.parametrize("through", [from_objects, from_table], ids=["json", "parquet"])
def test_sparse_and_dense_vectors_are_read_by_index(size, through):
    chance = np.random.default_rng(0)
    X = chance.normal(size=(60, size)) * (chance.random((60, size)) < 2 / size)
    rows = [
        {"type": 0, "size": size, "indices": np.flatnonzero(x).tolist(), "values": list(x[x != 0])}
        if number % 3
        else {"type": 1, "size": None, "indices": None, "values": list(x)}
        for number, x in enumerate(X)
    ]
    events = [{"v": row} for row in rows]
    records = through(pa.RecordBatch.from_pylist(events) if through is from_table else events)
    assert opened_up(records) == [
        {f"v.{at}": value for at, value in enumerate(x) if value or size <= limits.MAX_FILLED}
        for x in X
    ]


def test_a_field_that_is_only_called_values_is_no_vector():
    records = from_objects([{"v": {"type": 2, "values": [1, 2]}}, {"v": {"values": [3]}}])
    assert unpacked(records, lambda _: False) is records
