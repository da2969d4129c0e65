"""Columns as JSON lines, against Polars and the standard library."""

import json

import numpy as np
import polars as pl
import pytest

from unflip.columns import ByName, Words
from unflip.origins import Origins
from unflip.runtime.lines import ColumnTable, json_lines
from unflip.runtime.outputs import table_of

RNG = np.random.default_rng(0)
ROUND = [float(f"{digits}e{power}") for power in range(-324, 309) for digits in (1, 5, 12, 125)]
EDGES = np.concatenate([2.0 ** np.arange(-1074, 1024), ROUND, [0, np.inf, np.nan]])
NUMBERS = {
    "edges": np.concatenate([EDGES, -EDGES, np.nextafter(EDGES, 0), np.nextafter(EDGES, np.inf)]),
    "any bits": RNG.integers(0, 2**64, 50_000, np.uint64).view(np.float64),
    "chances": RNG.random(20_000) ** RNG.integers(1, 9, 20_000),
    "ties": RNG.integers(0, 2**56, 20_000) / 8,
    "subnormal": np.arange(2000).view(np.float64),
    "integers": np.append(
        RNG.integers(-(2**63), 2**63, 5000) >> RNG.integers(0, 64, 5000),
        [-(2**63), 2**63 - 1, *(10**power - less for power in range(19) for less in (0, 1))],
    ),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_have_the_fewest_digits_that_read_back(kind):
    columns = {"a": NUMBERS[kind]}
    lines = json_lines(ColumnTable(len(columns["a"]), columns))
    assert lines.decode().split() == pl.DataFrame(columns).write_ndjson().split()


def test_lines_are_those_of_the_json_module():
    ids, words = [7, "7", None, 'é"\\\n'], [None, "\x01\t", "ü"]
    places = [{"source": 'a "b".csv', "line": line} for line in range(9, 13)]
    which, scores = np.array([2, 0, 1, -1]), np.arange(12).reshape(4, 3) / 7
    columns = {
        "odd": np.array([True, False] * 2),
        'a "word"': Words(words, which),
        "scores": ByName(["x", "\n", "unknown"], scores, np.array([0, 1, 2, 2])),
        "any": np.array(["a", None, 1, [2]], object),
    }
    expected = [
        {
            **({} if ids[row] is None else {"id": ids[row]}),
            **places[row],
            "odd": row % 2 == 0,
            'a "word"': words[which[row]],
            "scores": dict(zip("x\n"[:row], scores[row], strict=False)),
            "any": columns["any"][row],
        }
        for row in range(4)
    ]
    origins = Origins.of(list(zip(range(4), ids, places, strict=True)))
    assert json_lines(table_of(origins, columns, with_places=True)).decode() == "".join(
        json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in expected
    )
