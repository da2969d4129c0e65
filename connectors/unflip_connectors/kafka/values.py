"""Message values as records: JSON, bare or behind the Schema Registry's prefix."""

import re
from functools import cached_property
from typing import cast

from unflip_records.arrays import Ints
from unflip_records.blocks import Block, Position
from unflip_records.json_lines import parse_messages
from unflip_records.records import TOMBSTONE, Problem, Records

_PREFIX_BYTES = 5  # a zero, and the schema's id
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_JSON_START = re.compile(rb"\s*\{\s*[\"}]")

_ADVICE = "unflip reads only JSON"
_REGISTRY_BINARY = Problem(
    "malformed", f"the value is Avro or Protobuf behind a Schema Registry prefix; {_ADVICE}"
)
_BINARY = Problem("malformed", f"the value is binary, perhaps Avro or Protobuf; {_ADVICE}")


class MessageBlock(Block):
    """Parsed by whoever first looks at its records. The client keeps the reading thread busy."""

    def __init__(
        self, values: list[bytes | None], source: str, places: dict[str, Ints], position: Position
    ) -> None:
        self.source, self.places, self.position = source, places, position
        self.raw = lambda row: spelling(values[row])
        self._values = values

    @property
    def size(self) -> int:
        return len(self._values)

    @cached_property
    def records(self) -> Records:  # type: ignore[override]
        return parse_values(self._values)


def parse_values(values: list[bytes | None]) -> Records:
    """One record for each value. A tombstone or a binary value is a record with a problem."""
    texts = cast(list[bytes], values)
    # `all` and `min` look for a tombstone and a prefix with no Python code per message.
    unusual = bool(values) and (not all(values) or _has_prefix(min(texts)))
    if unusual:
        texts = [b"{}" if value is None else _without_prefix(value) for value in values]
    records = parse_messages(texts)
    for row in records.problems:
        records.problems[row] = _binary_problem(cast(bytes, values[row])) or records.problems[row]
    if unusual:
        records.problems |= {row: TOMBSTONE for row, value in enumerate(values) if value is None}
    return records


def spelling(value: bytes | None) -> str:
    """A value as text, for the rejects file."""
    return (value or b"").decode(errors="backslashreplace")


def _has_prefix(value: bytes) -> bool:
    return len(value) >= _PREFIX_BYTES and value[0] == 0


def _without_prefix(value: bytes) -> bytes:
    return value[_PREFIX_BYTES:] if _has_prefix(value) else value


def _binary_problem(value: bytes) -> Problem | None:
    if _JSON_START.match(_without_prefix(value)):
        return None
    if _has_prefix(value):
        return _REGISTRY_BINARY
    return _BINARY if _CONTROL_BYTE.search(value) else None
