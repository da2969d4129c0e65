"""From messages to records: JSON, Avro, envelopes and keys, as the settings ask."""

import re
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from typing import cast

import numpy as np

from unflip_connectors.envelopes import unwrap
from unflip_connectors.kafka.client import Messages
from unflip_connectors.kafka.keys import with_keys
from unflip_connectors.kafka.registry import SchemaRegistry, has_prefix, without_prefix
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.topic import Topic
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError
from unflip_records.json_lines import parse_messages
from unflip_records.records import TOMBSTONE, Problem, Records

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


class MessageDecoder:
    """Turns the values and keys of one topic into records."""

    def __init__(self, topic: Topic, settings: KafkaSettings, label: str) -> None:
        self._settings, self._label = settings, label
        self._schemas = None
        if settings.registry is not None:
            if find_spec("fastavro") is None:
                raise InputError(
                    "--schema-registry needs fastavro: in unflip's folder, pip install '.[avro]'."
                )
            from unflip_connectors.kafka.avro import SchemaCache

            self._schemas = SchemaCache(SchemaRegistry(settings.registry, topic))

    def parser(self, values: list[bytes | None], keys: list[bytes | None]) -> Callable[[], Records]:
        """Fetches any new schemas now, and may raise a ClientError. The result cannot fail."""
        decode = self._schemas.decoder_for(chain(values, keys)) if self._schemas else None

        def key_as_json(key: bytes) -> bytes | None:
            found = decode(key) if decode else None
            return None if isinstance(found, Problem) else found

        def parse() -> Records:
            records = parse_values(values, decode)
            if not self._settings.keeps_envelopes:
                records = unwrap(records, self._label)
            if self._settings.key_field is not None:
                records = with_keys(records, keys, self._settings.key_field, key_as_json)
            return records

        return parse


class MessageBlock(Block):
    """A block of messages, which is parsed by whichever thread first wants its records."""

    def __init__(
        self, polls: list[Messages], decoder: MessageDecoder, source: str, position: Position
    ) -> None:
        values = list(chain.from_iterable(messages.values for messages in polls))
        keys = list(chain.from_iterable(messages.keys for messages in polls))
        none = np.empty(0, np.int64)
        self.places = {
            "partition": np.concatenate([none, *(messages.partitions for messages in polls)]),
            "offset": np.concatenate([none, *(messages.offsets for messages in polls)]),
        }
        self.source, self.position = source, position
        self.raw = lambda row: spelling(values[row])
        self._size, self._parser = len(values), decoder.parser(values, keys)

    @property
    def size(self) -> int:
        return self._size

    @cached_property
    def records(self) -> Records:  # type: ignore[override]
        return self._parser()

    def parse(self) -> None:
        """Parse it now, on this thread."""
        self.records = self._parser()


def parse_values(
    values: list[bytes | None], decode: Callable[[bytes], bytes | Problem] | None = None
) -> Records:
    """One record for each value. A tombstone or a binary value is a record with a problem."""
    texts, problems = cast(list[bytes], values), {}
    # `all` and `min` look for a tombstone and a prefix with no Python code per message.
    if values and (not all(values) or has_prefix(min(texts))):
        decode = decode or without_prefix
        found = [TOMBSTONE if value is None else decode(value) for value in values]
        problems = {row: text for row, text in enumerate(found) if isinstance(text, Problem)}
        texts = [b"{}" if isinstance(text, Problem) else text for text in found]
    records = parse_messages(texts)
    for row in records.problems:
        value = cast(bytes, values[row]) if decode is without_prefix else texts[row]
        records.problems[row] = _binary_problem(value) or records.problems[row]
    records.problems |= problems
    return records


def spelling(value: bytes | None) -> str:
    """A value as text, for the rejects file."""
    return (value or b"").decode(errors="backslashreplace")


def _binary_problem(value: bytes) -> Problem | None:
    if _JSON_START.match(without_prefix(value)):
        return None
    if has_prefix(value):
        return _REGISTRY_BINARY
    return _BINARY if _CONTROL_BYTE.search(value) else None
