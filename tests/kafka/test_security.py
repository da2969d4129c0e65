import logging
import traceback
from contextlib import closing

import pytest

from tests.kafka.gate import PASSWORD
from tests.kafka.reading import events, numbers, read_to_end
from unflip_connectors.kafka.sink import KafkaSink
from unflip_connectors.kafka.source import KafkaSource
from unflip_records.errors import InputError


def test_tls_and_sasl_work_with_the_password_in_the_environment(
    mock, gate, client, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("UNFLIP_KAFKA_SASL_PLAIN_PASSWORD", f"{PASSWORD}\n")  # as from a file
    url, settings = gate.url(mock.create_topic()), mock.settings(client, *gate.options())

    with closing(KafkaSink(url, settings)) as sink:
        sink.write(b"\n".join(events(100)) + b"\n")
    with closing(KafkaSource(url, settings, follow=False)) as source:
        blocks = read_to_end(source)

    assert numbers(*blocks) == list(range(100))
    assert PASSWORD not in f"{blocks} {source.status()} {caplog.text} {capfd.readouterr()}"


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(mock, gate, client):
    wrong = PASSWORD.upper()
    options = *gate.options(), f"sasl_plain_password={wrong}", "bootstrap_timeout_ms=1000"

    with pytest.raises(InputError, match=r"(?i)authentication ?(failed|error)") as raised:
        KafkaSource(gate.url(mock.create_topic()), mock.settings(client, *options), follow=True)
    assert wrong not in "".join(traceback.format_exception(raised.value))


def test_an_unknown_certificate_is_named_as_the_cause(mock, gate, client):
    settings = mock.settings(client, "security_protocol=SSL", "bootstrap_timeout_ms=1000")

    with pytest.raises(InputError, match="certificate verify failed"):
        KafkaSource(gate.url(mock.create_topic()), settings, follow=True)


def test_a_secret_that_the_library_quotes_is_masked(mock):
    settings = mock.settings("confluent", "ssl_password=hunter2", "broker.address.family=hunter2")

    with pytest.raises(InputError, match=r'Invalid value "\*\*\*"'):
        KafkaSource(mock.url("clicks"), settings, follow=True)
