"""Client options from --kafka-option and the environment: their names, types and limits."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError

_ENVIRONMENT_PREFIX = "UNFLIP_KAFKA_"
# Kubernetes sets these in every pod beside a Service that is named unflip-kafka.
_SERVICE_LINK = re.compile(r"PORT($|_)|SERVICE_")


class Option(NamedTuple):
    convert: Callable[[str], Any]  # its ValueError says what was expected, and not what came
    librdkafka: str | None  # confluent-kafka's name for it, if it has one


def _number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number")
    return int(text)


def _version(text: str) -> tuple[int, ...] | None:
    if text == "auto":
        return None
    if not re.fullmatch(r"\d+([.,] ?\d+){1,3}", text.strip("()")):
        raise ValueError("a Kafka version such as 2.3, or auto")
    return tuple(map(int, re.findall(r"\d+", text)))


def _file(text: str) -> str:
    if not (os.access(text, os.R_OK) and Path(text).is_file()):
        raise ValueError("the path of a file that can be read")
    return text


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("one word of ASCII")
    return text


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return choose


def _flag(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _codec(text: str) -> str | None:
    codec = _one_of("none", "gzip", "snappy", "lz4", "zstd")(text)
    return None if codec == "none" else codec


_protocol = _one_of("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_mechanism = _one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER")

OPTIONS = {
    "security_protocol": Option(_protocol, "security.protocol"),
    "sasl_mechanism": Option(_mechanism, "sasl.mechanism"),
    "sasl_plain_username": Option(str, "sasl.username"),
    "sasl_plain_password": Option(str, "sasl.password"),
    "sasl_kerberos_name": Option(str, None),
    "sasl_kerberos_service_name": Option(str, "sasl.kerberos.service.name"),
    "sasl_kerberos_domain_name": Option(str, None),
    "ssl_cafile": Option(_file, "ssl.ca.location"),
    "ssl_certfile": Option(_file, "ssl.certificate.location"),
    "ssl_keyfile": Option(_file, "ssl.key.location"),
    "ssl_crlfile": Option(_file, "ssl.crl.location"),
    "ssl_password": Option(str, "ssl.key.password"),
    "ssl_ciphers": Option(str, "ssl.cipher.suites"),
    "ssl_check_hostname": Option(_flag, "ssl.endpoint.identification.algorithm"),
    "proxy_url": Option(str, None),
    "api_version": Option(_version, None),
    "client_id": Option(str, "client.id"),
    "client_rack": Option(str, "client.rack"),
    "client_dns_lookup": Option(str, "client.dns.lookup"),
    "group_id": Option(str, "group.id"),
    "bootstrap_timeout_ms": Option(_number, None),
    "request_timeout_ms": Option(_number, "socket.timeout.ms"),
    "retry_backoff_ms": Option(_number, "retry.backoff.ms"),
    "reconnect_backoff_ms": Option(_number, "reconnect.backoff.ms"),
    "reconnect_backoff_max_ms": Option(_number, "reconnect.backoff.max.ms"),
    "connections_max_idle_ms": Option(_number, "connections.max.idle.ms"),
    "metadata_max_age_ms": Option(_number, "topic.metadata.refresh.interval.ms"),
    "receive_message_max_bytes": Option(_number, "receive.message.max.bytes"),
    "fetch_max_wait_ms": Option(_number, "fetch.wait.max.ms"),
    "fetch_min_bytes": Option(_number, "fetch.min.bytes"),
    "fetch_max_bytes": Option(_number, "fetch.max.bytes"),
    "max_partition_fetch_bytes": Option(_number, "max.partition.fetch.bytes"),
    "max_poll_records": Option(_number, None),
    "check_crcs": Option(_flag, "check.crcs"),
    "compression_type": Option(_codec, "compression.type"),
    "linger_ms": Option(_number, "linger.ms"),
    "batch_size": Option(_number, "batch.size"),
    "max_request_size": Option(_number, "message.max.bytes"),
    "enable_idempotence": Option(_flag, "enable.idempotence"),
    "schema_registry_username": Option(str, None),
    "schema_registry_password": Option(str, None),
    "schema_registry_token": Option(_token, None),
    "schema_registry_cafile": Option(_file, None),
}

# Under either client's spelling, with underscores for dots.
_RESERVED = {
    "bootstrap_servers|metadata_broker_list": "the brokers are named in the address",
    "auto_offset_reset": (
        "a new run begins where --start says, and a resumed one at its checkpoint. "
        "To go on past lost offsets, use --skip-lost-offsets"
    ),
    "(enable_)?auto_commit.*|enable_auto_offset_store": "offsets are committed at checkpoints",
    "isolation_level": "only committed messages are read",
    "enable_partition_eof": "it is how the end of a partition is found",
    "allow_auto_create_topics": "a source topic is never created",
    "(key|value)_(de)?serializer": "values are JSON, or Avro with --schema-registry",
    "(request_required_)?acks|(message_send_max_)?retries|(delivery|message)_timeout_ms"
    "|delivery_report_only_error|transactional_id": (
        "output is sent until all in-sync replicas have it"
    ),
}


def read_options(settings: KafkaSettings) -> dict[str, Any]:
    """Typed options by name. The command line wins over the environment."""
    options = {}
    for origin, key, given in _given(settings):
        text = given.rstrip("\r\n")  # A secret that comes from a file brings its line's end.
        _refuse_reserved(origin, key)
        if "." in key and settings.client == "confluent":
            options[key] = text  # librdkafka checks its own names.
            continue
        if key not in OPTIONS:
            raise InputError(f"{origin} is not a known option. {_advice(key)}")
        try:
            options[key] = OPTIONS[key].convert(text)
        except ValueError as expected:
            raise InputError(f"{origin} must be {expected}.") from None
    _check_sasl(options)
    if ("schema_registry_username" in options) != ("schema_registry_password" in options):
        raise InputError("schema_registry_username and schema_registry_password go together.")
    return options


def _given(settings: KafkaSettings) -> Iterator[tuple[str, str, str]]:
    """Each option's origin in words, its key and its value."""
    for variable, text in os.environ.items():
        name = variable.removeprefix(_ENVIRONMENT_PREFIX)
        if name != variable and text.strip("\r\n") and not _SERVICE_LINK.match(name):
            yield variable, name.lower().replace("__", "."), text
    for number, option in enumerate(settings.options, 1):
        key, equals, text = option.partition("=")
        if not equals or not re.fullmatch(r"[a-z0-9_.-]+", key):
            raise InputError(f"--kafka-option number {number} is not KEY=VALUE.")
        yield f"--kafka-option {key}", key, text


def _refuse_reserved(origin: str, key: str) -> None:
    for names, reason in _RESERVED.items():
        if re.fullmatch(names, key.replace(".", "_").removeprefix("topic_")):
            raise InputError(f"{origin} cannot be set: {reason}.")


def _advice(key: str) -> str:
    usual_names = {option.librdkafka: name for name, option in OPTIONS.items()}
    close = [usual_names[key]] if key in usual_names else difflib.get_close_matches(key, OPTIONS, 1)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Options: {', '.join(OPTIONS)}. With --kafka-client confluent, librdkafka's work too."


def _check_sasl(options: dict[str, Any]) -> None:
    """kafka-python would find these faults only as a connection that fails again and again."""
    uses_sasl = options.get("security_protocol", "").startswith("SASL")
    if not uses_sasl or any(key.startswith("sasl.") for key in options):
        return
    needed = ["sasl_mechanism"]
    if options.get("sasl_mechanism", "").startswith(("PLAIN", "SCRAM")):
        needed += ["sasl_plain_username", "sasl_plain_password"]
    for key in needed:
        if key not in options:
            raise InputError(
                f"SASL needs {key}. Set {_ENVIRONMENT_PREFIX}{key.upper()}, or use --kafka-option."
            )
