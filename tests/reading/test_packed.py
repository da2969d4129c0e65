"""Collections inside a string, Spark's vectors, and the items of lists."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reading.contents import contents
from unflip_records import limits
from unflip_records.lists import item_places, with_chosen_items
from unflip_records.objects import from_objects
from unflip_records.packed import unpacked
from unflip_records.printed import read_collection
from unflip_records.tables import from_table


def opened_up(records, kept=()):
    return list(map(dict, contents(unpacked(records, kept.__contains__, as_format_2=False))))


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
    assert contents(unpacked(packed, lambda _: False, as_format_2=False)) == contents(plain)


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
    assert unpacked(records, lambda _: False, as_format_2=False).problems == {0: limits.TOO_DEEP}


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
    assert unpacked(records, lambda _: False, as_format_2=False) is records


@settings(max_examples=60)
@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=30), max_size=6),
    st.sampled_from([json.dumps, repr, lambda it: repr(tuple(it)), lambda it: str(np.array(it))]),
)
def test_any_names_survive_being_printed(names, printed):
    assert read_collection(printed(names)) == names


@pytest.mark.parametrize(
    "text",
    [
        "{'a', 'b c'}",
        "frozenset({'a', 'b c'})",
        "array(['a', 'b c'], dtype='<U3')",
        "[np.str_('a'), np.str_('b c')]",
        '{a,"b c"}',
        "[a, b c]",
        "WrappedArray(a, b c)",
        'c("a", "b c")',
        "ARRAY['a','b c']",
    ],
)
def test_each_program_s_list_is_read(text):
    assert read_collection(text) == ["a", "b c"]


def test_words_without_quotes_stay_whole():
    items = ["None of these", "Other (misc)", "it's", "1 star", "type:bug"]
    assert read_collection(f"[{', '.join(items)}]") == items


VECTOR = np.arange(-20, 20) / 8


@pytest.mark.parametrize(
    "text",
    [
        str(VECTOR),
        repr(VECTOR.astype(np.float32)),
        str(list(VECTOR)),
        str(tuple(VECTOR.tolist())),
        "{" + ",".join(map(str, VECTOR)) + "}",
        f"tensor({VECTOR.tolist()}, device='cuda:0')",
    ],
)
def test_a_printed_vector_is_its_numbers_but_not_to_a_model_of_format_2(text):
    records = from_objects([{"v": text}])
    assert contents(unpacked(records, lambda _: False, as_format_2=False)) == [
        [("v[]", number) for number in VECTOR]
    ]
    assert unpacked(records, lambda _: False, as_format_2=True) is records


def test_remarks_stay_text_and_an_abbreviated_vector_is_rejected():
    remarks = [{"v": it} for it in ("(none)", '("x")', "[a, b]", "list(of things)", "[...]")]
    assert opened_up(from_objects(remarks)) == remarks
    records = from_objects([{"v": str(np.arange(2000))}])
    assert "'...'" in unpacked(records, lambda _: False, as_format_2=False).problems[0].detail


def test_a_sparse_vector_is_read_as_spark_prints_it():
    found = opened_up(from_objects([{"v": "(3,[0,2],[1.5,2.0])"}]))
    assert found == [{"v.0": 1.5, "v.1": 0, "v.2": 2}]


ANSWERS = [
    {"a": [{"by": 1, "r": [{"v": "x"}]}, {"by": 2, "r": [{"v": "y"}]}]},
    {"a": [{"by": 3, "r": [{"v": "z"}]}]},
    {"a": []},
]


@pytest.mark.parametrize("through", [from_objects, from_table], ids=["json", "parquet"])
@pytest.mark.parametrize(
    ("path", "values"),
    [("a[0].r[0].v", ["x", "z"]), ("a[1].by", [2]), ("a[-1].r[].v", ["y", "z"]), ("a[2].by", [])],
)
def test_an_index_chooses_an_item_and_the_others_are_dropped(through, path, values):
    records = through(pa.RecordBatch.from_pylist(ANSWERS) if through is from_table else ANSWERS)
    chosen = with_chosen_items(records, [path])
    ending = path.rpartition(".")[2]
    found = [cell for row in contents(chosen) for cell in row if cell[0].endswith(ending)]
    assert found == [(path, value) for value in values]
    assert contents(with_chosen_items(chosen, [path])) == contents(chosen)


@pytest.mark.parametrize(
    ("items", "places"),
    [
        ([{"u": 1, "v": 1}, {"u": 1}, {"u": 1, "v": 1}], [(0,), (2,)]),
        ([{"u": 1, "v": 1}, {"v": 1}, {"u": 1, "v": 1}], [(0,), (1,), (2,)]),
        ([{"u": 1, "v": 1}, {"v": 1, "u": 1}], [(0,), (1,)]),
        ([{"u": 1, "v": []}, {"u": 1, "v": [1, 1]}], [(0, 0), (1, 0), (1, 1)]),
    ],
)
def test_items_are_told_apart_where_keys_are_absent(items, places):
    records = from_objects([{"a": items}])
    wanted = [at for at, name in enumerate(records.fields) if ".v" in name]
    assert item_places(records, records.cells_of(wanted)) == places
