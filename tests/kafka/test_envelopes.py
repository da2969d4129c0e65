import json

import pytest

from tests.kafka.reading import rows
from unflip_connectors.envelopes import unwrap
from unflip_records.json_lines import parse_messages

ROW = {"id": 7, "price": 3.5, "source": "web", "op": "sale", "label": 1}
READ = {name: str(value) for name, value in ROW.items()}


def change(op, before=None, after=None):
    source = {"connector": "postgresql", "table": "sales", "lsn": 99}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1}


def connect(payload):
    return {"schema": {"type": "struct", "fields": [{"field": "id"}]}, "payload": payload}


def unwrapped(events, label="label"):
    return rows(unwrap(parse_messages([json.dumps(event).encode() for event in events]), label))


CASES = [
    (ROW, READ),
    (connect(ROW), READ),
    ({"schema": None, "payload": ROW}, READ),
    (change("c", after=ROW), READ),
    (change("r", after=ROW), READ),
    (change("u", before=ROW | {"label": 0, "old": 1}, after=ROW), READ),
    (connect(change("u", before=ROW | {"label": 0}, after=ROW)), READ),
    (change("d", before=ROW), "tombstone"),
    (connect(change("d", before=ROW)), "tombstone"),
    (change("t"), "tombstone"),
    (connect(None), "tombstone"),
    (change("c", after=json.dumps(ROW)), "malformed"),
    # These only look like envelopes.
    ({"op": "u", "before": 1, "after": 2}, {"op": "u", "before": "1", "after": "2"}),
    ({"op": "add", "after": {"n": 2}}, {"op": "add", "after.n": "2"}),
    ({"schema": "v2", "payload": {"n": 2}}, {"schema": "v2", "payload.n": "2"}),
    ({"schema": None, "payload": {"n": 2}, "k": 1}, {"schema": "", "payload.n": "2", "k": "1"}),
]


def test_only_the_row_is_read_whatever_else_is_in_the_block():
    events, expected = map(list, zip(*CASES, strict=True))

    assert unwrapped(events) == expected
    assert [unwrapped([event])[0] for event in events] == expected


@pytest.mark.parametrize(("wrap", "prefix"), [(dict, "after."), (connect, "payload.after.")])
def test_a_label_named_by_its_whole_path_keeps_the_paths(wrap, prefix):
    events = [wrap(change("u", before=ROW, after=ROW)), wrap(change("d", before=ROW))]

    assert unwrapped(events, f"{prefix}label") == [
        {prefix + name: value for name, value in READ.items()},
        "tombstone",
    ]
