import os
import shutil
from contextlib import ExitStack, closing

import pytest

from tests.kafka.broker import MockCluster, any_broker
from tests.kafka.gate import Gate
from unflip_connectors.kafka import watcher
from unflip_connectors.kafka.settings import CLIENTS
from unflip_connectors.kafka.source import KafkaSource


@pytest.fixture(autouse=True)
def no_options_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("UNFLIP_KAFKA_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def quick_watcher(monkeypatch):
    """Notice changes and outages sooner, so that tests do not wait for seconds."""
    monkeypatch.setattr(watcher, "_INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr(watcher, "_PATIENCE_SECONDS", 0.6)


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def broker():
    with any_broker() as cluster:
        yield cluster


@pytest.fixture
def mock():
    """For tests that need faults, which only the mock has."""
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture
def gate(mock, tmp_path):
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not installed, and makes the test's certificate")
    with Gate(mock, tmp_path) as server:
        yield server


@pytest.fixture
def open_source(client):
    """Opens sources with the client under test, and closes them afterwards."""
    with ExitStack() as stack:

        def open_one(cluster, topic, *options, follow=False, **more):
            settings = cluster.settings(client, *options, **more)
            source = KafkaSource(cluster.url(topic), settings, follow=follow)
            return stack.enter_context(closing(source))

        yield open_one
