"""What the user chose about Kafka."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from unflip_records.errors import InputError

CLIENTS = ("kafka-python", "confluent")
_REGISTRY_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.A)


@dataclass(frozen=True)
class KafkaSettings:
    """The Kafka options of a command, checked."""

    client: str = "kafka-python"
    options: tuple[str, ...] = field(default=(), repr=False)  # KEY=VALUE; may hold secrets
    group: str | None = None  # where checkpointed offsets are committed; "unflip" if None
    skip_lost: bool = False  # go on when the next offsets are no longer in the topic
    start: str | None = None  # where a new state begins: "earliest" if None, "latest", or a time
    key_field: str | None = None  # the field that each message's key is read into
    registry: str | None = field(default=None, repr=False)  # a Schema Registry's URL
    keeps_envelopes: bool = False

    def __post_init__(self) -> None:
        if self.client not in CLIENTS:
            raise InputError(f"--kafka-client is {self.client!r}. Choose {' or '.join(CLIENTS)}.")
        if self.group == "":
            raise InputError("--kafka-group is empty. Name a consumer group, or leave it out.")
        if self.key_field == "":
            raise InputError("--kafka-key is empty. Name a field, such as id, or leave it out.")
        if self.registry is not None and not _REGISTRY_URL.fullmatch(self.registry):
            raise InputError(  # It is not quoted, since it may hold a password.
                "--schema-registry must be http(s)://HOST[:PORT][/PATH]. A login goes in "
                "UNFLIP_KAFKA_SCHEMA_REGISTRY_USERNAME and UNFLIP_KAFKA_SCHEMA_REGISTRY_PASSWORD."
            )
        _milliseconds(self.start)

    @property
    def start_time(self) -> int | None:
        """As Kafka counts it, if `start` is a time."""
        return _milliseconds(self.start)


def _milliseconds(start: str | None) -> int | None:
    if start is None or start in ("earliest", "latest"):
        return None
    try:
        if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", start):  # Unix seconds, or milliseconds
            return round(float(start) * (1 if start.isdigit() and len(start) == 13 else 1000))
        time = datetime.fromisoformat(start)
    except ValueError:
        raise InputError(
            f"--start is {start!r}. Give earliest, latest, or a time such as 2026-03-01T12:00Z."
        ) from None
    # Kafka takes a negative time for "earliest" or "latest".
    return max(0, round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))
