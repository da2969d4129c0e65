"""The parsers of ARFF, LIBSVM, Vowpal Wabbit's format and numbers, against independent readers."""

import io
import json
import math
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import arff as scipy_arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from tests.logs import write
from tests.reading.contents import contents, mutated, opened, read
from unflip_connectors.files import arff, vowpal
from unflip_connectors.files.spans import split_json_values
from unflip_records.records import Problem, starts_of
from unflip_records.values import spelled_number


def records_of(path):
    with opened(path) as source:
        return source.read(10_000).records


ARFF_HEADER = """% about
@relation r
@attribute x numeric % in metres
@attribute 'the shape' {1, 2,
    3,}
@attribute\tnote\tstring
@attribute class {0,1}
@data
"""


@pytest.mark.parametrize(
    ("row", "weight"),
    [
        ("1.5,2,'a, b%',1", 1),
        ("1.5,2,'a, b%',1,", 1),
        ("1.5\t2\t'a, b%'\t1", 1),
        ('1.5 2, "a, b%" 1', 1),
        ("1.5,2,'a, b%',1 % it's a note, {3}", 1),
        ("1.5,2,'a, b%',1%note", 1),
        ("1.5,2,'a, b%',1,{2}", 2),
        ("1.5, 2, 'a, b%', 1, { 0.5 } % a note", 0.5),
        ("{0 1.5,1 2,2 'a, b%',3 1,}", 1),
        ("{0\t1.5, 1 2, 2 'a, b%', 3 1},{3}", 3),
    ],
)
def test_each_way_to_write_an_arff_row(tmp_path, row, weight):
    records = records_of(write(tmp_path / "a.arff", f"{ARFF_HEADER}{row}\n  % a note\n"))
    assert list(map(dict, contents(records))) == [
        {"x": 1.5, "the shape": 2, "note": "a, b%", "label": 1}
    ]
    assert (1 if records.weights is None else records.weights[0]) == weight
    assert records.declared == {"x": "number", "the shape": "category", "label": "category"}


@pytest.mark.parametrize("row", ["1,2,a,1,{-1}", "1,2,a,1,{nan}", "1,2,a", "1,2,a,1,7", "{9 1}"])
def test_a_broken_arff_row_is_rejected(tmp_path, row):
    (found,) = read(write(tmp_path / "a.arff", ARFF_HEADER + row))
    assert isinstance(found, Problem)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.floats(-1e30, 1e30), st.sampled_from(["a", "b c", "d,e"])), min_size=1),
    st.sampled_from([",", "\t"]),
)
def test_arff_agrees_with_scipy(rows, between):
    head = "@relation r\n@attribute x real\n@attribute label {'a','b c','d,e'}\n"
    lines = [f"{x!r}{between}'{word}'" for x, word in [(0.0, "a"), *rows]]
    expected, _ = scipy_arff.loadarff(io.StringIO("\n".join([head, "@data", *lines])))
    found = arff.parse_rows(map(str.encode, lines), arff.read_header("a", head, "label"))
    assert contents(found) == [[("x", x), ("label", word.decode())] for x, word in expected]


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_text_survives_arffs_quotes(text):
    escaped = text.translate(
        {ord(it): "\\" + to for it, to in zip("\\'\n\r", "\\'nr", strict=True)}
    )
    header = arff.Header(["note", "label"], {}, [], "label")
    records = arff.parse_rows([f"'<{escaped}>',1 % note".encode()], header)
    assert contents(records) == [[("note", f"<{text}>"), ("label", 1)]]


@pytest.mark.parametrize("width", [5, 400])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_agrees_with_scikit_learn(tmp_path, width, zero_based):
    chance, path = np.random.default_rng(width), str(tmp_path / "a.svm")
    X = chance.normal(size=(200, width)) * 10.0 ** chance.integers(-30, 30, (200, width))
    X *= chance.random(X.shape) < 3 / width
    dump_svmlight_file(X, chance.choice([-1, 1], 200), path, zero_based=zero_based, comment="a")
    X, y = load_svmlight_file(path, zero_based=True)
    assert [{name: x for name, x in row if x} for row in read(path)] == [
        {"label": label, **dict(zip(map(str, row.indices), row.data, strict=True))}
        for row, label in zip(X, y, strict=True)
    ]


def plain_vw(line: str):
    """The format as its manual gives it: the cells and the weight, or ValueError."""
    head, *spaces = line.split("|")
    words, cells = head.split(), []
    is_tag = [word.startswith("'") for word in words]
    if words and not head.endswith(" ") and (len(words) > 1 or not is_number(words[0])):
        is_tag[-1] = True
    weight = 1.0
    for place, word in enumerate(words):
        if is_tag[place]:
            cells.append(("id", word.removeprefix("'")))
        elif place > 2 or ":" in word:
            raise ValueError
        elif place == 0:
            cells.append(("label", word))
        elif (number := float(word)) < 0 and place == 1:
            raise ValueError
        elif place == 1:
            weight = number
    if not spaces or len(words) > 4:
        raise ValueError
    for space in spaces:
        name, *words = space.split() if space[:1].strip() else ["", *space.split()]
        name, scale = name.split(":", 1) if ":" in name else (name, 1)
        prefix, scale = f"{name}." * bool(name), float(scale)
        for word in words:
            key, value = word.split(":", 1) if ":" in word else (word, 1)
            if ":" in word and value and not re.match(r"[-+]?\.?\d", value):
                cells.append((prefix + key, value))
            elif ":" in word or scale != 1:
                cells.append(((prefix + key).removesuffix("="), float(value) * scale))
            elif "=" in word[1:-1] and word[0] != "=":
                cells.append((prefix + word.split("=")[0], word.split("=", 1)[1]))
            else:
                cells.append((f"{name or 'features'}[]", word))
    return [(name, float(it) if is_number(it) else it) for name, it in cells], weight


def is_number(word):
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False


def test_the_vw_scanner_agrees_with_a_plain_reading():
    chance = random.Random(0)
    forms = [
        b"-1 0.5 'a1|user age:46 city=lima |item blue hat",
        b"1 |a:2 b c:-.5 | d",
        b"|a b:1 c:x",
    ]
    lines = [mutated(chance, line, b" |:='2x") for line in forms * 1500]
    starts = starts_of([len(line) + 1 for line in lines])
    records = vowpal.parse_lines(
        b"\n".join(lines), starts[:-1], starts[1:] - 1, "label", "id", False, []
    )
    for line, found, weight in zip(lines, contents(records), records.weights, strict=True):
        try:
            expected = plain_vw(line.decode())
        except ValueError:
            assert isinstance(found, Problem), line
        else:
            assert (found, weight) == expected, line


def test_vw_is_known_by_its_lines_and_gets_its_omitted_zeros(tmp_path):
    text = "1 2 first|a x:3 label=b |label:2 c\n-1 | y:1 label:5\n"
    assert list(map(dict, read(write(tmp_path / "train.txt", text)))) == [
        {"label": 1, "id": "first", "a.x": 3, "a.label": "b", "|label.c": 2, "y": 0, "|label": 0},
        {"label": -1, "a.x": 0, "|label.c": 0, "y": 1, "|label": 5},
    ]


@pytest.mark.parametrize("text", ["a|b c|label\n1|x y|0\n", "|a b|label\n0|1 2|0\n1|3 4|1\n"])
def test_a_table_with_bars_is_not_taken_for_vw(tmp_path, text):
    assert records_of(write(tmp_path / "a.txt", text)).tabular


VALUES = st.recursive(
    st.none() | st.integers() | st.text('{}[]",\\\n a', max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text('}"\\'), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=60)
@given(
    st.lists(st.dictionaries(st.text("{a"), VALUES, max_size=2), max_size=4),
    st.sampled_from([None, 1]),
    st.floats(0, 1),
)
def test_a_json_array_is_split_into_its_items_wherever_a_read_ends(items, indent, share):
    data = json.dumps(items, indent=indent).encode()
    first = split_json_values(data[: int(share * len(data))], False)
    rest = split_json_values(data[first.used :], True)
    found = [
        json.loads(data[offset + begin : offset + end])
        for offset, spans in [(0, first), (first.used, rest)]
        for begin, end in zip(spans.begins, spans.ends, strict=True)
    ]
    assert found == items


@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from([".,", ",.", ", ", ".'", ",\u202f"]),
    st.sampled_from(["{}", "${}", "{} €", "({})", "{}-"]),
)
def test_a_decorated_number_is_the_one_that_was_formatted(number, marks, form):
    text = form.format(f"{abs(number):,f}".translate(str.maketrans(".,", marks)))
    sign = -1 if form in ("({})", "{}-") else 1
    assert spelled_number(text, marks[0]) == sign * float(abs(number))
