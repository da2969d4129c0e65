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
