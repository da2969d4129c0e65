"""Avro behind the Schema Registry's prefix, turned into JSON."""

import json
from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO
from operator import itemgetter
from typing import Any

import fastavro

from unflip_connectors.kafka.registry import Registry
from unflip_connectors.kafka.values import PREFIX_BYTES, has_prefix
from unflip_records.records import Problem

_MOST_SCHEMAS = 1000  # kept at once
_IS_JSON = object()
_prefix = itemgetter(slice(PREFIX_BYTES))

Schemas = dict[bytes, Any]  # by prefix: fastavro's schema, `_IS_JSON`, or a Problem


class SchemaCache:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known: Schemas = {}

    def decoder_for(self, messages: Iterable[bytes | None]) -> "Decoder":
        """All asking is done here, so that an outage of the registry rejects no message."""
        prefixes = set(filter(has_prefix, set(map(_prefix, filter(None, messages)))))
        if len(self._known) > _MOST_SCHEMAS:
            self._known.clear()
        for prefix in prefixes - self._known.keys():
            self._known[prefix] = self._fetch(int.from_bytes(prefix))
        return Decoder({prefix: self._known[prefix] for prefix in prefixes})

    def _fetch(self, number: int) -> Any:
        entries = self._registry.schemas(number)
        if entries is None:
            return Problem("malformed", f"schema {number} is not in {self._registry}")
        kind = entries[-1].get("schemaType", "AVRO")
        if kind == "JSON":
            return _IS_JSON
        if kind != "AVRO":
            return Problem("malformed", f"schema {number} is {kind}; unflip reads JSON and Avro")
        named: dict[str, Any] = {}
        try:
            return [fastavro.parse_schema(json.loads(it["schema"]), named) for it in entries][-1]
        except Exception as error:  # fastavro's errors have no common base
            return Problem("malformed", f"schema {number} is not valid Avro: {error}")


class Decoder:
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
            value = fastavro.schemaless_reader(data, schema)
            if not data.read(1):
                return _to_json(value).encode()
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
