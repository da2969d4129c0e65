"""Ids, and packed rows by key."""

import random
from collections import OrderedDict

import numpy as np
import pytest

from unflip.store import journal
from unflip.store.ids import Ids, number_keys, read_ids
from unflip.store.packed import Packed
from unflip.store.parts import PackedPart, PartReader, interleaved, joined
from unflip.store.rows import RowStore
from unflip_records.json_lines import parse_messages
from unflip_records.objects import from_objects

SPELLINGS = {
    "17": 17,
    "-3": -3,
    "0": 0,
    "7.0": 7,
    "1.5": "1.5",
    '"17"': "17",
    '"007"': "007",
    '"NA"': "NA",
    '"é\\"x"': 'é"x',
    '""': None,
    "null": None,
    "12345678901234567890123": 12345678901234567890123,
}


def test_ids_keep_their_type_and_join_by_their_text():
    records = parse_messages([b'{"id": %s}' % text.encode() for text in SPELLINGS] + [b"{}"])
    ids, expected = read_ids(records, [records.fields.index("id")]), [*SPELLINGS.values(), None]
    assert ids.tolist() == expected
    assert (
        ids.keys.tolist()
        == Ids.of([id_ if id_ is None else str(id_) for id_ in expected])[2].tolist()
    )
    assert ids.present.tolist() == [id_ is not None for id_ in expected]
    typed = from_objects([{"id": 2.5}, {"id": 4.0}])
    assert read_ids(typed, [0], np.array([1, 0])).tolist() == [4, "2.5"]


def test_keys_differ():
    texts = Ids.of([*range(50_000), *(f"order-{n:012}" for n in range(50_000))]).keys
    assert len({*texts.tolist(), *number_keys(np.arange(50_000)).tolist()}) == 150_000


def test_a_part_that_is_absent_differs_from_an_empty_one():
    words, present = [b"", b"x" * 20_000, b"unused", b"y" * 128], [True, True, False, True]
    parts = [PackedPart(Packed.of(words), np.array(present)), *[None] * 8, Packed.of(words[::-1])]
    rows = PartReader.of(joined(parts))
    assert rows.part(0).packed.tolist() == [b"", words[1], b"", words[3]]
    assert (rows.part(0).present.tolist(), rows.part(3).present.any()) == (present, False)
    assert rows.part(9).packed.tolist() == words[::-1]


@pytest.mark.parametrize("block", [1, 7, 400])
def test_a_store_is_an_ordered_dict_with_a_limit(block, monkeypatch):
    monkeypatch.setattr(journal, "_SMALL", 100)
    monkeypatch.setattr(journal, "_PIECE", 2000)
    rng, limit = random.Random(0), 6000
    calls = [
        (rng.randrange(1, 90), rng.randbytes(rng.randrange(200)), rng.random() < 0.7)
        for _ in range(1200)
    ]
    plain, expected, evicted = OrderedDict(), [], 0
    for key, row, is_put in calls:
        old = plain.pop(key, None)
        expected += [old] * (old is not None and not is_put)
        plain.update({key: row} if is_put else {})
        while sum(len(row) + journal.ENTRY_BYTES for row in plain.values()) > limit:
            plain.popitem(last=False)
            evicted += 1

    store, taken = RowStore(limit), []
    for first in range(0, len(calls), block):
        keys, rows, is_put = zip(*calls[first : first + block], strict=True)
        taken += store.exchange(Ids.of(keys).keys, Packed.of(rows), np.array(is_put))[1].tolist()
        if first % 50 == 0:
            state, store = store.state(), RowStore(limit)
            store.restore(state)
    assert (taken, store.evicted, len(store)) == (expected, evicted, len(plain))
    assert store.get(Ids.of(list(plain)).keys)[1].tolist() == list(plain.values())


def test_keys_that_share_their_slot_and_its_tag_are_told_apart():
    keys = np.arange(1, 41, dtype=np.uint64) << np.uint64(20)
    rows, store = [b"%d" % number for number in range(40)], RowStore(1 << 20)
    store.put(keys[:30], Packed.of(rows[:30]))
    assert store.take(keys[:10])[1].tolist() == rows[:10]
    store.put(keys[25:], Packed.of(rows[25:]))
    found, held = store.get(keys)
    assert (found.tolist(), held.tolist()) == ([False] * 10 + [True] * 30, rows[10:])


def test_parts_of_several_sources_interleave_and_short_arrays_are_filled_up():
    wide, narrow = np.arange(6.0).reshape(2, 3), np.array([[7.0], [8.0]])
    sources = [
        {4: PackedPart(Packed.of_array(wide), np.array([True, True]))},
        {4: PackedPart(Packed.of_array(narrow), np.array([True, False]))},
    ]
    rows = PartReader.of(interleaved(sources, [np.array([0, 2]), np.array([1, 3])]))
    otherwise = np.array([-1.0, -2.0, -3.0])
    assert rows.numbers(4, otherwise).tolist() == [[0, 1, 2], [7, -2, -3], [3, 4, 5], [-1, -2, -3]]
    assert rows.numbers(5, otherwise).tolist() == [[-1, -2, -3]] * 4
