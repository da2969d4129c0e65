"""How topics are reached."""

from dataclasses import dataclass

from unflip.options.declaring import option
from unflip_connectors.kafka.settings import KafkaSettings

_READERS = ("replay", "run", "predict", "compare")


@dataclass(frozen=True, kw_only=True)
class Kafka:
    TOPIC = "Kafka"

    kafka_option: tuple[str, ...] = option(
        (),
        "KEY=VALUE",
        "A client option; repeatable. Secrets can come from UNFLIP_KAFKA_<KEY>.",
        splits=False,
    )
    kafka_client: str = option(
        "kafka-python",
        "NAME",
        "kafka-python, or the faster confluent.",
        choices=("kafka-python", "confluent"),
    )
    kafka_group: str | None = option(
        None, "NAME", "The consumer group that checkpoints are committed to.", shown="unflip"
    )
    skip_lost_offsets: bool = option(
        False, None, "Go on past records that the topic no longer has."
    )
    start: str | None = option(
        None,
        "WHERE",
        "Where a new state begins on a topic: earliest, latest or a time.",
        shown="earliest",
        commands=_READERS,
    )
    kafka_key: str | None = option(
        None, "FIELD", "Read each message's key into this field, such as id.", commands=_READERS
    )
    schema_registry: str | None = option(
        None, "URL", "Read Avro by the schemas of this registry.", commands=_READERS
    )

    def for_connector(self) -> KafkaSettings:
        return KafkaSettings(
            self.kafka_client,
            self.kafka_option,
            self.kafka_group,
            self.skip_lost_offsets,
            self.start,
            self.kafka_key,
            self.schema_registry,
        )
