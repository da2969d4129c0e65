import pytest

from unflip_connectors.kafka.messages import parse_values, spelling
from unflip_records.records import TOMBSTONE

PREFIX = b"\0\0\0\x01\x7b"  # schema 379, whose last byte is a brace
AVRO = b"\x06abc\x00\x00\x00\x00\x00\x00\xf8\x3f"  # the string "abc" and the double 1.5
PROTOBUF = b"\x08\x96\x01\x12\x03abc"  # field 1 is 150, and field 2 is "abc"


def test_json_behind_the_registry_s_prefix_reads_like_bare_json():
    records = parse_values([b'{"price": 3.5}', PREFIX + b'{"price": 3.5}'])

    assert (records.fields, records.problems) == (["price"], {})
    assert records.cells.number.tolist() == [3.5, 3.5]


@pytest.mark.parametrize(
    "value",
    [PREFIX + AVRO, PREFIX + b"\0" + PROTOBUF, PREFIX + b"{\x02\x04", AVRO, PROTOBUF, b"Obj\x01"],
)
def test_avro_and_protobuf_are_named(value):
    records = parse_values([b'{"n": 1}', value, b'{"n": 2}'])

    assert list(records.problems) == [1]
    assert "Avro or Protobuf" in records.problems[1].detail
    assert ("Schema Registry" in records.problems[1].detail) == value.startswith(PREFIX)


@pytest.mark.parametrize("value", [b'{"n": ', PREFIX + b'{"n": ', b"hello", b""])
def test_broken_json_is_not_blamed_on_avro(value):
    problem = parse_values([value]).problems[0]

    assert problem.reason == "malformed"
    assert "Avro" not in problem.detail


def test_json_on_several_lines_is_one_record():
    records = parse_values([b'{\n  "n": 1\n}\n', None, b'{"n": 2}'])

    assert (len(records), records.problems) == (3, {1: TOMBSTONE})


def test_a_binary_value_is_spelled_without_loss():
    assert spelling(b"caf\xc3\xa9 \xff") == "café \\xff"
