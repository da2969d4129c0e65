import os
import shutil
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.kafka.broker import REAL_BROKER, MockCluster, any_broker
from tests.kafka.gate import Gate
from unflip_connectors.kafka import watcher
from unflip_connectors.kafka.settings import CLIENTS
from unflip_connectors.kafka.source import KafkaSource

ON_APACHE = REAL_BROKER == "apache"
collect_ignore = [] if ON_APACHE else ["apache"]


def pytest_collection_modifyitems(config, items):
    """A run on Apache Kafka leaves out the tests that would not touch it."""
    if ON_APACHE:
        idle = [it for it in items if "cluster" not in getattr(it, "fixturenames", ())]
        config.hook.pytest_deselected(items=idle)
        items[:] = [it for it in items if it not in idle]


@pytest.fixture(autouse=True)
def no_options_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("UNFLIP_KAFKA_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def quick_watcher(monkeypatch):
    """Notice changes sooner, so that tests do not wait for seconds."""
    monkeypatch.setattr(watcher, "_INTERVAL_SECONDS", 0.2)


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="session" if ON_APACHE else "function")
def cluster():
    with any_broker() as found:
        yield found


@pytest.fixture
def broker(cluster):
    yield cluster
    if ON_APACHE:
        cluster.tidy()


@pytest.fixture
def mock():
    """For tests that stop a broker or script its answers, with no Java."""
    with MockCluster() as found:
        yield found


@pytest.fixture
def gate(mock, tmp_path):
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not installed, and makes the test's certificate")
    with Gate(mock, tmp_path) as server:
        yield server


@pytest.fixture
def open_with():
    """Opens sources with a given client, and closes them afterwards."""
    with ExitStack() as stack:

        def open_one(client, cluster, topic, *options, follow=False, **more):
            settings = cluster.settings(client, *options, **more)
            source = KafkaSource(cluster.url(topic), settings, follow=follow)
            return stack.enter_context(closing(source))

        yield open_one


@pytest.fixture
def open_source(open_with, client):
    """Opens sources with the client under test."""
    return partial(open_with, client)
