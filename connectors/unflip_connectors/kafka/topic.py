"""A topic with all that is needed to connect to it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from unflip_connectors.kafka.address import parse_address
from unflip_connectors.kafka.client import ClientError, MissingTopic, Refused, Unavailable
from unflip_connectors.kafka.options import read_options
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError

T = TypeVar("T")

_DEFAULTS: dict[str, Any] = {
    "client_id": "unflip",
    "bootstrap_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 2_000,
    # A fetch that waits at the broker holds up the next one, such as the first after a seek.
    "fetch_max_wait_ms": 20,
    "max_poll_records": 2_000,
    "check_crcs": True,
    "linger_ms": 5,
    "batch_size": 256 * 1024,
}
_SECRET_KEY = re.compile(r"password|secret|passphrase|username|token$|pem$|config$|proxy")
_RETRY_SECONDS = 0.1


class Topic:
    """A topic's address, client library and client options. Its text holds no secret."""

    def __init__(self, url: str, settings: KafkaSettings) -> None:
        self.address = parse_address(url)
        self.client = settings.client
        self.reads_keys = settings.key_field is not None
        given = read_options(settings)
        self.options = _DEFAULTS | given
        self.group: str = self.options.pop("group_id", settings.group or "unflip")
        self.start_timeout: float = self.options["bootstrap_timeout_ms"] / 1000
        secrets = [text for key, text in given.items() if text and _SECRET_KEY.search(key)]
        self._secrets = sorted(secrets, key=len, reverse=True)
        if self.client == "confluent" and find_spec("confluent_kafka") is None:
            raise InputError(
                "--kafka-client confluent needs confluent-kafka: "
                "in unflip's folder, pip install '.[confluent]'."
            )

    def __str__(self) -> str:
        return str(self.address)

    def without_secrets(self, text: str) -> str:
        """For a library's own words, which may quote an option's value."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Turn a failure on first contact into an InputError that says what to check."""
        try:
            yield
        except MissingTopic as error:
            raise InputError(f"{self}: {error}. Check its name, or create it.") from None
        except Refused as error:
            raise InputError(f"{self}: {error}. Check --kafka-option and permissions.") from None
        except ClientError as error:
            raise InputError(
                f"{self}: cannot reach Kafka in {self.start_timeout:g} s: {error}. Check the "
                "address, and the TLS, SASL and api_version settings of --kafka-option."
            ) from None


def retry(attempt: Callable[[float], T], timeout: float, *, await_topic: bool = False) -> T:
    """Repeat an attempt, giving it the time left, for as long as its failure may pass."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return attempt(max(deadline - time.monotonic(), _RETRY_SECONDS))
        except Unavailable as error:
            hopeless = isinstance(error, MissingTopic) and not await_topic
            if hopeless or time.monotonic() + 2 * _RETRY_SECONDS >= deadline:
                raise
            time.sleep(_RETRY_SECONDS)
