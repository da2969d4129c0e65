"""What the user chose about Kafka."""

from dataclasses import dataclass, field

from unflip_records.errors import InputError

CLIENTS = ("kafka-python", "confluent")


@dataclass(frozen=True)
class KafkaSettings:
    client: str = "kafka-python"
    options: tuple[str, ...] = field(default=(), repr=False)  # KEY=VALUE; may hold secrets
    group: str | None = None  # where checkpointed offsets are committed; "unflip" if None
    skip_lost: bool = False  # go on when the next offsets are no longer in the topic

    def __post_init__(self) -> None:
        if self.client not in CLIENTS:
            raise InputError(f"--kafka-client is {self.client!r}. Choose {' or '.join(CLIENTS)}.")
        if self.group == "":
            raise InputError("--kafka-group is empty. Name a consumer group, or leave it out.")
