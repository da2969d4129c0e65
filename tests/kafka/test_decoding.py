"""Keys, and Avro with a Schema Registry on loopback."""

import base64
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import fastavro
import pytest

from tests.kafka.reading import read_to_end, rows, wait_until
from unflip_connectors.kafka import avro as avro_module
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError, RunError

LOGIN = "schema_registry_username=learner", "schema_registry_password=hunter2"
BASIC = {"Authorization": f"Basic {base64.b64encode(b'learner:hunter2').decode()}"}


def record(name, /, **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


SALE = record(
    "Sale",
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    city=["null", "string"],
)
CHANGE = record("Change", before=["null", "Sale"], after=["null", "Sale"], op="string")
KEY = record("Key", sale="long")
NULL_DEFAULT = record("Note") | {"fields": [{"name": "text", "type": "string", "default": None}]}
REFERENCES = [
    {"name": "Sale", "subject": "shop/sale", "version": 3},
    {"name": "Key", "subject": "key", "version": 1},
]
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(SALE)},
    # This version is soft-deleted, so the registry gives it only on request.
    "/subjects/shop%2Fsale/versions/3?deleted=true": {"schema": json.dumps(SALE)},
    "/subjects/key/versions/1?deleted=true": {"schema": json.dumps(KEY)},
    "/schemas/ids/2": {"schema": json.dumps(CHANGE), "references": REFERENCES[:1]},
    "/schemas/ids/6": {"schema": '["Sale", "Key"]', "references": REFERENCES},
    "/schemas/ids/7": {"schema": json.dumps(NULL_DEFAULT)},
    "/schemas/ids/8": {"schema": '"string"'},
    "/schemas/ids/3": {"schema": json.dumps(KEY)},
    "/schemas/ids/4": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/5": {"schema": "message Sale {}", "schemaType": "PROTOBUF"},
}
ROW = {"price": Decimal("3.50"), "at": datetime(2026, 3, 1, tzinfo=UTC), "city": "Köln"}
READ = {"price": "3.5", "at": "2026-03-01 00:00:00+00:00", "city": "Köln"}


def framed(number: int, data: bytes) -> bytes:
    return number.to_bytes(5) + data


def avro(number: int, schema, value) -> bytes:
    named, data = {}, BytesIO()
    if schema is not SALE:
        fastavro.parse_schema(SALE, named)
    fastavro.schemaless_writer(data, fastavro.parse_schema(schema, named), value)
    return framed(number, data.getvalue())


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, subject = self.path.partition("?subject=")
        status, body = 200, self.server.answers.get(path)
        if self.server.is_down:
            status, body = 503, {}
        elif any(self.headers[name] != value for name, value in self.server.wanted.items()):
            status, body = 401, {"error_code": 401}
        elif self.server.only_subject not in (None, subject):
            status, body = 403, {"error_code": 40301}
        elif body is None:
            codes = {"schemas": 40403, "subjects": 40402}
            status, body = 404, {"error_code": codes.get(path.split("/")[1], 404)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Quietly."""


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        server.is_down, server.url = False, f"http://127.0.0.1:{server.server_port}"
        server.answers, server.only_subject, server.wanted = dict(ANSWERS), None, BASIC
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def all_rows(source) -> list:
    return [row for block in read_to_end(source) for row in rows(block.records)]


@pytest.fixture
def read(mock, open_source):
    """The rows that come of (key, value) pairs."""

    def read_pairs(pairs, *options, **settings):
        topic = mock.create_topic()
        mock.produce(topic, [value for _, value in pairs], keys=[key for key, _ in pairs])
        return all_rows(open_source(mock, topic, *options, **settings))

    return read_pairs


def test_avro_is_read_by_the_schema_that_each_message_names(read, registry):
    cases = [
        (avro(1, SALE, ROW), READ),
        (avro(2, CHANGE, {"before": ROW | {"city": "Bonn"}, "after": ROW, "op": "u"}), READ),
        (avro(2, CHANGE, {"before": ROW, "after": None, "op": "d"}), "tombstone"),
        (None, "tombstone"),
        (framed(6, b"\0" + avro(1, SALE, ROW)[5:]), READ),  # a union's branch, then its value
        (framed(6, b"\2\x0e"), {"sale": "7"}),
        (framed(7, b"\4hi"), {"text": "hi"}),
        (framed(4, b'{"n": 1}'), {"n": "1"}),
        (b'{"n": 2}', {"n": "2"}),
        (avro(1, SALE, ROW)[:-2], "malformed"),
        (avro(1, SALE, ROW) + b"\0", "malformed"),
        (framed(5, b"\0\x08\x01"), "malformed"),
        (framed(99, b"\x02"), "malformed"),
    ]
    pairs = [(None, value) for value, _ in cases]

    assert read(pairs, *LOGIN, registry=registry.url) == [expected for _, expected in cases]


def test_a_key_is_read_into_a_field_however_it_is_written(read, registry):
    keys = {
        b"a-1": "a-1",
        "é".encode(): "é",
        b'"quoted"': "quoted",
        b'{"sale": 12}': "12",
        b'{"schema": {"type": "struct"}, "payload": {"sale": 13}}': "13",
        b'{"shop": 1, "sale": 2}': '{"sale":2,"shop":1}',
        avro(3, KEY, {"sale": 2**60 + 1}): str(2**60 + 1),
        framed(8, b"\4hi"): "hi",
        (258).to_bytes(8): "0000000000000102",
        None: "own",
    }
    pairs = [(key, b'{"id": "own", "n": 1}') for key in keys]

    found = read(pairs, *LOGIN, registry=registry.url, key_field="id")

    assert found == [{"id": text, "n": "1"} for text in keys.values()]


def test_plain_keys_need_no_registry_and_envelopes_can_be_kept(read):
    pairs = [(b"1", b'{"op": "c", "after": {"n": 1}}'), (b"2", None), (None, b'{"n": 3}')]

    assert read(pairs, key_field="id") == [{"id": "1", "n": "1"}, "tombstone", {"n": "3"}]
    assert read(pairs, keeps_envelopes=True)[0] == {"op": "c", "after.n": "1"}


def test_a_json_schema_key_needs_no_registry(read):
    keys = {
        framed(4, b'"order-1"'): "order-1",
        framed(4, b'{"sale": 12}'): "12",
        framed(4, b"123"): "123",
        (0x313233).to_bytes(8): "0000000000313233",  # a long, whose last bytes read as 123
        framed(3, b"\x0e"): "00000000030e",
    }

    found = read([(key, b'{"n": 1}') for key in keys], key_field="id")

    assert [row["id"] for row in found] == list(keys.values())


def test_a_schema_that_was_missing_is_asked_for_again(mock, open_source, registry, monkeypatch):
    monkeypatch.setattr(avro_module, "_MISSING_SECONDS", 0)
    topic = mock.create_topic()
    mock.produce(topic, [avro(40, SALE, ROW)])
    source = open_source(mock, topic, *LOGIN, registry=registry.url)
    assert all_rows(source) == ["malformed"]

    registry.answers["/schemas/ids/40"] = ANSWERS["/schemas/ids/1"]
    source.seek({})

    assert all_rows(source) == [READ]


def test_a_login_may_be_limited_to_the_topic_s_subject(mock, open_source, registry):
    topic = mock.create_topic()
    mock.produce(topic, [avro(3, KEY, {"sale": 7})])
    registry.only_subject = f"{topic}-value"

    assert all_rows(open_source(mock, topic, *LOGIN, registry=registry.url)) == [{"sale": "7"}]
    registry.only_subject = "another-value"
    with pytest.raises(RunError, match="status 403"):
        all_rows(open_source(mock, topic, *LOGIN, registry=registry.url))


def test_a_bearer_token_goes_with_its_cluster_and_pool(read, registry):
    registry.wanted = {
        "Authorization": "Bearer made-up",
        "target-sr-cluster": "lsrc-1",
        "Confluent-Identity-Pool-Id": "pool-2",
    }
    options = "token=made-up", "logical_cluster=lsrc-1", "identity_pool=pool-2"
    options = [f"schema_registry_{option}" for option in options]

    assert read([(None, avro(1, SALE, ROW))], *options, registry=registry.url) == [READ]


def test_an_outage_of_the_registry_rejects_nothing(mock, open_source, registry):
    topic = mock.create_topic()
    mock.produce(topic, [avro(1, SALE, ROW)] * 3)
    source = open_source(mock, topic, *LOGIN, registry=registry.url)
    registry.is_down = True
    wait_until(lambda: source.read(10).size == 0 and not source.status().connected)
    registry.is_down = False

    assert all_rows(source) == [READ] * 3
    assert source.status().connected


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_secret_from_a_file_loses_its_newline(read, registry, monkeypatch, ending):
    monkeypatch.setenv("UNFLIP_KAFKA_SCHEMA_REGISTRY_PASSWORD", f"hunter2{ending}")

    assert read([(None, avro(1, SALE, ROW))], LOGIN[0], registry=registry.url) == [READ]


@pytest.mark.parametrize(
    ("password", "path", "status"), [("wrong", "", 401), ("hunter2", "/x", 404)]
)
def test_a_wrong_login_or_path_is_an_error_at_the_start(read, registry, password, path, status):
    with pytest.raises(InputError, match=f"status {status}.*--schema-registry") as raised:
        read([], LOGIN[0], f"schema_registry_password={password}", registry=registry.url + path)
    assert password not in str(raised.value)


@pytest.mark.parametrize("url", ["http://learner:hunter2@127.0.0.1", "127.0.0.1:8081", ""])
def test_a_registry_s_address_is_checked_and_never_quoted(url):
    with pytest.raises(InputError, match="--schema-registry must be") as raised:
        KafkaSettings(registry=url)
    assert "hunter2" not in str(raised.value)


def test_a_start_is_a_word_or_a_time():
    times = ["2026-03-01 12:00", "2026-03-01T12:00Z", "1772366400", "1772366400000"]

    assert {KafkaSettings(start=time).start_time for time in times} == {1_772_366_400_000}
    with pytest.raises(InputError, match="--start is 'yesterday'"):
        KafkaSettings(start="yesterday")
