"""What cannot be shared out is refused before any event is read."""

import sys

import pytest

from tests.cluster.clusters import free_port
from tests.logs import orders, write


@pytest.fixture(autouse=True)
def log(cli):
    write("log.csv", orders(20))


@pytest.mark.parametrize("sharing", [["--workers", 2], ["--scheduler", "tcp://127.0.0.1:1"]])
@pytest.mark.parametrize(
    ("arguments", "named", "reason"),
    [
        ("replay log.csv --labels log.csv", "--labels", "on different workers"),
        ("replay log.csv --delay 5", "--delay", "one order"),
        ("replay log.csv --max-wait 5", "--max-wait", "on different workers"),
        ("replay log.csv --labeller who", "--labeller", "--votes"),
        ("replay kafka://127.0.0.1:1/a --time at", "--time on a topic", "time order"),
        ("replay log.csv --shuffle", "--shuffle", "one process"),
        ("replay log.csv --exact-regret", "--exact-regret", "one process"),
        ("run log.csv --state state --follow", "--follow", "rotating file"),
        ("replay -", "A pipe", "only this process"),
    ],
)
def test_an_option_that_needs_one_process_is_refused(cli, sharing, arguments, named, reason):
    error = cli.refusal(*arguments.split(), *sharing)

    assert f"{named} cannot go with --workers or --scheduler" in error
    assert reason in error


def test_a_stored_option_is_refused_too(cli):
    run = "run", "log.csv", "--state", "state", "--listen", "off"
    cli(*run, "--audit-rate", 0.1, "--max-events", 1)

    assert "--audit-rate cannot go with --workers" in cli.refusal(*run, "--workers", 2)


def test_an_unreachable_scheduler_is_named(cli, monkeypatch):
    monkeypatch.setattr("unflip.runtime.workers.cluster._CONNECT_SECONDS", 0.3)
    address = f"127.0.0.1:{free_port()}"

    error = cli.refusal("replay", "log.csv", "--scheduler", address)

    assert f"--scheduler {address}: no Dask scheduler answers there" in error


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:1", "tcp://127.0.0.1:99999"])
def test_a_malformed_address_is_refused(cli, address):
    assert "give an address such as" in cli.refusal("replay", "log.csv", "--scheduler", address)


def test_without_dask_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)

    assert ".[dask]" in cli.refusal("replay", "log.csv", "--workers", 2)
