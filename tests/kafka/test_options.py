import pickle
import sys

import pytest
from kafka import KafkaConsumer, KafkaProducer

from unflip_connectors.kafka.address import parse_address
from unflip_connectors.kafka.options import OPTIONS, read_options
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.topic import Topic
from unflip_records.errors import InputError


def options(*pairs: str, client: str = "kafka-python") -> dict:
    return read_options(KafkaSettings(client, pairs))


def test_an_address_has_several_brokers_and_a_default_port():
    address = parse_address("kafka://one.example,[::1]:9093/web.clicks_v-2")

    assert address == ("one.example:9092,[::1]:9093", "web.clicks_v-2")


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("kafka://me:hunter2@host:9092/clicks", "credentials"),
        ("kafka://me:hunter2/@host:9092/clicks", "credentials"),
        ("kafka://host:9092/clicks?password=hunter2", "credentials"),
        ("kafka://me:hunter2/clicks", "not HOST:PORT"),
        ("kafka://host:99999/clicks", "not HOST:PORT"),
        ("kafka:///clicks", "not HOST:PORT"),
        ("kafka://host:9092", "names no topic"),
        ("kafka://host:9092/clicks/hunter2", "letters, digits"),
    ],
)
def test_a_wrong_address_is_refused_without_being_repeated(url, fault):
    with pytest.raises(InputError, match=fault) as raised:
        parse_address(url)
    assert "hunter2" not in str(raised.value)


def test_values_get_the_type_of_their_option():
    assert options(
        "api_version=2.3",
        "ssl_check_hostname=False",
        "request_timeout_ms=5000",
        "security_protocol=ssl",
        "ssl_password=0123=",
    ) == {
        "api_version": (2, 3),
        "ssl_check_hostname": False,
        "request_timeout_ms": 5000,
        "security_protocol": "SSL",
        "ssl_password": "0123=",
    }


def test_the_environment_adds_options_and_the_command_line_wins(monkeypatch):
    monkeypatch.setenv("UNFLIP_KAFKA_SSL_PASSWORD", "hunter2")
    monkeypatch.setenv("UNFLIP_KAFKA_CLIENT_ID", "from-environment")
    monkeypatch.setenv("UNFLIP_KAFKA_SSL__KEY__PEM", "key")
    monkeypatch.setenv("UNFLIP_KAFKA_PORT_9092_TCP", "set by Kubernetes")

    assert options("client_id=given", client="confluent") == {
        "ssl_password": "hunter2",
        "ssl.key.pem": "key",
        "client_id": "given",
    }


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("hunter2", "number 1 is not KEY=VALUE"),
        ("sasl_plain_pasword=hunter2", "Did you mean sasl_plain_password"),
        ("sasl.password=hunter2", "Did you mean sasl_plain_password"),
        ("zzz=hunter2", "not a known option"),
        ("api_version=hunter2", "must be a Kafka version"),
        ("linger_ms=hunter2", "must be a whole number"),
        ("ssl_keyfile=hunter2", "must be the path of a file"),
        ("security_protocol=SASL_SSL", "UNFLIP_KAFKA_SASL_MECHANISM"),
    ],
)
def test_a_wrong_option_is_explained_without_its_value(pair, message):
    with pytest.raises(InputError, match=message) as raised:
        options(pair)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "pair",
    [
        "auto_offset_reset=latest",
        "auto.offset.reset=latest",
        "topic.auto.offset.reset=latest",
        "enable_auto_commit=true",
        "isolation.level=read_uncommitted",
        "acks=0",
    ],
)
def test_options_that_would_break_the_guarantees_are_refused(client, pair):
    with pytest.raises(InputError, match="cannot be set"):
        options(pair, client=client)


def test_every_option_is_one_of_kafka_python_s():
    for_clients = {name for name in OPTIONS if not name.startswith("schema_registry_")}

    assert for_clients <= {*KafkaConsumer.DEFAULT_CONFIG, *KafkaProducer.DEFAULT_CONFIG}


def test_librdkafka_s_own_options_are_checked_by_it(mock, open_source, client):
    with pytest.raises(InputError, match=r"no\.such\.option"):
        open_source(mock, mock.create_topic(), "no.such.option=1")


def test_settings_travel_to_workers_and_do_not_show_their_options():
    settings = KafkaSettings(options=("ssl_password=hunter2",))

    assert pickle.loads(pickle.dumps(settings)) == settings
    assert "hunter2" not in repr(settings)


def test_an_unknown_or_missing_client_is_explained(monkeypatch):
    with pytest.raises(InputError, match="kafka-python or confluent"):
        KafkaSettings("java")
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(InputError, match=r"pip install '.\[confluent\]'"):
        Topic("kafka://127.0.0.1:9092/clicks", KafkaSettings("confluent"))
