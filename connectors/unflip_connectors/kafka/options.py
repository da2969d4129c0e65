"""Client options from --kafka-option and the environment: their names, types and limits."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.errors import InputError

_ENVIRONMENT_PREFIX = "UNFLIP_KAFKA_"
# Kubernetes sets these in every pod beside a Service that is named unflip-kafka.
_SERVICE_LINK = re.compile(r"PORT($|_)|SERVICE_")


class ClientOption(NamedTuple):
    """How an option's text is read, and what librdkafka calls it."""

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
_mechanism = _one_of(
    "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM"
)

OPTIONS = {
    "security_protocol": ClientOption(_protocol, "security.protocol"),
    "sasl_mechanism": ClientOption(_mechanism, "sasl.mechanism"),
    "sasl_plain_username": ClientOption(str, "sasl.username"),
    "sasl_plain_password": ClientOption(str, "sasl.password"),
    "sasl_kerberos_name": ClientOption(str, None),
    "sasl_kerberos_service_name": ClientOption(str, "sasl.kerberos.service.name"),
    "sasl_kerberos_domain_name": ClientOption(str, None),
    "ssl_cafile": ClientOption(_file, "ssl.ca.location"),
    "ssl_certfile": ClientOption(_file, "ssl.certificate.location"),
    "ssl_keyfile": ClientOption(_file, "ssl.key.location"),
    "ssl_crlfile": ClientOption(_file, "ssl.crl.location"),
    "ssl_password": ClientOption(str, "ssl.key.password"),
    "ssl_ciphers": ClientOption(str, "ssl.cipher.suites"),
    "ssl_check_hostname": ClientOption(_flag, "ssl.endpoint.identification.algorithm"),
    "proxy_url": ClientOption(str, None),
    "api_version": ClientOption(_version, None),
    "client_id": ClientOption(str, "client.id"),
    "client_rack": ClientOption(str, "client.rack"),
    "client_dns_lookup": ClientOption(str, "client.dns.lookup"),
    "group_id": ClientOption(str, "group.id"),
    "bootstrap_timeout_ms": ClientOption(_number, None),
    "request_timeout_ms": ClientOption(_number, "socket.timeout.ms"),
    "retry_backoff_ms": ClientOption(_number, "retry.backoff.ms"),
    "reconnect_backoff_ms": ClientOption(_number, "reconnect.backoff.ms"),
    "reconnect_backoff_max_ms": ClientOption(_number, "reconnect.backoff.max.ms"),
    "connections_max_idle_ms": ClientOption(_number, "connections.max.idle.ms"),
    "metadata_max_age_ms": ClientOption(_number, "topic.metadata.refresh.interval.ms"),
    "receive_message_max_bytes": ClientOption(_number, "receive.message.max.bytes"),
    "fetch_max_wait_ms": ClientOption(_number, "fetch.wait.max.ms"),
    "fetch_min_bytes": ClientOption(_number, "fetch.min.bytes"),
    "fetch_max_bytes": ClientOption(_number, "fetch.max.bytes"),
    "max_partition_fetch_bytes": ClientOption(_number, "max.partition.fetch.bytes"),
    "max_poll_records": ClientOption(_number, None),
    "check_crcs": ClientOption(_flag, "check.crcs"),
    "compression_type": ClientOption(_codec, "compression.type"),
    "linger_ms": ClientOption(_number, "linger.ms"),
    "batch_size": ClientOption(_number, "batch.size"),
    "max_request_size": ClientOption(_number, "message.max.bytes"),
    "enable_idempotence": ClientOption(_flag, "enable.idempotence"),
    "schema_registry_username": ClientOption(str, None),
    "schema_registry_password": ClientOption(str, None),
    "schema_registry_token": ClientOption(_token, None),
    "schema_registry_logical_cluster": ClientOption(_token, None),
    "schema_registry_identity_pool": ClientOption(_token, None),
    "schema_registry_cafile": ClientOption(_file, None),
}

_CLIENT_FOR = {"AWS_MSK_IAM": "kafka-python", "OAUTHBEARER": "confluent"}
_PACKAGE_FOR = {
    "AWS_MSK_IAM": ("botocore", "msk"),
    "GSSAPI": ("gssapi", "kerberos"),
}  # and its extra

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
    _check_sasl(options, settings.client)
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


def _check_sasl(options: dict[str, Any], client: str) -> None:
    """kafka-python would find these faults only as a connection that fails again and again."""
    uses_sasl = options.get("security_protocol", "").startswith("SASL")
    if "sasl_mechanism" in options and not (uses_sasl or "security.protocol" in options):
        raise InputError("sasl_mechanism needs security_protocol=SASL_SSL or SASL_PLAINTEXT.")
    _check_mechanism(options.get("sasl_mechanism"), options.get("security_protocol"), client)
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


def _check_mechanism(mechanism: str | None, protocol: str | None, client: str) -> None:
    """Some mechanisms work with one client only, and need a package or an account."""
    if mechanism is None:
        return
    if client != (needed := _CLIENT_FOR.get(mechanism, client)):
        raise InputError(f"sasl_mechanism={mechanism} needs --kafka-client {needed}.")
    if client == "kafka-python" and mechanism in _PACKAGE_FOR:
        package, extra = _PACKAGE_FOR[mechanism]
        if find_spec(package) is None:
            raise InputError(
                f"sasl_mechanism={mechanism} needs {package}: "
                f"in unflip's folder, pip install '.[{extra}]'."
            )
    if mechanism == "AWS_MSK_IAM":
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        if protocol != "SASL_SSL":
            raise InputError("sasl_mechanism=AWS_MSK_IAM needs security_protocol=SASL_SSL.")
        try:
            session = Session()
            if not session.get_config_variable("region"):
                raise InputError(
                    "sasl_mechanism=AWS_MSK_IAM needs a region. Set AWS_DEFAULT_REGION."
                )
            if session.get_credentials() is None:
                raise InputError(
                    "sasl_mechanism=AWS_MSK_IAM finds no AWS credentials. Give the process a role, "
                    "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                )
        except BotoCoreError as error:
            raise InputError(f"sasl_mechanism=AWS_MSK_IAM: {error}.") from None
