"""librdkafka's names for the options, and its errors as Trouble."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from unflip_connectors.kafka.client import MissingTopic, OutOfRange, Refused, Trouble, Unavailable
from unflip_connectors.kafka.options import OPTIONS
from unflip_connectors.kafka.topic import Topic
from unflip_records.errors import InputError

# librdkafka would write every failed attempt of an outage to stderr.
_library_log = logging.getLogger("librdkafka")
_library_log.disabled = True

# librdkafka asks the broker for its versions, and unflip applies the other two itself.
_NEEDLESS = ("api_version", "bootstrap_timeout_ms", "max_poll_records")
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._INVALID_ARG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.INVALID_MSG,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
}


def config_of(topic: Topic) -> dict[str, Any]:
    """The options under librdkafka's names."""
    config: dict[str, Any] = {"bootstrap.servers": topic.address.brokers, "logger": _library_log}
    for key, value in topic.options.items():
        if key in _NEEDLESS or key.startswith("schema_registry_"):
            continue
        name = OPTIONS[key].librdkafka if key in OPTIONS else key
        if name is None:
            raise InputError(f"--kafka-option {key} does not work with --kafka-client confluent.")
        if key == "ssl_check_hostname":
            value = "https" if value else "none"
        config[name] = "none" if value is None else value
    return config


def checked(keys: list[TopicPartition]) -> list[TopicPartition]:
    for key in keys:
        if key.error:
            raise KafkaException(key.error)
    return keys


def trouble_of(topic: Topic, error: KafkaError) -> Trouble:
    words = topic.without_secrets(error.str())
    if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
        return MissingTopic()
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
        return OutOfRange(words)
    return Refused(words) if error.code() in _REFUSALS or error.fatal() else Unavailable(words)


@contextmanager
def translated(topic: Topic) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise trouble_of(topic, exception.args[0]) from None
