"""Logins and permissions. The cluster knows one made-up user, and allows it nothing at first."""

import traceback
from contextlib import closing

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
)

from tests.kafka.broker import TIMEOUT
from tests.kafka.credentials import PASSWORD, USER
from tests.kafka.reading import (
    events,
    numbers,
    offsets_of,
    position,
    read_numbers,
    read_to_end,
    wait_until,
)
from unflip_connectors.kafka.sink import KafkaSink
from unflip_connectors.kafka.source import KafkaSource
from unflip_records.errors import InputError, RunError

DENIED = r"(?i)authorization ?failed"


def acl(kind, topic, operation, user=USER):
    literal, allow = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
    return kind("topic", topic, literal, f"User:{user}", "*", operation, allow)


def allow(broker, topic, *operations, user=USER):
    bindings = [acl(AclBinding, topic, operation, user) for operation in operations]
    for answer in broker.admin.create_acls(bindings).values():
        answer.result(TIMEOUT)
    broker.create_topic()  # A node that knows of this topic has read the ACLs before it.


def scram(broker, client, password=PASSWORD):
    login = f"sasl_plain_username={USER}", f"sasl_plain_password={password}"
    options = "security_protocol=SASL_SSL", "sasl_mechanism=SCRAM-SHA-512", *login
    return broker.settings(client, *options, f"ssl_cafile={broker.certificate}")


def url(broker, topic, listener="SASL_SSL"):
    return f"kafka://{broker.addresses(listener)}/{topic}"


def assert_round_trip(address, settings):
    with closing(KafkaSink(address, settings)) as sink:
        sink.write(b"\n".join(events(100)) + b"\n")
    with closing(KafkaSource(address, settings, follow=False)) as source:
        assert set(numbers(*read_to_end(source))) == set(range(100))


def test_scram_over_tls_needs_only_read_and_write_on_the_topic(broker, client):
    topic = broker.create_topic(2)
    allow(broker, topic, AclOperation.READ, AclOperation.WRITE)

    assert_round_trip(url(broker, topic), scram(broker, client))


def test_a_client_certificate_is_a_login(broker, client):
    topic = broker.create_topic()
    allow(broker, topic, AclOperation.READ, AclOperation.WRITE, user="CN=loopback")
    files = {"cafile": broker.certificate, "certfile": broker.certificate, "keyfile": broker.key}
    options = [f"ssl_{name}={path}" for name, path in files.items()]

    assert_round_trip(
        url(broker, topic, "SSL"), broker.settings(client, "security_protocol=SSL", *options)
    )


def test_an_oauth_token_is_a_login_with_confluent(broker):
    topic = broker.create_topic()
    allow(broker, topic, AclOperation.READ, AclOperation.WRITE)
    token = "enable.sasl.oauthbearer.unsecure.jwt=true", f"sasl.oauthbearer.config=principal={USER}"
    options = "security_protocol=SASL_SSL", "sasl_mechanism=OAUTHBEARER", *token

    assert_round_trip(
        url(broker, topic),
        broker.settings("confluent", *options, f"ssl_cafile={broker.certificate}"),
    )


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(broker, client):
    wrong = PASSWORD.upper()
    with pytest.raises(InputError, match=r"(?i)authentication ?(failed|error)") as raised:
        KafkaSource(url(broker, "clicks"), scram(broker, client, wrong), follow=True)
    assert wrong not in "".join(traceback.format_exception(raised.value))


def test_each_missing_permission_is_named(broker, client, caplog):
    topic = broker.create_topic()
    broker.produce(topic, events(10))
    address, settings = url(broker, topic), scram(broker, client)
    with pytest.raises(InputError, match=DENIED):
        KafkaSource(address, settings, follow=True)

    allow(broker, topic, AclOperation.DESCRIBE)
    source, sink = KafkaSource(address, settings, follow=True), KafkaSink(address, settings)
    with closing(source), pytest.raises(RunError, match=DENIED):
        read_numbers(source, 1)
    with closing(sink), pytest.raises(RunError, match=DENIED):
        sink.write(b'{"n": 1}\n')
        sink.sync()

    allow(broker, topic, AclOperation.READ)
    with closing(KafkaSource(address, settings, follow=True)) as source:
        assert read_numbers(source, 10) == list(range(10))
        source.commit(source.position())  # It has no permission for the group.
        wait_until(lambda: "commit to group 'unflip'" in caplog.text)

        withdrawn = acl(AclBindingFilter, topic, AclOperation.ANY)
        broker.admin.delete_acls([withdrawn])[withdrawn].result(TIMEOUT)
        with pytest.raises(RunError, match=DENIED):
            read_numbers(source, 1)
        assert offsets_of(source.position()) == position(10)
