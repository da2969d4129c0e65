"""From messages to records: Avro, envelopes and keys, as the settings ask."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import chain

from unflip_connectors.envelopes import unwrap
from unflip_connectors.kafka.keys import with_keys
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.topic import Topic
from unflip_connectors.kafka.values import parse_values
from unflip_records.errors import InputError
from unflip_records.records import Problem, Records


class Decoding:
    def __init__(self, topic: Topic, settings: KafkaSettings, label: str) -> None:
        self._settings, self._label = settings, label
        self._schemas = None
        if settings.registry is not None:
            if find_spec("fastavro") is None:
                raise InputError(
                    "--schema-registry needs fastavro: in unflip's folder, pip install '.[avro]'."
                )
            from unflip_connectors.kafka.avro import SchemaCache
            from unflip_connectors.kafka.registry import Registry

            self._schemas = SchemaCache(Registry(settings.registry, topic))

    def parser(self, values: list[bytes | None], keys: list[bytes | None]) -> Callable[[], Records]:
        """Fetches any new schemas now, and may raise Trouble. The result cannot fail or wait."""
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
