import logging
import os
import subprocess
import sys
import traceback
from contextlib import closing

import pytest

from tests.kafka.credentials import PASSWORD, USER
from tests.kafka.gate import REGION
from tests.kafka.reading import events, numbers, read_to_end
from unflip_connectors.kafka.sink import KafkaSink
from unflip_connectors.kafka.source import KafkaSource
from unflip_records.errors import InputError


def test_tls_and_sasl_work_with_the_password_in_the_environment(
    mock, gate, client, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "unflip")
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
    options = *gate.options(), f"sasl_plain_password={wrong}"

    with pytest.raises(InputError, match=r"(?i)authentication ?(failed|error)") as raised:
        KafkaSource(gate.url(mock.create_topic()), mock.settings(client, *options), follow=True)
    assert wrong not in "".join(traceback.format_exception(raised.value))


def test_an_unknown_certificate_is_named_as_the_cause(mock, gate, client):
    settings = mock.settings(client, "security_protocol=SSL", "bootstrap_timeout_ms=3000")

    with pytest.raises(InputError, match="certificate verify failed"):
        KafkaSource(gate.url(mock.create_topic()), settings, follow=True)


def test_a_secret_that_the_library_quotes_is_masked(mock):
    settings = mock.settings("confluent", "ssl_password=hunter2", "broker.address.family=hunter2")

    with pytest.raises(InputError, match=r'Invalid value "\*\*\*"'):
        KafkaSource(mock.url("clicks"), settings, follow=True)


@pytest.fixture
def made_up_aws(monkeypatch, tmp_path):
    """No real account is within reach: not by a variable, a file or the metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", USER)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    return "security_protocol=SASL_SSL", "sasl_mechanism=AWS_MSK_IAM"


def test_an_iam_login_is_signed_with_the_account_s_keys(mock, gate, made_up_aws, monkeypatch):
    url = gate.url(mock.create_topic())
    settings = mock.settings("kafka-python", *made_up_aws, f"ssl_cafile={gate.certificate}")

    with closing(KafkaSink(url, settings)) as sink:
        sink.write(b"\n".join(events(10)) + b"\n")
    with closing(KafkaSource(url, settings, follow=False)) as source:
        assert numbers(*read_to_end(source)) == list(range(10))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    with pytest.raises(InputError, match="Authentication failed"):
        KafkaSource(url, settings, follow=False)


@pytest.mark.parametrize(
    ("unset", "words"),
    [("AWS_DEFAULT_REGION", "needs a region"), ("AWS_ACCESS_KEY_ID", "finds no AWS credentials")],
)
def test_what_an_iam_login_lacks_is_named(mock, made_up_aws, monkeypatch, unset, words):
    monkeypatch.delenv(unset)
    with pytest.raises(InputError, match=words):
        KafkaSource(mock.url("clicks"), mock.settings("kafka-python", *made_up_aws), follow=True)


@pytest.mark.usefixtures("made_up_aws")
@pytest.mark.parametrize(
    ("library", "mechanism", "words"),
    [
        ("kafka-python", "GSSAPI", r"needs gssapi.*pip install '.\[kerberos\]'"),
        ("kafka-python", "AWS_MSK_IAM", r"needs botocore.*pip install '.\[msk\]'"),
        ("kafka-python", "OAUTHBEARER", "needs --kafka-client confluent"),
        ("confluent", "AWS_MSK_IAM", "needs --kafka-client kafka-python"),
    ],
)
def test_a_mechanism_that_cannot_work_is_refused_by_name(
    mock, monkeypatch, library, mechanism, words
):
    for package in "gssapi", "botocore":
        monkeypatch.setitem(sys.modules, package, None)
    settings = mock.settings(library, "security_protocol=SASL_SSL", f"sasl_mechanism={mechanism}")

    with pytest.raises(InputError, match=f"{mechanism} {words}"):
        KafkaSource(mock.url("clicks"), settings, follow=True)


def test_a_login_that_would_not_be_used_is_refused(mock, client):
    with pytest.raises(InputError, match="needs security_protocol"):
        KafkaSource(mock.url("a"), mock.settings(client, "sasl_mechanism=PLAIN"), follow=True)


def test_the_host_s_loggers_are_left_alone():
    script = """
import logging, kafka
def state():
    loggers = map(logging.getLogger, ["kafka", "librdkafka"])
    return [(it.level, it.propagate, it.disabled, list(it.handlers)) for it in loggers]
before = state()
from unflip_connectors.kafka import confluent_client, python_client
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
