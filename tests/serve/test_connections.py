"""Idle, slow and numerous clients, on a server of our own."""

import os
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from tests.serve.clients import PATIENCE_SECONDS, eventually, fetch, fetch_json
from unflip.serve import connections


def connect(url):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), PATIENCE_SECONDS)


def held_by_server(url):
    port = urlsplit(url).port
    ours = psutil.Process(os.getpid()).net_connections("tcp")
    return sum(each.laddr.port == port and each.status != psutil.CONN_LISTEN for each in ours)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.3)


def test_idle_clients_hold_few_descriptors_and_keep_no_scrape_out(small, site):
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(connect(site.url))
        assert held_by_server(site.url) <= 9
        assert fetch(f"{site.url}/metrics")[0] == 200
        assert held_by_server(site.url) <= 9


def test_more_callers_than_places_are_all_answered(small, site):
    with ThreadPoolExecutor(24) as pool:
        answers = pool.map(lambda _: fetch(f"{site.url}/healthz")[0], range(48))
    assert set(answers) == {200}


def test_the_cap_follows_a_low_limit_on_descriptors(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 256))
    assert connections.most_connections() == 32


UNFINISHED = {
    "nothing": b"",
    "headers": b"GET /healthz HTTP/1.1\r\nHost: here\r\n",
    "body": b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: 99\r\n\r\n{",
}


@pytest.mark.parametrize("sent", UNFINISHED.values(), ids=UNFINISHED)
def test_a_request_that_never_ends_is_cut(impatient, site, sent):
    with connect(site.url) as client, suppress(ConnectionResetError):
        client.sendall(sent)
        assert client.recv(1) == b""


def test_a_client_that_does_not_read_is_cut(impatient, site):
    with connect(site.url) as client:
        client.sendall(b"GET /static/plotly.js HTTP/1.1\r\nHost: here\r\n\r\n" * 10)
        assert client.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: held_by_server(site.url) == 0)


def test_the_wait_for_the_model_does_not_count_against_the_client(impatient, site):
    answer = site.predict
    site.predict = lambda *request: threading.Event().wait(0.8) or answer(*request)
    assert fetch_json(f"{site.url}/predict", {"x": 1})["prediction"] is True
