"""A topic's address: kafka://HOST:PORT[,HOST:PORT]/TOPIC."""

import re
from typing import NamedTuple

from unflip_records.errors import InputError

_BROKER = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_TOPIC = re.compile(r"(?!\.\.?$)[\w.-]{1,249}", re.ASCII)
_DEFAULT_PORT = 9092


class Address(NamedTuple):
    """The brokers and the topic that a kafka:// URL names."""

    brokers: str  # HOST:PORT, joined by commas
    topic: str

    def __str__(self) -> str:
        return f"kafka://{self.brokers}/{self.topic}"


def parse_address(url: str) -> Address:
    """Split a kafka:// URL. Errors never quote the URL, since a wrong one may hold a password."""
    if "@" in url or "?" in url:
        raise InputError(
            "A Kafka address cannot hold credentials or options. Use --kafka-option, or "
            "UNFLIP_KAFKA_SASL_PLAIN_USERNAME and UNFLIP_KAFKA_SASL_PLAIN_PASSWORD."
        )
    if not url.startswith("kafka://"):
        raise _malformed("does not begin with kafka://")
    brokers, _, topic = url.removeprefix("kafka://").partition("/")
    if not topic:
        raise _malformed("names no topic")
    if not _TOPIC.fullmatch(topic):
        raise _malformed("has a topic that is not up to 249 letters, digits, '.', '_' and '-'")
    return Address(",".join(map(_host_and_port, brokers.split(","))), topic)


def _host_and_port(broker: str) -> str:
    match = _BROKER.fullmatch(broker)
    port = int(match["port"] or _DEFAULT_PORT) if match else 0
    if not match or not 0 < port < 2**16:
        raise _malformed("has a broker that is not HOST:PORT")
    return f"{match['host']}:{port}"


def _malformed(fault: str) -> InputError:
    return InputError(f"The Kafka address {fault}. Write kafka://HOST:PORT[,HOST:PORT]/TOPIC.")
