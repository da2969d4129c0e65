"""From an address to a source or sink: a path, `-`, or `kafka://HOST:PORT/TOPIC`."""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from unflip_connectors.base import Mark, Sink, Source
from unflip_connectors.files.compression import display_name, is_pipe
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.sink import EMPTY, FileSink
from unflip_connectors.files.source import FileSource
from unflip_connectors.kafka.address import parse_address
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError


def is_topic(address: str) -> bool:
    return address.startswith("kafka://")


def identity(address: str) -> str:
    """What stays the same between runs. A topic may change its broker, and a file its folder."""
    return (
        f"kafka topic {parse_address(address).topic}" if is_topic(address) else Path(address).name
    )


@dataclass(frozen=True)
class SourceSpec:
    """All that it takes to open a source, here or on a worker."""

    addresses: tuple[str, ...]
    files: FileOptions = field(default_factory=FileOptions)
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    stays_on_topic: bool = False  # and does not end at the offsets seen at the start

    def __post_init__(self) -> None:
        if len(self.addresses) > 1 and any(map(is_topic, self.addresses)):
            raise InputError("a Kafka topic must be the only source.")
        for address in self.addresses:
            if is_topic(address):
                parse_address(address)  # before any message could repeat a password in it
            elif "://" in address:
                scheme = address.split("://")[0]
                raise InputError(
                    f"{scheme}:// is not supported. Give a path, -, or kafka://HOST:PORT/TOPIC."
                )

    @property
    def name(self) -> str:
        return ", ".join(map(display_name, self.addresses))

    @property
    def is_topic(self) -> bool:
        return is_topic(self.addresses[0])

    @property
    def is_pipe(self) -> bool:
        return not self.is_topic and any(map(is_pipe, self.addresses))

    @property
    def is_live(self) -> bool:
        """Whether reading may have to wait for more."""
        return self.stays_on_topic if self.is_topic else self.files.follow or self.is_pipe

    def finite(self) -> "SourceSpec":
        return replace(self, files=replace(self.files, follow=False), stays_on_topic=False)

    def open(self) -> Source:
        if not self.is_topic:
            files = replace(self.files, keeps_envelopes=self.kafka.keeps_envelopes)
            return FileSource(self.addresses, files)
        from unflip_connectors.kafka.source import KafkaSource

        return KafkaSource(
            self.addresses[0], self.kafka, follow=self.stays_on_topic, label=self.files.label
        )


def open_sink(
    address: str,
    kafka: KafkaSettings,
    *,
    mark: Mark | None = EMPTY,
    stopping: threading.Event | None = None,
) -> Sink:
    """A file is cut back to `mark`. A topic gives up waiting once `stopping` is set."""
    if not is_topic(address):
        return FileSink(address, mark)
    from unflip_connectors.kafka.sink import KafkaSink

    return KafkaSink(address, kafka, stopping)
