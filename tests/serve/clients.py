"""Small helpers for talking to the servers and programs that the tests start."""

import json
import shutil
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

PATIENCE_SECONDS = 120  # only a failing test waits this long

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def check_call(*command, stdin=None):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fetch(url, body=None):
    """The status and the text of an answer. With a body, the request is a POST."""
    try:
        answer = _opener.open(url, body, timeout=PATIENCE_SECONDS)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read().decode()


def fetch_json(url, content=None):
    status, text = fetch(url, None if content is None else json.dumps(content).encode())
    assert status == 200, text
    return json.loads(text)


def samples(exposition):
    """Each value of a scrape, under its name followed by its labels' values, sorted by label."""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
    }


def eventually(attempt, describe=lambda: "the condition never held"):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := attempt()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.1)
    return result
