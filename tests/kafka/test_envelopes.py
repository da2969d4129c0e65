import base64
import json

import pytest

from tests.kafka.reading import rows
from unflip_connectors.envelopes import unwrap
from unflip_connectors.kafka.keys import with_keys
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


def encoded(unscaled: int) -> str:
    return base64.b64encode(unscaled.to_bytes(9, signed=True)).decode()


def decimal(scale: int, **more) -> dict:
    name = "org.apache.kafka.connect.data.Decimal"
    return {"type": "bytes", "name": name, "parameters": {"scale": str(scale)}, **more}


def struct(*fields, **more) -> dict:
    return {"type": "struct", "fields": list(fields), **more}


def priced(value, schema=None) -> dict:
    fields = {"type": "string", "field": "note"}, (schema or decimal(2)) | {"field": "price"}
    return {"schema": struct(*fields), "payload": {"note": "AT9Q", "price": value}}


VARIABLE = struct(
    {"type": "int32", "field": "scale"},
    {"type": "bytes", "field": "value"},
    name="io.debezium.data.VariableScaleDecimal",
)
SALE = struct(decimal(3, field="price"), {"type": "bytes", "field": "note"})
DECIMALS = [
    (priced("AT9Q"), "817.44"),
    (priced("AT9Q", decimal(4)), "8.1744"),
    (priced(encoded(-5)), "-0.05"),
    (priced(encoded(12), decimal(-3)), "12000"),
    (priced(encoded(2**70 + 1), decimal(0)), str(2**70 + 1)),
    (priced("1234"), "-26588.24"),  # base64 that reads as a number
    (priced(817.44), "817.44"),  # decimal.format=NUMERIC
    (priced(None), ""),
    (priced("AT9Q", {"type": "bytes"}), "AT9Q"),
    (priced({"scale": 1, "value": "AT9Q"}, VARIABLE), "8174.4"),
    (
        {
            "schema": struct(SALE | {"field": "before"}, SALE | {"field": "after"}),
            "payload": change("c", after={"price": "AT9Q", "note": "AT9Q"}),
        },
        "81.744",
    ),
]


@pytest.mark.parametrize("sort_keys", [False, True])
def test_decimals_are_read_by_the_scale_that_each_record_declares(sort_keys):
    lines = [json.dumps(event, sort_keys=sort_keys).encode() for event, _ in DECIMALS]
    records = unwrap(parse_messages(lines))

    assert rows(records) == [{"note": "AT9Q", "price": price} for _, price in DECIMALS]
    prices = records.cells.number[records.cells_of([records.fields.index("price")])]
    assert prices[:7].tolist() == [float(price) for _, price in DECIMALS[:7]]


@pytest.mark.parametrize("event", [priced("not base64"), priced("AT9Q", decimal(10**9))])
def test_a_broken_decimal_rejects_its_record_only(event):
    assert unwrapped([event, priced("AA==")]) == ["malformed", {"note": "AT9Q", "price": "0.00"}]


def test_a_decimal_key_is_the_same_id_as_in_the_row():
    key = {"schema": struct(decimal(0, field="id")), "payload": {"id": "AT9Q"}}
    records = with_keys(parse_messages([b"{}"]), [json.dumps(key).encode()], "id", lambda it: it)

    assert rows(records) == [{"id": "81744"}]
