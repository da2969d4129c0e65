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
from tests.kafka.scripted import Entry, ScriptedBroker
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError

LOGIN = "schema_registry_username=learner", "schema_registry_password=hunter2"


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
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(SALE)},
    "/subjects/shop%2Fsale/versions/3": {"schema": json.dumps(SALE)},
    "/schemas/ids/2": {
        "schema": json.dumps(CHANGE),
        "references": [{"name": "Sale", "subject": "shop/sale", "version": 3}],
    },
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
        status, body = 200, ANSWERS.get(self.path)
        if self.server.is_down:
            status, body = 503, {}
        elif (
            self.headers["Authorization"]
            != f"Basic {base64.b64encode(b'learner:hunter2').decode()}"
        ):
            status, body = 401, {"error_code": 401}
        elif body is None:
            status, body = 404, {"error_code": 40403 if self.path.startswith("/schemas") else 404}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Quietly."""


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        server.is_down, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def read(open_source):
    """The rows that come of (key, value) pairs."""

    def read_pairs(pairs, *options, **settings):
        with ScriptedBroker() as broker:
            broker.logs[0] = [Entry(value, key, 0) for key, value in pairs]
            source = open_source(broker, "clicks", *options, **settings)
            found = [row for block in read_to_end(source) for row in rows(block.records)]
            source.close()
        return found

    return read_pairs


def test_avro_is_read_by_the_schema_that_each_message_names(read, registry):
    cases = [
        (avro(1, SALE, ROW), READ),
        (avro(2, CHANGE, {"before": ROW | {"city": "Bonn"}, "after": ROW, "op": "u"}), READ),
        (avro(2, CHANGE, {"before": ROW, "after": None, "op": "d"}), "tombstone"),
        (None, "tombstone"),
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


def test_an_outage_of_the_registry_rejects_nothing(broker, open_source, registry):
    topic = broker.create_topic()
    broker.produce(topic, [avro(1, SALE, ROW)] * 3)
    source = open_source(broker, topic, *LOGIN, registry=registry.url)
    registry.is_down = True
    wait_until(lambda: source.read(10).size == 0 and not source.status().connected)
    registry.is_down = False

    assert [row for block in read_to_end(source) for row in rows(block.records)] == [READ] * 3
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
