"""Settings for the whole suite."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.logs import InProcess
from unflip.cli.tuning import tune_process

tune_process()  # as the command does, since most tests run it in this process

# The same examples on every run, and no deadline, since the first one may have to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These wait for servers or a browser, or start many processes.
SLOW = (
    "tests/cluster/",
    "tests/kafka/",
    "tests/meaning/test_processes.py",
    "tests/serve/test_connections.py",
    "tests/serve/test_deploy.py",
    "tests/serve/test_http.py",
    "tests/serve/test_pages.py",
    "tests/serve/test_real_jobs.py",
    "tests/engine/test_compile_cache.py",
    "tests/engine/test_resume.py",
    "tests/engine/test_signals.py",
    "tests/promises/test_docs.py",
    "tests/promises/test_upgrade.py",
    "tests/promises/test_walkthrough.py",
    "tests/promises/test_walkthrough_cleaning.py",
    "tests/review/test_answers.py",
    "tests/review/test_elsewhere.py",
    "tests/review/test_sheets.py::test_downloads",
    "tests/serve/test_review_page.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test-fast`")


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that the tests use, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("UNFLIP_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"may not be skipped here: {report.longrepr}"
    return report


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """The command in this process, which saves its start-up. It runs in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return InProcess(capfd, monkeypatch)
