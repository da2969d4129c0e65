"""Message values as records: JSON, bare or behind the Schema Registry's prefix."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import cast

from unflip_records.arrays import Ints
from unflip_records.blocks import Block, Position
from unflip_records.json_lines import parse_messages
from unflip_records.records import TOMBSTONE, Problem, Records

PREFIX_BYTES = 5  # a zero, and the schema's id
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_JSON_START = re.compile(rb"\s*\{\s*[\"}]")

_REGISTRY_BINARY = Problem(
    "malformed",
    "the value is Avro or Protobuf behind a Schema Registry prefix; Avro needs --schema-registry",
)
_BINARY = Problem(
    "malformed",
    "the value is binary, perhaps Avro or Protobuf; unflip reads JSON, and Avro with a schema's id",
)


class MessageBlock(Block):
    """Parsed by whoever first looks at its records. kafka-python keeps the reader busy."""

    def __init__(
        self,
        values: list[bytes | None],
        parse: Callable[[], Records],
        source: str,
        places: dict[str, Ints],
        position: Position,
    ) -> None:
        self.source, self.places, self.position = source, places, position
        self.raw = lambda row: spelling(values[row])
        self._size, self._parse = len(values), parse

    @property
    def size(self) -> int:
        return self._size

    @cached_property
    def records(self) -> Records:  # type: ignore[override]
        return self._parse()


def parse_values(
    values: list[bytes | None], decode: Callable[[bytes], bytes | Problem] | None = None
) -> Records:
    """One record for each value. A tombstone or a binary value is a record with a problem."""
    texts, problems = cast(list[bytes], values), {}
    # `all` and `min` look for a tombstone and a prefix with no Python code per message.
    if values and (not all(values) or has_prefix(min(texts))):
        decode = decode or _without_prefix
        found = [TOMBSTONE if value is None else decode(value) for value in values]
        problems = {row: text for row, text in enumerate(found) if isinstance(text, Problem)}
        texts = [b"{}" if isinstance(text, Problem) else text for text in found]
    records = parse_messages(texts)
    for row in records.problems:
        value = cast(bytes, values[row]) if decode is _without_prefix else texts[row]
        records.problems[row] = _binary_problem(value) or records.problems[row]
    records.problems |= problems
    return records


def spelling(value: bytes | None) -> str:
    """A value as text, for the rejects file."""
    return (value or b"").decode(errors="backslashreplace")


def has_prefix(value: bytes) -> bool:
    return len(value) >= PREFIX_BYTES and value[0] == 0


def _without_prefix(value: bytes) -> bytes:
    return value[PREFIX_BYTES:] if has_prefix(value) else value


def _binary_problem(value: bytes) -> Problem | None:
    if _JSON_START.match(_without_prefix(value)):
        return None
    if has_prefix(value):
        return _REGISTRY_BINARY
    return _BINARY if _CONTROL_BYTE.search(value) else None
