"""Avro behind the Schema Registry's prefix, turned into JSON."""

import json
import math
import time
from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO
from operator import itemgetter
from typing import Any

import fastavro

from unflip_connectors.kafka.registry import PREFIX_BYTES, SchemaRegistry, has_prefix
from unflip_records.records import Problem

_MOST_SCHEMAS = 1000  # kept at once
_MISSING_SECONDS = 1.0  # before the registry is asked again for a schema that it lacked
_IS_JSON = object()
_prefix = itemgetter(slice(PREFIX_BYTES))

Schemas = dict[bytes, Any]  # by prefix: fastavro's schema, `_IS_JSON`, or a Problem


class SchemaCache:
    """The parsed schemas that messages have named."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._known: Schemas = {}
        self._missing_since: dict[bytes, float] = {}

    def decoder_for(self, messages: Iterable[bytes | None]) -> "AvroDecoder":
        """All asking is done here, so that an outage of the registry rejects no message."""
        prefixes = set(filter(has_prefix, set(map(_prefix, filter(None, messages)))))
        if len(self._known) > _MOST_SCHEMAS:
            self._known.clear()
            self._missing_since.clear()
        for prefix in prefixes:
            waited = time.monotonic() - self._missing_since.get(prefix, math.inf)
            if prefix not in self._known or waited >= _MISSING_SECONDS:
                self._known[prefix] = self._fetch(prefix)
        return AvroDecoder({prefix: self._known[prefix] for prefix in prefixes})

    def _fetch(self, prefix: bytes) -> Any:
        number = int.from_bytes(prefix)
        entries = self._registry.schemas(number)
        if entries is None:
            self._missing_since[prefix] = time.monotonic()
            return Problem("malformed", f"schema {number} is not in {self._registry}")
        self._missing_since.pop(prefix, None)
        kind = entries[-1].get("schemaType", "AVRO")
        if kind == "JSON":
            return _IS_JSON
        if kind != "AVRO":
            return Problem("malformed", f"schema {number} is {kind}; unflip reads JSON and Avro")
        named: dict[str, Any] = {}
        try:
            return [_parsed(entry["schema"], named) for entry in entries][-1]
        except Exception as error:  # fastavro's errors have no common base
            return Problem("malformed", f"schema {number} is not valid Avro: {error}")


def _parsed(text: str, named: dict[str, Any]) -> Any:
    """A schema as the one field of a record, which has the same bytes.

    fastavro keeps the types that a schema refers to only with a record, and not with a union.
    Defaults are dropped: reading by the writer's schema needs none, and fastavro refuses some
    that Java accepts.
    """
    schema = json.loads(text, object_hook=lambda it: {k: it[k] for k in it if k != "default"})
    wrapper = {"type": "record", "name": "_Message", "fields": [{"name": "value", "type": schema}]}
    return fastavro.parse_schema(wrapper, named)


class AvroDecoder:
    """Turns the messages of one block into JSON."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas

    def __call__(self, message: bytes) -> bytes | Problem:
        """The message as JSON. One with no prefix stays as it is."""
        schema = self._schemas.get(message[:PREFIX_BYTES])
        if schema is None:
            return message
        if schema is _IS_JSON:
            return message[PREFIX_BYTES:]
        if isinstance(schema, Problem):
            return schema
        data = BytesIO(message[PREFIX_BYTES:])
        try:
            wrapper: Any = fastavro.schemaless_reader(data, schema)
            if not data.read(1):
                return _to_json(wrapper["value"]).encode()
        except Exception:  # Wrong bytes can make the reader raise almost anything.
            pass
        number = int.from_bytes(message[:PREFIX_BYTES])
        return Problem("malformed", f"the value does not fit its Avro schema, {number}")


def _plain(value: object) -> object:
    """Avro's bytes, decimals, times and UUIDs."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return str(value)


_to_json = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode
